import assert from 'node:assert/strict';
import fs from 'node:fs';
import { after, describe, test } from 'node:test';

import { startBank } from './support/bank.mjs';
import { startPostgres } from './support/postgres.mjs';

const postgresServer = await startPostgres({ after });
const parkPayment = (gateway, amount) => gateway.parkCall('POST', '/bank/pay', { json: { amount } });

async function completePayment(gateway, amount) {
  const id = await parkPayment(gateway, amount);
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
  return id;
}

for (const [name, postgres] of [['SQLite'], ['PostgreSQL', postgresServer]]) {
  describe(name, () => {
    test('a row modified directly in the database is not sent', async (t) => {
      const { gateway, upstream, runSql } = await startBank(t, postgres);
      const approved = await completePayment(gateway, 0);
      const whereId = (id) => `WHERE row_key = (SELECT row_key FROM ledger_calls WHERE id = '${id}')`;
      const selectApproved = (column, table, condition = '') => `(SELECT ${column} FROM ${table} ${whereId(approved)} ${condition})`;
      const edits = [
        (id) => `UPDATE ledger_calls SET request = ${selectApproved('request', 'ledger_calls')} ${whereId(id)}`,
        (id) => `UPDATE ledger_calls SET request = '' ${whereId(id)}`,
        // The state and approvers are in authenticated ciphertext, so an edit can only replace or corrupt it.
        (id) => `UPDATE ledger_calls SET header = ${selectApproved('header', 'ledger_calls')} ${whereId(id)}`,
        (id) => `UPDATE ledger_transitions SET state = ${selectApproved('state', 'ledger_transitions', 'AND version = 2')} ${whereId(id)}`,
        (id) => `UPDATE ledger_transitions SET state = substr(state, 2) ${whereId(id)}`,
        (id) => `UPDATE ledger_transitions SET version = version + 1 ${whereId(id)}`,
      ];
      for (const [n, edit] of edits.entries()) {
        const id = await parkPayment(gateway, n + 1);
        const { grant } = await gateway.getApproval(id);
        await runSql(edit(id));
        const json = { decision: 'approve', grant };
        await gateway.requestApi('POST', `/approvals/${id}`, { key: gateway.keys.alice, json });
      }
      await completePayment(gateway, 99);
      await gateway.restart();
      await completePayment(gateway, 100);
      assert.deepEqual(
        upstream.calls.map((call) => JSON.parse(call.text).amount),
        [0, 99, 100],
      );
      const verified = await gateway.runCli(['ledger', 'verify']);
      assert.equal(verified.code, 1);
      assert.match(verified.stdout, /^row \w+ was edited$/m);
    });

    test('a rejected call cannot be approved after its rejection is deleted', async (t) => {
      const { gateway, upstream, runSql } = await startBank(t, postgres);
      const id = await parkPayment(gateway, 1);
      const { grant } = await gateway.getApproval(id);
      await gateway.reject(id);
      await runSql('DELETE FROM ledger_transitions WHERE version > 1');
      const json = { decision: 'approve', grant };
      const response = await gateway.requestApi('POST', `/approvals/${id}`, { key: gateway.keys.alice, json });
      assert.notEqual(response.status, 200);
      await gateway.child.waitForOutput(`row ${id} was changed from outside`);
      assert.equal(upstream.calls.length, 0);
    });

    test('a sent call is not sent again after its claim is deleted', async (t) => {
      const { gateway, upstream, runSql } = await startBank(t, postgres);
      const id = await completePayment(gateway, 1);
      await runSql('DELETE FROM ledger_transitions WHERE version > 2');
      await gateway.restart();
      const repeat = await gateway.getApproval(await parkPayment(gateway, 1));
      assert.deepEqual([repeat.status, repeat.repeats, upstream.calls.length], ['pending', id, 1]);
    });

    test('a database dump contains no body, response, grant, token, path or name', async (t) => {
      const { gateway, upstream, dumpDatabase } = await startBank(t, postgres);
      upstream.handler = () => ({ json: { receipt: 'the-reply' } });
      const options = { json: { iban: 'the-body' }, headers: { 'holdpoint-run': 'the-run' } };
      const id = await gateway.parkCall('POST', '/bank/the-path?q=the-query', options);
      const { grant } = await gateway.getApproval(id);
      const before = await dumpDatabase();
      await gateway.approve(id, undefined, { comment: 'the-comment' });
      await gateway.waitForStatus(id, 'sent');
      const text = (before + (await dumpDatabase())).toLowerCase();
      assert.ok(text.includes(id));
      const plaintexts = ['the-body', 'the-reply', 'the-path', 'the-query', 'the-run', 'the-comment'];
      for (const secret of [...plaintexts, grant, 'token-of-the-bank', gateway.keys.agent, 'support-bot', 'alice']) {
        for (const encoding of [secret.toLowerCase(), Buffer.from(secret).toString('hex')]) {
          assert.ok(!text.includes(encoding), secret);
        }
      }
    });

    test('verify reports a removed event, and checks the audit trail against a saved head', async (t) => {
      const { gateway, runSql } = await startBank(t, postgres);
      const runVerify = (...args) => gateway.runCli(['ledger', 'verify', ...args]);
      await completePayment(gateway, 1);
      await gateway.restart();
      const id = await completePayment(gateway, 2);
      assert.match((await runVerify('--save-head', 'head.json')).stdout, /is intact/);
      await gateway.stop();
      assert.equal((await runVerify('--head', 'head.json')).code, 0);
      await runSql(`DELETE FROM ledger_events WHERE chain = 2; DELETE FROM ledger_chains WHERE number = 2;
                 DELETE FROM ledger_transitions WHERE chain = 2; DELETE FROM ledger_calls WHERE id = '${id}'`);
      const truncated = await runVerify('--head', 'head.json', '--json');
      assert.equal(truncated.code, 1);
      assert.equal(JSON.parse(truncated.stdout).findings[0].code, 'cut');
      await runSql('DELETE FROM ledger_transitions WHERE position = 2');
      assert.match((await runVerify('--save-head', 'broken.json')).stdout, /^chain 1, event 2: removed/);
      assert.ok(!fs.existsSync(gateway.resolvePath('broken.json')));
      assert.equal((await runVerify('--head', 'holdpoint.yaml')).code, 3);
      assert.match((await runVerify('--save-head', 'holdpoint.yaml')).stderr, /exists and is not a saved head/);
    });

    test('export prints and filters the audit trail', async (t) => {
      const { gateway } = await startBank(t, postgres);
      const id = await completePayment(gateway, 1);
      await gateway.reject(await parkPayment(gateway, 2), undefined, { comment: 'too "much"\n' });
      const exportEvents = async (...args) => {
        const { code, stdout, stderr } = await gateway.runCli(['ledger', 'export', ...args]);
        assert.equal(code, 0, stderr);
        return stdout
          .split('\n')
          .slice(0, -1)
          .map((line) => JSON.parse(line));
      };
      const events = await exportEvents('--approval', id);
      assert.deepEqual(
        events.map((event) => event.type),
        ['parked', 'approved', 'sending', 'sent'],
      );
      assert.equal(events[1].detail.who, 'alice');
      const [rejected] = await exportEvents('--type', 'rejected', '--api', 'bank', '--since', '2020-01-01');
      assert.equal(rejected.detail.comment, 'too "much"\n');
      assert.deepEqual(await exportEvents('--type', 'rejected', '--until', rejected.at), []);
      assert.match((await gateway.runCli(['ledger', 'export', '--type', 'aproved'])).stderr, /did you mean "approved"/);
      assert.equal((await gateway.runCli(['ledger', 'export', '--since', 'yesterday'])).code, 2);
    });

    test('after rotate-key the old key is refused, and a pending call is sent with the new key', async (t) => {
      const { gateway, upstream } = await startBank(t, postgres);
      const id = await parkPayment(gateway, 1);
      await gateway.stop();
      const env = { NEXT: 'c3'.repeat(32) };
      const rotated = await gateway.runCli(['ledger', 'rotate-key', '--new-key-env', 'NEXT'], { env });
      assert.equal(rotated.code, 0, rotated.stderr);
      const refused = await gateway.runCli(['serve']);
      assert.notEqual(refused.code, 0);
      assert.match(refused.stderr, /wrong ledger key/);
      gateway.env.HOLDPOINT_KEY = env.NEXT;
      gateway.writeConfig({ ledger: { ...gateway.config.ledger, key_env: 'HOLDPOINT_KEY' } });
      await gateway.start();
      assert.equal(await parkPayment(gateway, 1), id);
      await gateway.approve(id);
      assert.equal((await upstream.waitForCall()).text, '{"amount":1}');
    });
  });
}

test('commands preserve the owner of files that they rewrite, also as root', async (t) => {
  const { gateway } = await startBank(t);
  await gateway.stop();
  gateway.writeFile('other.yaml', 'hold_s: 1\n');
  const owner = process.getuid() || 12_345;
  const files = ['holdpoint.db', 'holdpoint.db.key', 'other.yaml'].map((name) => gateway.resolvePath(name));
  for (const file of files) fs.chownSync(file, owner, process.getgid());
  for (const command of ['ledger rotate-key', 'keys add --person zoe --config other.yaml']) {
    const { code, stderr } = await gateway.runCli(command.split(' '));
    assert.equal(code, 0, stderr);
  }
  assert.deepEqual(
    files.map((file) => fs.statSync(file).uid),
    [owner, owner, owner],
  );
});

test('a backup taken while serving can replace the ledger', async (t) => {
  const { gateway, upstream } = await startBank(t);
  const id = await parkPayment(gateway, 1);
  assert.equal((await gateway.runCli(['ledger', 'backup', 'copy.db'])).code, 0);
  assert.match((await gateway.runCli(['ledger', 'backup', 'copy.db'])).stderr, /exists already/);
  await gateway.stop();
  fs.copyFileSync(gateway.resolvePath('holdpoint.db.key'), gateway.resolvePath('copy.db.key'));
  gateway.writeConfig({ ledger: { path: 'copy.db' } });
  await gateway.start();
  await gateway.approve(id);
  await upstream.waitForCall();
});

test('a call held on one replica gets its response when it is approved on another', async (t) => {
  const { gateway, upstream, startReplica } = await startBank(t, postgresServer, { config: { hold_s: 25 } });
  const otherReplica = await startReplica();
  const held = gateway.sendCall('POST', '/bank/pay', { json: { amount: 1 } });
  await otherReplica.approve((await otherReplica.waitForPending()).approval_id);
  assert.equal((await held).status, 200);
  assert.equal(upstream.calls.length, 1);
});

test('identical calls on two replicas create one approval', async (t) => {
  const { gateway, startReplica } = await startBank(t, postgresServer);
  const replicas = [gateway, await startReplica()];
  const ids = await Promise.all(Array.from({ length: 20 }, (_, i) => parkPayment(replicas[i % 2], 1)));
  assert.equal(new Set(ids).size, 1);
  assert.equal((await gateway.listApprovals()).length, 1);
});
