// A parked call that its requester decides is offered as a URL elicitation.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import { test } from 'node:test';

import * as client2026 from '@modelcontextprotocol/client';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { UrlElicitationRequiredError } from '@modelcontextprotocol/sdk/types.js';
import * as server2026 from '@modelcontextprotocol/server';
import { z } from 'zod';

import { startGateway, startUpstream, waitUntil } from './support/index.mjs';

const implementation = { name: 'notes', version: '1' };
const urlCapabilities = { elicitation: { url: {} } };

function registerTools(server) {
  for (const name of ['delete_note', 'publish_note']) {
    server.registerTool(name, { inputSchema: z.object({ title: z.string() }) }, ({ title }) => ({ content: [{ type: 'text', text: title }] }));
  }
  return server;
}

async function startNotesGateway(t, upstream, holdSeconds) {
  const buildRule = (tool, approver) => ({ required_for: { operations: [{ tool }] }, approvers: [approver] });
  const approval = [buildRule('delete_note', 'requester'), buildRule('publish_note', 'role:ops')];
  const notes = { base_url: upstream.url, auth: 'none', protocol: 'mcp', allowed_methods: ['*'], approval };
  const gateway = await startGateway(t, { policy: { apis: { notes } }, config: { hold_s: holdSeconds } });
  const requestInit = { headers: { Authorization: `Bearer ${gateway.keys.agent}` } };
  return { gateway, transportArguments: [new URL(`${gateway.agentsUrl}/notes`), { requestInit }] };
}

const callTool = async (client, name, title) => (await client.callTool({ name, arguments: { title } })).content[0].text;
const getToolCalls = (upstream) => upstream.calls.filter((call) => call.text.includes('tools/call'));

async function start2026(t, holdSeconds) {
  const handler = server2026.createMcpHandler(() => registerTools(new server2026.McpServer(implementation)), { legacy: 'reject' });
  const upstream = await startUpstream(t, async ({ method, url, headers, text }, res) => {
    const response = await handler.fetch(new Request(upstream.url + url, { method, headers, body: text }));
    Readable.from(response.body ?? []).pipe(res.writeHead(response.status, [...response.headers].flat()));
  });
  const { gateway, transportArguments } = await startNotesGateway(t, upstream, holdSeconds);
  const client = new client2026.Client(implementation, { capabilities: urlCapabilities, versionNegotiation: { mode: { pin: '2026-07-28' } } });
  const elicitedUrls = [];
  client.setRequestHandler('elicitation/create', ({ params }) => (elicitedUrls.push(params.url), { action: 'accept' }));
  await client.connect(new client2026.StreamableHTTPClientTransport(...transportArguments));
  t.after(() => client.close());
  return { upstream, gateway, client, elicitedUrls };
}

test('2026: the link comes before the hold, and the same callTool returns the approved result', async (t) => {
  const { upstream, gateway, client, elicitedUrls } = await start2026(t, 50);
  const result = callTool(client, 'delete_note', 'a');
  const url = await waitUntil(() => elicitedUrls[0]);
  const { approval_id: id } = await gateway.waitForPending();
  assert.equal(url, `${gateway.approversUrl}/#/approvals/${id}`);
  await gateway.approve(id);
  assert.equal(await result, 'a');
  assert.deepEqual([elicitedUrls.length, getToolCalls(upstream).length, (await gateway.listApprovals()).length], [1, 1, 1]);
  assert.doesNotMatch(getToolCalls(upstream)[0].text, /requestState|inputResponses/);
});

test('2026: accepting the link approves nothing, and a call that others decide has no link', async (t) => {
  const { upstream, client, elicitedUrls } = await start2026(t, 0);
  for (const name of ['delete_note', 'delete_note', 'publish_note']) assert.match(await callTool(client, name, 'a'), /^approval_pending: /);
  assert.deepEqual([elicitedUrls.length, getToolCalls(upstream).length], [1, 0]);
});

for (const capabilities of [urlCapabilities, { elicitation: { form: {} } }]) {
  test(`2025: a session with ${JSON.stringify(capabilities)}`, async (t) => {
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
    await registerTools(new McpServer(implementation)).connect(transport);
    const upstream = await startUpstream(t, async ({ text }, res) => void (await transport.handleRequest(res.req, res, text ? JSON.parse(text) : undefined)));
    const { gateway, transportArguments } = await startNotesGateway(t, upstream, 0);
    const client = new Client(implementation, { capabilities });
    await client.connect(new StreamableHTTPClientTransport(...transportArguments));
    t.after(() => client.close());

    if (capabilities === urlCapabilities) {
      const error = await callTool(client, 'delete_note', 'a').catch((thrown) => thrown);
      assert.ok(error instanceof UrlElicitationRequiredError, error);
      const { approval_id: id } = await gateway.waitForPending();
      assert.partialDeepStrictEqual(error.elicitations, [{ mode: 'url', elicitationId: id, url: `${gateway.approversUrl}/#/approvals/${id}` }]);
    }
    assert.match(await callTool(client, 'delete_note', 'a'), /^approval_pending: /);
    const { approval_id: id } = await gateway.waitForPending();
    await gateway.approve(id);
    await gateway.waitForStatus(id, 'sent');
    assert.equal(await callTool(client, 'delete_note', 'a'), 'a');
    assert.equal(getToolCalls(upstream).length, 1);
  });
}
