import assert from 'node:assert/strict';
import { test } from 'node:test';

import { AIMessage } from '@langchain/core/messages';
import { Command, MemorySaver, MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { ToolNode } from '@langchain/langgraph/prebuilt';

import { loadExample } from './clients/contract.mjs';
import { startGateway, startUpstream } from './support/index.mjs';

test('the LangGraph tool interrupts on a parked call, and returns the result on resume', async (t) => {
  const { policy, cancelOrderTool } = await loadExample('langgraph', 'tool.mjs');
  const upstream = await startUpstream(t, () => ({ json: { cancelled: true } }));
  const env = { ORDERS_URL: upstream.url, ORDERS_TOKEN: 'orders-token-0123456789' };
  const gateway = await startGateway(t, { policy, env, config: { hold_s: 25 } });
  const graph = new StateGraph(MessagesAnnotation)
    .addNode('tools', new ToolNode([cancelOrderTool(gateway.agentsUrl, gateway.keys.agent)]))
    .addEdge(START, 'tools')
    .compile({ checkpointer: new MemorySaver() });

  const getInterruptApprovalId = (state) => state.__interrupt__[0].value.approval_id;
  const buildThreadConfig = (id) => ({ configurable: { thread_id: id } });
  const resumeGraph = (id) => graph.invoke(new Command({ resume: true }), buildThreadConfig(id));
  const startToolCall = (id) => {
    const call = { id, name: 'cancel_order', args: { order: '7', reason: 'late' } };
    return graph.invoke({ messages: [new AIMessage({ tool_calls: [call] })] }, buildThreadConfig(id));
  };

  const approvalId = getInterruptApprovalId(await startToolCall('first'));
  assert.equal(getInterruptApprovalId(await resumeGraph('first')), approvalId, 'resuming decides nothing');
  assert.equal(upstream.calls.length, 0);
  await gateway.approve(approvalId);
  await gateway.waitForStatus(approvalId, 'sent');
  assert.equal((await resumeGraph('first')).messages.at(-1).content, '{"cancelled":true}');

  await gateway.reject(getInterruptApprovalId(await startToolCall('second')), undefined, { comment: 'Already done' });
  assert.match((await resumeGraph('second')).messages.at(-1).content, /Already done/);
  assert.deepEqual(
    upstream.calls.map((call) => call.url),
    ['/orders/7/cancel'],
  );
});
