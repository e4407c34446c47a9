import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { test } from 'node:test';

import { startMultiRuleShop } from './support/multi-rule-shop.mjs';
import { startUpstream, waitUntil } from './support/index.mjs';
import { startPostgres } from './support/postgres.mjs';
import { openEventStream, signIn } from './support/session.mjs';
import { startSlack } from './support/slack.mjs';

test('replicas share sessions and events, and send each notification once', async (t) => {
  const ledger = await (await startPostgres(t)).createLedger();
  const [slack, receiver] = [await startSlack(t), await startUpstream(t)];
  const webhooks = [{ url: receiver.url, secret_env: 'HOOK_SECRET', events: ['approval.parked'] }];
  const config = { ...ledger.config, ...slack.config, webhooks };
  const env = { ...ledger.env, ...slack.env, HOOK_SECRET: `whsec_${randomBytes(32).toString('base64')}` };
  const firstReplica = await startMultiRuleShop(t, { config, env });
  const secondReplica = await startMultiRuleShop(t, { config, env: { ...env, SHOP_URL: firstReplica.shop.url } });

  const headers = await signIn(firstReplica, firstReplica.keys.alice);
  const stream = await openEventStream(secondReplica, { headers });
  const id = await firstReplica.parkCall('POST', '/shop/orders', { json: {} });
  await waitUntil(() => stream.text.includes(id));
  await slack.clickButton(secondReplica, 'UALICE', (await slack.waitForCard(id)).buttons.approve);
  await slack.waitForCard(id, /Status: sent/);
  assert.equal(slack.messages.length, 1);

  await firstReplica.requestApi('DELETE', '/session', { headers });
  assert.equal((await secondReplica.requestApi('GET', '/approvals', { headers })).status, 401);
  const ids = await Promise.all(
    Array.from({ length: 40 }, (_, n) => [firstReplica, secondReplica][n % 2].parkCall('POST', '/shop/orders', { json: { n } })),
  );
  const getNotifiedIds = () => receiver.calls.map(({ text }) => JSON.parse(text).data.approval_id);
  await waitUntil(() => stream.ended && new Set(getNotifiedIds()).size === 41);
  assert.deepEqual(getNotifiedIds().sort(), [id, ...ids].sort());
  assert.ok(ids.every((laterId) => !stream.text.includes(laterId)));
});
