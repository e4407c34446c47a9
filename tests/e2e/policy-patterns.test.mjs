import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import YAML from 'yaml';

import { createTempDirectory, repositoryRoot, runHoldpoint, startGateway, startUpstream } from './support/index.mjs';

/** Writes `content` as JSON, or as it is if it is a string, and returns the file's path. */
function writeTempFile(content) {
  const file = path.join(createTempDirectory(), 'file.yaml');
  fs.writeFileSync(file, typeof content === 'string' ? content : JSON.stringify(content));
  return file;
}

const writePolicy = (keys) =>
  writeTempFile({ apis: { api: { base_url_env: 'URL', auth: 'none', allowed_methods: ['*'], ...keys } } });

/** Each case is `METHOD PATH VERDICT`. */
async function assertVerdicts(policy, cases) {
  const tests = cases.map((line) => line.split(' ')).map(([method, target, expect]) => ({ api: 'api', method, path: target, expect }));
  const { code, stdout, stderr } = await runHoldpoint(['policy', 'test', writeTempFile({ policy, tests })]);
  assert.equal(code, 0, stdout + stderr);
}

async function draftPolicy(description) {
  const { stdout } = await runHoldpoint(['policy', 'draft', '--api', 'api', '--openapi', writeTempFile(description)]);
  const file = writeTempFile(stdout);
  const check = await runHoldpoint(['policy', 'check', '--strict', file]);
  assert.equal(check.code, 0, stdout + check.stdout + check.stderr);
  return { file, api: YAML.parse(stdout).apis.api };
}

const slackDescription = {
  swagger: '2.0',
  host: 'slack.com',
  securityDefinitions: { slackAuth: { type: 'oauth2', flow: 'accessCode' } },
  paths: {
    '/apps.uninstall': { get: { operationId: 'apps_uninstall' } },
    '/conversations.list': { get: { operationId: 'conversations_list' } },
    '/users.lookupByEmail': { get: { operationId: 'users_lookupByEmail' } },
    '/chat.postMessage': { post: { operationId: 'chat_postMessage' } },
  },
};

test("a denial by operationId covers GitHub's multi-segment parameters", async () => {
  const policy = writePolicy({
    openapi: path.join(repositoryRoot, 'tests/node_modules/@octokit/openapi/generated/api.github.com.json'),
    denied_operations: [{ operationId: 'repos/create-or-update-file-contents' }, { operationId: 'git/delete-ref' }],
  });
  await assertVerdicts(policy, [
    'PUT /repos/acme/app/contents/docs/a.md deny',
    'DELETE /repos/acme/app/git/refs/heads/main deny',
    'GET /repos/acme/app/contents/docs/a.md allow',
  ]);
});

test('every OpenAPI notation for a multi-segment parameter is recognized', async () => {
  const parameters = [{ name: 'scope', in: 'path', 'x-ms-skip-url-encoding': true }];
  const paths = {
    '/aws/{Key+}': { put: { operationId: 'aws' } },
    '/google/{+name}:cancel': { post: { operationId: 'google' } },
    '/{scope}/locks': { parameters, delete: { operationId: 'azure' } },
  };
  const policy = writePolicy({
    openapi: writeTempFile({ paths }),
    denied_operations: ['aws', 'google', 'azure'].map((operationId) => ({ operationId })),
  });
  await assertVerdicts(policy, ['PUT /aws/a/b deny', 'POST /google/a/b:cancel deny', 'DELETE /a/b/locks deny', 'PUT /a allow']);
});

test('RPC-style operations are classified by name, for both GET and POST', async () => {
  const { file, api } = await draftPolicy(slackDescription);
  assert.deepEqual([api.protocol, api.auth], ['slack', 'bearer']);
  await assertVerdicts(file, [
    'GET /apps.uninstall gate',
    'POST /apps.uninstall gate',
    'GET /chat.postMessage gate',
    'POST /conversations.list allow',
    'POST /users.lookupByEmail allow',
  ]);
  const denial = writePolicy({ openapi: writeTempFile(slackDescription), denied_operations: [{ operationId: 'apps_uninstall' }] });
  await assertVerdicts(denial, ['POST /apps.uninstall deny']);
});

test('draft gates a GET that changes state, and derives auth and encoded_slashes', async () => {
  const parameters = [{ name: 'id', in: 'path', description: 'The ID or URL-encoded path of the project' }];
  const { file, api } = await draftPolicy({
    openapi: '3.0.0',
    components: { securitySchemes: { key: { type: 'apiKey', in: 'header', name: 'Private-Token' } } },
    paths: {
      '/projects/{id}': { get: { operationId: 'getProject', parameters } },
      '/user/logout': { get: {} },
      '/jobs/{id}/x': { get: { operationId: 'cancelJob' } },
      '/settings': { get: { operationId: 'settings' } },
    },
  });
  assert.deepEqual([api.auth, api.token_header], ['header', 'Private-Token']);
  await assertVerdicts(file, ['GET /projects/a%2Fb allow', 'GET /settings allow', 'GET /user/logout gate', 'GET /jobs/1/x gate']);

  const securityDefinitions = { key: { type: 'apiKey', in: 'query', name: 'api_key' } };
  const { api: queryApi } = await draftPolicy({ swagger: '2.0', securityDefinitions, paths: { '/a': { get: {} } } });
  assert.deepEqual([queryApi.auth, queryApi.token_param], ['query', 'api_key']);
});

test('test, explain and show cover git, tunnels and websocket', async () => {
  const api = { base_url_env: 'URL', auth: 'none', allowed_methods: ['GET', 'POST'] };
  const policy = writeTempFile({
    tunnels: ['*.example.com:443'],
    apis: {
      chat: { ...api, websocket: true },
      code: { ...api, protocol: 'git', denied_operations: [{ git: { ref: 'refs/heads/main' } }] },
    },
  });
  const tests = [
    { connect: 'cdn.example.com:443', expect: 'allow' },
    { connect: 'example.org:443', expect: 'deny' },
    { api: 'chat', method: 'GET', path: '/', headers: { Upgrade: 'websocket' }, expect: 'allow' },
    { api: 'code', path: '/app', git: { action: 'fetch' }, expect: 'allow' },
    { api: 'code', path: '/app', git: [{ action: 'create', ref: 'refs/heads/x' }, { action: 'delete', ref: 'refs/heads/main' }], expect: 'deny' },
  ];
  assert.equal((await runHoldpoint(['policy', 'test', writeTempFile({ policy, tests })])).stdout, '5 passed, 0 failed\n');
  const explained = await runHoldpoint(['policy', 'explain', '--policy', policy, 'code', 'POST', '/app', '--git', 'update refs/heads/main']);
  assert.match(explained.stdout, /^deny: denied_operations has git push refs\/heads\/main/);
  const { stdout } = await runHoldpoint(['policy', 'show', '--policy', policy]);
  assert.match(stdout, /may open a WebSocket.*git push refs\/heads\/main +deny.*\*\.example\.com:443/s);
});

test('the gateway forwards to a literal base_url, and enforces ** and allow_semicolons', async (t) => {
  const upstream = await startUpstream(t);
  const shop = { base_url: upstream.url, auth: 'none', allowed_methods: ['GET'], allow_semicolons: true, denied_operations: [{ path: '/admin/**' }] };
  const gateway = await startGateway(t, { policy: YAML.stringify({ apis: { shop } }) });
  assert.equal((await gateway.sendCall('GET', '/shop/admin;x/users/1')).status, 403);
  assert.equal((await gateway.sendCall('GET', '/shop/questions/1;2')).status, 200);
  assert.equal(upstream.calls.length, 1);
});
