import assert from 'node:assert/strict';
import { test } from 'node:test';

import { controlCharacterText, invisibleCharacterPattern, longMailRequest, startMultiRuleShop } from './support/multi-rule-shop.mjs';
import { startSlack } from './support/slack.mjs';

async function startSlackAndGateway(t) {
  const slack = await startSlack(t);
  return { slack, gateway: await startMultiRuleShop(t, { env: slack.env, config: slack.config }) };
}

test('a card shows the call, accepts a click, and is updated with the outcome', async (t) => {
  const { slack, gateway } = await startSlackAndGateway(t);
  const json = { service: 'api', card_number: '4242424242424242', hosts: ['a', 'b'] };
  const id = await gateway.parkCall('POST', '/shop/deploys?force=1', { json, headers: { 'holdpoint-reason': 'asked to' } });
  const { text, buttons } = await slack.waitForCard(id);
  for (const part of ['POST /deploys', 'force: "1"', 'service: "api"', '[1]: "b"', 'Requester: alice', 'unverified', 'asked to']) {
    assert.ok(text.includes(part), `${part} in\n${text}`);
  }
  const { grant } = await gateway.getApproval(id, gateway.keys.bob);
  assert.doesNotMatch(JSON.stringify(slack.messages), new RegExp(`4242424242|${grant}`));

  assert.equal((await slack.clickButton(gateway, 'UBOB', buttons.approve)).status, 200);
  const { decisions } = await gateway.waitForStatus(id, 'sent');
  assert.deepEqual(
    decisions.map(({ who, via }) => [who, via]),
    [['bob', 'slack']],
  );
  const finalCard = await slack.waitForCard(id, /Status: sent, the API answered 201[^]*approve by bob/);
  assert.deepEqual(Object.keys(finalCard.buttons), ['open']);

  assert.match(await slack.clickExpectingRefusal(gateway, 'UCAROL', buttons.reject), /did not count/);
  assert.equal(gateway.shop.calls.length, 1);
  assert.deepEqual([slack.messages.length, slack.errors], [1, []]);
});

test('a click is authorized like any other decision', async (t) => {
  const { slack, gateway } = await startSlackAndGateway(t);
  const id = await gateway.parkCall('POST', '/shop/deploys', { key: gateway.keys.otherAgent, json: {} });
  const { approve, reject } = (await slack.waitForCard(id)).buttons;

  assert.equal((await slack.clickButton(gateway, 'UCAROL', approve, { secret: 'another' })).status, 401);
  assert.equal((await slack.clickButton(gateway, 'UCAROL', approve, { ageSeconds: 301 })).status, 401);
  assert.equal((await gateway.requestApi('POST', '/slack/interactions', { body: 'payload={}' })).status, 401);
  assert.match(await slack.clickExpectingRefusal(gateway, 'USTRANGER', approve), /does not know your Slack account/);
  await slack.clickExpectingRefusal(gateway, 'UDAVE', approve); // lacks the role
  await slack.clickExpectingRefusal(gateway, 'UBOB', approve); // has the role, but is the requester
  await slack.clickExpectingRefusal(gateway, 'UCAROL', { ...approve, value: `${id} ${'0'.repeat(64)}` });
  assert.deepEqual((await gateway.getApproval(id, gateway.keys.bob)).decisions, []);

  await slack.clickButton(gateway, 'UCAROL', reject);
  await slack.waitForCard(id, /Status: rejected/);
  assert.equal(gateway.shop.calls.length, 0);
});

test("one tenant's Slack app cannot decide for another's people", async (t) => {
  const slack = await startSlack(t);
  const people = [{ person: 'zoe', tenant: 'acme', slack_user: 'UZOE' }];
  const keys = { acme: { agent: 'bot', acts_for: 'zoe', tenant: 'acme' } };
  const gateway = await startMultiRuleShop(t, { keys, env: slack.env, config: { ...slack.config, people } });
  const id = await gateway.parkCall('POST', '/shop/orders', { key: gateway.keys.acme, json: {} });
  const { digest } = await gateway.getApproval(id, gateway.keys.acme);
  await slack.clickExpectingRefusal(gateway, 'UZOE', { action_id: 'approve', value: `${id} ${digest}` });
  assert.equal((await gateway.getApproval(id, gateway.keys.acme)).status, 'pending');
  assert.deepEqual(slack.messages, []);
});

test('agent input is rendered as plain text', async (t) => {
  const { slack, gateway } = await startSlackAndGateway(t);
  const json = { subject: controlCharacterText, [controlCharacterText]: 1, text: 'hello"\nbcc: "nobody' };
  const { message, text } = await slack.waitForCard(await gateway.parkCall('POST', '/shop/mail', { json }));
  assert.ok(message.blocks.every((block) => !block.text || (block.text.type === 'plain_text' && !block.text.emoji)));
  assert.doesNotMatch(message.text, /[<>]/);
  assert.doesNotMatch(text, invisibleCharacterPattern);
  assert.match(text, /<!channel> \*bold\* .*202E/);
  assert.doesNotMatch(text, /^\s*bcc/m);
});

test('a call too long for a card has an inbox link instead of an Approve button', async (t) => {
  const { slack, gateway } = await startSlackAndGateway(t);
  const buildRequestWithFields = (count) => ({
    json: Object.fromEntries(Array.from({ length: count }, (_, i) => [`f${i}`, 'é'.repeat(40)])),
  });
  const shortCallId = await gateway.parkCall('POST', '/shop/orders', buildRequestWithFields(70));
  const longCallIds = [
    await gateway.parkCall('POST', '/shop/mail', longMailRequest),
    await gateway.parkCall('POST', '/shop/orders', buildRequestWithFields(400)),
  ];
  assert.ok((await slack.waitForCard(shortCallId, /f0:[^]*f69:/)).buttons.approve);
  for (const id of longCallIds) {
    const { buttons } = await slack.waitForCard(id, /too long to show here/);
    assert.deepEqual(Object.keys(buttons), ['reject', 'open']);
    assert.equal(buttons.open.url, `${gateway.approversUrl}/#/approvals/${id}`);
  }
  assert.deepEqual(slack.errors, []);
});

test('a card is retried after a 429, and shortened after msg_blocks_too_long', async (t) => {
  const { slack, gateway } = await startSlackAndGateway(t);
  Object.assign(slack, { rateLimitNext: true, maxBlockCharacters: 2000 });
  const id = await gateway.parkCall('POST', '/shop/orders', { json: { text: 'x'.repeat(2500) } });
  assert.equal((await slack.waitForCard(id)).buttons.approve, undefined);
  assert.deepEqual(new Set(slack.errors), new Set(['msg_blocks_too_long', 'ratelimited']));
});
