import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { waitUntil } from './support/index.mjs';
import { startPostgres } from './support/postgres.mjs';
import { buildShopPolicy, startShop } from './support/shop.mjs';

const postgres = await startPostgres({ after });
const getReadiness = async (gateway) => (await gateway.requestApi('GET', '/ready')).json.status;
const buildPolicy = (path, api) => buildShopPolicy({ rule: { required_for: { operations: [{ path, methods: ['POST'] }] } }, ...api });

async function getStatuses(gateway, calls) {
  const statuses = [];
  for (const call of calls) statuses.push((await gateway.sendCall(...call.split(' '))).status);
  return statuses;
}

test('after an edit during an outage, only calls that the earlier policy gated need the ledger', async (t) => {
  const { gateway } = await startShop(t, { policy: buildPolicy('/orders/{id}'), ledger: await postgres.createLedger() });
  await postgres.stop();
  t.after(() => postgres.start());
  const calls = ['GET /shop/orders/1', 'POST /shop/notes', 'PUT /shop/orders/1', 'POST /shop/orders/1', 'POST /shop/ORDERS/1'];
  for (const policy of [buildPolicy('/orders/{id}', { timeouts_ms: { read: 1234 } }), buildPolicy('/orders/{id}'), buildPolicy('/refunds')]) {
    await gateway.changePolicy(policy);
    assert.deepEqual(await getStatuses(gateway, calls), [200, 200, 200, 503, 503]);
  }
  await postgres.start();
  await waitUntil(async () => (await gateway.sendCall('POST', '/shop/orders/1')).status === 200);
});

test('a gateway that starts while PostgreSQL is down serves reads, and everything once it is up', async (t) => {
  const { gateway, upstream } = await startShop(t, { policy: buildPolicy('/orders'), ledger: await postgres.createLedger() });
  const id = await gateway.parkOrder('before');
  await gateway.stop();
  await postgres.stop();
  t.after(() => postgres.start());
  for (const step of ['stop', 'recover']) {
    await gateway.start();
    assert.equal(await getReadiness(gateway), 'degraded');
    assert.deepEqual(await getStatuses(gateway, ['GET /shop/orders', 'POST /shop/orders', 'PUT /shop/notes']), [200, 503, 503]);
    assert.equal((await gateway.requestApi('GET', '/approvals', { key: gateway.keys.alice })).status, 503);
    assert.equal((await gateway.requestApi('GET', '/metrics')).status, 200);
    if (step === 'stop') await gateway.stop();
  }
  await postgres.start();
  await waitUntil(async () => (await getReadiness(gateway)) === 'ready');
  assert.equal(await gateway.parkOrder('before'), id);
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
  assert.equal((await gateway.sendCall('PUT', '/shop/notes')).status, 200);
  assert.equal(upstream.calls.filter(({ method }) => method === 'POST').length, 1);
});
