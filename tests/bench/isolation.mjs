// A well-behaved agent's latency, alone and beside runaway agents, with the address space capped at 2 GiB.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';

import { formatValue, measureMilliseconds, readMemoryKib } from './measure.mjs';
import { RUNAWAY_AGENTS } from './runaway-agents.mjs';
import { startApi, startHoldpoint } from './servers.mjs';

const MIB = 1 << 20;
const PHASE_MS = 15_000;

/** Calls `operation` every `intervalMs` for one phase. Returns the p99 latency and the errors. */
async function measureOperation(intervalMs, operation) {
  const errors = [];
  const latencies = [];
  for (const end = Date.now() + PHASE_MS; Date.now() < end; await sleep(intervalMs)) {
    latencies.push(measureMilliseconds(() => operation().catch((error) => errors.push(error.message))));
  }
  const sorted = (await Promise.all(latencies)).toSorted((a, b) => a - b);
  return { p99: sorted[Math.floor(sorted.length * 0.99)], errors };
}

function measureGoodAgent(gateway) {
  const expectSuccess = async (...args) => {
    const response = await gateway.sendCall(...args);
    if (response.status !== 200) throw new Error(response.text);
  };
  const runApproval = async () => {
    const json = { charge: crypto.randomUUID(), amount: 1299 };
    await gateway.approve(await gateway.parkCall('POST', '/shop/v1/refunds', { json }));
    await expectSuccess('POST', '/shop/v1/refunds', { json, headers: { prefer: 'wait=30' } });
  };
  return Promise.all([
    measureOperation(10, () => expectSuccess('GET', '/shop/v1/orders/42')),
    measureOperation(50, () => expectSuccess('POST', '/shop/v1/search', { json: 'x'.repeat(50_000) })),
    measureOperation(50, runApproval),
  ]);
}

async function measureIsolation(scope, names) {
  const api = await startApi(scope, { files: { export: Buffer.alloc(8 * MIB - 1000, 'a') } });
  const buildRule = (path, extra) => ({ required_for: { operations: [{ path, methods: ['POST'] }] }, approvers: ['requester'], ...extra });
  const gateway = await startHoldpoint(scope, api, {
    cpuSet: 'both',
    shop: { approval: [buildRule('/v1/refunds'), buildRule('/files/export'), buildRule('/v1/mail', { standing: { max_uses: 1_000_000, max_s: 3600 } })] },
    config: { limits: undefined, hold_s: 0 },
    keys: Object.fromEntries(names.map((name) => [name, { agent: name, acts_for: '*' }])),
  });
  execFileSync('prlimit', [`--pid=${gateway.pid}`, `--as=${2048 * MIB}`]);
  const alone = await measureGoodAgent(gateway);

  const workerData = { names, keys: gateway.keys, agentsUrl: gateway.agentsUrl, approversUrl: gateway.approversUrl };
  const worker = new Worker(new URL('runaway-agents.mjs', import.meta.url), { workerData });
  scope.after(() => worker.terminate());
  await once(worker, 'message');
  const contended = await measureGoodAgent(gateway);
  const errors = [...alone, ...contended].flatMap((result) => result.errors);
  if (errors.length > 0) console.error(errors[0]);
  return [
    ...alone.map(({ p99 }, i) => `${formatValue(p99)} → ${formatValue(contended[i].p99, 'ms')}`),
    errors.length,
    formatValue(readMemoryKib(gateway.pid, 'VmHWM') / 1024, 'MiB'),
  ];
}

// BENCH_RUNAWAY selects some of the agents, by names separated with commas.
const selectedNames = process.env.BENCH_RUNAWAY?.split(',') ?? Object.keys(RUNAWAY_AGENTS);

export default {
  columns: ['p99 of a GET', 'p99 of a 50 KB POST', 'p99 of an approval', 'Errors', 'Peak memory'],
  rows: { [`Alone → beside ${selectedNames.length} runaway agents`]: (scope) => measureIsolation(scope, selectedNames) },
};
