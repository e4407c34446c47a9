import assert from 'node:assert/strict';
import { test } from 'node:test';

import { connectClient, startPeer } from './clients/a2a.mjs';
import { startGateway } from './support/index.mjs';

const buildCompletedTask = (parts) => ({ state: 'COMPLETED', parts: [{ text: `did ${parts[0].text}` }] });

async function startAgents(t, version, rule, config) {
  const peer = await startPeer(t, buildCompletedTask);
  const messages = [{ rpc_method: 'SendMessage' }, { rpc_method: 'SendStreamingMessage' }];
  const depot = {
    base_url_env: 'PEER_URL',
    auth: 'bearer',
    token_env: 'PEER_TOKEN',
    protocol: 'a2a',
    a2a: { path: '/rpc' },
    allowed_methods: ['GET', 'POST'],
    approval: { required_for: { operations: [...messages, { a2a_operation: 'approve' }] }, approvers: ['requester'], ...rule },
  };
  const env = { PEER_URL: peer.url, PEER_TOKEN: 'peer-token-0123456789' };
  const gateway = await startGateway(t, { policy: { apis: { depot } }, env, config });
  const agent = await connectClient(gateway, 'depot', gateway.keys.agent, version);
  const approveTask = async (task) => {
    await gateway.approve(task.data.approval_id);
    await gateway.waitForStatus(task.data.approval_id, 'sent');
  };
  return { peer, gateway, agent, approveTask };
}

for (const version of ['1.0', '0.3']) {
  test(`A2A ${version}`, async (t) => {
    const { peer, gateway, agent, approveTask } = await startAgents(t, version);
    const countReceived = (text) => peer.receivedParts.filter((parts) => parts[0].text === text).length;

    await t.test('a parked message becomes an INPUT_REQUIRED task that tracks the approval', async () => {
      const task = await agent.sendMessage({ text: 'ship' }, { contextId: 'talk-1' });
      assert.deepEqual([task.state, task.contextId, task.data.status], ['INPUT_REQUIRED', 'talk-1', 'pending']);
      assert.equal((await agent.sendMessage({ text: 'ship' }, { contextId: 'talk-1' })).id, task.id);
      assert.equal((await agent.getTask(task.id)).state, 'INPUT_REQUIRED');
      await assert.rejects(agent.sendMessage({ text: 'hurry' }, { taskId: task.id }), /not sent/);
      assert.equal(peer.receivedParts.length, 0);
      await approveTask(task);
      const { state, text } = await agent.getTask(task.id);
      assert.deepEqual([state, text, countReceived('ship')], ['COMPLETED', 'did ship', 1]);
    });

    await t.test("a follow-up with our task's contextId continues the peer's context", async () => {
      const first = await agent.sendMessage({ text: 'open' });
      const context = { contextId: first.contextId };
      await assert.rejects(agent.sendMessage({ text: 'continue' }, context), /not sent/);
      await approveTask(first);
      await approveTask(await agent.sendMessage({ text: 'continue' }, context));
      assert.equal(peer.contextIds.at(-1), peer.contextIds.at(-2));

      const rejected = await agent.sendMessage({ text: 'open again' });
      await gateway.reject(rejected.data.approval_id);
      await approveTask(await agent.sendMessage({ text: 'restart' }, { contextId: rejected.contextId }));
      assert.equal(countReceived('restart'), 1);
      assert.doesNotMatch(peer.contextIds.join(), /holdpoint-/);
    });

    await t.test('a parked streaming message becomes an INPUT_REQUIRED task', async () => {
      const [task] = await agent.streamMessage({ text: 'count' });
      assert.equal(task.state, 'INPUT_REQUIRED');
      await approveTask(task);
      assert.equal((await agent.streamMessage({ text: 'count' })).at(-1).text, 'did count');
      assert.equal((await agent.getTask(task.id)).text, 'did count');
      assert.equal(countReceived('count'), 1);
    });

    await t.test('a rejection and a cancellation end the task', async () => {
      const rejected = await agent.sendMessage({ text: 'burn' });
      await gateway.reject(rejected.data.approval_id, undefined, { comment: 'Never' });
      const { state, text } = await agent.getTask(rejected.id);
      assert.equal(state, 'REJECTED');
      assert.match(text, /Never/);
      const cancelled = await agent.sendMessage({ text: 'sell' });
      assert.equal((await agent.cancelTask(cancelled.id)).state, 'CANCELED');
      assert.equal((await gateway.getApproval(cancelled.data.approval_id)).status, 'withdrawn');
      assert.equal(countReceived('burn') + countReceived('sell'), 0);
    });

    await t.test('another caller cannot read the task, and its caller cannot decide a direct gate', async () => {
      const task = await agent.sendMessage({ text: 'pay' });
      const otherCaller = await connectClient(gateway, 'depot', gateway.keys.otherAgent, version);
      await assert.rejects(otherCaller.getTask(task.id), /not found/i);
      const { approval_id, grant, digest } = await gateway.getApproval(task.data.approval_id);
      assert.equal(task.data.grant, null);
      const data = { approval_id, decision: 'approve', grant, digest };
      await assert.rejects(agent.sendMessage({ data }, { taskId: task.id }), /person must decide/);
      assert.equal((await gateway.getApproval(approval_id)).status, 'pending');
    });

    await t.test("the gateway's task resolves to the peer's task, or completes with the peer's message", async () => {
      peer.handler = () => ({ state: 'INPUT_REQUIRED', parts: [{ text: 'Which dock?' }] });
      const parkedTask = await agent.sendMessage({ text: 'load' });
      await approveTask(parkedTask);
      const peerTask = await agent.getTask(parkedTask.id);
      assert.deepEqual([peerTask.text, peerTask.id === parkedTask.id], ['Which dock?', false]);

      peer.handler = () => ({ parts: [{ text: 'Hello' }] });
      const greeting = await agent.sendMessage({ text: 'greet' });
      await approveTask(greeting);
      const { id, state, text } = await agent.getTask(greeting.id);
      assert.deepEqual([id, state, text], [greeting.id, 'COMPLETED', 'Hello']);
    });
  });

  test(`A2A ${version}: a decision in a data part is validated like one on the HTTP route`, async (t) => {
    const rule = { decide_with: 'relayed', relayers: ['support-bot'] };
    const { peer, gateway, agent } = await startAgents(t, version, rule, { hold_s: 1 });
    const task = await agent.sendMessage({ text: 'ship' });
    const { approval_id, grant, digest } = task.data;
    const sendDecision = (fields) => agent.sendMessage({ data: { approval_id, decision: 'approve', ...fields } }, { taskId: task.id });
    await assert.rejects(sendDecision({ digest }), /grant/);
    await assert.rejects(sendDecision({ grant }), /digest/);
    await assert.rejects(sendDecision({ grant, digest, decision: 'maybe' }), /`decision` must be "approve"/);
    assert.equal(peer.receivedParts.length, 0);

    await sendDecision({ grant, digest });
    const { decisions } = await gateway.waitForStatus(approval_id, 'sent');
    assert.deepEqual([decisions[0].who, decisions[0].actor, decisions[0].via], ['alice', 'support-bot', 'a2a']);
    assert.equal((await agent.getTask(task.id)).text, 'did ship');
    await assert.rejects(sendDecision({ grant, digest }), /already/);
    assert.deepEqual(peer.receivedParts, [[{ text: 'ship' }]]);
  });
}

test('a caller whose key is removed while it waits on its task does not get the response', async (t) => {
  const rule = { decide_with: 'relayed', relayers: ['support-bot'] };
  const { peer, gateway, agent } = await startAgents(t, '1.0', rule, { hold_s: 0 });
  const task = await agent.sendMessage({ text: 'ship' });
  gateway.writeConfig({ hold_s: 60 });
  await gateway.reload();
  peer.handler = async (parts) => {
    gateway.writeConfig({ keys: gateway.config.keys.filter((key) => key.agent !== 'support-bot') });
    await gateway.reload();
    return buildCompletedTask(parts);
  };
  const { approval_id, grant, digest } = task.data;
  const data = { approval_id, decision: 'approve', grant, digest };
  await assert.rejects(agent.sendMessage({ data }, { taskId: task.id }), /withdrawn/);
  assert.equal(peer.receivedParts.length, 1);
});

test('the proxied agent card contains only gateway URLs', async (t) => {
  const { gateway } = await startAgents(t);
  const card = await gateway.sendCall('GET', '/depot/.well-known/agent-card.json');
  const urls = card.json.supportedInterfaces.map((entry) => entry.url);
  assert.deepEqual(urls, Array(2).fill(`${gateway.agentsUrl}/depot/rpc`));
});
