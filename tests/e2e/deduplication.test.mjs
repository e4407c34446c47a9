import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { waitUntil } from './support/index.mjs';
import { buildShopPolicy, buildUngatedPolicy, startShop } from './support/shop.mjs';

// Replay durations are tested with a simulated clock in tests/approval.

const rule = { required_for: { methods: ['POST', 'PATCH'] } };
const { gateway, upstream } = await startShop({ after }, { policy: buildShopPolicy({ rule }) });
upstream.handler = ({ text }) => ({ status: JSON.parse(text || '{}').status, json: { call: upstream.calls.length } });

const countSends = (item) => upstream.calls.filter((call) => call.text.includes(`"${item}"`)).length;
const withIdempotencyKey = (key) => ({ headers: { 'idempotency-key': key } });
const getRepeatedId = async (id) => (await gateway.getApproval(id)).repeats;
const waitForParked = (item, count) =>
  waitUntil(async () => {
    const matches = (await gateway.listApprovals(undefined, 'status=pending')).filter(({ body }) => body.item === item);
    return matches.length === count && matches;
  });

test('deduplication ignores trace headers, the reason and JSON formatting, and nothing else', async () => {
  const id = await gateway.parkOrder({ item: 'same', n: 1 });
  const headers = {
    'content-type': 'application/json',
    traceparent: '00-1-2-01',
    'x-stainless-retry-count': '2',
    'holdpoint-reason': 'again',
    'holdpoint-run': 'r2',
  };
  assert.equal(await gateway.parkCall('POST', '/shop/orders', { body: '{"n": 1, "item": "same"}', headers }), id);

  const json = { item: 'same', n: 1 };
  const distinctIds = [
    await gateway.parkOrder({ item: 'same', n: 2 }),
    await gateway.parkOrder(json, { headers: { 'x-account': 'other' } }),
    await gateway.parkOrder(json, { key: gateway.keys.otherAgent }),
    await gateway.parkCall('POST', '/shop/orders?x=1', { json }),
    await gateway.parkOrder(json, { headers: { 'holdpoint-call': 'c1' } }),
    await gateway.parkOrder(json, { headers: { 'holdpoint-call': 'c2' } }),
    await gateway.parkOrder(json, { headers: { 'holdpoint-run': 'holdpoint-eval-1' } }),
    await gateway.parkOrder(json, { headers: { 'holdpoint-run': 'holdpoint-eval-2' } }),
  ];
  assert.equal(new Set([id, ...distinctIds]).size, 9);
});

test('a result is delivered once, then an identical call creates a new approval with `repeats`', async () => {
  for (let round = 0; round < 10; round++) {
    const json = { item: 'once', round };
    const id = await gateway.completeOrder(json);
    assert.equal((await gateway.postOrder(json)).approvalId, id);
    assert.equal(await getRepeatedId(await gateway.parkOrder(json)), id);
  }
  assert.equal(countSends('once'), 10);
});

test('a response during the hold, or from /result, counts as delivered', async () => {
  const response = gateway.holdOrder({ item: 'held' });
  const [{ approval_id: id }] = await waitForParked('held', 1);
  await gateway.approve(id);
  assert.equal((await response).status, 200);
  assert.equal(await getRepeatedId(await gateway.parkOrder({ item: 'held' })), id);

  const fetched = await gateway.completeOrder({ item: 'fetched' });
  const fetchResult = () => gateway.sendCall('GET', `/_holdpoint/approvals/${fetched}/result`);
  assert.equal((await fetchResult()).text, (await fetchResult()).text);
  assert.equal(await getRepeatedId(await gateway.parkOrder({ item: 'fetched' })), fetched);
  const approverResponse = await gateway.requestApi('GET', `/approvals/${fetched}/result`, { key: gateway.keys.alice });
  assert.deepEqual([approverResponse.status, approverResponse.json.code], [403, 'not_the_caller']);
});

test('a result is not delivered to a disconnected caller, and a retry with a new key joins the approval', async () => {
  const controller = new AbortController();
  const abortedCall = gateway.holdOrder({ item: 'gone' }, { ...withIdempotencyKey('gone-1'), signal: controller.signal });
  const [{ approval_id: id }] = await waitForParked('gone', 1);
  controller.abort();
  await assert.rejects(abortedCall);
  await waitUntil(() => gateway.readCallLog().some((line) => Object.values(line).includes(id)));
  assert.equal(await gateway.parkOrder({ item: 'gone' }, withIdempotencyKey('gone-2')), id);
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
  assert.equal((await gateway.postOrder({ item: 'gone' }, withIdempotencyKey('gone-3'))).approvalId, id);
  assert.equal((await gateway.postOrder({ item: 'gone' }, withIdempotencyKey('gone-3'))).status, 200);
  // The first key was sent, and the second was not.
  assert.equal((await gateway.postOrder({ item: 'gone' }, withIdempotencyKey('gone-1'))).code, 'duplicate_call');
  assert.equal(await getRepeatedId(await gateway.parkOrder({ item: 'gone' }, withIdempotencyKey('gone-2'))), id);
  assert.equal(countSends('gone'), 1);
});

test('of several held calls, only the newest gets the response of their one send', async () => {
  const responses = [];
  for (const options of [withIdempotencyKey('two-1'), {}, withIdempotencyKey('two-3')]) {
    responses.push(gateway.holdOrder({ item: 'two' }, options));
    await waitUntil(async () => (await waitForParked('two', 1))[0].request_count === responses.length);
  }
  const [{ approval_id: id }] = await waitForParked('two', 1);
  assert.match((await gateway.postOrder({ item: 'two' })).json.message, /joined the approval of an earlier identical call/);
  await gateway.approve(id);
  assert.deepEqual(
    (await Promise.all(responses)).map(({ status, code, approvalId }) => [status, code, approvalId]),
    [[403, 'duplicate_call', id], [403, 'duplicate_call', id], [200, undefined, id]],
  );
  assert.equal(countSends('two'), 1);
});

test('two keys that joined one approval get one success between them', async () => {
  const id = await gateway.parkOrder({ item: 'pair' }, withIdempotencyKey('pair-1'));
  assert.equal(await gateway.completeOrder({ item: 'pair' }, withIdempotencyKey('pair-2')), id);
  const keys = ['pair-1', 'pair-2', 'pair-1', 'pair-2'];
  const responses = await Promise.all(keys.map((key) => gateway.postOrder({ item: 'pair' }, withIdempotencyKey(key))));
  assert.equal(new Set(keys.filter((key, index) => responses[index].status === 200)).size, 1);
  assert.equal(countSends('pair'), 1);
});

test('a rejection and a retryable status are replayed after delivery', async () => {
  const rejected = await gateway.parkOrder({ item: 'no' });
  await gateway.reject(rejected);
  const failing = await gateway.completeOrder({ item: 'busy', status: 503 });
  for (let n = 0; n < 3; n++) {
    const [rejectedResponse, failedResponse] = [
      await gateway.postOrder({ item: 'no' }),
      await gateway.postOrder({ item: 'busy', status: 503 }),
    ];
    assert.deepEqual(
      [rejectedResponse.code, rejectedResponse.approvalId, failedResponse.status, failedResponse.approvalId],
      ['approval_rejected', rejected, 503, failing],
    );
  }
  assert.equal(countSends('busy'), 1);
});

test('an idempotency key or call id keeps its result, and is refused for a different call', async () => {
  for (const name of ['idempotency-key', 'holdpoint-call']) {
    const options = { headers: { [name]: 'named' } };
    const id = await gateway.completeOrder({ item: name }, options);
    for (let n = 0; n < 3; n++) {
      const response = await gateway.postOrder({ item: name }, options);
      assert.deepEqual([response.status, response.approvalId], [200, id]);
    }
    const reused = await gateway.postOrder({ item: 'different' }, options);
    assert.deepEqual([reused.status, reused.code], [422, 'idempotency_key_reused']);
    await gateway.parkOrder({ item: name }, { ...options, key: gateway.keys.otherAgent });
    assert.equal(countSends(name), 1);
  }
  assert.equal((await gateway.postOrder({ item: 'idempotency-key' }, withIdempotencyKey('"named"'))).status, 200);
  await gateway.parkCall('POST', '/shop/second-step', { json: {}, headers: { 'holdpoint-call': 'named' } });
});

test('Holdpoint-Approval never parks a call, and matches only the original call', async () => {
  const id = await gateway.completeOrder({ item: 'mine' });
  const headers = { 'holdpoint-approval': id };
  for (let n = 0; n < 2; n++) assert.equal((await gateway.postOrder({ item: 'mine' }, { headers })).status, 200);
  const mismatches = [
    await gateway.postOrder({ item: 'not mine' }, { headers }),
    await gateway.postOrder({ item: 'mine' }, { headers, key: gateway.keys.otherAgent }),
    await gateway.postOrder({ item: 'mine' }, { headers: { 'holdpoint-approval': 'none' } }),
    await gateway.sendCall('DELETE', '/shop/orders', { headers }),
  ];
  assert.deepEqual(
    mismatches.map((response) => response.code),
    Array(4).fill('approval_mismatch'),
  );
  assert.equal(countSends('mine'), 1);
});

test('a later write to the path invalidates a replay, whether it was allowed or approved', async () => {
  const parkPatch = (item) => gateway.parkCall('PATCH', '/shop/settings', { json: { item } });
  const completePatch = async (item) => {
    const id = await parkPatch(item);
    await gateway.approve(id);
    return (await gateway.waitForStatus(id, 'sent')).approval_id;
  };
  const first = await completePatch('on');
  await gateway.restart();
  await gateway.sendCall('PUT', '/shop/settings', { json: {}, key: gateway.keys.otherAgent });
  assert.equal(await getRepeatedId(await parkPatch('on')), first);

  const second = await completePatch('low');
  const third = await completePatch('high');
  await gateway.sendCall('PUT', '/shop/elsewhere', { json: {} });
  assert.equal(await getRepeatedId(await parkPatch('low')), second);
  assert.equal((await gateway.sendCall('PATCH', '/shop/settings', { json: { item: 'high' } })).approvalId, third);
});

test('a truncated response, or one over 8 MiB, has a `problem`, and a held caller gets the large one', async (t) => {
  const shop = await startShop(t);
  shop.upstream.handler = ({ text }, res) => {
    if (text.includes('large')) return { body: Buffer.alloc((8 << 20) + 1, 'x') };
    res.writeHead(201, { 'content-length': 100 }).write('part', () => res.destroy());
  };
  for (const [json, status, problem] of [
    ['large', 200, /storage limit of 8 MiB/],
    ['cut', 201, /before its response was complete/],
  ]) {
    const approval = await shop.gateway.getApproval(await shop.gateway.completeOrder(json));
    assert.equal(approval.upstream_status, status);
    assert.match(approval.problem, problem);
    const response = await shop.gateway.postOrder(json);
    assert.equal(response.code, 'reply_unavailable');
    assert.match(response.json.message, problem);
  }
  const held = shop.gateway.holdOrder('large and held');
  await shop.gateway.approve((await shop.gateway.waitForPending()).approval_id);
  assert.deepEqual([(await held).status, (await held).text.length], [200, (8 << 20) + 1]);
});

test('a repeat is still deduplicated after the policy stops gating the call', async (t) => {
  const shop = await startShop(t);
  const { postOrder, parkOrder, completeOrder } = shop.gateway;
  const sent = await completeOrder('sent');
  const keyedId = await completeOrder('named', withIdempotencyKey('k'));
  await shop.gateway.reject(await parkOrder('rejected'));
  const pendingId = await parkOrder('open');
  await shop.gateway.changePolicy(buildUngatedPolicy());
  await shop.gateway.waitForStatus(pendingId, 'voided');

  assert.equal((await postOrder('rejected')).code, 'approval_rejected');
  await shop.gateway.restart();
  assert.equal((await postOrder('rejected')).code, 'approval_rejected');
  assert.equal((await postOrder('open')).code, 'approval_stale');
  assert.equal((await postOrder('sent')).approvalId, sent);
  for (let n = 0; n < 2; n++) assert.equal((await postOrder('named', withIdempotencyKey('k'))).approvalId, keyedId);
  assert.equal(shop.upstream.calls.length, 2);

  for (const json of ['sent', 'new']) assert.equal((await postOrder(json)).approvalId, undefined);
  assert.deepEqual(
    shop.upstream.calls.slice(2).map((call) => call.text),
    ['"sent"', '"new"'],
  );
});
