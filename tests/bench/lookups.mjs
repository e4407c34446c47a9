// Measures the gateway's CPU time to park a call with a lookup, for a response of one size and of ten times that size.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';

import { formatComparison, generateArray, measureCpuPerOperation, measureMedians } from './measure.mjs';
import { GATED_OPTIONS, startApi, startHoldpoint } from './servers.mjs';

const CALL_COUNT = 20;
const lookups = { order: { path: '/files/{body.record}', show: ['amount', 'items[*].sku'], must_not_change: ['refunded'] } };

/** Each of the response's `itemCount` items takes about 100 bytes. */
async function prepareLookup(scope, itemCount) {
  const items = generateArray(itemCount, (i) => ({ sku: `sku_${i}`, name: 'Desk lamp '.repeat(6), price: i }));
  const api = await startApi(scope, { files: { order: JSON.stringify({ amount: 500, items, refunded: 0 }) } });
  const gateway = await startHoldpoint(scope, api, { shop: { approval: { ...GATED_OPTIONS.shop.approval, lookups } } });
  const parkCall = () => gateway.parkCall('POST', '/shop/refunds', { json: { record: 'order', nonce: randomUUID() } });
  assert.equal((await gateway.getApproval(await parkCall())).lookups[0].status, 'ok');
  return () =>
    measureCpuPerOperation(gateway.pid, async () => {
      for (let i = 0; i < CALL_COUNT; i++) await parkCall();
      return CALL_COUNT;
    });
}

const compareResponseSizes = (itemCount) => async (scope) =>
  formatComparison(await measureMedians([await prepareLookup(scope, itemCount), await prepareLookup(scope, itemCount * 10)], 3), 'µs');

export default {
  columns: ['Usual', 'Ten times', 'Ratio'],
  rows: {
    'Parking with a lookup response of 1 KB': compareResponseSizes(10),
    'Parking with a lookup response of 100 KB': compareResponseSizes(950),
  },
};
