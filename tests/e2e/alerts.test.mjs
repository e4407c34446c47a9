// The metrics that alerts depend on, and the example rules, evaluated by promtool.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { parse } from 'yaml';

import { buildPolicy, env } from '../ledger/frozen/deployment.mjs';
import { createTempDirectory, repositoryRoot, runChecked, startGateway, startUpstream } from './support/index.mjs';
import { startShop } from './support/shop.mjs';

const rulesFile = path.join(repositoryRoot, 'examples/prometheus/alerts.yaml');
const { rules } = parse(fs.readFileSync(rulesFile, 'utf8')).groups[0];
const UNKNOWN_EVENTS = 'holdpoint_approval_events_total{event="unknown"}';

async function scrapeMetrics(gateway) {
  const { text } = await gateway.requestApi('GET', '/metrics');
  return Object.fromEntries([...text.matchAll(/^(holdpoint_\S+) (\S+)$/gm)].map(([, series, value]) => [series, Number(value)]));
}

/** `overrides` maps series to promtool's expanding notation. The others keep their value in `baseline`. */
function buildRuleTest(baseline, overrides, firingAlert, labels) {
  for (const series of Object.keys(overrides)) assert.ok(series in baseline, `${series} is not exported at start-up`);
  const inputs = Object.entries(baseline).filter(([series]) => !series.includes('_bucket'));
  return {
    interval: '1m',
    input_series: inputs.map(([series, value]) => ({ series, values: overrides[series] ?? `${value}x20` })),
    alert_rule_test: rules.map((rule) => ({
      eval_time: '20m',
      alertname: rule.alert,
      exp_alerts: rule.alert === firingAlert ? [{ exp_labels: { ...rule.labels, ...labels }, exp_annotations: rule.annotations }] : [],
    })),
  };
}

test('each example alert fires for its own condition, and none fires on a new gateway', async (t) => {
  const { gateway } = await startShop(t);
  const baseline = await scrapeMetrics(gateway);
  const allowedCalls = { 'holdpoint_calls_total{api="shop",verdict="allow"}': '0+10x20' };
  const cases = {
    HoldpointUnknownOutcome: [{ holdpoint_approvals_unknown: '0x15 1x5' }],
    HoldpointApprovalWaiting: [{ holdpoint_approvals_oldest_pending_age_seconds: '0+60x20' }],
    HoldpointSendFailed: [{ 'holdpoint_approval_events_total{event="failed"}': '0x17 1x3' }],
    HoldpointLedgerDown: [{ holdpoint_ledger_up: '1x15 0x5' }],
    HoldpointLedgerDamaged: [{ holdpoint_ledger_damaged_reads_total: '0x15 1x5' }],
    HoldpointReloadRefused: [{ holdpoint_last_reload_failed: '0x10 1x10' }],
    HoldpointDenialsHigh: [{ ...allowedCalls, 'holdpoint_calls_total{api="shop",verdict="deny"}': '0+20x20' }, { api: 'shop' }],
    HoldpointUpstreamFailing: [{ ...allowedCalls, 'holdpoint_upstream_failures_total{api="shop"}': '0+2x20' }, { api: 'shop' }],
    HoldpointCallLogDropping: [{ holdpoint_call_log_dropped_lines_total: '0x17 5x3' }],
  };
  const tests = rules.map(({ alert }) => buildRuleTest(baseline, cases[alert][0], alert, cases[alert][1]));
  tests.push(buildRuleTest(baseline, allowedCalls));
  const testFile = path.join(createTempDirectory(), 'alerts.test.yaml');
  fs.writeFileSync(testFile, JSON.stringify({ rule_files: [rulesFile], tests }));
  await runChecked('promtool', ['test', 'rules', testFile]);
});

test('every series exists from the start, and the gauge counts unknown outcomes until they are resolved', async (t) => {
  const { gateway } = await startShop(t, { upstream: await startUpstream(t, (call, res) => void res.destroy()) });
  const initial = await scrapeMetrics(gateway);
  assert.deepEqual([initial[UNKNOWN_EVENTS], initial.holdpoint_approvals_unknown], [0, 0]);

  const id = await gateway.parkOrder({ item: 1 });
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'unknown');
  const later = await scrapeMetrics(gateway);
  assert.deepEqual([later[UNKNOWN_EVENTS], later.holdpoint_approvals_unknown, later.holdpoint_approvals_pending], [1, 1, 0]);
  assert.deepEqual(Object.keys(later), Object.keys(initial));

  await gateway.restart();
  assert.equal((await scrapeMetrics(gateway)).holdpoint_approvals_unknown, 1);
  await gateway.requestApi('POST', `/approvals/${id}/resolution`, { key: gateway.keys.alice, json: { outcome: 'sent', comment: 'Checked' } });
  assert.equal((await scrapeMetrics(gateway)).holdpoint_approvals_unknown, 0);
});

test('the gauge counts the unknown outcomes of a migrated ledger', async (t) => {
  const ledger = fs.readFileSync(path.join(repositoryRoot, 'tests/ledger/frozen/0.1.0/sqlite.ledger'));
  const files = { 'holdpoint.db': ledger, 'holdpoint.db.key': env.HOLDPOINT_KEY };
  // Other base URLs void the fixture's approved calls, so that none is sent.
  const { url } = await startUpstream(t);
  const gateway = await startGateway(t, { policy: buildPolicy(), env: { ...env, BANK_URL: url, DEPOT_URL: url }, files });
  const unknown = await gateway.listApprovals(undefined, 'status=unknown');
  assert.ok(unknown.length > 0);
  assert.equal((await scrapeMetrics(gateway)).holdpoint_approvals_unknown, unknown.length);
});
