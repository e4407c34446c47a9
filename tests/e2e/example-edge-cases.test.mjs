import assert from 'node:assert/strict';
import { test } from 'node:test';

import { AIMessage } from '@langchain/core/messages';
import { Command, MemorySaver, MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { ToolNode } from '@langchain/langgraph/prebuilt';

import { loadExample } from './clients/contract.mjs';
import { startGateway, startUpstream } from './support/index.mjs';

const SECRET = 'upstream-secret-0123456789';
const buildFormRequest = (body) => ({ body, headers: { 'content-type': 'application/x-www-form-urlencoded' } });

test('the Slack example gates a channel that is named in the query', async (t) => {
  const { policy } = await loadExample('slack');
  const upstream = await startUpstream(t);
  const env = { SLACK_URL: upstream.url, SLACK_TOKEN: SECRET };
  const gateway = await startGateway(t, { policy, env });
  const target = '/slack/chat.postMessage?channel=C0GENERAL';
  const response = await gateway.sendCall('POST', target, buildFormRequest('channel=C0AGENTLOG&text=hi'));
  assert.equal(response.code, 'approval_pending');
  assert.equal(upstream.calls.length, 0);
});

test('the Stripe example summarizes a refund without an amount as a full refund', async (t) => {
  const { policy } = await loadExample('stripe');
  const upstream = await startUpstream(t);
  const env = { STRIPE_URL: upstream.url, STRIPE_KEY: SECRET };
  const gateway = await startGateway(t, { policy, env });
  const target = '/stripe/v1/refunds';
  const fullRefund = await gateway.getApproval(await gateway.parkCall('POST', target, buildFormRequest('charge=ch_1')));
  assert.equal(fullRefund.summary, 'Refund all of ch_1');
});

async function startGraph(t, handler) {
  const { policy, cancelOrderTool } = await loadExample('langgraph', 'tool.mjs');
  const upstream = await startUpstream(t, handler);
  const env = { ORDERS_URL: upstream.url, ORDERS_TOKEN: SECRET };
  const gateway = await startGateway(t, { policy, env });
  const graph = new StateGraph(MessagesAnnotation)
    .addNode('tools', new ToolNode([cancelOrderTool(gateway.agentsUrl, gateway.keys.agent)]))
    .addEdge(START, 'tools')
    .compile({ checkpointer: new MemorySaver() });
  const invokeGraph = (thread, input) => graph.invoke(input, { configurable: { thread_id: thread } });
  const startToolCall = async (thread, order) => {
    const call = { id: 'call_0', name: 'cancel_order', args: { order, reason: 'late' } };
    const state = await invokeGraph(thread, { messages: [new AIMessage({ tool_calls: [call] })] });
    return state.__interrupt__?.[0].value.approval_id;
  };
  return { gateway, startToolCall, resumeGraph: (thread) => invokeGraph(thread, new Command({ resume: true })) };
}

test('a graph that is resumed while its call is being sent waits for the result', async (t) => {
  const { gateway, startToolCall, resumeGraph } = await startGraph(t, (call, res) => {
    setTimeout(() => res.end('cancelled'), 500);
  });
  await gateway.approve(await startToolCall('a', '7'));
  assert.equal((await resumeGraph('a')).messages.at(-1).content, 'cancelled');
});

test('tool calls that share a model-generated id get separate approvals', async (t) => {
  const { gateway, startToolCall } = await startGraph(t);
  await startToolCall('a', '7');
  await startToolCall('b', '7');
  await startToolCall('c', '8');
  assert.equal((await gateway.listApprovals()).length, 3);
});
