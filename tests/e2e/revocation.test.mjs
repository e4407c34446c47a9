// Removed credentials stop working, and an incomplete file is never loaded.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import { stringify } from 'yaml';

import { prepareGateway, startGateway, startUpstream, waitUntil } from './support/index.mjs';
import { startProvider } from './support/provider.mjs';
import { buildShopPolicy, startShop } from './support/shop.mjs';
import { isRoot, unprivilegedWrapper } from './support/unprivileged.mjs';

const getCallStatus = async (gateway, key = gateway.keys.agent) => (await gateway.sendCall('GET', '/shop/x', { key })).status;
const waitForCallStatus = (gateway, status, key) => waitUntil(async () => (await getCallStatus(gateway, key)) === status, `status ${status}`);
const withoutKeysOf = (gateway, name) => gateway.config.keys.filter((key) => (key.agent ?? key.person ?? key.frontend) !== name);

const policyHead = 'apis:\n  shop:\n    base_url_env: SHOP_URL\n    auth: none\n    allowed_methods: [GET, POST]\n';
const policyGate = '    approval: {required_for: {methods: [POST]}, approvers: [requester]}\n';

const reloadErrors = {
  'a variable is unset': (gateway) => gateway.writePolicy(buildShopPolicy({ token_env: 'NOT_SET' })),
  'the policy is invalid': (gateway) => gateway.writePolicy('apis: {shop: "unclosed'),
  'another section of holdpoint.yaml is invalid': (gateway) => gateway.writeConfig({ hold_s: 'soon', unknown_key: 1 }),
  'the people section is invalid': (gateway) => gateway.writeConfig({ people: [{ person: 'zoe', role: 'ops' }] }),
  'the jwt and inbox sections are invalid': (gateway) => gateway.writeConfig({ jwt: [{}], inbox: { session_s: 'long' } }),
  'another key entry is invalid': (gateway) => gateway.writeConfig({ keys: [...gateway.config.keys, { agent: 'new-bot', sha256: 'TODO' }] }),
  'the call log cannot be opened': (gateway) => gateway.writeConfig({ call_log: 'missing/calls.jsonl' }),
  'the policy is open for writing': (gateway, t) => {
    const fd = fs.openSync(gateway.resolvePath('api-policy.yaml'), 'w');
    t.after(() => fs.closeSync(fd));
  },
};
for (const [cause, breakReload] of Object.entries(reloadErrors)) {
  test(`a key is revoked while ${cause}`, async (t) => {
    const { gateway } = await startShop(t);
    breakReload(gateway, t);
    assert.match(await gateway.reload(), /reload refused/);
    gateway.writeConfig({ keys: withoutKeysOf(gateway, 'support-bot') });
    await waitForCallStatus(gateway, 401);
    assert.equal(await getCallStatus(gateway, gateway.keys.otherAgent), 200);
  });
}

test('the keys command, roles and issuer removal apply while the policy is refused', async (t) => {
  const provider = await startProvider(t);
  const jwt = [{ issuer: provider.issuer, agent_audience: 'agents' }];
  const policy = buildShopPolicy({ rule: { approvers: ['role:ops'] } });
  const { gateway } = await startShop(t, { policy, config: { jwt, people: [{ person: 'dave', roles: ['ops'] }] } });
  const token = await provider.signToken({ aud: 'agents', sub: 'alice', azp: 'app' });
  assert.equal(await getCallStatus(gateway, token), 200);
  const id = await gateway.parkOrder({ amount: 1 });
  await gateway.getApproval(id, gateway.keys.dave);

  await gateway.changePolicy('apis: [');
  gateway.writeConfig({ jwt: undefined, people: undefined });
  assert.equal((await gateway.runCli(['keys', 'remove', 'billing-bot'])).code, 0);
  const added = await gateway.runCli(['keys', 'add', '--agent', 'new-bot']);
  await waitForCallStatus(gateway, 200, added.stdout.trim());
  assert.equal(await getCallStatus(gateway, gateway.keys.otherAgent), 401);
  assert.equal(await getCallStatus(gateway, token), 401);
  assert.equal((await gateway.requestApi('GET', `/approvals/${id}`, { key: gateway.keys.dave })).status, 404);
});

test('a misspelled section or member revokes nothing, and a removal beside it applies', async (t) => {
  const provider = await startProvider(t);
  const jwt = [{ issuer: provider.issuer, agent_audience: 'agents' }];
  const people = [{ person: 'dave', roles: ['ops'] }];
  const policy = buildShopPolicy({ rule: { approvers: ['role:ops'] } });
  const { gateway } = await startShop(t, { policy, config: { jwt, people } });
  const token = await provider.signToken({ aud: 'agents', sub: 'alice', azp: 'app' });
  const id = await gateway.parkOrder({ amount: 1 });
  const { keys } = gateway.config;
  const misspelledKeys = keys.map(({ agent, ...entry }) => ({ ...entry, agnet: agent }));
  for (const changes of [
    { keys: undefined, kyes: keys, people: undefined, poeple: people },
    { kyes: undefined, keys: misspelledKeys, poeple: undefined, people: [{ person: 'dave', role: 'ops' }] },
  ]) {
    gateway.writeConfig(changes);
    assert.match(await gateway.reload(), /reload refused/);
    assert.deepEqual([await getCallStatus(gateway), await getCallStatus(gateway, token)], [200, 200]);
    assert.equal((await gateway.getApproval(id, gateway.keys.dave)).status, 'pending');
  }

  gateway.writeConfig({ people: [{ person: 'zoe', role: 'ops' }], jwt: [{}] });
  await waitForCallStatus(gateway, 401, token);
  assert.equal((await gateway.requestApi('GET', `/approvals/${id}`, { key: gateway.keys.dave })).status, 404);
});

test('an empty key list revokes every key', async (t) => {
  const { gateway } = await startShop(t);
  gateway.writeConfig({ keys: [] });
  await waitForCallStatus(gateway, 401);
});

// Only a file's owner can ask the kernel for its writers, so the two cases take different code paths.
const owners = { 'the file owner': [], ...(isRoot && { 'another user': unprivilegedWrapper }) };
for (const [owner, wrapper] of Object.entries(owners)) {
  test(`a policy that is open for writing is not loaded by ${owner}, even on SIGHUP`, async (t) => {
    const upstream = await startUpstream(t);
    const gateway = await prepareGateway(t, { policy: policyHead + policyGate, env: { SHOP_URL: upstream.url }, wrapper });
    fs.chmodSync(gateway.directory, 0o777);
    await gateway.start();
    const id = await gateway.parkCall('POST', '/shop/first');

    const fd = fs.openSync(gateway.resolvePath('api-policy.yaml'), 'w');
    fs.writeSync(fd, `# edited\n${policyHead}`);
    await gateway.child.waitForOutput(/reload refused.*api-policy\.yaml is open for writing/);
    assert.match(await gateway.reload(), /open for writing/);
    await gateway.parkCall('POST', '/shop/second');

    fs.writeSync(fd, `${policyGate}    denied_operations: [{path: /x}]\n`);
    fs.closeSync(fd);
    await waitForCallStatus(gateway, 403);
    assert.equal((await gateway.getApproval(id)).status, 'pending');
  });
}

test('the gateway does not start with a policy that is open for writing', async (t) => {
  const gateway = await prepareGateway(t, { policy: policyHead, env: { SHOP_URL: 'http://127.0.0.1:1' } });
  const fd = fs.openSync(gateway.resolvePath('api-policy.yaml'), 'a');
  t.after(() => fs.closeSync(fd));
  const { code, stderr } = await gateway.runCli(['serve']);
  assert.equal(code, 3);
  assert.match(stderr, /api-policy\.yaml is open for writing/);
});

const truncations = {
  'rewritten': (file) => fs.writeFileSync(file, policyHead),
  'truncated': (file) => fs.truncateSync(file, policyHead.length),
  'deleted and recreated': (file) => {
    fs.rmSync(file);
    fs.writeFileSync(file, policyHead);
  },
};
for (const [how, truncate] of Object.entries(truncations)) {
  test(`a policy ${how} without its end waits for SIGHUP`, async (t) => {
    const { gateway, upstream } = await startShop(t, { policy: policyHead + policyGate });
    const id = await gateway.parkOrder({ amount: 1 });
    truncate(gateway.resolvePath('api-policy.yaml'));
    await gateway.child.waitForOutput(/reload refused.*without its last \d+ bytes.*SIGHUP/);
    await gateway.parkOrder({ amount: 2 });
    assert.equal((await gateway.getApproval(id)).status, 'pending');
    assert.equal(upstream.calls.length, 0);

    assert.match(await gateway.reload(), /reloaded/);
    assert.equal((await gateway.postOrder({ amount: 3 })).status, 200);
  });
}

test('a shorter policy that is renamed into place loads without SIGHUP', async (t) => {
  const { gateway } = await startShop(t, { policy: policyHead + policyGate });
  gateway.writePolicy(policyHead);
  await gateway.child.waitForOutput(/reloaded/);
  assert.equal((await gateway.postOrder({ amount: 1 })).status, 200);
});

test('deleting the last line of `keys` in place revokes it, and losing the whole section waits', async (t) => {
  const { gateway } = await startShop(t);
  const { keys, ...settings } = gateway.config;
  const keyLines = keys.toReversed().map((key) => `  - ${JSON.stringify(key)}\n`);
  const head = stringify(settings);
  gateway.writeFile('holdpoint.yaml', `${head}keys:\n${keyLines.join('')}`);
  await gateway.reload();

  fs.writeFileSync(gateway.configFile, head);
  await gateway.child.waitForOutput(/holdpoint\.yaml was rewritten in place/);
  assert.equal(await getCallStatus(gateway), 200);

  fs.writeFileSync(gateway.configFile, `${head}keys:\n${keyLines.slice(0, -1).join('')}`);
  await waitForCallStatus(gateway, 401);
});

test('a role that nobody holds is a warning at load', async (t) => {
  const env = { SHOP_URL: 'http://127.0.0.1:1', SHOP_KEY: 'sk_shop_0123456789' };
  const gateway = await startGateway(t, { policy: buildShopPolicy({ rule: { approvers: ['role:finanse'] } }), env });
  assert.match(gateway.child.stderr, /warning: .*api-policy\.yaml:\d+: in API "shop", no person .* holds "role:finanse"/);
  gateway.writePolicy(buildShopPolicy({ rule: { approvers: ['role:finance'], quorum: 3 } }));
  await gateway.child.waitForOutput(/warning: .*quorum is 3, but at most 2 can approve/);
});

test('a call that too few configured people can approve gets no_approver', async (t) => {
  const keys = { orphanAgent: { agent: 'bot', acts_for: 'nobody', tenant: 'acme' }, tenantOps: { person: 'zed', roles: ['night'], tenant: 'acme' } };
  const { gateway } = await startShop(t, { keys, config: { people: [{ person: 'yan', roles: ['unreachable'] }] } });
  const cases = [
    [{ approvers: ['role:finanse'] }, 'agent', 'no_approver'],
    [{ approvers: ['role:unreachable'] }, 'agent', 'no_approver'],
    [{ approvers: ['role:night'] }, 'agent', 'no_approver'],
    [{ approvers: ['role:night'] }, 'orphanAgent', 'approval_pending'],
    [{ approvers: ['requester'] }, 'orphanAgent', 'no_approver'],
    [{ approvers: ['role:ops'], quorum: 2 }, 'agent', 'approval_pending'],
    [{ approvers: ['role:ops'], quorum: 2 }, 'otherAgent', 'no_approver'],
    [{ approvers: ['role:ops', 'requester'], quorum: 2 }, 'otherAgent', 'approval_pending'],
  ];
  for (const [index, [rule, agent, expectedCode]] of cases.entries()) {
    await gateway.changePolicy(buildShopPolicy({ rule }));
    assert.equal((await gateway.postOrder({ index }, { key: gateway.keys[agent] })).code, expectedCode, `case ${index}`);
  }
});

const replaceKeys = (gateway, name, change) =>
  gateway.writeConfig({ keys: gateway.config.keys.map((key) => ((key.agent ?? key.person) === name ? { ...key, ...change } : key)) });

const agentRevocations = {
  'its last key is removed': (gateway) => gateway.writeConfig({ keys: withoutKeysOf(gateway, 'support-bot') }),
  'its key loses the API': (gateway) => replaceKeys(gateway, 'support-bot', { apis: ['other'] }),
  'its key acts for someone else': (gateway) => replaceKeys(gateway, 'support-bot', { acts_for: 'bob' }),
  'its key is removed while the policy is refused': (gateway) => {
    gateway.writePolicy('apis: [');
    gateway.writeConfig({ keys: withoutKeysOf(gateway, 'support-bot') });
  },
  'its key is removed while the gateway is stopped': async (gateway) => {
    await gateway.stop();
    gateway.writeConfig({ keys: withoutKeysOf(gateway, 'support-bot') });
    await gateway.start();
  },
};
for (const [change, revoke] of Object.entries(agentRevocations)) {
  test(`an agent's parked call is voided when ${change}`, async (t) => {
    const { gateway, upstream } = await startShop(t);
    const id = await gateway.parkOrder({ amount: 1 });
    const otherId = await gateway.parkOrder({ amount: 1 }, { key: gateway.keys.otherAgent });
    await revoke(gateway);
    await gateway.waitForStatus(id, 'voided');
    assert.notEqual((await gateway.decide(id, 'approve')).status, 200);
    assert.equal((await gateway.getApproval(otherId, gateway.keys.bob)).status, 'pending');
    assert.equal(upstream.calls.length, 0);
  });
}

test('an approval that immediately follows the removal of the key or issuer is not sent', async (t) => {
  const provider = await startProvider(t);
  const { gateway, upstream } = await startShop(t, { config: { jwt: [{ issuer: provider.issuer, agent_audience: 'agents' }] } });
  const token = await provider.signToken({ aud: 'agents', sub: 'alice', azp: 'app' });
  const ids = [await gateway.parkOrder({ amount: 1 }), await gateway.parkOrder({ amount: 1 }, { key: token })];
  gateway.writeConfig({ keys: withoutKeysOf(gateway, 'support-bot'), jwt: undefined });
  await gateway.reload();
  for (const id of ids) {
    await gateway.decide(id, 'approve');
    assert.equal((await gateway.getApproval(id)).status, 'voided');
  }
  assert.equal(upstream.calls.length, 0);
});

const standingPolicy = buildShopPolicy({ rule: { approvers: ['role:ops'], standing: { max_uses: 5, max_s: 600 } } });
async function grantPermission(gateway, key) {
  const id = await gateway.parkOrder({ amount: 1 });
  await gateway.approve(id, key, { standing: { uses: 5, seconds: 600, when: [] } });
  await gateway.waitForStatus(id, 'sent');
  assert.equal((await gateway.holdOrder({ amount: 2 })).status, 200);
}

test('rotating keys voids no approval and ends no standing permission', async (t) => {
  const keys = { secondAgentKey: { agent: 'support-bot', acts_for: 'alice' } };
  const { gateway } = await startShop(t, { policy: standingPolicy, keys });
  const id = await gateway.parkCall('POST', '/shop/refunds');
  await grantPermission(gateway, gateway.keys.bob);
  gateway.writeConfig({ keys: gateway.config.keys.slice(1) });
  replaceKeys(gateway, 'bob', { sha256: '1'.repeat(64) });
  await gateway.reload();
  assert.equal((await gateway.holdOrder({ amount: 3 }, { key: gateway.keys.secondAgentKey })).status, 200);
  await gateway.approve(id, gateway.keys.carol);
  await gateway.waitForStatus(id, 'sent');
});

const granterRevocations = {
  'is removed': ['bob', (gateway) => gateway.writeConfig({ keys: withoutKeysOf(gateway, 'bob') })],
  "loses their key's role": ['bob', (gateway) => replaceKeys(gateway, 'bob', { roles: ['finance'] })],
  'loses a role under `people`': ['dave', (gateway) => gateway.writeConfig({ people: undefined })],
  'has a JWT and loses a role under `people`': ['token', (gateway) => gateway.writeConfig({ people: undefined })],
  'has a JWT whose issuer is removed': ['token', (gateway) => gateway.writeConfig({ jwt: undefined })],
};
for (const [change, [granter, revoke]] of Object.entries(granterRevocations)) {
  test(`a standing permission ends for good when its granter ${change}`, async (t) => {
    const provider = await startProvider(t);
    const config = { people: [{ person: 'dave', roles: ['ops'] }], jwt: [{ issuer: provider.issuer, approver_audience: 'approvers' }] };
    const { gateway, upstream } = await startShop(t, { policy: standingPolicy, config });
    await grantPermission(gateway, gateway.keys[granter] ?? (await provider.signToken({ aud: 'approvers', sub: 'dave' })));
    const original = structuredClone(gateway.config);
    revoke(gateway);
    await gateway.reload();
    await gateway.parkOrder({ amount: 3 });

    await waitUntil(async () => (await gateway.runCli(['ledger', 'export', '--type', 'standing_lapsed'])).stdout !== '', 'standing_lapsed');
    gateway.writeConfig(original);
    await gateway.reload();
    await gateway.parkOrder({ amount: 4 });
    assert.equal((await gateway.listApprovals(gateway.keys.carol, 'status=pending')).length, 2);
    assert.equal(upstream.calls.length, 2);
  });
}

test("a removed person's vote does not count towards a quorum", async (t) => {
  const { gateway, upstream } = await startShop(t, { policy: buildShopPolicy({ rule: { approvers: ['role:ops'], quorum: 2 } }) });
  const id = await gateway.parkOrder({ amount: 1 });
  await gateway.approve(id, gateway.keys.bob);
  gateway.writeConfig({ keys: withoutKeysOf(gateway, 'bob') });
  await gateway.reload();
  await gateway.decide(id, 'approve', gateway.keys.carol);
  await gateway.waitForStatus(id, 'voided');
  assert.equal(upstream.calls.length, 0);
});
