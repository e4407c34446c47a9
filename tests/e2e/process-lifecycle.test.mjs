// Startup, monitoring, reload and shutdown of the gateway.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import {
  createCertificates,
  createTempDirectory,
  prepareGateway,
  runProcess,
  startGateway,
  startUpstream,
  waitUntil,
} from './support/index.mjs';

const approval = { required_for: { methods: ['POST'] }, approvers: ['requester'] };
const buildPolicy = (overrides) => ({
  apis: { shop: { base_url_env: 'URL', auth: 'none', allowed_methods: ['GET', 'POST'], approval, ...overrides } },
});

async function setUp(t, { handler, env, ...options } = {}) {
  const upstream = await startUpstream(t, handler);
  const gateway = await startGateway(t, { policy: buildPolicy(), env: { URL: upstream.url, ...env }, ...options });
  return { upstream, gateway };
}

test('startup fails with a specific error for an unset variable, an invalid file or a port in use', async (t) => {
  const gateway = await prepareGateway(t, { policy: buildPolicy({ auth: 'bearer', token_env: 'SHOP_KEY' }) });
  const unset = await gateway.runCli(['serve']);
  assert.equal(unset.code, 1);
  assert.match(unset.stderr, /URL.*SHOP_KEY/s);

  gateway.writePolicy('apis:\n  shop:\n    base_url_env: URL\n    auth: none\n    allowed_metods: [GET]\n');
  const invalid = await gateway.runCli(['serve']);
  assert.equal(invalid.code, 3);
  assert.match(invalid.stderr, /api-policy\.yaml:5:5: .*allowed_methods/);

  const conflictingServer = await startUpstream(t, undefined, { port: gateway.ports.approvers });
  gateway.writePolicy(buildPolicy());
  const portInUse = await gateway.runCli(['serve'], { env: { URL: conflictingServer.url } });
  assert.equal(portInUse.code, 1);
  assert.match(portInUse.stderr, new RegExp(`cannot listen on 127.0.0.1:${conflictingServer.port}`));
});

test('metrics count calls and approvals, pass promtool, and can require a token', async (t) => {
  const { gateway } = await setUp(t, { config: { metrics_token_env: 'METRICS' }, env: { METRICS: 'scrape-me' } });
  for (const method of ['GET', 'GET', 'DELETE']) await gateway.sendCall(method, '/shop/x');
  await gateway.sendCall('GET', '/invented/x');
  await gateway.parkCall('POST', '/shop/a');
  await gateway.reject(await gateway.parkCall('POST', '/shop/b'));

  for (const key of [undefined, 'wrong', gateway.keys.alice]) {
    assert.equal((await gateway.requestApi('GET', '/metrics', { key })).status, 401);
  }
  const { text } = await gateway.requestApi('GET', '/metrics', { key: 'scrape-me' });
  for (const sample of [
    'calls_total{api="shop",verdict="allow"} 2',
    'calls_total{api="shop",verdict="deny"} 1',
    'calls_total{api="shop",verdict="gate"} 2',
    'calls_total{api="(unknown)",verdict="deny"} 1',
    'call_duration_seconds_count{api="shop",verdict="allow"} 2',
    'approval_events_total{event="parked"} 2',
    'approval_events_total{event="rejected"} 1',
    'approvals_pending 1',
    'ledger_up 1',
  ]) {
    assert.ok(text.includes(`\nholdpoint_${sample}\n`), `${sample} in\n${text}`);
  }
  assert.match(text, /^holdpoint_approvals_oldest_pending_age_seconds \d/m);
  assert.deepEqual(await runProcess('promtool', ['check', 'metrics'], { input: text }), { code: 0, stdout: '', stderr: '' });
  assert.equal((await gateway.requestApi('GET', '/ready')).json.status, 'ready');
  assert.equal((await gateway.sendCall('GET', '/metrics')).status, 403);
});

test('a changed file is reloaded automatically, and an invalid one leaves the previous policy active', async (t) => {
  const { gateway } = await setUp(t);
  gateway.writePolicy(buildPolicy({ denied_operations: [{ path: '/x' }] }));
  await waitUntil(async () => (await gateway.sendCall('GET', '/shop/x')).status === 403);

  gateway.writePolicy('apis: {shop: "unclosed');
  await gateway.child.waitForOutput(/reload refused.*api-policy\.yaml:1/);
  gateway.writePolicy(buildPolicy({ base_url_env: 'NOT_SET' }));
  await gateway.child.waitForOutput(/reload refused.*NOT_SET/);
  assert.equal((await gateway.sendCall('GET', '/shop/x')).status, 403);
  assert.equal((await gateway.sendCall('GET', '/shop/y')).status, 200);
  assert.match((await gateway.requestApi('GET', '/metrics')).text, /^holdpoint_last_reload_failed 1$/m);
});

test('fixing a file referenced only by a refused configuration triggers a reload', async (t) => {
  const { gateway } = await setUp(t);
  gateway.writeConfig({ policy: 'next.yaml' });
  await gateway.child.waitForOutput(/reload refused.*next\.yaml/);
  gateway.writeFile('next.yaml', buildPolicy({ denied_operations: [{ path: '/x' }] }));
  await waitUntil(async () => (await gateway.sendCall('GET', '/shop/x')).status === 403);
});

test('a reload that reserves a header voids the approvals in which the caller set it', async (t) => {
  const { gateway, upstream } = await setUp(t, { env: { KEY: 'sk_upstream_0123456789' } });
  const parkWithHeaders = (headers) => gateway.parkCall('POST', '/shop/x', { headers });
  const conflictingIds = [await parkWithHeaders({ 'x-user': 'admin' }), await parkWithHeaders({ 'x-key': 'another account' })];
  const unaffectedId = await parkWithHeaders({});
  gateway.writePolicy(buildPolicy({ requester_header: 'X-User', auth: 'header', token_header: 'X-Key', token_env: 'KEY' }));
  assert.match(await gateway.reload(), /reloaded/);
  for (const id of conflictingIds) await gateway.waitForStatus(id, 'voided');
  await gateway.approve(unaffectedId);
  await gateway.waitForStatus(unaffectedId, 'sent');
  assert.equal(upstream.calls.length, 1);
});

test('a blocked stdout drops log lines and does not block calls', async (t) => {
  const wrapper = ['sh', '-c', 'mkfifo "$PIPE" && exec "$@" 1<>"$PIPE" 2>&1', 'sh'];
  const { gateway } = await setUp(t, { wrapper, env: { PIPE: `${createTempDirectory()}/pipe` } });
  const target = `/shop/${'a'.repeat(30_000)}`;
  await waitUntil(async () => {
    const calls = Array.from({ length: 100 }, () => gateway.sendCall('DELETE', target, { signal: AbortSignal.timeout(9000) }));
    for (const response of await Promise.all(calls)) assert.equal(response.status, 403);
    return /^holdpoint_call_log_dropped_lines_total [1-9]/m.test((await gateway.requestApi('GET', '/metrics')).text);
  });
  assert.equal((await gateway.sendCall('GET', '/shop/x')).status, 200);
});

test('a reload revokes a removed key, and reports settings that need a restart', async (t) => {
  const { gateway } = await setUp(t, { config: { threads: 1 } });
  assert.equal((await gateway.sendCall('GET', '/shop/x')).status, 200);
  gateway.writeConfig({ keys: gateway.config.keys.filter((key) => key.agent !== 'support-bot'), threads: 2 });
  assert.match(await gateway.reload(), /reloaded.*`threads` takes effect at the next start/);
  assert.equal((await gateway.sendCall('GET', '/shop/x')).status, 401);
});

test('a held caller gets the response only if its key survives the reload', async (t) => {
  const { gateway } = await setUp(t, { handler: () => ({ json: 'for the caller' }) });
  const holdAcrossReload = async (keys) => {
    const held = gateway.sendCall('POST', '/shop/x', { headers: { prefer: 'wait=600' } });
    const { approval_id: id } = await gateway.waitForPending();
    gateway.writeConfig({ keys });
    await gateway.reload();
    await gateway.approve(id);
    return held;
  };
  assert.equal((await holdAcrossReload(gateway.config.keys)).json, 'for the caller');
  const refused = await holdAcrossReload(gateway.config.keys.map((key) => (key.agent === 'support-bot' ? { ...key, sha256: '1'.repeat(64) } : key)));
  assert.deepEqual([refused.status, refused.code], [401, 'unauthenticated']);
});

test('both listeners serve TLS, and reload a renewed certificate but not a mismatched one', async (t) => {
  const [first, second] = [createCertificates(), createCertificates()];
  const certificateFiles = { cert_file: 'cert.pem', key_file: 'key.pem' };
  const { gateway, upstream } = await setUp(t, {
    config: { tls: { agents: certificateFiles, approvers: certificateFiles }, hold_s: 20 },
    files: { 'cert.pem': first.cert, 'key.pem': first.key },
    ca: first.ca,
  });
  const held = gateway.sendCall('POST', '/shop/x');
  const { approval_id: id } = await gateway.waitForPending();

  gateway.writeFile('cert.pem', second.cert);
  assert.match(await gateway.reload(), /reload refused.*key\.pem/);
  assert.equal((await gateway.sendCall('GET', '/shop/x')).status, 200);
  gateway.writeFile('key.pem', second.key);
  assert.match(await gateway.reload(), /reloaded/);
  gateway.ca = second.ca;
  await gateway.approve(id);
  assert.equal((await held).status, 200);
  assert.equal((await gateway.sendCall('GET', '/shop/x')).status, 200);
  assert.equal(upstream.calls.length, 3);
});

test('SIGHUP reopens the call log, so that it can be rotated', async (t) => {
  const { gateway } = await setUp(t, { config: { call_log: 'calls.jsonl' } });
  const waitForLogEntry = (name, path) => waitUntil(() => fs.readFileSync(gateway.resolvePath(name), 'utf8').includes(path));
  await gateway.sendCall('GET', '/shop/before');
  await waitForLogEntry('calls.jsonl', '/before');
  fs.renameSync(gateway.resolvePath('calls.jsonl'), gateway.resolvePath('calls.1'));
  await gateway.reload();
  await gateway.sendCall('GET', '/shop/after');
  await waitForLogEntry('calls.jsonl', '/after');
  assert.equal(gateway.child.stdout, '');
});

test('SIGTERM returns approval_pending to held callers, and completes in-flight calls and sends', async (t) => {
  const { promise: released, resolve: release } = Promise.withResolvers();
  const handler = () => released.then(() => ({ json: 'done' }));
  const { gateway, upstream } = await setUp(t, { handler });
  const sendingId = await gateway.parkCall('POST', '/shop/approved');
  await gateway.approve(sendingId);
  const allowed = gateway.sendCall('GET', '/shop/allowed');
  const held = gateway.sendCall('POST', '/shop/held', { headers: { prefer: 'wait=600' } });
  await gateway.waitForPending();
  await upstream.waitForCall(2);

  const stopped = gateway.stop('SIGTERM');
  const pendingResponse = await held;
  assert.equal(pendingResponse.code, 'approval_pending');
  const ready = await gateway.requestApi('GET', '/ready');
  assert.deepEqual([ready.status, ready.json.status], [503, 'draining']);
  release();
  assert.equal((await allowed).json, 'done');
  assert.deepEqual(await stopped, { code: 0, signal: null });
  assert.equal(gateway.readCallLog().length, 3);

  await gateway.start();
  assert.equal((await gateway.getApproval(sendingId)).status, 'sent');
  assert.equal((await gateway.getApproval(pendingResponse.approvalId)).status, 'pending');
  assert.equal(upstream.calls.length, 2);
});
