// Measures the emergency stop and the shadow policy at two sizes. BENCH_SCALE multiplies the sizes.
import assert from 'node:assert/strict';

import { formatComparison, generateArray, measureCpuPerOperation, measureMedians, measureMilliseconds, runWrk } from './measure.mjs';
import { GATED_OPTIONS, startApi, startHoldpoint, writePostScript } from './servers.mjs';

const SCALE = Number(process.env.BENCH_SCALE ?? 1);
const ADMIN_OPTIONS = { config: { admin_roles: ['admin'] }, keys: { admin: { person: 'root', roles: ['admin'] } } };

/** `prepare(scope, size)` returns the measurement function for that size. */
const compareSizes = (sizes, unit, prepare) => async (scope) => {
  const measurements = [];
  for (const size of sizes) measurements.push(await prepare(scope, Math.ceil(size * SCALE)));
  return formatComparison(await measureMedians(measurements, 3), unit);
};

function createCallMeasurement(gateway, script) {
  const options = { headers: { Authorization: `Bearer ${gateway.keys.agent}` }, connections: 16, seconds: 0.25, script };
  return () => measureCpuPerOperation(gateway.pid, () => runWrk(`${gateway.url}/shop/orders`, options));
}

async function prepareFreeze(scope, approvalCount) {
  const gateway = await startHoldpoint(scope, await startApi(scope), { ...GATED_OPTIONS, ...ADMIN_OPTIONS });
  const runAgents = (command) => gateway.runCli(['agents', command, 'support-bot', '--json'], { key: gateway.keys.admin });
  let sequence = 0;
  return async () => {
    await runAgents('unfreeze');
    for (let parkedCount = 0; parkedCount < approvalCount; parkedCount += 50) {
      const parkRefund = () => gateway.parkCall('POST', '/shop/refunds', { json: { sequence: sequence++ } });
      await Promise.all(generateArray(Math.min(50, approvalCount - parkedCount), parkRefund));
    }
    return measureMilliseconds(async () => assert.equal(JSON.parse((await runAgents('freeze')).stdout).voided_approvals, approvalCount));
  };
}

async function prepareFrozenAgents(scope, agentCount) {
  const gateway = await startHoldpoint(scope, await startApi(scope), ADMIN_OPTIONS);
  for (let i = 0; i < agentCount; i++) {
    assert.equal((await gateway.requestApi('PUT', `/agents/bot-${i}/freeze?force=true`, { key: gateway.keys.admin })).status, 200);
  }
  return createCallMeasurement(gateway);
}

const createShadowPreparer = (body) => async (scope, entryCount) => {
  const gateway = await startHoldpoint(scope, await startApi(scope), { config: { shadow_policy: 'shadow.yaml' } });
  const operations = generateArray(entryCount, (i) => ({
    path: i === 0 ? '/orders' : `/resource${i}/{id}`,
    methods: ['POST'],
    when: [{ field: 'body.amount', gt: 100 }],
  }));
  const approval = { required_for: { operations }, approvers: ['requester'] };
  gateway.writeFile('shadow.yaml', { apis: { shop: { base_url_env: 'URL', auth: 'none', allowed_methods: ['*'], approval } } });
  await gateway.reload();
  assert.match((await gateway.requestApi('GET', '/metrics')).text, /^holdpoint_shadow_policy_failed 0$/m);
  return createCallMeasurement(gateway, body && writePostScript(body, { 'Content-Type': 'application/json' }));
};

export default {
  columns: ['Small', 'Large', 'Ratio'],
  rows: {
    '`agents freeze` with 10 and 3,000 open approvals, elapsed': compareSizes([10, 3000], 'ms', prepareFreeze),
    'Allowed GET with 0 and 200 other agents frozen': compareSizes([0, 200], 'µs', prepareFrozenAgents),
    'Allowed GET with a shadow policy of 10 and 5,000 entries': compareSizes([10, 5000], 'µs', createShadowPreparer()),
    'Allowed POST that a shadow policy of 10 and 5,000 entries gates on its body': compareSizes(
      [10, 5000],
      'µs',
      createShadowPreparer('{"amount":500,"currency":"usd"}'),
    ),
  },
};
