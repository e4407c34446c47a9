// An error anywhere in holdpoint.yaml delays no revocation, and revokes nothing by itself.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import { stringify } from 'yaml';

import { waitUntil } from './support/index.mjs';
import { startShop } from './support/shop.mjs';

async function startWithBlockYaml(t) {
  const { gateway } = await startShop(t);
  const { keys, ...settings } = gateway.config;
  const text = `${stringify(settings)}keys:\n${keys.map((key) => `  - ${JSON.stringify(key)}\n`).join('')}drain_s: 1\n`;
  const applyText = (next) => {
    gateway.writeFile('holdpoint.yaml', next);
    return gateway.reload();
  };
  await applyText(text);
  const getStatuses = () =>
    Promise.all(['agent', 'otherAgent'].map(async (name) => (await gateway.sendCall('GET', '/shop/x', { key: gateway.keys[name] })).status));
  const waitForRevocation = async () => {
    await waitUntil(async () => (await getStatuses())[0] === 401, 'the revocation');
    assert.deepEqual(await getStatuses(), [401, 200]);
  };
  return { gateway, text, applyText, getStatuses, waitForRevocation };
}

const errorsOutsideKeys = {
  'an unclosed quote': (text) => `call_log: "calls.jsonl\n${text}`,
  'an unclosed list': (text) => `${text}admin_roles: [admin\n`,
  'a tab, with CRLF line ends': (text) => `limits:\n\tconnections: 10\n${text}`.replaceAll('\n', '\r\n'),
  'a repeated key': (text) => `${text}hold_s: 5\n`,
  'an invalid value': (text) => `${text}retention: soon\n`,
};
for (const [description, addError] of Object.entries(errorsOutsideKeys)) {
  test(`\`keys remove\` revokes a key in a file with ${description}`, async (t) => {
    const { gateway, text, applyText, getStatuses, waitForRevocation } = await startWithBlockYaml(t);
    assert.match(await applyText(addError(text)), /reload refused/);
    assert.deepEqual(await getStatuses(), [200, 200]);
    assert.equal((await gateway.runCli(['keys', 'add', '--agent', 'new-bot'])).code, 3);
    const listing = await gateway.runCli(['keys', 'list']);
    assert.deepEqual([listing.code, listing.stdout.includes('support-bot')], [3, true]);
    const { code, stderr } = await gateway.runCli(['keys', 'remove', 'support-bot']);
    assert.equal(code, 0, stderr);
    assert.match(stderr, /holdpoint.yaml:\d+.*only `keys` was read/s);
    assert.equal(fs.readFileSync(gateway.configFile, 'utf8'), addError(text.replace(/.*support-bot.*\n/, '')));
    await waitForRevocation();
  });
}

for (const [description, replacement] of Object.entries({ deleted: '', 'commented out': '# $&' })) {
  test(`a key that is ${description} is revoked while \`keys\` has a syntax error`, async (t) => {
    const { gateway, text, applyText, waitForRevocation } = await startWithBlockYaml(t);
    const invalidText = text.replace('"billing-bot"', '"billing-bot');
    await applyText(invalidText);
    const { code, stderr } = await gateway.runCli(['keys', 'remove', 'support-bot']);
    assert.equal(code, 3);
    assert.match(stderr, /delete its entry in an editor/);
    await applyText(invalidText.replace(/.*support-bot.*\n/, replacement));
    await waitForRevocation();
  });
}

test('a role is revoked despite a syntax error, and a truncated or unrelated file revokes nothing', async (t) => {
  const { gateway, text, applyText, getStatuses } = await startWithBlockYaml(t);
  const id = await gateway.parkOrder({ item: 1 });
  for (const invalidText of [text.slice(0, text.indexOf('billing-bot')), 'keys: [', '\0\0\0']) {
    assert.match(await applyText(invalidText), /reload refused/);
    assert.deepEqual(await getStatuses(), [200, 200]);
  }
  await gateway.getApproval(id, gateway.keys.auditor);
  await applyText(`call_log: "calls.jsonl\n${text.replace('["audit"]', '["other"]')}`);
  assert.equal((await gateway.requestApi('GET', `/approvals/${id}`, { key: gateway.keys.auditor })).status, 404);
});
