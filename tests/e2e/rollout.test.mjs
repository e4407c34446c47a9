import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startBank } from './support/bank.mjs';
import { waitUntil } from './support/index.mjs';
import { startPostgres } from './support/postgres.mjs';

const buildPolicy = (revision) => `
apis:
  bank:
    base_url_env: BANK_URL
    auth: none
    allowed_methods: [POST]
    revision: ${revision}
    approval: {required_for: {methods: [POST]}, approvers: [requester]}
`;

const getPolicyStatus = async (gateway) => (await gateway.requestApi('GET', '/ready')).json.policy_status;
const waitForPolicyStatus = (gateway, expected) =>
  waitUntil(async () => (await getPolicyStatus(gateway)) === expected, `policy_status ${expected}`);

test('a replica that restarts with a superseded policy stays behind', async (t) => {
  const { gateway: outdated, upstream, startReplica } = await startBank(t, await startPostgres(t), { policy: buildPolicy('old') });
  const updated = await startReplica();
  updated.writePolicy(buildPolicy('new'));
  await waitForPolicyStatus(outdated, 'behind');
  const id = await updated.parkCall('POST', '/bank/pay', { json: { amount: 1 } });

  await outdated.restart();
  await waitForPolicyStatus(outdated, 'behind');
  assert.equal(await getPolicyStatus(updated), 'current');
  const staleId = await outdated.parkCall('POST', '/bank/pay', { json: { amount: 2 } });
  await updated.waitForStatus(staleId, 'voided');
  await updated.approve(id);
  await updated.waitForStatus(id, 'sent');
  assert.equal(upstream.calls.length, 1);

  await updated.stop();
  await waitForPolicyStatus(outdated, 'current');
});

test('a replica that lacks a new key leaves its approvals to the others, and a removal voids them', async (t) => {
  const policy = buildPolicy('one').replace('[requester]', '[requester], standing: {max_uses: 5, max_s: 600}');
  const { gateway: lagging, upstream, startReplica } = await startBank(t, await startPostgres(t), { policy });
  const keysWithoutAgent = lagging.config.keys.filter(({ agent }) => agent !== 'support-bot');
  lagging.writeConfig({ keys: keysWithoutAgent });
  await lagging.reload();
  const updated = await startReplica();

  const id = await updated.parkCall('POST', '/bank/pay', { json: { amount: 1 } });
  await lagging.approve(id, lagging.keys.alice, { standing: { uses: 5, seconds: 600 } });
  await updated.waitForStatus(id, 'sent');
  assert.equal(upstream.calls.length, 1);

  const revokedId = await updated.parkCall('POST', '/bank/refund', { json: { amount: 2 } });
  updated.writeConfig({ keys: keysWithoutAgent });
  await lagging.waitForStatus(revokedId, 'voided');
});
