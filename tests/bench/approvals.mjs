// Gated calls, with every commit durable.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';

import { createTempDirectory, runProcess, startUpstream } from '../e2e/support/index.mjs';
import { startPostgres } from '../e2e/support/postgres.mjs';
import {
  buildTasksetPrefix,
  computeMedian,
  formatMedianRatio,
  formatRatio,
  formatValue,
  measureMilliseconds,
  pinProcess,
  ROUNDS,
  runInterleaved,
  runLoadGenerator,
} from './measure.mjs';
import { GATED_OPTIONS, startApi, startHoldpoint } from './servers.mjs';

const createCycleMeasurement = (gateway) => () =>
  runLoadGenerator(
    'cycle',
    `${gateway.url}/shop/v1/refunds`,
    gateway.keys.agent,
    10_000,
    `${gateway.approversUrl}/approvals`,
    gateway.keys.alice,
  );

const formatRates = ([holdpointSamples, baseline], baselineName) => [
  formatValue(computeMedian(holdpointSamples), 'a second'),
  `${baselineName}: ${formatValue(computeMedian(baseline), 'a second')}`,
  formatMedianRatio(holdpointSamples, baseline),
];

// One send slot for each of the load generator's callers.
const CONCURRENT_OPTIONS = { shop: { ...GATED_OPTIONS.shop, limits: { max_concurrent_sends: 128 } } };

async function measureSqliteCycles(scope, options) {
  const gateway = await startHoldpoint(scope, await startApi(scope), options);
  const measureBaseline = () => runLoadGenerator('commits', gateway.resolvePath('alone.db'), 2000);
  return formatRates(await runInterleaved([createCycleMeasurement(gateway), measureBaseline], ROUNDS), 'SQLite alone, one commit a step');
}

/** PostgreSQL may use both CPUs, in the gateway's measurement and in pgbench's. */
async function startPostgresOnBothCpus(scope) {
  pinProcess(process.pid, 'both');
  return startPostgres(scope).finally(() => pinProcess(process.pid, 'load'));
}

async function preparePgbench(postgres) {
  const { url } = await postgres.createLedger();
  await postgres.runSql(url, 'CREATE TABLE calls(id bigserial PRIMARY KEY, state int, body bytea)');
  const script = path.join(createTempDirectory(), 'cycle.sql');
  const steps = [
    "INSERT INTO calls(state, body) VALUES (0, repeat('x', 400)::bytea) RETURNING id \\gset",
    'UPDATE calls SET state = 1 WHERE id = :id;',
    'UPDATE calls SET state = 2 WHERE id = :id;',
  ];
  fs.writeFileSync(script, steps.join('\n'));
  return async () => {
    const [command, ...args] = [...buildTasksetPrefix('both'), 'pgbench', '-n', '-Mprepared', '-c32', '-j2', '-T2', '-f', script, url];
    const { stdout, stderr } = await runProcess(command, args);
    assert.match(stdout, /tps = /, stderr);
    return Number(stdout.match(/tps = ([\d.]+)/)[1]);
  };
}

async function measurePostgresCycles(scope, options) {
  const postgres = await startPostgresOnBothCpus(scope);
  const gateway = await startHoldpoint(scope, await startApi(scope), { ...options, ...(await postgres.createLedger()) });
  const samples = await runInterleaved([createCycleMeasurement(gateway), await preparePgbench(postgres)], ROUNDS);
  return formatRates(samples, 'pgbench, three commits, 32 clients');
}

/** Measures from the start of the decision request to the call's arrival upstream. The baseline is the time to park. */
async function measureDispatchLatency(scope, options, replicaCount) {
  let onArrival;
  const upstream = await startUpstream(scope, () => (onArrival(), { json: {} }));
  const gateways = [];
  while (gateways.length < replicaCount) gateways.push(await startHoldpoint(scope, upstream, { ...GATED_OPTIONS, ...options }));
  const [parkTimes, dispatchTimes] = [[], []];
  for (let n = 0; n < 200; n++) {
    let id;
    parkTimes.push(await measureMilliseconds(async () => (id = await gateways[0].parkCall('POST', '/shop/x', { json: { n } }))));
    const { grant } = await gateways.at(-1).getApproval(id);
    const dispatchTime = measureMilliseconds(() => new Promise((resolve) => (onArrival = resolve)));
    await gateways.at(-1).requestApi('POST', `/approvals/${id}`, { key: gateways[0].keys.alice, json: { decision: 'approve', grant } });
    dispatchTimes.push(await dispatchTime);
  }
  return [
    formatValue(computeMedian(dispatchTimes), 'ms'),
    `parking one call: ${formatValue(computeMedian(parkTimes), 'ms')}`,
    formatRatio(computeMedian(dispatchTimes) / computeMedian(parkTimes)),
  ];
}

export default {
  columns: ['Holdpoint', 'Beside', 'Ratio'],
  rows: {
    'Whole cycle (park, read, approve, send, collect), SQLite': (scope) => measureSqliteCycles(scope, GATED_OPTIONS),
    'Whole cycle, SQLite, 128 concurrent sends': (scope) => measureSqliteCycles(scope, CONCURRENT_OPTIONS),
    'The same, with the gateway free to use both cores': (scope) => measureSqliteCycles(scope, { ...CONCURRENT_OPTIONS, cpuSet: 'both' }),
    'Whole cycle, PostgreSQL': (scope) => measurePostgresCycles(scope, GATED_OPTIONS),
    'Whole cycle, PostgreSQL, 128 concurrent sends': (scope) => measurePostgresCycles(scope, CONCURRENT_OPTIONS),
    'Decision to the upstream, SQLite': (scope) => measureDispatchLatency(scope, {}, 1),
    'Decision to the upstream, parked on another PostgreSQL replica': async (scope) =>
      measureDispatchLatency(scope, await (await startPostgresOnBothCpus(scope)).createLedger(), 2),
  },
};
