import assert from 'node:assert/strict';
import { test } from 'node:test';

import { buildShopPolicy, startShop } from './support/shop.mjs';

const LIMIT = { uses: 50, seconds: 600 };

async function startWithRule(t, rule, api) {
  const { gateway } = await startShop(t, { policy: buildShopPolicy({ rule: { standing: { max_uses: 50, max_s: 600 }, ...rule }, ...api }) });
  const grantPermission = async (json, when, options) => {
    const id = await gateway.parkOrder(json, options);
    await gateway.approve(id, undefined, { standing: { ...LIMIT, when } });
    return gateway.waitForStatus(id, 'sent');
  };
  const isCovered = async (json, { target = '/shop/orders', ...options } = {}) =>
    (await gateway.getApproval((await gateway.sendCall('POST', target, { json, ...options })).approvalId)).standing_from !== null;
  const assertCoverage = async (cases) => {
    for (const [json, expected, options] of cases) assert.equal(await isCovered(json, options), expected, JSON.stringify([json, options]));
  };
  const listPermissions = async () => (await gateway.requestApi('GET', '/approvals/standing', { key: gateway.keys.alice })).json.standing;
  return { gateway, grantPermission, assertCoverage, listPermissions };
}

test("by default a permission limits the body, the headers and the query", async (t) => {
  const { gateway, grantPermission, assertCoverage, listPermissions } = await startWithRule(t, { summary: 'Pay {body.amount} to {body.account}' });
  const { proposed_when: proposal } = await grantPermission({ amount: 5, account: 42 });
  assert.deepEqual(proposal, [{ field: 'body.amount', gte: 0 }, { field: 'body.amount', lte: 5 }, { field: 'body.account', equals: 42 }]);
  assert.deepEqual((await listPermissions())[0].when, proposal);
  await gateway.restart();
  await assertCoverage([
    [{ amount: 5, account: 42, note: 'b' }, false],
    [{ amount: 3, account: 42 }, true],
    [{ amount: 99_999_999, account: 7 }, false],
    [{ amount: 5.01, account: 42 }, false],
    [{ amount: -100, account: 42 }, false],
    [{ amount: 1, account: 41 }, false],
    [{ account: 42 }, false],
    [{ amount: 1, Amount: 900, account: 42 }, false],
    [{ amount: 1, account: 42 }, false, { headers: { 'stripe-account': 'acct_2' } }],
    [{ amount: 1, account: 42 }, false, { target: '/shop/orders?currency=btc' }],
    [{ amount: 1, account: 42 }, true, { headers: { 'idempotency-key': 'new', 'user-agent': 'other' } }],
  ]);
});

test('the default limits an account that the summary omits, or that has an unknown name', async (t) => {
  for (const summary of ['Pay {body.amount} for {body.seats}', 'Pay {body.amount} for {body.seats} to {body.wallet}']) {
    const { grantPermission, assertCoverage } = await startWithRule(t, { summary });
    const payment = { amount: 5, seats: 3, wallet: 42, payee: { iban: 'DE1' }, memo: null };
    await grantPermission(payment);
    await assertCoverage([
      [{ ...payment, amount: 4, seats: 2 }, true],
      [{ ...payment, wallet: 41 }, false],
      [{ ...payment, payee: { iban: 'DE2' } }, false],
      [{ ...payment, memo: 'a' }, false],
      [{ ...payment, destination: 'acct_2' }, false],
      [{ ...payment, payer: null }, false],
    ]);
  }
});

test('a proposal with an edited operand still admits no new field', async (t) => {
  const { grantPermission, assertCoverage } = await startWithRule(t);
  await grantPermission({ amount: 5 }, [{ field: 'body.amount', gte: 0 }, { field: 'body.amount', lte: 50 }]);
  await assertCoverage([[{ amount: 50 }, true], [{ amount: 1, destination: 'acct_2' }, false]]);
});

test('without a summary the default limits the whole body, and admits no new field', async (t) => {
  const { grantPermission, assertCoverage } = await startWithRule(t);
  await grantPermission({ amount: 5, shelf: 7, to: ['a'] });
  await assertCoverage([
    [{ amount: 4, shelf: 7, to: ['a'] }, true],
    [{ amount: 6, shelf: 7, to: ['a'] }, false],
    [{ amount: 4, shelf: 6, to: ['a'] }, false],
    [{ amount: 4, shelf: 7, to: ['a', 'b'] }, false],
    [{ amount: 4, shelf: 7, to: ['a'], bcc: 'b' }, false],
  ]);
  await grantPermission({});
  await assertCoverage([[{ amount: 99_999_999 }, false]]);
});

test('the default also limits an amount that the summary omits, and the record of a lookup', async (t) => {
  const lookups = { charge: { path: '/charges/{body.charge}', show: ['status'] } };
  const { grantPermission, assertCoverage } = await startWithRule(t, { summary: 'Refund for {body.reason}', lookups });
  const refund = { reason: 'late', amount: 5, charge: 'ch_1' };
  await grantPermission(refund);
  await assertCoverage([
    [{ ...refund, amount: 4 }, true],
    [{ ...refund, amount: 6 }, false],
    [{ ...refund, charge: 'ch_2' }, false],
  ]);
});

test('the default applies to lists, forms, MCP and GraphQL', async (t) => {
  const buildForm = (body) => ({ body, headers: { 'content-type': 'application/x-www-form-urlencoded' } });
  const form = await startWithRule(t, { summary: '{body.items[*].price} for {body.charge}' });
  await form.grantPermission(undefined, undefined, buildForm('charge=12&items[0][price]=5'));
  await form.assertCoverage([
    [undefined, true, buildForm('charge=12&items[0][price]=4')],
    [undefined, false, buildForm('charge=11&items[0][price]=4')],
    [undefined, false, buildForm('charge=12&items[0][price]=4&items[1][price]=4')],
    [undefined, false, buildForm('charge=12&items[0][price]=4&items[0][price]=900')],
  ]);

  const buildToolCall = (amount) => ({ jsonrpc: '2.0', id: amount, method: 'tools/call', params: { name: 'pay', arguments: { amount } } });
  const mcp = await startWithRule(t, {}, { protocol: 'mcp' });
  await mcp.grantPermission(buildToolCall(5));
  await mcp.assertCoverage([[buildToolCall(4), true], [buildToolCall(6), false]]);

  const buildMutation = (amount, fields = 'pay(amount: $amount)') => ({ query: `mutation($amount: Int) { ${fields} }`, variables: { amount } });
  const graphql = await startWithRule(t, { summary: 'Pay {graphql.arguments.amount}' }, { protocol: 'graphql' });
  await graphql.grantPermission(buildMutation(5));
  await graphql.assertCoverage([
    [buildMutation(4), true],
    [buildMutation(6), false],
    [buildMutation(4, 'a: pay(amount: $amount) b: pay(amount: $amount)'), false],
  ]);
  await graphql.grantPermission(buildMutation(42, 'pay(account: $amount)'));
  await graphql.assertCoverage([[buildMutation(41, 'pay(account: $amount)'), false]]);
});

test('given conditions replace the default, and invalid ones are refused', async (t) => {
  const { gateway, grantPermission, assertCoverage } = await startWithRule(t, {}, { redact: ['card'] });
  const id = await gateway.parkOrder({ amount: 5, card: '4242' });
  assert.equal((await gateway.getApproval(id)).proposed_when, null);
  for (const [when, code, pattern] of [
    [undefined, 'conditions_required', /Give `when`/],
    [[{ field: 'body.card', starts_with: '4' }], 'conditions_invalid', /is masked/],
    [[{ field: 'body.amuont', lte: 5 }], 'conditions_invalid', /"body.amuont" is missing/],
    [[{ field: 'body.amount', lte: '1,000' }], 'malformed', /must be a number/],
    [[{ field: 'body.amount', below: 5 }], 'malformed', /needs one of equals/],
    [{ field: 'body.amount' }, 'malformed', /must be an array/],
  ]) {
    const response = await gateway.decide(id, 'approve', undefined, { standing: { ...LIMIT, when } });
    assert.equal(response.code, code, response.text);
    assert.match(response.json.detail, pattern);
  }
  await grantPermission({ amount: 5, to: 'a' }, [{ field: 'body.amount', lt: 100 }, { field: 'body.to', in: ['a', 'b'] }]);
  await assertCoverage([[{ amount: 99, to: 'b', note: 1 }, true], [{ amount: 100, to: 'b' }, false], [{ amount: 1, to: 'c' }, false]]);
});

for (const [decision, fields] of [['reject'], ['request_changes', { changes: { 'body.amount': 7 } }]]) {
  test(`${decision} ends the permission in its scope only`, async (t) => {
    const { gateway, grantPermission, assertCoverage, listPermissions } = await startWithRule(t);
    const { approval_id: originId } = await grantPermission({ amount: 5 });
    await gateway.reject(await gateway.parkCall('POST', '/shop/other', { json: {} }));
    await assertCoverage([[{ amount: 4 }, true]]);
    const id = await gateway.parkOrder({ amount: 900 });
    assert.equal((await gateway.decide(id, decision, undefined, fields)).status, 200);
    await assertCoverage([[{ amount: 3 }, false]]);
    assert.deepEqual(await listPermissions(), []);
    const { type, detail } = (await gateway.getTimeline(originId)).at(-1);
    assert.deepEqual([type, detail.rejected], ['standing_revoked', id]);
  });
}

test('the terminal shows the proposal, and takes --when and --any-body', async (t) => {
  const { gateway, assertCoverage } = await startWithRule(t);
  const runApprovals = (...args) => gateway.runCli(['approvals', ...args], { key: gateway.keys.alice });
  const approveMore = async (amount, ...flags) => runApprovals('approve', await gateway.parkOrder({ amount }), '--more', '5', '--for-s', '60', ...flags);
  assert.match((await approveMore(5)).stdout, /5 more, unreviewed, when body.amount gte 0 and body.amount lte 5/);
  assert.equal((await approveMore(6, '--when', 'body.amount<9')).code, 2);
  assert.equal((await approveMore(6, '--when', 'body.amount in [7,8]')).code, 0);
  assert.match((await runApprovals('standing')).stdout, /POST \/orders when body.amount in \[7,8\]/);
  await assertCoverage([[{ amount: 8 }, true], [{ amount: 1 }, false]]);
  assert.equal((await approveMore(9, '--any-body')).code, 0);
  await assertCoverage([[{ amount: 900 }, true]]);
});

test("cards and summaries mask the agent's own credentials, and the upstream receives them", async (t) => {
  const { gateway, upstream } = await startShop(t, { policy: buildShopPolicy({ rule: { summary: '{query.access_token} {header.Cookie}' } }) });
  const target = '/orders?access_token=secret1&apiKey=secret2&a=1;client_secret=secret3&page_token=2';
  const id = await gateway.parkCall('POST', `/shop${target}`, { headers: { cookie: 'sid=secret4' } });
  const approval = await gateway.getApproval(id);
  assert.doesNotMatch(JSON.stringify(approval), /secret\d/);
  assert.equal(approval.query.page_token, '2');
  await gateway.approve(id);
  const call = await upstream.waitForCall(1);
  assert.deepEqual([call.url, call.headers.cookie], [target, 'sid=secret4']);
});
