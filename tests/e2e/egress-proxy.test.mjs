import assert from 'node:assert/strict';
import net from 'node:net';
import { after, test } from 'node:test';

import { createCertificates, listenOnLoopback, prepareGateway, reservePort, startGateway, startUpstream } from './support/index.mjs';
import { sendConnect, startEgressProxy } from './support/proxy.mjs';

// Every test sets `egress_proxy_env` or a proxy variable, so the gateway never resolves these names.
const certificates = createCertificates('DNS:localhost,DNS:api.corp.test,DNS:issuer.corp.test,IP:127.0.0.1');
const upstream = await startUpstream({ after }, undefined, { tls: certificates });
const issuer = await startUpstream({ after }, () => ({ json: { access_token: 'issued-token-0123456789', expires_in: 600 } }), { tls: certificates });
const plainUpstream = await startUpstream({ after });
const authorization = `Basic ${Buffer.from('svc:p@ss/word').toString('base64')}`;
const userinfo = 'svc:p%40ss%2Fword';

function buildOptions(env, config) {
  const api = { auth: 'none', allowed_methods: ['GET', 'POST'] };
  const approval = [{ required_for: { methods: ['POST'] }, approvers: ['requester'] }];
  const oauth2 = { token_url_env: 'TOKEN_URL', client_id_env: 'CLIENT', client_secret_env: 'CLIENT' };
  return {
    policy: {
      apis: { corp: { ...api, base_url_env: 'CORP_URL', approval }, oauth: { ...api, base_url_env: 'CORP_URL', auth: 'oauth2', oauth2 }, local: { ...api, base_url_env: 'LOCAL_URL' } },
      tunnels: [`mirror.corp.test:${plainUpstream.port}`],
    },
    config: { upstream_ca_file: certificates.caFile, ...config },
    env: {
      CORP_URL: `https://api.corp.test:${upstream.port}`, TOKEN_URL: `https://issuer.corp.test:${issuer.port}/token`, LOCAL_URL: plainUpstream.url,
      CLIENT: 'client-0123', https_proxy: '', http_proxy: '', no_proxy: '', NO_PROXY: '', ...env,
    },
  };
}

for (const scheme of ['http', 'https']) {
  test(`an ${scheme} proxy in HTTPS_PROXY carries calls, approved calls, token requests and tunnels`, async (t) => {
    const proxy = await startEgressProxy(t, { authorization, tls: scheme === 'https' && certificates });
    const url = `${scheme}://${userinfo}@127.0.0.1:${proxy.port}/`;
    const gateway = await startGateway(t, buildOptions({ HTTPS_PROXY: url, HTTP_PROXY: url }));
    for (const api of ['corp', 'corp', 'oauth', 'local']) assert.equal((await gateway.sendCall('GET', `/${api}/items`)).status, 200);
    const id = await gateway.parkCall('POST', '/corp/orders', { json: { text: 'x'.repeat(300_000) } });
    await gateway.approve(id);
    await gateway.waitForStatus(id, 'sent');
    assert.equal(upstream.calls.at(-1).headers['proxy-authorization'], undefined);
    assert.equal((await sendConnect(t, gateway, `mirror.corp.test:${plainUpstream.port}`)).status, 200);
    assert.deepEqual(
      new Set(proxy.requests.map(({ method, url }) => `${method} ${url}`)),
      new Set([`CONNECT api.corp.test:${upstream.port}`, `CONNECT issuer.corp.test:${issuer.port}`, `CONNECT mirror.corp.test:${plainUpstream.port}`]),
    );
  });
}

test('egress_proxy_env applies to every host, and plain HTTP goes in absolute form', async (t) => {
  const proxy = await startEgressProxy(t, { authorization });
  const env = { CORP_PROXY: `${userinfo}@127.0.0.1:${proxy.port}`, NO_PROXY: '*' };
  const gateway = await startGateway(t, buildOptions(env, { egress_proxy_env: 'CORP_PROXY' }));
  assert.equal((await gateway.sendCall('POST', '/local/items?a=1', { json: {} })).status, 200);
  assert.deepEqual(proxy.requests.map(({ url }) => url), [`${plainUpstream.url}/items?a=1`]);
});

test('a refusal by the proxy, or its absence, is reported as not sent', async (t) => {
  const proxy = await startEgressProxy(t, { authorization });
  for (const [port, expected] of [[proxy.port, /the proxy in CORP_PROXY answered 407/], [await reservePort(), /cannot connect to the proxy in CORP_PROXY/]]) {
    const gateway = await startGateway(t, buildOptions({ CORP_PROXY: `http://svc:wrong-password@127.0.0.1:${port}` }, { egress_proxy_env: 'CORP_PROXY' }));
    for (const api of ['corp', 'local']) {
      const response = await gateway.sendCall('GET', `/${api}/items`);
      assert.equal(response.code, 'upstream_failed');
      assert.match(response.json.message, expected);
      assert.doesNotMatch(response.text, /wrong-password/);
    }
  }
});

test('an unsupported proxy, or the gateway itself, prevents the start', async (t) => {
  const gateway = await prepareGateway(t, buildOptions({}));
  for (const [url, expected] of [
    ['socks5://user:hidden@127.0.0.1:1080', /the variable HTTPS_PROXY must hold the URL of an http or https proxy/],
    [`http://agent:hidden@localhost:${gateway.ports.agents}`, /the variable HTTPS_PROXY names this gateway's own listen\.agents/],
  ]) {
    const { code, stderr } = await gateway.runCli(['serve'], { env: { HTTPS_PROXY: url } });
    assert.notEqual(code, 0);
    assert.match(stderr, expected);
    assert.doesNotMatch(stderr, /hidden/);
  }
});

test('a loop through another address is refused at the first pass', async (t) => {
  const forwarder = net.createServer((socket) => {
    const destination = net.connect(gateway.ports.agents, '127.0.0.1').on('error', () => {});
    socket.on('error', () => {}).pipe(destination).pipe(socket);
  });
  const { port } = await listenOnLoopback(t, forwarder);
  const gateway = await prepareGateway(t, buildOptions({}, { egress_proxy_env: 'CORP_PROXY' }));
  gateway.env.CORP_PROXY = `http://agent:${gateway.keys.agent}@127.0.0.1:${port}`;
  await gateway.start();
  assert.match((await gateway.sendCall('GET', '/corp/items')).json.message, /leads back to this gateway/);
  assert.equal((await gateway.sendCall('GET', '/local/items')).status, 508);
});
