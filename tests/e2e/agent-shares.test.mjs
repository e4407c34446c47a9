import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { finished } from 'node:stream/promises';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';

import { isSanitized, openRawSocket, prepareGateway, startGateway, startUpstream, waitUntil } from './support/index.mjs';

const MIB = 1 << 20;
const GZIP_JSON = { 'content-type': 'application/json', 'content-encoding': 'gzip' };
// A sanitizer's shadow memory makes the process's address space meaningless.
const skip = isSanitized();

async function startShop(t, { limits, api, handler, wrapper } = {}) {
  const upstream = await startUpstream(t, handler);
  const approval = { required_for: { operations: [{ path: '/refunds', methods: ['POST'] }] }, approvers: ['requester'] };
  const policy = { apis: { shop: { base_url: upstream.url, auth: 'none', allowed_methods: ['GET', 'POST'], approval, ...api } } };
  return Object.assign(await startGateway(t, { policy, config: { limits }, wrapper }), { upstream });
}

/** Sends a raw request as the chat agent, for a different requester each time unless `requester` is given. */
async function openRequest(t, gateway, line, { headers = [], body = '', port = gateway.ports.agents, requester = `user${Math.random()}` } = {}) {
  const client = await openRawSocket(port);
  t.after(() => client.socket.destroy());
  const credential = [`Authorization: Bearer ${gateway.keys.chatAgent}`, `Holdpoint-Requester: ${requester}`];
  client.write([`${line} HTTP/1.1`, 'Host: gateway', ...credential, ...headers, '', body].join('\r\n'));
  return client;
}
const openUpload = (t, gateway, declaredSize, body) =>
  openRequest(t, gateway, 'POST /shop/items', { headers: ['Content-Type: application/json', `Content-Length: ${declaredSize}`], body });
const readVirtualMib = (gateway) => fs.readFileSync(`/proc/${gateway.child.process.pid}/status`, 'utf8').match(/VmSize:\s*(\d+)/)[1] / 1024;

test("held calls use at most the agent's share of connections, whatever requester they name", async (t) => {
  const gateway = await startShop(t, { limits: { connections: 20 } });
  const holdCall = () => openRequest(t, gateway, 'POST /shop/refunds', { headers: ['Prefer: wait=3600'] });
  const held = [];
  while (held.length < 16) held.push(await holdCall());
  await waitUntil(async () => (await gateway.listApprovals(gateway.keys.auditor)).length === 16);
  for (let attempt = 0; attempt < 10; attempt++) assert.match(await (await holdCall()).read(), /^HTTP\/1.1 503.*share of limits\.connections/s);
  assert.equal((await gateway.sendCall('GET', '/shop/items')).status, 200);
  held[0].socket.destroy();
  const headers = { 'holdpoint-requester': 'alice' };
  await waitUntil(async () => (await gateway.sendCall('GET', '/shop/items', { key: gateway.keys.chatAgent, headers })).status === 200);
});

test("an agent's event streams leave connections for approvers", async (t) => {
  const gateway = await startShop(t, { limits: { connections: 80 } });
  const statuses = [];
  while (statuses.length < 25) {
    const client = await openRequest(t, gateway, 'GET /approvals/events', { port: gateway.ports.approvers });
    statuses.push((await client.read(/\r\n\r\n/)).split(' ')[1]);
  }
  assert.equal(statuses.filter((status) => status === '200').length, 16);
  assert.deepEqual(await gateway.listApprovals(), []);
});

test('slow calls leave upstream connections for another agent', async (t) => {
  const handler = ({ url }) => (url === '/slow' ? undefined : { json: {} });
  const gateway = await startShop(t, { handler, wrapper: ['prlimit', '--nofile=400:400'] });
  const clients = [];
  while (clients.length < 90) clients.push(await openRequest(t, gateway, 'GET /shop/slow'));
  const listRefused = () => clients.filter(({ received }) => /connections to upstreams/.test(received));
  await waitUntil(() => gateway.upstream.calls.length + listRefused().length === clients.length);
  assert.equal((await gateway.sendCall('GET', '/shop/items')).status, 200);
});

test('a declared length allocates nothing', { skip }, async (t) => {
  const gateway = await startShop(t);
  await gateway.sendCall('GET', '/shop/items');
  const before = readVirtualMib(gateway);
  for (let count = 0; count < 100; count++) await openUpload(t, gateway, 60_000_000, '[');
  assert.equal((await gateway.sendCall('GET', '/shop/items')).status, 200);
  assert.ok(readVirtualMib(gateway) - before < 200);
});

test("unfinished uploads leave buffer memory for another agent's large body", async (t) => {
  const gateway = await startShop(t, { limits: { body_bytes: MIB, buffer_bytes: 4 * MIB } });
  const uploads = [];
  while (uploads.length < 24) uploads.push(await openUpload(t, gateway, MIB / 4, ' '.repeat(MIB / 4 - 1)));
  await waitUntil(() => uploads.filter(({ received }) => /share of limits\.buffer_bytes/.test(received)).length >= 12);
  assert.equal((await gateway.sendCall('POST', '/shop/items', { json: 'x'.repeat(MIB / 2) })).status, 200);
});

test('an early burst does not keep a trickling upload open', async (t) => {
  const gateway = await startShop(t, { limits: { idle_timeout_s: 1 } });
  const upload = await openUpload(t, gateway, 2 * MIB, ' '.repeat(MIB));
  const timer = setInterval(() => upload.write(' '), 100);
  t.after(() => clearInterval(timer));
  assert.match(await upload.read(/request_timeout/), /^HTTP\/1.1 408/);
});

test('unread stored responses leave buffer memory for another agent', async (t) => {
  const handler = ({ url }) => ({ body: url === '/refunds' ? Buffer.alloc(8 * MIB - 1000) : '' });
  const gateway = await startShop(t, { limits: { body_bytes: MIB, buffer_bytes: 24 * MIB }, handler });
  const id = await gateway.parkCall('POST', '/shop/refunds', { key: gateway.keys.chatAgent, headers: { 'holdpoint-requester': 'alice' } });
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
  const statuses = [];
  while (statuses.length < 4) {
    const client = await openRequest(t, gateway, `GET /_holdpoint/approvals/${id}/result`, { requester: 'alice' });
    client.socket.once('data', () => client.socket.pause());
    statuses.push((await client.read(/\r\n/)).split(' ')[1]);
  }
  assert.deepEqual(statuses, ['200', '200', '503', '503']);
  assert.equal((await gateway.sendCall('POST', '/shop/items', { json: 'x'.repeat(MIB - 100) })).status, 200);
});

test('a gated body is charged for the memory that parsing it takes', async (t) => {
  const gateway = await startShop(t, { limits: { body_bytes: MIB, buffer_bytes: 4 * MIB } });
  const options = { headers: GZIP_JSON, body: gzipSync(`[${'0,'.repeat(400_000)}0]`) };
  await openUpload(t, gateway, 100_000, ' '.repeat(50_000));
  await waitUntil(async () => /share of limits\.buffer_bytes/.test((await gateway.sendCall('POST', '/shop/refunds', options)).text));
  assert.equal((await gateway.sendCall('POST', '/shop/items', options)).status, 200);
});

test('a failed allocation refuses one call', { skip }, async (t) => {
  const gateway = await startShop(t, { limits: { body_bytes: 512 * MIB } });
  await gateway.sendCall('POST', '/shop/items', { headers: GZIP_JSON, body: gzipSync('{}') });
  execFileSync('prlimit', [`--pid=${gateway.child.process.pid}`, `--as=${Math.ceil(readVirtualMib(gateway) + 150) * MIB}`]);
  const body = gzipSync(Buffer.alloc(300 * MIB, ' '), { level: 1 });
  assert.match((await gateway.sendCall('POST', '/shop/items', { headers: GZIP_JSON, body })).text, /ran out of memory/);
  assert.equal((await gateway.sendCall('GET', '/shop/items')).status, 200);
});

test('a failed allocation while the ledger reads a large call refuses that read only', { skip }, async (t) => {
  const gateway = await startShop(t);
  const parkRefund = (body) => gateway.parkCall('POST', '/shop/refunds', { headers: { 'content-type': 'text/plain' }, body });
  const limitAddressSpace = (limit) => execFileSync('prlimit', [`--pid=${gateway.child.process.pid}`, `--as=${limit}:`]);
  const id = await parkRefund('x'.repeat(60 * MIB));
  await gateway.restart(); // the allocator retains what parking freed
  // SQLite and the ledger each copy the stored call, so the limit determines whose allocation fails.
  const codes = [];
  for (const freeMib of [60, 100, 140, 180]) {
    limitAddressSpace(Math.ceil(readVirtualMib(gateway) + freeMib) * MIB);
    codes.push((await gateway.requestApi('GET', `/approvals/${id}`, { key: gateway.keys.alice })).code);
  }
  assert.equal(codes[0], 'ledger_unavailable');
  limitAddressSpace('unlimited');
  await parkRefund('small');
});

test('a polling agent leaves rate tokens for another', async (t) => {
  const gateway = await startShop(t, { api: { limits: { rate_per_minute: 10 } } });
  const refused = await waitUntil(async () => {
    const response = await gateway.sendCall('GET', '/shop/items');
    return response.status === 429 && response;
  });
  assert.match(refused.text, /This agent's share of this API's limits\.rate_per_minute of 10/);
  assert.equal((await gateway.sendCall('GET', '/shop/items', { key: gateway.keys.otherAgent })).status, 200);
});

test('a drain cuts an MCP subscription', async (t) => {
  const handler = (call, response) => void response.writeHead(200, { 'content-type': 'text/event-stream' }).write(': open\n\n');
  const gateway = await startShop(t, { api: { protocol: 'mcp', approval: undefined }, handler });
  const json = { jsonrpc: '2.0', id: 1, method: 'subscriptions/listen', params: {} };
  const stream = await gateway.sendCall('POST', '/shop', { json, stream: true });
  assert.equal(stream.headers['content-type'], 'text/event-stream');
  const cut = assert.rejects(finished(stream.resume()));
  await gateway.stop();
  await cut;
  assert.doesNotMatch(gateway.child.stderr, /open connections/);
});

test('an OpenAPI file over its limit is refused', async (t) => {
  const api = { base_url: 'http://127.0.0.1:9', auth: 'none', allowed_methods: ['GET'], openapi: 'large.json', denied_operations: [{ operationId: 'a' }] };
  const gateway = await prepareGateway(t, { policy: { apis: { shop: api } }, files: { 'large.json': '{}' } });
  fs.truncateSync(gateway.resolvePath('large.json'), 256 * MIB + 1);
  const { stdout, stderr } = await gateway.runCli(['policy', 'check', 'api-policy.yaml']);
  assert.match(stdout + stderr, /large\.json: is larger than 256 MiB/);
});
