// `shadow_policy` reports where a second policy differs, and has no other effect.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';

import { openRawSocket, waitUntil } from './support/index.mjs';
import { buildShopPolicy, startShop } from './support/shop.mjs';

const buildRule = (path, approver, when) => ({ required_for: { operations: [{ path, methods: ['POST'], when }] }, approvers: [approver] });
const overLimit = [{ field: 'body.amount', gt: 100 }];
const livePolicy = buildShopPolicy({
  denied_operations: [{ path: '/payouts' }],
  approval: [buildRule('/orders', 'requester'), buildRule('/notes', 'requester'), buildRule('/carts', 'requester')],
});
const shadowPolicy = buildShopPolicy({
  token_env: 'NOT_SET',
  base_url_env: 'NOT_SET_EITHER',
  denied_operations: [{ path: '/customers' }],
  approval: [
    buildRule('/orders', 'role:ops'),
    buildRule('/refunds', 'role:finance', overLimit),
    buildRule('/payouts', 'role:finance', overLimit),
    buildRule('/carts', 'requester'),
  ],
});
shadowPolicy.apis.crm = { base_url_env: 'NOT_SET', auth: 'none', allowed_methods: ['GET'] };

async function startWithShadow(t, policy) {
  const { gateway, upstream } = await startShop(t, { policy: livePolicy, config: { shadow_policy: 'next.yaml' } });
  gateway.writeShadow = async (next) => {
    const offset = gateway.child.stderr.length;
    gateway.writeFile('next.yaml', next);
    await waitUntil(() => gateway.child.stderr.slice(offset).includes('reloaded'), 'a reload without SIGHUP');
  };
  gateway.sendAndReadLog = async (...call) => {
    const index = gateway.readCallLog().length;
    const response = await gateway.sendCall(...call);
    return [response, await waitUntil(() => gateway.readCallLog()[index], 'the log line')];
  };
  gateway.readMetric = async (name) => {
    const lines = (await gateway.requestApi('GET', '/metrics')).text.split('\n');
    return Number(lines.find((line) => line.startsWith(`holdpoint_${name} `)).split(' ')[1]);
  };
  if (policy) await gateway.writeShadow(policy);
  return { gateway, upstream };
}

test('each difference is logged and counted, and responses and forwarded bodies are unchanged', async (t) => {
  const { gateway, upstream } = await startWithShadow(t, shadowPolicy);
  const { gateway: control, upstream: controlUpstream } = await startShop(t, { policy: livePolicy });
  const counter = 'shadow_differences_total{verdict="allow",shadow_verdict="gate"}';
  assert.equal(await gateway.readMetric(counter), 0);
  const headers = { 'content-type': 'application/json' };
  // The live policy streams a multipart body.
  const buildUpload = (amount, fileSize, extraHeaders) => ({
    headers: { 'content-type': 'multipart/form-data; boundary=edge', ...extraHeaders },
    body:
      `--edge\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n${'x'.repeat(fileSize)}\r\n` +
      `--edge\r\nContent-Disposition: form-data; name="amount"\r\n\r\n${amount}\r\n--edge--\r\n`,
  });
  const cases = [
    ['POST /shop/refunds', buildUpload(5, 300_000), []],
    ['POST /shop/refunds', buildUpload(500, 10, { 'transfer-encoding': 'chunked' }), ['gate', 1]],
    ['POST /shop/refunds', buildUpload(5, 17 << 20), ['unknown']],
    ['POST /shop/payouts', buildUpload(5, 10), ['allow']],
    ['GET /shop/orders', {}, []],
    ['GET /shop/customers', {}, ['deny']],
    ['GET /crm/people', {}, ['allow']],
    ['GET /nowhere/x', {}, []],
    ['POST /shop/refunds', { json: { amount: 100 } }, []],
    ['POST /shop/refunds', { json: { amount: 101 } }, ['gate', 1]],
    ['POST /shop/refunds', { json: { padding: 'x'.repeat(300_000), amount: 5 } }, []],
    ['POST /shop/refunds', { body: '{"amount":500}', headers: { ...headers, 'transfer-encoding': 'chunked' } }, ['gate', 1]],
    ['POST /shop/refunds', { body: gzipSync('{"amount":5}'), headers: { ...headers, 'content-encoding': 'gzip' } }, []],
    ['POST /shop/refunds', { body: '{"amount":', headers }, ['gate', 1]],
    ['POST /shop/payouts', { json: { amount: 5 } }, ['allow']],
    ['POST /shop/payouts', { json: { amount: 500 } }, ['gate', 2]],
    ['POST /shop/orders', { json: {} }, ['gate', 0]],
    ['POST /shop/notes', { json: {} }, ['allow']],
    ['POST /shop/carts', { json: {} }, []],
  ];
  for (const [index, [call, options, [expectedVerdict, expectedRule]]] of cases.entries()) {
    const [response, line] = await gateway.sendAndReadLog(...call.split(' '), options);
    assert.deepEqual([line.shadow_verdict, line.shadow_rule], [expectedVerdict, expectedRule], `${index}: ${call}`);
    if (expectedVerdict === 'deny') assert.match(line.shadow_reason, /customers/);
    const expected = await control.sendCall(...call.split(' '), options);
    const summarize = ({ status, code, headers: fields }) => [status, code, Object.keys(fields)];
    assert.deepEqual(summarize(response), summarize(expected), call);
  }
  assert.equal(upstream.calls.length, controlUpstream.calls.length);
  for (const [index, call] of upstream.calls.entries()) assert.ok(call.body.equals(controlUpstream.calls[index].body));
  assert.equal(await gateway.readMetric(counter), 4);
  assert.equal((await gateway.listApprovals()).length, 3);
});

test('a denial does not wait for a body that only the shadow policy needs', async (t) => {
  const { gateway } = await startWithShadow(t, shadowPolicy);
  const raw = await openRawSocket(gateway.ports.agents);
  const head = `Host: x\r\nAuthorization: Bearer ${gateway.keys.agent}\r\nContent-Type: multipart/form-data; boundary=edge\r\nContent-Length: 9`;
  raw.write(`POST /shop/payouts HTTP/1.1\r\n${head}\r\nExpect: 100-continue\r\n\r\n`);
  assert.match(await raw.read(/\r\n/), /^HTTP\/1.1 403/);
  assert.equal((await waitUntil(() => gateway.readCallLog()[0])).shadow_verdict, 'unknown');
  raw.socket.destroy();
});

test('a missing or invalid shadow policy fails no start, reload or call', async (t) => {
  const { gateway } = await startWithShadow(t);
  const getVerdicts = async () => {
    const [, line] = await gateway.sendAndReadLog('GET', '/shop/customers');
    return [line.verdict, line.shadow_verdict, await gateway.readMetric('shadow_policy_failed')];
  };
  assert.match(gateway.child.stderr, /shadow_policy is refused, so none applies: .*next.yaml/);
  assert.deepEqual(await getVerdicts(), ['allow', undefined, 1]);
  await gateway.writeShadow(shadowPolicy);
  assert.deepEqual(await getVerdicts(), ['allow', 'deny', 0]);
  await gateway.writeShadow('apis: {shop: "unclosed');
  assert.deepEqual(await getVerdicts(), ['allow', 'deny', 1]);
  await gateway.changePolicy(buildShopPolicy({ denied_operations: [{ path: '/customers' }] }));
  assert.deepEqual(await getVerdicts(), ['deny', undefined, 1]);
  await gateway.changePolicy(livePolicy);
  gateway.writeConfig({ shadow_policy: undefined });
  await gateway.reload();
  assert.deepEqual(await getVerdicts(), ['allow', undefined, 0]);
});
