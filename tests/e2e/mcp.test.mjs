import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import { test } from 'node:test';

import * as client2026 from '@modelcontextprotocol/client';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import * as server2026 from '@modelcontextprotocol/server';
import { z } from 'zod';

import { loadExample, testClient } from './clients/contract.mjs';
import { startGateway, startUpstream, waitUntil } from './support/index.mjs';

const { policy, notesClient } = await loadExample('mcp');

function registerNoteTools(server, calledTitles) {
  const schema = z.object({ title: z.string() });
  for (const name of ['read_note', 'delete_note', 'wipe_notes']) {
    server.registerTool(name, { inputSchema: schema, outputSchema: schema }, ({ title }) => {
      calledTitles.push(title);
      return { content: [{ type: 'text', text: title }], structuredContent: { title } };
    });
  }
  return server;
}

async function startNotesGateway(t, handler) {
  const upstream = await startUpstream(t, handler);
  const env = { NOTES_URL: `${upstream.url}/mcp`, NOTES_TOKEN: 'notes-token-0123456789' };
  return { upstream, gateway: await startGateway(t, { policy, env }) };
}

async function startMcp2025(t, options) {
  const calledTitles = [];
  const server = registerNoteTools(new McpServer({ name: 'notes', version: '1' }), calledTitles);
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, ...options });
  await server.connect(transport);
  const { upstream, gateway } = await startNotesGateway(t, async (call, res) => {
    await transport.handleRequest(res.req, res, call.text ? JSON.parse(call.text) : undefined);
  });
  const client = await notesClient(gateway.agentsUrl, gateway.keys.agent);
  t.after(() => client.close());
  return { upstream, gateway, server, client, calledTitles };
}

async function startMcp2026(t) {
  const calledTitles = [];
  const handler = server2026.createMcpHandler(
    () => registerNoteTools(new server2026.McpServer({ name: 'notes', version: '1' }), calledTitles),
    { legacy: 'reject' },
  );
  const { upstream, gateway } = await startNotesGateway(t, async ({ method, url, headers, text }, res) => {
    const response = await handler.fetch(new Request(upstream.url + url, { method, headers, body: text }));
    Readable.from(response.body ?? []).pipe(res.writeHead(response.status, [...response.headers].flat()));
  });
  const versionNegotiation = { mode: { pin: '2026-07-28' } };
  const client = new client2026.Client({ name: 'agent', version: '1' }, { versionNegotiation });
  const requestInit = { headers: { Authorization: `Bearer ${gateway.keys.agent}` } };
  const url = new URL(`${gateway.agentsUrl}/notes`);
  await client.connect(new client2026.StreamableHTTPClientTransport(url, { requestInit }));
  t.after(() => client.close());
  return { upstream, gateway, client, calledTitles };
}

const revisions = {
  '2025, with event streams': startMcp2025,
  '2025, with JSON responses': (t) => startMcp2025(t, { enableJsonResponse: true }),
  2026: startMcp2026,
};

const callTool = (client, name, title) => client.callTool({ name, arguments: { title } });

for (const [revision, startMcp] of Object.entries(revisions)) {
  testClient(
    `MCP ${revision}`,
    async (t) => {
      const { gateway, client, calledTitles } = await startMcp(t);
      // The client validates results against output schemas only after listTools.
      await client.listTools();
      const callToolOrThrow = async (name, title) => {
        const { isError, content } = await callTool(client, name, title);
        if (isError) throw new Error(`tool result: ${content[0].text}`);
        return content[0].text;
      };
      return {
        gateway,
        sendAllowed: () => callToolOrThrow('read_note', 'read'),
        sendGated: (title) => callToolOrThrow('delete_note', title),
        countSent: (title) => calledTitles.filter((calledTitle) => calledTitle === title).length,
      };
    },
    /^tool result: approval_pending: /,
  );

  test(`MCP ${revision}: a tool that is never allowed is unlisted and refused`, async (t) => {
    const { client, calledTitles } = await startMcp(t);
    const { tools } = await client.listTools();
    assert.deepEqual(
      tools.map((tool) => tool.name),
      ['read_note', 'delete_note'],
    );
    const result = await callTool(client, 'wipe_notes', 'all');
    assert.equal(result.isError, true);
    assert.match(result.content[0].text, /^policy_denied: /);
    assert.deepEqual(calledTitles, []);
  });

  test(`MCP ${revision}: an argument with an unpaired surrogate gets a specific error`, async (t) => {
    const { client, calledTitles } = await startMcp(t);
    await assert.rejects(callTool(client, 'read_note', '😀'.slice(0, 1)), /half of a surrogate pair/);
    assert.deepEqual(calledTitles, []);
  });
}

test('a session, its event stream and a client response to the server are forwarded', async (t) => {
  const { upstream, server, client } = await startMcp2025(t);
  await client.ping();

  let notified = false;
  client.setNotificationHandler(ToolListChangedNotificationSchema, () => void (notified = true));
  await waitUntil(() => {
    server.sendToolListChanged();
    return notified;
  }, 'a notification on the GET stream');

  assert.deepEqual(await server.server.ping(), {});
  await client.transport.terminateSession();
  assert.equal(upstream.calls.at(-1).method, 'DELETE');
  assert.deepEqual(new Set(upstream.calls.map((call) => call.url)), new Set(['/mcp']));
});

test('a batch, a call without an id and a header that names another tool are refused', async (t) => {
  const { upstream, gateway } = await startNotesGateway(t);
  const call = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'read_note' } };
  for (const options of [{ json: [call] }, { json: { ...call, id: undefined } }, { json: call, headers: { 'mcp-name': 'delete_note' } }]) {
    assert.equal((await gateway.sendCall('POST', '/notes', options)).code, 'policy_denied');
  }
  assert.equal((await gateway.sendCall('DELETE', '/notes/users/1')).code, 'policy_denied');
  assert.equal(upstream.calls.length, 0);
});
