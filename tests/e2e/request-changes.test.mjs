import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { test } from 'node:test';

import { gzipSync } from 'node:zlib';

import Stripe from 'stripe';

import { connectClient, startPeer } from './clients/a2a.mjs';
import { startGateway, startUpstream, waitUntil } from './support/index.mjs';
import { startMultiRuleShop } from './support/multi-rule-shop.mjs';
import { startPostgres } from './support/postgres.mjs';
import { buildShopPolicy, startShop } from './support/shop.mjs';
import { startSlack } from './support/slack.mjs';

const JSON_TYPE = { 'content-type': 'application/json' };
const FORM_TYPE = { 'content-type': 'application/x-www-form-urlencoded' };

async function requestChanges(gateway, id, changes, key) {
  const response = await gateway.decide(id, 'request_changes', key, { changes });
  assert.equal(response.status, 200, response.text);
  return response.json;
}

async function assertUnrelated(gateway, response) {
  const { status, revises, decisions } = await gateway.getApproval(response.approvalId);
  assert.deepEqual([status, revises, decisions], ['pending', null, []]);
}

test('the agent gets the values, and its corrected call is sent once, unedited', async (t) => {
  const { gateway, upstream } = await startShop(t);
  const changes = { 'body.amount': 15000 };
  const held = gateway.holdOrder({ amount: 25000, charge: 'ch_1' });
  const { approval_id: id } = await gateway.waitForPending();
  const { json: decided } = await gateway.decide(id, 'request_changes', undefined, { changes, comment: 'only 150' });
  assert.deepEqual([decided.status, decided.changes, decided.decisions[0].decision], ['rejected', changes, 'request_changes']);

  for (const response of [await held, await gateway.postOrder({ amount: 25000, charge: 'ch_1' })]) {
    assert.deepEqual([response.status, response.code, response.json.error.changes], [403, 'changes_requested', changes]);
    assert.match(response.json.message, /alice requested changes.*"body.amount":15000.*only 150.*Make the call again/);
  }
  const result = await gateway.sendCall('GET', `/_holdpoint/approvals/${id}/result`);
  assert.deepEqual([result.status, result.json.changes], [403, changes]);
  assert.equal(upstream.calls.length, 0);

  await gateway.restart();
  const body = '{ "charge": "ch_1", "amount": 15000 }';
  const sendRevision = (headers) => gateway.sendCall('POST', '/shop/orders', { body, headers: { ...JSON_TYPE, ...headers } });
  const revision = await sendRevision({ prefer: 'wait=20' });
  assert.deepEqual([revision.status, upstream.calls.map((call) => call.text)], [200, [body]]);
  const { revises, decisions } = await gateway.getApproval(revision.approvalId);
  assert.deepEqual([revises, decisions.map(({ who, decision }) => [who, decision])], [id, [['alice', 'approve']]]);
  assert.equal((await gateway.getApproval(id)).revised_by, revision.approvalId);
  const getEvents = async (approvalId) => (await gateway.getTimeline(approvalId)).map(({ type, detail }) => [type, detail.changes ?? detail.revises]);
  assert.deepEqual(await getEvents(id), [['parked', undefined], ['changes_requested', changes], ['revised', undefined]]);
  assert.deepEqual((await getEvents(revision.approvalId)).slice(0, 2), [['parked', id], ['approved', id]]);

  await assertUnrelated(gateway, await sendRevision());
  assert.equal((await gateway.runCli(['ledger', 'verify'])).code, 0);
});

test('no other difference gets the vote', async (t) => {
  const { gateway, upstream } = await startShop(t);
  const order = { amount: 150, to: 'a', items: [1, 2] };
  const sendOrder = (json, { target = '/shop/orders?mode=x', ...options } = {}) => gateway.sendCall('POST', target, { json, ...options });
  await requestChanges(gateway, (await sendOrder({ ...order, amount: 250 })).approvalId, { 'body.amount': 150 });
  for (const difference of [{ amount: 151 }, { amount: '150' }, { to: 'b' }, { to: undefined }, { extra: null }, { items: [2, 1] }]) {
    await assertUnrelated(gateway, await sendOrder({ ...order, ...difference }));
  }
  for (const target of ['/shop/orders', '/shop/orders?mode=y', '/shop/orders?mode=x&to=b', '/shop/other?mode=x']) {
    await assertUnrelated(gateway, await sendOrder(order, { target }));
  }
  await assertUnrelated(gateway, await sendOrder(order, { headers: { 'stripe-account': 'acct_2' } }));
  await assertUnrelated(gateway, await sendOrder(undefined, { headers: JSON_TYPE, body: '{"amount":9,"amount":150,"to":"a","items":[1,2]}' }));
  const otherCaller = await sendOrder(order, { key: gateway.keys.otherAgent });
  assert.equal((await gateway.getApproval(otherCaller.approvalId, gateway.keys.bob)).revises, null);
  assert.equal(upstream.calls.length, 0);
  assert.equal((await sendOrder(order, { headers: { prefer: 'wait=20' } })).status, 200);
});

test('a revision may differ in encoding, and may reuse an idempotency key or Holdpoint-Call', async (t) => {
  const { gateway } = await startShop(t);
  const cases = [
    ['?limit=9&q=a+b', {}, { 'query.limit': 5 }, '?q=a%20b&limit=5', {}],
    ['', { body: 'n=1&to[]=a&to[]=b', headers: FORM_TYPE }, { 'body.to[1]': 'c &d' }, '', { body: 'to%5B%5D=a&to%5B%5D=c+%26d&n=1', headers: FORM_TYPE }],
    ['', { body: '{"price":2.5}', headers: JSON_TYPE }, { 'body.price': 2 }, '', { body: '{"price":2.0}', headers: JSON_TYPE }],
    ['', { body: gzipSync('[{"a":null}]'), headers: { ...JSON_TYPE, 'content-encoding': 'gzip' } }, { 'body[0].a': '' }, '', { json: [{ a: '' }] }],
    ...['idempotency-key', 'holdpoint-call'].map((name) => {
      const buildOptions = (live) => ({ json: { name, live }, headers: { [name]: 'same' } });
      return ['', buildOptions(true), { 'body.live': false }, '', buildOptions(false)];
    }),
  ];
  for (const [query, options, changes, revisedQuery, revisedOptions] of cases) {
    const id = await gateway.parkCall('POST', `/shop/orders${query}`, options);
    await requestChanges(gateway, id, changes);
    const response = await gateway.sendCall('POST', `/shop/orders${revisedQuery}`, revisedOptions);
    assert.equal((await gateway.getApproval(response.approvalId)).revises, id, JSON.stringify(changes));
    await gateway.waitForStatus(response.approvalId, 'sent');
  }
});

test('invalid changes name their cause, and leave the approval pending', async (t) => {
  const { gateway } = await startShop(t, { policy: buildShopPolicy({ redact: ['card', 'cvc'] }) });
  const json = { amount: 5, card: { number: '42' }, note: '{"cvc":1}', items: [{ n: 1 }] };
  const id = await gateway.parkCall('POST', '/shop/orders?access_token=abc', { json });
  for (const [changes, status, pattern] of [
    [{ 'body.card.number': '42' }, 422, /is masked/],
    [{ 'body.card.absent': '1' }, 422, /is masked/],
    [{ 'body.note': 'x' }, 422, /is masked/],
    [{ 'query.access_token': 'abc' }, 422, /is masked/],
    [{ 'body.total': 1 }, 422, /"body.total" is not in the call/],
    [{ 'body.Amount': 1 }, 422, /letter case/],
    [{ amount: 1 }, 422, /not a path/],
    [{ 'header.x': 1 }, 422, /not a path/],
    [{ 'body.amount': '1' }, 422, /must be a number/],
    [{ 'body.amount': 5 }, 422, /identical/],
    [{ 'body.items': 1 }, 422, /array or an object/],
    [{ 'body.items[*].n': 2 }, 422, /by its index/],
    [{ 'body.amount': null }, 400, /must be a string, a number/],
    [{ 'body.amount': 'x'.repeat(4000) }, 400, /at most 4000 bytes/],
    [{}, 400, /1 to 32 fields/],
    [undefined, 400, /must be an object/],
  ]) {
    const response = await gateway.decide(id, 'request_changes', undefined, { changes });
    assert.equal(response.status, status, response.text);
    assert.match(response.json.detail, pattern);
  }
  assert.equal((await gateway.decide(id, 'approve', undefined, { changes: { 'body.amount': 1 } })).status, 400);
  assert.equal((await gateway.getApproval(id)).status, 'pending');
  const textId = await gateway.parkCall('POST', '/shop/orders', { body: 'text', headers: { 'content-type': 'text/plain' } });
  assert.match((await gateway.decide(textId, 'request_changes', undefined, { changes: { 'body.a': 1 } })).json.detail, /not JSON or a form/);
});

test('the vote needs the rule of the revision, and counts toward its quorum', async (t) => {
  const buildRule = (bound, rule) => ({ required_for: { operations: [{ path: '/orders', when: [{ field: 'body.amount', gt: bound }] }] }, ...rule });
  const approval = [
    buildRule(1000, { approvers: ['role:finance'], quorum: 2 }),
    buildRule(100, { approvers: ['requester'] }),
    
  ];
  const { gateway, upstream } = await startShop(t, { policy: buildShopPolicy({ approval }) });
  const { carol, dave } = gateway.keys;
  const revise = async (amount, revisedAmount, key) => {
    const options = { headers: { 'idempotency-key': `key-${amount}` } };
    const id = await gateway.parkOrder({ amount }, options);
    await requestChanges(gateway, id, { 'body.amount': revisedAmount }, key);
    
    return [id, await gateway.postOrder({ amount: revisedAmount }, options)];
  };
  const [firstId, escalated] = await revise(200, 9000);
  const escalatedApproval = await gateway.getApproval(escalated.approvalId);
  assert.deepEqual([escalatedApproval.revises, escalatedApproval.status, escalatedApproval.decisions], [firstId, 'pending', []]);

  const [, partial] = await revise(5000, 2000, carol);
  assert.equal((await gateway.decide(partial.approvalId, 'approve', carol)).code, 'already_voted');
  assert.equal(upstream.calls.length, 0);
  await gateway.approve(partial.approvalId, dave);
  await gateway.waitForStatus(partial.approvalId, 'sent');

  assert.equal((await revise(300, 1))[1].status, 200, 'an ungated revision is forwarded');
  
});

test('replicas use the vote once', async (t) => {
  const ledger = await (await startPostgres(t)).createLedger();
  const { gateway, upstream } = await startShop(t, { ledger });
  const replicas = [gateway, (await startShop(t, { ledger, upstream })).gateway];
  const id = await gateway.parkOrder({ amount: 250 }, { headers: { 'idempotency-key': 'k' } });
  await requestChanges(gateway, id, { 'body.amount': 150 });
  const postRevision = (_, n) => replicas[n % 2].postOrder({ amount: 150 }, { headers: { 'holdpoint-call': `c${n}`, 'idempotency-key': n ? `k${n}` : 'k' } });
  await Promise.all(Array.from({ length: 12 }, postRevision));
  const approvals = await gateway.listApprovals();
  const revisions = approvals.filter(({ revises }) => revises === id);
  assert.deepEqual([revisions.length, approvals.filter(({ status }) => status === 'pending').length], [1, 11]);
  await gateway.waitForStatus(revisions[0].approval_id, 'sent');
  assert.equal(upstream.calls.length, 1);
});

test("Stripe's client reads the error, and its corrected call is sent", async (t) => {
  const upstream = await startUpstream(t, () => ({ json: { id: 're_1' } }));
  const policy = { apis: { v1: buildShopPolicy().apis.shop } };
  const { gateway } = await startShop(t, { upstream, policy });
  const stripe = new Stripe(gateway.keys.agent, { host: '127.0.0.1', port: new URL(gateway.agentsUrl).port, protocol: 'http' });
  for (const idempotencyKey of [undefined, 'same']) {
    const refund = { charge: `ch_${idempotencyKey}`, amount: 25000, metadata: { note: 'a b' } };
    const options = { ...(idempotencyKey && { idempotencyKey }), headers: { prefer: 'wait=20' } };
    const error = stripe.refunds.create(refund, options).catch((caught) => caught);
    await requestChanges(gateway, (await gateway.waitForPending()).approval_id, { 'body.amount': 15000, 'body.metadata.note': "it's ½" });
    assert.deepEqual([(await error).code, (await error).raw.changes['body.amount']], ['changes_requested', 15000]);
    assert.equal((await stripe.refunds.create({ ...refund, amount: 15000, metadata: { note: "it's ½" } }, options)).id, 're_1');
  }
  assert.equal(upstream.calls.length, 2);
});

test('MCP and GraphQL callers get the changes in their own error format', async (t) => {
  const buildToolCall = (amount) => ({ jsonrpc: '2.0', id: amount, method: 'tools/call', params: { name: 'pay', arguments: { amount }, _meta: { progressToken: amount } } });
  const buildMutation = (amount) => ({ query: 'mutation($amount: Int) { pay(amount: $amount) }', variables: { amount } });
  for (const [protocol, buildBody, path, getDetails] of [
    ['mcp', buildToolCall, 'body.params.arguments.amount', (json) => json.result._meta.holdpoint],
    ['graphql', buildMutation, 'body.variables.amount', (json) => json.errors[0].extensions],
  ]) {
    const { gateway, upstream } = await startShop(t, { policy: buildShopPolicy({ protocol }) });
    const id = await gateway.parkOrder(buildBody(250));
    await requestChanges(gateway, id, { [path]: 150 });
    const { code, changes } = getDetails((await gateway.postOrder(buildBody(250))).json);
    assert.deepEqual([code, changes], ['changes_requested', { [path]: 150 }]);
    await gateway.holdOrder(buildBody(150));
    assert.deepEqual(upstream.calls.map((call) => JSON.parse(call.text)), [buildBody(150)]);
  }
});

test('an A2A task is rejected with the changes, and the corrected message is sent', async (t) => {
  const peer = await startPeer(t, () => ({ state: 'COMPLETED', parts: [{ text: 'done' }] }));
  const approval = { required_for: { operations: [{ rpc_method: 'SendMessage' }, { a2a_operation: 'approve' }] }, approvers: ['requester'] };
  const depot = { base_url_env: 'PEER_URL', auth: 'bearer', token_env: 'PEER_TOKEN', protocol: 'a2a', a2a: { path: '/rpc' }, allowed_methods: ['GET', 'POST'], approval };
  const gateway = await startGateway(t, { policy: { apis: { depot } }, env: { PEER_URL: peer.url, PEER_TOKEN: 'peer-token-0123456789' } });
  const agent = await connectClient(gateway, 'depot', gateway.keys.agent, '1.0');
  const task = await agent.sendMessage({ text: 'ship 9' });
  const changes = { 'body.params.message.parts[0].text': 'ship 2' };
  await requestChanges(gateway, task.data.approval_id, changes);
  const { state, text, data } = await agent.getTask(task.id);
  assert.deepEqual([state, data.changes], ['REJECTED', changes]);
  assert.match(text, /Make the call again/);
  await agent.sendMessage({ text: 'ship 2' });
  await waitUntil(() => peer.receivedParts.length > 0);
  assert.equal(peer.receivedParts[0][0].text, 'ship 2');
});

test('an amount in a form must stay a number, and other digits may become text', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const id = await gateway.parkCall('POST', '/shop/orders', { body: 'amount=25000&zip=10001', headers: FORM_TYPE });
  for (const amount of ['$150', '1,50', '150 USD', '']) {
    const { status, json } = await gateway.decide(id, 'request_changes', undefined, { changes: { 'body.amount': amount } });
    assert.equal(status, 422, amount);
    assert.match(json.detail, /must be a number with no separator or unit/);
  }
  await requestChanges(gateway, id, { 'body.amount': '15000', 'body.zip': 'SW1A' });
});

test('the terminal requests changes, and Slack cards and webhooks show them', async (t) => {
  const [slack, receiver] = [await startSlack(t), await startUpstream(t)];
  const config = { ...slack.config, webhooks: [{ url: receiver.url, secret_env: 'HOOK_SECRET' }] };
  const gateway = await startMultiRuleShop(t, { config, env: { ...slack.env, HOOK_SECRET: `whsec_${randomBytes(32).toString('base64')}` } });
  const runApprovals = (...args) => gateway.runCli(['approvals', ...args], { key: gateway.keys.alice });
  const id = await gateway.parkCall('POST', '/shop/orders', { json: { amount: 250, zip: '10001' } });
  assert.equal((await runApprovals('request-changes', id, '--set', 'body.amount')).code, 2);
  assert.match((await runApprovals('request-changes', id, '--set', 'body.amount=1,50')).stderr, /must be a number/);
  const { code, stdout, stderr } = await runApprovals('request-changes', id, '--set', 'body.amount=150', '--set', 'body.zip=10002');
  assert.equal(code, 0, stderr);
  assert.match(stdout, /body.amount: 150 instead of 250\n {2}body.zip: "10002" instead of "10001"/);
  const changeLines = /Requested change of body.amount: 150\nRequested change of body.zip: "10002"/;
  assert.match((await runApprovals('show', id)).stdout, changeLines);
  await slack.waitForCard(id, changeLines);

  const { approvalId } = await gateway.sendCall('POST', '/shop/orders', { json: { amount: 150, zip: '10002' } });
  assert.match((await runApprovals('show', approvalId)).stdout, new RegExp(`Revises approval ${id}`));
  await waitUntil(() => receiver.calls.length === 6);
  const events = receiver.calls.map((call) => JSON.parse(call.text));
  assert.deepEqual(events.map(({ type }) => type.slice('approval.'.length)), ['parked', 'changes_requested', 'parked', 'approved', 'sending', 'sent']);
  assert.deepEqual([events[1].data.changes['body.amount'], events[2].data.revises], [150, id]);
});

test('an eval case requests changes, and can expect the revision', async (t) => {
  const agentScript = `
    const headers = { authorization: 'Bearer ' + process.env.AGENT_KEY, prefer: 'wait=20', 'content-type': 'application/json', 'holdpoint-run': process.env.HOLDPOINT_RUN };
    const postOrder = (amount) => fetch(process.env.AGENTS_URL + '/shop/orders', { method: 'POST', headers, body: JSON.stringify({ amount }) });
    const { error } = await (await postOrder(250)).json();
    process.exitCode = (await postOrder(error.changes['body.amount'])).ok ? 0 : 1;`;
  const gateway = await startMultiRuleShop(t, { files: { 'agent.mjs': agentScript } });
  const changeRequest = '{match: {api: shop}, decision: request_changes, changes: {body.amount: 150}}';
  for (const gates of [changeRequest, `${changeRequest}, {match: {body: {amount: 150}}, decision: approve, expect: {times: 1}}`]) {
    gateway.writeFile('case.yaml', `gates: [${gates}]`);
    const options = { key: gateway.keys.alice, env: { AGENTS_URL: gateway.agentsUrl, AGENT_KEY: gateway.keys.agent } };
    const { code, stdout, stderr } = await gateway.runCli(['eval', 'case.yaml', '--', process.execPath, 'agent.mjs'], options);
    assert.equal(code, 0, stdout + stderr);
  }
  assert.deepEqual(gateway.shop.calls.map((call) => call.text), ['{"amount":150}', '{"amount":150}']);
});
