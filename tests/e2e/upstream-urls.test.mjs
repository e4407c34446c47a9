// A client that follows a URL from the upstream must stay on the gateway, or it would send its key to the upstream.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';

import Anthropic from '@anthropic-ai/sdk';
import { GoogleGenAI } from '@google/genai';

import { startGateway, startUpstream } from './support/index.mjs';

const upstream = await startUpstream({ after });
const api = { base_url_env: 'ROOT_URL', auth: 'bearer', token_env: 'TOKEN', allowed_methods: ['*'] };
const approval = { required_for: { methods: ['POST'] }, approvers: ['requester'] };
const gateway = await startGateway(
  { after },
  {
    policy: { apis: { plain: api, gated: { ...api, approval }, rewritten: { ...api, base_url_env: 'V1_URL', rewrite_urls: true, approval } } },
    env: { ROOT_URL: upstream.url, V1_URL: `${upstream.url}/v1`, TOKEN: 'upstream-token-0123456789' },
  },
);
const assertKeyNotLeaked = () => assert.doesNotMatch(JSON.stringify(upstream.calls.map((call) => call.headers)), /hp_test_/);

async function completeCall(target, options) {
  const id = await gateway.parkCall('POST', target, options);
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
  return id;
}

test('a URL under the base URL is rewritten in any header but user metadata', async () => {
  const names = ['operation-location', 'azure-asyncoperation', 'x-goog-upload-url', 'x-goog-upload-control-url', 'x-next-page'];
  const unchanged = { 'x-amz-meta-source': `${upstream.url}/a`, 'x-docs': 'https://docs.example/a', 'x-path': '/a' };
  const links = Object.fromEntries(names.map((name) => [name, `${upstream.url}/operations/1?a=b`]));
  upstream.handler = () => ({ headers: { ...links, ...unchanged, 'resource-location': '/things/1' } });
  await completeCall('/gated/jobs');
  for (const name of ['plain', 'gated']) {
    const { headers } = await gateway.sendCall('POST', `/${name}/jobs`);
    for (const header of names) assert.equal(headers[header], `${gateway.agentsUrl}/${name}/operations/1?a=b`);
    assert.equal(headers['resource-location'], `${gateway.agentsUrl}/${name}/things/1`);
    assert.partialDeepStrictEqual({ ...headers }, unchanged);
  }
});

test("Gemini's resumable upload stays on the gateway", async () => {
  upstream.handler = ({ url }) =>
    url.includes('upload_id')
      ? { headers: { 'x-goog-upload-status': 'final' }, json: { file: { name: 'files/1' } } }
      : { headers: { 'x-goog-upload-url': `${upstream.url}/upload/v1beta/files?upload_id=1` }, json: {} };
  const httpOptions = { baseUrl: `${gateway.agentsUrl}/plain`, headers: { 'x-api-key': gateway.keys.agent } };
  const client = new GoogleGenAI({ vertexai: false, apiKey: 'placeholder', httpOptions });
  const file = await client.files.upload({ file: new Blob(['content'], { type: 'text/plain' }) });
  assert.deepEqual([file.name, upstream.calls.at(-1).text, upstream.calls.at(-1).headers.via], ['files/1', 'content', '1.1 holdpoint']);
  assertKeyNotLeaked();
});

test("Anthropic's batch results stay on the gateway without any setting", async () => {
  upstream.handler = ({ url }) =>
    url.endsWith('/results')
      ? { headers: { 'content-type': 'application/x-jsonl' }, body: '{"custom_id":"a"}\n' }
      : { json: { id: 'b1', processing_status: 'ended', results_url: `${upstream.url}/v1/messages/batches/b1/results` } };
  const client = new Anthropic({ baseURL: `${gateway.agentsUrl}/plain`, apiKey: gateway.keys.agent, authToken: null });
  assert.deepEqual(await Array.fromAsync(await client.messages.batches.results('b1')), [{ custom_id: 'a' }]);
  assertKeyNotLeaked();
});

/** Returns a JSON text with `baseUrl` wherever the gateway must rewrite, and with the upstream's URL elsewhere. */
function buildDocument(baseUrl, escapedUrl = baseUrl) {
  const upstreamUrl = `${upstream.url}/v1`;
  const unchanged = [`${upstreamUrl}2/a`, `${upstream.url}0/v1`, `${upstream.url}/other`, `see ${upstreamUrl}`, `<a href="${upstreamUrl}/a">`, 'http', 'a\\'];
  return `{"n": 1.10, "unchanged": ${JSON.stringify(unchanged)},\n "next": "${baseUrl}/items?page=2", "a": ["${baseUrl}", "${escapedUrl}\\/x"]}`;
}
const upstreamDocument = buildDocument(`${upstream.url}/v1`, `${upstream.url}/v1`.replaceAll('/', '\\/'));

test('rewrite_urls rewrites whole JSON strings, however the body is split or compressed', async () => {
  const expected = buildDocument(`${gateway.agentsUrl}/rewritten`);
  for (const chunkSize of [1, 3, 7, 1000]) {
    upstream.handler = async (call, res) => {
      res.writeHead(200, { 'content-type': 'application/json', 'content-length': upstreamDocument.length });
      for (let i = 0; i < upstreamDocument.length; i += chunkSize) await sleep(1, res.write(upstreamDocument.slice(i, i + chunkSize)));
      res.end();
    };
    assert.equal((await gateway.sendCall('GET', '/rewritten/items')).text, expected);
  }
  for (const [contentType, name, expectedText] of [
    ['application/hal+json; charset=utf-8', 'rewritten', expected],
    ['application/x-ndjson', 'rewritten', expected],
    ['text/plain', 'rewritten', upstreamDocument],
    ['application/json', 'plain', upstreamDocument],
  ]) {
    upstream.handler = () => ({ headers: { 'content-type': contentType, 'content-encoding': 'gzip' }, body: gzipSync(upstreamDocument) });
    assert.equal((await gateway.sendCall('GET', `/${name}/items`)).text, expectedText, contentType);
  }
});

test("rewrite_urls applies to an approved call's result, with the caller's address", async () => {
  upstream.handler = () => ({ headers: { 'content-type': 'application/json' }, body: upstreamDocument });
  const id = await completeCall('/rewritten/jobs');
  const repeated = await gateway.sendCall('POST', '/rewritten/jobs', { headers: { host: 'gateway.test' } });
  assert.equal(repeated.text, buildDocument('http://gateway.test/rewritten'));
  const result = await gateway.sendCall('GET', `/_holdpoint/approvals/${id}/result`);
  assert.equal(result.text, buildDocument(`${gateway.agentsUrl}/rewritten`));
});

test('under auth: path, a URL that contains the token is rewritten', async (t) => {
  const token = '123456:path-token-0123456789abcdef';
  const bot = { ...api, auth: 'path', rewrite_urls: true, approval };
  const botGateway = await startGateway(t, { policy: { apis: { bot } }, env: { ROOT_URL: `${upstream.url}/bot{token}/v1`, TOKEN: token } });
  const next = `${upstream.url}/bot${token}/v1/jobs/1`;
  const outside = [`${upstream.url}/bot/v1/a`, `${upstream.url}/botother/v1/a`, `${upstream.url}/bot${token}/v2`, `${upstream.url}/bot`];
  upstream.handler = () => ({ headers: { location: next }, json: { next, outside } });
  const id = await botGateway.parkCall('POST', '/bot/jobs');
  await botGateway.approve(id);
  await botGateway.waitForStatus(id, 'sent');
  const expectedUrl = `${botGateway.agentsUrl}/bot/jobs/1`;
  for (const method of ['GET', 'POST']) {
    const { headers, json } = await botGateway.sendCall(method, '/bot/jobs');
    assert.equal(headers.location, expectedUrl);
    assert.deepEqual(json, { next: expectedUrl, outside: outside.map((url) => url.replace(token, '*'.repeat(token.length))) });
  }
});
