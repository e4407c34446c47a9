import assert from 'node:assert/strict';
import test, { after } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { decodeJwt, SignJWT } from 'jose';

import { startGateway, startUpstream } from './support/index.mjs';
import { gatewayClient, generatePrivateKey, startProvider } from './support/provider.mjs';

const policy = `
apis:
  keyed: {<<: &api {base_url_env: URL, allowed_methods: [GET, POST],
                    approval: {required_for: {methods: [POST]}, approvers: [requester]}},
          auth: header, token_header: X-Shop-Key, token_env: SHOP_KEY}
  basic: {<<: *api, auth: basic, username_env: SHOP_USER, password_env: SHOP_KEY}
  service:
    <<: *api
    auth: oauth2
    oauth2: {token_url_env: TOKEN_URL, client_id_env: CLIENT_ID, client_secret_env: CLIENT_SECRET}
  forward: {<<: *api, auth: forward, forward_audience: shop}
  shared: {<<: *api, auth: forward,
           approval: {required_for: {methods: [POST]}, approvers: ["role:ops"]}}
  exchange: {<<: *api, auth: exchange, exchange: {audience: shop, scope: read write}}
  lenient: {<<: *api, auth: exchange, forward_header: X-User-Token,
            exchange: {audience: depot, allow_actorless: true}}
`;
const SHOP_KEY = 'sk_live_0123456789abcdef';

const provider = await startProvider({ after });
const upstream = await startUpstream({ after }, ({ url, headers }) => ({ status: url === '/revoked' ? 401 : 200, json: headers }));
const gateway = await startGateway(
  { after },
  {
    policy,
    keys: { shared: { agent: 'shared-bot' } },
    env: {
      URL: upstream.url,
      SHOP_KEY,
      SHOP_USER: 'admin',
      TOKEN_URL: provider.tokenUrl,
      CLIENT_ID: gatewayClient.id,
      CLIENT_SECRET: gatewayClient.secret,
    },
    config: {
      jwt: [{ issuer: provider.issuer, agent_audience: 'agents', leeway_s: 0 }],
      token_exchange: { token_url: provider.tokenUrl, client_id: gatewayClient.id, client_secret_env: 'CLIENT_SECRET' },
    },
  },
);

const getLastHeaders = () => upstream.calls.at(-1).headers;
const stripBearerPrefix = (value) => value.replace('Bearer ', '');
const signUserToken = (claims) => provider.signToken({ sub: 'alice', aud: ['agents', 'shop'], act: { sub: 'helper' }, ...claims });
const buildCredentialHeader = (token) => ({ 'holdpoint-credential': `Bearer ${token}` });

async function assertNotSent(code, message, target, options) {
  const before = upstream.calls.length;
  const response = await gateway.sendCall('GET', target, options);
  assert.equal(response.code, code, response.text);
  assert.match(response.json.message, message);
  assert.equal(upstream.calls.length, before);
}

test("auth header and basic replace the caller's header, and an echoed credential is masked", async () => {
  const headerResponse = await gateway.sendCall('GET', '/keyed/', { headers: { 'x-shop-key': 'forged' } });
  assert.deepEqual([getLastHeaders()['x-shop-key'], getLastHeaders().authorization], [SHOP_KEY, undefined]);
  assert.equal(headerResponse.json['x-shop-key'], '*'.repeat(SHOP_KEY.length));

  const basicResponse = await gateway.sendCall('GET', '/basic/', { headers: { 'x-note': 'admin' } });
  assert.equal(getLastHeaders().authorization, `Basic ${btoa(`admin:${SHOP_KEY}`)}`);
  assert.match(basicResponse.json.authorization, /^Basic \*+=*$/);
  assert.equal(basicResponse.json['x-note'], 'admin');
  const doubleEncoded = btoa(getLastHeaders().authorization);
  const echoed = await gateway.sendCall('GET', '/basic/', { headers: { 'x-note': doubleEncoded } });
  assert.match(echoed.json['x-note'], /\*{40}/);
});

test('auth oauth2 shares one token between allowed and approved calls, and refreshes it after a 401', async () => {
  const responses = await Promise.all(Array.from({ length: 12 }, () => gateway.sendCall('GET', '/service/')));
  const first = getLastHeaders().authorization;
  for (const response of responses) assert.match(response.json.authorization, /^Bearer \*+$/);
  const id = await gateway.parkCall('POST', '/service/');
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
  assert.equal(getLastHeaders().authorization, first);
  assert.deepEqual(provider.grants, [{ grant_type: 'client_credentials' }]);
  assert.ok(await provider.provider.ClientCredentials.find(stripBearerPrefix(first)));

  assert.equal((await gateway.sendCall('GET', '/service/revoked')).status, 401);
  await gateway.sendCall('GET', '/service/');
  assert.notEqual(getLastHeaders().authorization, first);
});

test("auth forward sends Holdpoint-Credential, or else the caller's JWT if its audience includes the API", async () => {
  const key = await signUserToken();
  await gateway.sendCall('GET', '/forward/', { key });
  assert.equal(getLastHeaders().authorization, `Bearer ${key}`);
  await gateway.sendCall('GET', '/forward/', { key, headers: { 'holdpoint-credential': 'Session abcdef' } });
  assert.deepEqual([getLastHeaders().authorization, getLastHeaders()['holdpoint-credential']], ['Session abcdef', undefined]);

  await assertNotSent('policy_denied', /Holdpoint-Credential/, '/forward/');
  await assertNotSent('policy_denied', /Holdpoint-Credential/, '/forward/', { key: await signUserToken({ aud: 'agents' }) });
  await assertNotSent('policy_denied', /twice/, '/forward/', { headers: { 'holdpoint-credential': ['Session first', 'Session second'] } });
  await assertNotSent('policy_denied', /never your Holdpoint key/, '/forward/', {
    headers: { 'holdpoint-credential': `Bearer ${gateway.keys.agent}` },
  });
});

test('auth exchange requests one token per user and audience', async () => {
  provider.grants.length = 0;
  const [ann, ben] = await Promise.all(['ann', 'ben'].map((sub) => provider.issueToken({ sub, aud: 'agents', act: { sub: 'helper' } })));
  for (const [key, sub] of [
    [ann, 'ann'],
    [ben, 'ben'],
    [ann, 'ann'],
  ]) {
    const response = await gateway.sendCall('GET', '/exchange/', { key });
    const { aud, ...claims } = decodeJwt(stripBearerPrefix(getLastHeaders().authorization));
    assert.deepEqual([claims.sub, aud, claims.act], [sub, 'shop', { sub: 'helper' }]);
    assert.match(response.json.authorization, /^Bearer \*+$/);
  }
  await gateway.sendCall('GET', '/lenient/', { key: ann });
  assert.equal(decodeJwt(stripBearerPrefix(getLastHeaders()['x-user-token'])).aud, 'depot');
  assert.equal(provider.grants.length, 3);
  assert.deepEqual(provider.grants[0], {
    grant_type: 'urn:ietf:params:oauth:grant-type:token-exchange',
    subject_token: ann,
    subject_token_type: 'urn:ietf:params:oauth:token-type:access_token',
    audience: 'shop',
    scope: 'read write',
  });
});

test('auth exchange refuses a delegation loop and a token without an actor, and fails while the issuer is down', async (t) => {
  t.after(() => Object.assign(provider, { includesActor: true, isDown: false }));
  await assertNotSent('policy_denied', /loop/, '/exchange/', {
    key: await signUserToken({ act: { sub: 'helper', act: { sub: 'shop' } } }),
  });
  await assertNotSent('policy_denied', /loop/, '/exchange/', {
    headers: buildCredentialHeader(await signUserToken({ act: { sub: 'helper', act: { sub: 'shop' } } })),
  });
  provider.includesActor = false;
  const key = await signUserToken({ sub: 'cat' });
  await assertNotSent('policy_denied', /allow_actorless/, '/exchange/', { key });
  assert.equal((await gateway.sendCall('GET', '/lenient/', { key })).status, 200);
  provider.isDown = true;
  await assertNotSent('upstream_failed', /answered 503/, '/exchange/', { key: await signUserToken({ sub: 'dan' }) });
});

test("a parked call's user token survives a restart, is exchanged at send time and is never displayed", async () => {
  const key = await signUserToken({ jti: 'parked' });
  const grants = provider.grants.length;
  const ids = [await gateway.parkCall('POST', '/forward/a', { key }), await gateway.parkCall('POST', '/exchange/b', { key })];
  await gateway.restart();
  assert.equal(provider.grants.length, grants);
  for (const id of ids) {
    await gateway.approve(id);
    assert.ok(!JSON.stringify(await gateway.waitForStatus(id, 'sent')).includes(key.split('.')[2]));
  }
  const [forwarded, exchanged] = upstream.calls.slice(-2).map((call) => stripBearerPrefix(call.headers.authorization));
  assert.deepEqual([forwarded, decodeJwt(exchanged).aud, provider.grants.at(-1).subject_token], [key, 'shop', key]);
});

test('a token that expires before approval is not used, and a repeat with a fresh token sends the call', async () => {
  const exp = Math.floor(Date.now() / 1000) + 3;
  const [expiringToken, freshToken] = [await signUserToken({ exp }), await signUserToken({ jti: 'fresh' })];
  const targets = ['/forward/late', '/exchange/late'];
  const ids = await Promise.all(targets.map((target) => gateway.parkCall('POST', target, { key: expiringToken })));
  await sleep(exp * 1000 - Date.now() + 20);
  const before = [upstream.calls.length, provider.grants.length];
  for (const id of ids) await gateway.approve(id);
  await sleep(300);
  for (const id of ids) assert.equal((await gateway.getApproval(id)).status, 'approved');
  assert.deepEqual([upstream.calls.length, provider.grants.length], before);

  for (const [index, target] of targets.entries()) {
    const response = await gateway.sendCall('POST', target, { key: freshToken, headers: { prefer: 'wait=10' } });
    assert.deepEqual([response.status, response.approvalId], [200, ids[index]]);
  }
  assert.equal(upstream.calls.length, before[0] + 2);
  assert.deepEqual(
    [stripBearerPrefix(upstream.calls.at(-2).headers.authorization), provider.grants.at(-1).subject_token],
    [freshToken, freshToken],
  );
});

test("a forwarded token's expiry is checked for any signing algorithm", async () => {
  const token = await new SignJWT({ sub: 'alice', exp: 1 }).setProtectedHeader({ alg: 'EdDSA' }).sign(generatePrivateKey('ed25519'));
  await assertNotSent('unauthenticated', /run out/, '/forward/', { headers: buildCredentialHeader(token) });
  await assertNotSent('unauthenticated', /not signed with RS, PS or ES/, '/forward/', { key: token });
});

test("calls with different users' tokens are not deduplicated", async () => {
  const parkWithToken = (key, path, token) => gateway.parkCall('POST', `/shared/${path}`, { key, headers: buildCredentialHeader(token) });
  const { agent, shared, bob } = gateway.keys;
  const [ann, annAgain, ben] = await Promise.all([{ sub: 'ann' }, { sub: 'ann', jti: 'again' }, { sub: 'ben' }].map(signUserToken));
  for (const key of [agent, shared]) {
    const id = await parkWithToken(key, 'me', ann);
    assert.equal(await parkWithToken(key, 'me', annAgain), id);
    assert.notEqual(await parkWithToken(key, 'me', ben), id);
    await gateway.approve(id, bob);
    await gateway.waitForStatus(id, 'sent', bob);
    assert.equal(stripBearerPrefix(getLastHeaders().authorization), annAgain);
    assert.notEqual(await parkWithToken(key, 'me', ben), id);
  }
  // An opaque token is attributed to the caller's requester, if there is one.
  assert.equal(await parkWithToken(agent, 'opaque', 'first'), await parkWithToken(agent, 'opaque', 'second'));
  assert.notEqual(await parkWithToken(shared, 'opaque', 'first'), await parkWithToken(shared, 'opaque', 'second'));
});
