import assert from 'node:assert/strict';
import test, { after } from 'node:test';

import { startGateway, startUpstream, waitUntil } from './support/index.mjs';

// Both tenants and the default tenant use the same names and roles, so only the tenant distinguishes them.
const principals = {
  agent: { agent: 'support-bot', acts_for: 'alice' },
  alice: { person: 'alice' },
  bob: { person: 'bob', roles: ['ops', 'audit'] },
  frontend: { frontend: 'chat-ui' },
};
const buildTenantKeys = (tenant) => Object.entries(principals).map(([name, entry]) => [`${tenant}_${name}`, { ...entry, tenant }]);
const upstream = await startUpstream({ after });
const gateway = await startGateway(
  { after },
  {
    env: { SHOP_URL: upstream.url },
    keys: Object.fromEntries([...buildTenantKeys('acme'), ...buildTenantKeys('zeta')]),
    policy: `
apis:
  shop:
    base_url_env: SHOP_URL
    auth: none
    allowed_methods: [POST]
    approval: {required_for: {methods: [POST]}, approvers: [requester, "role:ops"]}
`,
  },
);
const { keys } = gateway;
const foreignCredentials = ['zeta_', ''].flatMap((prefix) =>
  Object.keys(principals).map((name) => ({
    key: keys[prefix + name],
    headers: name === 'frontend' ? { 'holdpoint-requester': 'alice' } : {},
  })),
);

test("another tenant's approval cannot be listed, read, decided, withdrawn or collected", async () => {
  const id = await gateway.parkCall('POST', '/shop/a', { key: keys.acme_agent, headers: { 'holdpoint-run': 'r' } });
  const { grant, digest } = await gateway.getApproval(id, keys.acme_bob);
  for (const credential of [...foreignCredentials, { key: keys.auditor }]) {
    assert.deepEqual(await gateway.listApprovals(credential.key, '', credential.headers), []);
    await gateway.requestApi('DELETE', '/approvals?run=r', credential);
    for (const [method, suffix, json] of [
      ['GET', ''],
      ['GET', '/result'],
      ['DELETE', ''],
      ['POST', '', { decision: 'approve', grant, digest }],
      ['POST', '/resolution', { outcome: 'sent', comment: 'seen' }],
    ]) {
      const response = await gateway.requestApi(method, `/approvals/${id}${suffix}`, { ...credential, json });
      assert.deepEqual([response.status, response.json.code], [404, 'approval_not_found'], `${credential.key} ${method} ${suffix}`);
    }
  }
  assert.equal((await gateway.getApproval(id, keys.acme_alice)).status, 'pending');
});

test("an identical call never joins another tenant's approval or gets its response", async () => {
  const call = { json: { n: 1 }, headers: { 'idempotency-key': 'same', 'holdpoint-call': 'same' } };
  const id = await gateway.parkCall('POST', '/shop/b', { ...call, key: keys.acme_agent });
  assert.notEqual(await gateway.parkCall('POST', '/shop/b', { ...call, key: keys.zeta_agent }), id);
  await gateway.approve(id, keys.acme_bob);
  await gateway.waitForStatus(id, 'sent', keys.acme_bob);
  assert.notEqual(await gateway.parkCall('POST', '/shop/b', call), id);
  const claimed = await gateway.sendCall('POST', '/shop/b', {
    json: call.json,
    key: keys.zeta_agent,
    headers: { 'holdpoint-approval': id },
  });
  assert.equal(claimed.code, 'approval_mismatch');
  assert.equal(upstream.calls.length, 1);
});

test("an event stream carries only its own tenant's approvals", async (t) => {
  const stream = await gateway.requestApi('GET', '/approvals/events', { key: keys.zeta_bob, stream: true });
  t.after(() => stream.destroy());
  let receivedText = '';
  stream.on('data', (bytes) => (receivedText += bytes)).on('error', () => {});
  const foreignId = await gateway.parkCall('POST', '/shop/c', { key: keys.acme_agent });
  await gateway.reject(foreignId, keys.acme_bob);
  const ownId = await gateway.parkCall('POST', '/shop/c', { key: keys.zeta_agent });
  await waitUntil(() => receivedText.includes(ownId));
  assert.ok(!receivedText.includes(foreignId));
});
