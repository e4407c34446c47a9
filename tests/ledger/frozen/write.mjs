// Writes a ledger of each kind, with an approval in every state, into a new directory:
//
//   node tests/ledger/frozen/write.mjs tests/ledger/frozen/VERSION
//
// Run it when a release changes the stored format, and keep the earlier directories: the test opens
// them all. The ledger's clock is set to 2199, so that nothing expires; for SQLite that takes
// Debian's libfaketime.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';

import { prepareGateway, runChecked, runInScope, startUpstream } from '../../e2e/support/index.mjs';
import { startPostgres } from '../../e2e/support/postgres.mjs';
import { buildPolicy, config, env, PORTS } from './deployment.mjs';

const outputDirectory = path.resolve(process.argv[2]);
fs.mkdirSync(outputDirectory);

const secondsAhead = Math.round((Date.parse('2199-01-01') - Date.now()) / 1000);
const fakeTimeEnv = {
  // libfaketime deadlocks with jemalloc, so the standard allocator takes precedence.
  LD_PRELOAD: '/usr/$LIB/faketime/libfaketimeMT.so.1 libc.so.6 libstdc++.so.6',
  FAKETIME: `+${secondsAhead}`,
  FAKETIME_DONT_FAKE_MONOTONIC: '1',
};
const fakeTimeSql = `
  CREATE SCHEMA future;
  CREATE FUNCTION future.clock_timestamp() RETURNS timestamptz
    RETURN pg_catalog.clock_timestamp() + make_interval(secs => ${secondsAhead});
  ALTER ROLE holdpoint SET search_path = public, future, pg_catalog`;

function handleBankRequest({ url }, res) {
  if (url === '/unknown' || url === '/failed') return void res.destroy();
  return url === '/sending' ? undefined : { json: { receipt: url } };
}

// Each call's path is its final status, except for /large and /brief.
async function populateLedger(scope, options) {
  const bank = await startUpstream(scope, handleBankRequest, { port: PORTS.bank });
  await (await startUpstream(scope, null, { port: PORTS.depot })).close();
  const gateway = await prepareGateway(scope, { policy: buildPolicy('first'), ...options, config: { ...config, ...options.config } });
  await gateway.start();
  const parkNote = (target) => gateway.parkCall('POST', target, { json: { note: `für ${target}` } });
  const approveAndWait = async (target, status, fields) => {
    const id = await parkNote(target);
    await gateway.approve(id, undefined, fields);
    return (await gateway.waitForStatus(id, status)).approval_id;
  };
  const requestAsAlice = async (method, target, json) => {
    const response = await gateway.requestApi(method, target, { key: gateway.keys.alice, json });
    assert.equal(response.status, 200, response.text);
  };

  const voided = await parkNote('/bank/voided');
  gateway.writePolicy(buildPolicy());
  await gateway.waitForStatus(voided, 'voided');
  const brief = await parkNote('/bank/brief');
  await parkNote('/bank/pending');
  await gateway.approve(await parkNote('/bank/large'), gateway.keys.bob);
  await gateway.reject(await parkNote('/bank/rejected'), undefined, { comment: 'no' });
  await requestAsAlice('DELETE', `/approvals/${await parkNote('/bank/withdrawn')}`);
  await approveAndWait('/bank/sent', 'sent', { standing: { uses: 2, seconds: 3600 } });
  await approveAndWait('/bank/unknown', 'unknown');
  const resolution = { outcome: 'failed', comment: 'never arrived' };
  await requestAsAlice('POST', `/approvals/${await approveAndWait('/bank/failed', 'unknown')}/resolution`, resolution);
  await gateway.approve(await parkNote('/depot/approved'));
  await gateway.getApproval(brief, undefined, { prefer: 'wait=60' });
  await gateway.waitForStatus(brief, 'expired');
  await approveAndWait('/bank/sending', 'sending');
  await bank.waitForCall(4);

  assert.equal((await gateway.sendCall('POST', '/payments/charged', { json: { amount: 300 } })).status, 200);
  const parkRefund = (charge) => gateway.parkCall('POST', '/payments/refunds', { json: { charge, amount: 250 } });
  await parkRefund('pending');
  const decided = await gateway.decide(await parkRefund('changed'), 'request_changes', undefined, { changes: { 'body.amount': 150 } });
  assert.equal(decided.status, 200, decided.text);
  assert.equal((await gateway.requestApi('PUT', '/agents/billing-bot/freeze', { key: gateway.keys.bob })).status, 200);
  await gateway.kill();
  return gateway;
}

async function saveHead(gateway, name) {
  const { code, stderr } = await gateway.runCli(['ledger', 'verify', '--save-head', path.join(outputDirectory, name)]);
  assert.equal(code, 0, stderr);
}

await runInScope(async (scope) => {
  const gateway = await populateLedger(scope, { env: { ...env, ...fakeTimeEnv }, config: { ledger: { key_env: 'HOLDPOINT_KEY' } } });
  await saveHead(gateway, 'sqlite.head.json');
  assert.equal((await gateway.runCli(['ledger', 'backup', path.join(outputDirectory, 'sqlite.ledger')])).code, 0);
});

await runInScope(async (scope) => {
  const postgres = await startPostgres(scope);
  const ledger = await postgres.createLedger();
  await postgres.runSql(ledger.url, fakeTimeSql);
  await saveHead(await populateLedger(scope, { env: { ...ledger.env, ...env }, config: ledger.config }), 'postgres.head.json');
  const dump = await runChecked('pg_dump', ['--no-owner', '--inserts', '--exclude-schema=future', ledger.url]);
  // Plain SQL, with none of psql's own commands.
  const lines = dump.split('\n').filter((line) => !/^(--|\\|$)/.test(line));
  fs.writeFileSync(path.join(outputDirectory, 'postgres.sql'), `${lines.join('\n')}\n`);
});
