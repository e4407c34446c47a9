// The cost of a budget. BENCH_CHARGES sets the number of earlier calls in the large window.
import { formatComparison, measureCpuPerOperation, measureMedians, runWrk } from './measure.mjs';
import { startApi, startHoldpoint, writePostScript } from './servers.mjs';

const LARGE_CHARGE_COUNT = Number(process.env.BENCH_CHARGES ?? 200_000);
const BUDGET = { name: 'refunds', applies_to: { operations: [{ path: '/refunds' }] }, sum: 'body.amount', max: 1e12, window_s: 600, per: 'agent' };
const script = writePostScript('{"charge":"ch_1","amount":4999}', { 'Content-Type': 'application/json' });

const postCalls = (gateway, path, options) =>
  runWrk(`${gateway.url}/shop${path}`, { headers: { Authorization: `Bearer ${gateway.keys.agent}` }, script, seconds: 0.4, ...options });
const createCpuMeasurement = (gateway, path) => () => measureCpuPerOperation(gateway.pid, () => postCalls(gateway, path));
const startBudgeted = (scope, api) => startHoldpoint(scope, api, { shop: { budgets: [BUDGET] } });

async function compareWindowSizes(scope) {
  const api = await startApi(scope);
  const large = await startBudgeted(scope, api);
  for (let count = 0; count < LARGE_CHARGE_COUNT; ) count += await postCalls(large, '/refunds');
  const measureEmptyWindow = async () => createCpuMeasurement(await startBudgeted(scope, api), '/refunds')();
  return formatComparison(await measureMedians([measureEmptyWindow, createCpuMeasurement(large, '/refunds')]), 'µs');
}

function compareWithNoBudget(path) {
  return async (scope) => {
    const api = await startApi(scope);
    const gateways = [await startHoldpoint(scope, api), await startBudgeted(scope, api)];
    return formatComparison(await measureMedians(gateways.map((gateway) => createCpuMeasurement(gateway, path))), 'µs');
  };
}

export default {
  columns: ['First', 'Second', 'Ratio'],
  rows: {
    'CPU of a budgeted call, with 0 and 200,000 earlier calls in its window': compareWindowSizes,
    'CPU of a POST, without a budget and under one': compareWithNoBudget('/refunds'),
    'CPU of a POST that no budget covers, on an API without and with a budget': compareWithNoBudget('/notes'),
  },
};
