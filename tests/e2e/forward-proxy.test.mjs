import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { text } from 'node:stream/consumers';
import { after, test } from 'node:test';

import {
  createCertificates, listenOnLoopback, prepareGateway, repositoryRoot, reservePort, runChecked, sendRawRequest, startGateway,
  startUpstream, waitUntil,
} from './support/index.mjs';
import { fetchProxyCa, openTunnel, sendConnect } from './support/proxy.mjs';

const SECRET = 'sk-upstream-0123456789abcdef';
const certificates = createCertificates();
const handleCall = ({ url, headers }) => {
  if (url.endsWith('/info/refs?service=git-upload-pack')) return { body: `${'a'.repeat(40)}\trefs/heads/main\n` };
  if (url.endsWith('/HEAD')) return { body: 'ref: refs/heads/main\n' };
  return { headers: { location: '/v1/next' }, json: { url, authorization: headers.authorization } };
};
const upstream = await startUpstream({ after }, handleCall, { tls: certificates });
const plainUpstream = await startUpstream({ after }, handleCall);
const origin = `https://localhost:${upstream.port}`;
const bearerApi = { auth: 'bearer', token_env: 'SECRET', allowed_methods: ['GET', 'POST'] };
const options = {
  policy: {
    apis: {
      shop: {
        ...bearerApi,
        base_url_env: 'SHOP_URL',
        denied_operations: [{ path: '/secrets' }],
        approval: [{ required_for: { operations: [{ path: '/refunds', methods: ['POST'] }] }, approvers: ['requester'] }],
      },
      admin: { ...bearerApi, base_url_env: 'ADMIN_URL', allowed_methods: ['GET'] },
      plain: { base_url_env: 'PLAIN_URL', auth: 'none', allowed_methods: ['GET'] },
    },
  },
  config: { upstream_ca_file: certificates.caFile },
  keys: { shopOnly: { agent: 'shop-bot', acts_for: 'alice', apis: ['shop'] } },
  env: { SECRET, SHOP_URL: `${origin}/v1`, ADMIN_URL: `${origin}/v1/admin`, PLAIN_URL: plainUpstream.url },
};
const gateway = await startGateway({ after }, options);
gateway.writeFile('proxy-ca.pem', await fetchProxyCa(gateway));
const caFile = gateway.resolvePath('proxy-ca.pem');
const proxyUrl = `http://agent:${gateway.keys.agent}@127.0.0.1:${gateway.ports.agents}`;
const clientEnv = {
  https_proxy: proxyUrl, HTTPS_PROXY: proxyUrl, http_proxy: proxyUrl, HTTP_PROXY: proxyUrl, no_proxy: '', NO_PROXY: '',
  SSL_CERT_FILE: caFile, CURL_CA_BUNDLE: caFile, REQUESTS_CA_BUNDLE: caFile, GIT_SSL_CAINFO: caFile,
  NODE_EXTRA_CA_CERTS: caFile, NODE_USE_ENV_PROXY: '1',
};
const waitForLogLine = (instance, predicate) => waitUntil(() => instance.readCallLog().find(predicate), 'a log line');

test('curl, requests, httpx, urllib and Node reach https and http APIs with only the proxy variables', async () => {
  const buildPythonCommand = (code) => ['/usr/bin/python3', '-c', `import sys; url = sys.argv[1]; ${code}`];
  for (const [command, ...args] of [
    ['curl', '-sS'],
    buildPythonCommand('import requests; print(requests.get(url).text)'),
    buildPythonCommand('import httpx; print(httpx.get(url).text)'),
    buildPythonCommand('from urllib.request import urlopen; print(urlopen(url).read().decode())'),
    [process.execPath, '-e', 'fetch(process.argv[1]).then((response) => response.text()).then(console.log)'],
  ]) {
    const fetchJson = async (url) => JSON.parse(await runChecked(command, [...args, url], { env: clientEnv }));
    assert.deepEqual(await fetchJson(`${origin}/v1/items?a=1`), { url: '/v1/items?a=1', authorization: `Bearer ${'*'.repeat(SECRET.length)}` });
    assert.equal(upstream.calls.at(-1).headers.authorization, `Bearer ${SECRET}`);
    assert.deepEqual(await fetchJson(`${plainUpstream.url}/items`), { url: '/items' });
    assert.equal(plainUpstream.calls.at(-1).headers['proxy-authorization'], undefined);
  }
});

test("the manual's example runs", async () => {
  const [, example] = fs.readFileSync(`${repositoryRoot}/docs/proxy.md`, 'utf8').match(/```bash\n(.*?)```/s);
  const script = example.replaceAll('8480', gateway.ports.agents).replace(/https:\/\/\S+/, `${origin}/v1/user`);
  const env = { HOLDPOINT_AGENT_KEY: gateway.keys.agent, no_proxy: '', NO_PROXY: '' };
  assert.equal(JSON.parse(await runChecked('bash', ['-ec', script], { cwd: gateway.directory, env })).url, '/v1/user');
});

test('git answers the 407 challenge, which is not logged as a failure', async () => {
  assert.match(await runChecked('git', ['ls-remote', `${origin}/v1/repo.git`], { env: clientEnv }), /refs\/heads\/main/);
  await waitForLogLine(gateway, ({ path }) => path === '/repo.git/HEAD');
  assert.deepEqual(gateway.readCallLog().filter(({ method }) => method === 'CONNECT'), []);
});

test("the proxy needs an agent's credential in Proxy-Authorization", async (t) => {
  const target = `localhost:${upstream.port}`;
  for (const key of [null, 'hp_unknown']) {
    const { status, headers } = await sendConnect(t, gateway, target, { key, headers: { authorization: `Bearer ${gateway.keys.agent}` } });
    assert.deepEqual([status, headers['proxy-authenticate'], headers.connection], [407, 'Basic realm="holdpoint"', 'close']);
  }
  assert.equal((await gateway.sendCall('GET', `${plainUpstream.url}/items`)).status, 407);
  assert.equal((await sendConnect(t, gateway, target, { key: gateway.keys.alice })).status, 403);
});

test('the API is the one with the longest base path at a segment boundary', async (t) => {
  const { send } = await openTunnel(t, gateway, origin);
  for (const [method, path, expected] of [
    ['POST', '/v1/administrators', 200], ['POST', '/v1/admin/users', 403], ['GET', '/v1/admin/users', 200], ['GET', '/v1?a=1', 200],
    ['GET', '/v1/secrets', 403], ['GET', '/v10/items', 403], ['GET', '/', 403], ['GET', '/v1/x/../secrets', 403],
  ]) {
    const callCount = upstream.calls.length;
    assert.equal((await send(method, path)).status, expected, path);
    assert.deepEqual(upstream.calls.slice(callCount).map(({ url }) => url), expected === 200 ? [path] : []);
  }
  const restricted = await openTunnel(t, gateway, origin, { key: gateway.keys.shopOnly });
  assert.match((await restricted.send('GET', '/v1/admin/users')).text, /may not use the API/);
  const downgraded = await openTunnel(t, gateway, origin.replace('https:', 'http:'));
  assert.equal((await downgraded.send('GET', '/v1/items')).code, 'policy_denied');
});

test('placeholders are dropped, links are unchanged, and an API without auth keeps the client credential', async (t) => {
  const headers = { authorization: 'Bearer placeholder', 'x-api-key': 'placeholder' };
  const response = await (await openTunnel(t, gateway, origin)).send('GET', '/v1/items', { headers });
  assert.equal(response.headers.location, '/v1/next');
  assert.doesNotMatch(upstream.calls.at(-1).rawHeaders.join(), /placeholder/);
  const { send } = await openTunnel(t, gateway, plainUpstream.url);
  await send('GET', '/items', { headers });
  assert.equal(plainUpstream.calls.at(-1).headers.authorization, 'Bearer placeholder');
  await send('GET', '/items', { headers: { authorization: `Bearer ${gateway.keys.agent}` } });
  assert.equal(plainUpstream.calls.at(-1).headers.authorization, undefined);
});

test("a gated call in a tunnel is sent once, under the CONNECT's identity and run", async (t) => {
  const { send } = await openTunnel(t, gateway, origin, { headers: { 'holdpoint-run': 'outer' } });
  const headers = { 'content-type': 'application/json', 'holdpoint-run': 'inner', authorization: `Bearer ${gateway.keys.otherAgent}` };
  const parked = await send('POST', '/v1/refunds', { headers, body: '{"amount":5}' });
  assert.equal(parked.code, 'approval_pending');
  const id = parked.headers['holdpoint-approval'];
  const { agent, run, api, path } = await gateway.approve(id);
  assert.deepEqual({ agent, run, api, path }, { agent: 'support-bot', run: 'outer', api: 'shop', path: '/refunds' });
  const result = await send('POST', '/v1/refunds', { headers: { ...headers, prefer: 'wait=30' }, body: '{"amount":5}' });
  assert.deepEqual([result.status, result.headers.location], [200, `${origin}/v1/next`]);
  assert.equal(upstream.calls.filter(({ url }) => url === '/v1/refunds').length, 1);
});

test('a key that acts for anyone names the requester in each request', async (t) => {
  const { send } = await openTunnel(t, gateway, origin, { key: gateway.keys.chatAgent });
  assert.equal((await send('GET', '/v1/items')).status, 401);
  assert.equal((await send('GET', '/v1/for-carol', { headers: { 'holdpoint-requester': 'carol' } })).status, 200);
  assert.equal((await waitForLogLine(gateway, ({ path }) => path === '/for-carol')).requester, 'carol');
});

test('an unlisted host is denied inside the tunnel and never contacted', async (t) => {
  const unlisted = await startUpstream(t, undefined, { tls: certificates });
  const target = `127.0.0.1:${unlisted.port}`;
  assert.equal((await sendConnect(t, gateway, target)).headers['holdpoint-denied-host'], target);
  assert.equal((await sendConnect(t, gateway, `localhost:${upstream.port}`)).headers['holdpoint-denied-host'], undefined);
  assert.match(await runChecked('curl', ['-sS', unlisted.url], { env: clientEnv }), /The policy has no API at https:\/\/127/);
  const plain = await runChecked('curl', ['-sSi', `http://${target}/`], { env: clientEnv });
  assert.match(plain, new RegExp(`^HTTP/1.1 403 .*Holdpoint-Denied-Host: ${target}`, 's'));
  assert.equal(unlisted.connectionCount, 0);
  assert.equal((await waitForLogLine(gateway, ({ port }) => port === unlisted.port)).verdict, 'deny');
});

test('the approval API is not reachable through the proxy', async (t) => {
  const headers = { authorization: `Bearer ${gateway.keys.alice}` };
  for (const url of [origin, gateway.agentsUrl, gateway.approversUrl]) {
    const { send } = await openTunnel(t, gateway, url);
    assert.equal((await send('GET', '/_holdpoint/approvals', { headers })).code, 'policy_denied');
  }
});

test('a Host or a TLS server name other than the CONNECT target gets 421', async (t) => {
  const { send } = await openTunnel(t, gateway, origin);
  assert.equal((await send('GET', '/v1/items', { headers: { host: `LocalHost:${upstream.port}` } })).status, 200);
  for (const host of ['other.test', 'localhost', `127.0.0.1:${upstream.port}`]) {
    assert.equal((await send('GET', '/v1/items', { headers: { host } })).code, 'misdirected_request');
  }
  const renamed = await openTunnel(t, gateway, origin, { tlsOptions: { servername: 'other.test', checkServerIdentity() {} } });
  assert.equal((await renamed.send('GET', '/v1/items')).status, 421);
});

test('an invalid CONNECT gets 400, and input after a refused one is not served', async () => {
  const credential = `Proxy-Authorization: Bearer ${gateway.keys.agent}\r\n`;
  const pipelined = `GET ${plainUpstream.url}/pipelined HTTP/1.1\r\n${credential}\r\n`;
  for (const target of ['a.test:443/x', 'a.test:0', 'a,b.test:443', 'user@a.test:443', `${'a'.repeat(254)}:443`, ':443']) {
    const received = await sendRawRequest(gateway.ports.agents, `CONNECT ${target} HTTP/1.1\r\n${credential}\r\n${pipelined}`);
    assert.deepEqual(received.match(/HTTP\/1\.1 \d+/g), ['HTTP/1.1 400'], target);
  }
});

test('certificates pass strict verification for names, long names and addresses', async (t) => {
  for (const host of ['api.example.test', `${'a'.repeat(60)}.example.test`, '127.0.0.1']) {
    const { socket } = await openTunnel(t, gateway, `https://${host}:${await reservePort()}`);
    gateway.writeFile('leaf.pem', socket.getPeerX509Certificate().toString());
    await runChecked('openssl', ['verify', '-x509_strict', '-purpose', 'sslserver', '-CAfile', caFile, gateway.resolvePath('leaf.pem')]);
  }
});

test('the CA is stored encrypted, survives a restart, and works behind a TLS listener', async (t) => {
  const tls = { agents: { cert_file: certificates.certFile, key_file: certificates.keyFile } };
  const secure = await startGateway(t, { ...options, config: { ...options.config, tls }, ca: certificates.ca });
  const [first, ...others] = await Promise.all([1, 2, 3, 4].map(() => fetchProxyCa(secure)));
  assert.ok(new X509Certificate(first).ca);
  assert.doesNotMatch(first, /PRIVATE/);
  await secure.restart();
  assert.deepEqual(new Set([...others, await fetchProxyCa(secure)]), new Set([first]));
  for (const entry of fs.readdirSync(secure.directory, { recursive: true, withFileTypes: true })) {
    if (entry.isFile()) assert.ok(!fs.readFileSync(`${entry.parentPath}/${entry.name}`).includes('PRIVATE KEY'), entry.name);
  }
  const { send } = await openTunnel(t, secure, origin);
  const body = 'x'.repeat(1 << 20);
  assert.equal((await send('POST', '/v1/upload', { headers: { 'content-type': 'text/plain' }, body })).status, 200);
  assert.ok(upstream.calls.at(-1).text === body);
});

test('a listed tunnel is relayed unread and logged, and ends when the policy drops it', async (t) => {
  const registry = await startUpstream(t, undefined, { tls: certificates });
  const mirror = await startUpstream(t);
  const echoServer = net.createServer({ allowHalfOpen: true }, (socket) => socket.on('error', () => {}).pipe(socket));
  const echoTarget = `127.0.0.1:${(await listenOnLoopback(t, echoServer)).port}`;
  const closedTarget = `127.0.0.1:${await reservePort()}`;
  const tunnels = [`localhost:${registry.port}`, `127.0.0.1:${mirror.port}`, echoTarget, closedTarget];
  const tunneling = await startGateway(t, { ...options, policy: { ...options.policy, tunnels } });
  const runCurl = (...args) => runChecked('curl', ['-sS', '--noproxy', '', '-x', tunneling.agentsUrl, '-U', `agent:${tunneling.keys.agent}`, ...args]);

  await runCurl('--cacert', certificates.caFile, '-H', 'Authorization: own', `https://localhost:${registry.port}/package`);
  await runCurl('-H', 'Authorization: own', '-d', 'a=1', `${mirror.url}/package`);
  for (const { calls: [{ headers }] } of [registry, mirror]) {
    assert.deepEqual([headers.authorization, headers['proxy-authorization']], ['own', undefined]);
  }
  assert.equal(mirror.calls[0].text, 'a=1');
  assert.equal((await sendConnect(t, tunneling, closedTarget)).status, 502);

  const payload = 'abcdefgh'.repeat(1 << 19);
  const { socket } = await sendConnect(t, tunneling, echoTarget);
  assert.ok((await text(socket.end(payload))) === payload);
  const line = await waitForLogLine(tunneling, ({ host, port }) => `${host}:${port}` === echoTarget);
  assert.deepEqual([line.method, line.verdict, line.agent, line.body_bytes, line.response_bytes], ['CONNECT', 'allow', 'support-bot', payload.length, payload.length]);

  const closed = once((await sendConnect(t, tunneling, echoTarget)).socket.resume(), 'close');
  tunneling.writePolicy(options.policy);
  await tunneling.reload();
  await closed;
});

test("a tunnel that covers an API's origin prevents the start", async (t) => {
  const overlapping = await prepareGateway(t, { ...options, policy: { ...options.policy, tunnels: [`localhost:${upstream.port}`] } });
  const { code, stderr } = await overlapping.runCli(['serve']);
  assert.notEqual(code, 0);
  assert.match(stderr, /tunnels: .* covers the base URL of apis\.admin/);
});

test('revoking a key applies to its open tunnels, and a drain closes idle ones', async (t) => {
  const revoking = await startGateway(t, { ...options, policy: { ...options.policy, tunnels: [`127.0.0.1:${upstream.port}`] } });
  const { send } = await openTunnel(t, revoking, origin);
  const closed = once((await sendConnect(t, revoking, `127.0.0.1:${upstream.port}`)).socket.resume(), 'close');
  await sendConnect(t, revoking, `127.0.0.1:${upstream.port}`, { key: revoking.keys.otherAgent });
  await sendConnect(t, revoking, `localhost:${upstream.port}`, { key: revoking.keys.otherAgent });
  revoking.writeConfig({ keys: revoking.config.keys.filter(({ agent }) => agent !== 'support-bot') });
  await revoking.reload();
  assert.equal((await send('GET', '/v1/items')).status, 401);
  await closed;
  assert.equal((await revoking.stop()).code, 0);
  assert.doesNotMatch(revoking.child.stderr, /open connections/);
});
