import assert from 'node:assert/strict';
import { test } from 'node:test';

import { buildShopPolicy, startShop } from './support/shop.mjs';

const runConcurrently = (count, task) => Promise.all(Array.from({ length: count }, (_, n) => task(n)));

test('a parked call survives SIGKILL and is sent once unchanged, and a repeat gets the response', async (t) => {
  const { gateway, upstream } = await startShop(t);
  const body = '{ "b": 1,\n"a": 9007199254740993 }';
  const call = { body, headers: { 'content-type': 'application/json', 'x-note': '1' } };
  const pendingResponse = await gateway.sendCall('POST', '/shop/orders?dry=%31', call);
  assert.deepEqual([pendingResponse.status, pendingResponse.reason, pendingResponse.code], [403, 'Approval Pending', 'approval_pending']);
  assert.equal(pendingResponse.json.approval.approval_id, pendingResponse.approvalId);

  await gateway.restart();
  assert.equal(upstream.calls.length, 0);
  await gateway.approve(pendingResponse.approvalId);
  await gateway.waitForStatus(pendingResponse.approvalId, 'sent');
  await gateway.restart();

  const repeat = await gateway.sendCall('POST', '/shop/orders?dry=%31', call);
  assert.deepEqual([repeat.status, repeat.json], [200, { ok: true, call: 1 }]);
  assert.equal(repeat.headers['holdpoint-replayed'], 'true');
  assert.match(repeat.headers.age, /^\d+$/);
  assert.deepEqual(
    upstream.calls.map(({ url, text, headers }) => [url, text, headers['x-note'], headers.authorization]),
    [['/orders?dry=%31', body, '1', 'Bearer sk_shop_0123456789']],
  );
  const events = await gateway.getTimeline(pendingResponse.approvalId);
  assert.deepEqual(
    events.map((event) => event.type),
    ['parked', 'approved', 'sending', 'sent'],
  );
});

test('twenty concurrent identical calls create one approval', async (t) => {
  const { gateway, upstream } = await startShop(t);
  const ids = await runConcurrently(20, () => gateway.parkOrder({ item: 1 }));
  assert.equal(new Set(ids).size, 1);
  assert.equal((await gateway.listApprovals()).length, 1);
  await gateway.approve(ids[0]);
  await gateway.waitForStatus(ids[0], 'sent');
  assert.equal(upstream.calls.length, 1);
});

test('exactly one of twelve concurrent decisions succeeds', async (t) => {
  const { gateway, upstream } = await startShop(t);
  const id = await gateway.parkOrder({ item: 1 });
  const { grant } = await gateway.getApproval(id);
  const getDecision = (n) => (n % 2 ? 'reject' : 'approve');
  const responses = await runConcurrently(12, (n) =>
    gateway.requestApi('POST', `/approvals/${id}`, { key: gateway.keys.alice, json: { decision: getDecision(n), grant } }),
  );
  const winningDecision = getDecision(responses.findIndex((response) => response.status === 200));
  const conflicts = responses.filter((response) => response.status !== 200);
  assert.deepEqual(
    conflicts.map(({ json }) => [json.code, json.decision]),
    Array(11).fill(['grant_consumed', winningDecision]),
  );
  const { decisions } = await gateway.waitForStatus(id, winningDecision === 'approve' ? 'sent' : 'rejected');
  assert.equal(decisions.length, 1);
  assert.equal(upstream.calls.length, winningDecision === 'approve' ? 1 : 0);
});

test('a held caller gets the response, rejection or withdrawal, and only the approved call is sent', async (t) => {
  const { gateway, upstream } = await startShop(t);
  const holdAndDecide = async (item, decide) => {
    const response = gateway.holdOrder({ item });
    await decide((await gateway.waitForPending()).approval_id);
    return response;
  };
  const rejected = await holdAndDecide(1, (id) => gateway.reject(id, undefined, { comment: 'Too dear' }));
  assert.equal(rejected.code, 'approval_rejected');
  assert.match(rejected.json.message, /Too dear/);
  const withdrawn = await holdAndDecide(2, (id) => gateway.sendCall('DELETE', `/_holdpoint/approvals/${id}`));
  assert.deepEqual([withdrawn.code, withdrawn.json.approval.status], ['approval_stale', 'withdrawn']);

  await gateway.restart();
  const sent = await holdAndDecide(3, (id) => gateway.approve(id));
  assert.deepEqual([sent.status, sent.headers['holdpoint-replayed']], [200, undefined]);
  assert.deepEqual(
    upstream.calls.map((call) => call.text),
    ['{"item":3}'],
  );
});

test('each refused decision has its status and code, and is audited', async (t) => {
  const buildRule = (path, overrides) => ({ required_for: { operations: [{ path }] }, ...overrides });
  const approval = [buildRule('/orders', { approvers: ['requester'] }), buildRule('/refunds', { approvers: ['role:ops'], quorum: 2 })];
  const { gateway, upstream } = await startShop(t, { policy: buildShopPolicy({ approval }) });
  const { alice, bob, dave, agent, auditor } = gateway.keys;
  const [pendingId, withdrawnId, rejectedId] = await runConcurrently(3, (item) => gateway.parkOrder({ item }));
  const refund = await gateway.parkCall('POST', '/shop/refunds', { json: {} });
  await gateway.sendCall('DELETE', `/_holdpoint/approvals/${withdrawnId}`);
  await gateway.reject(rejectedId);
  await gateway.approve(refund, bob);
  const getGrant = async (id) => (await gateway.getApproval(id, id === refund ? bob : alice)).grant;

  const cases = [
    [pendingId, undefined, {}, 401, 'unauthenticated'],
    [pendingId, dave, {}, 404, 'approval_not_found'],
    [refund, alice, {}, 403, 'not_an_approver'],
    [refund, agent, {}, 403, 'not_an_approver'],
    [pendingId, auditor, {}, 403, 'not_an_approver'],
    [pendingId, agent, {}, 403, 'approval_direct_only'],
    [pendingId, alice, { grant: undefined }, 403, 'grant_invalid'],
    [pendingId, alice, { grant: 7 }, 403, 'grant_invalid'],
    [pendingId, alice, { grant: await getGrant(rejectedId) }, 403, 'grant_invalid'],
    [pendingId, alice, { digest: '0'.repeat(64) }, 409, 'approval_digest_mismatch'],
    [withdrawnId, alice, {}, 409, 'approval_stale'],
    [rejectedId, alice, {}, 409, 'grant_consumed'],
    [refund, bob, {}, 409, 'already_voted'],
  ];
  const invalidGrantBodies = new Set();
  for (const [id, key, fields, status, code] of cases) {
    const json = { decision: 'approve', grant: await getGrant(id), ...fields };
    const response = await gateway.requestApi('POST', `/approvals/${id}`, { key, json });
    assert.deepEqual([response.status, response.json.code], [status, code]);
    if (code === 'grant_invalid') invalidGrantBodies.add(response.text);
  }
  assert.equal(invalidGrantBodies.size, 1);
  assert.equal((await gateway.getApproval(pendingId, agent)).grant, null);
  assert.equal((await gateway.getApproval(pendingId)).status, 'pending');
  assert.equal(upstream.calls.length, 0);
  const lastEvent = (await gateway.getTimeline(rejectedId)).at(-1);
  assert.deepEqual([lastEvent.type, lastEvent.detail.who, lastEvent.detail.code], ['decision_refused', 'alice', 'grant_consumed']);
});

test('a quorum requires distinct approvers, and one rejection is final', async (t) => {
  const policy = buildShopPolicy({ rule: { approvers: ['role:ops', 'role:finance'], quorum: 2 } });
  const { gateway, upstream } = await startShop(t, { policy });
  const [first, second] = await runConcurrently(2, (item) => gateway.parkOrder({ item }));
  assert.equal((await gateway.approve(first, gateway.keys.carol)).status, 'pending');
  assert.equal((await gateway.approve(second, gateway.keys.carol)).status, 'pending');
  assert.match((await gateway.postOrder({ item: 0 })).json.message, /2 different people \(1 so far\)/);
  assert.equal((await gateway.reject(second, gateway.keys.bob)).status, 'rejected');
  assert.equal((await gateway.decide(second, 'approve', gateway.keys.dave)).json.code, 'grant_consumed');
  await gateway.approve(first, gateway.keys.dave);
  const { decisions } = await gateway.waitForStatus(first, 'sent');
  assert.deepEqual(
    decisions.map((decision) => decision.who),
    ['carol', 'dave'],
  );
  assert.deepEqual(
    upstream.calls.map((call) => call.text),
    ['{"item":0}'],
  );
});

test('a call with no possible approver, or over pending_per_caller, is not parked', async (t) => {
  const keys = { nightly: { agent: 'nightly-job' } };
  const { gateway } = await startShop(t, { keys, config: { limits: { pending_per_caller: 3 } } });
  const responses = await runConcurrently(8, (item) => gateway.postOrder({ item }));
  assert.deepEqual(responses.map((response) => response.status).sort(), [403, 403, 403, 429, 429, 429, 429, 429]);
  await gateway.restart();
  assert.equal((await gateway.postOrder({ item: 9 })).code, 'too_many_pending');
  const item = responses.findIndex((response) => response.status === 403);
  assert.equal(await gateway.parkOrder({ item }), responses[item].approvalId);
  await gateway.parkOrder({ item: 9 }, { key: gateway.keys.otherAgent });
  await gateway.reject(responses[item].approvalId);
  await gateway.parkOrder({ item: 9 });

  const withoutRequester = await gateway.postOrder({ item: 10 }, { key: gateway.keys.nightly });
  assert.deepEqual([withoutRequester.status, withoutRequester.code], [403, 'no_approver']);
});

test("withdrawing a run withdraws only the caller's open calls in it, and lists those already sent", async (t) => {
  const { gateway } = await startShop(t);
  const headers = { 'holdpoint-run': 'r1' };
  const sent = await gateway.completeOrder({ item: 1 }, { headers });
  const pendingId = await gateway.parkOrder({ item: 2 }, { headers });
  const outsideRunId = await gateway.parkOrder({ item: 3 });
  const otherCallerId = await gateway.parkOrder({ item: 4 }, { headers, key: gateway.keys.otherAgent });
  const response = await gateway.sendCall('DELETE', '/_holdpoint/approvals?run=r1');
  assert.deepEqual(response.json, { withdrawn: [pendingId], too_late: [sent] });
  assert.equal((await gateway.getApproval(outsideRunId)).status, 'pending');
  assert.equal((await gateway.getApproval(otherCallerId, gateway.keys.bob)).status, 'pending');
  assert.equal((await gateway.sendCall('DELETE', `/_holdpoint/approvals/${sent}`)).status, 409);
});
