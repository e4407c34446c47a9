import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import Ajv from 'ajv';
import YAML from 'yaml';

import { createTempDirectory, repositoryRoot, runHoldpoint } from './support/index.mjs';
import { loadPreset, presetNames } from './support/presets.mjs';

const readRepositoryFile = (file) => fs.readFileSync(path.join(repositoryRoot, file), 'utf8');
const schema = YAML.parse(readRepositoryFile('api-policy.schema.yaml'));
const matchesSchema = new Ajv({ strict: false }).compile(schema);

async function getCheckErrors(policy) {
  const file = path.join(createTempDirectory(), 'policy.yaml');
  fs.writeFileSync(file, JSON.stringify(policy));
  return (await runHoldpoint(['policy', 'check', file])).stderr;
}

const buildApiPolicy = (keys) => ({ apis: { shop: { base_url_env: 'URL', auth: 'none', allowed_methods: ['POST'], ...keys } } });
const buildEntryPolicy = (keys, overrides) => buildApiPolicy({ denied_operations: [{ path: '/a', ...keys }], ...overrides });
const buildRulePolicy = (keys) => buildApiPolicy({ approval: { required_for: { methods: ['POST'] }, approvers: ['role:a'], ...keys } });

// For each mapping in the format: its schema, and a function that builds a policy with given keys in that mapping.
const { definitions } = schema;
const apiProperties = definitions.api.properties;
const maps = {
  root: [schema, (keys) => ({ ...buildApiPolicy({}), ...keys })],
  api: [definitions.api, buildApiPolicy],
  oauth2: [apiProperties.oauth2, (oauth2) => buildApiPolicy({ auth: 'oauth2', oauth2 })],
  exchange: [apiProperties.exchange, (exchange) => buildApiPolicy({ auth: 'exchange', exchange })],
  github_app: [apiProperties.github_app, (github_app) => buildApiPolicy({ auth: 'github_app', github_app })],
  google: [apiProperties.google, (google) => buildApiPolicy({ auth: 'google_service_account', google })],
  aws: [apiProperties.aws, (aws) => buildApiPolicy({ auth: 'aws_sigv4', aws })],
  extra_headers: [apiProperties.extra_headers.items, (keys) => buildApiPolicy({ extra_headers: [keys] })],
  a2a: [definitions.endpoint, (a2a) => buildApiPolicy({ protocol: 'a2a', a2a })],
  graphql_endpoint: [definitions.endpoint, (graphql) => buildApiPolicy({ graphql })],
  git: [definitions.entry.properties.git, (git) => buildEntryPolicy({ git }, { protocol: 'git' })],
  timeouts_ms: [apiProperties.timeouts_ms, (keys) => buildApiPolicy({ timeouts_ms: keys })],
  pagination: [apiProperties.pagination, (pagination) => buildApiPolicy({ pagination })],
  limits: [apiProperties.limits, (limits) => buildApiPolicy({ limits })],
  entry: [definitions.entry, (keys) => buildEntryPolicy(keys, { protocol: 'a2a' })],
  graphql: [definitions.entry.properties.graphql, (graphql) => buildEntryPolicy({ graphql }, { protocol: 'graphql' })],
  condition: [definitions.condition, (keys) => buildEntryPolicy({ when: [keys] })],
  rule: [definitions.rule, buildRulePolicy],
  required_for: [definitions.rule.properties.required_for, (keys) => buildRulePolicy({ required_for: keys })],
  standing: [definitions.rule.properties.standing, (standing) => buildRulePolicy({ standing })],
};

test('the schema and the loader have the same keys, choices and ranges', async () => {
  for (const [name, [{ properties }, buildPolicy]] of Object.entries(maps)) {
    const acceptedKeys = /takes (.*)/.exec(await getCheckErrors(buildPolicy({ 'no such key at all': 1 })))[1];
    assert.deepEqual(acceptedKeys.split(', ').sort(), Object.keys(properties).sort(), name);

    for (const [key, { enum: choices, minimum, maximum }] of Object.entries(properties)) {
      if (!choices && !maximum) continue;
      const expected = choices ? `one of ${choices.join(', ')}` : `a whole number from ${minimum} to ${maximum}`;
      const errors = await getCheckErrors(buildPolicy({ [key]: 'wrong' }));
      assert.ok(errors.includes(`${key} must be ${expected}, not`), `${name}.${key}: ${errors}`);
    }
  }
});

test('the schema agrees with policy-cases.jsonl, except for errors that only `policy check` detects', () => {
  const loaderOnlyCases =
    /^load-(path-(dot-dot|encoded-|edge-|space-by-dot|control)|a2a-unheld|required-for-bad-path|credential-in-host|rpc-method-on-http|jsonrpc-a2a-operation)/;
  let comparedCount = 0;
  for (const line of readRepositoryFile('tests/policy/policy-cases.jsonl').trim().split('\n')) {
    const { name, policy, expect } = JSON.parse(line);
    const document = YAML.parseDocument(policy, { version: '1.1' });
    if (document.errors.length + document.warnings.length > 0 || loaderOnlyCases.test(name)) continue;
    assert.equal(matchesSchema(document.toJS()), expect !== 'invalid', name);
    comparedCount += 1;
  }
  assert.ok(comparedCount > 280, `only ${comparedCount} cases were compared`);
});

test('every preset matches the schema', () => {
  for (const name of presetNames) assert.ok(matchesSchema(loadPreset(name)), JSON.stringify(matchesSchema.errors));
});

test('every complete policy in the docs loads without warnings and matches the schema', async () => {
  const blocks = [...readRepositoryFile('docs/policy.md').matchAll(/```yaml\n(apis:\n.*?)```/gs)];
  assert.ok(blocks.length > 0);
  for (const [, text] of blocks) {
    const file = path.join(createTempDirectory(), 'policy.yaml');
    fs.writeFileSync(file, text);
    const { code, stdout, stderr } = await runHoldpoint(['policy', 'check', '--strict', file]);
    assert.equal(code, 0, stdout + stderr);
    assert.ok(matchesSchema(YAML.parse(text)), JSON.stringify(matchesSchema.errors));
  }
});
