// Gated MCP calls whose client, session or stream ends early, with the official SDKs on both sides.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import * as client2026 from '@modelcontextprotocol/client';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { InMemoryEventStore } from '@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import * as server2026 from '@modelcontextprotocol/server';
import { z } from 'zod';

import { startGateway, startUpstream, waitUntil } from './support/index.mjs';
import { startPostgres } from './support/postgres.mjs';

const policy = {
  apis: {
    files: {
      base_url_env: 'URL',
      auth: 'none',
      protocol: 'mcp',
      allowed_methods: ['GET', 'POST', 'DELETE'],
      allowed_operations: [{ tool: 'edit_file' }, { tool: 'read_file' }, { rpc_method: 'tasks/result' }],
      approval: { required_for: { operations: [{ tool: 'edit_file' }] }, approvers: ['requester'] },
    },
  },
};
const EDITED = { content: [{ type: 'text', text: 'edited' }] };
const inputSchema = z.object({ path: z.string() });
const editFile = (client, options) => client.callTool({ name: 'edit_file', arguments: { path: 'a' } }, ...client.wrapOptions(options));
const getApprovalId = (result) => result._meta.holdpoint.approval.approval_id;

async function startFilesGateway(t, upstream, { config, env } = {}) {
  return startGateway(t, { policy, config, env: { ...env, URL: `${upstream.url}/mcp` } });
}

/** A server with sessions. `beforeResult(extra)` runs inside each tool. */
async function start2025(t, { beforeResult, endedStatus = 404, isResumable, ...settings } = {}) {
  const fixture = { runCount: 0, sessions: new Map() };
  const eventStore = isResumable ? new InMemoryEventStore() : undefined;
  const createSession = async () => {
    const server = new McpServer({ name: 'files', version: '1' });
    for (const name of ['edit_file', 'read_file']) {
      server.registerTool(name, { inputSchema }, async (_, extra) => {
        fixture.runCount++;
        await beforeResult?.(extra);
        return EDITED;
      });
    }
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => fixture.sessions.set(id, transport),
      onsessionclosed: (id) => fixture.sessions.delete(id),
      eventStore,
      retryInterval: 100,
    });
    await server.connect(transport);
    return transport;
  };
  fixture.upstream = await startUpstream(t, async ({ headers, text }, res) => {
    const id = headers['mcp-session-id'];
    const transport = id ? fixture.sessions.get(id) : await createSession();
    if (!transport) return { status: endedStatus, json: { jsonrpc: '2.0', id: null, error: { code: -32000, message: 'No such session' } } };
    await transport.handleRequest(res.req, res, text ? JSON.parse(text) : undefined);
  });
  fixture.gateway = await startFilesGateway(t, fixture.upstream, settings);
  fixture.connectClient = async (key = fixture.gateway.keys.agent) => {
    const client = new Client({ name: 'agent', version: '1' });
    const requestInit = { headers: { Authorization: `Bearer ${key}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL(`${fixture.gateway.agentsUrl}/files`), { requestInit }));
    t.after(() => client.close());
    return Object.assign(client, { wrapOptions: (options) => [undefined, options] });
  };
  return fixture;
}

/** A server without sessions. With `needsInput`, the tool asks for a confirmation before it runs. */
async function start2026(t, { needsInput, ...settings } = {}) {
  const fixture = { runCount: 0, promptCount: 0 };
  const createServer = () => {
    const server = new server2026.McpServer({ name: 'files', version: '1' });
    server.registerTool('edit_file', { inputSchema }, (_, context) => {
      if (needsInput && !server2026.acceptedContent(context.mcpReq.inputResponses, 'confirm')) {
        const confirm = server2026.inputRequired.elicit({ message: 'Overwrite?', requestedSchema: z.object({ ok: z.boolean() }) });
        return server2026.inputRequired({ inputRequests: { confirm }, requestState: randomUUID() });
      }
      fixture.runCount++;
      return EDITED;
    });
    return server;
  };
  const handler = server2026.createMcpHandler(createServer, { legacy: 'reject' });
  const upstream = await startUpstream(t, async ({ method, url, headers, text }, res) => {
    const response = await handler.fetch(new Request(upstream.url + url, { method, headers, body: text }));
    Readable.from(response.body ?? []).pipe(res.writeHead(response.status, [...response.headers].flat()));
  });
  fixture.gateway = await startFilesGateway(t, upstream, settings);
  fixture.connectClient = async () => {
    const options = { versionNegotiation: { mode: { pin: '2026-07-28' } }, capabilities: { elicitation: { form: {} } } };
    const client = new client2026.Client({ name: 'agent', version: '1' }, options);
    client.setRequestHandler('elicitation/create', () => {
      fixture.promptCount++;
      return { action: 'accept', content: { ok: true } };
    });
    const requestInit = { headers: { Authorization: `Bearer ${fixture.gateway.keys.agent}` } };
    await client.connect(new client2026.StreamableHTTPClientTransport(new URL(`${fixture.gateway.agentsUrl}/files`), { requestInit }));
    t.after(() => client.close());
    return Object.assign(client, { wrapOptions: (requestOptions) => [requestOptions] });
  };
  return fixture;
}

async function approveAndWait(gateway, id) {
  await gateway.approve(id);
  return gateway.waitForStatus(id, 'sent');
}

test('a stored result is kept when another agent ends its session', async (t) => {
  const fixture = await start2025(t);
  const client = await fixture.connectClient();
  await approveAndWait(fixture.gateway, getApprovalId(await editFile(client)));
  await (await fixture.connectClient(fixture.gateway.keys.otherAgent)).transport.terminateSession();
  assert.deepEqual([(await editFile(client)).content, fixture.runCount], [EDITED.content, 1]);
});

for (const [revision, startServer] of Object.entries({ 2025: start2025, 2026: start2026 })) {
  test(`MCP ${revision}: aborting a held call withdraws it, and the next call is a new approval`, async (t) => {
    const fixture = await startServer(t, { config: { hold_s: 30 } });
    const client = await fixture.connectClient();
    const controller = new AbortController();
    const aborted = editFile(client, { signal: controller.signal });
    const { approval_id: id } = await fixture.gateway.waitForPending();
    controller.abort();
    await assert.rejects(aborted);
    await fixture.gateway.waitForStatus(id, 'withdrawn');

    const repeated = editFile(client);
    await fixture.gateway.approve((await fixture.gateway.waitForPending()).approval_id);
    assert.deepEqual([(await repeated).content, fixture.runCount], [EDITED.content, 1]);
  });

  test(`MCP ${revision}: aborting does not withdraw an approval whose id a caller has`, async (t) => {
    const fixture = await startServer(t, { config: { hold_s: 1 } });
    const client = await fixture.connectClient();
    const id = getApprovalId(await editFile(client));
    await assert.rejects(editFile(client, { signal: AbortSignal.timeout(300) }));
    await sleep(300);
    await approveAndWait(fixture.gateway, id);
    assert.deepEqual([(await editFile(client)).content, fixture.runCount], [EDITED.content, 1]);
  });
}

test('the hold of an MCP call is at most 55 s', async (t) => {
  const { gateway } = await start2025(t);
  const json = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'edit_file' } };
  const held = gateway.sendCall('POST', '/files', { json, headers: { prefer: 'wait=120' } });
  await gateway.waitForPending();
  await gateway.stop();
  assert.equal((await held).headers['preference-applied'], 'wait=55');
});

for (const endedStatus of [404, 400]) {
  test(`a call whose session ended with ${endedStatus} stays approved, and goes in the next session`, async (t) => {
    const fixture = await start2025(t, { endedStatus });
    const first = await fixture.connectClient();
    const id = getApprovalId(await editFile(first));
    await first.transport.terminateSession();
    await fixture.gateway.approve(id);
    const { status } = await waitUntil(async () => {
      const approval = await fixture.gateway.getApproval(id);
      return /session/.test(approval.problem) && approval;
    });
    assert.deepEqual([status, fixture.runCount], ['approved', 0]);

    fixture.gateway.writeConfig({ hold_s: 30 });
    await fixture.gateway.reload();
    assert.deepEqual([(await editFile(await fixture.connectClient())).content, fixture.runCount], [EDITED.content, 1]);
    assert.equal((await fixture.gateway.listApprovals()).length, 1);
  });
}

test('after input_required, repeating the call reaches its continuation, and the tool runs once', async (t) => {
  const fixture = await start2026(t, { needsInput: true });
  const client = await fixture.connectClient();
  await approveAndWait(fixture.gateway, getApprovalId(await editFile(client)));
  const id = getApprovalId(await editFile(client));
  assert.equal(getApprovalId(await editFile(client)), id);
  assert.equal(fixture.runCount, 0);
  const approval = await approveAndWait(fixture.gateway, id);
  assert.deepEqual(approval.body.params.inputResponses.confirm.content, { ok: true });
  assert.deepEqual((await editFile(client)).content, EDITED.content);
  assert.deepEqual([fixture.runCount, fixture.promptCount, (await fixture.gateway.listApprovals()).length], [1, 1, 2]);
});

test('the result is collected when the server closes the stream to be resumed', async (t) => {
  const beforeResult = (extra) => sleep(400, extra.closeSSEStream());
  const fixture = await start2025(t, { isResumable: true, beforeResult });
  const client = await fixture.connectClient();
  await approveAndWait(fixture.gateway, getApprovalId(await editFile(client)));
  assert.deepEqual([(await editFile(client)).content, fixture.runCount], [EDITED.content, 1]);
  assert.deepEqual((await client.callTool({ name: 'read_file', arguments: { path: 'a' } })).content, EDITED.content);
});

test('a stream that ends without a result and cannot be resumed is reported as such', async (t) => {
  const upstream = await startUpstream(t, () => ({ headers: { 'content-type': 'text/event-stream' }, body: ': closing\n\n' }));
  const gateway = await startFilesGateway(t, upstream);
  const json = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'edit_file' } };
  const approval = await approveAndWait(gateway, await gateway.parkCall('POST', '/files', { json }));
  assert.match(approval.problem, /ended before the result/);
  assert.equal((await gateway.sendCall('POST', '/files', { json })).code, 'reply_unavailable');
});

test("a caller cannot use another's session, task or event id, also after a restart", async (t) => {
  const upstream = await startUpstream(t, () => ({
    headers: { 'content-type': 'text/event-stream', 'mcp-session-id': 's1' },
    body: 'id: e1\r\ndata: {"jsonrpc":"2.0","id":1,"result":{"task":{"taskId":"t1"}}}\r\n\r\n',
  }));
  const gateway = await startFilesGateway(t, upstream);
  const makeRequest = (method, params) => ({ jsonrpc: '2.0', id: 1, method, params });
  const created = await gateway.sendCall('POST', '/files', { json: makeRequest('tools/call', { name: 'read_file', task: {} }) });
  const eventId = created.text.match(/^id: (.*)/m)[1];
  await gateway.stop();
  await gateway.start();
  upstream.handler = () => ({ json: {} });
  for (const [method, options] of [
    ['DELETE', { headers: { 'mcp-session-id': 's1' } }],
    ['POST', { json: makeRequest('tasks/result', { taskId: 't1' }) }],
    ['GET', { headers: { 'last-event-id': eventId } }],
  ]) {
    assert.equal((await gateway.sendCall(method, '/files', { ...options, key: gateway.keys.otherAgent })).code, 'policy_denied');
    assert.equal((await gateway.sendCall(method, '/files', options)).code, undefined);
  }
  assert.equal((await gateway.sendCall('GET', '/files', { headers: { 'last-event-id': 'e1' } })).code, 'policy_denied');
  assert.deepEqual([upstream.calls.length, upstream.calls.at(-1).headers['last-event-id']], [4, 'e1']);
});

test('a cancellation withdraws a call that another replica holds', async (t) => {
  const ledger = await (await startPostgres(t)).createLedger();
  const settings = { config: { ...ledger.config, hold_s: 30 }, env: ledger.env };
  const { gateway, upstream } = await start2025(t, settings);
  const replica = await startFilesGateway(t, upstream, settings);
  const headers = { 'mcp-session-id': 's1' };
  const json = { jsonrpc: '2.0', id: 7, method: 'tools/call', params: { name: 'edit_file' } };
  const held = gateway.sendCall('POST', '/files', { headers, json });
  const { approval_id: id } = await gateway.waitForPending();
  await replica.sendCall('POST', '/files', { headers, json: { jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 7 } } });
  await gateway.waitForStatus(id, 'withdrawn');
  assert.equal((await held).status, 202);
});
