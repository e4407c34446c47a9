import assert from 'node:assert/strict';

import { buildShopPolicy, startShop } from './shop.mjs';

export const REFUNDS = { operations: [{ path: '/refunds', methods: ['POST'] }] };

/** The `shop` API with the budget `refunds`. `budget` and `api` add or replace keys. */
export function buildBudgetPolicy(budget, api) {
  const budgets = [{ name: 'refunds', applies_to: REFUNDS, sum: 'body.amount', max: 100, window_s: 3600, per: 'agent', ...budget }];
  return buildShopPolicy({ approval: undefined, budgets, ...api });
}

/** Like `startShop`, and adds the gateway methods `postRefund(amount, options)`, `listBudgets(key)` and `getUsed()`. */
export async function startBudgetShop(scope, { budget, api, ...options } = {}) {
  const { gateway, upstream } = await startShop(scope, { policy: buildBudgetPolicy(budget, api), ...options });
  gateway.postRefund = (amount, { json, ...callOptions } = {}) =>
    gateway.sendCall('POST', '/shop/refunds', { json: { amount, ...json }, ...callOptions });
  gateway.listBudgets = async (key = gateway.keys.agent) => {
    const response = await gateway.requestApi('GET', '/budgets', { key });
    assert.equal(response.status, 200, response.text);
    return response.json.budgets;
  };
  gateway.getUsed = async () => (await gateway.listBudgets())[0].used;
  return { gateway, upstream };
}

export function assertExceeded(response, pattern = /exceeds the budget refunds/) {
  assert.deepEqual([response.status, response.code], [403, 'budget_exceeded'], response.text);
  assert.match(response.text, pattern);
}
