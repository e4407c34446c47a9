// Search, filters and statistics, which the gateway computes, and what the page shows while they load.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import {
  clickButton, getRows, openInboxAs, parkMails, retryAssertion, waitForCount, waitForMatch, waitForRowTitles, waitForText, waitForTexts, waitForValue,
} from './support/inbox.mjs';
import { startMultiRuleShop } from './support/multi-rule-shop.mjs';

/** Delays the page's requests that match `pattern` until the returned function is called. */
async function delayRequests(page, pattern) {
  const { promise, resolve } = Promise.withResolvers();
  await page.route(pattern, (route) => promise.then(() => route.continue()));
  return resolve;
}

test('search finds a body value beyond the loaded rows, and statistics count every call', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const parkOrder = (index) => gateway.parkCall('POST', '/shop/mail', { json: { subject: `mail ${index}`, order: `ORD-${index}-X` } });
  await parkOrder(0);
  for (let index = 1; index <= 200; index += 10) await Promise.all(Array.from({ length: 10 }, (_, offset) => parkOrder(index + offset)));
  await parkOrder(201);
  const page = await openInboxAs(t, gateway, 'alice');
  await waitForCount(getRows(page), 200);
  await page.getByLabel('Search').fill('ord-201-x');
  await waitForRowTitles(page, ['Send mail 201']);
  await waitForTexts(page.locator('nav .badge'), ['200+']);

  await page.getByRole('link', { name: 'History' }).click();
  await waitForText(page, '202 calls of any status');
  await clickButton(page, 'Load more');
  await waitForCount(getRows(page), 202);
  await page.getByLabel('Search').fill('ord-0-x');
  await waitForRowTitles(page, ['Send mail 0']);
  await waitForText(page, '1 call of any status');
});

test('each filter narrows the list and is kept in the URL', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const [id] = await parkMails(gateway, ['decided']);
  await gateway.reject(id);
  await gateway.parkCall('POST', '/shop/mail', { key: gateway.keys.otherAgent, json: { subject: 'other' } });
  const page = await openInboxAs(t, gateway, 'auditor', { hash: '#/history' });
  await page.getByText('More filters').click();
  const cases = [
    ['Agent', 'billing-bot', ['Send other']],
    ['Requester', 'alice', ['Send decided']],
    ['From', '2199-01-01', []],
    ['To', '2020-01-01', []],
    ['Decided by', 'alice', ['Send decided']],
  ];
  for (const [label, value, titles] of cases) {
    await clickButton(page, 'Clear filters');
    await waitForCount(getRows(page), 2);
    await page.getByLabel(label, { exact: true }).fill(value);
    await (titles.length > 0 ? waitForRowTitles(page, titles) : waitForText(page, 'Nothing matches these filters'));
  }
  await page.waitForURL(/#\/history\?decided_by=alice$/);
  await page.reload();
  await waitForValue(page.getByLabel('Decided by'), 'alice');
  await waitForRowTitles(page, ['Send decided']);

  await page.getByRole('link', { name: 'Queue' }).click();
  await waitForRowTitles(page, ['Send other']);
  await page.getByLabel('Whose').selectOption('I can decide');
  await waitForText(page, 'Nothing matches these filters');
});

test('the page shows no figures while it loads, and ignores the response to a previous search', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const [id] = await parkMails(gateway, ['apples', 'pears']);
  await gateway.reject(id);
  const page = await openInboxAs(t, gateway, 'alice');
  await waitForRowTitles(page, ['Send pears']);
  const resumeHistory = await delayRequests(page, /\/approvals(\/statistics)?\?(?!.*status=)/);
  await page.getByRole('link', { name: 'History' }).click();
  await waitForCount(page.getByText('Loading…'), 2);
  await retryAssertion(async () => assert.doesNotMatch(await page.locator('main').innerText(), /No calls|\d/));
  resumeHistory();
  await waitForMatch(page.locator('.statistics'), /Approved\s+0\s+Rejected\s+1/);

  const resumeSearch = await delayRequests(page, /\/approvals\?.*q=apples/);
  await Promise.all([page.waitForRequest(/\/approvals\?.*q=apples/), page.getByLabel('Search').fill('apples')]);
  await page.getByLabel('Search').fill('pears');
  await waitForRowTitles(page, ['Send pears']);
  resumeSearch();
  await parkMails(gateway, ['pears too']);
  await waitForRowTitles(page, ['Send pears too', 'Send pears']);
});
