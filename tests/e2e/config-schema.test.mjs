import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import Ajv from 'ajv';
import YAML from 'yaml';

import { createTempDirectory, repositoryRoot, runHoldpoint } from './support/index.mjs';

const readRepositoryFile = (file) => fs.readFileSync(path.join(repositoryRoot, file), 'utf8');
const schema = YAML.parse(readRepositoryFile('gateway/config/holdpoint.schema.yaml'));
const matchesSchema = new Ajv({ strict: false }).compile(schema);

const url = 'https://id.example';
const certificate = { cert_file: 'c.pem', key_file: 'k.pem' };
const claims = { subject: 'email', client: 'cid', roles: 'realm.roles', tenant: 'org' };
// Together, the samples use every key of the schema.
const samples = [
  {
    policy: 'p.yaml',
    shadow_policy: 'next.yaml',
    listen: { agents: '0.0.0.0:1', approvers: '[::1]:2', apis: { shop: 'localhost:3' } },
    public_url: { agents: url, approvers: url },
    tls: { agents: certificate, approvers: { ...certificate } },
    ledger: { postgres_url_env: 'DB', key_env: 'KEY' },
    retention: { payloads_s: 1, views_s: 3153600000 },
    call_log: 'calls.jsonl',
    upstream_ca_file: 'ca.pem',
    metrics_token_env: 'METRICS',
    egress_proxy_env: 'EGRESS_PROXY',
    threads: 2,
    hold_s: 1,
    drain_s: 1,
    limits: { pending_per_caller: 1, parked_bytes_per_agent: 1, body_bytes: 1, buffer_bytes: 2 ** 30, connections: 1, header_timeout_s: 1, idle_timeout_s: 1 },
    auditor_roles: ['audit'],
    admin_roles: ['admin'],
    keys: [
      { agent: 'a', acts_for: '*', apis: ['shop'], tenant: 't', sha256: 'a'.repeat(64) },
      { person: 'p', roles: ['ops'], sha256: 'b'.repeat(64) },
      { frontend: 'f', sha256: 'c'.repeat(64) },
    ],
    people: [{ person: 'p', tenant: 't', roles: ['ops'], slack_user: 'U1' }],
    jwt: [
      { issuer: url, jwks_url: url, agent_audience: 'a', algorithms: ['ES256'], leeway_s: 1, refresh_s: 1, max_act_depth: 1, claims },
      { issuer: `${url}/2`, public_key_file: 'k.pem', approver_audience: 'p', audience_claim: 'scope', tenant: 't' },
    ],
    token_exchange: { token_url: url, client_id: 'c', client_secret_env: 'S', subject_token_type: 'urn:x' },
    inbox: { session_s: 60, oidc: { issuer: `${url}/3`, client_id: 'c', client_secret_env: 'S', scope: 'openid', claims: { ...claims } } },
    webhooks: [{ url, secret_env: 'S', tenant: '*', events: ['approval.pending'] }],
    slack: [{ channel: 'C1', bot_token_env: 'B', signing_secret_env: 'S', api_url: url, tenant: 't', apis: ['shop'] }],
  },
  { ledger: { path: 'l.db' }, inbox: { oidc: { issuer: url, client_id: 'c', tenant: 't' } } },
  {
    ledger: { postgres_url_file: 'url', key_file: 'key' },
    metrics_token_file: 'token',
    token_exchange: { token_url: url, client_id: 'c', client_secret_file: 'secret', client_auth: 'post' },
    inbox: { oidc: { issuer: url, client_id: 'c', client_secret_file: 'secret' } },
    webhooks: [{ url, secret_file: 'secret' }],
    slack: [{ channel: 'C1', bot_token_file: 'token', signing_secret_file: 'secret' }],
  },
];

function resolveSchema(subschema) {
  if (subschema.$ref) return resolveSchema(schema.definitions[subschema.$ref.split('/').at(-1)]);
  return subschema.type || !subschema.oneOf ? subschema : subschema.oneOf[0];
}

function* walkValues(value, subschema = schema, keyPath = []) {
  subschema = resolveSchema(subschema);
  yield { value, subschema, keyPath };
  if (typeof value !== 'object') return;
  for (const [key, child] of Object.entries(value)) {
    const childSchema = subschema.items ?? subschema.properties?.[key] ?? subschema.additionalProperties;
    yield* walkValues(child, childSchema, [...keyPath, key]);
  }
}

function cloneWithValue(sample, keyPath, value) {
  const copy = structuredClone(sample);
  keyPath.slice(0, -1).reduce((parent, key) => parent[key], copy)[keyPath.at(-1)] = value;
  return JSON.parse(JSON.stringify(copy));
}

const file = path.join(createTempDirectory(), 'holdpoint.yaml');
function loadConfig(config) {
  fs.writeFileSync(file, typeof config === 'string' ? config : JSON.stringify(config));
  return runHoldpoint(['keys', 'list', '--config', file]);
}

test('the schema, the loader and the manual have the same keys', async () => {
  const manual = readRepositoryFile('docs/configuration.md') + readRepositoryFile('docs/identity.md');
  const unusedKeys = new Map();
  for (const sample of samples) {
    assert.deepEqual([matchesSchema(sample), (await loadConfig(sample)).stderr], [true, '']);
    for (const { value, subschema, keyPath } of walkValues(sample)) {
      if (!subschema.properties) continue;
      const schemaKeys = Object.keys(subschema.properties);
      const { stderr } = await loadConfig(cloneWithValue(sample, [...keyPath, 'qqqqqqqqqqqq'], 1));
      assert.deepEqual(
        stderr
          .match(/ takes (.*)/)[1]
          .split(', ')
          .sort(),
        schemaKeys.sort(),
        keyPath.join('.'),
      );
      unusedKeys.set(
        subschema,
        (unusedKeys.get(subschema) ?? schemaKeys).filter((key) => !(key in value)),
      );
      for (const key of schemaKeys) assert.ok(new RegExp(`[\`.]${key.replace(/_file$/, '_(file|env)')}[\`.[]`).test(manual), `${key} is undocumented`);
    }
  }
  assert.deepEqual([...unusedKeys.values()].flat(), []);
});

test('the schema and the loader agree on missing, mistyped and extreme values', async () => {
  const [sample] = samples;
  for (const { subschema, keyPath } of walkValues(sample)) {
    if (keyPath.length === 0) continue;
    const values = [undefined, '', [[]]];
    if (subschema.type === 'integer') values.push(subschema.minimum - 1, subschema.minimum, subschema.maximum, subschema.maximum + 1, 1.5);
    for (const value of values) {
      const config = cloneWithValue(sample, keyPath, value);
      const { code, stderr } = await loadConfig(config);
      assert.equal(code, matchesSchema(config) ? 0 : 3, `${keyPath.join('.')} = ${JSON.stringify(value)}\n${stderr}`);
    }
  }
});
