// Navigation, drafts, history, layout, error messages and the end of a session.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { formatJson, parseJson } from '../../gateway/inbox/web/json.js';
import {
  clickButton, getButton, getRows, openInboxAs, parkMails, PHONE_VIEWPORT, pressKeys, retryAssertion, signIn, TALL_BODY, waitForCount,
  waitForDecidableCard, waitForHeading, waitForMatch, waitForRowTitles, waitForText, waitForTexts, waitForValue,
} from './support/inbox.mjs';
import { policy, startMultiRuleShop } from './support/multi-rule-shop.mjs';

const createSubjects = (count) => Array.from({ length: count }, (_, index) => `order ${index}`);
const waitForRowCount = (page, count) => waitForCount(getRows(page), count);
const waitForScrollTop = (page, selector, scrollTop) =>
  page.waitForFunction((expected) => document.querySelector(expected.selector)?.scrollTop === expected.scrollTop, { selector, scrollTop });

/** Returns after the page has handled the scroll event. */
const scrollElement = (page, selector, scrollTop) => page.locator(selector).evaluate((element, top) =>
  new Promise((resolve) => {
    element.addEventListener('scroll', () => resolve());
    element.scrollTop = top;
  }), scrollTop);

test('parseJson keeps key order and digits within lossless members, and otherwise equals JSON.parse', () => {
  const document = { a: [1, -2.5e-7, true, null, [], {}, [[]]], 'b"\\': 'x\\"],:{ \u2028😀', ['__proto__']: { '': '' }, long: '\n'.repeat(1e6) };
  for (const text of [JSON.stringify(document), JSON.stringify(document, null, '\t')]) {
    assert.deepEqual(parseJson(text, []), document);
    assert.equal(formatJson(parseJson(`{"body": ${text}}`, ['body']).body), JSON.stringify(document, null, 2));
  }
  assert.equal(formatJson(parseJson('{"body":{"b":1.10,"2":1E400,"1":-0}}', ['body']).body), '{\n  "b": 1.10,\n  "2": 1E400,\n  "1": -0\n}');
  assert.throws(() => parseJson('{"body":[1,', ['body']), /incomplete/);
});

test('a requester withdraws a call, whose fields are in the order of the request', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const body = '{"name":"x","20":"b","3":{"z":1,"1":2}}';
  const id = await gateway.parkCall('POST', '/shop/deploys?b=1&7=2', { body, headers: { 'content-type': 'application/json' } });
  const approverPage = await openInboxAs(t, gateway, 'bob');
  await waitForDecidableCard(approverPage, 'POST /deploys');
  await waitForCount(getButton(approverPage, 'Withdraw'), 0);
  await waitForTexts(approverPage.locator('section .fields dt'), ['b', '7', 'name', '20', '3.z', '3.1']);

  await clickButton(await openInboxAs(t, gateway, 'alice'), 'Withdraw');
  await gateway.waitForStatus(id, 'withdrawn');
});

test('j and k continue from a decided call, keys scroll the card, and a draft is kept whole', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const ids = await parkMails(gateway, createSubjects(6), TALL_BODY);
  const page = await openInboxAs(t, gateway, 'alice');
  await page.getByRole('link', { name: 'Send order 3' }).click();
  await waitForHeading(page, 'Send order 3');
  const [pane, actionBar] = [await page.locator('.detail').boundingBox(), await page.locator('.actions').boundingBox()];
  await page.locator('.detail').evaluate((element) => (element.onscrollend = () => (globalThis.finalScrollTop = element.scrollTop)));
  await pressKeys(page, 'PageDown');
  const scrollTop = await (await page.waitForFunction(() => globalThis.finalScrollTop)).jsonValue();
  assert.ok(scrollTop <= pane.height - actionBar.height, `Page Down scrolled ${scrollTop} px and skipped content`);

  const comment = 'é'.repeat(2000);
  await page.getByLabel('Comment').fill(`${comment}abc`);
  await waitForText(page, 'too long: remove 3 of its bytes');
  await getButton(page, 'Reject', { disabled: true }).waitFor();
  await pressKeys(page, 'Backspace', 'Backspace', 'Backspace', 'Escape', 'j');
  await waitForHeading(page, 'Send order 4');
  await waitForValue(page.getByLabel('Comment'), '');
  await pressKeys(page, 'k');
  await waitForHeading(page, 'Send order 3');
  await clickButton(page, 'Reject');
  assert.equal((await gateway.waitForStatus(ids[3], 'rejected')).decisions[0].comment, comment);

  await waitForRowCount(page, 5);
  await pressKeys(page, 'j');
  await waitForHeading(page, 'Send order 4');
  await clickButton(page, 'Approve');
  await waitForRowCount(page, 4);
  await pressKeys(page, 'k');
  await waitForHeading(page, 'Send order 2');
});

test('a click survives arriving calls, and reload and Back restore the view', async (t) => {
  const gateway = await startMultiRuleShop(t);
  await parkMails(gateway, createSubjects(12), TALL_BODY);
  const page = await openInboxAs(t, gateway, 'alice');
  await waitForHeading(page, 'Send order 0');
  await page.getByRole('link', { name: 'Send order 2' }).hover();
  await page.mouse.down();
  await parkMails(gateway, ['late']);
  await page.waitForTimeout(300);
  await page.mouse.up();
  await waitForHeading(page, 'Send order 2');

  await page.getByRole('link', { name: 'History' }).click();
  await page.getByLabel('Search').fill('order');
  await page.getByLabel('Status').selectOption('Waiting');
  await waitForRowCount(page, 12);
  await page.getByRole('link', { name: 'Send order 8' }).click();
  await waitForHeading(page, 'Send order 8');
  await scrollElement(page, '.rows', 200);
  await scrollElement(page, '.detail', 300);
  const goAwayAndBack = async () => {
    await page.getByRole('link', { name: 'Standing' }).click();
    await waitForHeading(page, 'Standing permissions');
    await page.goBack();
  };
  for (const restoreView of [() => page.reload(), goAwayAndBack]) {
    await restoreView();
    await waitForHeading(page, 'Send order 8');
    await waitForRowCount(page, 12);
    await waitForScrollTop(page, '.rows', 200);
    await waitForScrollTop(page, '.detail', 300);
    await waitForTexts(page.locator('[aria-current=page]'), ['History']);
    await waitForValue(page.getByLabel('Search'), 'order');
    await waitForValue(page.getByLabel('Status'), 'pending');
  }
});

test('the history finds approved calls, shows the median of two waits, and explains errors in words', async (t) => {
  const gateway = await startMultiRuleShop(t);
  gateway.shop.handler = ({ text }) => ({ status: text.includes('invalid') ? 400 : 201 });
  const ids = await parkMails(gateway, ['valid', 'invalid', 'undecided']);
  const waitsMs = [];
  for (const [id, delayMs] of [[ids[0], 0], [ids[1], 2000]]) {
    await sleep(delayMs);
    await gateway.approve(id);
    const { decisions, created_at: createdAt } = await gateway.waitForStatus(id, 'sent');
    waitsMs.push(Date.parse(decisions[0].at) - Date.parse(createdAt));
  }
  await gateway.decide(ids[1], 'reject');
  const page = await openInboxAs(t, gateway, 'alice');
  await page.getByRole('link', { name: 'History' }).click();
  await page.getByLabel('Status').selectOption('Approved');
  await waitForMatch(page.locator('.statistics'), new RegExp(`Median wait\\s+${Math.round(Math.floor((waitsMs[0] + waitsMs[1]) / 2) / 1000)}s`));
  await waitForRowTitles(page, ['Send invalid', 'Send valid']);

  await page.getByRole('link', { name: 'Send invalid' }).click();
  await page.locator('.timeline .danger', { hasText: 'error 400' }).waitFor();
  await waitForMatch(page.locator('.timeline'), /^[^_]*refused · alice · with a key · the call had already been decided[^_]*$/);
});

test('standing permissions that ended leave the page, and errors do not accumulate', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const grantPermission = async (key, seconds, json = {}) => {
    const id = await gateway.parkCall('POST', '/shop/labels', { key, json, headers: { 'holdpoint-requester': 'alice' } });
    await gateway.approve(id, gateway.keys.alice, { standing: { uses: 2, seconds } });
  };
  await grantPermission(gateway.keys.chatAgent, 600);
  const page = await openInboxAs(t, gateway, 'alice', { hash: '#/standing' });
  await page.route('**/approvals/standing/*', (route) => route.abort());
  for (let count = 0; count < 2; count++) {
    await Promise.all([page.waitForEvent('requestfailed'), clickButton(page, 'Revoke')]);
    await waitForText(page, 'may still be in force');
  }
  await waitForCount(page.getByRole('alert'), 1);

  const key = gateway.keys.alice;
  const [permission] = (await gateway.requestApi('GET', '/approvals/standing', { key })).json.standing;
  await gateway.requestApi('DELETE', `/approvals/standing/${permission.standing_id}`, { key });
  await waitForText(page, 'None in force');
  await waitForCount(page.getByRole('alert'), 0);

  // Of these two, only the second remains after a second.
  await gateway.approve(await gateway.parkCall('POST', '/shop/labels', { json: {} }), key, { standing: { uses: 2, seconds: 1 } });
  await grantPermission(gateway.keys.chatAgent, 600, { name: 'second' });
  await waitForCount(page.locator('.permission', { hasText: 'chat-agent' }), 1);
  await waitForCount(page.locator('.permission'), 1);
});

test('an error on a card is cleared after recovery', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const [id] = await parkMails(gateway, ['first']);
  const page = await openInboxAs(t, gateway, 'alice');
  await waitForDecidableCard(page, 'Send first');
  await page.route(`**/approvals/${id}`, (route) => route.fulfill({ status: 502, body: '<h1>Bad Gateway</h1>' }));
  await clickButton(page, 'Approve');
  await waitForText(page, 'The gateway cannot be reached. Your action may or may not');
  await page.locator('.content').getByRole('alert').waitFor();
  await getButton(page, 'Approve', { disabled: true }).waitFor();
  await page.unrouteAll();
  await waitForText(page, 'has not recorded your last action');
  await waitForCount(page.getByRole('alert'), 0);
  await gateway.approve(id);
  await waitForText(page, 'Sent · 201');
  await waitForCount(page.locator('.notice:visible'), 0);
});

test('nothing overlaps at 960 px, and a phone shows the history list with whole titles', async (t) => {
  const keys = { longName: { person: 'maximiliane.featherstonehaugh@payments.example.com', roles: ['finance', 'operations-emea', 'audit'] } };
  const gateway = await startMultiRuleShop(t, { keys, config: { admin_roles: ['audit'] } });
  await parkMails(gateway, ['the corrected invoice and the delivery note for order 104233']);
  const page = await openInboxAs(t, gateway, 'longName', { viewport: { width: 960, height: 700 }, hash: '#/history' });
  await waitForRowCount(page, 1);
  await retryAssertion(async () => {
    const boxes = await page.locator('.top-bar > :not(nav), nav a').evaluateAll((elements) =>
      elements.map((element) => ({ left: element.getBoundingClientRect().left, width: element.scrollWidth })));
    boxes.forEach(({ left, width }, index) => assert.ok(left + width <= (boxes[index + 1]?.left ?? 960) + 1, `top bar item ${index}`));
  });

  await page.setViewportSize(PHONE_VIEWPORT);
  await page.reload();
  const title = page.locator('.row strong');
  await retryAssertion(async () => {
    assert.ok((await title.boundingBox()).y < PHONE_VIEWPORT.height / 3);
    assert.ok(await title.evaluate((element) => element.scrollWidth <= element.clientWidth && element.innerText.endsWith('104233')));
  });
  await page.getByText('Activity').click();
  await page.getByRole('img', { name: 'Calls held' }).waitFor();
});

test('an ended session is explained and keeps its draft, and a failed sign-out is reported', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const [, id] = await parkMails(gateway, ['first', 'second']);
  const page = await openInboxAs(t, gateway, 'alice', { hash: `#/approvals/${id}` });
  const expireSession = async () => {
    await page.context().clearCookies();
    await waitForText(page, 'Your session has ended');
  };
  await page.getByLabel('Comment').fill('half a thought');
  await expireSession();
  await signIn(page, gateway.keys.alice);
  await waitForHeading(page, 'Send second');
  await waitForValue(page.getByLabel('Comment'), 'half a thought');

  // The auditor may read both calls, but starts at the top of the queue, with no draft.
  await expireSession();
  await signIn(page, gateway.keys.auditor);
  await waitForHeading(page, 'Send first');
  await pressKeys(page, 'j');
  await waitForHeading(page, 'Send second');
  await waitForValue(page.getByLabel('Comment'), '');

  await page.route('**/session', (route) => (route.request().method() === 'DELETE' ? route.abort() : route.continue()));
  await clickButton(page, 'Sign out');
  await waitForText(page, 'did not confirm the sign-out');
  await page.waitForURL(`${gateway.approversUrl}/`);
  await page.reload();
  await signIn(page, gateway.keys.alice);
  await waitForHeading(page, 'Send first');
});

test('a gated MCP tool without a summary is listed by its name', async (t) => {
  const gateway = await startMultiRuleShop(t, {
    policy: `${policy}  files: {base_url_env: SHOP_URL, auth: none, protocol: mcp, allowed_methods: [POST], allowed_operations: [{tool: write_file}],
    approval: {required_for: {operations: [{tool: write_file}]}, approvers: [requester]}}`,
  });
  await gateway.sendCall('POST', '/files/', { json: { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'write_file', arguments: {} } } });
  const page = await openInboxAs(t, gateway, 'alice');
  await waitForRowTitles(page, ['tools/call write_file']);
});
