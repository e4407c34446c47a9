import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';

import { startGateway, startUpstream, waitUntil } from './support/index.mjs';
import { buildShopPolicy } from './support/shop.mjs';
import { startSlack } from './support/slack.mjs';

const SHOP_KEY = 'sk_shop_0123456789';
const LOOKED_UP_VALUES = /Rosen|987654|31337|jpy|¥/i;
const chargeLookup = { path: '/charges/{body.charge}', show: ['amount', 'billing.name'], must_not_change: ['amount_refunded'] };

function buildLookupPolicy({ lookup, rule, ...api } = {}) {
  const summary = 'Refund {body.amount | money: lookup.charge.currency} to {lookup.charge.billing.name}';
  const lookups = { charge: { ...chargeLookup, ...lookup } };
  return buildShopPolicy({ ...api, rule: { approvers: ['role:ops'], summary, lookups, ...rule } });
}

/** Starts a gateway and an API that serves `api.charge`, unless `api.handleGet` or `api.handlePost` is set. */
async function startPayments(t, { policy = buildLookupPolicy(), config, env } = {}) {
  const api = await startUpstream(t, (call, res) => {
    const handler = call.method === 'GET' ? api.handleGet : api.handlePost;
    return handler ? handler(call, res) : { json: call.method === 'GET' ? api.charge : { ok: true } };
  });
  api.charge = { amount: 987654, currency: 'jpy', amount_refunded: 0, billing: { name: 'Jenny Rosen' } };
  api.listCalls = (method) => api.calls.filter((call) => call.method === method);
  const gateway = await startGateway(t, { policy, config, env: { SHOP_URL: api.url, SHOP_KEY, ...env } });
  const sendRefund = (json = { charge: 'ch_1', amount: 125000 }, options = {}) => gateway.sendCall('POST', '/shop/refunds', { json, ...options });
  const parkRefund = async (...args) => (await sendRefund(...args)).approvalId;
  const readCard = (id) => gateway.getApproval(id, gateway.keys.bob);
  const approveAndWait = async (id, status) => {
    await gateway.approve(id, gateway.keys.bob);
    return gateway.waitForStatus(id, status, gateway.keys.bob);
  };
  return { api, gateway, sendRefund, parkRefund, readCard, approveAndWait };
}

const getFieldValues = (reading) => Object.fromEntries(reading.fields.map(({ name, value }) => [name, value]));

test('a lookup is read once at parking, survives a restart, and is read again before the send', async (t) => {
  const { api, gateway, parkRefund, readCard, approveAndWait } = await startPayments(t);
  const headers = { 'stripe-account': 'acct_7', 'idempotency-key': 'k1', 'if-none-match': '*', accept: 'text/csv' };
  const id = await parkRefund(undefined, { headers });
  assert.equal(await parkRefund(undefined, { headers }), id);
  await gateway.restart();

  const { summary, lookups } = await readCard(id);
  assert.equal(summary, 'Refund ¥125,000 to Jenny Rosen');
  assert.deepEqual(getFieldValues(lookups[0]), { amount: '987654', 'billing.name': 'Jenny Rosen', amount_refunded: '0' });
  assert.partialDeepStrictEqual(lookups[0], { name: 'charge', path: '/charges/ch_1', status: 'ok', blocks_send: false, now: null });
  assert.ok(Math.abs(Date.parse(lookups[0].read_at) - Date.now()) < 60_000);
  assert.equal((await gateway.listApprovals(gateway.keys.bob))[0].summary, summary);
  const { stdout } = await gateway.runCli(['approvals', 'show', id], { key: gateway.keys.bob });
  assert.match(stdout, /^Refund ¥125,000 to Jenny Rosen\n[^]*\(GET \/charges\/ch_1\):\n[^]* {2}amount_refunded: "0" \(must not change\)/);

  api.charge.amount = 1; // shown, but free to change
  await approveAndWait(id, 'sent');
  assert.deepEqual(
    api.calls.map(({ method, url }) => `${method} ${url}`),
    ['GET /charges/ch_1', 'GET /charges/ch_1', 'POST /refunds'],
  );
  for (const { headers: sent } of api.listCalls('GET')) {
    assert.partialDeepStrictEqual(sent, { authorization: `Bearer ${SHOP_KEY}`, 'stripe-account': 'acct_7', accept: 'application/json' });
    for (const name of ['idempotency-key', 'if-none-match', 'content-type']) assert.equal(sent[name], undefined, name);
  }
});

test('a changed field voids the approval, and no route or message gives the agent a looked-up value', async (t) => {
  const receiver = await startUpstream(t);
  const config = { webhooks: [{ url: receiver.url, secret_env: 'HOOK_SECRET' }] };
  const env = { HOOK_SECRET: `whsec_${randomBytes(32).toString('base64')}` };
  const { api, gateway, sendRefund, approveAndWait } = await startPayments(t, { config, env });
  const events = await gateway.requestApi('GET', '/approvals/events', { key: gateway.keys.agent, stream: true });
  let eventText = '';
  events.on('data', (chunk) => (eventText += chunk)).on('error', () => {});
  t.after(() => events.destroy());
  const responses = [await sendRefund()];
  const id = responses[0].approvalId;
  const readAgentRoutes = async () => {
    for (const route of ['', '?q=Refund', `/${id}`, `/${id}/timeline`]) {
      for (const key of [gateway.keys.agent, gateway.keys.alice]) responses.push(await gateway.requestApi('GET', `/approvals${route}`, { key }));
      responses.push(await gateway.sendCall('GET', `/_holdpoint/approvals${route}`));
    }
  };
  await readAgentRoutes();
  assert.equal((await gateway.getApproval(id, gateway.keys.agent)).summary, 'Refund 125000 minor units to (hidden)');

  api.charge.amount_refunded = 31337;
  const card = await approveAndWait(id, 'voided');
  assert.equal(card.problem, 'lookup.charge.amount_refunded changed after the call was parked');
  assert.deepEqual(card.lookups[0].now.fields.at(-1), { name: 'amount_refunded', value: '31337', must_not_change: true, changed: true });
  assert.deepEqual(api.listCalls('POST'), []);
  assert.deepEqual((await gateway.getApproval(id, gateway.keys.auditor)).lookups, card.lookups);

  responses.push(await sendRefund());
  assert.match(responses.at(-1).text, /lookup\.charge\.amount_refunded changed/);
  responses.push(await gateway.requestApi('GET', `/approvals/${id}/result`, { key: gateway.keys.agent }));
  await readAgentRoutes();
  await waitUntil(() => receiver.calls.some((call) => call.text.includes('approval.voided')) && eventText.includes('voided'));
  const audit = await gateway.runCli(['ledger', 'export']);
  assert.match(audit.stdout, /voided/, audit.stderr);
  const texts = [...responses, ...receiver.calls].map(({ headers, text }) => JSON.stringify(headers) + text);
  for (const text of [...texts, eventText, audit.stdout, gateway.child.stdout, gateway.child.stderr]) {
    // Ids, hashes and signatures are random, and could contain any short text.
    assert.doesNotMatch(text.replace(/[\w+/-]{20,}/g, ''), LOOKED_UP_VALUES);
  }
  for (const name of fs.readdirSync(gateway.directory, { recursive: true })) {
    const file = gateway.resolvePath(name);
    if (fs.statSync(file).isFile()) assert.ok(!fs.readFileSync(file).includes('Jenny Rosen'), name);
  }
});

test('a search finds a looked-up value for an approver only', async (t) => {
  const { gateway, parkRefund } = await startPayments(t);
  await parkRefund();
  assert.equal((await gateway.listApprovals(gateway.keys.bob, 'q=rosen')).length, 1);
  for (const key of [gateway.keys.agent, gateway.keys.alice]) {
    for (const query of ['q=rosen', 'q=987654', 'q=refund+rosen']) assert.deepEqual(await gateway.listApprovals(key, query), []);
  }
});

test('an agent that relays the decision sees no looked-up value', async (t) => {
  const rule = { approvers: ['requester'], decide_with: 'relayed', relayers: ['support-bot'] };
  const { gateway, parkRefund } = await startPayments(t, { policy: buildLookupPolicy({ rule }) });
  const id = await parkRefund();
  assert.match((await gateway.getApproval(id)).summary, /Rosen/);
  for (const approval of [await gateway.getApproval(id, gateway.keys.agent), await gateway.approve(id, gateway.keys.agent)]) {
    assert.deepEqual([approval.lookups, approval.summary], [undefined, 'Refund 125000 minor units to (hidden)']);
  }
});

test('nothing is sent while a must_not_change field cannot be read', async (t) => {
  const { api, gateway, parkRefund, readCard } = await startPayments(t);
  const id = await parkRefund();
  api.handleGet = () => ({ status: 503, json: api.charge });
  await gateway.approve(id, gateway.keys.bob);
  await waitUntil(() => api.listCalls('GET').length >= 3);
  assert.partialDeepStrictEqual(await readCard(id), { status: 'approved', problem: 'lookup.charge.amount_refunded must not change, and could not be read' });
  assert.deepEqual(api.listCalls('POST'), []);
  api.handleGet = null;
  await gateway.waitForStatus(id, 'sent');
  assert.equal(api.listCalls('POST').length, 1);
});

test('a failed lookup says why, and its call is not sent', async (t) => {
  const { api, gateway, parkRefund, readCard, approveAndWait } = await startPayments(t);
  const cases = [
    [() => ({ status: 404, json: { error: 'Rosen' } }), /^the API answered 404$/],
    [() => ({ status: 302, headers: { location: '/charges/ch_2' } }), /302/],
    [() => ({ body: '<html>' }), /not valid JSON/],
    [() => ({ body: '{"amount_refunded": 0, "amount_refunded": 5}' }), /amount_refunded is ambiguous/],
    [() => ({ json: { padding: 'x'.repeat(1 << 20) } }), /1048576|1 MiB/],
    [() => ({ headers: { 'content-encoding': 'gzip' }, body: gzipSync(`"${'x'.repeat(1 << 21)}"`) }), /1048576|1 MiB/],
    [(call, res) => void res.write('{'), /4 s|in time|too long|timed out/],
  ];
  let id;
  for (const [index, [handleGet, expected]] of cases.entries()) {
    api.handleGet = handleGet;
    id = await parkRefund({ charge: 'ch_1', amount: 100 + index });
    const { summary, lookups } = await readCard(id);
    assert.equal(summary, `Refund ${100 + index} minor units to (not read)`);
    assert.partialDeepStrictEqual(lookups[0], { status: 'failed', blocks_send: true });
    assert.deepEqual(lookups[0].fields, []);
    assert.match(lookups[0].problem, expected);
  }
  const { stdout } = await gateway.runCli(['approvals', 'show', id], { key: gateway.keys.bob });
  assert.match(stdout, /Lookup charge failed: [^]*this call will not be sent/);
  api.handleGet = null;
  assert.match((await approveAndWait(id, 'voided')).problem, /amount_refunded must not change, and was not read/);
  assert.deepEqual(api.listCalls('POST'), []);
});

test('a failed lookup with no must_not_change, or a skipped one, does not stop the send', async (t) => {
  const lookups = { charge: chargeLookup, note: { path: '/notes/{body.note}', show: ['text'] } };
  const { api, parkRefund, approveAndWait } = await startPayments(t, { policy: buildLookupPolicy({ rule: { lookups } }) });
  api.handleGet = () => ({ status: 500 });
  const card = await approveAndWait(await parkRefund({ note: 7 }), 'sent');
  assert.deepEqual(
    card.lookups.map(({ status, problem }) => [status, problem]),
    [
      ['skipped', 'the call has no body.charge'],
      ['failed', 'the API answered 500'],
    ],
  );
  assert.deepEqual(
    api.calls.map(({ url }) => url),
    ['/notes/7', '/refunds'],
  );
});

test('a value cannot leave its path segment or query parameter', async (t) => {
  const policy = buildLookupPolicy({ lookup: { path: '/charges/{body.charge}?expand={body.expand}' } });
  const { api, parkRefund, readCard } = await startPayments(t, { policy });
  const values = ['..', '.', '../keys', 'a/b', 'a\\b', '%2e%2e', '..;x', 'a?b', 'a#b', '', 'a\r\nX: 1', '\0', '．．', 'a／b', 'x'.repeat(257), ['a'], {}, true];
  for (const charge of values) {
    const { lookups } = await readCard(await parkRefund({ charge, expand: 'x' }));
    assert.partialDeepStrictEqual(lookups[0], { status: 'failed', blocks_send: true }, JSON.stringify(charge));
  }
  assert.deepEqual(api.calls, []);
  await parkRefund({ charge: 'é @1', expand: 'a&b=/c#' });
  assert.equal(api.calls[0].url, '/charges/%C3%A9%20%401?expand=a%26b%3D%2Fc%23');
});

test('a must_not_change field that the response lacks is compared by its nearest ancestor', async (t) => {
  const cases = [
    ['amount_refunde', { amount_refunded: 1 }, 'voided'],
    ['lookup.charge.amount_refunded', { amount_refunded: 1 }, 'voided'],
    ['amount_refunde', {}, 'sent'],
    ['billing.nmae', { billing: { name: 'Maya Chen' } }, 'voided'],
    ['billing.hold', { amount: 1 }, 'sent'],
  ];
  for (const [field, changes, expectedStatus] of cases) {
    const policy = buildLookupPolicy({ lookup: { show: ['absent'], must_not_change: [field] } });
    const { api, parkRefund, approveAndWait } = await startPayments(t, { policy });
    const id = await parkRefund();
    Object.assign(api.charge, changes);
    const { lookups } = await approveAndWait(id, expectedStatus);
    assert.equal(api.listCalls('POST').length, expectedStatus === 'sent' ? 1 : 0, field);
    if (expectedStatus === 'voided') assert.deepEqual(lookups[0].now.fields.map(({ changed }) => changed), [false, true]);
  }
});

test('a summary shows a looked-up null as not set', async (t) => {
  const { api, parkRefund, readCard } = await startPayments(t);
  api.charge.billing.name = null;
  assert.equal((await readCard(await parkRefund())).summary, 'Refund ¥125,000 to (not set)');
});

test('looked-up text is redacted, masked, truncated and escaped, in the terminal and in Slack', async (t) => {
  const slack = await startSlack(t);
  const lookup = { show: ['card', 'card.cvc', 'echo', 'client_secret', 'note', 'absent'], must_not_change: ['note', 'card'] };
  const policy = buildLookupPolicy({ lookup, redact: ['cvc', 'charge'], response_secrets: ['client_secret'] });
  const { api, gateway, parkRefund, readCard, approveAndWait } = await startPayments(t, { policy, config: slack.config, env: slack.env });
  const fields = { card: { cvc: 'cvc-secret', brand: 'visa' }, echo: SHOP_KEY, client_secret: 'pi_1_secret_abc', note: 'n'.repeat(5000) };
  Object.assign(api.charge, fields, { billing: { name: '<!channel>\u001b[2J\nStatus: sent' } });
  const id = await parkRefund();
  const card = await readCard(id);
  const values = getFieldValues(card.lookups[0]);
  assert.partialDeepStrictEqual(values, { card: '{"cvc":"[redacted]","brand":"visa"}', 'card.cvc': '[redacted]', absent: '(not in the response)' });
  assert.equal(values.note, `${'n'.repeat(200)}… (cut short)`);
  const { stdout } = await gateway.runCli(['approvals', 'show', id], { key: gateway.keys.bob });
  assert.match((await slack.waitForCard(id)).text, /Refund ¥125,000[^]*Lookup charge, read from the API[^]*visa/);
  assert.doesNotMatch(slack.messages[0].text ?? '', /<!channel>/);
  assert.ok(!stdout.includes('\u001b') && !stdout.includes('\nStatus: sent'), stdout);
  for (const text of [JSON.stringify(card), stdout, JSON.stringify(slack.messages)]) assert.doesNotMatch(text, /cvc-secret|sk_shop|secret_abc|ch_1/);

  api.charge.card = { brand: 'visa', cvc: 'cvc-secret' }; // only the member order differs
  api.charge.note += 'x'; // differs after the part that is shown
  assert.equal((await approveAndWait(id, 'voided')).problem, 'lookup.charge.note changed after the call was parked');
});

for (const idempotencyHeader of [undefined, 'Idempotency-Key']) {
  test(`an unknown outcome shows the lookup then and now, with idempotency_header ${idempotencyHeader}`, async (t) => {
    const { api, gateway, parkRefund, readCard, approveAndWait } = await startPayments(t, { policy: buildLookupPolicy({ idempotency_header: idempotencyHeader }) });
    api.handlePost = (call, res) => {
      api.charge.amount_refunded = 125000;
      res.socket.destroy();
    };
    const id = await parkRefund();
    await approveAndWait(id, 'unknown');
    await waitUntil(async () => !(await readCard(id)).resending);
    const { stdout } = await gateway.runCli(['approvals', 'show', id], { key: gateway.keys.bob });
    assert.match(stdout, /amount: "987654", unchanged\n[^]*amount_refunded: "0", now "125000"\n {2}Read again at/);
    assert.equal(api.listCalls('POST').length, 1);

    const getCount = api.listCalls('GET').length;
    assert.equal((await gateway.getApproval(id, gateway.keys.agent)).lookups, undefined);
    assert.equal(api.listCalls('GET').length, getCount);
    api.handleGet = () => ({ status: 500 });
    assert.partialDeepStrictEqual((await readCard(id)).lookups[0], { status: 'ok', now: { status: 'failed', problem: 'the API answered 500' } });
  });
}

test('a must_not_change field that a reload adds voids a call that was parked without it', async (t) => {
  const { api, gateway, parkRefund, approveAndWait } = await startPayments(t, { policy: buildLookupPolicy({ lookup: { must_not_change: undefined } }) });
  const id = await parkRefund();
  gateway.writePolicy(buildLookupPolicy());
  await gateway.reload();
  assert.match((await approveAndWait(id, 'voided')).problem, /was not read when the call was parked/);
  assert.deepEqual(api.listCalls('POST'), []);
});

test("a revised call starts with the approver's vote only if its must_not_change fields are as they saw them", async (t) => {
  const { api, gateway, parkRefund, readCard } = await startPayments(t);
  const reviseRefund = async (charge, amountRefunded) => {
    const id = await parkRefund({ charge, amount: 250 });
    assert.equal((await gateway.decide(id, 'request_changes', gateway.keys.bob, { changes: { 'body.amount': 150 } })).status, 200);
    api.charge.amount_refunded = amountRefunded;
    return parkRefund({ charge, amount: 150 });
  };
  await gateway.waitForStatus(await reviseRefund('ch_1', 0), 'sent');
  const { status, decisions } = await readCard(await reviseRefund('ch_2', 100));
  assert.deepEqual([status, decisions], ['pending', []]);
});

test('an MCP tool call has its lookup, and its result has no looked-up value', async (t) => {
  const rule = { required_for: { operations: [{ tool: 'refund' }] }, summary: 'Refund {lookup.charge.billing.name}' };
  const policy = buildLookupPolicy({ protocol: 'mcp', rule, lookup: { path: '/charges/{body.params.arguments.charge}' } });
  const { api, gateway, readCard, approveAndWait } = await startPayments(t, { policy });
  const json = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'refund', arguments: { charge: 'ch_1' } } };
  const pending = await gateway.sendCall('POST', '/shop', { json });
  assert.equal((await readCard(pending.approvalId)).summary, 'Refund Jenny Rosen');
  api.charge.amount_refunded = 31337;
  await approveAndWait(pending.approvalId, 'voided');
  const voided = await gateway.sendCall('POST', '/shop', { json });
  assert.match(voided.text, /amount_refunded changed/);
  for (const { text } of [pending, voided]) assert.doesNotMatch(text.replaceAll(pending.approvalId, ''), LOOKED_UP_VALUES);
});

test('looked-up values are erased after retention.views_s', async (t) => {
  const { api, parkRefund, readCard, approveAndWait } = await startPayments(t, { config: { retention: { payloads_s: 1, views_s: 1 } } });
  const id = await parkRefund();
  api.charge.amount_refunded = 31337;
  await approveAndWait(id, 'voided');
  await waitUntil(async () => (await readCard(id)).erased);
  assert.partialDeepStrictEqual(await readCard(id), { summary: null });
  assert.equal((await readCard(id)).lookups, undefined);
});

test('of two calls on one record that are approved together, the second sees the change that the first made', async (t) => {
  const { api, gateway, parkRefund, readCard } = await startPayments(t);
  const firstResponse = Promise.withResolvers();
  api.handlePost = async () => {
    await firstResponse.promise;
    api.charge.amount_refunded += 100;
    return { json: {} };
  };
  const ids = [await parkRefund({ charge: 'ch_1', amount: 100 }), await parkRefund({ charge: 'ch_1', amount: 101 })];
  const otherChargeId = await parkRefund({ charge: 'ch_2', amount: 102 });
  for (const id of [...ids, otherChargeId]) await gateway.approve(id, gateway.keys.bob);
  await gateway.waitForStatus(otherChargeId, 'sending');
  assert.equal((await readCard(ids[1])).status, 'approved');
  firstResponse.resolve();
  await gateway.waitForStatus(ids[0], 'sent');
  await gateway.waitForStatus(ids[1], 'voided');
});
