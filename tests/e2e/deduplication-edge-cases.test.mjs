import assert from 'node:assert/strict';
import { test } from 'node:test';

import { waitUntil } from './support/index.mjs';
import { buildShopPolicy, buildUngatedPolicy, startShop } from './support/shop.mjs';

const buildPutGatingPolicy = () => buildShopPolicy({ rule: { required_for: { methods: ['PUT'] } } });

// An allowed call is looked up in the ledger only if its path may have an approval, or during the ledger scan after a
// policy edit. The second iteration restarts the gateway so that both cases are covered.
async function assertStaysRejected(gateway, upstream, sendRepeat) {
  for (const prepare of [() => gateway.listApprovals(), () => gateway.restart()]) {
    await prepare();
    for (let i = 0; i < 5; i++) assert.equal((await sendRepeat()).code, 'approval_rejected');
  }
  assert.equal(upstream.calls.length, 0);
}

for (const target of ['/shop', '/shop?dry=0', '/shop/', '/shop/a%20b']) {
  test(`a rejected POST ${target} stays rejected once the policy stops gating it`, async (t) => {
    const { gateway, upstream } = await startShop(t);
    await gateway.reject(await gateway.parkCall('POST', target, { json: 1 }));
    await gateway.changePolicy(buildUngatedPolicy());
    await assertStaysRejected(gateway, upstream, () => gateway.sendCall('POST', target, { json: 1 }));
  });
}

test('a header added by the policy does not affect deduplication', async (t) => {
  const { gateway, upstream } = await startShop(t);
  const requesterHeader = { requester_header: 'X-On-Behalf-Of' };
  await gateway.reject(await gateway.parkOrder('rejected'));
  const pendingId = await gateway.parkOrder('open');
  await gateway.changePolicy(buildShopPolicy(requesterHeader));
  assert.equal(await gateway.parkOrder('open'), pendingId);
  await gateway.changePolicy(buildShopPolicy({ ...requesterHeader, approval: undefined }));
  await assertStaysRejected(gateway, upstream, () => gateway.postOrder('rejected'));
});

test("a write that completes before an earlier write's response invalidates that replay", async (t) => {
  const { gateway, upstream } = await startShop(t, { policy: buildPutGatingPolicy() });
  const parkPut = (json) => gateway.parkCall('PUT', '/shop/flag', { json });
  const [onId, offId] = [await parkPut('on'), await parkPut('off')];
  let delayedResponse;
  upstream.handler = (call, res) => (call.text === '"on"' ? void (delayedResponse = res) : { json: 'off' });
  await gateway.approve(onId);
  await waitUntil(() => delayedResponse, 'the first write');
  await gateway.approve(offId);
  await gateway.waitForStatus(offId, 'sent');
  delayedResponse.end('on');
  await gateway.waitForStatus(onId, 'sent');
  assert.equal((await gateway.getApproval(await parkPut('on'))).repeats, onId);
});

test('a write invalidates a replay regardless of percent-encoding in its path', async (t) => {
  const { gateway } = await startShop(t, { policy: buildPutGatingPolicy() });
  const parkPut = () => gateway.parkCall('PUT', '/shop/users/a@b', { json: 1 });
  const first = await parkPut();
  await gateway.approve(first);
  await gateway.waitForStatus(first, 'sent');
  assert.equal((await gateway.sendCall('DELETE', '/shop/users/a%40b')).status, 200);
  assert.notEqual(await parkPut(), first);
});

test('an identical call with a new call id references the earlier approval in `repeats`', async (t) => {
  const { gateway, upstream } = await startShop(t);
  upstream.handler = (call, res) => void res.destroy();
  const parkWithCallId = (id) => gateway.parkOrder({ amount: 5 }, { headers: { 'holdpoint-call': id } });
  const first = await parkWithCallId('call_1');
  await gateway.approve(first);
  await gateway.waitForStatus(first, 'unknown');
  assert.equal((await gateway.getApproval(await parkWithCallId('call_2'))).repeats, first);
});
