import assert from 'node:assert/strict';
import { test } from 'node:test';

import { createCertificates } from './support/certificates.mjs';
import { controlCharacterText, invisibleCharacterPattern, longMailRequest, startMultiRuleShop } from './support/multi-rule-shop.mjs';
import { binaryPath, startProcess, waitUntil } from './support/index.mjs';

const createCommandRunner =
  (gateway) =>
  (...args) =>
    gateway.runCli(['approvals', ...args], { key: gateway.keys.alice });

test('list, show, approve and reject accept the id prefix that list prints', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const runApprovals = createCommandRunner(gateway);
  assert.match((await runApprovals('list')).stdout, /Nothing is waiting/);
  const mail = await gateway.parkCall('POST', '/shop/mail', longMailRequest);
  const order = await gateway.parkCall('DELETE', '/shop/orders/7');
  const { stdout } = await runApprovals('list');
  const [, idPrefix] = stdout.match(/^(\S+) +pending +shop +alice +support-bot +Send Report$/m);
  assert.match((await runApprovals('list', '--limit', '1')).stdout, /There are more/);

  const completeBody = /THE-END"\n {2}bcc: "spy@example.com"\n {2}account: 9007199254740993\n {2}price: 1.10\n/;
  assert.match(
    (await runApprovals('show', idPrefix)).stdout,
    new RegExp(`${completeBody.source}[^]*begins about \\d+ lines above: Send Report`),
  );
  assert.match((await runApprovals('show', idPrefix, '--json')).stdout, /"account":9007199254740993/);
  // Serial numbers are consecutive, so this prefix is one typing error away from that of `mail`.
  assert.match((await runApprovals('approve', order.slice(0, 6))).stderr, /at least 8 characters/);
  const approved = await runApprovals('approve', idPrefix);
  assert.equal(approved.code, 0, approved.stderr);
  assert.match(approved.stdout, new RegExp(`${completeBody.source}[^]*${mail} is (approved|sending|sent)`));
  assert.equal((await gateway.shop.waitForCall(1)).text, longMailRequest.body);

  assert.match((await runApprovals('show', idPrefix)).stdout, /approve by alice/);

  const rejected = await runApprovals('reject', order, '--comment', 'not that one', '--json');
  assert.equal(JSON.parse(rejected.stdout).decisions[0].comment, 'not that one');
  assert.match(rejected.stderr, /DELETE \/orders\/7/);
  assert.doesNotMatch(rejected.stderr, /Body/);
  const secondDecision = await runApprovals('approve', order);
  assert.deepEqual([secondDecision.code, /grant_consumed/.test(secondDecision.stderr)], [1, true]);
  assert.equal(JSON.parse((await runApprovals('list', '--status', 'all', '--json')).stdout).approvals.length, 2);
});

test('withdraw, resolve and standing update approvals and standing permissions', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const runApprovals = createCommandRunner(gateway);
  assert.match((await runApprovals('withdraw', await gateway.parkCall('DELETE', '/shop/a'))).stdout, /is withdrawn/);
  const inRun = await gateway.parkCall('DELETE', '/shop/b', { headers: { 'holdpoint-run': 'r 1&' } });
  assert.equal((await runApprovals('withdraw', '--run', 'r 1&')).stdout, `${inRun} is withdrawn.\n`);

  const unknownId = await gateway.parkCall('POST', '/shop/lost', { json: {} });
  await gateway.approve(unknownId);
  await gateway.waitForStatus(unknownId, 'unknown');
  assert.equal((await runApprovals('resolve', unknownId, 'maybe')).code, 2);
  assert.match((await runApprovals('resolve', unknownId, 'failed')).stdout, /is failed/);

  await runApprovals('approve', await gateway.parkCall('POST', '/shop/labels', { json: {} }), '--more', '2', '--for-s', '60');
  const [, id] = (await runApprovals('standing')).stdout.match(/^(\S+) +2 .* alice +support-bot +shop POST \/labels$/m);
  assert.deepEqual(JSON.parse((await runApprovals('standing', '--revoke', id, '--json')).stdout), { standing: [] });
});

test('control characters in agent input are escaped in terminal output', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const json = { subject: controlCharacterText, [controlCharacterText]: 'hello"\nbcc: "nobody' };
  const id = await gateway.parkCall('POST', `/shop/mail?q=${encodeURIComponent(controlCharacterText)}`, { json });
  for (const args of [['list'], ['list', '--json'], ['show', id], ['show', id, '--json'], ['reject', id]]) {
    const { stdout } = await createCommandRunner(gateway)(...args);
    assert.match(stdout, /<!channel>/);
    assert.doesNotMatch(stdout, invisibleCharacterPattern);
    assert.doesNotMatch(stdout, /^\s*bcc/m);
  }
  assert.deepEqual(JSON.parse((await createCommandRunner(gateway)('show', id, '--json')).stdout).body, json);
});

test('show prints a body at the maximum nesting depth', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const body = `${'['.repeat(127)}"deep"${']'.repeat(127)}`;
  const id = await gateway.parkCall('POST', '/shop/orders', { body, headers: { 'content-type': 'application/json' } });
  assert.match((await createCommandRunner(gateway)('show', id)).stdout, /\[0\]: "deep"/);
});

test('an invalid id, key or URL gives a specific error', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const cases = [
    [['show', 'zzzzzzzz'], { key: gateway.keys.alice }, 1, /no approval that you may see begins with zzzzzzzz/],
    [['show', 'standing'], { key: gateway.keys.alice }, 1, /begins with standing/],
    [['show', '0'.repeat(32)], { key: gateway.keys.alice }, 1, /approval_not_found/],
    [['list'], { key: gateway.keys.alice, env: { HOLDPOINT_URL: '127.0.0.1:1' } }, 2, /must begin with http/],
    [['approve', ''], { key: gateway.keys.alice }, 1, /at least 8 characters/],
    [['list'], { key: 'wrong' }, 1, /unauthenticated/],
    [['list'], { key: '' }, 2, /set HOLDPOINT_TOKEN/],
    [['list'], { key: gateway.keys.agent, env: { HOLDPOINT_URL: gateway.agentsUrl } }, 1, /approvers' port/],
  ];
  for (const [args, options, code, message] of cases) {
    const result = await gateway.runCli(['approvals', ...args], options);
    assert.match(result.stderr, message);
    assert.equal(result.code, code);
  }
});

test('watch prompts for each new call, and end of input makes no decision', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const env = { HOLDPOINT_URL: gateway.approversUrl, HOLDPOINT_TOKEN: gateway.keys.alice };
  const watch = startProcess(t, binaryPath, ['approvals', 'watch'], { env });
  await gateway.parkCall('POST', '/shop/deploys', { json: {} }); // alice is not an approver of this call
  const ids = [];
  for (const input of ['y\n', '\n', 's\n', null]) {
    ids.push(await gateway.parkCall('POST', '/shop/orders', { json: { n: ids.length } }));
    await waitUntil(() => watch.stderr.split('Approve? [y/N]').length > ids.length && watch.stdout.includes(`n: ${ids.length - 1}`));
    if (input) watch.process.stdin.write(input);
    else watch.process.stdin.end();
  }
  assert.equal((await watch.exited).code, 0);
  for (const [index, status] of ['sent', 'rejected', 'pending', 'pending'].entries()) await gateway.waitForStatus(ids[index], status);
  assert.doesNotMatch(watch.stdout, /deploys/);
});

test('a Cyrillic letter in a Latin word is escaped, and a Russian word is not', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const id = await gateway.parkCall('POST', '/shop/orders', { json: { to: 'p\u0430ypal.com \u0440ay', text: 'Hi\nПривет café 日本a' } });
  const { stdout } = await createCommandRunner(gateway)('show', id);
  assert.ok(stdout.includes('to: "p\\u{0430}ypal.com \\u{0440}ay"\n  text: "Hi\\nПривет café 日本a"'), stdout);
});

test('an https gateway is trusted only through HOLDPOINT_CA_FILE', async (t) => {
  const { ca, caFile, certFile, keyFile } = createCertificates();
  const gateway = await startMultiRuleShop(t, { ca, config: { tls: { approvers: { cert_file: certFile, key_file: keyFile } } } });
  const runList = (file) => gateway.runCli(['approvals', 'list'], { key: gateway.keys.alice, env: { HOLDPOINT_CA_FILE: file } });
  assert.match((await runList(caFile)).stdout, /Nothing is waiting/);
  assert.match((await runList('')).stderr, /certificate/);
  assert.match((await runList('missing.pem')).stderr, /HOLDPOINT_CA_FILE/);
});
