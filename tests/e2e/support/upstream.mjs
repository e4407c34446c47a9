import http from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';

import { listenOnLoopback } from './ports.mjs';
import { waitUntil } from './wait.mjs';

/**
 * Starts a mock API that records each complete request in `calls` as
 * `{ method, url, headers, rawHeaders, body, text }`, then calls `handler(call, res)`.
 * The handler returns `{ status, headers, json | body }`, or nothing if it
 * writes to `res` itself. The default returns `{ ok: true, call: N }`. `tls` is a result of createCertificates.
 */
export async function startUpstream(scope, handler, { tls, port } = {}) {
  const upstream = {
    calls: [],
    connectionCount: 0,
    handler: handler ?? (() => ({ json: { ok: true, call: upstream.calls.length } })),
    /** Waits for call number `n` (1-based) and returns it. */
    waitForCall: (n = 1) => waitUntil(() => upstream.calls[n - 1], `call ${n} at the upstream`),
  };
  const handleRequest = async (req, res) => {
    const body = await buffer(req).catch(() => null);
    if (!body) return;
    const { method, url, headers, rawHeaders } = req;
    const call = { method, url, headers, rawHeaders, body, text: body.toString() };
    upstream.calls.push(call);
    const response = await upstream.handler(call, res);
    if (!response || response === res) return;
    res.statusCode = response.status ?? 200;
    if ('json' in response) res.setHeader('content-type', 'application/json');
    for (const [name, value] of Object.entries(response.headers ?? {})) res.setHeader(name, value);
    res.end('json' in response ? JSON.stringify(response.json) : response.body);
  };
  const options = { keepAliveTimeout: 60_000, maxHeaderSize: 1 << 16 };
  const server = tls
    ? https.createServer({ ...options, cert: tls.cert, key: tls.key }, handleRequest)
    : http.createServer(options, handleRequest);
  server.on('connection', () => upstream.connectionCount++);
  Object.assign(upstream, await listenOnLoopback(scope, server, port));
  upstream.url = `${tls ? 'https' : 'http'}://127.0.0.1:${upstream.port}`;
  return upstream;
}
