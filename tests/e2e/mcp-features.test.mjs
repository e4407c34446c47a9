// MCP beyond plain tool calls: tasks, resumption, the HTTP+SSE transport, authorization and stdio servers.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { ClientCredentialsProvider } from '@modelcontextprotocol/sdk/client/auth-extensions.js';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { InMemoryTaskStore } from '@modelcontextprotocol/sdk/experimental/tasks';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { z } from 'zod';

import { loadExample } from './clients/contract.mjs';
import { copyExample, repositoryRoot, reservePort, startGateway, startProcess, startUpstream, waitUntil } from './support/index.mjs';
import { gatewayClient, startProvider } from './support/provider.mjs';

const { policy, notesClient } = await loadExample('mcp');
const NOTES_TOKEN = 'notes-token-0123456789';
const implementation = { name: 'notes', version: '1' };
const inputSchema = { title: z.string() };
const buildResult = (text) => ({ content: [{ type: 'text', text }] });
const buildCall = (name, title) => ({ name, arguments: { title } });

const startNotesGateway = (t, url, config) => startGateway(t, { policy, config, env: { NOTES_URL: url, NOTES_TOKEN } });

function createNotesServer() {
  const server = new McpServer(implementation, { capabilities: { logging: {} } });
  for (const name of ['read_note', 'delete_note', 'wipe_notes']) server.registerTool(name, { inputSchema }, ({ title }) => buildResult(title));
  return server;
}

async function serveStreamableHttp(t, server) {
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
  await server.connect(transport);
  return startUpstream(t, async (call, res) => void (await transport.handleRequest(res.req, res, call.text ? JSON.parse(call.text) : undefined)));
}

async function connectNotesClient(t, gateway) {
  const client = await notesClient(gateway.agentsUrl, gateway.keys.agent);
  t.after(() => client.close());
  return client;
}

async function approvePending(gateway) {
  const { approval_id: id } = await gateway.waitForPending();
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
}

test('a tool runs as a task, when allowed and after approval', async (t) => {
  const taskStore = new InMemoryTaskStore();
  t.after(() => taskStore.cleanup());
  const tasks = { list: {}, cancel: {}, requests: { tools: { call: {} } } };
  const server = new McpServer(implementation, { capabilities: { tasks, logging: {} }, taskStore });
  for (const name of ['read_note', 'delete_note']) {
    server.experimental.tasks.registerToolTask(name, { inputSchema, execution: { taskSupport: 'required' } }, {
      async createTask({ title }, extra) {
        const task = await extra.taskStore.createTask({ pollInterval: 10 });
        await extra.taskStore.storeTaskResult(task.taskId, 'completed', buildResult(title));
        return { task };
      },
      getTask: (_, extra) => extra.taskStore.getTask(extra.taskId),
      getTaskResult: (_, extra) => extra.taskStore.getTaskResult(extra.taskId),
    });
  }
  const gateway = await startNotesGateway(t, (await serveStreamableHttp(t, server)).url);
  const client = await connectNotesClient(t, gateway);
  const runTask = async (name, title) => (await Array.fromAsync(client.experimental.tasks.callToolStream(buildCall(name, title), undefined, { task: {} }))).at(-1);

  assert.deepEqual(await client.setLoggingLevel('info'), {});
  assert.equal((await runTask('read_note', 'a')).result.content[0].text, 'a');
  const { error } = await runTask('delete_note', 'b');
  assert.equal(error.data.code, 'approval_pending');
  assert.match(error.message, /approv/i);
  await approvePending(gateway);
  assert.equal((await runTask('delete_note', 'b')).result.content[0].text, 'b');
  assert.equal(taskStore.getAllTasks().length, 2);
  await assert.rejects(client.experimental.tasks.listTasks(), (denial) => denial.data.code === 'policy_denied');
});

test('a tools/list response is filtered on a resumed stream', async (t) => {
  const tools = ['read_note', 'wipe_notes'].map((name) => ({ name, inputSchema: { type: 'object' } }));
  let requestId;
  const buildEventResponse = (body) => ({ headers: { 'content-type': 'text/event-stream' }, body });
  const upstream = await startUpstream(t, ({ method, headers, text }) => {
    if (method === 'GET') {
      if (!headers['last-event-id']) return { status: 405 };
      return buildEventResponse(`id: 2\ndata: ${JSON.stringify({ jsonrpc: '2.0', id: requestId, result: { tools } })}\n\n`);
    }
    const { id, method: rpcMethod, params } = JSON.parse(text);
    requestId = id;
    if (rpcMethod === 'tools/list') return buildEventResponse('id: 1\nretry: 10\ndata: \n\n');
    if (rpcMethod !== 'initialize') return { status: 202 };
    return { json: { jsonrpc: '2.0', id, result: { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: implementation } } };
  });
  const client = await connectNotesClient(t, await startNotesGateway(t, upstream.url));
  assert.deepEqual((await client.listTools()).tools, tools.slice(0, 1));
});

test('the HTTP+SSE transport stays on the gateway, and shows a parked call', async (t) => {
  let transport;
  const upstream = await startUpstream(t, async (call, res) => {
    if (call.method === 'GET') await createNotesServer().connect((transport = new SSEServerTransport('/messages', res)));
    else await transport.handlePostMessage(res.req, res, JSON.parse(call.text));
  });
  const gateway = await startNotesGateway(t, upstream.url);
  const client = new Client(implementation);
  const requestInit = { headers: { Authorization: `Bearer ${gateway.keys.agent}` } };
  await client.connect(new SSEClientTransport(new URL(`${gateway.agentsUrl}/notes/sse`), { requestInit }));
  assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name), ['read_note', 'delete_note']);
  assert.equal((await client.callTool(buildCall('read_note', 'a'))).content[0].text, 'a');
  await assert.rejects(client.callTool(buildCall('delete_note', 'b')), /approval_pending/);
  await client.close();

  for (const [endpoint, expected] of [
    [`${upstream.url}/messages?id=1`, `${gateway.agentsUrl}/notes/messages?id=1`],
    ['https://other.test/messages?id=1', `${gateway.agentsUrl}/notes/messages?id=1`],
    ['messages?next=//a', 'messages?next=//a'],
  ]) {
    upstream.handler = () => ({ headers: { 'content-type': 'text/event-stream' }, body: `data: ${endpoint}\r\nevent: endpoint\r\n\r\n` });
    assert.equal((await gateway.sendCall('GET', '/notes/sse')).text, `event: endpoint\ndata: ${expected}\n\n`);
  }
});

test('a client with no token discovers the issuer from the protected resource metadata', async (t) => {
  const client = { client_id: 'notes-agent', client_secret: gatewayClient.id, grant_types: ['client_credentials'], response_types: [], redirect_uris: [] };
  const provider = await startProvider(t, { clients: [client] });
  const gateway = await startNotesGateway(t, (await serveStreamableHttp(t, createNotesServer())).url);
  const getMetadata = (suffix) => gateway.sendCall('GET', `/.well-known/oauth-protected-resource${suffix}`, { key: null });
  assert.equal((await getMetadata('/notes')).headers['www-authenticate'], 'Bearer realm="holdpoint"');

  const configureAudience = (audience) => {
    gateway.writeConfig({ jwt: [{ issuer: provider.issuer, agent_audience: audience }] });
    return gateway.reload();
  };
  await configureAudience('holdpoint');
  assert.partialDeepStrictEqual((await getMetadata('/notes')).json, { resource: `${gateway.agentsUrl}/notes`, authorization_servers: [provider.issuer] });

  await configureAudience(`${gateway.agentsUrl}/`);
  const authProvider = new ClientCredentialsProvider({ clientId: client.client_id, clientSecret: client.client_secret, expectedIssuer: provider.issuer });
  const agent = new Client(implementation);
  await agent.connect(new StreamableHTTPClientTransport(new URL(`${gateway.agentsUrl}/notes`), { authProvider }));
  t.after(() => agent.close());
  assert.equal((await agent.callTool(buildCall('read_note', 'a'))).content[0].text, 'a');
  assert.equal(provider.grants[0].resource, `${gateway.agentsUrl}/`);
});

test("the manual's recipe puts a stdio server behind the gateway", async (t) => {
  const manual = fs.readFileSync(path.join(repositoryRoot, 'docs/mcp.md'), 'utf8');
  const port = await reservePort();
  const bridgeCommand = manual.match(/^SUPERGATEWAY_API_KEY=.*\\\n.*/m)[0];
  const command = bridgeCommand.replace('npx supergateway', 'exec node_modules/.bin/supergateway').replace('3000', port);
  const bridge = startProcess(t, 'bash', ['-c', command], { cwd: copyExample('mcp'), env: { NOTES_TOKEN } });
  const url = `http://127.0.0.1:${port}/mcp`;
  assert.equal((await waitUntil(() => fetch(url, { method: 'POST' }).catch(() => null), 'the bridge to start')).status, 401);

  const gateway = await startNotesGateway(t, url);
  const client = await connectNotesClient(t, gateway);
  const callTool = async (name) => (await client.callTool(buildCall(name, 'ideas'))).content[0].text;
  assert.match(await callTool('delete_note'), /^approval_pending: /);
  assert.equal(await callTool('read_note'), 'The text of ideas');
  await approvePending(gateway);
  assert.equal(await callTool('delete_note'), 'Deleted');
  assert.equal(await callTool('read_note'), 'No such note');
  await client.transport.terminateSession();
  await bridge.stop('SIGTERM');
});
