import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { after, test } from 'node:test';

import { startBank } from './support/bank.mjs';
import { runChecked, waitUntil } from './support/index.mjs';
import { startPostgres } from './support/postgres.mjs';

const postgres = await startPostgres({ after });
const readRestoreTime = async ({ runSql }) => Number(await runSql('SELECT restore_time FROM ledger_storage'));

/** Retries until the gateway has reconnected. */
function parkPayment(gateway, amount) {
  const tryPark = async () => (await gateway.sendCall('POST', '/bank/pay', { json: { amount } })).approvalId;
  return waitUntil(tryPark, 'the ledger to be available');
}

async function assertRestoreDetected(bank) {
  await parkPayment(bank.gateway, 10);
  await bank.gateway.child.waitForOutput('the database was restored or copied');
  const restoreTime = await readRestoreTime(bank);
  assert.ok(restoreTime > 0);
  await bank.gateway.restart();
  await parkPayment(bank.gateway, 11);
  assert.equal(await readRestoreTime(bank), restoreTime, 'a restart is not another restore');
  assert.equal((await bank.gateway.runCli(['ledger', 'verify'])).code, 0);
}

const replaceFile = {
  'is moved into place': fs.renameSync,
  'overwrites the file': (source, target) => fs.writeFileSync(target, fs.readFileSync(source)),
};
for (const [description, replace] of Object.entries(replaceFile)) {
  test(`a SQLite backup that ${description} is a restore`, async (t) => {
    const bank = await startBank(t);
    const { gateway } = bank;
    assert.equal((await gateway.runCli(['ledger', 'backup', 'copy.db'])).code, 0);
    await parkPayment(gateway, 1);
    await gateway.kill();
    for (const suffix of ['-wal', '-shm']) fs.rmSync(gateway.resolvePath(`holdpoint.db${suffix}`));
    replace(gateway.resolvePath('copy.db'), gateway.resolvePath('holdpoint.db'));
    await gateway.start();
    await assertRestoreDetected(bank);
  });
}

test('a PostgreSQL dump loaded into the same database is a restore', async (t) => {
  const bank = await startBank(t, postgres);
  const { gateway } = bank;
  await parkPayment(gateway, 1);
  await gateway.stop();
  const dump = await runChecked('pg_dump', ['--clean', gateway.env.HOLDPOINT_DB]);
  await runChecked('psql', ['-Xq', '-v', 'ON_ERROR_STOP=1', gateway.env.HOLDPOINT_DB], { input: dump });
  await gateway.start();
  await assertRestoreDetected(bank);
});

test('a PostgreSQL crash is not a restore and a new timeline is, for a role without privileges', async (t) => {
  const createLedger = async () => {
    const ledger = await postgres.createLedger();
    await postgres.runSql(ledger.url, 'CREATE ROLE gateway LOGIN; GRANT CREATE ON SCHEMA public TO gateway');
    ledger.env.HOLDPOINT_DB = ledger.url.replace('holdpoint@', 'gateway@');
    return ledger;
  };
  const bank = await startBank(t, { createLedger, runSql: postgres.runSql });
  await postgres.stop('immediate');
  await postgres.start();
  await bank.runSql('VACUUM (FULL, FREEZE)');
  await bank.gateway.restart();
  await parkPayment(bank.gateway, 1);
  assert.equal(await readRestoreTime(bank), 0);

  await postgres.stop();
  fs.writeFileSync(path.join(postgres.directory, 'data/standby.signal'), '');
  await postgres.start();
  await bank.runSql('SELECT pg_promote()');
  await parkPayment(bank.gateway, 2);
  const restoreTime = await readRestoreTime(bank);
  await bank.runSql('CHECKPOINT');
  await assertRestoreDetected(bank);
  assert.equal(await readRestoreTime(bank), restoreTime, 'it is detected before the first checkpoint');
});
