import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import { assertExceeded, buildBudgetPolicy, REFUNDS, startBudgetShop } from './support/budgets.mjs';
import { reservePort, waitUntil } from './support/index.mjs';

const FINANCE = { approvers: ['role:finance'] };
const IDEMPOTENT = { idempotency_header: 'Idempotency-Key' };
const withKey = (key, options) => ({ headers: { 'idempotency-key': key }, ...options });
const buildRule = (rule) => ({ approval: { required_for: REFUNDS, approvers: ['requester'], ...rule } });

test('calls pass up to max exactly, also after a crash, and every report shows the balance', async (t) => {
  const { gateway, upstream } = await startBudgetShop(t, { budget: { max: 0.3 } });
  for (const amount of [0.1, '0.1']) assert.equal((await gateway.postRefund(amount)).status, 200);
  await gateway.restart();
  assertExceeded(await gateway.postRefund(0.1000001), /it needs 0.100001, and 0.1 of 0.3 remain/);
  const expected = { api: 'shop', name: 'refunds', sum: 'body.amount', max: 0.3, used: 0.2, remaining: 0.1, window_s: 3600, per: 'agent' };
  assert.deepEqual(await gateway.listBudgets(), [{ ...expected, tenant: null, subject: 'support-bot', suspended_by_restore: null }]);
  assert.match((await gateway.runCli(['budgets'], { key: gateway.keys.dave })).stdout, /shop +refunds +agent support-bot +0.2 +0.1 +0.3 /);
  assert.match((await gateway.requestApi('GET', '/metrics')).text, /^holdpoint_budget_remaining\{api="shop",budget="refunds"\} 0.1$/m);
  assert.equal((await gateway.postRefund(0.1)).status, 200);
  assertExceeded(await gateway.postRefund(0.01));
  assert.equal((await gateway.sendCall('POST', '/shop/notes', { json: { amount: 5 } })).status, 200);
  assert.equal(upstream.calls.length, 4);
  assert.equal((await gateway.runCli(['ledger', 'verify'])).code, 0);
});

test('an amount that is missing, negative, ambiguous or unreadable exceeds the budget', async (t) => {
  const { gateway, upstream } = await startBudgetShop(t);
  const post = (body, type = 'application/json', target = '/shop/refunds') =>
    gateway.sendCall('POST', target, { body, headers: { 'content-type': type } });
  const form = 'application/x-www-form-urlencoded';
  const values = ['-1', 'null', 'true', '"ten"', '"1,000"', '"010"', '[1]', '{"a":1}', '1e400', '1,"amount":1', '1,"Amount":500'];
  for (const value of values) assertExceeded(await post(`{"amount":${value}}`), /body.amount is missing/);
  for (const body of ['{}', '', '{"amount":1']) assertExceeded(await post(body));
  assertExceeded(await post('amount=1&amount=500', form));
  assertExceeded(await post('amount=1', form, '/shop/refunds?amount=500'));
  assertExceeded(await post('<amount>1</amount>', 'application/xml'));
  for (const target of ['/shop/REFUNDS', '/shop/refunds/', '/shop/%72efunds']) assertExceeded(await post('amount=101', form, target));
  assert.equal(upstream.calls.length, 0);
  assert.equal((await post('amount=40', form)).status, 200);
  assert.equal(await gateway.getUsed(), 40);
});

test('each agent, requester or API has one account in each tenant, and readers see only theirs', async (t) => {
  const keys = { foreignAgent: { agent: 'support-bot', acts_for: 'alice', tenant: 'other' } };
  const { gateway } = await startBudgetShop(t, { keys });
  const { agent, otherAgent, chatAgent, foreignAgent, alice, auditor } = gateway.keys;
  const callers = [{ key: agent }, { key: chatAgent, headers: { 'holdpoint-requester': 'alice' } }, { key: otherAgent }, { key: foreignAgent }];
  const expectedStatuses = { agent: [200, 200, 200, 200], api: [200, 403, 403, 200], requester: [200, 403, 200, 200] };
  for (const [per, expected] of Object.entries(expectedStatuses)) {
    await gateway.changePolicy(buildBudgetPolicy({ per }));
    const statuses = [];
    for (const caller of callers) statuses.push((await gateway.postRefund(60, caller)).status);
    assert.deepEqual(statuses, expected, per);
  }
  const listSubjects = async (key) => (await gateway.listBudgets(key)).map(({ subject }) => subject);
  assert.deepEqual(await listSubjects(auditor), ['alice', 'bob']);
  assert.deepEqual(await listSubjects(alice), ['alice']);
  assert.deepEqual(await listSubjects(otherAgent), ['bob']);
  assert.equal((await gateway.requestApi('GET', '/budgets')).status, 401);
});

test('without sum calls are counted, a charge expires with its window, and an edit keeps charges', async (t) => {
  const counted = { sum: undefined, max: 2 };
  const { gateway } = await startBudgetShop(t, { budget: counted });
  const responses = await Promise.all(Array.from({ length: 20 }, () => gateway.postRefund()));
  assert.equal(responses.filter(({ status }) => status === 200).length, 2);
  await gateway.changePolicy(buildBudgetPolicy({ ...counted, max: 3 }));
  assert.equal(await gateway.getUsed(), 2);
  await gateway.changePolicy(buildBudgetPolicy({ ...counted, window_s: 1 }));
  await waitUntil(async () => (await gateway.postRefund()).status === 200);
});

test('a call is charged to all of its budgets or to none', async (t) => {
  const policy = buildBudgetPolicy();
  policy.apis.shop.budgets.push({ name: 'calls', applies_to: { methods: ['POST'] }, max: 2, window_s: 3600, per: 'api' });
  const { gateway } = await startBudgetShop(t, { policy });
  assertExceeded(await gateway.postRefund(101));
  for (const amount of [10, 20]) assert.equal((await gateway.postRefund(amount)).status, 200);
  assertExceeded(await gateway.postRefund(30), /exceeds the budget calls/);
  const used = (await gateway.listBudgets()).map((budget) => budget.used);
  assert.deepEqual(used, [30, 2]);
});

for (const [kind, api] of Object.entries({ allowed: {}, approved: buildRule() })) {
  test(`an ${kind} call is refunded after a 4xx, and not after a 5xx or an unknown outcome`, async (t) => {
    const { gateway, upstream } = await startBudgetShop(t, { api });
    upstream.handler = ({ text }, res) => (JSON.parse(text).status ? { status: JSON.parse(text).status } : void res.destroy());
    for (const [status, expectedUsed] of [[400, 0], [200, 10], [402, 10], [500, 20], [0, 30]]) {
      const { approvalId } = await gateway.postRefund(10, { json: { status } });
      if (kind === 'approved') {
        await gateway.approve(approvalId);
        await gateway.waitForStatus(approvalId, status ? 'sent' : 'unknown');
      }
      assert.equal(await gateway.getUsed(), expectedUsed, `after status ${status}`);
    }
  });
}

test('a call that was not sent is refunded', async (t) => {
  const upstream = { url: `http://127.0.0.1:${await reservePort()}` };
  const { gateway } = await startBudgetShop(t, { upstream });
  assert.equal((await gateway.postRefund(60)).code, 'upstream_failed');
  assert.equal(await gateway.getUsed(), 0);
  const limited = (await startBudgetShop(t, { api: { limits: { rate_per_minute: 1 } } })).gateway;
  assert.deepEqual([(await limited.postRefund(10)).status, (await limited.postRefund(20)).status], [200, 429]);
  assert.equal(await limited.getUsed(), 10);
});

test('retries under one idempotency key share a charge, and no other call does', async (t) => {
  const { gateway, upstream } = await startBudgetShop(t, { api: IDEMPOTENT, budget: { per: 'api' } });
  const retries = await Promise.all(Array.from({ length: 8 }, () => gateway.postRefund(20, withKey('a'))));
  assert.ok(retries.every(({ status }) => status === 200));
  assert.equal(await gateway.getUsed(), 20);
  await gateway.postRefund(21, withKey('a'));
  await gateway.postRefund(20, withKey('a', { json: { charge: 'other' } }));
  await gateway.postRefund(20, withKey('a', { key: gateway.keys.otherAgent }));
  assert.equal(await gateway.getUsed(), 81);
  for (const headers of [{ 'idempotency-key': ['a', 'b'] }, { 'idempotency-key': 'a', connection: 'idempotency-key' }]) {
    assertExceeded(await gateway.postRefund(20, { headers }));
  }
  upstream.handler = () => ({ status: 409 });
  assert.equal((await gateway.postRefund(20, withKey('a'))).status, 409, 'a retry needs no remaining amount');
  assert.equal(await gateway.getUsed(), 81, 'the 4xx of a retry does not refund the first attempt');
});

test('the 4xx of a first attempt does not refund a retry that succeeded', async (t) => {
  const { gateway, upstream } = await startBudgetShop(t, { api: IDEMPOTENT });
  const firstResponse = Promise.withResolvers();
  upstream.handler = () => (upstream.calls.length === 1 ? firstResponse.promise : { status: 200 });
  const first = gateway.postRefund(60, withKey('a'));
  await upstream.waitForCall();
  assert.equal((await gateway.postRefund(60, withKey('a'))).status, 200);
  firstResponse.resolve({ status: 429 });
  await first;
  assert.equal(await gateway.getUsed(), 60);
});

test('a key saves no charge if the API does not declare idempotency_header', async (t) => {
  const { gateway } = await startBudgetShop(t);
  assert.equal((await gateway.postRefund(60, withKey('a'))).status, 200);
  assertExceeded(await gateway.postRefund(60, withKey('a')));
});

test("an excess is sent once if the budget's approvers approve it, and counts", async (t) => {
  const { gateway, upstream } = await startBudgetShop(t, { budget: { ...FINANCE, summary: 'Refund {body.amount}' } });
  const { dave, alice } = gateway.keys;
  assert.equal((await gateway.postRefund(60)).status, 200);
  const { code, approvalId } = await gateway.postRefund(50);
  assert.equal(code, 'approval_pending');
  await gateway.postRefund(5);
  const { summary, budgets } = await gateway.getApproval(approvalId, dave);
  assert.deepEqual([summary, budgets[0].amount, budgets[0].remaining, budgets[0].exceeded], ['Refund 50', 50, 35, true]);
  const card = await gateway.runCli(['approvals', 'show', approvalId], { key: dave });
  assert.match(card.stdout, /Warning: this exceeds the budget refunds: this call needs 50, and 35 of 100 remain/);
  assert.equal((await gateway.decide(approvalId, 'approve', alice)).status, 403);

  await gateway.changePolicy(buildBudgetPolicy({ ...FINANCE, max: 110 }));
  await gateway.approve(approvalId, dave);
  await gateway.waitForStatus(approvalId, 'sent');
  assert.equal((await gateway.postRefund(50)).approvalId, approvalId);
  assert.deepEqual([upstream.calls.length, await gateway.getUsed()], [3, 115]);
  assert.equal((await gateway.postRefund(undefined)).code, 'approval_pending');
});

test('an approver can request a smaller amount for an excess, and the revised call counts', async (t) => {
  const { gateway, upstream } = await startBudgetShop(t, { budget: FINANCE });
  const { approvalId } = await gateway.postRefund(25000);
  const changes = { 'body.amount': 15000 };
  assert.equal((await gateway.decide(approvalId, 'request_changes', gateway.keys.dave, { changes })).status, 200);
  assert.equal((await gateway.postRefund(25000)).code, 'changes_requested');
  assert.equal((await gateway.postRefund(15000, { headers: { prefer: 'wait=10' } })).status, 200);
  assert.deepEqual([upstream.calls.length, await gateway.getUsed()], [1, 15000]);
});

test('a repeat of a parked excess joins it after the budget has recovered', async (t) => {
  const { gateway, upstream } = await startBudgetShop(t, { budget: FINANCE });
  const response = Promise.withResolvers();
  upstream.handler = () => response.promise;
  const first = gateway.postRefund(100);
  await upstream.waitForCall();
  const { approvalId } = await gateway.postRefund(50);
  response.resolve({ status: 400 });
  await first;
  const repeat = await gateway.postRefund(50);
  assert.deepEqual([repeat.code, repeat.approvalId, upstream.calls.length], ['approval_pending', approvalId, 1]);
});

test('under a rule with other deciders an excess is refused, and an approved one fails', async (t) => {
  const { gateway, upstream } = await startBudgetShop(t, { budget: FINANCE, api: buildRule() });
  assert.match((await gateway.runCli(['policy', 'check'])).stdout, /warning: a call that rule 0 .* is refused if it exceeds the budget refunds/);
  assertExceeded(await gateway.postRefund(101));
  const ids = [(await gateway.postRefund(60)).approvalId, (await gateway.postRefund(61)).approvalId];
  for (const [id, status] of [[ids[0], 'sent'], [ids[1], 'failed']]) {
    await gateway.approve(id);
    await gateway.waitForStatus(id, status);
  }
  assertExceeded(await gateway.postRefund(61), /it was approved, but it exceeds the budget refunds/);
  assert.deepEqual([upstream.calls.length, await gateway.getUsed()], [1, 60]);
});

test('a budget that is added after parking applies to the send', async (t) => {
  const { gateway, upstream } = await startBudgetShop(t, { api: { ...buildRule(), budgets: undefined } });
  const { approvalId } = await gateway.postRefund(101);
  await gateway.changePolicy(buildBudgetPolicy({}, buildRule()));
  await gateway.approve(approvalId);
  await gateway.waitForStatus(approvalId, 'failed');
  assert.equal(upstream.calls.length, 0);
});

test('no standing permission covers an excess', async (t) => {
  const api = buildRule({ ...FINANCE, standing: { max_uses: 50, max_s: 600 } });
  const { gateway, upstream } = await startBudgetShop(t, { budget: FINANCE, api });
  await gateway.approve((await gateway.postRefund(30)).approvalId, gateway.keys.dave, { standing: { uses: 50, seconds: 600, when: [] } });
  await upstream.waitForCall();
  await Promise.all(Array.from({ length: 10 }, (_, n) => gateway.postRefund(30, { json: { n } })));
  await waitUntil(async () => (await gateway.listApprovals(undefined, 'status=approved,sending')).length === 0);
  assert.deepEqual([upstream.calls.length, await gateway.getUsed()], [3, 90]);
  const { approvalId } = await gateway.postRefund(11);
  assert.equal((await gateway.getApproval(approvalId)).status, 'pending');
  await gateway.approve(approvalId, gateway.keys.dave);
  await gateway.waitForStatus(approvalId, 'sent');
});

test('a restore suspends a budget until the policy names it as reconciled', async (t) => {
  const { gateway, upstream } = await startBudgetShop(t);
  await gateway.postRefund(10);
  assert.equal((await gateway.runCli(['ledger', 'backup', 'copy.db'])).code, 0);
  await gateway.postRefund(90);
  await gateway.kill();
  for (const suffix of ['-wal', '-shm']) fs.rmSync(gateway.resolvePath(`holdpoint.db${suffix}`));
  fs.renameSync(gateway.resolvePath('copy.db'), gateway.resolvePath('holdpoint.db'));
  await gateway.start();
  assertExceeded(await gateway.postRefund(1), /suspended until .* reconciled_restore/);
  assert.equal(upstream.calls.length, 2);
  const [{ remaining, suspended_by_restore: restoreTime }] = await gateway.listBudgets();
  assert.equal(remaining, 0);
  await gateway.changePolicy(buildBudgetPolicy({ reconciled_restore: restoreTime }));
  assert.equal((await gateway.postRefund(1)).status, 200);
  assert.equal(await gateway.getUsed(), 11);
});

test('each GraphQL root field is charged', async (t) => {
  const budget = { applies_to: { operations: [{ graphql: { type: 'mutation', field: 'refund' } }] }, sum: 'graphql.arguments.amount' };
  const { gateway } = await startBudgetShop(t, { budget, api: { graphql: { path: '/graphql' } } });
  const query = 'mutation($n: Int) { a: refund(amount: $n) b: refund(amount: 30) other(amount: 500) }';
  const post = (n) => gateway.sendCall('POST', '/shop/graphql', { json: { query, variables: { n } } });
  assert.equal((await post(71)).code, 'budget_exceeded');
  assert.equal((await post(70)).status, 200);
  assert.equal(await gateway.getUsed(), 100);
});

test('an MCP tool call that exceeds a budget is parked, and sent once it is approved', async (t) => {
  const budget = { ...FINANCE, applies_to: { operations: [{ tool: 'refund' }] }, sum: 'body.params.arguments.amount' };
  const { gateway, upstream } = await startBudgetShop(t, { budget, api: { protocol: 'mcp' } });
  upstream.handler = ({ text }) => ({ json: { jsonrpc: '2.0', id: JSON.parse(text).id, result: { content: [] } } });
  const callTool = (id, amount) =>
    gateway.sendCall('POST', '/shop/mcp', { json: { jsonrpc: '2.0', id, method: 'tools/call', params: { name: 'refund', arguments: { amount } } } });
  assert.equal((await callTool(1, 60)).code, undefined);
  const { code, approvalId } = await callTool(2, 50);
  assert.deepEqual([code, upstream.calls.length], ['approval_pending', 1]);
  await gateway.approve(approvalId, gateway.keys.dave);
  await gateway.waitForStatus(approvalId, 'sent');
  assert.deepEqual([upstream.calls.length, await gateway.getUsed()], [2, 110]);
});

test('the resend of an unknown outcome is not charged again', async (t) => {
  const { gateway, upstream } = await startBudgetShop(t, { api: { ...IDEMPOTENT, ...buildRule() } });
  upstream.handler = (_, res) => (upstream.calls.length === 1 ? void res.destroy() : { status: 200 });
  const { approvalId } = await gateway.postRefund(60);
  await gateway.approve(approvalId);
  await gateway.waitForStatus(approvalId, 'sent');
  assert.deepEqual([upstream.calls.length, await gateway.getUsed()], [2, 60]);
});

test('an excess is no difference to policy replay or to an identical shadow policy', async (t) => {
  const { gateway } = await startBudgetShop(t, { budget: FINANCE, config: { shadow_policy: 'api-policy.yaml' } });
  for (const amount of [60, 50]) await gateway.postRefund(amount);
  await waitUntil(() => gateway.readCallLog().length === 2);
  const verdicts = gateway.readCallLog().map((entry) => [entry.verdict, entry.shadow_verdict]);
  assert.deepEqual(verdicts, [['allow', undefined], ['gate', undefined]]);
  gateway.writeFile('calls.jsonl', gateway.child.stdout);
  assert.equal(JSON.parse((await gateway.runCli(['policy', 'replay', 'calls.jsonl', '--json'])).stdout).unchanged, 2);
});

test('the policy commands report budgets', async (t) => {
  const { gateway } = await startBudgetShop(t);
  const runPolicy = async (...args) => (await gateway.runCli(['policy', ...args])).stdout;
  assert.match(await runPolicy('show'), /Budget refunds: body.amount of POST \/refunds: at most 100 per agent in 3600 s/);
  assert.match(await runPolicy('explain', 'shop', 'POST', '/refunds'), /budget +refunds .*\n +amount +missing/);
  const call = { api: 'shop', method: 'POST', path: '/refunds', json: { amount: 5 }, expect: 'allow' };
  gateway.writeFile('tests.yaml', { tests: [5, 'invalid'].map((refunds) => ({ ...call, budgets: { refunds } })) });
  assert.match(await runPolicy('test', 'tests.yaml'), /expected the budgets {refunds: invalid}, got {refunds: 5}\n1 passed, 1 failed/);
});
