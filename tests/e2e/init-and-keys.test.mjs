import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { createTempDirectory, prepareGateway, runHoldpoint, startUpstream, waitUntil } from './support/index.mjs';

async function runInit() {
  const cwd = createTempDirectory();
  const runCli = (...args) => runHoldpoint(args, { cwd });
  const { stdout } = await runCli('init');
  const readConfig = () => fs.readFileSync(path.join(cwd, 'holdpoint.yaml'), 'utf8');
  return { cwd, runCli, readConfig, printedKeys: stdout.match(/hp_\w+/g) };
}

test('the files from init serve a gated call, and key changes apply without a restart', async (t) => {
  const {
    cwd,
    readConfig,
    printedKeys: [agent, person],
  } = await runInit();
  assert.doesNotMatch(readConfig(), /hp_/);
  const upstream = await startUpstream(t);
  const policy = fs.readFileSync(path.join(cwd, 'api-policy.yaml'));
  const gateway = await prepareGateway(t, { policy, env: { EXAMPLE_URL: upstream.url } });
  gateway.writeFile(
    'holdpoint.yaml',
    readConfig().replace(':8480', `:${gateway.ports.agents}`).replace(':8481', `:${gateway.ports.approvers}`),
  );
  assert.equal((await gateway.runCli(['policy', 'check', '--strict'])).code, 0);
  await gateway.start();

  const held = gateway.sendCall('POST', '/example/', { key: agent, json: { hello: 'world' } });
  await gateway.approve((await gateway.waitForPending(person)).approval_id, person);
  assert.deepEqual((await held).json, { ok: true, call: 1 });

  const key = (await gateway.runCli(['keys', 'add', '--agent', 'second'])).stdout.trim();
  const waitForHttpStatus = (status) => waitUntil(async () => (await gateway.sendCall('GET', '/example/', { key })).status === status);
  await waitForHttpStatus(200);
  await gateway.runCli(['keys', 'remove', 'second']);
  await waitForHttpStatus(401);
});

test('init overwrites nothing', async () => {
  const { cwd, runCli, readConfig } = await runInit();
  const before = readConfig();
  assert.equal((await runCli('init')).code, 1);
  assert.equal(readConfig(), before);

  fs.rmSync(path.join(cwd, 'holdpoint.yaml'));
  fs.writeFileSync(path.join(cwd, 'api-policy.yaml'), '# mine');
  assert.match((await runCli('init')).stdout, /kept your api-policy.yaml/);
  assert.equal(fs.readFileSync(path.join(cwd, 'api-policy.yaml'), 'utf8'), '# mine');
});

test('keys add stores a hash, list shows it, and remove restores the original file', async () => {
  const { runCli, readConfig } = await runInit();
  const before = readConfig();
  const name = 'Zoë: "the {boss}" #1';
  const added = await runCli('keys', 'add', '--person', name, '--role', 'ops', '--role', 'no', '--tenant', '007');
  const sha256 = createHash('sha256').update(added.stdout.trim()).digest('hex');
  assert.ok(readConfig().startsWith(before));
  assert.deepEqual(JSON.parse((await runCli('keys', 'list', '--json')).stdout).keys.at(-1), {
    id: sha256.slice(0, 12),
    kind: 'person',
    name,
    tenant: '007',
    acts_for: null,
    apis: [],
    roles: ['ops', 'no'],
    sha256,
  });
  const removed = await runCli('keys', 'remove', sha256.slice(0, 6), '--json');
  assert.equal(JSON.parse(removed.stdout).sha256, sha256);
  assert.equal(readConfig(), before);
});

test('keys refuses invalid or ambiguous arguments and leaves the file unchanged', async () => {
  const { runCli, readConfig } = await runInit();
  await runCli('keys', 'add', '--person', 'me');
  const before = readConfig();
  for (const [code, message, ...args] of [
    [2, /give one of/, 'add'],
    [2, /give one of/, 'add', '--agent', 'a', '--person', 'b'],
    [2, /only for a person/, 'add', '--agent', 'a', '--role', 'ops'],
    [2, /^holdpoint: an item of apis must be one API/, 'add', '--agent', 'a', '--api', 'x,y'],
    [2, /must be a name/, 'add', '--agent', 'a\nb'],
    [2, /--tenant is empty/, 'add', '--agent', 'a', '--tenant', ''],
    [1, /several keys match/, 'remove', 'me'],
    [1, /no key has/, 'remove', 'nobody'],
    [3, /missing.yaml/, 'list', '--config', 'missing.yaml'],
  ]) {
    const result = await runCli('keys', ...args);
    assert.deepEqual([result.code, result.stdout], [code, ''], args.join(' '));
    assert.match(result.stderr, message);
  }
  assert.equal(readConfig(), before);
});

test('concurrent keys add commands lose no key', async () => {
  const { runCli } = await runInit();
  await Promise.all([...'abcdefgh'].map((name) => runCli('keys', 'add', '--agent', name)));
  assert.equal(JSON.parse((await runCli('keys', 'list', '--json')).stdout).keys.length, 10);
});

test('serve fails and names the missing keys or environment variables', async (t) => {
  const policy = { apis: { shop: { base_url_env: 'SHOP_URL', auth: 'bearer', token_env: 'SHOP_KEY', allowed_methods: ['GET'] } } };
  const gateway = await prepareGateway(t, { policy });
  const unset = await gateway.runCli(['serve']);
  assert.notEqual(unset.code, 0);
  assert.match(unset.stderr, /SHOP_URL is not set/);
  assert.match(unset.stderr, /SHOP_KEY is not set/);

  gateway.writeConfig({ keys: [] });
  const keyless = await gateway.runCli(['serve'], { env: { SHOP_URL: 'http://127.0.0.1:1', SHOP_KEY: 'secret' } });
  assert.notEqual(keyless.code, 0);
  assert.match(keyless.stderr, /no keys and no jwt/);
});
