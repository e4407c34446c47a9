import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { assertExceeded, REFUNDS, startBudgetShop } from './support/budgets.mjs';
import { startUpstream, waitUntil } from './support/index.mjs';
import { startPostgres } from './support/postgres.mjs';

const postgres = await startPostgres({ after });
const CLIENT_COUNT = 24;

async function startReplicas(t, options) {
  const upstream = await startUpstream(t, ({ text }) => ({ status: JSON.parse(text).status ?? 200 }));
  const ledger = await postgres.createLedger();
  const replicas = [];
  while (replicas.length < 3) replicas.push((await startBudgetShop(t, { upstream, ledger, ...options })).gateway);
  return { replicas, upstream };
}

const runClients = (runClient) => Promise.all(Array.from({ length: CLIENT_COUNT }, (_, client) => runClient(client)));

test('parallel calls on three replicas use exactly the budget, and none gets a 503', async (t) => {
  const { replicas, upstream } = await startReplicas(t, { budget: { max: 4999 * 200 } });
  const statuses = new Set();
  await runClients(async (client) => {
    for (let n = 0; n < 12; n++) statuses.add((await replicas[client % 3].postRefund(4999)).status);
  });
  assert.deepEqual(statuses, new Set([200, 403]));
  assert.deepEqual([upstream.calls.length, await replicas[0].getUsed()], [200, 4999 * 200]);
});

test('allowed and approved refunds on three replicas, with kills, never pass the budget', async (t) => {
  const max = 600_000;
  const gatedEntry = { ...REFUNDS.operations[0], when: [{ field: 'body.gated', present: true }] };
  const api = { idempotency_header: 'Idempotency-Key', approval: { required_for: { operations: [gatedEntry] }, approvers: ['requester'] } };
  const { replicas, upstream } = await startReplicas(t, { budget: { max }, api });
  const sumExecuted = () => {
    const calls = new Map(upstream.calls.map(({ headers, text }) => [headers['idempotency-key'], JSON.parse(text)]));
    return calls.values().reduce((sum, { amount, status }) => sum + (status === 400 ? 0 : amount), 0);
  };
  const sendRefund = async (replica, id) => {
    const json = { id, status: id % 7 === 0 ? 400 : 200, gated: id % 5 === 0 ? true : undefined };
    const response = await replica.postRefund(1 + ((id * 7919) % 4999), { json, headers: { 'idempotency-key': `${id}` } });
    if (response.code === 'approval_pending') await replica.decide(response.approvalId, 'approve');
    return response;
  };
  let callCount = 0;
  const load = runClients(async (client) => {
    for (let refusalCount = 0; refusalCount < 3 && callCount < 5000; ) {
      const id = ++callCount;
      // A call that a kill interrupts is retried on the next replica.
      for (let attempt = 0; attempt < 3; attempt++) {
        const response = await sendRefund(replicas[(client + attempt) % 3], id).catch(() => null);
        if (response?.code === 'budget_exceeded') refusalCount++;
        if (response) break;
      }
    }
  });
  for (const [index, replica] of replicas.entries()) {
    await waitUntil(() => sumExecuted() > ((index + 1) * max) / 6, 'refunds at the upstream', 60_000);
    await replica.restart();
  }
  await load;
  const executed = sumExecuted();
  const used = await replicas[0].getUsed();
  assert.ok(executed > max / 2 && executed <= max, `executed ${executed} of ${max}`);
  assert.ok(used >= executed && used <= max, `charged ${used} for ${executed}`);
});

test('an account whose row was edited in the database counts as exhausted', async (t) => {
  const ledger = await postgres.createLedger();
  const { gateway } = await startBudgetShop(t, { ledger });
  assert.equal((await gateway.postRefund(10)).status, 200);
  await postgres.runSql(ledger.url, "UPDATE ledger_mutable_rows SET state = state || 'x'::bytea WHERE id ~ '^[0-9a-f]{32}$'");
  assertExceeded(await gateway.postRefund(1));
  assert.equal(await gateway.getUsed(), 100);
});

test('while PostgreSQL is down, only covered calls get 503, and a refund is committed afterwards', async (t) => {
  const { gateway, upstream } = await startBudgetShop(t, { ledger: await postgres.createLedger() });
  const firstResponse = Promise.withResolvers();
  upstream.handler = () => (upstream.calls.length === 1 ? firstResponse.promise : { status: 200 });
  const first = gateway.postRefund(60);
  await upstream.waitForCall();
  await postgres.stop();
  t.after(() => postgres.start());
  for (const { status, code } of await Promise.all([1, 2, 3].map((amount) => gateway.postRefund(amount)))) {
    assert.deepEqual([status, code], [503, 'ledger_unavailable']);
  }
  assert.equal((await gateway.sendCall('POST', '/shop/notes', { json: {} })).status, 200);
  firstResponse.resolve({ status: 400 });
  assert.equal((await first).status, 400);
  await postgres.start();
  await waitUntil(async () => (await gateway.postRefund(100)).status === 200);
  assert.equal(upstream.calls.length, 3);
});
