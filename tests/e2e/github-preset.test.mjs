// Evaluates the GitHub preset for every operation in GitHub's OpenAPI description and GraphQL schema.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { createTempDirectory, repositoryRoot, runHoldpoint } from './support/index.mjs';
import { getPresetPath, loadPreset } from './support/presets.mjs';

const readPackageJson = (name) => JSON.parse(fs.readFileSync(path.join(repositoryRoot, 'tests/node_modules/@octokit', name)));
const description = readPackageJson('openapi/generated/api.github.com.json');
const schema = readPackageJson('graphql-schema/schema.json');

/** Returns the calls with a `verdict` member, using `policy test`. */
async function evaluateCalls(calls) {
  const file = path.join(createTempDirectory(), 'tests.json');
  const tests = calls.map(({ method, path, json }) => ({ api: 'github', method, path, json, expect: 'allow' }));
  fs.writeFileSync(file, JSON.stringify({ policy: getPresetPath('github'), tests }, null, 1));
  const { stdout, stderr } = await runHoldpoint(['policy', 'test', '--json', file]);
  assert.equal(stderr, '');
  return JSON.parse(stdout).tests.map(({ failure }, index) => ({ ...calls[index], verdict: failure?.match(/got (\w+)/)[1] ?? 'allow' }));
}

const resolveRef = (node) => (node?.$ref ? node.$ref.split('/').slice(1).reduce((parent, key) => parent[key], description) : node);

const maskedMembers = loadPreset('github').apis.github.response_secrets;

function hasCredentialProperty(reference, visited = new Set()) {
  const node = resolveRef(reference);
  if (!node || visited.has(node)) return false;
  visited.add(node);
  const isCredential = (name) => /(^|_)(token|secret|pem|password|jit_config|private_key)$/.test(name) && !maskedMembers.includes(name);
  const children = [Object.values(node.properties ?? {}), node.items, node.allOf, node.oneOf, node.anyOf].flat();
  return Object.keys(node.properties ?? {}).some(isCredential) || children.some((child) => hasCredentialProperty(child, visited));
}

// Each operation by name and by numeric id, and with a slash in each parameter that takes a ref or file path.
const restCalls = await evaluateCalls(
  Object.entries(description.paths).flatMap(([template, item]) => {
    const byId = template.replace('/repos/{owner}/{repo}', '/repositories/{id}').replace(/^\/orgs\//, '/organizations/');
    const paths = [template, byId].flatMap((variant) =>
      ['main', 'heads/main', 'heads%2Fmain'].map((ref) => variant.replace(/{(ref|path|branch)}/g, ref).replace(/{[^}]+}/g, '7')),
    );
    return Object.entries(item).flatMap(([method, operation]) =>
      [...new Set(paths)].map((path) => ({ method: method.toUpperCase(), path, template, operation, id: operation.operationId })),
    );
  }),
);
const listIds = (calls) => [...new Set(calls.map(({ id }) => id))].sort();

test('every REST write that needs no approval concerns issues, pull request metadata or unreferenced git objects', () => {
  const allowedWrites = listIds(restCalls.filter(({ method, verdict }) => method !== 'GET' && verdict === 'allow'));
  assert.deepEqual(
    allowedWrites.filter((id) => !/^(issues|reactions)\//.test(id)),
    [
      ...['blob', 'commit', 'tag', 'tree'].map((kind) => `git/create-${kind}`),
      'pulls/create',
      'pulls/create-reply-for-review-comment',
      'pulls/create-review-comment',
      'pulls/remove-requested-reviewers',
      'pulls/request-reviewers',
      'pulls/update',
    ],
  );
});

test('merges and ref changes wait for approval, and repository deletion is denied', () => {
  const getVerdicts = (id) => restCalls.filter((call) => call.id === id && call.path.startsWith('/repos/')).map(({ verdict }) => verdict);
  const gatedIds = ['pulls/merge', 'pulls/update-branch', 'repos/merge', 'repos/merge-upstream', 'repos/create-release'];
  gatedIds.push('git/create-ref', 'git/update-ref', 'git/delete-ref', 'repos/create-or-update-file-contents', 'repos/delete-file');
  const deniedIds = ['repos/delete', 'repos/transfer', 'repos/update', 'repos/rename-branch', 'repos/delete-branch-protection'];
  for (const id of gatedIds) assert.deepEqual(new Set(getVerdicts(id)), new Set(['gate']), id);
  for (const id of deniedIds) assert.deepEqual(new Set(getVerdicts(id)), new Set(['deny']), id);
});

test('every REST operation that returns or registers a credential is denied', () => {
  const credentialCalls = restCalls.filter(
    ({ method, template, operation }) =>
      (method !== 'GET' && /keys|secrets|tokens/.test(template)) ||
      Object.entries(operation.responses).some(
        ([status, response]) => status.startsWith('2') && hasCredentialProperty(resolveRef(response).content?.['application/json']?.schema),
      ),
  );
  assert.ok(listIds(credentialCalls).includes('apps/create-installation-access-token'));
  assert.deepEqual(listIds(credentialCalls.filter(({ verdict }) => verdict !== 'deny')), []);
});

test('no REST read waits for approval, and only reads near credentials are denied', () => {
  const blockedReads = restCalls.filter(({ method, verdict }) => method === 'GET' && verdict !== 'allow');
  assert.deepEqual(listIds(blockedReads.filter(({ template }) => !/^\/app\b|hooks|secret-scanning|runners/.test(template))), []);
});

test('every GraphQL mutation that needs no approval concerns issues or pull request metadata', async () => {
  const { fields } = (schema.data ?? schema).__schema.types.find(({ name }) => name === 'Mutation');
  const calls = await evaluateCalls(
    fields.map(({ name }) => ({ id: name, method: 'POST', path: '/graphql', json: { query: `mutation { ${name} { clientMutationId } }` } })),
  );
  const getIds = (expected) => listIds(calls.filter(({ verdict }) => verdict === expected));
  assert.deepEqual(
    getIds('allow').filter((id) => !/(Labelable|Assignable|Issue|Discussion|Comment|resolveReviewThread)$/.test(id)),
    [
      'closePullRequest',
      'convertPullRequestToDraft',
      'createPullRequest',
      'markPullRequestReadyForReview',
      'reopenPullRequest',
      'requestReviews',
      'requestReviewsByLogin',
      'updatePullRequest',
    ],
  );
  assert.ok(!getIds('allow').some((id) => /^(delete|transfer)/.test(id)));
  for (const id of ['mergePullRequest', 'enablePullRequestAutoMerge', 'enqueuePullRequest']) assert.ok(getIds('gate').includes(id), id);

  const presetFields = loadPreset('github').apis.github.allowed_operations.flatMap(({ graphql }) => graphql?.field ?? []);
  for (const field of presetFields) assert.ok(fields.some(({ name }) => path.matchesGlob(name, field)), `${field} is not in the schema`);
});
