// Concurrent calls whose callers and upstream disconnect at seeded points. Every complete body must be byte-exact,
// and only a GET may reach the upstream twice.
import assert from 'node:assert/strict';
import http from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';

import { createCertificates, listenOnLoopback, startGateway } from './support/index.mjs';

/** Derives the behaviour of the caller and the upstream from the call's `id`. */
function generatePlan(id) {
  let state = id * 7919;
  const nextInteger = (bound) => (state = (state * 48271) % 0x7fffffff) % bound;
  const isOneIn = (count) => nextInteger(count) === 0;
  const generateBody = () => Buffer.alloc(nextInteger([1, 100, 20_000, 600_000][nextInteger(4)]), `<${id}>`);
  const method = ['GET', 'PUT', 'PUT', 'POST'][nextInteger(4)];
  const generateWritePlan = (body) => ({
    body,
    hasContentLength: isOneIn(2),
    splitRatio: nextInteger(101) / 100,
    delayMs: nextInteger(8),
    aborts: isOneIn(8),
  });
  return {
    method,
    caller: { ...generateWritePlan(method === 'GET' ? Buffer.alloc(0) : generateBody()), buffered: isOneIn(3) },
    upstream: {
      ...generateWritePlan(generateBody()),
      closesImmediately: isOneIn(20),
      respondsEarly: isOneIn(4),
      isGzipped: isOneIn(4),
      isEventStream: isOneIn(4),
    },
  };
}

async function writeInTwoChunks(message, body, { hasContentLength, splitRatio, delayMs }, shouldFinish = () => true) {
  if (hasContentLength) message.setHeader('content-length', body.length);
  const offset = Math.floor(body.length * splitRatio);
  if (offset > 0) message.write(body.subarray(0, offset));
  await sleep(delayMs);
  if (shouldFinish()) message.end(body.subarray(offset));
}

function createUpstreamHandler(errors) {
  const receivedIds = new Set();
  return async (req, res) => {
    const id = Number(req.url.slice(1));
    const { caller, upstream } = generatePlan(id);
    if (req.method !== 'GET' && receivedIds.has(id)) errors.push(`${id} was received twice`);
    receivedIds.add(id);
    const checkBody = (body) => body.equals(caller.body) || errors.push(`${id} has a corrupt request body`);
    const bodyRead = buffer(req).then(checkBody, () => {});
    // res.destroy() leaves the socket open if the previous response is still attached to it.
    const { socket } = req;
    if (upstream.closesImmediately) return socket.destroy();
    if (!upstream.respondsEarly) await bodyRead;
    if (upstream.isGzipped) res.setHeader('content-encoding', 'gzip');
    if (upstream.isEventStream) res.setHeader('content-type', 'text/event-stream');
    const body = upstream.isGzipped ? gzipSync(upstream.body, { level: 1 }) : upstream.body;
    return writeInTwoChunks(res, body, upstream, () => !(upstream.aborts && socket.destroy()));
  };
}

/** Returns the body of a complete 200 response, otherwise undefined. */
function attemptCall(gateway, agent, id) {
  const { method, caller } = generatePlan(id);
  const headers = { 'x-api-key': gateway.keys.agent, ...(caller.buffered && { 'content-type': 'application/json' }) };
  const options = { method, agent, headers, ca: gateway.ca };
  const request = (gateway.ca ? https : http).request(`${gateway.agentsUrl}/shop/${id}`, options);
  writeInTwoChunks(request, caller.body, caller);
  const responseBody = new Promise((resolve, reject) => request.on('response', resolve).on('error', reject))
    .then(async (response) => ({ 200: await buffer(response) })[response.statusCode])
    .catch(() => undefined);
  // Node does not always report the end of a request that is closed while both sides are writing.
  const closed = new Promise((resolve) => request.on('close', resolve)).then(() => sleep(1000));
  const abortAfterDelay = () => sleep(caller.delayMs * caller.splitRatio * 3).then(() => void request.destroy());
  return Promise.race([responseBody, closed, ...(caller.aborts ? [abortAfterDelay()] : [])]);
}

async function approveAll(gateway) {
  const key = gateway.keys.alice;
  for (const { approval_id: id, grant } of await gateway.listApprovals(key, 'status=pending')) {
    await gateway.requestApi('POST', `/approvals/${id}`, { key, json: { decision: 'approve', grant } });
  }
}

for (const scheme of ['http', 'https']) {
  test(`aborted ${scheme} connections never corrupt a request or response, or duplicate a write`, { timeout: 120_000 }, async (t) => {
    const tls = scheme === 'https' ? createCertificates() : undefined;
    const errors = [];
    const handler = createUpstreamHandler(errors);
    const { port } = await listenOnLoopback(t, tls ? https.createServer(tls, handler) : http.createServer(handler));
    const approval = { required_for: { methods: ['POST'] }, approvers: ['requester'] };
    const shop = { base_url_env: 'URL', auth: 'bearer', token_env: 'TOKEN', allowed_methods: ['*'], approval };
    const agents = { cert_file: tls?.certFile, key_file: tls?.keyFile };
    const gateway = await startGateway(t, {
      policy: { apis: { shop } },
      env: { URL: `${scheme}://127.0.0.1:${port}`, TOKEN: 'sk_upstream_0123456789' },
      config: { hold_s: 20, ...(tls && { upstream_ca_file: tls.caFile, tls: { agents } }) },
      ca: tls?.ca,
    });
    const agent = new (tls ? https : http).Agent({ keepAlive: true });
    t.after(() => agent.destroy());

    const callCount = 320;
    let [startedCount, finishedCount, completeCount] = [0, 0, 0];
    const runWorker = async () => {
      for (let id = ++startedCount; id <= callCount; id = ++startedCount, finishedCount++) {
        const body = await attemptCall(gateway, agent, id);
        if (body) completeCount++;
        if (body && !body.equals(generatePlan(id).upstream.body)) errors.push(`${id} has a corrupt response body`);
      }
    };
    const workers = Promise.all(Array.from({ length: 16 }, runWorker));
    while (finishedCount < callCount && !t.signal.aborted) await Promise.all([approveAll(gateway), sleep(10)]);
    await workers;
    assert.deepEqual(errors, []);
    assert.ok(completeCount > callCount / 2 && completeCount < callCount, `${completeCount} complete responses`);
  });
}
