// How time and memory scale with the number of callers, parked calls and body bytes.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';

import { listenOnLoopback, waitUntil } from '../e2e/support/index.mjs';
import { formatComparison, formatValue, measureMedians, measureMilliseconds, readMemoryKib, runLoadGenerator, runWrk } from './measure.mjs';
import { GATED_OPTIONS, startApi, startHoldpoint } from './servers.mjs';

const MIB = 1 << 20;
const parkCalls = (gateway, count) => runLoadGenerator('park', `${gateway.url}/shop/v1/refunds`, gateway.keys.agent, count);
const readMemoryMib = (gateway, field) => readMemoryKib(gateway.pid, field) / 1024;

async function measureHeldCallerMemory(scope) {
  const count = 10_000;
  const gateway = await startHoldpoint(scope, await startApi(scope), GATED_OPTIONS);
  await parkCalls(gateway, count);
  const before = readMemoryKib(gateway.pid);
  for (let n = 0; n < count; n++) {
    const body = JSON.stringify({ charge: `ch_${n}`, amount: 1299 });
    const socket = net.connect(gateway.ports.agents, '127.0.0.1');
    scope.after(() => socket.destroy());
    const headers = ['Host: gateway', `Authorization: Bearer ${gateway.keys.agent}`, 'Prefer: wait=600', 'Content-Type: application/json'];
    socket.write(['POST /shop/v1/refunds HTTP/1.1', ...headers, `Content-Length: ${body.length}`, '', body].join('\r\n'));
    await once(socket, 'connect');
  }
  await waitUntil(async () => (await gateway.requestApi('GET', '/metrics')).text.includes(`approvals_pending ${2 * count}\n`));
  return ['', formatValue((readMemoryKib(gateway.pid) - before) / count, 'KiB each'), ''];
}

async function measureEchoPeakMemory(scope) {
  const api = await listenOnLoopback(
    scope,
    http.createServer((req, res) => req.pipe(res)),
  );
  const gateway = await startHoldpoint(scope, api);
  const peaks = [];
  for (const size of [8, 1024]) {
    const request = http.request(`${gateway.url}/shop/x`, { method: 'PUT', headers: { 'x-api-key': gateway.keys.agent } });
    const sent = pipeline(Readable.from(Array(size).fill(Buffer.alloc(MIB, 'a'))), request);
    let received = 0;
    for await (const chunk of (await once(request, 'response'))[0]) received += chunk.length;
    await sent;
    assert.equal(received, size * MIB);
    peaks.push(readMemoryMib(gateway, 'VmHWM'));
  }
  return formatComparison(peaks, 'MiB');
}

// The rows about parked calls share two ledgers, since the large one takes a minute to fill.
let populatedGateways;
const processScope = { after: (cleanup) => process.once('beforeExit', cleanup) };
const LARGE_PARKED_COUNT = Number(process.env.BENCH_PARKED ?? 1_000_000);

function compareLedgerSizes(unit, measure) {
  return async (scope) => {
    populatedGateways ??= [];
    for (const count of [1000, LARGE_PARKED_COUNT].slice(populatedGateways.length)) {
      const gateway = await startHoldpoint(processScope, await startApi(scope), GATED_OPTIONS);
      await parkCalls(gateway, count);
      await gateway.stop();
      populatedGateways.push(gateway);
    }
    for (const gateway of populatedGateways) {
      await gateway.start();
      scope.after(() => gateway.stop());
    }
    return formatComparison(await measureMedians(populatedGateways.map((gateway) => () => measure(gateway))), unit);
  };
}

const createLatencyMeasurement = (target) => async (gateway) => {
  const headers = { Authorization: `Bearer ${gateway.keys.alice}` };
  return 1000 / (await runWrk(gateway.approversUrl + target, { headers, connections: 1 }));
};

async function measureStartupTime(gateway) {
  await gateway.kill();
  const startTime = Date.now();
  await gateway.start();
  return Date.parse((await gateway.child.waitForOutput(/^(\S+) serving/m))[1]) - startTime;
}

async function measureParkTime(gateway) {
  const callCount = 50;
  const parkAll = async () => {
    for (let n = 0; n < callCount; n++) await gateway.parkCall('POST', '/shop/x', { json: { nonce: Math.random() } });
  };
  return (await measureMilliseconds(parkAll)) / callCount;
}

export default {
  columns: ['Small', 'Large', 'Ratio'],
  rows: {
    'Memory of 10,000 held callers': measureHeldCallerMemory,
    'Peak memory, 8 MiB and 1 GiB up and down at once': measureEchoPeakMemory,
    '1,000 and 1,000,000 parked: start after kill -9': compareLedgerSizes('ms', measureStartupTime),
    '1,000 and 1,000,000 parked: first page of the inbox': compareLedgerSizes('ms', createLatencyMeasurement('/approvals?status=pending')),
    '1,000 and 1,000,000 parked: first page of the history': compareLedgerSizes('ms', createLatencyMeasurement('/approvals')),
    '1,000 and 1,000,000 parked: park one more': compareLedgerSizes('ms', measureParkTime),
    '1,000 and 1,000,000 parked: memory after parking 5,000 more': compareLedgerSizes('MiB', async (gateway) => {
      await parkCalls(gateway, 5000);
      return readMemoryMib(gateway);
    }),
  },
};
