// Allowed calls: the forwarded request, upstream connection handling, and the response.
import assert from 'node:assert/strict';
import net from 'node:net';
import { test } from 'node:test';
import tls from 'node:tls';
import { gzipSync } from 'node:zlib';

import { createCertificates, listenOnLoopback, reservePort, startGateway, startUpstream, waitUntil } from './support/index.mjs';

function startShopGateway(t, url, api = {}, config = {}) {
  const shop = { base_url_env: 'URL', auth: 'bearer', token_env: 'TOKEN', allowed_methods: ['*'], ...api };
  const env = { URL: url, TOKEN: 'sk_upstream_0123456789' };
  return startGateway(t, { policy: { apis: { shop } }, env, config: { threads: 1, ...config } });
}

/** Starts a TCP upstream that calls `onRequest(socket, requestNumber)`. Requests are numbered per connection. */
async function startRawUpstream(t, onRequest) {
  const upstream = { requestCount: 0 };
  const server = net.createServer((socket) => {
    let requestNumber = 0;
    socket
      .on('error', () => {})
      .on('data', () => {
        upstream.requestCount++;
        onRequest(socket, ++requestNumber);
      });
  });
  upstream.url = `http://127.0.0.1:${(await listenOnLoopback(t, server)).port}`;
  return upstream;
}

const getStatusAndCode = (response) => [response.status, response.code];

test("a call is forwarded byte for byte, with the upstream credential and without the caller's", async (t) => {
  const upstream = await startUpstream(t);
  const gateway = await startShopGateway(t, `${upstream.url}/v1`, { requester_header: 'X-User' });
  const headers = {
    'Holdpoint-Run': 'r1',
    'X-User': 'mallory',
    'X-Forwarded-For': 'a',
    Connection: 'x-hop',
    'X-Hop': '1',
    'Api-Key': gateway.keys.agent,
    'Accept-Encoding': 'compress, gzip;q=0.5, *',
    Prefer: 'wait=3, return=minimal',
    'X-Kept': 'yes',
  };
  const body = '{ "a" :1}';
  await gateway.sendCall('PUT', '/shop/a%20b/c|d?x[y]=1&z=%7e', { headers, body });
  const [call] = upstream.calls;
  assert.deepEqual([call.method, call.url, call.text], ['PUT', '/v1/a%20b/c|d?x[y]=1&z=%7e', body]);
  assert.deepEqual(
    { ...call.headers },
    {
      host: `127.0.0.1:${upstream.port}`,
      authorization: 'Bearer sk_upstream_0123456789',
      'x-user': 'alice',
      'accept-encoding': 'gzip;q=0.5',
      prefer: 'wait=3, return=minimal',
      via: '1.1 holdpoint',
      'x-kept': 'yes',
      'content-length': '9',
    },
  );
});

test("a call that contains the caller's key is refused, and the key is not logged", async (t) => {
  const upstream = await startUpstream(t);
  const gateway = await startShopGateway(t, upstream.url);
  const key = gateway.keys.agent;
  const formHeaders = { 'content-type': 'application/x-www-form-urlencoded' };
  const gzipHeaders = { 'content-type': 'application/json', 'content-encoding': 'gzip' };
  const calls = [
    [`/shop/x?token=${key}`],
    [`/shop/${key}`],
    [`/shop/x?${key.replaceAll('_', '%5F')}=1`],
    ['/shop/x', { json: { token: key } }],
    ['/shop/x', { headers: formHeaders, body: `token=${key.replaceAll('_', '%5f')}` }],
    ['/shop/x', { headers: gzipHeaders, body: gzipSync(`"${key}"`) }],
  ];
  for (const [target, options] of calls) {
    assert.deepEqual(getStatusAndCode(await gateway.sendCall('POST', target, options)), [403, 'policy_denied']);
  }
  await waitUntil(() => gateway.readCallLog().length === calls.length);
  assert.ok(!gateway.child.stdout.includes(key));
  assert.equal(upstream.calls.length, 0);
});

test('a header that the verdict depends on cannot be stripped before forwarding', async (t) => {
  const upstream = await startUpstream(t);
  const when = [{ field: 'header.x-mode', matches: 'test.*' }];
  const gateway = await startShopGateway(t, upstream.url, { allowed_operations: [{ path: '/x' }, { path: '/y', when }] });
  const key = gateway.keys.agent;
  const json = { 'content-type': 'application/json' };
  const body = '{"amount":1,"note":"&amount=99&"}';
  const calls = [
    ['x', { ...json, connection: 'Content-Type' }, 400],
    ['x', { ...json, connection: 'close, content_type' }, 400],
    ['x', { 'content-type': `application/json; x=${key}` }, 403],
    ['x', { ...json, 'content-encoding': 'gzip', connection: 'content-encoding' }, 400, gzipSync(body)],
    ['y', { ...json, 'x-mode': `test ${key}` }, 403],
    ['y', { ...json, 'x-mode': 'test', connection: 'x-mode' }, 403],
  ];
  for (const [path, headers, status, bytes = body] of calls) {
    const response = await gateway.sendCall('POST', `/shop/${path}`, { headers, body: bytes });
    assert.equal(response.status, status, JSON.stringify(headers));
  }
  assert.equal(upstream.calls.length, 0);
  assert.equal((await gateway.sendCall('POST', '/shop/y', { headers: { ...json, 'x-mode': 'test' }, body })).status, 200);
});

test('the call log has names and outcomes, but no query value or body', async (t) => {
  const upstream = await startUpstream(t);
  const gateway = await startShopGateway(t, upstream.url, { denied_operations: [{ path: '/no' }] });
  const headers = { 'holdpoint-run': 'run "7"' };
  await gateway.sendCall('POST', '/shop/x?card=4242&hunter2', { headers, json: { pin: 'sesame' } });
  await gateway.sendCall('GET', '/shop/no');
  await gateway.sendCall('GET', '/shop/x', { key: 'wrong' });
  const lines = await waitUntil(() => gateway.readCallLog().length === 3 && gateway.readCallLog());
  const callerFields = { api: 'shop', agent: 'support-bot', requester: 'alice' };
  const denialFields = { verdict: 'deny', code: 'policy_denied', reason: 'denied_operations has /no (line 11)', rule_line: 11 };
  for (const line of lines) {
    assert.ok(Date.parse(line.time) > 0 && line.duration_ms >= 0);
    delete line.time;
    delete line.request_id;
    delete line.duration_ms;
  }
  assert.deepEqual(lines, [
    { ...callerFields, method: 'POST', path: '/x', query: ['card'], verdict: 'allow', status: 200, run: 'run "7"', body_bytes: 16 },
    { ...callerFields, method: 'GET', path: '/no', ...denialFields, status: 403, body_bytes: 0 },
    { api: 'shop', method: 'GET', code: 'unauthenticated', status: 401, body_bytes: 0 },
  ]);
});

test('a Range request asks for identity encoding, since a partial compressed response cannot be masked', async (t) => {
  const upstream = await startUpstream(t);
  const headers = { range: 'bytes=0-9', 'accept-encoding': 'gzip' };
  await (await startShopGateway(t, upstream.url)).sendCall('GET', '/shop/x', { headers });
  assert.equal(upstream.calls[0].headers['accept-encoding'], 'identity');
});

test('Holdpoint-Code and Alt-Svc are removed from upstream responses', async (t) => {
  const headers = { 'Holdpoint-Code': 'approval_pending', 'Alt-Svc': 'h3=":1"', 'Set-Cookie': ['a=1', 'b=2'] };
  const upstream = await startUpstream(t, () => ({ status: 418, headers, body: 'tea' }));
  const response = await (await startShopGateway(t, upstream.url)).sendCall('GET', '/shop/x');
  assert.deepEqual([response.status, response.code, response.headers['alt-svc']], [418, undefined, undefined]);
  assert.deepEqual(response.headers['set-cookie'], ['a=1', 'b=2']);
});

test('an HTTPS upstream is verified by CA and hostname, receives SNI, and its connection is reused', async (t) => {
  const certificates = createCertificates('DNS:localhost');
  const upstream = await startUpstream(t, (_, res) => ({ json: res.socket.servername }), { tls: certificates });
  const hostnameUrl = `https://localhost:${upstream.port}`;
  const caConfig = { upstream_ca_file: certificates.caFile };
  const gateway = await startShopGateway(t, hostnameUrl, {}, caConfig);
  for (let i = 0; i < 5; i++) assert.equal((await gateway.sendCall('POST', '/shop/x')).json, 'localhost');
  assert.equal(upstream.connectionCount, 1);

  for (const [url, config, expectedMessage] of [
    [hostnameUrl, {}, /certificate/],
    [upstream.url, caConfig, /mismatch/],
  ]) {
    const response = await (await startShopGateway(t, url, {}, config)).sendCall('GET', '/shop/x');
    assert.deepEqual(getStatusAndCode(response), [502, 'upstream_failed']);
    assert.match(response.json.message, expectedMessage);
  }
  assert.equal(upstream.calls.length, 5);
});

test('a close-delimited TLS response is complete only after close_notify', async (t) => {
  const { cert, key, caFile } = createCertificates();
  const server = net.createServer((tcpSocket) => {
    const socket = new tls.TLSSocket(tcpSocket, { isServer: true, cert, key }).on('error', () => {});
    socket.on('data', (request) => {
      socket.write('HTTP/1.1 200 OK\r\n\r\nsome', () => (request.includes('/cut') ? tcpSocket.destroy() : socket.end()));
    });
  });
  const url = `https://127.0.0.1:${(await listenOnLoopback(t, server)).port}`;
  const gateway = await startShopGateway(t, url, {}, { upstream_ca_file: caFile });
  assert.equal((await gateway.sendCall('GET', '/shop/whole')).text, 'some');
  await assert.rejects(gateway.sendCall('GET', '/shop/cut'), /aborted/);
});

test('a refused connection gives upstream_failed, and a timeout names its policy key', async (t) => {
  const unreachableGateway = await startShopGateway(t, `http://127.0.0.1:${await reservePort()}`);
  assert.deepEqual(getStatusAndCode(await unreachableGateway.sendCall('POST', '/shop/x')), [502, 'upstream_failed']);
  const unresponsiveUpstream = await startRawUpstream(t, () => {});
  const gateway = await startShopGateway(t, unresponsiveUpstream.url, { timeouts_ms: { read: 100 } });
  const response = await gateway.sendCall('GET', '/shop/x');
  assert.deepEqual([...getStatusAndCode(response), unresponsiveUpstream.requestCount], [504, 'upstream_timeout', 1]);
  assert.match(response.json.message, /timeouts_ms\.read/);
});

test('when a reused connection closes during a call, only GET and HEAD are retried', async (t) => {
  const upstream = await startRawUpstream(t, (socket, requestNumber) =>
    requestNumber === 1 ? socket.write('HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n') : socket.destroy(),
  );
  const gateway = await startShopGateway(t, upstream.url);
  for (const method of ['GET', 'POST', 'HEAD', 'PUT', 'DELETE']) {
    await gateway.sendCall('GET', '/shop/warm');
    const before = upstream.requestCount;
    const response = await gateway.sendCall(method, '/shop/x');
    const expected = ['GET', 'HEAD'].includes(method) ? [200, undefined, 2] : [502, 'outcome_unknown', 1];
    assert.deepEqual([...getStatusAndCode(response), upstream.requestCount - before], expected, method);
  }
});

test('a malformed upstream response is an error and does not affect later calls', async (t) => {
  const validResponse = 'HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok';
  let nextResponse;
  const upstream = await startRawUpstream(t, (socket) => socket.write(nextResponse));
  const gateway = await startShopGateway(t, upstream.url);
  const malformedResponses = [
    '\x00\xff garbage\r\n\r\n',
    'HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab',
    'HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\nab',
    'HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n',
    'HTTP/1.1 101 Switching Protocols\r\n\r\n',
    'HTTP/1.1 100 Continue\r\n\r\n'.repeat(100),
    `HTTP/1.1 200 OK\r\nX: ${'x'.repeat(40_000)}\r\n\r\n`,
  ];
  for (nextResponse of malformedResponses) {
    assert.deepEqual(getStatusAndCode(await gateway.sendCall('POST', '/shop/x')), [502, 'outcome_unknown'], nextResponse.slice(0, 60));
    nextResponse = `${validResponse}HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nextra`;
    assert.equal((await gateway.sendCall('POST', '/shop/x')).text, 'ok');
    nextResponse = validResponse;
    assert.equal((await gateway.sendCall('POST', '/shop/x')).text, 'ok');
  }
});

test('call limits and max_page_size are enforced, and refused calls are not counted', async (t) => {
  const upstream = await startUpstream(t);
  const gateway = await startShopGateway(t, upstream.url, {
    limits: { max_calls_per_run: 2, rate_per_minute: 3 },
    pagination: { page_size_param: 'n', max_page_size: 10 },
  });
  const sendInRun = (run, query = '') => gateway.sendCall('GET', `/shop/x${query}`, { headers: { 'holdpoint-run': run } });
  assert.deepEqual(getStatusAndCode(await sendInRun('a', '?n=11')), [403, 'policy_denied']);
  assert.deepEqual([(await sendInRun('a')).status, (await sendInRun('a')).status], [200, 200]);
  assert.match((await sendInRun('a')).json.message, /max_calls_per_run/);
  assert.equal((await sendInRun('b')).status, 200);
  await gateway.reload();
  const limited = await sendInRun('b');
  assert.deepEqual(getStatusAndCode(limited), [429, 'rate_limited']);
  assert.ok(limited.headers['retry-after'] >= 1 && limited.headers['retry-after'] <= 20);
  assert.equal(upstream.calls.length, 3);
});

test('max_response_bytes counts the decoded body', async (t) => {
  const upstream = await startUpstream(t, ({ url }) => {
    const body = Buffer.alloc(parseInt(url.slice(1), 10), 'a');
    return url.endsWith('gz') ? { headers: { 'content-encoding': 'gzip' }, body: gzipSync(body) } : { body };
  });
  const gateway = await startShopGateway(t, upstream.url, { limits: { max_response_bytes: 1000 } });
  for (const coding of ['', 'gz']) {
    assert.equal((await gateway.sendCall('GET', `/shop/1000${coding}`)).text, 'a'.repeat(1000));
    const response = await gateway.sendCall('GET', `/shop/1001${coding}`);
    assert.deepEqual(getStatusAndCode(response), [403, 'reply_unavailable']);
    assert.match(response.json.message, /max_response_bytes/);
  }
});
