import assert from 'node:assert/strict';
import fs from 'node:fs';
import net from 'node:net';
import test from 'node:test';

import {
  binaryPath,
  createTempDirectory,
  listenOnLoopback,
  runHoldpoint,
  runProcess,
  sendRequest,
  startProcess,
  waitUntil,
} from './support/index.mjs';

test('the demo completes a gated call, every printed command works, and its files are removed', async (t) => {
  const cwd = createTempDirectory();
  const demo = startProcess(t, binaryPath, ['demo', '--agents-port', '0', '--approvers-port', '0'], { cwd, env: { TMPDIR: cwd } });
  await demo.waitForOutput(/Ctrl-C/);
  assert.match(
    demo.stdout,
    /Refunds at the shop: \[\]\n[^]*"Refund \$49\.00 to Maya Chen for order 1001"[^]*Refunds at the shop: \[\{"refund":1,[^{]*\]\n/,
  );
  assert.match(demo.stdout, /"Refund \$89\.00 to Sam[^]*403 changes_requested[^]*201 \{"refund":2,"order":"1004","amount":1500\}/);

  const [, inboxUrl] = demo.stdout.match(/inbox at (\S+)\//);
  const [, key] = demo.stdout.match(/bob +(hp_\w+)/);
  const listPending = async () => (await sendRequest(inboxUrl, 'GET', '/approvals?status=pending', { key })).json.approvals;
  assert.match((await sendRequest(inboxUrl, 'GET', '/')).headers['content-type'], /html/);
  assert.equal((await listPending()).length, 3);

  const lines = demo.stdout
    .match(/another terminal:\n([^]*?)\nThe policy/)[1]
    .split('\n')
    .map((line) => line.trim());
  const exports = lines.filter((line) => line.startsWith('export ')).join('\n');
  const runShell = async (command) => {
    const { code, stdout, stderr } = await runProcess('sh', ['-c', `${exports}\n${command}`], { cwd, input: 'y\n' });
    assert.equal(code, 0, `${command}\n${stderr}`);
    return stdout;
  };
  const [readCommand, deniedCommand, listCommand, approveCommand, checkCommand, heldCommand, ...rest] = lines.filter(
    (line) => !/^(export |#|$)/.test(line),
  );
  assert.deepEqual(rest, []);
  assert.equal(JSON.parse(await runShell(readCommand)).length, 4);
  assert.equal(JSON.parse(await runShell(deniedCommand)).error.code, 'policy_denied');
  assert.match(await runShell(listCommand), /Cancel order 1002/);
  await runShell(approveCommand);
  await waitUntil(async () => JSON.parse(await runShell(checkCommand)).status === 'cancelled');

  const heldOutput = runShell(heldCommand);
  const { approval_id: id, grant } = await waitUntil(async () =>
    (await listPending()).find(({ summary }) => summary === 'Cancel order 1004'),
  );
  await sendRequest(inboxUrl, 'POST', `/approvals/${id}`, { key, json: { decision: 'approve', grant } });
  assert.equal(JSON.parse(await heldOutput).status, 'cancelled');

  assert.deepEqual(await demo.stop('SIGINT'), { code: 0, signal: null });
  assert.deepEqual(fs.readdirSync(cwd), []);
});

test('the demo suggests --agents-port when the port is in use', async (t) => {
  const { port } = await listenOnLoopback(t, net.createServer());
  const { code, stderr } = await runHoldpoint(['demo', '--agents-port', `${port}`, '--approvers-port', '0']);
  assert.equal(code, 1);
  assert.match(stderr, new RegExp(`${port}[^]*--agents-port`));
});
