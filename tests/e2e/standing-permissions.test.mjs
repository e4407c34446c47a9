import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { buildShopPolicy, startShop } from './support/shop.mjs';

const rule = { approvers: ['role:ops'], standing: { max_uses: 5, max_s: 600 } };

async function startWithStanding(t, standing) {
  const { gateway, upstream } = await startShop(t, { policy: buildShopPolicy({ rule }) });
  const originId = await gateway.parkOrder({ item: 'first' });
  await gateway.approve(originId, gateway.keys.bob, { standing: { ...standing, when: [] } });
  await gateway.waitForStatus(originId, 'sent');
  const listPermissions = async (key = gateway.keys.bob) => (await gateway.requestApi('GET', '/approvals/standing', { key })).json.standing;
  const getOrderStatus = async (json, options) =>
    (await gateway.getApproval((await gateway.postOrder(json, options)).approvalId, gateway.keys.carol)).status;
  return { gateway, upstream, originId, listPermissions, getOrderStatus };
}

test('twelve concurrent calls consume exactly the granted uses, and each records standing_from', async (t) => {
  const { gateway, upstream, originId, listPermissions } = await startWithStanding(t, { uses: 3, seconds: 600 });
  await gateway.restart();
  await Promise.all(Array.from({ length: 12 }, (_, item) => gateway.postOrder({ item })));
  const covered = (await gateway.listApprovals()).filter((approval) => approval.standing_from === originId);
  assert.equal(covered.length, 3);
  for (const { approval_id: id } of covered) {
    await gateway.waitForStatus(id, 'sent');
    const [{ type, detail }] = await gateway.getTimeline(id);
    assert.deepEqual([type, detail.standing_from, detail.granted_by], ['standing_used', originId, 'bob']);
  }
  assert.equal((await gateway.listApprovals(undefined, 'status=pending')).length, 9);
  assert.equal(upstream.calls.length, 4);
  assert.deepEqual(await listPermissions(), []);
});

test('a standing permission covers only the same caller and path, and never a repeat', async (t) => {
  const { gateway, listPermissions, getOrderStatus } = await startWithStanding(t, { uses: 5, seconds: 600 });
  assert.equal((await gateway.holdOrder({ item: 1 })).status, 200);
  assert.equal(await getOrderStatus({ item: 1 }), 'pending');
  assert.equal(await getOrderStatus({ item: 2 }, { key: gateway.keys.otherAgent }), 'pending');
  const otherPathId = await gateway.parkCall('POST', '/shop/refunds', { json: {} });
  assert.equal((await gateway.getApproval(otherPathId)).status, 'pending');
  assert.deepEqual(
    (await listPermissions()).map((standing) => standing.uses_left),
    [4],
  );

  const overLimit = await gateway.decide(otherPathId, 'approve', gateway.keys.bob, { standing: { uses: 6, seconds: 1 } });
  assert.deepEqual([overLimit.status, overLimit.json.code], [422, 'standing_not_offered']);
});

test('a standing permission ends when it is revoked', async (t) => {
  const { gateway, listPermissions, getOrderStatus } = await startWithStanding(t, { uses: 5, seconds: 600 });
  const [{ standing_id: id }] = await listPermissions(gateway.keys.alice);
  assert.deepEqual(await listPermissions(gateway.keys.dave), []);
  const revokeWithKey = async (key) => (await gateway.requestApi('DELETE', `/approvals/standing/${id}`, { key })).status;
  assert.deepEqual([await revokeWithKey(gateway.keys.dave), await revokeWithKey(gateway.keys.auditor)], [404, 403]);
  assert.equal(await revokeWithKey(gateway.keys.carol), 200);
  assert.equal(await getOrderStatus({ item: 1 }), 'pending');
});

test('a standing permission ends when it expires', async (t) => {
  const { listPermissions, getOrderStatus } = await startWithStanding(t, { uses: 5, seconds: 1 });
  await sleep(1050);
  assert.equal(await getOrderStatus({ item: 1 }), 'pending');
  assert.deepEqual(await listPermissions(), []);
});

test('a standing permission lapses when its rule changes, even if the change is reverted', async (t) => {
  const { gateway, originId, listPermissions, getOrderStatus } = await startWithStanding(t, { uses: 5, seconds: 600 });
  await gateway.changePolicy(buildShopPolicy({ rule, denied_operations: [{ path: '/admin' }] }));
  assert.equal((await gateway.holdOrder({ item: 1 })).status, 200);
  await gateway.changePolicy(buildShopPolicy({ rule: { ...rule, timeout_s: 60 } }));
  assert.equal(await getOrderStatus({ item: 2 }), 'pending');
  await gateway.changePolicy(buildShopPolicy({ rule }));
  assert.equal(await getOrderStatus({ item: 3 }), 'pending');
  assert.deepEqual(await listPermissions(), []);
  assert.equal((await gateway.getTimeline(originId)).at(-1).type, 'standing_lapsed');
});
