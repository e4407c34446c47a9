// Runs the manual's recipes from their own text, against loopback mocks. See Recipe for the conventions.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { test } from 'node:test';

import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import { z } from 'zod';

import { startGitServer } from './support/git.mjs';
import { prepareGateway, startUpstream, waitUntil } from './support/index.mjs';
import { Recipe } from './support/manual.mjs';

test('the coding agent recipe pushes to main once, after approval', async (t) => {
  const gitServer = await startGitServer(t);
  const initialCommit = await gitServer.getRef('main');
  const author = { GIT_AUTHOR_NAME: 'Bot', GIT_COMMITTER_NAME: 'Bot', EMAIL: 'bot@example.com' };
  const recipe = await Recipe.open(t, 'docs/coding-agent.md', { ...author, GITHUB_TOKEN: 'ghp_0123456789', ANTHROPIC_API_KEY: 'sk-ant-0123456789' });
  const upstream = await recipe.mockHosts(['github.com', 'api.github.com'], ({ method, url, headers, body }, response) => {
    const relayResponse = (received) => received.pipe(response.writeHead(received.statusCode, received.headers));
    http.request(gitServer.url + url, { method, headers }, relayResponse).end(body);
  });
  await recipe.runThrough('git push origin main');
  assert.notEqual(await gitServer.getRef('fix-typo'), '');
  assert.equal(await gitServer.getRef('main'), initialCommit);

  await recipe.selectApproval('pending');
  await recipe.runThrough('approvals approve');
  await recipe.selectApproval('sent');
  assert.equal(await gitServer.getRef('main'), await gitServer.getRef('fix-typo'));
  await recipe.finish();
  assert.deepEqual(upstream.calls.filter(({ method }) => method === 'DELETE'), []);
  await recipe.gatewayProcess.waitForOutput(/reloaded/);
});

test('the refunds recipe sends only the corrected refund', async (t) => {
  const recipe = await Recipe.open(t, 'docs/refunds.md', { STRIPE_API_KEY: 'sk_test_0123456789' });
  const charge = { amount: 200_000, amount_refunded: 0, currency: 'usd', billing_details: { name: 'Jenny Rosen' } };
  const upstream = await recipe.mockHosts(['api.stripe.com'], ({ method, text }) => ({
    json: method === 'GET' ? charge : { id: 're_1', amount: Number(new URLSearchParams(text).get('amount')) },
  }));
  await recipe.runThrough('approvals list');
  await recipe.selectApproval('pending');
  await recipe.finish();
  assert.deepEqual(upstream.calls.filter(({ method }) => method === 'POST').map(({ text }) => text), ['charge=ch_1&amount=100000']);
});

test('the MCP recipe hides unlisted tools and runs a gated tool once', async (t) => {
  const calledTools = [];
  const handler = createMcpHandler(() => {
    const server = new McpServer({ name: 'notes', version: '1' });
    for (const name of ['read_note', 'delete_note', 'wipe_notes']) {
      server.registerTool(name, { inputSchema: z.object({ title: z.string() }) }, () => {
        calledTools.push(name);
        return { content: [{ type: 'text', text: 'Done' }] };
      });
    }
    return server;
  });
  const upstream = await startUpstream(t, async ({ method, url, headers, text }) => {
    const response = await handler.fetch(new Request(upstream.url + url, { method, headers, body: text || undefined }));
    return { status: response.status, headers: Object.fromEntries(response.headers), body: await response.text() };
  });
  const recipe = await Recipe.open(t, 'docs/mcp.md', { NOTES_URL: `${upstream.url}/mcp`, NOTES_TOKEN: 'notes-0123456789' });
  await recipe.runThrough('.mcp.json');

  const { url, headers } = JSON.parse(fs.readFileSync(path.join(recipe.env.PWD, '.mcp.json'))).mcpServers.notes;
  const client = new Client({ name: 'agent', version: '1' });
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
  t.after(() => client.close());
  const callTool = async (name) => (await client.callTool({ name, arguments: { title: 'ideas' } })).content[0].text;
  assert.deepEqual((await client.listTools()).tools.map(({ name }) => name), ['read_note', 'delete_note']);
  assert.equal(await callTool('read_note'), 'Done');
  assert.match(await callTool('delete_note'), /^approval_pending/);

  assert.equal((await recipe.selectApproval('pending')).summary, 'Delete the note ideas');
  await recipe.finish();
  await recipe.selectApproval('sent');
  assert.equal(await callTool('delete_note'), 'Done');
  assert.deepEqual(calledTools, ['read_note', 'delete_note']);
});

test('each procedure of the runbook has its documented effect', async (t) => {
  const upstream = await startUpstream(t, ({ method }, response) => (method === 'POST' ? void response.destroy() : { json: {} }));
  const approval = { required_for: { methods: ['POST'] }, approvers: ['requester'] };
  const payments = { base_url: upstream.url, auth: 'bearer', token_file: 'payments-key', allowed_methods: ['GET', 'POST'], approval };
  const gateway = await prepareGateway(t, {
    policy: { apis: { payments } },
    config: { admin_roles: ['admin'] },
    keys: { alice: { person: 'alice', roles: ['admin'] } },
    files: { 'payments-key': 'sk_old_0123456789' },
  });
  const recipe = await Recipe.open(t, 'docs/runbook.md', { PERSON_KEY: gateway.keys.alice, NEW_PAYMENTS_KEY: 'sk_new_0123456789' }, gateway);
  await recipe.startGateway('holdpoint serve');
  const waitForCode = (key, code) => waitUntil(async () => (await gateway.sendCall('GET', '/payments/charges', { key })).code === code);

  await gateway.parkCall('POST', '/payments/payouts', { key: gateway.keys.otherAgent });
  await recipe.runThrough('agents freeze');
  await waitForCode(gateway.keys.otherAgent, 'agent_frozen');
  await recipe.runThrough('agents unfreeze');
  assert.equal((await gateway.sendCall('GET', '/payments/charges', { key: gateway.keys.otherAgent })).status, 200);

  const id = await gateway.parkCall('POST', '/payments/refunds');
  await recipe.runThrough('payments-key.new');
  await waitUntil(async () => {
    await gateway.sendCall('GET', '/payments/charges');
    return upstream.calls.at(-1).headers.authorization === 'Bearer sk_new_0123456789';
  });
  recipe.env.OLD_KEY_ID = gateway.config.keys[0].sha256.slice(0, 8);
  const [newKey] = (await recipe.runThrough('keys add')).match(/hp_\w+/);
  await waitForCode(gateway.keys.agent, 'unauthenticated');
  gateway.keys.agent = newKey;

  await gateway.approve(id);
  await recipe.selectApproval('unknown');
  await recipe.runThrough('approvals resolve');
  assert.equal((await gateway.sendCall('POST', '/payments/refunds')).code, 'upstream_failed');
  const secondId = await gateway.parkCall('POST', '/payments/refunds');

  await recipe.runThrough('backup backup.db');
  await gateway.reject(secondId);
  await recipe.gatewayProcess.stop();
  await recipe.runThrough('holdpoint serve');
  const { status, restored } = await gateway.getApproval(secondId);
  assert.deepEqual([status, restored], ['pending', true]);

  await recipe.gatewayProcess.stop();
  await recipe.finish();
  assert.equal(upstream.calls.filter(({ method }) => method === 'POST').length, 1);
});
