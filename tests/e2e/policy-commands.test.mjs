import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import zlib from 'node:zlib';

import YAML from 'yaml';

import { createTempDirectory, repositoryRoot, runHoldpoint, startGateway, startUpstream, waitUntil } from './support/index.mjs';

const policy = `# Reviewed by finance.
apis:
  shop:
    base_url_env: SHOP_URL
    auth: none
    allowed_methods: [GET, POST]
    allowed_operations:
      - {operationId: refund, path: /refunds, methods: [POST]}
      - {path: "/orders/{id}", methods: [GET]}
    denied_operations:
      - path: /orders/secret
    approval:
      required_for:
        operations:
          - operationId: refund
            when: [{field: body.amount, gt: 1000}]
      summary: "Refund {body.amount}"
      approvers: ["role:finance"]  # not the requester
`;

/** Creates a directory with `files`, and returns functions that run `holdpoint policy` in it. */
function createWorkspace(files) {
  const cwd = createTempDirectory();
  const writeFile = (name, text) => fs.writeFileSync(path.join(cwd, name), text);
  for (const [name, text] of Object.entries({ 'api-policy.yaml': policy, ...files })) writeFile(name, text);
  const runPolicy = (...args) => runHoldpoint(['policy', ...args], { cwd });
  const runPolicyJson = async (...args) => JSON.parse((await runPolicy(...args, '--json')).stdout);
  return { cwd, writeFile, runPolicy, runPolicyJson, readFile: (name) => fs.readFileSync(path.join(cwd, name), 'utf8') };
}

test('check exits with 0, with 1 for a warning under --strict, and with 3 for an error', async () => {
  const { runPolicy, runPolicyJson } = createWorkspace({
    'warns.yaml': policy.replace('- operationId: refund', '- operationId: refnud'),
    'broken.yaml': policy.replace('approvers', 'aprovers'),
  });
  assert.equal((await runPolicy('check', '--strict')).code, 0);
  assert.equal((await runPolicy('check', 'warns.yaml')).code, 0);
  const strict = await runPolicy('check', '--strict', 'warns.yaml');
  assert.equal(strict.code, 1);
  assert.match(strict.stdout, /^warns.yaml:15:13: warning: operationId "refnud" is unresolved/);
  const broken = await runPolicy('check', 'broken.yaml');
  assert.equal(broken.code, 3);
  assert.match(broken.stderr, /broken.yaml:18:7: unknown key "aprovers"; did you mean "approvers"/);
  assert.equal((await runPolicyJson('check', 'broken.yaml')).valid, false);
  assert.equal((await runPolicy('check', 'absent.yaml')).code, 3);
});

test('explain reports the matching policy lines, and exits with 0 for any verdict', async () => {
  const { runPolicy, runPolicyJson } = createWorkspace();
  const gated = await runPolicyJson('explain', 'shop', 'POST', '/refunds', '--body', '{"amount": 5000}');
  assert.deepEqual(
    [gated.verdict, gated.rule, gated.allowed_by.line, gated.covered_by.line, gated.summary],
    ['gate', 0, 8, 15, 'Refund 5000'],
  );
  const plainTextArgs = ['--header', 'Content-Type: text/plain', '--body', '{"amount": 5}'];
  assert.equal((await runPolicyJson('explain', ...plainTextArgs, 'shop', 'POST', '/refunds')).unsure, true);
  assert.equal((await runPolicyJson('explain', 'shop', 'GET', '/orders/1?a=b')).verdict, 'allow');
  assert.match((await runPolicyJson('explain', 'shpo', 'GET', '/')).reason, /did you mean "shop"/);
  const denied = await runPolicy('explain', 'shop', 'GET', '/orders/Secret.json');
  assert.equal(denied.code, 0);
  assert.match(denied.stdout, /^deny: denied_operations has \/orders\/secret \(line 11\)/);
  assert.equal((await runPolicy('explain', 'shop', 'GET')).code, 2);
});

test('show lists each operation with its verdict and approvers', async () => {
  const { stdout } = await createWorkspace().runPolicy('show');
  assert.deepEqual(
    stdout
      .split('\n')
      .slice(2, 7)
      .map((row) => row.trim().split(/ {2,}/)),
    [
      ['GET, POST', '/orders/secret', 'deny', '11'],
      ['POST', '/refunds when body.amount gt 1000 (refund)', 'gate', '15', 'role:finance (rule 0)'],
      ['POST', '/refunds (refund)', 'allow', '8'],
      ['GET', '/orders/{id}', 'allow', '9'],
      ['any', 'anything else', 'deny', '3'],
    ],
  );
});

test('diff exits with 1 only if the new policy loosens access, and its example call shows the change', async () => {
  const { runPolicy, runPolicyJson } = createWorkspace({ 'new.yaml': policy.replace('1000', '2000') });
  assert.equal((await runPolicy('diff', 'api-policy.yaml', 'new.yaml')).code, 1);
  assert.equal((await runPolicy('diff', 'new.yaml', 'api-policy.yaml')).code, 0);
  const [{ effect, example }] = (await runPolicyJson('diff', 'api-policy.yaml', 'new.yaml')).changes;
  assert.equal(effect, 'loosening');
  const call = [example.api, example.method, example.target, '--body', example.body];
  assert.equal((await runPolicyJson('explain', ...call)).verdict, 'gate');
  assert.equal((await runPolicyJson('explain', '--policy', 'new.yaml', ...call)).verdict, 'allow');
});

test('test reports each wrong verdict with its line', async () => {
  const refund = 'api: shop, method: POST, path: /refunds';
  const { runPolicy } = createWorkspace({
    'good.yaml': `tests:
  - {${refund}, json: {amount: 1001}, expect: gate, rule: 0, approvers: ["role:finance"], summary: Refund 1001}
  - {${refund}, form: {amount: 1000}, expect: allow}
`,
    'bad.yaml': `tests:
  - {name: small, ${refund}, json: {amount: 5}, expect: gate}
  - {${refund}, expect: gate, quorum: 2}
  - {api: shpo, method: GET, path: /, expect: deny}
`,
    'invalid.yaml': `tests: [{${refund}, expect: gated}]`,
  });
  assert.deepEqual(await runPolicy('test', 'good.yaml'), { code: 0, stdout: '2 passed, 0 failed\n', stderr: '' });
  const { code, stdout } = await runPolicy('test', 'good.yaml', 'bad.yaml');
  assert.equal(code, 1);
  assert.match(stdout, /^bad.yaml:2: small: expected gate, got allow/);
  assert.match(stdout, /bad.yaml:3: .* a quorum of 2, got 1\nbad.yaml:4: .* no API named "shpo"/);
  assert.match(stdout, /2 passed, 3 failed/);
  assert.equal((await runPolicy('test', 'invalid.yaml')).code, 3);
});

test('approval writes only a valid change, and keeps comments and permissions', async () => {
  const { cwd, runPolicy, readFile } = createWorkspace();
  fs.chmodSync(path.join(cwd, 'api-policy.yaml'), 0o640);
  const widenArgs = ['approval', 'shop', '--approvers', 'role:finance,requester'];
  const dryRun = await runPolicy(...widenArgs, '--dry-run');
  assert.match(dryRun.stdout, /^\+ +approvers: \["role:finance", requester\]/m);
  assert.match(dryRun.stdout, /The new policy loosens the old one/);
  assert.equal((await runPolicy('approval', 'shop', '--timeout-s', '5')).code, 2);
  assert.equal((await runPolicy('approval', 'shop')).code, 2);
  assert.equal(readFile('api-policy.yaml'), policy);

  assert.equal((await runPolicy(...widenArgs)).code, 0);
  assert.equal(readFile('api-policy.yaml'), policy.replace('finance"]', 'finance", requester]'));
  assert.equal(fs.statSync(path.join(cwd, 'api-policy.yaml')).mode & 0o777, 0o640);
  assert.deepEqual(fs.readdirSync(cwd), ['api-policy.yaml']);
});

test('an operationId resolves from an OpenAPI YAML file, and check warns of operations missing from it', async () => {
  const { runPolicy, runPolicyJson } = createWorkspace({
    'spec.yaml': `openapi: 3.1.0
paths:
  /teams/{team-id}:
    parameters: []
    delete: {operationId: dropTeam}
  /teams: {$ref: "#/components/pathItems/teams"}
components: {pathItems: {teams: {get: {operationId: listTeams}}}}
`,
    'api-policy.yaml': `apis:
  org:
    base_url_env: ORG_URL
    auth: none
    openapi: spec.yaml
    allowed_methods: ["*"]
    allowed_operations: [{operationId: dropTeam}, {operationId: listTeams}]
    denied_operations: [{path: /teams/admins}, {path: /team, methods: [POST]}]
    approval: {required_for: {operations: [{operationId: dropTeam}]}, approvers: [requester]}
`,
  });
  for (const [method, target, verdict] of [
    ['DELETE', '/teams/7', 'gate'],
    ['GET', '/teams/7', 'deny'],
    ['GET', '/teams', 'allow'],
  ]) {
    assert.equal((await runPolicyJson('explain', 'org', method, target)).verdict, verdict);
  }
  assert.match((await runPolicy('check')).stdout, /^\S+ warning: spec.yaml has no operation POST \/team\n.* 1 warning/);
});

test("a draft of GitHub's description passes check, allows reads and gates writes", async () => {
  const { writeFile, runPolicy, runPolicyJson } = createWorkspace();
  const description = path.join(repositoryRoot, 'tests/node_modules/@octokit/openapi/generated/api.github.com.json');
  const draft = (await runPolicy('draft', '--openapi', description)).stdout;
  assert.ok(YAML.parse(draft).apis.github.allowed_operations.length > 1000);
  writeFile('api-policy.yaml', draft);
  assert.equal((await runPolicy('check', '--strict')).code, 0);
  assert.equal((await runPolicyJson('explain', 'github', 'GET', '/repos/a/b')).verdict, 'allow');
  assert.equal((await runPolicyJson('explain', 'github', 'DELETE', '/repos/a/b')).verdict, 'gate');
});

test("every encoding of a large amount is parked, and replay and draft read the gateway's call log", async (t) => {
  const upstream = await startUpstream(t);
  const gateway = await startGateway(t, { policy, env: { SHOP_URL: upstream.url } });
  const buildTypedRequest = (type, body, extraHeaders) => ({ headers: { 'content-type': type, ...extraHeaders }, body });
  const largeRefunds = [
    { json: { amount: 5000 } },
    { json: { amount: '5000' } },
    { json: {} },
    buildTypedRequest('application/x-www-form-urlencoded', 'amount=5000'),
    buildTypedRequest('application/json', zlib.gzipSync('{"amount":5001}'), { 'content-encoding': 'gzip' }),
    buildTypedRequest('application/json', '{"amount":5000,"amount":1}'),
    buildTypedRequest('text/plain', '{"amount":1}'),
  ];
  for (const options of largeRefunds) await gateway.parkCall('POST', '/shop/refunds', options);
  assert.equal(upstream.calls.length, 0);
  assert.equal((await gateway.sendCall('POST', '/shop/refunds', { json: { amount: 5 } })).status, 200);
  const otherCalls = ['GET /orders/1?x=1', 'GET /orders/2', 'GET /orders/secret', 'PUT /users/7', 'PUT /users/8'];
  for (const [method, target] of otherCalls.map((call) => call.split(' '))) await gateway.sendCall(method, `/shop${target}`);
  await waitUntil(() => gateway.readCallLog().length >= largeRefunds.length + 1 + otherCalls.length);

  const { runPolicy, runPolicyJson } = createWorkspace({
    'calls.jsonl': `${gateway.child.stdout}{"time": "cut`,
    'new.yaml': policy.replace('/orders/secret', '/orders/2'),
  });
  assert.equal((await runPolicy('replay', 'calls.jsonl')).code, 0);
  assert.equal((await runPolicy('replay', '--policy', 'new.yaml', 'calls.jsonl')).code, 1);
  const replay = await runPolicyJson('replay', '--policy', 'new.yaml', 'calls.jsonl');
  assert.deepEqual(
    replay.changed.map(({ path: target, was, now }) => [target, was, now]),
    [
      ['/orders/2', 'allow', 'deny'],
      ['/orders/secret', 'deny', 'allow'],
    ],
  );
  assert.deepEqual(
    replay.undecided.map(({ calls, needs }) => [calls, needs]),
    [
      [1, 'body'],
      [7, 'body'],
    ],
  );
  assert.deepEqual([replay.unchanged, replay.unreadable_lines], [3, 1]);

  const draft = (await runPolicy('draft', '--log', 'calls.jsonl')).stdout;
  assert.deepEqual(YAML.parse(draft).apis.shop, {
    allowed_methods: ['GET', 'POST', 'PUT'],
    allowed_operations: [{ methods: ['PUT'], path: '/users/{id}' }],
  });
  assert.match(draft, /# Left out, 1 call: denied_operations has \/orders\/secret/);
});

test('replay compares approvers rather than rule indexes, and a _method override stays denied', async (t) => {
  const methodPolicy = policy.replace(/operations:\n {10}- operationId.*\n.*\n/, 'methods: [POST]\n');
  const upstream = await startUpstream(t);
  const gateway = await startGateway(t, { policy: methodPolicy, env: { SHOP_URL: upstream.url } });
  await gateway.parkCall('POST', '/shop/refunds', { json: { amount: 1 } });
  assert.equal((await gateway.sendCall('POST', '/shop/refunds', { json: { _method: 'PUT' } })).status, 403);
  await waitUntil(() => gateway.readCallLog().length >= 2);

  const { runPolicy, runPolicyJson } = createWorkspace({
    'api-policy.yaml': methodPolicy,
    'calls.jsonl': gateway.child.stdout,
    'new.yaml': methodPolicy.replace('role:finance', 'role:intern'),
  });
  await runPolicy('approval', 'shop', '--add-rule', '--operations', 'POST /other', '--approvers', 'role:x');
  assert.equal((await runPolicyJson('explain', 'shop', 'POST', '/refunds')).rule, 1);
  assert.equal((await runPolicyJson('replay', 'calls.jsonl')).unchanged, 2);
  const { changed } = await runPolicyJson('replay', '--policy', 'new.yaml', 'calls.jsonl');
  assert.deepEqual(
    changed.map(({ was, now }) => [was, now]),
    [['gate (role:finance)', 'gate (role:intern)']],
  );
});
