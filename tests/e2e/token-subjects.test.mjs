// Which person a JWT names: pairwise subjects, and tokens of machines.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { prepareGateway, startUpstream, waitUntil } from './support/index.mjs';
import { startProvider } from './support/provider.mjs';
import { buildShopPolicy, startShop } from './support/shop.mjs';

const audiences = { agent_audience: 'agents', approver_audience: 'approvers' };
const policy = buildShopPolicy({ rule: { approvers: ['role:ops'] } });
const provider = await startProvider({ after });

test('Entra ID users are identified by oid, so a requester cannot approve their own call', async (t) => {
  const issuers = ['https://login.microsoftonline.com/t1/v2.0', 'https://sts.windows.net/t1/', 'https://t1.ciamlogin.com/t1/v2.0'];
  const jwt = issuers.map((issuer) => ({ issuer, jwks_url: provider.jwksUrl, ...audiences }));
  const { gateway } = await startShop(t, { policy, config: { jwt } });
  for (const iss of issuers) {
    const signUserToken = (oid, aud) => provider.signToken({ iss, aud, oid, sub: `${oid}-at-${aud}`, tid: 't1', azp: 'app', scp: 'use', roles: ['ops'] });
    const id = await gateway.parkOrder({ iss }, { key: await signUserToken('ann', 'agents') });
    assert.equal((await gateway.decide(id, 'approve', await signUserToken('ann', 'approvers'))).code, 'not_an_approver');
    assert.equal((await gateway.approve(id, await signUserToken('ben', 'approvers'))).requester, 'ann');
  }
});

test('an issuer with only pairwise subjects needs claims.subject', async (t) => {
  let isDown = false;
  const discovery = await startUpstream(t, async ({ url }) => {
    if (isDown) return { status: 503, body: '' };
    if (url === '/jwks') return { json: await (await fetch(provider.jwksUrl)).json() };
    return { json: { issuer: discovery.url, jwks_uri: `${discovery.url}/jwks`, subject_types_supported: ['pairwise'] } };
  });
  const entry = { issuer: discovery.url, ...audiences };
  const gateway = await prepareGateway(t, { policy, env: { SHOP_URL: discovery.url, SHOP_KEY: 'sk_shop_0123456789' } });
  const configs = [{ inbox: { oidc: { issuer: discovery.url, client_id: 'inbox' } } }, { jwt: [{ ...entry, jwks_url: `${discovery.url}/jwks` }] }, { jwt: [entry] }];
  for (const config of configs) {
    gateway.writeConfig({ inbox: undefined, ...config });
    const { code, stderr } = await gateway.runCli(['serve']);
    assert.equal(code, 3);
    assert.match(stderr, /only pairwise subjects.*claims\.subject/);
  }

  // An issuer that is down at start-up is checked when its keys are first fetched.
  isDown = true;
  await gateway.start();
  await gateway.child.waitForOutput(/cannot fetch the keys/);
  isDown = false;
  const key = await provider.signToken({ iss: discovery.url, aud: 'approvers', sub: 'x', employee_id: 'ann' });
  await waitUntil(async () => {
    assert.equal((await gateway.requestApi('GET', '/approvals', { key })).code, 'issuer_unavailable');
    return gateway.child.stderr.includes('only pairwise subjects');
  });
  gateway.writeConfig({ jwt: [{ ...entry, claims: { subject: 'employee_id' } }] });
  await gateway.reload();
  assert.equal((await gateway.requestApi('GET', '/approvals', { key })).status, 200);
});

test("a machine's token is never a person or a requester", async (t) => {
  const { gateway } = await startShop(t, { policy, config: { jwt: [{ issuer: provider.issuer, ...audiences }] } });
  const cases = [
    [{ idtyp: 'app', sub: 'u1', azp: 'entra-app' }, 'entra-app'],
    [{ sub: 'u2', oid: 'u2', tid: 't1', appid: 'entra-v1' }, 'entra-v1'],
    [{ sub: 'u3', preferred_username: 'service-account-ci', azp: 'ci' }, 'ci'],
    [{ sub: 'u4', clientHost: '10.0.0.1', client_id: 'keycloak' }, 'keycloak'],
    [{ sub: 'repo:acme/app:ref:refs/heads/main', repository: 'acme/app', run_id: '7' }],
    [{ sub: 'project_path:acme/app', pipeline_id: '1', job_id: '2' }],
    [{ sub: 'system:serviceaccount:default:ci' }],
    [{ sub: '1234', email: 'ci@acme.iam.gserviceaccount.com' }],
    [{ sub: 'u5', gty: 'client-credentials', azp: 'auth0' }, 'auth0'],
    [{ sub: 'app', azp: 'app', act: { sub: 'helper' } }, 'helper'],
  ];
  for (const [claims, expectedAgent = claims.sub] of cases) {
    const asPerson = await provider.signToken({ ...claims, aud: 'approvers', roles: ['ops'] });
    assert.equal((await gateway.requestApi('GET', '/approvals', { key: asPerson })).status, 401, claims.sub);
    const id = await gateway.parkOrder({}, { key: await provider.signToken({ ...claims, aud: 'agents' }) });
    const { agent, requester } = await gateway.getApproval(id, gateway.keys.bob);
    assert.deepEqual({ agent, requester }, { agent: expectedAgent, requester: null });
  }
});
