// Default behaviour of Keycloak and Cognito, reproduced on loopback.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { startUpstream } from './support/index.mjs';
import { startProvider } from './support/provider.mjs';
import { buildShopPolicy, startShop } from './support/shop.mjs';

const provider = await startProvider({ after });

/** Starts an issuer that uses the keys of `provider`, and answers token requests with `handleTokenRequest()`. */
async function startIssuer(t) {
  const issuer = await startUpstream(t, ({ url }) => {
    if (url === '/token') return issuer.handleTokenRequest();
    const endpoints = { authorization_endpoint: `${issuer.url}/auth`, token_endpoint: `${issuer.url}/token` };
    return { json: { issuer: issuer.url, jwks_uri: provider.jwksUrl, ...endpoints } };
  });
  return issuer;
}

/** Signs in to the inbox as ann, and returns the session's roles. */
async function signInForRoles(gateway, issuer, accessClaims, transformToken = (token) => token) {
  const { url, verifier } = (await gateway.requestApi('POST', '/session/oidc', { json: {} })).json;
  const common = { iss: issuer.url, sub: 'ann', azp: 'inbox' };
  const idToken = await provider.signToken({ ...common, aud: 'inbox', nonce: new URL(url).searchParams.get('nonce') });
  const accessToken = transformToken(await provider.signToken({ ...common, aud: 'account', ...accessClaims }));
  issuer.handleTokenRequest = () => ({ json: { id_token: idToken, access_token: accessToken } });
  const response = await gateway.requestApi('POST', '/session', { json: { code: 'code', verifier } });
  assert.equal(response.status, 200, response.text);
  const headers = { cookie: response.headers['set-cookie'][0].split(';')[0], 'holdpoint-session': response.json.proof };
  return (await gateway.requestApi('GET', '/session', { headers })).json.roles;
}

test('the inbox reads roles from the access token of the same sign-in', async (t) => {
  const issuer = await startIssuer(t);
  const jwt = [{ issuer: issuer.url, agent_audience: 'agents', audience_claim: 'scope', claims: { roles: 'realm_access.roles' } }];
  const oidc = { issuer: issuer.url, client_id: 'inbox' };
  const { gateway } = await startShop(t, { config: { jwt, inbox: { oidc } } });
  const claims = { realm_access: { roles: ['ops'] } };
  assert.deepEqual(await signInForRoles(gateway, issuer, claims), ['ops']);
  for (const difference of [{ sub: 'ben' }, { azp: 'other' }, { iss: provider.issuer }]) {
    assert.deepEqual(await signInForRoles(gateway, issuer, { ...claims, ...difference }), [], JSON.stringify(difference));
  }
  assert.deepEqual(await signInForRoles(gateway, issuer, claims, (token) => `${token.slice(0, -8)}AAAAAAAA`), []);
  assert.deepEqual(await signInForRoles(gateway, issuer, claims, () => 'opaque'), []);

  gateway.writeConfig({ jwt: undefined });
  await gateway.reload();
  assert.deepEqual(await signInForRoles(gateway, issuer, { roles: ['ops'], aud: 'another-api' }), []);
  assert.deepEqual(await signInForRoles(gateway, issuer, { roles: ['ops'], aud: 'inbox' }), ['ops']);
});

test('audience_claim accepts a token with no aud', async (t) => {
  const entry = { issuer: provider.issuer, agent_audience: 'holdpoint/call' };
  const { gateway } = await startShop(t, { config: { jwt: [entry] } });
  const callWithScope = async (scope) => {
    const key = await provider.signToken({ sub: 'client-1', client_id: 'client-1', token_use: 'access', scope });
    return gateway.sendCall('GET', '/shop/orders', { key });
  };
  assert.match((await callWithScope('holdpoint/call')).json.message, /no "aud" claim; audience_claim/);

  gateway.writeConfig({ jwt: [{ ...entry, audience_claim: 'scope' }] });
  await gateway.reload();
  for (const [scope, expected] of [['holdpoint/call', 200], ['a/read holdpoint/call', 200], ['holdpoint/calls', 401], [undefined, 401]]) {
    assert.equal((await callWithScope(scope)).status, expected, scope);
  }

  gateway.writeConfig({ jwt: [{ ...entry, agent_audience: 'client-1', audience_claim: 'client_id' }] });
  await gateway.reload();
  assert.equal((await callWithScope('any')).status, 200);
});

test('a token exchange that the issuer does not allow is not reported as an expired token', async (t) => {
  const issuer = await startIssuer(t);
  const policy = buildShopPolicy({ auth: 'exchange', token_env: undefined, exchange: { audience: 'shop', allow_actorless: true } });
  const tokenExchange = { token_url: `${issuer.url}/token`, client_id: 'gateway', client_secret_env: 'SHOP_KEY' };
  const { gateway, upstream } = await startShop(t, { policy, config: { token_exchange: tokenExchange } });
  const refuseWith = (description) => {
    issuer.handleTokenRequest = () => ({ status: 400, json: { error: 'invalid_request', error_description: description } });
  };
  const buildOptions = (token) => ({ headers: { 'holdpoint-credential': `Bearer ${token}` } });
  for (const [index, [description, expected]] of [
    ['Standard token exchange is not enabled for the requested client', /allows token exchange for token_exchange\.client_id/],
    ['Requested audience not available: shop', /exchange\.audience/],
    ['Invalid token', /the user's token/],
    [undefined, /the user's token/],
  ].entries()) {
    refuseWith(description);
    assert.match((await gateway.sendCall('GET', '/shop/orders', buildOptions(`user-token-${index}`))).json.message, expected);
  }

  refuseWith('Standard token exchange is not enabled for the requested client');
  const id = await gateway.parkOrder({}, buildOptions('user-token'));
  const requestCount = issuer.calls.length;
  await gateway.approve(id);
  await issuer.waitForCall(requestCount + 1);
  issuer.handleTokenRequest = () => ({ json: { access_token: 'exchanged-token', expires_in: 60 } });
  await gateway.waitForStatus(id, 'sent');
  assert.deepEqual(upstream.calls.map((call) => call.headers.authorization), ['Bearer exchanged-token']);
});

test('requests to an issuer have a User-Agent', async (t) => {
  const issuer = await startIssuer(t);
  const { gateway } = await startShop(t, { config: { inbox: { oidc: { issuer: issuer.url, client_id: 'inbox' } } } });
  await signInForRoles(gateway, issuer, {});
  assert.deepEqual(new Set(issuer.calls.map((call) => call.headers['user-agent'])), new Set(['holdpoint']));
});
