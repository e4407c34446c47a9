import assert from 'node:assert/strict';
import { createHmac, createPublicKey } from 'node:crypto';
import test, { after } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { decodeJwt, SignJWT } from 'jose';

import { startGateway, startUpstream, waitUntil } from './support/index.mjs';
import { generatePrivateKey, startProvider } from './support/provider.mjs';

const policy = `
apis:
  shop:
    base_url_env: SHOP_URL
    auth: none
    allowed_methods: [GET, POST, PUT]
    approval:
      - {required_for: {methods: [POST]}, approvers: [requester]}
      - {required_for: {methods: [PUT]}, approvers: ["role:ops"]}
`;
const audiences = { agent_audience: 'agents', approver_audience: 'approvers' };
const upstream = await startUpstream({ after });
const startJwtGateway = (scope, jwt, overrides) =>
  startGateway(scope, { policy, env: { SHOP_URL: upstream.url }, ...overrides, config: { threads: 1, jwt, ...overrides?.config } });

const provider = await startProvider({ after });
const gateway = await startJwtGateway({ after }, [{ issuer: provider.issuer, leeway_s: 0, max_act_depth: 2, ...audiences }], {
  config: { people: [{ person: 'frank', roles: ['ops'] }] },
});

const getEpochSeconds = () => Math.floor(Date.now() / 1000);
const delegatedClaims = { sub: 'alice', aud: 'agents', act: { sub: 'helper' } };
const getCallStatus = async (key, targetGateway = gateway) => (await targetGateway.sendCall('GET', '/shop/', { key })).status;
const encodeSegment = (json) => Buffer.from(JSON.stringify(json)).toString('base64url');
const exportPublicPem = (key) => createPublicKey(key).export({ type: 'spki', format: 'pem' });
const countJwksRequests = (issuer) => issuer.requests.filter((path) => path === '/jwks').length;
let parkedCount = 0;
const parkUniqueCall = (method, key, targetGateway = gateway) => targetGateway.parkCall(method, `/shop/${++parkedCount}`, { key });

test('provider-issued tokens authenticate a call and its decision', async () => {
  const id = await parkUniqueCall('POST', await provider.issueToken(delegatedClaims));
  const alice = await provider.issueToken({ sub: 'alice', aud: 'approvers' });
  const approval = await gateway.approve(id, alice);
  assert.deepEqual([approval.requester, approval.agent, approval.decisions[0].via], ['alice', 'helper', 'jwt']);
  await gateway.waitForStatus(id, 'sent', alice);
  assert.equal(upstream.calls.at(-1).headers.authorization, undefined);
  assert.equal(await getCallStatus(alice), 403);
});

test('the agent is the actor, else the client; a client acting for itself has no requester', async () => {
  for (const [claims, agent, requester] of [
    [{ sub: 'alice', client_id: 'app', act: { sub: 'near', act: { sub: 'far' } } }, 'near', 'alice'],
    [{ sub: 'alice', client_id: 'app' }, 'app', 'alice'],
    [{ sub: 'alice', azp: 'app' }, 'app', 'alice'],
    [{ sub: 'alice', cid: 'app' }, 'app', 'alice'],
    [{ sub: 'alice', appid: 'app' }, 'app', 'alice'],
    [{ sub: 'app', client_id: 'app' }, 'app', null],
    [{ sub: 'app@clients', azp: 'app' }, 'app', null],
  ]) {
    const id = await parkUniqueCall('PUT', await provider.signToken({ aud: 'agents', ...claims }));
    const approval = await gateway.getApproval(id, gateway.keys.bob);
    assert.deepEqual([approval.agent, approval.requester], [agent, requester]);
  }
});

test('every kind of invalid token gets 401', async () => {
  const validToken = await provider.signToken(delegatedClaims);
  const [header, payload, signature] = validToken.split('.');
  const [{ kid, privateKey }] = provider.keys;
  const hmacInput = `${encodeSegment({ alg: 'HS256', kid })}.${payload}`;
  const unknownKey = generatePrivateKey('rsa', { modulusLength: 2048 });
  const signWithClaims = (claims, headerFields) => provider.signToken({ ...delegatedClaims, ...claims }, headerFields);
  const tokens = {
    'alg none': `${encodeSegment({ alg: 'none', kid })}.${payload}.`,
    'the public key as an HMAC secret': `${hmacInput}.${createHmac('sha256', exportPublicPem(privateKey)).update(hmacInput).digest('base64url')}`,
    'edited claims': `${header}.${encodeSegment({ ...decodeJwt(validToken), sub: 'carol' })}.${signature}`,
    'a short signature': `${encodeSegment({ alg: 'PS256', kid })}.${payload}.AAAA`,
    'an EC algorithm on an RSA key': `${encodeSegment({ alg: 'ES256', kid })}.${payload}.${signature}`,
    'no JSON': `${header}.AAAA.${signature}`,
    'no header': `${encodeSegment([])}.${payload}.${signature}`,
    "a stranger's key": new SignJWT(decodeJwt(validToken)).setProtectedHeader({ alg: 'RS256', kid }).sign(unknownKey),
    'a critical extension': signWithClaims({}, { b64: true, crit: ['b64'] }),
    'wrong audience': signWithClaims({ aud: 'elsewhere' }),
    'no audience': signWithClaims({ aud: undefined }),
    'wrong issuer': signWithClaims({ iss: `${provider.issuer}/` }),
    expired: signWithClaims({ exp: getEpochSeconds() - 1 }),
    'no expiry': signWithClaims({ exp: undefined }),
    'not valid yet': signWithClaims({ nbf: getEpochSeconds() + 60 }),
    'no subject': signWithClaims({ sub: undefined }),
    'a line break in the subject': signWithClaims({ sub: 'alice\r\nX: y' }),
    'an unusable tenant': signWithClaims({ tenant: ['acme'] }),
    'act as text': signWithClaims({ act: 'helper' }),
    'act as null': signWithClaims({ act: null }),
    'act with no subject': signWithClaims({ act: {} }),
    'a malformed inner act': signWithClaims({ act: { sub: 'a', act: { sub: 7 } } }),
    'act too deep': signWithClaims({ act: { sub: 'a', act: { sub: 'b', act: { sub: 'c' } } } }),
    'a delegated token for approvers only': signWithClaims({ aud: 'approvers' }),
    "a client's own token for approvers": signWithClaims({ aud: 'approvers', act: undefined, client_id: 'alice' }),
    "an Auth0 client's own": signWithClaims({ aud: 'approvers', act: undefined, sub: 'app@clients', azp: 'app' }),
  };
  assert.equal(await getCallStatus(validToken), 200);
  const callCount = upstream.calls.length;
  for (const [description, token] of Object.entries(tokens)) {
    const key = await token;
    assert.equal((await gateway.sendCall('GET', '/shop/', { key })).code, 'unauthenticated', description);
    assert.equal((await gateway.requestApi('GET', '/approvals', { key })).status, 401, description);
  }
  assert.equal(upstream.calls.length, callCount);
});

test('a cached token stops working when it expires', async () => {
  const token = await provider.issueToken({ ...delegatedClaims, seconds: 3 });
  assert.deepEqual([await getCallStatus(token), await getCallStatus(token)], [200, 200]);
  await sleep(decodeJwt(token).exp * 1000 - Date.now() + 20);
  assert.equal(await getCallStatus(token), 401);
});

test("an agent's token cannot decide, even with its user's roles and both audiences", async () => {
  const broadClaims = { aud: ['agents', 'approvers'], roles: ['ops', 'audit'], client_id: 'app' };
  for (const act of [{ sub: 'helper' }, undefined]) {
    const aliceAgentToken = await provider.signToken({ ...broadClaims, sub: 'alice', act });
    const ownApprovalId = await parkUniqueCall('POST', aliceAgentToken);
    const { grant, digest } = await gateway.getApproval(ownApprovalId);
    const json = { decision: 'approve', grant, digest };
    const refused = await gateway.requestApi('POST', `/approvals/${ownApprovalId}`, { key: aliceAgentToken, json });
    assert.deepEqual([refused.status, refused.json.code], [403, 'approval_direct_only']);
    assert.ok(!(await gateway.getApproval(ownApprovalId, aliceAgentToken)).grant);

    const opsApprovalId = await parkUniqueCall('PUT', aliceAgentToken);
    const frankAgentToken = await provider.signToken({ ...broadClaims, sub: 'frank', act });
    assert.equal((await gateway.requestApi('GET', `/approvals/${opsApprovalId}`, { key: frankAgentToken })).status, 404);
  }
});

test('one person has one id across keys and tokens, and their listed roles in both', async () => {
  const id = await parkUniqueCall('PUT', gateway.keys.agent);
  const alice = await provider.issueToken({ sub: 'alice', aud: 'approvers', roles: ['ops'] });
  assert.equal((await gateway.decide(id, 'approve', alice)).json.code, 'not_an_approver');
  await gateway.approve(id, await provider.issueToken({ sub: 'frank', aud: 'approvers' }));
  await gateway.waitForStatus(id, 'sent');
});

test('a rotated key is fetched immediately, and unknown key ids trigger at most one fetch in 30 s', async (t) => {
  const issuer = await startProvider(t);
  const testGateway = await startJwtGateway(t, [{ issuer: issuer.issuer, ...audiences }]);
  const oldToken = await issuer.issueToken(delegatedClaims);
  assert.equal(await getCallStatus(oldToken, testGateway), 200);
  issuer.rotateKey();
  const newToken = await issuer.issueToken(delegatedClaims);
  assert.deepEqual(await Promise.all([newToken, newToken, oldToken].map((key) => getCallStatus(key, testGateway))), [200, 200, 200]);
  for (const kid of 'abcde') assert.equal(await getCallStatus(await issuer.signToken(delegatedClaims, { kid }), testGateway), 401);
  assert.equal(countJwksRequests(issuer), 2);
});

test('the JWKS refreshes across an outage and a reload, and a removed key invalidates its cached tokens', async (t) => {
  const issuer = await startProvider(t);
  issuer.isDown = true;
  const testGateway = await startJwtGateway(t, [{ issuer: issuer.issuer, jwks_url: issuer.jwksUrl, refresh_s: 1, ...audiences }]);
  const token = await issuer.issueToken(delegatedClaims);
  assert.equal((await testGateway.sendCall('GET', '/shop/', { key: token })).code, 'issuer_unavailable');
  assert.equal(await getCallStatus(testGateway.keys.agent, testGateway), 200);
  issuer.isDown = false;
  await waitUntil(async () => (await getCallStatus(token, testGateway)) === 200);

  issuer.isDown = true;
  const fetchCount = countJwksRequests(issuer);
  await waitUntil(() => countJwksRequests(issuer) > fetchCount);
  await testGateway.reload();
  assert.deepEqual(
    [await getCallStatus(await issuer.issueToken(delegatedClaims), testGateway), await getCallStatus(token, testGateway)],
    [200, 200],
  );

  issuer.rotateKey({ keepOld: false });
  issuer.isDown = false;
  await waitUntil(async () => (await getCallStatus(token, testGateway)) === 401);
  assert.equal(await getCallStatus(await issuer.issueToken(delegatedClaims), testGateway), 200);
});

test('multiple issuers support PEM keys, every algorithm and custom claim names', async (t) => {
  const rsa = generatePrivateKey('rsa', { modulusLength: 2048 });
  const signers = Object.fromEntries(['RS', 'PS'].flatMap((kind) => [256, 384, 512].map((bits) => [kind + bits, rsa])));
  for (const [alg, namedCurve] of [
    ['ES256', 'P-256'],
    ['ES384', 'P-384'],
    ['ES512', 'P-521'],
  ]) {
    signers[alg] = generatePrivateKey('ec', { namedCurve });
  }
  const claims = { subject: 'user.mail', client: 'cid', roles: 'https://corp.example/access.roles', tenant: 'org.id' };
  const testGateway = await startJwtGateway(
    t,
    [
      { issuer: 'corp', public_key_file: 'keys.pem', claims, ...audiences },
      { issuer: 'partner', public_key_file: 'keys.pem', algorithms: ['ES256'], tenant: 'partner', ...audiences },
      { issuer: provider.issuer, ...audiences },
    ],
    { files: { 'keys.pem': [...new Set(Object.values(signers))].map(exportPublicPem).join('') } },
  );
  const signClaims = (fields, alg = 'ES256') =>
    new SignJWT({ exp: getEpochSeconds() + 60, ...fields }).setProtectedHeader({ alg }).sign(signers[alg]);

  const ann = { iss: 'corp', aud: 'agents', cid: 'app', user: { mail: 'ann@corp.example' }, org: { id: 7 } };
  for (const alg of Object.keys(signers)) assert.equal(await getCallStatus(await signClaims(ann, alg), testGateway), 200, alg);
  assert.equal(await getCallStatus(await signClaims({ ...ann, exp: getEpochSeconds() - 5 }), testGateway), 200, 'within the leeway');
  assert.equal(await getCallStatus(await signClaims({ ...ann, org: {} }), testGateway), 401, 'no tenant');
  assert.equal(await getCallStatus(await signClaims({ ...ann, sub: '123', user: {} }), testGateway), 401, 'no subject');
  assert.equal(
    await getCallStatus(await signClaims({ ...delegatedClaims, iss: 'partner' }, 'RS256'), testGateway),
    401,
    'an unlisted algorithm',
  );
  assert.equal(await getCallStatus(await provider.signToken(ann), testGateway), 401, "another issuer's key");

  const id = await parkUniqueCall('PUT', await signClaims(ann), testGateway);
  const partner = await signClaims({ iss: 'partner', aud: 'approvers', sub: 'eve', roles: ['ops'], tenant: '7' });
  assert.deepEqual(await testGateway.listApprovals(partner), []);
  const ben = { ...ann, aud: 'approvers', user: { mail: 'ben@corp.example' }, 'https://corp.example/access': { roles: ['ops'] } };
  const approval = await testGateway.approve(id, await signClaims(ben));
  assert.deepEqual([approval.requester, approval.agent], ['ann@corp.example', 'app']);
});
