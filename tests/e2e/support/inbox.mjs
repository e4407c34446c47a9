// Chromium and page helpers for the inbox's tests. Importing this file registers the hooks that
// launch and close the browser.
import assert from 'node:assert/strict';
import { after, before } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { chromium } from 'playwright-core';

export let browser;
before(async () => (browser = await chromium.launch({ executablePath: '/usr/bin/chromium' })));
after(() => browser.close());

const TIMEOUT_MS = 30_000;
export const PHONE_VIEWPORT = { width: 375, height: 740 };

/** Opens a page that reaches only loopback. A script error or a CSP violation fails the test. */
export async function openInbox(t, gateway, { hash = '', ...contextOptions } = {}) {
  const context = await browser.newContext(contextOptions);
  const errors = [];
  context.on('weberror', (error) => errors.push(error.error().stack));
  context.on('console', (message) => /Content Security|Trusted/.test(message.text()) && errors.push(message.text()));
  await context.route((url) => url.hostname !== '127.0.0.1', (route) => route.abort());
  context.setDefaultTimeout(TIMEOUT_MS);
  t.after(async () => {
    await context.close();
    assert.deepEqual(errors, []);
  });
  const page = await context.newPage();
  await page.goto(`${gateway.approversUrl}/${hash}`);
  return page;
}

export const getButton = (page, name, options) => page.getByRole('button', { name, exact: true, ...options });
export const clickButton = (page, name) => getButton(page, name).click();
export const waitForText = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();
export const waitForHeading = (page, name) => page.getByRole('heading', { name, exact: true }).waitFor();

/** Runs `assertion` until it does not throw, and rethrows its error after TIMEOUT_MS. The page updates asynchronously. */
export async function retryAssertion(assertion) {
  for (const deadline = Date.now() + TIMEOUT_MS; ; await sleep(50)) {
    try {
      return await assertion();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export const waitForCount = (locator, expected) => retryAssertion(async () => assert.equal(await locator.count(), expected));
export const waitForMatch = (locator, pattern) => retryAssertion(async () => assert.match(await locator.innerText(), pattern));
export const waitForTexts = (locator, expected) => retryAssertion(async () => assert.deepEqual(await locator.allInnerTexts(), expected));
export const waitForValue = (locator, expected) => retryAssertion(async () => assert.equal(await locator.inputValue(), expected));

/** The rows of a list that has finished loading. */
export const getRows = (page) => page.locator('.rows:not([aria-busy=true]) .row');
export const waitForRowTitles = (page, titles) => waitForTexts(getRows(page).locator('strong'), titles);

/** Waits until the card with this headline is open and its Approve button is enabled. */
export async function waitForDecidableCard(page, headline) {
  await waitForHeading(page, headline);
  await getButton(page, 'Approve', { disabled: false }).waitFor();
}

export async function pressKeys(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

export async function signIn(page, key) {
  await page.getByLabel('your key').fill(key);
  await clickButton(page, 'Sign in');
  await page.getByRole('navigation').waitFor();
  return page;
}

export const openInboxAs = async (t, gateway, keyName, options) => signIn(await openInbox(t, gateway, options), gateway.keys[keyName]);

/** Parks one call per subject, in queue order, with the headline "Send SUBJECT". Returns the ids. */
export async function parkMails(gateway, subjects, fields) {
  const ids = [];
  for (const subject of subjects) {
    ids.push(await gateway.parkCall('POST', '/shop/mail', { json: { subject, ...fields } }));
    await new Promise((resolve) => setTimeout(resolve, 2)); // The queue is sorted by expiry, in milliseconds.
  }
  return ids;
}

/** Body fields that make a card several screens tall. */
export const TALL_BODY = { rows: Array(80).fill(1) };
