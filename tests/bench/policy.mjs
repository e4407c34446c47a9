// The cost of a verdict as a policy grows, and the policy commands at the usual size and ten times it.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';

import YAML from 'yaml';

import { createTempDirectory, repositoryRoot, runHoldpoint } from '../e2e/support/index.mjs';
import {
  formatComparison,
  formatValue,
  generateArray,
  measureCpuPerOperation,
  measureMedians,
  measureMilliseconds,
  runWrk,
} from './measure.mjs';
import { startApi, startHoldpoint } from './servers.mjs';

const GITHUB = path.join(repositoryRoot, 'tests/node_modules/@octokit/openapi/generated/api.github.com.json');
const formatJsonLines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join('');

/** An API's entries: of every ten, eight allow, one denies and one gates. */
function buildEntries(count, threshold = 1000) {
  const buildGatedOperation = (i) => ({ path: `/v1/things${i}/{id}`, methods: ['POST'], when: [{ field: 'body.amount', gt: threshold }] });
  return {
    allowed_operations: generateArray(count * 0.8, (i) => ({ path: `/v1/things${i}/{id}` })),
    denied_operations: generateArray(count / 10, (i) => ({ path: `/v1/things${i}/secret` })),
    approval: { required_for: { operations: generateArray(count / 10, buildGatedOperation) }, approvers: ['role:finance'] },
  };
}

const buildPolicyYaml = (shop) =>
  YAML.stringify({ apis: { shop: { base_url_env: 'URL', auth: 'none', allowed_methods: ['*'], ...shop } } });
const createCallBuilder = (entryCount) => (i) => ({
  api: 'shop',
  method: 'GET',
  path: `/v1/things${(i * 7919) % (entryCount * 0.8)}/${i}`,
});
const buildCallLog = (count, entryCount) =>
  formatJsonLines(generateArray(count, (i) => ({ ...createCallBuilder(entryCount)(i), verdict: 'allow' })));

/** Writes `files` to a new directory, and returns a function that runs the command there and returns milliseconds. */
function prepareCommand(args, files, code = 0) {
  const cwd = createTempDirectory();
  for (const [name, text] of Object.entries(files)) fs.writeFileSync(path.join(cwd, name), text);
  return () =>
    measureMilliseconds(async () => {
      const result = await runHoldpoint(['policy', ...args], { cwd });
      assert.equal(result.code, code, result.stderr);
    });
}

const compareSizes = (args, buildExtraFiles, code) => async () => {
  const buildFiles = (size) => ({ 'api-policy.yaml': buildPolicyYaml(buildEntries(size)), ...buildExtraFiles?.(size) });
  return formatComparison(
    await measureMedians(
      [1000, 10_000].map((size) => prepareCommand(args, buildFiles(size), code)),
      3,
    ),
    'ms',
  );
};

const benchmarkGithubSpec = (args, code) => async () => {
  const draft = (await runHoldpoint(['policy', 'draft', '--openapi', GITHUB])).stdout;
  const ungated = draft.replace('methods: [POST, PUT, PATCH, DELETE]', 'methods: [DELETE]');
  const changed = ungated.replaceAll(/^.*operationId: actions\/.*\n/gm, '');
  const [elapsedMs] = await measureMedians([prepareCommand(args, { 'api-policy.yaml': draft, 'new.yaml': changed }, code)]);
  return ['', formatValue(elapsedMs, 'ms'), ''];
};

async function measureHttpCpu(scope) {
  const api = await startApi(scope);
  const measurements = [];
  for (const count of [10, 10_000]) {
    const gateway = await startHoldpoint(scope, api, { shop: buildEntries(count) });
    const headers = { Authorization: `Bearer ${gateway.keys.agent}` };
    measurements.push(() => measureCpuPerOperation(gateway.pid, () => runWrk(`${gateway.url}/shop/v1/things7/42`, { headers })));
  }
  return formatComparison(await measureMedians(measurements), 'µs');
}

// Replaying an empty log measures the policy load time, which is subtracted.
async function measureReplayTime() {
  const callCount = 200_000;
  const prepareReplay = (size, count) =>
    prepareCommand(['replay', 'log'], { 'api-policy.yaml': buildPolicyYaml(buildEntries(size)), log: buildCallLog(count, size) });
  const [small, smallLoad, large, largeLoad] = await measureMedians(
    [10, 10_000].flatMap((size) => [prepareReplay(size, callCount), prepareReplay(size, 0)]),
  );
  return formatComparison(
    [small - smallLoad, large - largeLoad].map((elapsedMs) => (elapsedMs * 1000) / callCount),
    'µs',
  );
}

const buildRule = (i) => ({ required_for: { operations: [{ path: `/v1/things${i}/{id}` }] }, approvers: [`role:team${i}`] });
const buildConditionalRule = (path, when, i) => ({ required_for: { operations: [{ path, when: [when] }] }, approvers: [`role:team${i}`] });
const buildThresholdRule = (i) => buildConditionalRule(`/v1/things${i}/{id}`, { field: 'body.amount', gt: 1000 }, i);
const buildAccountRule = (i) => buildConditionalRule('/v1/payments', { field: 'body.account', equals: `acct_${i}` }, i);
const createReversedPolicies = (createRule, ruleFraction) => (size) => ({
  'api-policy.yaml': buildPolicyYaml({ approval: generateArray(size * ruleFraction, createRule) }),
  'new.yaml': buildPolicyYaml({ approval: generateArray(size * ruleFraction, createRule).reverse() }),
});
const DIFF = ['diff', 'api-policy.yaml', 'new.yaml'];

export default {
  columns: ['Small', 'Large', 'Ratio'],
  rows: {
    '10 and 10,000 entries: CPU a call': measureHttpCpu,
    '10 and 10,000 entries: one replayed verdict, over all paths': measureReplayTime,
    "GitHub's description: draft": benchmarkGithubSpec(['draft', '--openapi', GITHUB]),
    "GitHub's description: check": benchmarkGithubSpec(['check', '--strict']),
    "GitHub's description: diff": benchmarkGithubSpec(DIFF, 1),
    '1,000 and 10,000 entries: check': compareSizes(['check']),
    '1,000 and 10,000 entries: explain': compareSizes(['explain', 'shop', 'GET', '/v1/things7/42']),
    '1,000 and 10,000 entries: show': compareSizes(['show']),
    '1,000 and 10,000 entries: approval': compareSizes(['approval', 'shop', '--timeout-s', '60', '--dry-run']),
    '1,000 and 10,000 entries: diff, every bound raised': compareSizes(
      DIFF,
      (size) => ({ 'new.yaml': buildPolicyYaml(buildEntries(size, 2000)) }),
      1,
    ),
    '1,000 and 10,000 entries: diff, every path renamed': compareSizes(
      DIFF,
      (size) => ({ 'new.yaml': buildPolicyYaml(buildEntries(size)).replaceAll('/things', '/items') }),
      1,
    ),
    '500 and 5,000 rules: diff, their order reversed': compareSizes(DIFF, createReversedPolicies(buildRule, 0.5)),
    '500 and 5,000 rules with a bound: diff, their order reversed': compareSizes(DIFF, createReversedPolicies(buildThresholdRule, 0.5)),
    '500 and 5,000 rules with a bound: check': compareSizes(['check'], createReversedPolicies(buildThresholdRule, 0.5)),
    '50 and 500 rules on one path: check': compareSizes(['check'], createReversedPolicies(buildAccountRule, 0.05)),
    '1,000 and 10,000 entries and tests: test': compareSizes(['test', 'tests.yaml'], (size) => ({
      'tests.yaml': YAML.stringify({ tests: generateArray(size, (i) => ({ ...createCallBuilder(size)(i), expect: 'allow' })) }),
    })),
    '1,000 and 10,000 entries, ten calls each: replay': compareSizes(['replay', 'log'], (size) => ({ log: buildCallLog(10 * size, size) })),
    '1,000 and 10,000 entries, ten denials each: draft': compareSizes(['draft', '--log', 'log'], (size) => ({
      log: formatJsonLines(
        generateArray(10 * size, (i) => ({ api: 'shop', method: 'GET', path: `/v2/things${i % size}/${i}`, verdict: 'deny' })),
      ),
    })),
  },
};
