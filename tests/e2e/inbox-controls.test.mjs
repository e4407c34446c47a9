// Lookups and budgets on the card, requested changes, conditions of standing permissions, and the Agents page.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import {
  clickButton, getButton, openInboxAs, waitForCount, waitForDecidableCard, waitForHeading, waitForMatch, waitForText, waitForTexts, waitForValue,
} from './support/inbox.mjs';
import { startMultiRuleShop } from './support/multi-rule-shop.mjs';

const REFUND_POLICY = `
apis:
  shop:
    base_url_env: SHOP_URL
    auth: none
    allowed_methods: [GET, POST]
    budgets:
      - name: daily_refunds
        applies_to: {operations: [{path: /refunds, methods: [POST]}]}
        sum: body.amount
        max: 200000
        window_s: 86400
        per: agent
        approvers: ["role:finance"]
    approval:
      - required_for: {operations: [{path: /refunds, methods: [POST]}]}
        approvers: ["role:finance"]
        standing: {max_uses: 5, max_s: 600}
        lookups:
          charge: {path: "/charges/{body.charge}", show: [currency, name], must_not_change: [amount_refunded]}
        summary: "Refund {body.amount | money: lookup.charge.currency}"
`;

async function startRefundShop(t) {
  const gateway = await startMultiRuleShop(t, { policy: REFUND_POLICY });
  const charge = { currency: 'usd', name: '<b>Ada</b>', amount_refunded: 0 };
  gateway.shop.handler = ({ url, text }, response) => {
    if (url.startsWith('/charges/')) return url === '/charges/ch_1' ? { json: charge } : { status: 404, json: {} };
    if (!text.includes('disconnect')) return { status: 201, json: {} };
    charge.amount_refunded += JSON.parse(text).amount;
    response.destroy();
  };
  const parkRefund = (fields) => gateway.parkCall('POST', '/shop/refunds', { json: { charge: 'ch_1', ...fields } });
  return Object.assign(gateway, { charge, parkRefund });
}

const openCard = (page, gateway, id) => page.goto(`${gateway.approversUrl}/#/approvals/${id}`);

test('a card shows a lookup as text, the field that voided it, a failure, and both readings after an unknown outcome', async (t) => {
  const gateway = await startRefundShop(t);
  await gateway.parkRefund({ amount: 125000 });
  const page = await openInboxAs(t, gateway, 'dave');
  const panel = page.locator('.lookup');
  await waitForDecidableCard(page, 'Refund $1,250.00');
  await waitForMatch(panel, /Read from the API, .*\d:\d\d[^]*name\s+<b>Ada<\/b>\s+amount_refunded\s+0\s+Must not change/);
  await waitForCount(panel.locator('b'), 0);

  gateway.charge.amount_refunded = 700;
  await clickButton(page, 'Approve');
  await waitForText(page, 'Cause: lookup.charge.amount_refunded changed');

  await openCard(page, gateway, await gateway.parkRefund({ amount: 5, charge: 'ch_missing' }));
  await waitForMatch(panel, /The lookup failed: .*404.*will not be sent/);

  await openCard(page, gateway, await gateway.parkRefund({ amount: 300, note: 'disconnect' }));
  await waitForDecidableCard(page, 'Refund $3.00');
  await clickButton(page, 'Approve');
  await waitForMatch(panel, /usd\s+Unchanged[^]*amount_refunded\s+was 700\s+now 1000\s+Changed\s+Read again/);
});

test('a card shows what is left of a budget, and offers no standing permission for a call that exceeds it', async (t) => {
  const gateway = await startRefundShop(t);
  const id = await gateway.parkRefund({ amount: 125000 });
  const page = await openInboxAs(t, gateway, 'dave');
  await waitForMatch(page.locator('.budget'), /daily_refunds\s+Within budget\s+200,000 of 200,000 left. This call needs 125,000. Sum of body.amount per agent in 1 day/);
  await page.getByLabel('Also allow').waitFor();
  await clickButton(page, 'Approve');
  await gateway.waitForStatus(id, 'sent');

  await openCard(page, gateway, await gateway.parkRefund({ amount: 75001 }));
  await waitForMatch(page.locator('.budget'), /This call exceeds it\s+75,000 of 200,000 left. This call needs 75,001/);
  await waitForCount(page.getByLabel('Also allow'), 0);
});

test('an approver edits a value and sees the difference, and the corrected call carries the vote', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const parkRefund = (amount) => gateway.parkCall('POST', '/shop/refunds', {
    headers: { 'content-type': 'application/json' },
    body: `{"amount":${amount},"charge":"ch_1","note":"a\\r\\nb","card_number":"4242"}`,
  });
  const id = await parkRefund('25000');
  const page = await openInboxAs(t, gateway, 'carol');
  await clickButton(page, 'Request changes');
  const dialog = page.getByRole('dialog');
  await waitForTexts(dialog.locator('.editors dt'), ['body.amount', 'body.charge', 'body.note']);
  await dialog.getByLabel('body.amount').fill('150 dollars');
  await waitForText(dialog, 'Enter a number.');
  await getButton(dialog, 'Send to the agent', { disabled: true }).waitFor();
  await dialog.getByLabel('body.amount').fill('9007199254740993'); // A double would round it.
  await waitForMatch(dialog.locator('.difference'), /^body.amount\s+25000 → 9007199254740993$/);
  await dialog.getByLabel('Comment for the agent').fill('Partial refund');

  // A refusal keeps the dialog and its edits.
  await page.route(`**/approvals/${id}`, (route) => (route.request().method() === 'POST' ? route.abort() : route.continue()));
  await clickButton(dialog, 'Send to the agent');
  await dialog.getByRole('alert').waitFor();
  await page.unrouteAll({ behavior: 'wait' });
  await clickButton(dialog, 'Send to the agent');
  await dialog.waitFor({ state: 'detached' });
  await waitForMatch(page.locator('.card'), /Changes requested[^]*25000 → 9007199254740993[^]*“Partial refund”/);

  await parkRefund('9007199254740993');
  await page.getByRole('link', { name: 'the corrected call' }).click();
  await waitForMatch(page.locator('.card'), /This revises an earlier call.*approval of carol was carried over[^]*25000 → 9007199254740993[^]*1 of 2/);
  assert.equal(gateway.shop.calls.length, 0);
});

test('a standing permission proposes at most the approved amount, and lists the edited conditions', async (t) => {
  const gateway = await startMultiRuleShop(t, {
    policy: `apis: {shop: {base_url_env: SHOP_URL, auth: none, allowed_methods: [POST], approval: {required_for: {methods: [POST]},
      approvers: [requester], summary: "Pay {body.amount} to {body.to}", standing: {max_uses: 5, max_s: 600}}}}`,
  });
  const sendPayment = (amount, to) => gateway.sendCall('POST', '/shop/payments', { json: { amount, to } });
  await sendPayment(5, 'acct_1');
  const page = await openInboxAs(t, gateway, 'alice');
  await page.getByLabel('Also allow').check();
  const limit = page.getByLabel('body.amount is at most', { exact: true });
  await waitForValue(limit, '5');
  await waitForText(page, 'Other fields may have any value');
  await limit.fill('50');
  await page.getByLabel('Require that body.amount is at least').uncheck();
  await clickButton(page, 'Approve');
  await waitForText(page, 'Sent · 201');

  await page.getByRole('link', { name: 'Standing', exact: true }).click();
  await waitForHeading(page, 'Standing permissions');
  await waitForTexts(page.locator('.conditions li'), ['body.amount is at most 50', 'body.to is "acct_1"']);
  await gateway.waitForStatus((await sendPayment(51, 'acct_1')).approvalId, 'pending');
  await sendPayment(50, 'acct_1');
  await waitForText(page, '4 more calls');
});

test('an administrator freezes an agent after a confirmation and unfreezes it, and others have no Agents link', async (t) => {
  const gateway = await startMultiRuleShop(t, { config: { admin_roles: ['ops'] } });
  await gateway.parkCall('POST', '/shop/mail', { json: { subject: 'first' } });
  const page = await openInboxAs(t, gateway, 'bob');
  await page.getByRole('link', { name: 'Agents' }).click();
  const row = page.locator('.agent', { hasText: 'support-bot' });
  await waitForMatch(row, /Active[^]*1 open approval/);
  await clickButton(row, 'Freeze');
  await clickButton(page.getByRole('dialog'), 'Cancel');
  assert.equal((await gateway.sendCall('GET', '/shop/orders')).status, 201);

  await clickButton(row, 'Freeze');
  await clickButton(page.getByRole('dialog', { name: 'Freeze support-bot?' }), 'Freeze agent');
  await waitForText(page, 'support-bot is frozen: 1 approval voided');
  await waitForMatch(row, /Frozen by bob/);
  assert.equal((await gateway.sendCall('GET', '/shop/orders')).code, 'agent_frozen');
  await clickButton(row, 'Unfreeze');
  await waitForText(page, 'support-bot can make calls again');
  assert.equal((await gateway.sendCall('GET', '/shop/orders')).status, 201);

  await waitForTexts((await openInboxAs(t, gateway, 'dave')).getByRole('navigation').getByRole('link'), ['Queue', 'History', 'Standing']);
});

test('the difference shows an edited amount as money, if the headline does', async (t) => {
  const gateway = await startRefundShop(t);
  await gateway.parkRefund({ amount: 125000 });
  const page = await openInboxAs(t, gateway, 'dave');
  await waitForDecidableCard(page, 'Refund $1,250.00');
  await clickButton(page, 'Request changes');
  const dialog = page.getByRole('dialog');
  await dialog.getByLabel('body.amount').fill('150');
  await waitForMatch(dialog.locator('.difference'), /^body.amount\s+125000 → 150 \(\$1\.50\)$/);
});
