// No key press, click, re-render or lost connection may decide a call unintentionally.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import {
  clickButton, getButton, openInboxAs, parkMails, PHONE_VIEWPORT, pressKeys, retryAssertion, TALL_BODY, waitForCount, waitForDecidableCard,
  waitForHeading, waitForRowTitles, waitForText, waitForTexts, waitForValue,
} from './support/inbox.mjs';
import { policy, startMultiRuleShop } from './support/multi-rule-shop.mjs';

/** Returns a function that lists the page's non-GET requests so far, as "METHOD path". */
async function recordMutations(page) {
  await page.evaluate(() => {
    const originalFetch = fetch;
    globalThis.mutations = [];
    globalThis.fetch = (path, options) => {
      if (options.method !== 'GET') globalThis.mutations.push(`${options.method} ${path}`);
      return originalFetch(path, options);
    };
  });
  return () => page.evaluate(() => globalThis.mutations);
}

async function getCenter(locator) {
  const { x, y, width, height } = await locator.boundingBox();
  return [x + width / 2, y + height / 2];
}

test('typed text never runs as shortcuts', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const [, secondId] = await parkMails(gateway, ['first', 'second', 'third']);
  const page = await openInboxAs(t, gateway, 'alice');
  const getMutations = await recordMutations(page);
  // The page measures the interval between keys by `timeStamp`, which must not depend on this machine's load.
  const setKeyTime = (value) => page.evaluate((timeMs) => void Object.defineProperty(KeyboardEvent.prototype, 'timeStamp', { value: timeMs, configurable: true }), value);
  await setKeyTime(0);

  // With no text box focused, also when the text ends in a shortcut letter and Enter.
  for (const text of ['ok a \n', 'thanks Maria\n', 'see you later\n', 'a test\n', 'ar\n', ' a\n', 'A\n', 'é a\n']) {
    await waitForDecidableCard(page, 'Send first');
    await page.keyboard.type(text);
    assert.deepEqual(await getMutations(), [], text);
    await pressKeys(page, 'Escape');
  }
  await page.keyboard.type('hm');
  await waitForText(page, 'shortcuts are paused');
  await setKeyTime(600);
  await pressKeys(page, 'a', 'Enter', 'j');
  await waitForHeading(page, 'Send first');
  await pressKeys(page, 'Escape');
  await page.keyboard.type('jar\n');
  assert.deepEqual(await getMutations(), []);

  // While someone else ends the call, the comment box keeps the focus and the text.
  await waitForDecidableCard(page, 'Send second');
  await pressKeys(page, 'c');
  await page.keyboard.type('looks ');
  await gateway.reject(secondId);
  await waitForText(page, 'Your comment was not sent');
  await page.keyboard.type('ok a \nka\n');
  await waitForValue(page.getByLabel('Comment'), 'looks ok a \nka\n');

  // A number input is removed when its call ends.
  const labelId = await gateway.parkCall('POST', '/shop/labels', { json: {} });
  await page.getByRole('link', { name: 'POST /labels' }).click();
  await page.getByLabel('Seconds').pressSequentially('1');
  await gateway.reject(labelId);
  await page.getByLabel('Seconds').waitFor({ state: 'detached' });
  await page.keyboard.type('2ka\n');
  await waitForHeading(page, 'POST /labels');
  assert.deepEqual(await getMutations(), []);
});

test('only a new, unmodified Enter confirms a focused decision, and Space scrolls', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const [id] = await parkMails(gateway, ['first', 'second'], TALL_BODY);
  const page = await openInboxAs(t, gateway, 'alice');
  const getMutations = await recordMutations(page);
  await waitForDecidableCard(page, 'Send first');

  await pressKeys(page, 'a', 'Space', 'Enter');
  await page.waitForFunction(() => document.querySelector('.detail').scrollTop > 0);
  const keySequences = [['r', 'Space'], ['c', 'Tab', 'Space'], ['a', 'ArrowDown', 'Enter'], ['a', 'Escape', 'Enter'], ['a', 'Shift+Enter'], ['a', '?', 'Enter', 'Enter']];
  for (const keys of keySequences) {
    await pressKeys(page, 'Escape', ...keys);
    assert.deepEqual(await getMutations(), [], keys.join());
  }
  await page.locator('dialog').waitFor({ state: 'detached' });
  await pressKeys(page, 'Escape');
  await page.keyboard.down('Enter');
  await pressKeys(page, 'a');
  await page.keyboard.down('Enter'); // auto-repeat
  await page.keyboard.up('Enter');
  assert.deepEqual(await getMutations(), []);

  await pressKeys(page, 'Enter', 'Enter');
  await gateway.waitForStatus(id, 'sent');
  assert.deepEqual(await getMutations(), [`POST approvals/${id}`]);
});

test('a filter survives Escape and decisions, and closes the open card', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const ids = await parkMails(gateway, ['outside', 'match 1', 'outside too', 'match 2']);
  const page = await openInboxAs(t, gateway, 'alice');
  const getMutations = await recordMutations(page);
  await waitForDecidableCard(page, 'Send outside');

  await page.keyboard.type('/match');
  await pressKeys(page, 'Escape', 'a', 'Enter');
  await parkMails(gateway, ['match 3']);
  await waitForRowTitles(page, ['Send match 1', 'Send match 2', 'Send match 3']);
  await waitForText(page, 'No call is open');
  for (const headline of ['Send match 1', 'Send match 2']) {
    await pressKeys(page, 'j');
    await waitForDecidableCard(page, headline);
    await pressKeys(page, 'a', 'Enter');
    await page.locator('.row', { hasText: headline }).waitFor({ state: 'detached' });
  }
  await waitForValue(page.getByLabel('Search'), 'match');
  assert.deepEqual(await getMutations(), [`POST approvals/${ids[1]}`, `POST approvals/${ids[3]}`]);

  await pressKeys(page, '2');
  await page.getByLabel('Status').waitFor();
  await pressKeys(page, '1');
  await page.getByLabel('Status').waitFor({ state: 'hidden' });
  await waitForRowTitles(page, ['Send match 3']);
  await pressKeys(page, 'j');
  await waitForHeading(page, 'Send match 3');
  await pressKeys(page, '2');
  await page.getByRole('link', { name: 'Send outside too' }).click();
  await waitForDecidableCard(page, 'Send outside too');
  await page.getByLabel('Status').selectOption('Sent');
  await waitForCount(page.locator('.card'), 0);
});

for (const viewport of [undefined, PHONE_VIEWPORT]) {
  test(`repeated clicks on Approve do not resolve an unknown outcome${viewport ? ', on a phone' : ''}`, async (t) => {
    const gateway = await startMultiRuleShop(t);
    const id = await gateway.parkCall('POST', '/shop/lost', { json: {} });
    const page = await openInboxAs(t, gateway, 'alice', { viewport, hash: `#/approvals/${id}` });
    const getMutations = await recordMutations(page);
    await getButton(page, 'Approve').hover();
    const position = await getCenter(getButton(page, 'Approve'));
    await getButton(page, 'Approve').dblclick();
    await page.getByLabel('It arrived').waitFor();
    for (const clickCount of [2, 1]) {
      await page.mouse.click(...position, { clickCount });
      await page.waitForTimeout(600);
    }
    assert.deepEqual(await getMutations(), [`POST approvals/${id}`]);

    await page.getByLabel('It did not arrive').check();
    await clickButton(page, 'Record outcome');
    await gateway.waitForStatus(id, 'failed');
    await waitForText(page, '· it did not arrive');
  });
}

test('input that began before a card appeared or changed does not decide it', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const page = await openInboxAs(t, gateway, 'carol');
  await waitForText(page, 'All clear');
  const getMutations = await recordMutations(page);
  // Suspends only the 500 ms activation delay. A paused clock would also suspend the page's reloads.
  await page.evaluate(() => {
    const originalSetTimeout = setTimeout;
    globalThis.delayCallbacks = [];
    globalThis.setTimeout = (callback, delayMs) => originalSetTimeout(delayMs === 500 ? (globalThis.delayCallbacks.push(callback), () => {}) : callback, delayMs);
    globalThis.endDelay = () => {
      globalThis.setTimeout = originalSetTimeout;
      globalThis.delayCallbacks.at(-1)();
    };
  });
  const countDelayStarts = () => page.evaluate(() => globalThis.delayCallbacks.length);

  // The card opens by itself.
  const id = await gateway.parkCall('POST', '/shop/refunds', { json: { amount: 500000, charge: 'ch_1' } });
  await waitForHeading(page, 'Refund 500000 cents of ch_1');
  const position = await getCenter(getButton(page, 'Approve'));
  await pressKeys(page, 'a', 'Enter');
  const delayStartCount = await countDelayStarts();
  await page.mouse.click(...position);
  await retryAssertion(async () => assert.ok((await countDelayStarts()) > delayStartCount, 'a click restarts the delay'));
  await page.mouse.down();
  await page.evaluate(() => globalThis.endDelay());
  await waitForDecidableCard(page, 'Refund 500000 cents of ch_1');
  await page.mouse.up();
  assert.deepEqual(await getMutations(), []);

  // Another vote turns this user's approval into the one that sends the call.
  await pressKeys(page, 'a');
  await gateway.approve(id, gateway.keys.dave);
  await waitForText(page, 'short of the quorum');
  await waitForDecidableCard(page, 'Refund 500000 cents of ch_1');
  await pressKeys(page, 'Enter');
  assert.deepEqual(await getMutations(), []);
});

test('a frozen or stopped gateway disables decisions and is never shown as all clear', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const [id] = await parkMails(gateway, ['first']);
  const [page, emptyPage] = [await openInboxAs(t, gateway, 'alice'), await openInboxAs(t, gateway, 'dave')];
  const getMutations = await recordMutations(page);

  const outages = [
    [() => gateway.sendSignal('SIGSTOP'), () => gateway.sendSignal('SIGCONT')],
    [() => gateway.kill(), () => gateway.start()],
  ];
  for (const [beginOutage, endOutage] of outages) {
    await waitForText(emptyPage, 'All clear');
    await waitForDecidableCard(page, 'Send first');
    await pressKeys(page, 'Escape', 'a');
    await beginOutage();
    for (const tab of [page, emptyPage]) {
      await waitForText(tab, 'The gateway is not responding');
      await retryAssertion(async () => assert.doesNotMatch(await tab.locator('body').innerText(), /All clear|Live|\ds left/));
    }
    await waitForCount(page.locator('.actions button:enabled'), 0);
    await pressKeys(page, 'a', 'Enter');
    await endOutage();
    await waitForDecidableCard(page, 'Send first');
    await pressKeys(page, 'Enter');
    assert.deepEqual(await getMutations(), []);
    await waitForCount(page.getByRole('alert'), 0);
  }
  await clickButton(page, 'Approve');
  await gateway.waitForStatus(id, 'sent');
});

test('the timeline of a call under a standing permission names the granter', async (t) => {
  const gateway = await startMultiRuleShop(t, {
    policy: policy.replace('approvers: ["role:ops"]', '$&\n        standing: {max_uses: 5, max_s: 600}'),
  });
  const firstId = await gateway.parkCall('POST', '/shop/deploys', { json: { version: 1 } });
  await gateway.approve(firstId, gateway.keys.bob, { standing: { uses: 2, seconds: 600, when: [] } });
  await gateway.sendCall('POST', '/shop/deploys', { json: { version: 2 } });
  const { approval_id: id } = (await gateway.listApprovals()).find((approval) => approval.standing_from);
  const page = await openInboxAs(t, gateway, 'alice', { hash: `#/approvals/${id}` });
  await waitForTexts(page.locator('.timeline p').first(), ['Approved under a standing permission · granted by bob']);
});
