// How deliveries react to the errors of Slack and of webhook receivers.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { suite, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { startUpstream, waitUntil } from './support/index.mjs';
import { startMultiRuleShop } from './support/multi-rule-shop.mjs';
import { startSlack } from './support/slack.mjs';

const parkOrder = (gateway, item) => gateway.parkCall('POST', '/shop/orders', { json: { item } });
const countUpdates = (slack) => slack.methods.filter((method) => method === 'chat.update').length;

async function startSlackAndGateway(t) {
  const slack = await startSlack(t);
  return { slack, gateway: await startMultiRuleShop(t, { env: slack.env, config: slack.config }) };
}

async function startReceiverAndGateway(t, handler) {
  const receiver = await startUpstream(t, handler);
  const env = { HOOK_SECRET: `whsec_${randomBytes(32).toString('base64')}` };
  const webhooks = [{ url: receiver.url, secret_env: 'HOOK_SECRET', events: ['approval.parked'] }];
  return { receiver, gateway: await startMultiRuleShop(t, { env, config: { webhooks } }) };
}

// These tests mostly wait, so they run concurrently.
suite('notification errors', { concurrency: true }, () => {
  test('a 429 on chat.update pauses updates, and not new cards', async (t) => {
    const { slack, gateway } = await startSlackAndGateway(t);
    slack.responseOverrides['chat.update'] = { status: 429, headers: { 'retry-after': '600' }, json: { ok: false, error: 'ratelimited' } };
    for (const item of [1, 2, 3]) {
      const id = await parkOrder(gateway, item);
      await slack.waitForCard(id);
      await gateway.reject(id);
    }
    assert.equal(countUpdates(slack), 1);
  });

  test('a permanent Slack error drops the notification, and a transient one does not', async (t) => {
    const { slack, gateway } = await startSlackAndGateway(t);
    const rejectWithSlackError = async (error) => {
      const id = await parkOrder(gateway, error);
      await slack.waitForCard(id);
      slack.responseOverrides['chat.update'] = { json: { ok: false, error } };
      await gateway.reject(id);
      await gateway.child.waitForOutput(new RegExp(`which is (dropped|kept): ${error}`));
      return id;
    };
    const permanentErrors = ['edit_window_closed', 'is_inactive', 'cant_update_message', 'channel_not_found'];
    for (const error of permanentErrors) await rejectWithSlackError(error);
    const id = await rejectWithSlackError('internal_error');
    slack.responseOverrides = {};
    await slack.waitForCard(id, /Status: rejected/);
    assert.equal(slack.messages.filter((message) => JSON.stringify(message).includes('Status: rejected')).length, 1);
    assert.equal(gateway.child.stderr.match(/which is dropped/g).length, permanentErrors.length);
  });

  test('a 410 pauses a webhook, and a reload delivers what was queued', async (t) => {
    const { receiver, gateway } = await startReceiverAndGateway(t, () => ({ status: 410 }));
    const ids = [await parkOrder(gateway, 1)];
    await gateway.child.waitForOutput(/webhook 1 answered 410/);
    ids.push(await parkOrder(gateway, 2));
    await sleep(2500); // past the first retry
    assert.equal(receiver.calls.length, 1);
    receiver.handler = () => ({ status: 204 });
    await gateway.reload();
    await waitUntil(() => ids.every((id) => receiver.calls.slice(1).some((call) => call.text.includes(id))), 'both notifications');
  });

  for (const retryTime of ['Sun, 06 Nov 1994 08:49:41 GMT', 'Sunday, 06-Nov-94 08:49:41 GMT', 'Sun Nov  6 08:49:41 1994']) {
    test(`Retry-After: ${retryTime} is relative to the response's Date`, async (t) => {
      const arrivalTimes = [];
      const headers = { date: 'Sun, 06 Nov 1994 08:49:37 GMT', 'retry-after': retryTime };
      const { receiver, gateway } = await startReceiverAndGateway(t, () => (arrivalTimes.push(Date.now()) === 1 ? { status: 503, headers } : {}));
      await parkOrder(gateway, 1);
      await receiver.waitForCall(2);
      assert.ok(arrivalTimes[1] - arrivalTimes[0] >= 3900, `${arrivalTimes}`);
    });
  }

  test('a receiver that answers after 12 s gets no duplicate', async (t) => {
    const { receiver, gateway } = await startReceiverAndGateway(t, () => sleep(receiver.calls.length === 1 ? 12_000 : 0, {}));
    const firstId = await parkOrder(gateway, 1);
    await receiver.waitForCall(1);
    await sleep(12_000);
    const secondId = await parkOrder(gateway, 2);
    await receiver.waitForCall(2);
    assert.deepEqual(receiver.calls.map((call) => JSON.parse(call.text).data.approval_id), [firstId, secondId]);
    assert.doesNotMatch(gateway.child.stderr, /did not take/);
  });
});
