import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';

import { startBank } from './support/bank.mjs';
import { startPostgres } from './support/postgres.mjs';

const STANDING_POLICY = `
apis:
  bank:
    base_url_env: BANK_URL
    auth: none
    allowed_methods: [POST]
    approval:
      required_for: {methods: [POST]}
      approvers: [requester]
      standing: {max_uses: 1, max_s: 600}
`;

const SAVE_STANDING_SQL = `
  CREATE TABLE saved_calls AS SELECT * FROM ledger_calls WHERE length(request) = 0;
  CREATE TABLE saved_transitions AS SELECT * FROM ledger_transitions WHERE row_key IN (SELECT row_key FROM saved_calls);
  CREATE TABLE saved_keys AS SELECT * FROM ledger_unique_keys WHERE row_key IN (SELECT row_key FROM saved_calls)`;
const RESTORE_STANDING_SQL = `
  INSERT INTO ledger_calls SELECT * FROM saved_calls;
  DELETE FROM ledger_transitions WHERE (row_key, version) IN (SELECT row_key, version FROM saved_transitions);
  INSERT INTO ledger_transitions SELECT * FROM saved_transitions;
  INSERT INTO ledger_unique_keys SELECT * FROM saved_keys`;

const parkPayment = (gateway, amount) => gateway.parkCall('POST', '/bank/payments', { json: { amount } });

const terminations = {
  spent: async (gateway) => gateway.waitForStatus(await parkPayment(gateway, 2), 'sent'),
  revoked: async (gateway) => {
    const key = gateway.keys.alice;
    const [{ standing_id: id }] = (await gateway.requestApi('GET', '/approvals/standing', { key })).json.standing;
    assert.equal((await gateway.requestApi('DELETE', `/approvals/standing/${id}`, { key })).status, 200);
  },
};

const databases = { SQLite: undefined, PostgreSQL: await startPostgres({ after }) };

for (const [database, postgres] of Object.entries(databases)) {
  describe(database, () => {
    for (const [termination, terminate] of Object.entries(terminations)) {
      test(`a standing permission that was ${termination} approves nothing when its row is restored`, async (t) => {
        const { gateway, runSql } = await startBank(t, postgres, { policy: STANDING_POLICY });
        await gateway.approve(await parkPayment(gateway, 1), undefined, { standing: { uses: 1, seconds: 600, when: [] } });
        await runSql(SAVE_STANDING_SQL);
        await terminate(gateway);
        await runSql(RESTORE_STANDING_SQL);
        assert.equal((await gateway.getApproval(await parkPayment(gateway, 3))).status, 'pending');
        assert.equal((await gateway.runCli(['ledger', 'verify'])).code, 1);
      });
    }

    test('an approval whose approver view was deleted is not listed and cannot be approved', async (t) => {
      const { gateway, upstream, runSql } = await startBank(t, postgres);
      const id = await parkPayment(gateway, 999);
      const { grant } = await gateway.getApproval(id);
      await runSql("UPDATE ledger_calls SET view = ''");
      const key = gateway.keys.alice;
      const readResponse = await gateway.requestApi('GET', `/approvals/${id}`, { key });
      const decisionResponse = await gateway.requestApi('POST', `/approvals/${id}`, { key, json: { decision: 'approve', grant } });
      assert.deepEqual([readResponse.json.code, decisionResponse.json.code], ['approval_stale', 'approval_stale']);
      assert.deepEqual(await gateway.listApprovals(), []);
      assert.equal(upstream.calls.length, 0);
      const verified = await gateway.runCli(['ledger', 'verify']);
      assert.equal(verified.code, 1);
      assert.match(verified.stdout + verified.stderr, new RegExp(`row ${id} has lost a stored body`));
    });
  });
}
