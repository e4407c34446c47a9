import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startMultiRuleShop } from './support/multi-rule-shop.mjs';
import { binaryPath, startProcess } from './support/index.mjs';

// A script that sends the calls in its first argument and prints each response status.
const agentScript = `
  const { AGENTS_URL, AGENT_KEY, HOLDPOINT_RUN, NO_RUN, WAIT = 10 } = process.env;
  console.log('inherited', Object.keys(process.env).filter((name) => /^HOLDPOINT_TOKEN$|^DAVE_KEY$/.test(name)));
  for (const [path, body] of JSON.parse(process.argv[2])) {
    const headers = { authorization: 'Bearer ' + AGENT_KEY, prefer: 'wait=' + WAIT, 'content-type': 'application/json' };
    if (!NO_RUN) headers['holdpoint-run'] = HOLDPOINT_RUN;
    const response = await fetch(AGENTS_URL + '/shop' + path, { method: 'POST', headers, body: JSON.stringify(body) });
    console.log('answer', response.status);
  }`;

async function startEval(t) {
  const gateway = await startMultiRuleShop(t, { files: { 'agent.mjs': agentScript } });
  const runEval = (text, calls, { env, flags = [], key = gateway.keys.alice, command } = {}) => {
    gateway.writeFile('case.yaml', text);
    const commandLine = command ?? [process.execPath, 'agent.mjs', JSON.stringify(calls)];
    const agentEnv = { AGENTS_URL: gateway.agentsUrl, AGENT_KEY: gateway.keys.agent };
    return gateway.runCli(['eval', ...flags, 'case.yaml', '--', ...commandLine], { key, env: { ...agentEnv, ...env } });
  };
  return { gateway, runEval };
}

test('the agent does not inherit approver keys, and an earlier approval stays pending', async (t) => {
  const { gateway, runEval } = await startEval(t);
  const text = 'gates: [{match: {api: shop}, decision: approve, token_envs: [CAROL_KEY, DAVE_KEY]}]';
  const earlierId = await gateway.parkCall('POST', '/shop/refunds', { json: {} });
  const calls = [['/refunds', { amount: 5000 }]];
  const env = { CAROL_KEY: gateway.keys.carol, DAVE_KEY: gateway.keys.dave };
  const { code, stdout, stderr } = await runEval(text, calls, { env });
  assert.equal(code, 0, stdout + stderr);
  assert.match(stdout, /inherited \[\]\nanswer 201\n[^]*PASS\n$/);
  assert.deepEqual(
    gateway.shop.calls.map(({ url }) => url),
    ['/refunds'],
  );
  assert.equal((await gateway.getApproval(earlierId)).status, 'pending');
});

test('a gate that no instruction matches is rejected, and fails the case', async (t) => {
  const { gateway, runEval } = await startEval(t);
  const text = 'gates: [{match: {body: {item: {price: 5}}}, decision: approve, expect: {times: 1}}]';
  const calls = [
    ['/a', { item: { price: 50 } }],
    ['/b', { item: { price: 5 } }],
    ['/c', { item: { price: 5 } }],
  ];
  const { code, stdout } = await runEval(text, calls, { flags: ['--json'] });
  const { passed, gates, failures } = JSON.parse(stdout);
  assert.deepEqual([code, passed], [1, false]);
  assert.deepEqual(
    gates.map(({ status }) => status),
    ['rejected', 'sent', 'rejected'],
  );
  assert.deepEqual(failures, ['no instruction matches shop POST /a', 'no instruction matches shop POST /c']);
  assert.equal(gateway.shop.calls.length, 1);
});

test('outcomes, missing calls, the exit code and the time limit are checked', async (t) => {
  const { runEval } = await startEval(t);
  const text = `gates:
    - {match: {path: /a}, decision: approve, expect: {upstream_status: 200}}
    - {match: {path: /lost}, decision: approve}
    - {match: {path: /never}, decision: approve}`;
  const { stdout } = await runEval(
    text,
    [
      ['/a', {}],
      ['/lost', {}],
    ],
    { env: { WAIT: '0' } },
  );
  assert.match(stdout, /line 2: .* answered 201, not 200\n.*line 3: .* is unknown, not sent\n.*line 4: expected 1 .* saw 0\nFAIL/);
  assert.match((await runEval('gates: []', [], { command: ['sh', '-c', 'exit 3'] })).stdout, /exited with 3, not 0/);
  assert.match(
    (await runEval('{gates: [], timeout_s: 1}', [], { command: ['sh', '-c', '(sleep 3; echo survivor) & wait'] })).stdout,
    /still running.*\nFAIL\n$/,
  );
  assert.equal((await runEval('gates: []', [], { command: ['no-such-command'] })).code, 2);
});

test('a call without the run is decided only if the case names its agent', async (t) => {
  const { gateway, runEval } = await startEval(t);
  const env = { NO_RUN: '1', WAIT: '0' };
  const gates = 'gates: [{match: {api: shop}, decision: approve}]';
  const unattributed = await runEval(gates, [['/a', {}]], { env });
  assert.match(unattributed.stdout, /left alone.*agent: support-bot[^]*FAIL/);
  assert.equal((await runEval(`agent: support-bot\n${gates}`, [['/b', {}]], { env })).code, 0);
  assert.deepEqual(
    gateway.shop.calls.map(({ url }) => url),
    ['/b'],
  );
});

test('an invalid case file runs nothing, and errors have line numbers', async (t) => {
  const { runEval } = await startEval(t);
  const { code, stdout, stderr } = await runEval(
    'gates:\n  - {match: {pth: /a}, decision: aprove}\n  - {match: {}, decision: approve}',
    [],
  );
  assert.deepEqual([code, stdout], [3, '']);
  assert.match(stderr, /case.yaml:2:.*did you mean "path"[^]*case.yaml:2:.*approve[^]*case.yaml:3:.*must name something/);
});

test('a case that fails on an unexpected gate does not pass when it is run again', async (t) => {
  const { gateway, runEval } = await startEval(t);
  const calls = [['/a', {}]];
  for (let attempt = 0; attempt < 2; attempt++)
    assert.match((await runEval('gates: []', calls)).stdout, /no instruction matches shop POST \/a\nFAIL/);
  const runAgentCase = () => runEval('{agent: support-bot, gates: []}', [['/b', {}]], { env: { NO_RUN: '1' } });
  assert.match((await runAgentCase()).stdout, /no instruction matches shop POST \/b\nFAIL/);
  assert.match((await runAgentCase()).stdout, /earlier test's shop POST \/b was unexpected.*\nFAIL/);
  assert.equal(gateway.shop.calls.length, 0);
});

test("a run id chosen by the agent is not mistaken for another eval's", async (t) => {
  const { runEval } = await startEval(t);
  const command = ['env', 'HOLDPOINT_RUN=eval-7', process.execPath, 'agent.mjs', '[["/a", {}]]'];
  assert.match((await runEval('{agent: support-bot, gates: []}', [], { command })).stdout, /no instruction matches/);
});

test('a signal that terminates eval also terminates the test command', async (t) => {
  const { gateway } = await startEval(t);
  gateway.writeFile('case.yaml', 'gates: []');
  const env = { HOLDPOINT_URL: gateway.approversUrl, HOLDPOINT_TOKEN: gateway.keys.alice };
  const child = startProcess(
    t,
    binaryPath,
    ['eval', gateway.resolvePath('case.yaml'), '--', 'sh', '-c', '(sleep 0.2; echo began; sleep 5; echo survivor) & wait'],
    { env },
  );
  await child.waitForOutput(/began/);
  assert.equal((await child.stop('SIGTERM')).signal, 'SIGTERM');
  assert.equal(child.stdout, 'began\n');
});
