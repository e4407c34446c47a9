// How the listeners handle malformed, oversized and slow requests.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { Duplex } from 'node:stream';
import { after, test } from 'node:test';
import tls from 'node:tls';

import { createCertificates, openRawSocket, sendRawRequest, startGateway, startUpstream, waitUntil } from './support/index.mjs';

const upstream = await startUpstream({ after });
const options = { policy: { apis: { shop: { base_url_env: 'URL', auth: 'none', allowed_methods: ['*'] } } }, env: { URL: upstream.url } };
const gateway = await startGateway({ after }, options);
const { agents: agentsPort, approvers: approversPort } = gateway.ports;
const buildHead = (line, ...headers) =>
  [line, 'Host: gateway', `Authorization: Bearer ${gateway.keys.agent}`, ...headers, '', ''].join('\r\n');
const buildPostHead = (...headers) => buildHead('POST /shop/x HTTP/1.1', ...headers);
const parseStatusCodes = (text) => [...text.matchAll(/HTTP\/1\.1 (\d{3}) /g)].map((match) => Number(match[1]));

test('ambiguous framing gets 400 and a closed connection, and nothing is sent', async () => {
  const before = upstream.calls.length;
  const smuggled = `0\r\n\r\n${buildHead('GET /shop/smuggled HTTP/1.1')}`;
  const heads = [
    buildPostHead('Content-Length: 5', 'Content-Length: 6'),
    buildPostHead('Content-Length: 5', 'Content-Length: 5'),
    buildPostHead('Content-Length: 5, 5'),
    buildPostHead('Content-Length: -5'),
    buildPostHead('Content-Length: 5', 'Transfer-Encoding: chunked'),
    buildPostHead('Transfer-Encoding: chunked', 'Content-Length: 5'),
    buildPostHead('Transfer-Encoding: chunked', 'Transfer-Encoding: chunked'),
    buildPostHead('Transfer-Encoding: gzip'),
    buildPostHead('Transfer-Encoding: gzip, chunked'),
    buildPostHead('Transfer-Encoding: chunked, gzip'),
    buildPostHead('Transfer-Encoding : chunked'),
    buildHead('POST /shop/x HTTP/1.0', 'Transfer-Encoding: chunked'),
  ];
  for (const port of [agentsPort, approversPort]) {
    for (const requestHead of heads) {
      assert.deepEqual(parseStatusCodes(await sendRawRequest(port, requestHead + smuggled)), [400], requestHead);
    }
  }
  assert.equal(upstream.calls.length, before);
});

test('headers over 32 KiB get 431, and just under it pass', async () => {
  const sendWithPadding = (size) => gateway.sendCall('GET', '/shop/x', { headers: { 'x-pad': 'p'.repeat(size) } });
  assert.equal((await sendWithPadding(32_000)).status, 200);
  const response = await sendWithPadding(32 * 1024);
  assert.deepEqual([response.status, response.code], [431, 'headers_too_large']);
  const manyHeaders = Array.from({ length: 4000 }, (_, i) => `X-${i}: 12345`);
  assert.deepEqual(parseStatusCodes(await sendRawRequest(agentsPort, buildPostHead(...manyHeaders))), [431]);
});

test('a buffered body over 64 MiB gets 413, whether declared or chunked', async () => {
  const before = upstream.calls.length;
  const size = 64 * 1024 * 1024 + 1;
  const declared = await openRawSocket(agentsPort);
  declared.write(buildPostHead('Content-Type: application/json', `Content-Length: ${size}`));
  assert.deepEqual(parseStatusCodes(await declared.read()), [413]);
  const headers = { 'content-type': 'application/json', 'transfer-encoding': 'chunked' };
  const response = await gateway.sendCall('POST', '/shop/x', { headers, body: Buffer.alloc(size, ' ') });
  assert.deepEqual([response.status, response.code], [413, 'body_too_large']);
  assert.equal(upstream.calls.length, before);
});

test('pipelined requests get responses in order, including after a refused request with a body', async () => {
  const text = await sendRawRequest(
    agentsPort,
    `${buildHead('POST /nowhere/x HTTP/1.1', 'Content-Length: 3')}abc` +
      `${buildPostHead('Content-Length: 2')}hi\r\n` +
      buildHead('HEAD /shop/y HTTP/1.1') +
      buildHead('GET /shop/z HTTP/1.1', 'Connection: close'),
  );
  assert.deepEqual(parseStatusCodes(text), [403, 200, 200, 200]);
  assert.deepEqual(
    upstream.calls.slice(-3).map((call) => call.url),
    ['/x', '/y', '/z'],
  );
});

test('a trailer is not forwarded, and cannot add a header after the verdict', async () => {
  const body = '2\r\n{}\r\n0\r\nX-Late: 1\r\n\r\n';
  for (const type of ['application/json', 'text/plain']) {
    const requestHead = buildPostHead('Transfer-Encoding: chunked', `Content-Type: ${type}`, 'Connection: close');
    assert.deepEqual(parseStatusCodes(await sendRawRequest(agentsPort, requestHead + body)), [200]);
    const call = upstream.calls.at(-1);
    assert.deepEqual([call.text, call.headers['x-late']], ['{}', undefined]);
  }
});

test('100 Continue is sent only if the body will be read', async () => {
  for (const type of ['application/json', 'application/octet-stream']) {
    const raw = await openRawSocket(agentsPort);
    raw.write(buildPostHead('Expect: 100-continue', 'Content-Length: 2', `Content-Type: ${type}`));
    await raw.read(/ 100 Continue\r\n\r\n/);
    raw.write('{}');
    assert.deepEqual(parseStatusCodes(await raw.read(/"ok"/)), [100, 200]);
    assert.equal(upstream.calls.at(-1).headers.expect, undefined);
    raw.socket.destroy();
  }
  const refused = buildHead('POST /nowhere/x HTTP/1.1', 'Expect: 100-continue', 'Content-Length: 2');
  assert.deepEqual(parseStatusCodes(await sendRawRequest(agentsPort, refused)), [403]);
});

test('an HTTP/1.0 client and a half-closed client get their responses', async () => {
  assert.match(await sendRawRequest(agentsPort, buildHead('GET /shop/x HTTP/1.0')), /Connection: close.*"ok"/s);
  const raw = await openRawSocket(agentsPort);
  raw.socket.end(buildHead('GET /shop/x HTTP/1.1'));
  assert.match(await raw.read(), /"ok"/);
});

test('absolute-form and CONNECT requests get 407 despite Authorization, and OPTIONS * gets 403', async () => {
  for (const line of [`GET ${upstream.url}/shop/x`, `CONNECT 127.0.0.1:${upstream.port}`, 'OPTIONS *']) {
    const text = await sendRawRequest(agentsPort, buildHead(`${line} HTTP/1.1`, 'Connection: close'));
    assert.deepEqual(parseStatusCodes(text), [line.startsWith('OPTIONS') ? 403 : 407], line);
  }
});

test('slow and idle clients time out', async (t) => {
  const limits = { header_timeout_s: 1, idle_timeout_s: 1 };
  const { ports } = await startGateway(t, { ...options, config: { limits } });
  const [silentClient, idleClient, stalledClient, slowClient] = await Promise.all([0, 1, 2, 3].map(() => openRawSocket(ports.agents)));
  idleClient.write(buildHead('GET /shop/x HTTP/1.1'));
  stalledClient.write(`${buildPostHead('Content-Type: application/json', 'Content-Length: 10')}{`);
  slowClient.write('GET /shop/x HTTP/1.1\r\nX-Slow: ');
  await waitUntil(() => slowClient.closed || !slowClient.write('a'), 'the slow client to be closed');
  assert.deepEqual(parseStatusCodes(slowClient.received), [408]);
  assert.equal(await silentClient.read(), '');
  assert.deepEqual(parseStatusCodes(await idleClient.read()), [200]);
  assert.deepEqual(parseStatusCodes(await stalledClient.read()), [408]);
});

test('a client that sends one TLS record byte by byte times out', async (t) => {
  const { certFile, keyFile, ca } = createCertificates();
  const config = { limits: { header_timeout_s: 1 }, tls: { agents: { cert_file: certFile, key_file: keyFile } } };
  const { ports } = await startGateway(t, { ...options, config });
  const tcpSocket = net.connect(ports.agents, '127.0.0.1').on('error', () => {});
  // TLS runs over a wrapper stream, so that the test can still write raw bytes to the socket.
  const transport = new Duplex({ read() {}, write: (bytes, _, onWritten) => tcpSocket.write(bytes, onWritten) });
  tcpSocket.on('data', (bytes) => transport.push(bytes));
  const tlsSocket = tls.connect({ socket: transport, ca, host: '127.0.0.1' });
  await once(tlsSocket, 'session');
  tcpSocket.write(Buffer.from([0x17, 3, 3, 0x40, 0])); // a record of 16 KiB follows
  await waitUntil(() => tcpSocket.destroyed || !tcpSocket.write('a'), 'the slow client to be closed');
});

test('too many headers, or too many Connection tokens, get 431', async () => {
  const sendGet = (...headers) => sendRawRequest(agentsPort, buildHead('GET /shop/x HTTP/1.1', 'Connection: close', ...headers));
  assert.deepEqual(parseStatusCodes(await sendGet(...Array(200).fill('a: b'))), [200]);
  assert.deepEqual(parseStatusCodes(await sendGet(...Array(4000).fill('a: b'))), [431]);
  assert.deepEqual(parseStatusCodes(await sendGet(`Connection: ${'b,'.repeat(7000)}b`)), [431]);
});
