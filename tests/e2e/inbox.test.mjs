import assert from 'node:assert/strict';
import http from 'node:http';
import { test } from 'node:test';

import {
  browser, clickButton, getRows, openInbox, PHONE_VIEWPORT, pressKeys, retryAssertion, signIn, waitForCount, waitForDecidableCard, waitForHeading,
  waitForMatch, waitForRowTitles, waitForText, waitForTexts,
} from './support/inbox.mjs';
import { controlCharacterText, invisibleCharacterPattern, longMailRequest, policy, prepareMultiRuleShop, startMultiRuleShop } from './support/multi-rule-shop.mjs';
import { listenOnLoopback, startUpstream } from './support/index.mjs';
import { startProvider } from './support/provider.mjs';
import { startSlack } from './support/slack.mjs';

async function signInAtProvider(page, login) {
  await clickButton(page, 'Continue with single sign-on');
  await page.locator('[name=login]').fill(login);
  await page.locator('[name=password]').fill('any');
  await clickButton(page, 'Sign-in');
  await clickButton(page, 'Continue');
}

test('a person signs in, sees calls arrive, approves and rejects, and a second tab stays current', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const page = await openInbox(t, gateway);
  await page.getByLabel('your key').fill(gateway.keys.agent);
  await clickButton(page, 'Sign in');
  await waitForText(page, "not a person's key");
  await signIn(page, gateway.keys.alice);
  const tab = await page.context().newPage();
  await tab.goto(gateway.approversUrl);
  await waitForText(tab, 'All clear');

  const headers = { 'holdpoint-reason': 'She asked for it' };
  await gateway.parkCall('POST', '/shop/mail', { json: { subject: 'the invoice', card_number: '4242' }, headers });
  for (const openPage of [page, tab]) await openPage.getByRole('heading', { name: 'Send the invoice' }).waitFor();
  await waitForMatch(page.locator('.card'), /alice[^]*support-bot[^]*\[redacted\][^]*Unverified\s+She asked for it/);
  await clickButton(page, 'Approve');
  await waitForText(tab, 'Sent · 201');
  await waitForText(tab, 'All clear');
  await waitForCount(tab.getByRole('button', { name: 'Approve' }), 0);

  // A new call never replaces the open card.
  const id = await gateway.parkCall('DELETE', '/shop/orders/7');
  await waitForRowTitles(page, ['DELETE /orders/7']);
  await waitForTexts(page.locator('h1'), ['Send the invoice']);
  await pressKeys(page, 'j');
  await waitForDecidableCard(page, 'DELETE /orders/7');
  await page.getByLabel('Comment').fill('Wrong order');
  await waitForCount(page.getByRole('heading', { name: 'Body' }), 0);
  await pressKeys(page, 'Escape', 'r', 'Enter');
  assert.equal((await gateway.waitForStatus(id, 'rejected')).decisions[0].comment, 'Wrong order');
  assert.equal(gateway.shop.calls.length, 1);

  await tab.getByRole('link', { name: 'History' }).click();
  await tab.getByRole('img', { name: 'Calls held' }).waitFor();
  await waitForMatch(tab.locator('.statistics'), /Approved\s+1\s+Rejected\s+1/);
  await tab.getByLabel('Search').fill('delete orders');
  await waitForRowTitles(tab, ['DELETE /orders/7']);
  await getRows(tab).click();
  await waitForText(tab, '“Wrong order”');

  await clickButton(page, 'Sign out');
  await tab.getByLabel('your key').waitFor();
});

test('agent-supplied strings render as text, and collapsed content states its size', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const json = { subject: controlCharacterText, [controlCharacterText]: `<b>x</b>${'\n'.repeat(100)}end`, ['__proto__']: 'kept', rows: Array(600).fill(1) };
  const headers = { 'holdpoint-reason': '<script>alert(1)</script>' };
  await gateway.parkCall('POST', `/shop/mail?q=${encodeURIComponent(controlCharacterText)}`, { json, headers });
  await gateway.parkCall('POST', '/shop/mail', longMailRequest);
  const page = await signIn(await openInbox(t, gateway), gateway.keys.alice);

  await waitForText(page, '<script>alert(1)</script>');
  await waitForCount(getRows(page), 2);
  const text = await page.locator('main').textContent();
  assert.doesNotMatch(text, invisibleCharacterPattern);
  assert.match(text, /<img src=x onerror=alert\(1\)> <!channel> \*bold\* U\+001B\[2JU\+009B31m aU\+202Ecod.exe zU\+200Bw U\+3164 U\+E0041/);
  assert.match(text, /__proto__kept/);
  await waitForCount(page.locator('main :is(img, b, script)'), 0);
  await waitForText(page, 'Show the rest: 96 more characters');
  await clickButton(page, 'Show the rest: 103 more fields');
  await waitForText(page, 'rows[599]');

  await page.getByRole('link', { name: 'Send Report' }).click();
  await waitForHeading(page, 'Send Report');
  await retryAssertion(async () => {
    const [bcc, bar] = [await page.getByText('spy@example.com').boundingBox(), await page.locator('.actions').boundingBox()];
    assert.ok(bcc.y + bcc.height <= bar.y, 'the bcc is visible without scrolling');
  });
  await waitForTexts(page.locator('.literal'), ['9007199254740993', '1.10']);
  await clickButton(page, 'Show the rest: 19,887 more characters');
  await waitForText(page, 'THE-END');
  await clickButton(page, 'Raw');
  await waitForText(page, '"account": 9007199254740993');
});

/** Returns the numbers in an element, sorted by their x coordinate. */
const getNumbersInVisualOrder = (locator) => locator.evaluate((element) => {
  const numbers = [];
  for (const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT); walker.nextNode(); ) {
    for (const { 0: number, index } of walker.currentNode.data.matchAll(/\d+/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, index);
      range.setEnd(walker.currentNode, index + number.length);
      numbers.push({ number, x: range.getBoundingClientRect().x });
    }
  }
  return numbers.sort((a, b) => a.x - b.x).map(({ number }) => number).join(' ');
});

test("right-to-left text does not reorder numbers in Slack or the terminal", async (t) => {
  const slack = await startSlack(t);
  const gateway = await startMultiRuleShop(t, { env: slack.env, config: slack.config });
  const subject = '1 \u05D0\u05B8 2 3 \u0645\u0646 \u0647\u0646\u0627, 4-5 \u0660 \u{1E900} 6 7';
  const id = await gateway.parkCall('POST', '/shop/mail', { json: { subject } });
  const { message, text } = await slack.waitForCard(id);
  const readCliOutput = async (...args) => (await gateway.runCli(['approvals', ...args], { key: gateway.keys.alice })).stdout;
  const lines = [message.text, text, await readCliOutput('show', id), await readCliOutput('list')].join('\n').match(/(Send |subject: ).*/g);
  assert.equal(lines.length, 6);
  assert.ok(lines[0].includes('3 ǂ\u0645\u0646 \u0647\u0646\u0627ǂ, 4'), lines[0]);

  const page = await browser.newPage();
  t.after(() => page.close());
  const renderLine = async (line) => {
    await page.evaluate((textContent) => Object.assign(document.body, { dir: 'auto', textContent }), line);
    return getNumbersInVisualOrder(page.locator('body'));
  };
  assert.notEqual(await renderLine(`Send ${subject}`), '1 2 3 4 5 6 7');
  for (const line of lines) assert.equal(await renderLine(line), '1 2 3 4 5 6 7', line);
});

test('right-to-left text does not reorder numbers, and a homoglyph is marked', async (t) => {
  const gateway = await startMultiRuleShop(t);
  await gateway.parkCall('POST', '/shop/mail', { json: { subject: '\u05D0 100 900', to: 'p\u0430ypal.com', text: 'Hi\nПривет' } });
  const page = await signIn(await openInbox(t, gateway), gateway.keys.alice);
  for (const selector of ['.card h1', '.row strong', '.fields dd']) {
    await retryAssertion(async () => assert.equal(await getNumbersInVisualOrder(page.locator(selector, { hasText: '100 900' })), '100 900', selector));
  }
  await clickButton(page, 'Raw');
  await waitForTexts(page.locator('.card pre .code-point'), ['U+0430']);
});

test('gateways on one host keep their own sessions, at two ports or under two prefixes', async (t) => {
  const gateways = [await startMultiRuleShop(t), await startMultiRuleShop(t)];
  const balancer = await listenOnLoopback(t, http.createServer((req, res) => {
    const [, index, path] = req.url.match(/^\/(\d?)(.*)/);
    const relayResponse = (response) => response.pipe(res.writeHead(response.statusCode, response.headers));
    req.pipe(http.request(gateways[Number(index)].approversUrl + path, { method: req.method, headers: req.headers }, relayResponse).on('error', () => res.destroy()));
  }));
  const context = (await openInbox(t, gateways[0])).context();
  const pages = [];
  for (const [index, gateway] of gateways.entries()) {
    for (const url of [`${gateway.approversUrl}/`, `http://127.0.0.1:${balancer.port}/${index}/`]) {
      const page = await context.newPage();
      await page.goto(url);
      pages.push({ gateway, page: await signIn(page, gateway.keys.alice) });
    }
  }
  await clickButton(pages.pop().page, 'Sign out');
  for (const [index, { gateway, page }] of pages.entries()) {
    await gateway.parkCall('POST', '/shop/mail', { json: { subject: `update ${index}` } });
    await waitForText(page, `Send update ${index}`);
  }
});

test('a decision that loses a race shows an error, and an idle event stream is reopened', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const [id, nextId] = [await gateway.parkCall('POST', '/shop/mail', { json: { subject: 'one' } }), await gateway.parkCall('POST', '/shop/mail', { json: { subject: 'two' } })];
  const page = await openInbox(t, gateway);
  let streamRequestCount = 0;
  page.on('request', (request) => (streamRequestCount += request.url().endsWith('/approvals/events')));
  await page.clock.install();
  // The first stream opens, and then sends no data.
  await page.addInitScript(() => {
    const originalFetch = fetch;
    globalThis.fetch = async (path, options) => {
      if (path !== 'approvals/events') return originalFetch(path, options);
      globalThis.fetch = originalFetch;
      return new Response(new ReadableStream());
    };
  });
  await signIn(page, gateway.keys.alice);
  await page.getByRole('heading', { name: 'Send one' }).waitFor();
  // The other decision is recorded after the click, and before this one reaches the gateway.
  await page.route(`**/approvals/${id}`, async (route) => {
    if (route.request().method() === 'POST') {
      await gateway.approve(id);
      await gateway.waitForStatus(id, 'sent');
    }
    await route.continue();
  });
  await clickButton(page, 'Reject');
  await page.locator('.actions').getByText('Sent · 201').waitFor();
  await waitForMatch(page.getByRole('alert'), /already/);

  await page.clock.fastForward(21_000);
  await retryAssertion(() => assert.ok(streamRequestCount > 0, 'the event stream was not reopened'));
  await waitForRowTitles(page, ['Send two']);
  await page.getByRole('link', { name: 'Next in the queue' }).click();
  await page.locator('.card', { hasText: nextId }).waitFor();
});

test('a public OIDC client signs in without a secret', async (t) => {
  const gateway = await prepareMultiRuleShop(t);
  const clients = [{ client_id: 'inbox', token_endpoint_auth_method: 'none', redirect_uris: [`${gateway.approversUrl}/`] }];
  const provider = await startProvider(t, { clients });
  gateway.writeConfig({ inbox: { oidc: { issuer: provider.issuer, client_id: 'inbox' } } });
  const page = await openInbox(t, await gateway.start());
  await signInAtProvider(page, 'zoe');
  await page.getByTitle('zoe').waitFor();
});

test('on a phone: a standing permission, a repeat and an unknown outcome', async (t) => {
  const gateway = await startMultiRuleShop(t);
  await gateway.parkCall('POST', '/shop/labels', { json: { name: 'x'.repeat(300) } });
  const page = await signIn(await openInbox(t, gateway, { viewport: PHONE_VIEWPORT }), gateway.keys.alice);
  await page.locator('.row').click();
  await page.getByLabel('Also allow').check();
  await waitForText(page, 'Nobody will see the bodies');
  await retryAssertion(async () => assert.ok(await page.locator('.detail').evaluate((pane) => pane.scrollWidth <= innerWidth)));
  await page.getByLabel('Further calls').fill('2');
  await clickButton(page, 'Approve');
  await waitForText(page, 'Sent · 201');
  await page.getByRole('link', { name: 'Standing', exact: true }).click();
  await waitForText(page, '2 more calls');
  await clickButton(page, 'Revoke');
  await waitForText(page, 'None in force');

  const lost = await gateway.parkCall('POST', '/shop/lost', { json: {} });
  await gateway.approve(lost);
  await page.getByRole('link', { name: 'Queue' }).click();
  await page.getByRole('link', { name: 'Outcome unknown' }).click();
  await page.getByLabel('It arrived').check();
  await clickButton(page, 'Record outcome');
  await gateway.waitForStatus(lost, 'sent');

  await gateway.sendCall('POST', '/shop/lost', { json: {} }); // delivers the outcome to the agent
  await page.goto(`${gateway.approversUrl}/#/approvals/${await gateway.parkCall('POST', '/shop/lost', { json: {} })}`);
  await waitForText(page, 'This repeats an earlier call.');
});

test('a message that approves another call shows that call, or says that it cannot', async (t) => {
  const peer = `  peer: {base_url_env: SHOP_URL, auth: bearer, token_env: PEER_TOKEN, protocol: a2a, a2a: {path: /rpc},
    allowed_methods: [POST], approval: {required_for: {methods: [POST]}, approvers: [requester]}}`;
  const keys = { clerk: { agent: 'clerk', acts_for: 'alice' } };
  const gateway = await startMultiRuleShop(t, { keys, policy: policy + peer, env: { PEER_TOKEN: 'peer-0123456789' } });
  const parkApprovalMessage = async (...ids) => {
    const parts = ids.map((id) => ({ data: { approval_id: id, decision: 'approve' } }));
    const message = { messageId: 'm', role: 'ROLE_USER', parts };
    const json = { jsonrpc: '2.0', id: 1, method: 'SendMessage', params: { message } };
    return (await gateway.sendCall('POST', '/peer/rpc', { json })).approvalId;
  };
  const page = await signIn(await openInbox(t, gateway), gateway.keys.alice);
  const innerId = await gateway.parkCall('POST', '/shop/mail', { key: gateway.keys.clerk, json: { subject: 'the contract' } });
  const cases = [
    [await parkApprovalMessage(innerId), /What will really happen[^]*Send the contract/],
    [await parkApprovalMessage('another', innerId), /holds 2 decisions[^]*Send the contract/],
    [await parkApprovalMessage('nobody-knows-this-one'), /approves another call, which could not be read/],
  ];
  for (const [id, expectedText] of cases) {
    await page.goto(`${gateway.approversUrl}/#/approvals/${id}`);
    await page.locator('.card', { hasText: id }).filter({ hasText: expectedText }).waitFor();
    assert.match((await gateway.runCli(['approvals', 'show', id], { key: gateway.keys.alice })).stdout, expectedText);
  }
});

test('a person has one identity across key, OIDC and Slack', async (t) => {
  const slack = await startSlack(t);
  const keys = { carolsAgent: { agent: 'refund-bot', acts_for: 'carol' } };
  const gateway = await prepareMultiRuleShop(t, { keys, env: { ...slack.env, OIDC_SECRET: 'a secret/+%' }, config: slack.config });
  const clients = [{ client_id: 'inbox', client_secret: 'a secret/+%', redirect_uris: [`${gateway.approversUrl}/`] }];
  const provider = await startProvider(t, { clients, accounts: { carol: { roles: ['finance'] } } });
  gateway.writeConfig({ inbox: { oidc: { issuer: provider.issuer, client_id: 'inbox', client_secret_env: 'OIDC_SECRET' } } });
  await gateway.start();
  const ownCallId = await gateway.parkCall('POST', '/shop/refunds', { key: gateway.keys.carolsAgent, json: { amount: 1, charge: 'hers' } });
  const id = await gateway.parkCall('POST', '/shop/refunds', { json: { amount: 2, charge: 'other' } });

  const page = await openInbox(t, gateway, { hash: `#/approvals/${id}` });
  await signInAtProvider(page, 'carol');
  await clickButton(page, 'Approve');
  await waitForText(page, 'You have approved');
  assert.ok(provider.grants[0].code_verifier);

  assert.equal((await gateway.decide(id, 'approve', gateway.keys.carol)).code, 'already_voted');
  await slack.clickExpectingRefusal(gateway, 'UCAROL', (await slack.waitForCard(id, /1 of 2/)).buttons.approve);
  const { status, decisions, grant } = await gateway.getApproval(id, gateway.keys.dave);
  assert.deepEqual([status, decisions.map(({ who, via }) => [who, via])], ['pending', [['carol', 'oidc']]]);

  await page.getByRole('link', { name: 'cents of hers' }).click();
  await waitForText(page, 'someone else must decide it');
  const json = { decision: 'approve', grant: (await gateway.getApproval(ownCallId, gateway.keys.dave)).grant };
  const postFromPage = (approval, body) =>
    page.evaluate(async ([path, payload]) => (await import('./inbox/api.js')).requestJson('POST', path, { body: payload }).catch(({ code }) => code), [`approvals/${approval}`, body]);
  assert.equal(await postFromPage(ownCallId, json), 'not_an_approver');
  assert.equal(await postFromPage(id, { ...json, grant }), 'already_voted');
  assert.equal((await gateway.requestApi('POST', `/approvals/${ownCallId}`, { key: gateway.keys.carol, json })).code, 'not_an_approver');
  await slack.clickExpectingRefusal(gateway, 'UCAROL', (await slack.waitForCard(ownCallId)).buttons.approve);
  assert.deepEqual((await gateway.getApproval(ownCallId, gateway.keys.dave)).decisions, []);
  assert.equal(gateway.shop.calls.length, 0);

  gateway.writeConfig({ inbox: undefined });
  await gateway.reload();
  await waitForText(page, 'Your session has ended');
});

test("another origin's page can neither frame the inbox nor decide with its cookie", async (t) => {
  const gateway = await startMultiRuleShop(t);
  const { headers } = await gateway.requestApi('GET', '/');
  assert.match(headers['content-security-policy'], /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);
  assert.doesNotMatch(headers['content-security-policy'], /unsafe|\*|https?:/);

  const id = await gateway.parkCall('POST', '/shop/orders', { json: {} });
  const body = JSON.stringify({ decision: 'approve', grant: (await gateway.getApproval(id)).grant });
  // Another port of the same host is the same site, so the browser does send the cookie.
  const other = await startUpstream(t, () => ({ headers: { 'content-type': 'text/html' }, body: '<p>other' }));
  const context = await browser.newContext();
  t.after(() => context.close());
  const page = await context.newPage();
  await page.goto(gateway.approversUrl);
  await signIn(page, gateway.keys.alice);
  await page.goto(other.url);

  const url = `${gateway.approversUrl}/approvals/${id}`;
  const responsePromise = page.waitForResponse(url);
  await page.evaluate((payload) => {
    const form = Object.assign(document.createElement('form'), { method: 'post', action: payload.url, enctype: 'text/plain' });
    form.append(Object.assign(document.createElement('input'), { name: `${payload.body.slice(0, -1)},"comment":"`, value: '"}' }));
    document.body.appendChild(form).submit();
  }, { url, body });
  assert.equal((await responsePromise).headers()['holdpoint-code'], 'csrf_refused');
  await page.waitForURL(url);
  assert.equal((await gateway.getApproval(id)).status, 'pending');

  other.handler = () => ({ headers: { 'content-type': 'text/html' }, body: `<iframe src="${gateway.approversUrl}"></iframe>` });
  await page.goto(other.url);
  await retryAssertion(() => assert.match(page.frames()[1].url(), /^chrome-error:/));
});
