// Search, statistics and export, on 1,000 and 100,000 parked calls.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';

import { binaryPath, reservePort } from '../e2e/support/index.mjs';
import { formatComparison, formatValue, measureMedians, measureMilliseconds, runLoadGenerator } from './measure.mjs';
import { GATED_OPTIONS, startHoldpoint } from './servers.mjs';

const LARGE_APPROVAL_COUNT = Number(process.env.BENCH_APPROVALS ?? 100_000);
const SMALL_APPROVAL_COUNT = LARGE_APPROVAL_COUNT / 100;
const processScope = { after: (cleanup) => process.once('beforeExit', cleanup) };

// The rows share two ledgers, since filling them takes longer than the measurements.
const gateways = [];

async function populateLedgers() {
  for (const count of [SMALL_APPROVAL_COUNT, LARGE_APPROVAL_COUNT].slice(gateways.length)) {
    // No call is sent, so the API needs no server.
    const gateway = await startHoldpoint(processScope, { port: await reservePort() }, GATED_OPTIONS);
    await gateway.parkCall('POST', '/shop/v1/refunds', { json: { customer: 'Zoë' } });
    await runLoadGenerator('park', `${gateway.url}/shop/v1/refunds`, gateway.keys.agent, count - 1);
    await gateway.stop();
    gateways.push(gateway);
  }
}

const findApprovals = async (gateway, q, expectedCount) =>
  assert.equal((await gateway.listApprovals(gateway.keys.alice, `limit=10&q=${encodeURIComponent(q)}`)).length, expectedCount);

/** Compares the duration of `operation` on running gateways whose index is loaded. */
const compareRequests = (operation) => async (scope) => {
  await populateLedgers();
  for (const gateway of gateways) {
    await gateway.start();
    scope.after(() => gateway.stop());
    await gateway.requestApi('GET', '/approvals/statistics', { key: gateway.keys.alice });
  }
  return formatComparison(await measureMedians(gateways.map((gateway) => () => measureMilliseconds(() => operation(gateway)))), 'ms');
};

const compareOnce = (operation) => async (scope) => {
  await populateLedgers();
  const durations = [];
  for (const gateway of gateways) durations.push(await operation(gateway, scope));
  return formatComparison(durations, 'ms');
};

async function measureIndexLoad(gateway, scope) {
  await gateway.start();
  scope.after(() => gateway.stop());
  return measureMilliseconds(() => gateway.requestApi('GET', '/approvals/statistics', { key: gateway.keys.alice }));
}

function measureExport({ directory }) {
  const args = ['ledger', 'export', '--type', 'parked', '--since', '7d', '--csv'];
  const options = { cwd: directory, stdio: ['ignore', 'ignore', 'inherit'] };
  return measureMilliseconds(async () => assert.equal((await once(spawn(binaryPath, args, options), 'exit'))[0], 0));
}

export default {
  columns: [`${formatValue(SMALL_APPROVAL_COUNT)} approvals`, formatValue(LARGE_APPROVAL_COUNT), 'Ratio'],
  rows: {
    'Search for a word of only the oldest body': compareRequests((gateway) => findApprovals(gateway, 'ZOË', 1)),
    'Search for an absent word': compareRequests((gateway) => findApprovals(gateway, 'absent', 0)),
    'Statistics of a week, with a word in every call': compareRequests(async (gateway) => {
      const { json } = await gateway.requestApi('GET', '/approvals/statistics?since=7d&q=refunds', { key: gateway.keys.alice });
      assert.ok(json.total >= SMALL_APPROVAL_COUNT);
    }),
    'Loading the search index after a start': compareOnce(measureIndexLoad),
    'ledger export --csv, with summaries': compareOnce(measureExport),
  },
};
