// Streamed bodies: backpressure, truncation, and memory and file descriptor limits.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { readlink } from 'node:fs/promises';
import http from 'node:http';
import https from 'node:https';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';

import { createCertificates, listenOnLoopback, openRawSocket, startGateway, startProcess, waitUntil } from './support/index.mjs';

const MIB = 1 << 20;

async function startGatewayWithUpstream(t, handler, { tls, config, wrapper, api, env } = {}) {
  const server = tls ? https.createServer(tls, handler) : http.createServer(handler);
  const { port } = await listenOnLoopback(t, server);
  const shop = { base_url_env: 'URL', auth: 'bearer', token_env: 'TOKEN', allowed_methods: ['*'] };
  const files = { cert_file: tls?.certFile, key_file: tls?.keyFile };
  return startGateway(t, {
    policy: { apis: { shop: { ...shop, timeouts_ms: { read: 30_000 }, ...api } } },
    env: { URL: `${tls ? 'https' : 'http'}://127.0.0.1:${port}`, TOKEN: 'sk_upstream_0123456789', ...env },
    config: tls ? { upstream_ca_file: tls.caFile, tls: { agents: files } } : config,
    ca: tls?.ca,
    wrapper,
  });
}

function openRequest(gateway, method, headers) {
  return (gateway.ca ? https : http).request(`${gateway.agentsUrl}/shop/x`, {
    method,
    agent: false,
    ca: gateway.ca,
    headers: { authorization: `Bearer ${gateway.keys.agent}`, ...headers },
  });
}

/** Writes up to 1 GiB until `stream` blocks for 500 ms, and returns the number of bytes written. */
async function writeUntilBlocked(stream) {
  const chunk = Buffer.alloc(MIB);
  let writtenBytes = 0;
  for (let isWritable = true; isWritable && writtenBytes < 1024 * MIB; writtenBytes += MIB) {
    isWritable = stream.write(chunk) || (await Promise.race([once(stream, 'drain'), sleep(500)]));
  }
  return writtenBytes;
}

for (const usesTls of [false, true]) {
  test(`a body over the buffer limit is echoed while it is sent${usesTls ? ', over TLS' : ''}`, async (t) => {
    const tls = usesTls ? createCertificates() : undefined;
    const gateway = await startGatewayWithUpstream(t, (req, res) => req.pipe(res), { tls });
    const chunks = Array(70).fill(randomBytes(MIB + 1));
    const expected = chunks.reduce((hash, chunk) => hash.update(chunk), createHash('sha256'));
    const request = openRequest(gateway, 'PUT');
    const echoed = createHash('sha256');
    await Promise.all([
      pipeline(Readable.from(chunks), request),
      once(request, 'response').then(([response]) => pipeline(response, echoed)),
    ]);
    assert.equal(echoed.digest('hex'), expected.digest('hex'));
  });
}

test('a slow reader applies backpressure in both directions without blocking other calls', async (t) => {
  let downloadedBytes;
  const gateway = await startGatewayWithUpstream(t, (req, res) => {
    if (req.method === 'GET') downloadedBytes = writeUntilBlocked(res);
    if (req.method === 'DELETE') res.end('fine');
  });
  const [download, upload] = ['GET', 'PUT'].map((method) => openRequest(gateway, method).on('error', () => {}));
  await once(download.end(), 'response');
  assert.ok((await writeUntilBlocked(upload)) < 128 * MIB);
  assert.ok((await downloadedBytes) < 128 * MIB);
  assert.equal((await gateway.sendCall('DELETE', '/shop/x')).text, 'fine');
  download.destroy();
  upload.destroy();
});

test('a truncated response is reported as aborted', async (t) => {
  const gateway = await startGatewayWithUpstream(t, (req, res) => {
    if (req.url === '/sized') res.setHeader('content-length', 100);
    res.write('half', () => res.destroy());
  });
  for (const path of ['sized', 'chunked']) await assert.rejects(gateway.sendCall('GET', `/shop/${path}`), /aborted/);

  await waitUntil(() => gateway.readCallLog().length === 2);
  assert.deepEqual(
    gateway.readCallLog().map((line) => line.code),
    ['reply_cut', 'reply_cut'],
  );
});

test('an HTTP/1.0 connection is reset when its response is truncated, even if the gateway is killed', async (t) => {
  let upstreamResponse;
  const gateway = await startGatewayWithUpstream(t, (_, res) => (upstreamResponse = res).write('half'));
  const getCurlExitCode = async (endResponse) => {
    const curl = startProcess(t, 'curl', ['-sN', '--http1.0', '-H', `X-Api-Key: ${gateway.keys.agent}`, `${gateway.agentsUrl}/shop/x`]);
    await curl.waitForOutput(/half/);
    await endResponse();
    return (await curl.exited).code;
  };
  const RECEIVE_FAILED = 56;
  assert.equal(await getCurlExitCode(() => upstreamResponse.end()), 0);
  assert.equal(await getCurlExitCode(() => upstreamResponse.destroy()), RECEIVE_FAILED);
  assert.equal(await getCurlExitCode(() => gateway.kill()), RECEIVE_FAILED);
});

test('a truncated upload reaches the upstream as incomplete', async (t) => {
  let upstreamRequest;
  const gateway = await startGatewayWithUpstream(t, (req) => (upstreamRequest = req.resume()));
  const upload = openRequest(gateway, 'PUT').on('error', () => {});
  upload.write('half');
  await waitUntil(() => upstreamRequest);
  upload.destroy();
  await waitUntil(() => upstreamRequest.destroyed);
  assert.equal(upstreamRequest.complete, false);
});

test('an early error response reaches a caller that is still uploading', async (t) => {
  const gateway = await startGatewayWithUpstream(t, (_, res) => res.writeHead(413).end('too big'));
  const upload = openRequest(gateway, 'PUT', { 'content-length': 100 * MIB }).on('error', () => {});
  upload.write('the start');
  assert.equal((await once(upload, 'response'))[0].statusCode, 413);
  upload.destroy();
});

test('closing an event stream cancels it upstream, and a drain does not wait for open streams', async (t) => {
  let stream;
  const gateway = await startGatewayWithUpstream(t, (_, res) => {
    stream = res.writeHead(200, { 'content-type': 'text/event-stream' });
    stream.write('data: 1\n\n');
  });
  const response = await gateway.sendCall('GET', '/shop/x', { stream: true });
  assert.equal(String((await once(response, 'data'))[0]), 'data: 1\n\n');
  response.destroy();
  await waitUntil(() => stream.destroyed);

  (await gateway.sendCall('GET', '/shop/x', { stream: true })).on('error', () => {}).resume();
  assert.equal((await gateway.stop()).code, 0);
  assert.doesNotMatch(gateway.child.stderr, /drain ended with/);
});

test('buffered bodies share buffer_bytes, and small calls succeed when it is exhausted', async (t) => {
  const config = { limits: { body_bytes: MIB, buffer_bytes: MIB } };
  const gateway = await startGatewayWithUpstream(t, (req, res) => req.resume().on('end', () => res.end()), { config });
  const sendLargeCall = () => gateway.sendCall('POST', '/shop/x', { json: 'x'.repeat(20_000) });
  let stalledUpload;
  await waitUntil(async () => {
    // The second request to arrive is refused, so the stalled upload may need a retry.
    if (!stalledUpload || stalledUpload.res) {
      stalledUpload?.destroy();
      stalledUpload = openRequest(gateway, 'POST', { 'content-type': 'application/json' }).on('error', () => {});
      stalledUpload.write(' '.repeat(MIB - 1000));
    }
    return (await sendLargeCall()).code === 'overloaded' && !stalledUpload.res;
  });
  assert.equal((await gateway.sendCall('POST', '/shop/x', { json: 'small' })).status, 200);
  stalledUpload.destroy();
  await waitUntil(async () => (await sendLargeCall()).status === 200);
});

test('decoded bodies and stored responses count against buffer_bytes', async (t) => {
  const config = { limits: { body_bytes: MIB, buffer_bytes: MIB } };
  const api = { approval: { required_for: { methods: ['POST'] }, approvers: ['requester'] } };
  let stalledResponse;
  const handler = (req, res) => (req.method === 'PUT' ? (stalledResponse = res) : res.end(Buffer.alloc(2 * MIB)));
  const gateway = await startGatewayWithUpstream(t, handler, { config, api });
  const id = await gateway.parkCall('POST', '/shop/sent');
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');

  const headers = { 'content-type': 'application/json', 'content-encoding': 'gzip' };
  const compressedRequest = { headers, body: gzipSync(JSON.stringify('x'.repeat(MIB - 1000))) };
  const stalledCall = gateway.sendCall('PUT', '/shop/x', compressedRequest);
  await waitUntil(() => stalledResponse);
  assert.equal((await gateway.sendCall('POST', '/shop/x', compressedRequest)).code, 'overloaded');
  const deferred = await gateway.sendCall('POST', '/shop/sent');
  assert.deepEqual([deferred.status, deferred.code, deferred.approvalId], [503, 'overloaded', id]);
  assert.equal((await gateway.sendCall('GET', `/_holdpoint/approvals/${id}/result`)).code, 'overloaded');

  stalledResponse.end();
  await stalledCall;
  const replayed = await waitUntil(async () => {
    const response = await gateway.sendCall('POST', '/shop/sent');
    return response.code !== 'overloaded' && response;
  });
  assert.deepEqual([replayed.approvalId, replayed.body.length], [id, 2 * MIB]);
  await waitUntil(async () => (await gateway.sendCall('POST', '/shop/x', compressedRequest)).code === 'approval_pending');
});

test('calls waiting on an upstream cannot use the descriptors reserved for approvers', async (t) => {
  const pendingResponses = [];
  const gateway = await startGatewayWithUpstream(t, (_, res) => pendingResponses.push(res), {
    wrapper: ['prlimit', '--nofile=400:400'],
    config: { threads: 2 },
  });
  const refused = [];
  const calls = Array.from({ length: 170 }, () =>
    gateway.sendCall('GET', '/shop/x').then((response) => response.code && refused.push(response)),
  );
  await waitUntil(() => pendingResponses.length + refused.length === calls.length);
  assert.equal(refused[0].code, 'overloaded');
  assert.match(refused[0].text, /share of/);
  assert.deepEqual(await gateway.listApprovals(), []);
  for (const res of pendingResponses) res.end();
  await Promise.all(calls);
});

test('per-thread descriptors reduce the connection limit, and too many threads give a specific error', async (t) => {
  const withDescriptorLimit = (limits) => ({ wrapper: ['prlimit', `--nofile=${limits}`], config: { threads: 64 } });
  const gateway = await startGatewayWithUpstream(t, (_, res) => res.end('fine'), withDescriptorLimit('128:448'));
  const idleClients = [];
  t.after(() => idleClients.forEach(({ socket }) => socket.destroy()));
  for (let i = 0; i < 50; i++) idleClients.push(await openRawSocket(gateway.ports.agents));
  assert.equal((await gateway.sendCall('GET', '/shop/x')).code, 'overloaded');
  await gateway.child.waitForOutput(/past 48: raise the hard limit on open files/);
  assert.deepEqual(await gateway.listApprovals(), []);
  await assert.rejects(
    startGatewayWithUpstream(t, () => {}, withDescriptorLimit('256:256')),
    /`threads: 64`.* at least 440, and it is 256/,
  );
});

test('EVENT_NOEPOLL in the environment does not disable epoll', async (t) => {
  const gateway = await startGatewayWithUpstream(t, (_, res) => res.end('fine'), { env: { EVENT_NOEPOLL: '1' } });
  assert.equal((await gateway.sendCall('GET', '/shop/x')).text, 'fine');
  const directory = `/proc/${gateway.child.process.pid}/fd`;
  const descriptorTargets = await Promise.all(readdirSync(directory).map((fd) => readlink(`${directory}/${fd}`).catch(() => '')));
  assert.ok(descriptorTargets.includes('anon_inode:[eventpoll]'));
});

test('at the descriptor limit, new connections are refused and existing ones keep working', async (t) => {
  const wrapper = ['prlimit', '--nofile=200:200'];
  const gateway = await startGatewayWithUpstream(t, (_, res) => res.end('fine'), { wrapper, config: { threads: 2 } });
  const agent = new http.Agent({ keepAlive: true });
  t.after(() => agent.destroy());
  assert.equal((await gateway.sendCall('GET', '/shop/x', { agent })).text, 'fine');

  const idleClients = [];
  for (let i = 0; i < 50; i++) idleClients.push(await openRawSocket(gateway.ports.agents));
  const refused = await gateway.sendCall('GET', '/shop/x');
  assert.deepEqual([refused.status, refused.code], [503, 'overloaded']);
  await gateway.child.waitForOutput(/past 48: raise the hard limit on open files/);
  for (let i = 0; i < 260; i++) idleClients.push(await openRawSocket(gateway.ports.agents));
  assert.equal((await gateway.sendCall('GET', '/shop/x', { agent })).text, 'fine');
  assert.deepEqual(await gateway.listApprovals(), []);

  for (const { socket } of idleClients) socket.destroy();
  await waitUntil(async () => (await gateway.sendCall('GET', '/shop/x')).text === 'fine');
});
