import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startUpstream } from './support/index.mjs';
import { startPostgres } from './support/postgres.mjs';
import { buildShopPolicy, buildUngatedPolicy, startShop } from './support/shop.mjs';

test('a change of approvers, revision or access voids an approval, and reverting it does not restore it', async (t) => {
  const { gateway, upstream } = await startShop(t);
  const edits = [
    buildShopPolicy({ rule: { approvers: ['requester', 'role:ops'] } }),
    buildShopPolicy({ rule: { decide_with: 'relayed', relayers: ['support-bot'] } }),
    buildShopPolicy({ revision: '2' }),
    buildShopPolicy({ denied_operations: [{ path: '/orders' }] }),
    buildUngatedPolicy(),
    { apis: { other: buildShopPolicy().apis.shop } },
  ];
  for (const [item, edit] of edits.entries()) {
    const held = gateway.holdOrder({ item });
    const { approval_id: id } = await gateway.waitForPending();
    await gateway.changePolicy(edit);
    const response = await held;
    assert.deepEqual([response.code, response.json.approval.status], ['approval_stale', 'voided'], `edit ${item}`);
    await gateway.changePolicy(buildShopPolicy());
    assert.equal((await gateway.decide(id, 'approve')).json.code, 'approval_stale');
  }
  assert.equal(upstream.calls.length, 0);
});

test('an unrelated policy edit keeps an approval valid', async (t) => {
  const { gateway } = await startShop(t);
  const id = await gateway.parkOrder({ item: 1 });
  const precedingRule = { required_for: { methods: ['DELETE'] }, approvers: ['role:ops'] };
  const equivalentRule = { required_for: { methods: ['POST', 'PUT'] }, approvers: ['requester'], timeout_s: 60 };
  await gateway.changePolicy(buildShopPolicy({ approval: [precedingRule, equivalentRule], denied_operations: [{ path: '/admin' }] }));
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
});

test('a call approved for one upstream is not sent to another', async (t) => {
  const { gateway, upstream } = await startShop(t);
  const other = await startUpstream(t);
  const id = await gateway.parkOrder({ item: 1 });
  gateway.env.SHOP_URL = other.url;
  await gateway.restart();
  assert.equal((await gateway.decide(id, 'approve')).json.code, 'approval_stale');
  assert.deepEqual([upstream.calls.length, other.calls.length], [0, 0]);
});

test('a policy change voids an approved call that is not yet sent', async (t) => {
  const limits = { rate_per_minute: 1 };
  const { gateway, upstream } = await startShop(t, { policy: buildShopPolicy({ limits }) });
  await gateway.completeOrder({ item: 1 });
  const id = await gateway.parkOrder({ item: 2 });
  assert.equal((await gateway.approve(id)).status, 'approved');
  await gateway.changePolicy(buildShopPolicy({ revision: '2' }));
  await gateway.waitForStatus(id, 'voided');
  assert.equal(upstream.calls.length, 1);
});

test('in a rolling policy change, the most recently loaded policy determines what is sent or voided', async (t) => {
  const ledger = await (await startPostgres(t)).createLedger();
  const { gateway: older, upstream } = await startShop(t, { ledger });
  const { gateway: newer } = await startShop(t, { ledger, upstream });

  const held = older.holdOrder('kept');
  const { approval_id: kept } = await newer.waitForPending();
  await newer.changePolicy(buildShopPolicy({ denied_operations: [{ path: '/admin' }] }));
  await older.approve(kept);
  assert.equal((await held).status, 200);

  const before = await older.parkOrder('before');
  await newer.changePolicy(buildShopPolicy({ revision: '2' }));
  await older.waitForStatus(before, 'voided');
  assert.equal((await older.holdOrder('behind')).code, 'approval_stale');
  const current = await newer.parkOrder('current');
  await older.approve(current);
  await older.waitForStatus(current, 'sent');

  // A replica whose policy no longer gates the call must still deduplicate against the other replica's approvals.
  await newer.reject(await newer.parkOrder('rejected'));
  await older.changePolicy(buildUngatedPolicy());
  assert.equal((await older.postOrder('rejected')).code, 'approval_rejected');
  assert.deepEqual(
    upstream.calls.map((call) => call.text),
    ['"kept"', '"current"'],
  );

  // When the replica with the newest policy stops, the remaining policy becomes current again.
  await older.stop();
  await newer.completeOrder('after');
});
