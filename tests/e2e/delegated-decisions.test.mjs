import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test, { after } from 'node:test';

import { copyExample, runProcess, startGateway, startUpstream } from './support/index.mjs';
import { startProvider } from './support/provider.mjs';

const provider = await startProvider({ after });
const upstream = await startUpstream({ after });
const gateway = await startGateway(
  { after },
  {
    env: { SHOP_URL: upstream.url },
    config: { jwt: [{ issuer: provider.issuer, agent_audience: 'agents' }] },
    policy: `
apis:
  shop:
    base_url_env: SHOP_URL
    auth: none
    allowed_methods: [POST, PUT, PATCH]
    approval:
      - {required_for: {methods: [POST]}, approvers: [requester]}
      - {required_for: {methods: [PUT]}, approvers: ["role:ops"]}
      - {required_for: {methods: [PATCH]}, approvers: [requester], decide_with: relayed, relayers: [concierge]}
`,
  },
);
const { keys } = gateway;
const buildRequesterHeader = (customer) => ({ 'holdpoint-requester': customer });
const issueAgentToken = (agent, sub) => provider.issueToken({ sub, aud: 'agents', act: { sub: agent } });

async function getRefusalCode(id, key, headers, json) {
  const response = await gateway.requestApi('POST', `/approvals/${id}`, { key, headers, json: { decision: 'approve', ...json } });
  assert.ok(response.status >= 400, response.text);
  return response.json.code;
}

test('a frontend decides only for the named requester, must send the digest, and is recorded as the actor', async () => {
  const id = await gateway.parkCall('POST', '/shop/1', { key: keys.chatAgent, headers: buildRequesterHeader('ann') });
  assert.notEqual(await gateway.parkCall('POST', '/shop/1', { key: keys.chatAgent, headers: buildRequesterHeader('ben') }), id);
  const { grant, digest } = await gateway.getApproval(id, keys.frontend, buildRequesterHeader('ann'));
  assert.equal(await getRefusalCode(id, keys.frontend, {}, { grant, digest }), 'unauthenticated');
  assert.equal(await getRefusalCode(id, keys.frontend, buildRequesterHeader('ben'), { grant, digest }), 'approval_not_found');
  assert.equal(await getRefusalCode(id, keys.frontend, buildRequesterHeader('ann'), { grant }), 'approval_digest_mismatch');
  assert.equal(await getRefusalCode(id, keys.chatAgent, buildRequesterHeader('ann'), { grant, digest }), 'approval_direct_only');

  const {
    decisions: [{ who, actor }],
  } = await gateway.approve(id, keys.frontend, { headers: buildRequesterHeader('ann') });
  assert.deepEqual([who, actor], ['ann', 'chat-ui']);
});

test('a frontend does not inherit the roles of the named requester', async () => {
  const id = await gateway.parkCall('PUT', '/shop/2');
  const { grant, digest } = await gateway.getApproval(id, keys.bob);
  assert.equal(await getRefusalCode(id, keys.frontend, buildRequesterHeader('bob'), { grant, digest }), 'approval_not_found');
  assert.equal(await getRefusalCode(id, keys.frontend, buildRequesterHeader('alice'), { grant, digest }), 'not_an_approver');
});

test("a listed relayer submits its user's decision, must send the digest, and is recorded as the actor", async () => {
  const concierge = await issueAgentToken('concierge', 'alice');
  const id = await gateway.parkCall('PATCH', '/shop/3', { key: concierge });
  const { grant, digest } = await gateway.getApproval(id, concierge);
  assert.equal(await getRefusalCode(id, concierge, {}, { grant }), 'approval_digest_mismatch');
  assert.equal(await getRefusalCode(id, await issueAgentToken('concierge', 'bob'), {}, { grant, digest }), 'approval_not_found');

  const {
    decisions: [{ who, actor }],
  } = await gateway.approve(id, concierge);
  assert.deepEqual([who, actor], ['alice', 'concierge']);
  await gateway.waitForStatus(id, 'sent');
});

test('an unlisted agent cannot relay even with a relayer in its actor chain, and no relayer decides a direct gate', async () => {
  const nestedActorToken = await provider.issueToken({ sub: 'alice', aud: 'agents', act: { sub: 'worker', act: { sub: 'concierge' } } });
  for (const [method, key] of [
    ['PATCH', nestedActorToken],
    ['POST', await issueAgentToken('concierge', 'alice')],
  ]) {
    const id = await gateway.parkCall(method, '/shop/4', { key });
    const { grant, digest } = await gateway.getApproval(id);
    assert.match(await getRefusalCode(id, key, {}, { grant, digest }), /^(not_an_approver|approval_direct_only)$/);
  }
});

test('examples/chat: a customer keeps one order and cancels another', async (t) => {
  const cwd = copyExample('chat');
  const orders = await startUpstream(t);
  const policy = fs.readFileSync(path.join(cwd, 'api-policy.yaml'));
  const chatGateway = await startGateway(t, {
    policy,
    config: { hold_s: 25 },
    env: { ORDERS_URL: orders.url, ORDERS_KEY: 'orders-secret' },
  });
  assert.equal((await chatGateway.runCli(['keys', 'add', '--frontend', 'chat-ui'], { cwd })).code, 0);

  const env = { AGENTS_URL: chatGateway.agentsUrl, AGENT_KEY: chatGateway.keys.chatAgent, FRONTEND_KEY: chatGateway.keys.frontend };
  const chat = await runProcess(process.execPath, ['chat.mjs', 'ann'], { cwd, env, input: 'cancel 7\nno\ncancel 1042\nyes\n' });
  assert.deepEqual(
    chat.stdout.trim().split('\n').slice(1),
    ['Cancel order 7? (yes/no)', 'Order 7 stays as it is.', 'Cancel order 1042? (yes/no)', 'Order 1042 is cancelled.'],
    chat.stderr,
  );
  assert.deepEqual(
    orders.calls.map(({ url, headers }) => [url, headers['x-customer']]),
    [['/orders/1042/cancel', 'ann']],
  );
});
