import { randomUUID } from 'node:crypto';
import http from 'node:http';

import { AgentCard, Message, SendMessageRequest, Task } from '@a2a-js/sdk';
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from '@a2a-js/sdk/client';
import { LegacyJsonRpcTransport } from '@a2a-js/sdk/compat/v0_3/client';
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { agentCardHandler, jsonRpcHandler, UserBuilder } from '@a2a-js/sdk/server/express';
import express from 'express';

import { listenOnLoopback } from '../support/index.mjs';

/**
 * Starts the SDK's A2A server, for versions 1.0 and 0.3. `handler(parts)` returns `{ state, parts }` for a task, or
 * only `{ parts }` for a message. `receivedParts` and `contextIds` describe each incoming message.
 */
export async function startPeer(t, handler) {
  const app = express();
  const url = `http://127.0.0.1:${(await listenOnLoopback(t, http.createServer(app))).port}`;
  const card = AgentCard.fromJSON({
    name: 'peer',
    version: '1',
    capabilities: { streaming: true },
    supportedInterfaces: [
      { url: `${url}/rest`, protocolBinding: 'HTTP+JSON', protocolVersion: '1.0' },
      { url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' },
      { url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '0.3' },
    ],
  });
  const peer = { url, receivedParts: [], contextIds: [], handler };
  const execute = async ({ userMessage, taskId, contextId }, bus) => {
    peer.contextIds.push(contextId);
    peer.receivedParts.push(Message.toJSON(userMessage).parts);
    const { state, parts } = await peer.handler(peer.receivedParts.at(-1));
    const message = { messageId: randomUUID(), role: 'ROLE_AGENT', contextId, parts };
    const task = { id: taskId, contextId, status: { state: `TASK_STATE_${state}`, message } };
    bus.publish(state ? AgentEvent.task(Task.fromJSON(task)) : AgentEvent.message(Message.fromJSON(message)));
    bus.finished();
  };
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), { execute });
  const legacyCompat = { enabled: true };
  app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }));
  app.use('/rpc', jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication, legacyCompat }));
  return peer;
}

/** A task's state without its prefix, and the text and data of its status message. */
function summarizeTask(result) {
  const { id, contextId, status } = Task.toJSON(result);
  const parts = status.message?.parts ?? [];
  return {
    id,
    contextId,
    state: status.state.replace('TASK_STATE_', ''),
    text: parts.find((part) => part.text)?.text,
    data: parts.find((part) => part.data)?.data,
  };
}

/** Creates the SDK's client for one API of the gateway. Version 1.0 discovers the endpoint from the agent card. */
export async function connectClient(gateway, api, key, version = '1.0') {
  const fetchImpl = (url, init) => fetch(url, { ...init, headers: { ...init?.headers, Authorization: `Bearer ${key}` } });
  const base = `${gateway.agentsUrl}/${api}/`;
  const client =
    version === '0.3'
      ? new LegacyJsonRpcTransport({ endpoint: `${base}rpc`, fetchImpl })
      : await new ClientFactory({
          transports: [new JsonRpcTransportFactory({ fetchImpl })],
          cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
        }).createFromUrl(base);
  const buildRequest = (part, overrides) =>
    SendMessageRequest.fromJSON({ message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [part], ...overrides } });
  return {
    sendMessage: async (part, overrides) => summarizeTask(await client.sendMessage(buildRequest(part, overrides))),
    getTask: async (id) => summarizeTask(await client.getTask({ id })),
    cancelTask: async (id) => summarizeTask(await client.cancelTask({ id })),
    async streamMessage(part) {
      const tasks = [];
      for await (const event of client.sendMessageStream(buildRequest(part))) {
        tasks.push(summarizeTask(event.payload.value));
      }
      return tasks;
    },
  };
}
