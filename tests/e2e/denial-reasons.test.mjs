// The response, the call log and `policy explain` say why a call was denied.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { startGateway, startUpstream, waitUntil } from './support/index.mjs';

const policy = `apis:
  shop:
    base_url_env: SHOP_URL
    auth: none
    allowed_methods: [GET, POST]
    redact: [pin]
    allowed_operations:
      - {path: /refunds, methods: [POST], when: [{field: body.amount, lte: 1000}]}
      - {path: /codes, methods: [POST], when: [{field: body.code, in: [a, b, c, d, e, f, "1.1"]}]}
      - {path: /cards, methods: [POST], when: [{field: body.card.pin, equals: "4711"}]}
      - {path: /notes, methods: [POST], when: [{field: body.text, starts_with: ok}]}
      - {path: /items, methods: [POST], when: [{field: "body.items[*].price", gt: 0}]}
      - {path: /transfers, methods: [POST], when: [{field: body.currency, equals: usd}]}
      - {path: /transfers, methods: [POST], when: [{field: body.currency, equals: eur}, {field: body.iban, present: true}]}
      - {path: /orders, methods: [GET, POST]}
    denied_operations:
      - {path: /orders, methods: [POST], when: [{field: body.total, gt: 50}]}
      - {path: /orders, methods: [POST], when: [{field: query.client_secret, present: true}, {field: query.client_secret, not_in: ["4711"]}]}
`;
const upstream = await startUpstream({ after }, () => ({ json: {}, headers: { 'x-request-id': 'upstream-1', 'request-id': 'upstream-2' } }));
const gateway = await startGateway({ after }, { policy, env: { SHOP_URL: upstream.url } });

const findLogEntry = (response) =>
  waitUntil(() => gateway.readCallLog().find((entry) => entry.request_id === response.headers['holdpoint-request-id']));
const postJson = (target, body) => gateway.sendCall('POST', `/shop${target}`, { body, headers: { 'content-type': 'application/json' } });

const cases = [
  ['/refunds', '{"amount":987654}', 8, 'mismatch', 'requires body.amount lte 1000: the value is too large'],
  ['/refunds', '{}', 8, 'missing', 'body.amount lte 1000: the field is missing'],
  ['/refunds', '{"amount":"many"}', 8, 'wrong_type', 'the value is not a number'],
  ['/refunds', '{"amount":null}', 8, 'wrong_type', 'the value is null'],
  ['/refunds', '{"amount":[1]}', 8, 'wrong_type', 'the value is an array'],
  ['/refunds', '{"amount":{}}', 8, 'wrong_type', 'the value is an object'],
  ['/refunds', '{"amount":1,"amount":2}', 8, 'ambiguous', 'the field is repeated'],
  ['/refunds', '{"amount":', 8, 'ambiguous', 'check its syntax and Content-Type'],
  ['/refunds?amount=1', '{"amount":1}', 8, 'ambiguous', 'in both the query and the body'],
  ['/codes', '{"code":"z"}', 9, 'mismatch', 'body.code in "a", "b", "c", "d", "e" and 2 more: the value is not in the list'],
  ['/codes', '{"code":true}', 9, 'wrong_type', 'a different type'],
  ['/codes', '{"code":"1.10"}', 9, 'ambiguous', 'equal as a number, but not as a string'],
  ['/cards', '{"card":{"pin":"987654"}}', 10, 'mismatch', 'body.card.pin equals [redacted]: the value is different'],
  ['/notes', '{"text":"OK then"}', 11, 'ambiguous', 'only if letter case is ignored'],
  ['/items', '{"items":[{"price":1},{"price":0}]}', 12, 'mismatch', 'body.items[*].price gt 0: the value is too small'],
  ['/transfers', '{"currency":"gbp"}', 13, 'mismatch', 'equals "usd": the value is different; it is the closest of 2 entries'],
  ['/transfers', '{"currency":"eur"}', 14, 'missing', 'body.iban present true: the field is missing'],
  ['/orders', '{"total":987654}', 17, undefined, 'denied_operations has POST /orders (line 17) when body.total gt 50'],
  ['/orders', '{}', 17, 'missing', 'a condition cannot be decided: body.total gt 50: the field is missing'],
  ['/orders?client_secret=987654', '{"total":1}', 18, undefined, 'query.client_secret not_in [redacted]'],
  ['/other', '{}', undefined, undefined, 'no entry in allowed_operations of shop matches'],
];
for (const [target, body, line, failure, expectedText] of cases) {
  test(`${target} ${body}: ${expectedText}`, async () => {
    const response = await postJson(target, body);
    const entry = await findLogEntry(response);
    assert.deepEqual([response.code, entry.rule_line, entry.condition_failure], ['policy_denied', line, failure]);
    assert.ok(entry.reason.includes(expectedText), entry.reason);
    assert.doesNotMatch(entry.reason, /987654|4711/);
    assert.equal(response.json.message, `${entry.reason} (request id ${entry.request_id})`);

    const { stdout } = await gateway.runCli(['policy', 'explain', 'shop', 'POST', target, '--body', body, '--json']);
    const explained = JSON.parse(stdout);
    assert.deepEqual([explained.reason, explained.rule_line, explained.condition_failure], [entry.reason, line, failure]);
  });
}

test('a denial distinguishes a wrong method from a wrong path', async () => {
  const getReason = async (target) => (await findLogEntry(await gateway.sendCall('GET', target))).reason;
  const noEntryReason = 'no entry in allowed_operations of shop matches';
  assert.equal(await getReason('/shop/refunds'), `${noEntryReason}; line 8 has POST /refunds, but the call's method is GET`);
  assert.equal(await getReason('/shop/refund'), noEntryReason);
});

test("every call has its own request id, and the upstream's request id headers are kept", async () => {
  const responses = await Promise.all(Array.from({ length: 20 }, () => gateway.sendCall('GET', '/shop/orders')));
  responses.push(await gateway.sendCall('GET', '/shop/orders', { key: 'wrong' }));
  const ids = responses.map((response) => response.headers['holdpoint-request-id']);
  assert.equal(new Set(ids).size, 21);
  for (const id of ids) assert.match(id, /^[0-9a-f]{16}$/);
  assert.deepEqual([responses[0].headers['x-request-id'], responses[0].headers['request-id']], ['upstream-1', 'upstream-2']);
  const allowed = await findLogEntry(responses[0]);
  assert.deepEqual([allowed.verdict, allowed.reason, allowed.trace_id], ['allow', undefined, undefined]);
  assert.equal((await findLogEntry(responses.at(-1))).code, 'unauthenticated');
});

test("with tracing off, the caller's trace id is logged and its traceparent is forwarded unchanged", async () => {
  const traceId = 'a1'.repeat(16);
  const headers = { traceparent: `00-${traceId}-${'b2'.repeat(8)}-01` };
  const denied = await gateway.sendCall('GET', '/shop/other', { headers });
  assert.deepEqual([denied.headers['holdpoint-trace-id'], (await findLogEntry(denied)).trace_id], [traceId, traceId]);
  await gateway.sendCall('GET', '/shop/orders', { headers });
  assert.equal(upstream.calls.at(-1).headers.traceparent, headers.traceparent);
});

test("a reason that would quote the caller's key is not logged", async () => {
  const entry = await findLogEntry(await gateway.sendCall('GET', `/${gateway.keys.agent}/orders`));
  assert.deepEqual([entry.code, entry.reason], ['policy_denied', undefined]);
  assert.ok(!gateway.child.stdout.includes(gateway.keys.agent));
});
