// The ledger's commands, on 10,000 and 100,000 approvals that were each approved and sent.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';

import { binaryPath } from '../e2e/support/index.mjs';
import { startPostgres } from '../e2e/support/postgres.mjs';
import { formatRatio, formatValue, measureMedians, measureMilliseconds, runLoadGenerator } from './measure.mjs';
import { GATED_OPTIONS, startApi, startHoldpoint } from './servers.mjs';

const LARGE_APPROVAL_COUNT = Number(process.env.BENCH_APPROVALS ?? 100_000);

async function populateLedger(scope, count, postgres) {
  const gateway = await startHoldpoint(scope, await startApi(scope), { ...GATED_OPTIONS, ...(await postgres?.createLedger()) });
  await runLoadGenerator(
    'cycle',
    `${gateway.url}/shop/v1/refunds`,
    gateway.keys.agent,
    count,
    `${gateway.approversUrl}/approvals`,
    gateway.keys.alice,
  );
  await gateway.stop();
  return gateway;
}

async function measureCommandSeconds({ directory, env }, args) {
  fs.rmSync(`${directory}/copy.db`, { force: true });
  const options = { cwd: directory, env: { ...process.env, ...env }, stdio: ['ignore', 'ignore', 'inherit'] };
  const runCommand = async () => assert.equal((await once(spawn(binaryPath, ['ledger', ...args], options), 'exit'))[0], 0);
  return (await measureMilliseconds(runCommand)) / 1000;
}

/** All commands share one row, because populating the ledgers takes longer than the commands. */
const benchmarkCommands = (commands, usesPostgres) => async (scope) => {
  const postgres = usesPostgres ? await startPostgres(scope) : undefined;
  const ledgers = [
    await populateLedger(scope, LARGE_APPROVAL_COUNT / 10, postgres),
    await populateLedger(scope, LARGE_APPROVAL_COUNT, postgres),
  ];
  const durations = [];
  for (const args of commands)
    durations.push(
      await measureMedians(
        ledgers.map((ledger) => () => measureCommandSeconds(ledger, args)),
        1,
      ),
    );
  const formatCell = (format) => durations.map(format).join(', ');
  return [
    formatCell(([small]) => formatValue(small, 's')),
    formatCell(([, large]) => formatValue(large, 's')),
    formatCell(([small, large]) => formatRatio(large / small)),
  ];
};

export default {
  columns: [`${formatValue(LARGE_APPROVAL_COUNT / 10)} approvals`, formatValue(LARGE_APPROVAL_COUNT), 'Ratio'],
  rows: {
    'SQLite: verify, export, backup, rotate-key': benchmarkCommands([['verify'], ['export'], ['backup', 'copy.db'], ['rotate-key']]),
    'PostgreSQL: verify, export': benchmarkCommands([['verify'], ['export']], true),
  },
};
