import assert from 'node:assert/strict';
import { test } from 'node:test';

import { reservePort, startUpstream, waitUntil } from './support/index.mjs';
import { buildShopPolicy, startShop } from './support/shop.mjs';

const closeConnection = (call, res) => void res.destroy();
const idempotentPolicy = buildShopPolicy({ idempotency_header: 'Idempotency-Key' });

test('a call without a response becomes unknown, is not resent, and can be resolved by a person', async (t) => {
  const { gateway, upstream } = await startShop(t, { upstream: await startUpstream(t, closeConnection) });
  const postResolution = (id, outcome, key = gateway.keys.alice) =>
    gateway.requestApi('POST', `/approvals/${id}/resolution`, { key, json: { outcome, comment: 'Checked' } });

  for (const [outcome, code] of [
    ['sent', 'reply_unavailable'],
    ['failed', 'upstream_failed'],
  ]) {
    const held = gateway.holdOrder(outcome);
    const { approval_id: id } = await gateway.waitForPending();
    assert.equal((await postResolution(id, outcome)).json.code, 'approval_not_unknown');
    await gateway.approve(id);
    for (const response of [await held, await gateway.postOrder(outcome), await gateway.postOrder(outcome)]) {
      assert.deepEqual([response.status, response.code, response.approvalId], [502, 'outcome_unknown', id]);
    }
    const listed = await gateway.listApprovals(undefined, 'status=unknown');
    assert.deepEqual(
      listed.map((approval) => approval.approval_id),
      [id],
    );
    assert.equal((await postResolution(id, outcome, gateway.keys.agent)).status, 403);
    assert.equal((await postResolution(id, outcome)).json.status, outcome);
    assert.equal((await gateway.postOrder(outcome)).code, code);
  }
  assert.equal(upstream.calls.length, 2);
});

test('SIGKILL during a send leaves the approval unknown', async (t) => {
  const { gateway, upstream } = await startShop(t, { upstream: await startUpstream(t, () => {}) });
  const id = await gateway.parkOrder({ item: 1 });
  await gateway.approve(id);
  await upstream.waitForCall(1);
  assert.equal((await gateway.getApproval(id)).status, 'sending');
  assert.equal((await gateway.sendCall('DELETE', `/_holdpoint/approvals/${id}`)).status, 409);
  await gateway.restart();
  assert.equal((await gateway.waitForStatus(id, 'unknown')).resending, false);
  assert.equal(upstream.calls.length, 1);
});

test('with idempotency_header, the identical request is resent until a definitive response', async (t) => {
  const { gateway, upstream } = await startShop(t, { policy: idempotentPolicy });
  const handlers = [closeConnection, () => ({ status: 409 }), () => ({ status: 201, json: 'made' })];
  upstream.handler = (call, res) => handlers[upstream.calls.length - 1](call, res);
  const held = gateway.holdOrder({ item: 1 });
  const { approval_id: id } = await gateway.waitForPending();
  await gateway.approve(id);
  assert.deepEqual([(await held).status, (await held).json], [201, 'made']);
  assert.deepEqual(
    upstream.calls.map((call) => [call.headers['idempotency-key'], call.text]),
    Array(3).fill([id, '{"item":1}']),
  );
});

test("a resend after SIGKILL carries the same key, derived from the caller's", async (t) => {
  const { gateway, upstream } = await startShop(t, { policy: idempotentPolicy });
  upstream.handler = () => (upstream.calls.length > 1 ? { json: 'made' } : undefined);
  const id = await gateway.parkOrder({ item: 1 }, { headers: { 'idempotency-key': 'mine' } });
  await gateway.approve(id);
  await upstream.waitForCall(1);
  await gateway.restart();
  await gateway.waitForStatus(id, 'sent');
  const [firstKey, secondKey] = upstream.calls.map((call) => call.headers['idempotency-key']);
  assert.notEqual(firstKey, id);
  assert.equal(secondKey, firstKey);
});

test('resending stops when idempotency_header is removed from the policy', async (t) => {
  const { gateway } = await startShop(t, { policy: idempotentPolicy, upstream: await startUpstream(t, closeConnection) });
  const id = await gateway.parkOrder({ item: 1 });
  await gateway.approve(id);
  assert.equal((await gateway.waitForStatus(id, 'unknown')).resending, true);
  await gateway.changePolicy(buildShopPolicy());
  await waitUntil(async () => !(await gateway.getApproval(id)).resending);
  assert.equal((await gateway.getApproval(id)).status, 'unknown');
});

test('a call to an unreachable upstream stays approved, and is sent when the upstream recovers', async (t) => {
  const port = await reservePort();
  const { gateway } = await startShop(t, { upstream: { url: `http://127.0.0.1:${port}` } });
  const id = await gateway.parkOrder({ item: 1 });
  await gateway.approve(id);
  await waitUntil(async () => (await gateway.getApproval(id)).problem);
  const pendingResponse = await gateway.postOrder({ item: 1 });
  assert.deepEqual([pendingResponse.code, pendingResponse.json.approval.status], ['approval_pending', 'approved']);
  await gateway.restart();
  const upstream = await startUpstream(t, undefined, { port });
  await gateway.waitForStatus(id, 'sent');
  assert.equal(upstream.calls.length, 1);
});
