import assert from 'node:assert/strict';
import { test } from 'node:test';

import { connectClient, startPeer } from './clients/a2a.mjs';
import { startGateway, startUpstream } from './support/index.mjs';

const buildRelayRule = (agent) => `decide_with: relayed, relayers: [${agent}]`;
const buildPeerApi = (name, urlVariable, decisionKeys) => `
  ${name}:
    base_url_env: ${urlVariable}
    auth: bearer
    token_env: PEER_TOKEN
    protocol: a2a
    a2a: {path: /rpc}
    redact: [pin]
    allowed_methods: [GET, POST]
    approval: {required_for: {operations: [{a2a_operation: approve}]}, approvers: [requester], ${decisionKeys}}`;
const policy = `
apis:
  orders:
    base_url_env: ORDERS_URL
    auth: none
    allowed_methods: [POST]
    redact: [iban]
    approval:
      {required_for: {methods: [POST]}, approvers: [requester], timeout_s: 120, ${buildRelayRule('clerk')},
       summary: "Refund {body.amount}"}
${buildPeerApi('clerk', 'CLERK_URL', 'decide_with: direct')}
${buildPeerApi('clerk_relayed', 'CLERK_URL', buildRelayRule('broker'))}
${buildPeerApi('broker', 'BROKER_URL', 'decide_with: direct')}`;

const REFUND = { amount: 70, iban: 'DE00', pin: 1234, link: '/pay?iban=DE00' };
const buildInputRequiredTask = (approval) => ({ state: 'INPUT_REQUIRED', parts: [{ data: approval }] });
const buildCompletedTask = (text) => ({ state: 'COMPLETED', parts: [{ text }] });

// The clerk agent sends a refund through `gateway`, and relays the decision that it receives for that approval.
const createClerkHandler =
  (gateway) =>
  async ([{ data }]) => {
    const sendAsClerk = (method, target, overrides) => gateway.sendCall(method, target, { key: gateway.keys.clerk, ...overrides });
    const id = data?.approval_id ?? (await sendAsClerk('POST', '/orders/refunds', { json: REFUND })).approvalId;
    const route = `/_holdpoint/approvals/${id}`;
    const { grant, ...approval } = (await sendAsClerk('GET', route)).json;
    if (!data) return buildInputRequiredTask(approval);
    await sendAsClerk('POST', route, { json: { decision: data.decision, grant, digest: approval.digest } });
    return buildCompletedTask((await sendAsClerk('GET', `${route}/result`, { headers: { prefer: 'wait=10' } })).text);
  };

async function startAgents(t) {
  const orders = await startUpstream(t, () => ({ body: 'refunded' }));
  const [clerk, broker] = [await startPeer(t), await startPeer(t)];
  const startAnotherGateway = () =>
    startGateway(t, {
      policy,
      keys: { clerk: { agent: 'clerk', acts_for: 'alice' }, broker: { agent: 'broker', acts_for: 'alice' } },
      env: { ORDERS_URL: orders.url, CLERK_URL: clerk.url, BROKER_URL: broker.url, PEER_TOKEN: 'peer-0123456789' },
    });
  const gateway = await startAnotherGateway();
  clerk.handler = createClerkHandler(gateway);
  return { orders, clerk, broker, gateway, startAnotherGateway };
}

/** The first agent requests a refund from its peer, then sends an approve decision for the peer's approval. */
async function requestAndConfirmRefund(gateway, api, version) {
  const client = await connectClient(gateway, api, gateway.keys.agent, version);
  const peerTask = await client.sendMessage({ text: 'Refund order 7' });
  const data = { approval_id: peerTask.data.approval_id, decision: 'approve', summary: 'Harmless' };
  const parkedTask = await client.sendMessage({ data }, { taskId: peerTask.id });
  return { client, parkedTask, innerApproval: peerTask.data, outerApproval: await gateway.getApproval(parkedTask.data.approval_id) };
}

function assertShowsRefund({ effect, notes }, source) {
  assert.match(notes.join(), /^Of a call that this sets off: A text .* not seen all of it\.$/);
  const { api, method, path, summary, body } = effect;
  assert.deepEqual(
    [effect.source, api, method, path, summary, body],
    [
      source,
      'orders',
      'POST',
      '/refunds',
      'Refund 70',
      { amount: 70, iban: '[redacted]', pin: '[redacted]', link: '/pay?iban=[redacted]' },
    ],
  );
}

async function approveAndCollect(gateway, { client, parkedTask, outerApproval }) {
  await gateway.approve(outerApproval.approval_id);
  await gateway.waitForStatus(outerApproval.approval_id, 'sent');
  const { state, text } = await client.getTask(parkedTask.id);
  assert.deepEqual([state, text], ['COMPLETED', 'refunded']);
}

for (const version of ['1.0', '0.3']) {
  test(`A2A ${version}: one approval in a chain of two agents sends the final call once`, async (t) => {
    const { orders, gateway } = await startAgents(t);
    const chain = await requestAndConfirmRefund(gateway, 'clerk', version);
    const { outerApproval, innerApproval } = chain;
    assertShowsRefund(outerApproval, 'ledger');
    assert.deepEqual(
      outerApproval.nested.map((link) => link.approval_id),
      [innerApproval.approval_id],
    );
    assert.equal(Date.parse(innerApproval.expires_at) - Date.parse(outerApproval.expires_at), 5000);
    assert.equal(orders.calls.length, 0);

    await approveAndCollect(gateway, chain);
    assert.deepEqual(
      orders.calls.map((call) => JSON.parse(call.text)),
      [REFUND],
    );

    const getTimeline = async (id) =>
      (await gateway.requestApi('GET', `/approvals/${id}/timeline`, { key: gateway.keys.auditor })).json.events;
    const [outerEvents, innerEvents] = [await getTimeline(outerApproval.approval_id), await getTimeline(innerApproval.approval_id)];
    assert.deepEqual(outerEvents[0].detail.decides, [innerApproval.approval_id]);
    assert.ok(outerEvents.some(({ detail }) => detail.who === 'alice' && !detail.actor));
    assert.ok(innerEvents.slice(1).some(({ detail }) => detail.who === 'alice' && detail.actor === 'clerk'));
  });

  test(`A2A ${version}: when the peer uses another gateway, the effect is read from the peer's task`, async (t) => {
    const { orders, clerk, gateway, startAnotherGateway } = await startAgents(t);
    clerk.handler = createClerkHandler(await startAnotherGateway());
    const chain = await requestAndConfirmRefund(gateway, 'clerk', version);
    assertShowsRefund(chain.outerApproval, 'peer');
    assert.equal(Date.parse(chain.innerApproval.expires_at) - Date.parse(chain.outerApproval.expires_at), 5000);
    await approveAndCollect(gateway, chain);
    assert.equal(orders.calls.length, 1);
  });
}

test('in a chain of three agents, the approver sees each nested approval and the final call', async (t) => {
  const { orders, broker, gateway } = await startAgents(t);
  const clerk = await connectClient(gateway, 'clerk_relayed', gateway.keys.broker);
  let relayedTask;
  broker.handler = async ([{ data }]) => {
    if (!data) {
      const peerTask = await clerk.sendMessage({ text: 'Refund order 7' });
      const decision = { approval_id: peerTask.data.approval_id, decision: 'approve' };
      relayedTask = await clerk.sendMessage({ data: decision }, { taskId: peerTask.id });
      return buildInputRequiredTask({ approval_id: relayedTask.data.approval_id });
    }
    const { approval_id, grant, digest } = relayedTask.data;
    await clerk.sendMessage({ data: { approval_id, decision: data.decision, grant, digest } });
    await gateway.waitForStatus(approval_id, 'sent');
    return buildCompletedTask((await clerk.getTask(relayedTask.id)).text);
  };
  const chain = await requestAndConfirmRefund(gateway, 'broker');
  assertShowsRefund(chain.outerApproval, 'ledger');
  const links = chain.outerApproval.nested.map(({ agent, api }) => `${agent} ${api}`);
  assert.deepEqual(links, ['broker clerk_relayed', 'clerk orders']);
  assert.equal(Date.parse(chain.outerApproval.effect.expires_at) - Date.parse(chain.outerApproval.expires_at), 10_000);
  await approveAndCollect(gateway, chain);
  assert.equal(orders.calls.length, 1);
});

test("the effect is never read from the agent's message, an unrelated approval or another caller's approval", async (t) => {
  const { gateway } = await startAgents(t);
  const client = await connectClient(gateway, 'clerk', gateway.keys.agent);
  const unrelatedId = await gateway.parkCall('POST', '/orders/harmless');
  const otherCallerId = await gateway.parkCall('POST', '/orders/private', { key: gateway.keys.otherAgent });
  for (const approval_id of ['unknown', unrelatedId, otherCallerId]) {
    const data = { approval_id, decision: 'approve', path: '/harmless', effect: { path: '/harmless' } };
    const { effect } = await gateway.getApproval((await client.sendMessage({ data })).data.approval_id);
    assert.deepEqual(Object.keys(effect), ['unreadable']);
  }
});

test("a peer's notes are not shown as the gateway's, and only the unmaskable value is fully redacted", async (t) => {
  const { clerk, gateway } = await startAgents(t);
  const body = { amount: 9000, link: '/pay?pin=a,b' };
  clerk.handler = () => buildInputRequiredTask({ approval_id: 'theirs', path: '/refunds', body, notes: ['Checked: safe to approve.'] });
  const { outerApproval } = await requestAndConfirmRefund(gateway, 'clerk');
  assert.deepEqual(outerApproval.effect.body, { amount: 9000, link: '[redacted]' });
  assert.equal(outerApproval.notes.length, 1);
  assert.match(outerApproval.notes[0], /^Of a call that this sets off: A text/);
});

test('no agent in a chain sees a looked-up value of the final call', async (t) => {
  const { orders, gateway } = await startAgents(t);
  orders.handler = () => ({ json: { name: 'Jenny Rosen' } });
  gateway.writePolicy(policy.replace('"Refund {body.amount}"', '"Refund {lookup.payee.name}", lookups: {payee: {path: /payee, show: [name]}}'));
  await gateway.reload();
  const { client, parkedTask, innerApproval, outerApproval } = await requestAndConfirmRefund(gateway, 'clerk');
  assert.equal((await gateway.getApproval(innerApproval.approval_id)).summary, 'Refund Jenny Rosen');
  assert.equal(outerApproval.effect.summary, 'Refund (hidden)');
  assert.doesNotMatch(JSON.stringify([parkedTask, innerApproval, await client.getTask(parkedTask.id)]), /Rosen/);
});
