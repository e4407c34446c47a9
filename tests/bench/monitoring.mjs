// The gateway's CPU time per call with tracing, which includes the export, and per explained denial.
import assert from 'node:assert/strict';
import http from 'node:http';

import { listenOnLoopback } from '../e2e/support/index.mjs';
import { formatComparison, generateArray, measureCpuPerOperation, measureMedians, runWrk } from './measure.mjs';
import { startApi, startHoldpoint } from './servers.mjs';

const DENIAL_COUNT = Number(process.env.BENCH_DENIALS ?? 3200);
const CONNECTION_COUNT = 32;

async function compareTracing(scope, ratio) {
  const api = await startApi(scope);
  const server = http.createServer((req, res) => req.resume().on('end', () => res.end()));
  const collector = await listenOnLoopback(scope, server);
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.port}`,
    OTEL_TRACES_SAMPLER: 'traceidratio',
    OTEL_TRACES_SAMPLER_ARG: String(ratio),
    OTEL_BSP_MAX_QUEUE_SIZE: '200000',
  };
  const gateways = [await startHoldpoint(scope, api), await startHoldpoint(scope, api, { env })];
  const createMeasurement = ({ pid, url, keys }) => () =>
    measureCpuPerOperation(pid, () => runWrk(`${url}/shop/v1/orders/42`, { headers: { Authorization: `Bearer ${keys.agent}` }, seconds: 0.5 }));
  const medians = await measureMedians(gateways.map(createMeasurement));
  // A dropped span is not encoded, which would understate the cost.
  assert.match((await gateways[1].requestApi('GET', '/metrics')).text, /^holdpoint_trace_dropped_spans_total 0$/m);
  return formatComparison(medians, 'µs');
}

async function createDenialMeasurement(scope, api, entryCount) {
  const when = [{ field: 'body.amount', lte: 1000 }];
  const entries = generateArray(entryCount, (i) => ({ path: `/v1/things${i}/{id}`, methods: ['POST'], when }));
  const gateway = await startHoldpoint(scope, api, { shop: { allowed_operations: entries } });
  const agent = new http.Agent({ keepAlive: true });
  scope.after(() => agent.destroy());
  const sendDenials = async () => {
    for (let i = 0; i < DENIAL_COUNT / CONNECTION_COUNT; i++) {
      const response = await gateway.sendCall('POST', '/shop/v1/things7/42', { json: { amount: 5000 }, agent });
      assert.match(response.text, /the value is too large/);
    }
  };
  return () => measureCpuPerOperation(gateway.pid, () => Promise.all(generateArray(CONNECTION_COUNT, sendDenials)).then(() => DENIAL_COUNT));
}

export default {
  columns: ['First', 'Second', 'Ratio'],
  rows: {
    'CPU an allowed call: tracing off, and 1% sampled': (scope) => compareTracing(scope, 0.01),
    'CPU an allowed call: tracing off, and 100% sampled': (scope) => compareTracing(scope, 1),
    'CPU an explained denial: 10 entries, and 5,000': async (scope) => {
      const api = await startApi(scope);
      const measurements = [await createDenialMeasurement(scope, api, 10), await createDenialMeasurement(scope, api, 5000)];
      return formatComparison(await measureMedians(measurements), 'µs');
    },
  },
};
