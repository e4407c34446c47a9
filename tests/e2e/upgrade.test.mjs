// Upgrades from a running executable of 0.2.0. `node tests/e2e/upgrade.test.mjs --release` builds it from the git history,
// which takes minutes and needs libevent-dev and libgmime-3.0-dev. HOLDPOINT_PREVIOUS_BIN names an existing build.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import path from 'node:path';
import { test } from 'node:test';

import { signIn } from './support/session.mjs';
import { binaryPath, createTempDirectory, prepareGateway, repositoryRoot, runChecked, startUpstream, waitUntil } from './support/index.mjs';
import { startPostgres } from './support/postgres.mjs';

const PREVIOUS_COMMIT = '0ba3ac9';

const POLICY = `
apis:
  bank:
    base_url_env: BANK_URL
    auth: none
    allowed_methods: [POST]
    approval:
      - required_for: {operations: [{path: /large}]}
        approvers: ["role:ops"]
        quorum: 2
      - required_for: {methods: [POST]}
        approvers: [requester]
        standing: {max_uses: 5, max_s: 3600}
`;

async function buildPreviousRelease() {
  const cwd = createTempDirectory();
  await runChecked('git', ['-C', repositoryRoot, 'archive', '--output', path.join(cwd, 'source.tar'), PREVIOUS_COMMIT]);
  await runChecked('tar', ['-xf', 'source.tar'], { cwd });
  await runChecked('cmake', ['-S', '.', '-B', 'build', '-G', 'Ninja', '-DCMAKE_BUILD_TYPE=None'], { cwd });
  await runChecked('cmake', ['--build', 'build', '--parallel', '2'], { cwd, timeoutMs: 1_800_000 });
  return path.join(cwd, 'build/holdpoint');
}

const previousBinary = process.env.HOLDPOINT_PREVIOUS_BIN ?? (process.argv.includes('--release') && (await buildPreviousRelease()));
const skip = !previousBinary && 'needs --release';

const parkPayment = (gateway, target, amount = 1) => gateway.parkCall('POST', `/bank${target}`, { json: { amount } });
const runLedgerCommand = (executable, { directory, env }, ...args) => runChecked(executable, ['ledger', ...args], { cwd: directory, env });

async function runUpgrade(t, ledger) {
  const upstream = await startUpstream(t, ({ url }) => (url === '/sending' ? undefined : { json: { receipt: url } }));
  const receiver = await startUpstream(t, () => ({ status: 503 }));
  const options = {
    policy: POLICY,
    env: { BANK_URL: upstream.url, HOOK_SECRET: `whsec_${randomBytes(32).toString('base64')}`, ...ledger?.env },
    config: { webhooks: [{ url: receiver.url, secret_env: 'HOOK_SECRET', events: ['approval.voted'] }], ...ledger?.config },
  };
  const previous = await (await prepareGateway(t, options)).start(previousBinary);
  const ids = {};
  for (const name of ['pending', 'large', 'rejected', 'sent', 'sending']) ids[name] = await parkPayment(previous, `/${name}`);
  const { grant } = await previous.getApproval(ids.pending);
  await previous.approve(ids.large, previous.keys.bob);
  await previous.reject(ids.rejected);
  await previous.approve(ids.sent, undefined, { standing: { uses: 1, seconds: 3600 } });
  await previous.waitForStatus(ids.sent, 'sent');
  await previous.approve(ids.sending);
  await upstream.waitForCall(2);
  const webhookId = (await receiver.waitForCall()).headers['webhook-id'];
  const session = await signIn(previous, previous.keys.alice);
  const exportedEvents = await runLedgerCommand(previousBinary, previous, 'export');
  await runLedgerCommand(previousBinary, previous, 'verify', '--save-head', 'head.json');

  // On PostgreSQL the previous release keeps running.
  if (!ledger) await previous.kill();
  const gateway = await (ledger ? await prepareGateway(t, options) : previous).start();
  if (ledger) {
    const json = { decision: 'approve', grant };
    const decision = await previous.requestApi('POST', `/approvals/${ids.pending}`, { key: previous.keys.alice, json });
    const call = await previous.sendCall('POST', '/bank/late', { json: {} });
    assert.deepEqual([decision.code, call.code], ['ledger_unavailable', 'ledger_unavailable']);
  }
  const receivedCount = receiver.calls.length;
  receiver.handler = () => ({ status: 204 });

  // Each event keeps its members and its link, and gains the call's description after them.
  const currentEvents = await runLedgerCommand(binaryPath, gateway, 'export');
  const removeDescriptions = (lines) => lines.replace(/("link":"\w+"),"summary":.*/g, '$1}');
  assert.ok(removeDescriptions(currentEvents).startsWith(removeDescriptions(exportedEvents)));
  assert.equal((await gateway.requestApi('GET', '/approvals', { headers: session })).status, 200);
  assert.equal(await parkPayment(gateway, '/pending'), ids.pending);
  assert.equal((await gateway.sendCall('POST', '/bank/rejected', { json: { amount: 1 } })).code, 'approval_rejected');
  assert.deepEqual((await gateway.sendCall('POST', '/bank/sent', { json: { amount: 1 } })).json, { receipt: '/sent' });
  await gateway.approve(ids.pending, undefined, { grant });
  await gateway.waitForStatus(ids.pending, 'sent');
  await gateway.approve(ids.large, gateway.keys.carol);
  await gateway.waitForStatus(ids.large, 'sent');
  await gateway.waitForStatus(await parkPayment(gateway, '/sent', 2), 'sent');
  assert.equal((await gateway.getApproval(await parkPayment(gateway, '/sent', 3))).status, 'pending');
  await gateway.waitForStatus(ids.sending, 'unknown');
  await waitUntil(() => receiver.calls.slice(receivedCount).some((call) => call.headers['webhook-id'] === webhookId), 'the webhook', 60_000);

  assert.deepEqual(
    upstream.calls.map((call) => call.url),
    ['/sent', '/sending', '/pending', '/large', '/sent'],
  );
  assert.doesNotMatch(gateway.child.stderr, /restored/);
  await runLedgerCommand(binaryPath, gateway, 'verify', '--head', previous.resolvePath('head.json'));
  await assert.rejects(runLedgerCommand(previousBinary, gateway, 'verify'), /upgrade holdpoint/);
}

test('SQLite: everything that 0.2.0 stored keeps working', { skip }, (t) => runUpgrade(t));

test('PostgreSQL: everything that 0.2.0 stored keeps working, and a running 0.2.0 commits nothing', { skip }, async (t) =>
  runUpgrade(t, await (await startPostgres(t)).createLedger()),
);
