import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { test } from 'node:test';

import { Webhook } from 'standardwebhooks';

import { prepareMultiRuleShop, startMultiRuleShop } from './support/multi-rule-shop.mjs';
import { startUpstream, waitUntil } from './support/index.mjs';

const env = { HOOK_SECRET: `whsec_${randomBytes(32).toString('base64')}` };
const buildWebhookConfig = (receiver, overrides) => ({ url: `${receiver.url}/hook`, secret_env: 'HOOK_SECRET', ...overrides });
const verifyWebhook = (call) => new Webhook(env.HOOK_SECRET).verify(call.text, call.headers);
const getEventTypes = (receiver) => receiver.calls.map((call) => verifyWebhook(call).type);

test('each event is sent, signed, without the grant or the body', async (t) => {
  const [unfilteredReceiver, filteredReceiver] = [await startUpstream(t), await startUpstream(t)];
  const webhooks = [buildWebhookConfig(unfilteredReceiver), buildWebhookConfig(filteredReceiver, { events: ['approval.sent'] })];
  const keys = { acme: { agent: 'bot', acts_for: 'zoe', tenant: 'acme' }, zoe: { person: 'zoe', tenant: 'acme' } };
  const gateway = await startMultiRuleShop(t, { env, keys, config: { webhooks } });
  await gateway.parkCall('POST', '/shop/orders', { key: gateway.keys.acme, json: {} });
  const id = await gateway.parkCall('POST', '/shop/refunds', { json: { amount: 5, charge: 'ch_é', note: 'private' } });
  await gateway.approve(id, gateway.keys.carol);
  await gateway.approve(id, gateway.keys.dave);
  await waitUntil(() => getEventTypes(unfilteredReceiver).includes('approval.sent') && filteredReceiver.calls.length > 0);

  assert.deepEqual(
    getEventTypes(unfilteredReceiver),
    ['parked', 'voted', 'approved', 'sending', 'sent'].map((name) => `approval.${name}`),
  );
  assert.deepEqual(getEventTypes(filteredReceiver), ['approval.sent']);
  const { url, data } = verifyWebhook(unfilteredReceiver.calls[0]);
  assert.equal(url, `${gateway.approversUrl}/#/approvals/${id}`);
  assert.deepEqual([data.approval_id, data.status, data.summary, data.grant], [id, 'pending', 'Refund 5 cents of ch_é', null]);
  assert.doesNotMatch(unfilteredReceiver.calls[0].text, /private/);
  assert.equal(new Set(unfilteredReceiver.calls.map((call) => call.headers['webhook-id'])).size, 5);
});

test('a delivery in progress at SIGKILL is retried with the same webhook-id', async (t) => {
  const receiver = await startUpstream(t, () => {}); // never responds
  const gateway = await startMultiRuleShop(t, { env, config: { webhooks: [buildWebhookConfig(receiver)] } });
  const id = await gateway.parkCall('POST', '/shop/orders', { json: {} });
  const first = await receiver.waitForCall(1);
  await gateway.kill();
  receiver.handler = () => ({ status: 204 });
  await gateway.start();
  const second = await receiver.waitForCall(2);
  assert.equal(verifyWebhook(second).data.approval_id, id);
  assert.deepEqual([second.headers['webhook-id'], second.text], [first.headers['webhook-id'], first.text]);
});

test('a failed delivery is retried, and an unresponsive receiver blocks neither calls nor other receivers', async (t) => {
  const unresponsiveReceiver = await startUpstream(t, () => {});
  const flakyReceiver = await startUpstream(t, () => ({ status: flakyReceiver.calls.length === 1 ? 500 : 200 }));
  const events = ['approval.parked'];
  const gateway = await startMultiRuleShop(t, {
    env,
    config: { webhooks: [buildWebhookConfig(unresponsiveReceiver), buildWebhookConfig(flakyReceiver, { events })] },
  });
  const id = await gateway.parkCall('POST', '/shop/orders', { json: {} });
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
  await flakyReceiver.waitForCall(2);
  assert.deepEqual(getEventTypes(flakyReceiver), ['approval.parked', 'approval.parked']);
  assert.equal(unresponsiveReceiver.calls.length, 1);
  await gateway.child.waitForOutput(/webhook 2 did not take a notification.*500[^]*webhook 2 takes notifications again/);
});

test('a short secret or an unknown event type fails startup', async (t) => {
  const webhooks = [buildWebhookConfig({ url: 'http://127.0.0.1:9' }, { events: ['approval.aproved'] })];
  const gateway = await prepareMultiRuleShop(t, { env: { HOOK_SECRET: 'whsec_c2hvcnQ=' }, config: { webhooks } });
  const { code, stderr } = await gateway.runCli(['serve']);
  assert.notEqual(code, 0);
  assert.match(stderr, /HOOK_SECRET must be whsec_/);
  assert.match(stderr, /approval\.aproved.*approval\.approved/);
  assert.doesNotMatch(stderr, /c2hvcnQ/);
});
