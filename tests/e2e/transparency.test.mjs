import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { after, beforeEach, test } from 'node:test';

import { startGateway, startUpstream } from './support/index.mjs';

const upstream = await startUpstream({ after });
const buildApi = (urlVariable, overrides) => ({
  base_url_env: urlVariable,
  auth: 'none',
  allowed_methods: ['GET', 'POST', 'PUT'],
  approval: { required_for: { methods: ['POST'] }, approvers: ['requester'] },
  ...overrides,
});
const gatewayOptions = {
  env: { BARE: `${upstream.url}/v2`, SLASHED: `${upstream.url}/v2/` },
  policy: {
    apis: {
      bare: buildApi('BARE'),
      slashed: buildApi('SLASHED'),
      open: buildApi('BARE', { approval: undefined }),
      rpc: buildApi('BARE', { protocol: 'jsonrpc', allowed_methods: ['POST'] }),
    },
  },
};
const gateway = await startGateway({ after }, gatewayOptions);

beforeEach(() => {
  upstream.calls.length = 0;
  upstream.handler = () => ({ json: {} });
});

test('a base URL keeps its path prefix, with and without a trailing slash', async () => {
  for (const name of ['bare', 'slashed']) await gateway.sendCall('GET', `/${name}/a/b?c=1`);
  assert.deepEqual(
    upstream.calls.map((call) => call.url),
    ['/v2/a/b?c=1', '/v2/a/b?c=1'],
  );
});

test('a redirect reaches the client with its headers, and is not followed', async () => {
  for (const [status, location, expected] of [
    [302, `${upstream.url}/v2/next?a=1`, `${gateway.agentsUrl}/bare/next?a=1`],
    [307, '/v2/next', `${gateway.agentsUrl}/bare/next`],
    [307, `${upstream.url}/outside`, `${upstream.url}/outside`],
  ]) {
    upstream.handler = () => ({ status, headers: { location, 'x-why': 'moved' } });
    const response = await gateway.sendCall('GET', '/bare/old');
    assert.deepEqual([response.status, response.headers.location, response.headers['x-why']], [status, expected, 'moved']);
  }
  assert.deepEqual(
    upstream.calls.map((call) => call.url),
    Array(3).fill('/v2/old'),
  );
});

test('with public_url set, links point at the public URL, also in a stored response', async (t) => {
  const config = { public_url: { agents: 'https://gate.example/out' } };
  const publicGateway = await startGateway(t, { ...gatewayOptions, config });
  const headers = { location: `${upstream.url}/v2/7`, link: `<${upstream.url}/v2/8>; rel="next"` };
  upstream.handler = () => ({ status: 201, headers });
  const id = await publicGateway.parkCall('POST', '/slashed/orders');
  await publicGateway.approve(id);
  await publicGateway.waitForStatus(id, 'sent');
  for (const method of ['GET', 'POST']) {
    const response = await publicGateway.sendCall(method, '/slashed/orders');
    assert.equal(response.headers.location, 'https://gate.example/out/slashed/7');
    assert.equal(response.headers.link, '<https://gate.example/out/slashed/8>; rel="next"');
  }
});

test("an upstream's 401 keeps its body", async () => {
  upstream.handler = () => ({ status: 401, json: { error: 'token revoked' } });
  const response = await gateway.sendCall('GET', '/bare/me');
  assert.deepEqual([response.status, response.code, response.json], [401, undefined, { error: 'token revoked' }]);
});

test('an upload keeps its Content-Length', async () => {
  for (const size of [3, 1_048_577]) {
    const body = randomBytes(size);
    await gateway.sendCall('PUT', '/bare/file', { body, headers: { 'content-type': 'image/png' } });
    const { headers, body: received } = upstream.calls.at(-1);
    assert.deepEqual([headers['content-length'], headers['transfer-encoding']], [`${size}`, undefined]);
    assert.ok(received.equals(body));
  }
});

test('a chunked gated call gets the same verdict and approval as the plain one', async () => {
  const json = { amount: 5 };
  const plain = await gateway.parkCall('POST', '/bare/pay', { json });
  const headers = { 'transfer-encoding': 'chunked' };
  assert.equal(await gateway.parkCall('POST', '/bare/pay', { json, headers }), plain);
  assert.equal(upstream.calls.length, 0);
});

test('an expired hold is reported as pending, never as rejected', async () => {
  const response = await gateway.sendCall('POST', '/bare/slow', { headers: { prefer: 'wait=1' } });
  assert.deepEqual([response.status, response.code], [403, 'approval_pending']);
  assert.equal(response.json.approval.status, 'pending');
  assert.doesNotMatch(response.json.message, /rejected|denied/i);
  assert.equal((await gateway.getApproval(response.approvalId)).status, 'pending');
});

function buildMultipartRequest(boundary, name, value) {
  const part = `Content-Disposition: form-data; name="${name}"\r\n\r\n${value}`;
  return {
    headers: { 'content-type': `multipart/form-data; boundary=${boundary}` },
    body: `--${boundary}\r\n${part}\r\n--${boundary}--\r\n`,
  };
}

test('a repeat is recognised across a changed multipart boundary', async () => {
  const first = await gateway.parkCall('POST', '/bare/files', buildMultipartRequest('one', 'a', '1'));
  assert.equal(await gateway.parkCall('POST', '/bare/files', buildMultipartRequest('two', 'a', '1')), first);
  assert.notEqual(await gateway.parkCall('POST', '/bare/files', buildMultipartRequest('two', 'a', '2')), first);
});

test('a streamed multipart body with a _method field never reaches the upstream complete', async () => {
  assert.equal((await gateway.sendCall('PUT', '/bare/files', buildMultipartRequest('b', 'note', 'x'))).status, 200);
  const refused = await gateway.sendCall('PUT', '/bare/files', buildMultipartRequest('b', '_method', 'DELETE'));
  assert.equal(refused.code, 'policy_denied');
  assert.equal(upstream.calls.length, 1);
});

test('a POST with _method and no Content-Type is refused, since some servers parse it as a form', async () => {
  assert.equal((await gateway.sendCall('POST', '/open/a', { body: 'payment_method=x' })).status, 200);
  const refused = await gateway.sendCall('POST', '/open/a', { body: 'a=1&_method=DELETE' });
  assert.equal(refused.code, 'policy_denied');
  assert.equal(upstream.calls.length, 1);
});

test('a JSON-RPC repeat with another id is deduplicated, and its response has that id', async () => {
  upstream.handler = (call) => ({ json: { jsonrpc: '2.0', id: JSON.parse(call.text).id, result: 9 } });
  const sendPayment = (id) => gateway.sendCall('POST', '/rpc', { json: { jsonrpc: '2.0', id, method: 'pay' } });
  const parked = await sendPayment(1);
  assert.deepEqual([parked.json.id, parked.json.error.data.code], [1, 'approval_pending']);
  await gateway.approve(parked.approvalId);
  await gateway.waitForStatus(parked.approvalId, 'sent');
  assert.deepEqual((await sendPayment('two')).json, { jsonrpc: '2.0', id: 'two', result: 9 });
  assert.equal(upstream.calls.length, 1);
});
