import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { createTempDirectory, runHoldpoint } from './support/index.mjs';
import { buildShopPolicy } from './support/shop.mjs';

const charge = { path: '/charges/{body.charge}', show: ['amount'], must_not_change: ['amount_refunded'] };
const buildPolicy = (rule) => buildShopPolicy({ rule: { lookups: { charge }, ...rule } });

/** Runs `holdpoint policy` in a directory that has `files`, and returns its exit code and output. */
async function runPolicyCommand(args, files) {
  const cwd = createTempDirectory();
  for (const [name, content] of Object.entries(files)) fs.writeFileSync(path.join(cwd, name), JSON.stringify(content, null, 2));
  const { code, stdout, stderr } = await runHoldpoint(['policy', ...args], { cwd });
  return { code, output: stdout + stderr };
}

const runPolicyTests = (policy, tests) =>
  runPolicyCommand(['test', 'cases.yaml'], {
    'api-policy.yaml': policy,
    'cases.yaml': { tests: tests.map((fields) => ({ api: 'shop', method: 'POST', path: '/refunds', expect: 'gate', ...fields })) },
  });

test('policy check names the cause of an invalid lookup or filter', async () => {
  const withLookup = (fields) => ({ lookups: { charge: { ...charge, ...fields } } });
  const cases = [
    [{ summary: '{body.amount | dollars}' }, /unknown filter "dollars"/],
    [{ summary: '{body.amount|}' }, /unknown filter ""/],
    [{ summary: '{body.amount | money}' }, /write an ISO 4217 code or a field/],
    [{ summary: '{body.amount | money: uds}' }, /currency "uds"/],
    [{ summary: '{body.amount | money: usd | money: eur}' }, /more than one filter/],
    [{ summary: '{lookup.charge}' }, /must be lookup.NAME.FIELD/],
    [{ summary: '{body.amount | money: lookup.order.currency}' }, /needs a lookup named "order"/],
    [withLookup({ path: 'https://example.com/x' }), /does not begin with \//],
    [withLookup({ path: '/charges/{lookup.charge.id}' }), /only fields of the call/],
    [withLookup({ path: '/charges/{body.ids[*]}' }), /several values/],
    [withLookup({ path: '/charges/{path.id}' }), /needs \{id\} in a path/],
    [withLookup({ show: ['a, b'] }), /must be one field/],
    [withLookup({ must_not_chnage: ['a'] }), /did you mean "must_not_change"/],
    [withLookup({ show: Array.from({ length: 16 }, (_, index) => `f${index}`) }), /17 fields.*limit is 16/],
    [{ lookups: { a: charge, b: charge, c: charge, d: charge, e: charge } }, /5 lookups; the limit is 4/],
  ];
  for (const [rule, expected] of cases) {
    const { code, output } = await runPolicyCommand(['check'], { 'api-policy.yaml': buildPolicy(rule) });
    assert.notEqual(code, 0, output);
    assert.match(output, expected);
  }
});

test('money formats minor units, and does not guess', async () => {
  const cases = [
    [125000, 'usd', '$1,250.00'],
    ['125000', 'JPY', '¥125,000'],
    [5, 'eur', '€0.05'],
    [0, 'gbp', '£0.00'],
    [-123456789, 'cad', '-CAD 1,234,567.89'],
    [1250, 'kwd', 'KWD 1.250'],
    ['123456789012345678901', 'usd', '$1,234,567,890,123,456,789.01'],
    [12.5, 'usd', '12.5 minor units of USD'],
    ['010', 'usd', '010 minor units of USD'],
    [500, 'isk', '500 minor units of ISK'],
    [500, 'btc', '500 minor units of btc'],
    [undefined, 'usd', '(not given)'],
  ];
  const tests = cases.map(([amount, currency, summary]) => ({ json: { amount, currency }, summary }));
  const { code, output } = await runPolicyTests(buildPolicy({ summary: '{body.amount | money: body.currency}' }), tests);
  assert.equal(code, 0, output);
  const fixed = await runPolicyTests(buildPolicy({ summary: "{body.amount|money:'isk'}" }), [{ json: { amount: 5000 }, summary: 'ISK 5,000' }]);
  assert.equal(fixed.code, 0, fixed.output);
});

test("policy test checks a lookup's path, and fills the summary from a sample response", async () => {
  const policy = buildPolicy({ summary: 'Refund {body.amount | money: lookup.charge.currency}' });
  const buildTest = (expectedPath) => ({
    form: { charge: 'ch_1', amount: 500 },
    lookups: { charge: { path: expectedPath, response: { currency: 'usd' } } },
    summary: 'Refund $5.00',
  });
  const passed = await runPolicyTests(policy, [buildTest('/charges/ch_1')]);
  assert.equal(passed.code, 0, passed.output);
  assert.match((await runPolicyTests(policy, [buildTest('/charges/ch_2')])).output, /to read \/charges\/ch_2, got \/charges\/ch_1/);
});

test('policy show, explain and diff report lookups', async () => {
  const files = { 'api-policy.yaml': buildPolicy(), 'new.yaml': buildPolicy({ lookups: { charge: { ...charge, must_not_change: undefined } } }) };
  const shown = await runPolicyCommand(['show'], files);
  assert.match(shown.output, /charge: GET \/charges\/\{body.charge\} for amount, amount_refunded \(must not change\)/);
  const explained = await runPolicyCommand(['explain', 'shop', 'POST', '/refunds', '--body', '{"charge": "ch_1"}'], files);
  assert.match(explained.output, /lookup +charge: GET \/charges\/ch_1 for amount/);
  const { output } = await runPolicyCommand(['diff', 'api-policy.yaml', 'new.yaml'], files);
  assert.match(output, /loosen[^]*must_not_change removed: amount_refunded/i);
});
