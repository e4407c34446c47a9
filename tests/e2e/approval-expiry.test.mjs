import assert from 'node:assert/strict';
import { test } from 'node:test';

import { buildShopPolicy, startShop } from './support/shop.mjs';

// In a separate file so that other files run during the wait: the minimum `timeout_s` is 30.
test('an expired call is never sent, and its held caller gets approval_expired', async (t) => {
  const { gateway, upstream } = await startShop(t, { policy: buildShopPolicy({ rule: { timeout_s: 30 } }) });
  const id = await gateway.parkOrder({ item: 1 });
  await gateway.restart();
  const response = await gateway.holdOrder({ item: 1 }, { headers: { prefer: 'wait=60' } });
  assert.deepEqual([response.status, response.code, response.approvalId], [403, 'approval_expired', id]);

  const lateDecision = await gateway.decide(id, 'approve');
  assert.deepEqual([lateDecision.status, lateDecision.json.code], [410, 'approval_expired']);
  assert.equal((await gateway.getApproval(await gateway.parkOrder({ item: 1 }))).repeats, id);
  assert.equal(upstream.calls.length, 0);
});
