// Ledgers written by earlier versions must still open. tests/ledger/frozen/write.mjs generates them.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { after, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { buildPolicy, config, env, PORTS } from '../ledger/frozen/deployment.mjs';
import { binaryPath, prepareGateway, repositoryRoot, runChecked, startProcess, startUpstream, waitUntil } from './support/index.mjs';
import { startPostgres } from './support/postgres.mjs';

const STATES = ['pending', 'approved', 'sending', 'sent', 'unknown', 'failed', 'rejected', 'withdrawn', 'voided'];
const EXPECTED_STATUSES = { ...Object.fromEntries(STATES.map((state) => [`/${state}`, state])), '/large': 'pending', '/brief': 'expired' };

async function verifyPayments(gateway) {
  const [changed, pending] = await gateway.listApprovals(undefined, 'api=payments').then((all) => all.toSorted((a, b) => b.status.localeCompare(a.status)));
  assert.deepEqual([changed.status, changed.changes], ['rejected', { 'body.amount': 150 }]);
  assert.equal((await gateway.getApproval(pending.approval_id)).summary, 'Refund $2.50 of /charges/pending');
  await gateway.approve(pending.approval_id);
  await gateway.waitForStatus(pending.approval_id, 'sent');
  const revision = await gateway.parkCall('POST', '/payments/refunds', { json: { charge: 'changed', amount: 150 } });
  assert.equal((await gateway.getApproval(revision)).revises, changed.approval_id);

  const { budgets } = (await gateway.requestApi('GET', '/budgets', { key: gateway.keys.alice })).json;
  assert.equal(budgets[0].used, 300);
  const refused = await gateway.sendCall('POST', '/bank/pending', { key: gateway.keys.otherAgent });
  assert.equal(refused.json.error.code, 'agent_frozen');
}

async function verifyAndSendPending(t, gateway, headFile, hasPayments = false) {
  const bank = await startUpstream(t, ({ url }) => ({ json: { receipt: url } }), { port: PORTS.bank });
  await startUpstream(t, null, { port: PORTS.depot });
  await gateway.start();
  const approvals = (await gateway.listApprovals()).filter(({ api }) => api !== 'payments');
  assert.deepEqual(Object.fromEntries(approvals.map((approval) => [approval.path, approval.status])), EXPECTED_STATUSES);
  const getApprovalId = (target) => approvals.find((approval) => approval.path === target).approval_id;

  const repeat = await gateway.parkCall('POST', '/bank/pending', { json: { note: 'für /bank/pending' } });
  assert.equal(repeat, getApprovalId('/pending'));
  const result = await gateway.sendCall('GET', `/_holdpoint/approvals/${getApprovalId('/sent')}/result`);
  assert.deepEqual(result.json, { receipt: '/sent' });
  const permissions = await gateway.requestApi('GET', '/approvals/standing', { key: gateway.keys.alice });
  assert.equal(permissions.json.standing.length, 1);

  // Bob's vote on /large is in the ledger already.
  for (const [target, key] of [['/pending'], ['/large', gateway.keys.carol]]) {
    await gateway.approve(getApprovalId(target), key);
    await gateway.waitForStatus(getApprovalId(target), 'sent');
  }
  assert.deepEqual(
    bank.calls.map((call) => call.text),
    ['{"note":"für /bank/pending"}', '{"note":"für /bank/large"}'],
  );
  if (hasPayments) await verifyPayments(gateway);
  const verified = await gateway.runCli(['ledger', 'verify', '--head', headFile]);
  assert.equal(verified.code, 0, verified.stdout + verified.stderr);
}

const startServe = (t, gateway) => startProcess(t, binaryPath, ['serve'], { cwd: gateway.directory, env: gateway.env });

const postgres = await startPostgres({ after });
const fixtureDirectory = path.join(repositoryRoot, 'tests/ledger/frozen');
const versions = fs.readdirSync(fixtureDirectory).filter((name) => /^\d/.test(name));
assert.ok(versions.length > 0);

for (const version of versions) {
  const resolveFixture = (name) => path.join(fixtureDirectory, version, name);

  const prepareSqlite = (t) => {
    const files = { 'holdpoint.db': fs.readFileSync(resolveFixture('sqlite.ledger')), 'holdpoint.db.key': env.HOLDPOINT_KEY };
    return prepareGateway(t, { policy: buildPolicy(), env, config, files });
  };
  const preparePostgres = async (t) => {
    const ledger = await postgres.createLedger();
    await runChecked('psql', ['-Xq', '-v', 'ON_ERROR_STOP=1', '-f', resolveFixture('postgres.sql'), ledger.url]);
    return prepareGateway(t, { policy: buildPolicy(), env: { ...ledger.env, ...env }, config: { ...config, ...ledger.config } });
  };

  test(`a SQLite ledger of ${version} opens, and its pending approvals are sent`, async (t) =>
    verifyAndSendPending(t, await prepareSqlite(t), resolveFixture('sqlite.head.json'), version !== '0.1.0'));

  test(`a PostgreSQL ledger of ${version} opens, and its pending approvals are sent`, async (t) =>
    verifyAndSendPending(t, await preparePostgres(t), resolveFixture('postgres.head.json'), version !== '0.1.0'));

  if (version !== '0.1.0') continue;

  // The migration from format 1 copies ledger_tallies last. These tests block it there.
  test('a wrong key or a kill during the SQLite migration loses nothing', async (t) => {
    const gateway = await prepareSqlite(t);
    const runSql = (sql) => runChecked('sqlite3', [gateway.resolvePath('holdpoint.db'), sql]);
    assert.equal((await gateway.runCli(['ledger', 'backup', 'before.db'])).code, 0);
    gateway.writeFile('holdpoint.db.key', '11'.repeat(32));
    assert.match((await gateway.runCli(['serve'])).stderr, /wrong ledger key/);
    gateway.writeFile('holdpoint.db.key', env.HOLDPOINT_KEY);
    await runSql(`ALTER TABLE ledger_tallies RENAME TO saved;
      CREATE VIEW ledger_tallies AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i, i + 1 FROM n WHERE i = 0`);
    const child = startServe(t, gateway);
    await child.waitForOutput('migrating to format 2');
    await sleep(200);
    assert.equal((await child.stop('SIGKILL')).signal, 'SIGKILL');
    assert.equal(await runSql('DROP VIEW ledger_tallies; ALTER TABLE saved RENAME TO ledger_tallies; PRAGMA user_version'), '1');
    await verifyAndSendPending(t, gateway, resolveFixture('sqlite.head.json'));
  });

  test('a kill during the PostgreSQL migration loses nothing', async (t) => {
    const gateway = await preparePostgres(t);
    const url = gateway.env.HOLDPOINT_DB;
    const lockHolder = startProcess(t, 'psql', ['-XAtq', url]);
    lockHolder.process.stdin.write("BEGIN; LOCK ledger_tallies; SELECT 'locked';\n");
    await lockHolder.waitForOutput('locked');
    const child = startServe(t, gateway);
    await waitUntil(async () => (await postgres.runSql(url, 'SELECT count(*) FROM pg_locks WHERE NOT granted')) === '1', 'the migration');
    await child.stop('SIGKILL');
    await lockHolder.stop();
    assert.equal(await postgres.runSql(url, 'SELECT version FROM ledger_format'), '1');
    await verifyAndSendPending(t, gateway, resolveFixture('postgres.head.json'));
  });
}
