import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { reservePort, startUpstream, waitUntil } from './support/index.mjs';
import { buildShopPolicy, startShop } from './support/shop.mjs';

const idempotentPolicy = buildShopPolicy({ idempotency_header: 'Idempotency-Key' });
const withIdempotencyKey = (key) => ({ headers: { 'idempotency-key': key } });
const closeConnection = (call, res) => void res.destroy();

/** Each call gets the next handler or response. The last one repeats. */
function respondInOrder(upstream, ...steps) {
  const firstIndex = upstream.calls.length + 1;
  upstream.handler = (call, res) => {
    const step = steps[upstream.calls.length - firstIndex] ?? steps.at(-1);
    return typeof step === 'function' ? step(call, res) : step;
  };
}

test('only a 2xx or a marked replay settles an unknown outcome', async (t) => {
  const { gateway, upstream } = await startShop(t, { policy: idempotentPolicy });
  for (const [status, resending] of [[404, false], [401, true]]) {
    respondInOrder(upstream, closeConnection, { status });
    const id = await gateway.parkOrder(status);
    await gateway.approve(id);
    await waitUntil(async () => (await gateway.getApproval(id)).problem?.includes(`${status} to the resend`));
    const approval = await gateway.getApproval(id);
    assert.deepEqual([approval.status, approval.upstream_status, approval.resending], ['unknown', null, resending]);
    assert.equal((await gateway.postOrder(status)).approvalId, id);
  }
  respondInOrder(upstream, { status: 402, headers: { 'idempotent-replayed': 'true' } });
  await waitUntil(async () => (await gateway.postOrder(401)).status === 402);
});

for (const [name, api] of [['idempotency_header', { idempotency_header: 'Idempotency-Key' }], ['protocol: slack', { protocol: 'slack' }]]) {
  test(`under ${name}, a 429 is sent again after Retry-After`, async (t) => {
    const { gateway, upstream } = await startShop(t, { policy: buildShopPolicy(api) });
    const times = [];
    const respondWith = (response) => () => (times.push(Date.now()), response);
    respondInOrder(upstream, respondWith({ status: 429, headers: { 'retry-after': '1' } }), respondWith({ json: { ok: true } }));
    const held = gateway.holdOrder({ item: 1 });
    await gateway.approve((await gateway.waitForPending()).approval_id);
    assert.deepEqual([(await held).json, times.length], [{ ok: true }, 2]);
    assert.ok(times[1] - times[0] >= 990, `resent after ${times[1] - times[0]} ms`);
  });
}

test('a 429 that cannot be sent again is delivered once, and releases its key', async (t) => {
  const afterExpiry = new Date(Date.now() + 7_200_000).toUTCString();
  for (const [policy, retryAfter] of [[buildShopPolicy(), '1'], [idempotentPolicy, afterExpiry]]) {
    const { gateway, upstream } = await startShop(t, { policy });
    upstream.handler = () => ({ status: 429, headers: { 'retry-after': retryAfter } });
    const id = await gateway.completeOrder({ item: 1 }, withIdempotencyKey('k'));
    assert.equal((await gateway.postOrder({ item: 1 }, withIdempotencyKey('k'))).status, 429);
    await waitUntil(async () => (await gateway.postOrder({ item: 1 }, withIdempotencyKey('k'))).code === 'approval_pending');
    assert.equal((await gateway.waitForPending()).repeats, id);
    assert.equal(upstream.calls.length, 1);
  }
});

test("one caller's idempotency key never equals another's at the upstream", async (t) => {
  const { gateway, upstream } = await startShop(t, { policy: buildShopPolicy({ idempotency_header: 'X-Request-Key' }) });
  for (const name of ['x-request-key', 'idempotency-key']) {
    const sentKeys = [];
    for (const [key, requesterKey] of [[gateway.keys.agent, gateway.keys.alice], [gateway.keys.otherAgent, gateway.keys.bob]]) {
      const options = { key, headers: { [name]: `refund-${name}` } };
      await gateway.sendCall('PUT', '/shop/orders', { json: name, ...options });
      const allowedKey = upstream.calls.at(-1).headers[name];
      assert.match(allowedKey, /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
      const id = await gateway.parkOrder(name, options);
      await gateway.approve(id, requesterKey);
      await gateway.waitForStatus(id, 'sent', requesterKey);
      assert.equal(upstream.calls.at(-1).headers[name], allowedKey, 'allowed and approved calls use the same key');
      sentKeys.push(allowedKey);
    }
    assert.notEqual(sentKeys[0], sentKeys[1]);
  }
});

test('a drain waits beyond drain_s for an approved send', async (t) => {
  const { gateway, upstream } = await startShop(t, { config: { drain_s: 1 } });
  let delayedResponse;
  upstream.handler = (call, res) => void (delayedResponse = res);
  const id = await gateway.parkOrder({ item: 1 });
  await gateway.approve(id);
  await upstream.waitForCall(1);
  const stopped = gateway.stop();
  await sleep(1500);
  delayedResponse.end('"made"');
  await stopped;
  await gateway.start();
  assert.equal((await gateway.getApproval(id)).status, 'sent');
});

test('limits.max_concurrent_sends bounds the unknown outcomes of a crash', async (t) => {
  const { gateway, upstream } = await startShop(t, { policy: buildShopPolicy({ limits: { max_concurrent_sends: 2 } }) });
  upstream.handler = () => {};
  for (let item = 0; item < 6; item++) await gateway.approve(await gateway.parkOrder({ item }));
  await upstream.waitForCall(2);
  upstream.handler = () => ({ json: 'made' });
  await gateway.restart();
  const countWithStatus = async (status) => (await gateway.listApprovals(undefined, `status=${status}`)).length;
  await waitUntil(async () => (await countWithStatus('sent')) === 4);
  assert.deepEqual([await countWithStatus('unknown'), upstream.calls.length], [2, 6]);
});

test('an attempt that writes nothing does not count toward max_calls_per_run', async (t) => {
  const port = await reservePort();
  const policy = buildShopPolicy({ limits: { max_calls_per_run: 1 } });
  const { gateway } = await startShop(t, { policy, upstream: { url: `http://127.0.0.1:${port}` } });
  assert.equal((await gateway.sendCall('GET', '/shop/orders')).status, 502);
  const id = await gateway.parkOrder({ item: 1 });
  await gateway.approve(id);
  await waitUntil(async () => (await gateway.getApproval(id)).problem);
  await startUpstream(t, undefined, { port });
  await gateway.waitForStatus(id, 'sent');
  assert.equal((await gateway.sendCall('GET', '/shop/orders')).code, 'rate_limited');
});

async function restoreBackup(gateway) {
  await gateway.kill();
  for (const suffix of ['-wal', '-shm']) fs.rmSync(gateway.resolvePath(`holdpoint.db${suffix}`));
  fs.renameSync(gateway.resolvePath('copy.db'), gateway.resolvePath('holdpoint.db'));
  await gateway.start();
}

test('after a restore, nothing is sent until a person decides again', async (t) => {
  const port = await reservePort();
  const policy = buildShopPolicy({ rule: { standing: { max_uses: 5, max_s: 600 } } });
  const { gateway } = await startShop(t, { policy, upstream: { url: `http://127.0.0.1:${port}` } });
  const [approved, rejected] = [await gateway.parkOrder('approved'), await gateway.parkOrder('rejected')];
  await gateway.approve(approved, undefined, { standing: { uses: 5, seconds: 600, when: [] } });
  assert.equal((await gateway.runCli(['ledger', 'backup', 'copy.db'])).code, 0);
  const upstream = await startUpstream(t, undefined, { port });
  await gateway.reject(rejected);
  await gateway.waitForStatus(approved, 'sent');

  await restoreBackup(gateway);
  const reopened = await gateway.getApproval(rejected);
  assert.deepEqual([reopened.status, reopened.restored], ['pending', true]);
  assert.match((await gateway.runCli(['approvals', 'show', rejected], { key: gateway.keys.alice })).stdout, /restored from a backup/);
  assert.match((await gateway.waitForStatus(approved, 'unknown')).problem, /restored from a backup/);
  assert.equal((await gateway.getApproval(await gateway.parkOrder('similar'))).status, 'pending', 'the standing permission has ended');
  assert.equal(upstream.calls.length, 1);
});

test('after a restore, a response that may have been delivered goes only to the key that was sent', async (t) => {
  const { gateway, upstream } = await startShop(t);
  const id = await gateway.completeOrder('keyless');
  await gateway.completeOrder('keyed', withIdempotencyKey('a'));
  assert.equal((await gateway.runCli(['ledger', 'backup', 'copy.db'])).code, 0);
  assert.equal((await gateway.postOrder('keyless')).status, 200);

  await restoreBackup(gateway);
  assert.equal((await gateway.postOrder('keyless')).code, 'duplicate_call');
  assert.equal((await gateway.sendCall('GET', `/_holdpoint/approvals/${id}/result`)).status, 200);
  assert.equal((await gateway.postOrder('keyless')).code, 'approval_pending');
  assert.equal((await gateway.postOrder('keyed', withIdempotencyKey('a'))).status, 200);
  assert.equal(upstream.calls.length, 2);
});

test('refused decisions are recorded a bounded number of times for each principal', async (t) => {
  const { gateway } = await startShop(t);
  const id = await gateway.parkOrder({ item: 1 });
  const json = { decision: 'approve', grant: 'guess' };
  const decideAsAgent = () => gateway.sendCall('POST', `/_holdpoint/approvals/${id}`, { json });
  for (const { status } of await Promise.all(Array.from({ length: 60 }, decideAsAgent))) assert.equal(status, 403);
  await gateway.restart();
  await decideAsAgent();
  await gateway.requestApi('POST', `/approvals/${id}`, { key: gateway.keys.alice, json });
  await gateway.reject(id);
  const events = await gateway.getTimeline(id);
  assert.deepEqual(events.map(({ type }) => type), ['parked', ...Array(6).fill('decision_refused'), 'rejected']);
  assert.deepEqual([events[5].detail.last_recorded, events[6].detail.code], [true, 'grant_invalid']);
});
