import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { gzipSync } from 'node:zlib';

import { startPostgres } from './support/postgres.mjs';
import { buildShopPolicy, startShop } from './support/shop.mjs';

const postgres = await startPostgres({ after });

test('withdrawn calls use up parked_bytes_per_agent at their decoded size, and approved ones do not', async (t) => {
  const { gateway } = await startShop(t, { config: { limits: { parked_bytes_per_agent: 1_000_000 } } });
  const headers = { 'content-type': 'application/json', 'content-encoding': 'gzip' };
  const buildOptions = (n, key) => ({ key, headers, body: gzipSync(JSON.stringify({ n, text: 'x'.repeat(300_000) })) });
  const parkCompressed = (n, key = gateway.keys.agent) => gateway.parkCall('POST', '/shop/orders', buildOptions(n, key));
  for (let n = 0; n < 4; n++) await gateway.approve(await parkCompressed(n));
  for (let n = 4; n < 6; n++) await gateway.sendCall('DELETE', `/_holdpoint/approvals/${await parkCompressed(n)}`);
  const pendingId = await parkCompressed(6);

  const refused = await gateway.sendCall('POST', '/shop/orders', buildOptions(7, gateway.keys.agent));
  assert.deepEqual([refused.status, refused.code], [429, 'storage_quota_exceeded']);
  assert.match(refused.json.message, /limits\.parked_bytes_per_agent/);
  assert.equal(await parkCompressed(6), pendingId, 'joining an approval is free');
  await gateway.parkOrder('small');
  await parkCompressed(7, gateway.keys.otherAgent);
});

test('pending_per_caller counts an agent across all its requesters', async (t) => {
  const keys = { agent: { agent: 'bot', acts_for: '*' }, otherAgent: { agent: 'other', acts_for: '*' }, carol: { person: 'carol', roles: ['ops'] } };
  const policy = buildShopPolicy({ rule: { approvers: ['role:ops'] } });
  const { gateway } = await startShop(t, { keys, policy, config: { limits: { pending_per_caller: 2 } } });
  const postFor = (requester, key = gateway.keys.agent) => gateway.postOrder(1, { key, headers: { 'holdpoint-requester': requester } });
  for (const requester of ['a', 'b']) assert.equal((await postFor(requester)).code, 'approval_pending');
  const refused = await postFor('c');
  assert.deepEqual([refused.status, refused.code], [429, 'too_many_pending']);
  assert.match(refused.json.message, /limits\.pending_per_caller/);
  assert.equal((await postFor('c', gateway.keys.otherAgent)).code, 'approval_pending');
});

test('calls under a standing permission leave a send slot for another agent', async (t) => {
  const policy = buildShopPolicy({ limits: { max_concurrent_sends: 5 }, rule: { standing: { max_uses: 100, max_s: 600 } } });
  const { gateway, upstream } = await startShop(t, { policy });
  const firstId = await gateway.parkOrder('first');
  await gateway.approve(firstId, undefined, { standing: { uses: 100, seconds: 600, when: [] } });
  await gateway.waitForStatus(firstId, 'sent');
  const release = Promise.withResolvers();
  upstream.handler = () => release.promise;
  const ids = [];
  for (let n = 0; n < 12; n++) ids.push(await gateway.parkOrder({ n }));
  await upstream.waitForCall(5);

  upstream.handler = () => ({ json: 'made' });
  const otherId = await gateway.parkOrder('other', { key: gateway.keys.otherAgent });
  await gateway.approve(otherId, gateway.keys.bob);
  await gateway.waitForStatus(otherId, 'sent', gateway.keys.bob);
  assert.equal(upstream.calls.length, 6);

  release.resolve({ json: 'made' });
  for (const id of ids) await gateway.waitForStatus(id, 'sent');
  assert.equal(upstream.calls.length, 14);
});

test('256 parallel calls under one standing permission all succeed, across two replicas', async (t) => {
  const policy = buildShopPolicy({ rule: { standing: { max_uses: 1000, max_s: 600 } } });
  const ledger = await postgres.createLedger();
  const { gateway, upstream } = await startShop(t, { policy, ledger });
  const replicas = [gateway, (await startShop(t, { policy, ledger, upstream })).gateway];
  await gateway.approve(await gateway.parkOrder('first'), undefined, { standing: { uses: 1000, seconds: 600, when: [] } });
  const holdOrder = (n) => replicas[n % 2].postOrder({ n }, { headers: { prefer: 'wait=60' } });
  const responses = await Promise.all(Array.from({ length: 256 }, (_, n) => holdOrder(n)));
  assert.deepEqual(responses.filter(({ status }) => status !== 200).map(({ text }) => text), []);
  assert.equal(upstream.calls.length, 257);
});
