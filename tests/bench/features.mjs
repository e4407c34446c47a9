// Measures each feature over HTTP at a typical input size and at ten times that size. Cells are the gateway's CPU
// time per call unless the row says otherwise. A ratio above 10 means superlinear cost.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { gzipSync } from 'node:zlib';

import { createTempDirectory } from '../e2e/support/index.mjs';
import {
  formatComparison,
  generateArray,
  measureCpuPerOperation,
  measureMedians,
  measureMilliseconds,
  runLoadGenerator,
  runWrk,
} from './measure.mjs';
import { GATED_OPTIONS, SECRET, signToken, startApi, startHoldpoint, writePostScript } from './servers.mjs';

const SECONDS = 0.25;
const JSON_TYPE = { 'Content-Type': 'application/json' };
const FORM_TYPE = { 'Content-Type': 'application/x-www-form-urlencoded' };
const MULTIPART_TYPE = { 'Content-Type': 'multipart/form-data; boundary=edge' };
const AWS_OPTIONS = {
  auth: 'aws_sigv4',
  token_env: undefined,
  aws: { service: 'execute-api', region: 'us-east-1', access_key_id_env: 'SECRET', secret_access_key_env: 'SECRET' },
};
const buildLineItems = (count) =>
  generateArray(count, (i) => ({ sku: `sku_${i}`, name: 'Desk lamp, "tall"', price: 100 + (i % 800), tags: ['a', 'b'] }));
const buildOrderJson = (count) => JSON.stringify({ amount: 500, currency: 'usd', items: buildLineItems(count) });
const buildGate = (operation) => ({ approval: { required_for: { operations: [operation] }, approvers: ['requester'] } });
const buildThresholdGate = (field) => buildGate({ path: '/orders', when: [{ field, gt: 1000 }] });
const createWideObjectBuilder = (name) => (count) =>
  JSON.stringify({ ...Object.fromEntries(generateArray(count, (i) => [`${name}${(i * 7919) % count}`, i])), amount: 500 });
const buildForm = (count) => `amount=500&${generateArray(count, (i) => `items[${i}][name]=Desk%20lamp`).join('&')}`;

/** `prepare(scope, size)` returns the measurement function for that size. */
const compareSizes = (baseSize, unit, prepare) => async (scope) => {
  const measurements = [await prepare(scope, baseSize), await prepare(scope, baseSize * 10)];
  return formatComparison(await measureMedians(measurements, 3), unit);
};

function createCpuMeasurement(gateway, target, { headers, ...options } = {}) {
  const requestHeaders = { Authorization: `Bearer ${gateway.keys.agent}`, ...headers };
  return () =>
    measureCpuPerOperation(gateway.pid, () =>
      runWrk(`${gateway.url}/shop${target}`, { headers: requestHeaders, connections: 16, seconds: SECONDS, ...options }),
    );
}

const benchmarkPost = (baseSize, shop, buildBody, headers = JSON_TYPE) =>
  compareSizes(baseSize, 'µs', async (scope, size) =>
    createCpuMeasurement(await startHoldpoint(scope, await startApi(scope), { shop }), '/orders', {
      script: writePostScript(buildBody(size), headers),
    }),
  );

const benchmarkGet = (baseSize, buildFiles, headers) =>
  compareSizes(baseSize, 'µs', async (scope, size) =>
    createCpuMeasurement(await startHoldpoint(scope, await startApi(scope, { files: buildFiles(size) })), '/files/response', { headers }),
  );

const benchmarkApproval = (baseSize, buildBody, headers, shop) =>
  compareSizes(baseSize, 'ms', async (scope, size) => {
    const gateway = await startHoldpoint(scope, await startApi(scope), { shop: { ...GATED_OPTIONS.shop, ...shop } });
    const request = { body: buildBody(size), headers };
    return () =>
      measureCpuPerOperation(gateway.pid, async () => {
        const target = `/shop/orders/${randomBytes(8).toString('hex')}`;
        await gateway.approve(await gateway.parkCall('POST', target, request));
        assert.equal((await gateway.sendCall('POST', target, { ...request, headers: { ...headers, prefer: 'wait=30' } })).status, 200);
        return 1000;
      });
  });

const benchmarkRevision = (baseSize) =>
  compareSizes(baseSize, 'ms', async (scope, size) => {
    const gateway = await startHoldpoint(scope, await startApi(scope), GATED_OPTIONS);
    const body = buildOrderJson(size);
    const revision = { body: body.replace('"amount":500', '"amount":150'), headers: { ...JSON_TYPE, prefer: 'wait=30' } };
    const cycleCount = size > 1000 ? 1 : 100;
    return () =>
      measureCpuPerOperation(gateway.pid, async () => {
        for (let i = 0; i < cycleCount; i++) {
          const target = `/shop/orders/${randomBytes(8).toString('hex')}`;
          const id = await gateway.parkCall('POST', target, { body, headers: JSON_TYPE });
          await gateway.decide(id, 'request_changes', undefined, { changes: { 'body.amount': 150 } });
          assert.equal((await gateway.sendCall('POST', target, revision)).status, 200);
        }
        return 1000 * cycleCount;
      });
  });

const buildMultipart = (count) =>
  `--edge\r\nContent-Disposition: form-data; name="amount"\r\n\r\n500\r\n${generateArray(count, (i) => `--edge\r\nContent-Disposition: form-data; name="f${i}"; filename="f.txt"\r\n\r\n${'text '.repeat(200)}\r\n`).join('')}--edge--\r\n`;

async function prepareValueList(scope, count) {
  const when = [{ field: 'body.items[*].sku', in: buildLineItems(count).map(({ sku }) => sku) }];
  const gateway = await startHoldpoint(scope, await startApi(scope), { shop: { allowed_operations: [{ path: '/orders', when }] } });
  return createCpuMeasurement(gateway, '/orders', { script: writePostScript(buildOrderJson(count), JSON_TYPE) });
}

// nginx serves no file to a POST, so this upstream is Node's.
async function prepareToolsList(scope, count) {
  const tools = generateArray(count, (i) => ({
    name: `tool${i}`,
    description: 'Does a thing. '.repeat(10),
    inputSchema: { type: 'object' },
  }));
  const responseBody = JSON.stringify({ jsonrpc: '2.0', id: 1, result: { tools } });
  const server = http.createServer((request, response) =>
    request.resume().on('end', () => response.writeHead(200, JSON_TYPE).end(responseBody)),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  scope.after(() => server.close());
  const shop = { protocol: 'mcp', allowed_operations: generateArray(count / 2, (i) => ({ tool: `tool${2 * i}` })) };
  const gateway = await startHoldpoint(scope, server.address(), { shop });
  return createCpuMeasurement(gateway, '/mcp', { script: writePostScript('{"jsonrpc":"2.0","id":1,"method":"tools/list"}', JSON_TYPE) });
}

// The response must contain the upstream's own URL, which is known only once it listens.
async function prepareUrlRewriting(scope, count) {
  const server = http.createServer((request, response) => response.writeHead(200, JSON_TYPE).end(responseBody));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  scope.after(() => server.close());
  const items = buildLineItems(count).map((item) => ({ ...item, url: `http://127.0.0.1:${server.address().port}/items/${item.sku}` }));
  const responseBody = Buffer.from(JSON.stringify({ items }));
  const gateway = await startHoldpoint(scope, server.address(), { shop: { rewrite_urls: true } });
  assert.equal((await gateway.sendCall('GET', '/shop/items')).json.items[0].url, `${gateway.url}/shop/items/sku_0`);
  return createCpuMeasurement(gateway, '/items');
}

async function prepareDistinctTokens(scope, count) {
  const directory = createTempDirectory();
  fs.writeFileSync(path.join(directory, 'tokens'), generateArray(count, (i) => signToken(`user${i}`)).join('\n'));
  const script = path.join(directory, 'tokens.lua');
  fs.writeFileSync(
    script,
    `local calls, at = {}, 0
    init = function() for token in io.lines("${directory}/tokens") do
      calls[#calls + 1] = wrk.format(nil, nil, {Authorization = "Bearer " .. token}) end end
    request = function() at = at % #calls + 1 return calls[at] end`,
  );
  return createCpuMeasurement(await startHoldpoint(scope, await startApi(scope)), '/orders', { script });
}

async function prepareReload(scope, count) {
  const shop = { allowed_operations: generateArray(count, (i) => ({ path: `/things${i}/{id}`, methods: ['GET'] })) };
  const gateway = await startHoldpoint(scope, await startApi(scope), { shop });
  return () => measureCpuPerOperation(gateway.pid, async () => (assert.match(await gateway.reload(), /reloaded/), 1000));
}

async function startWithParkedCalls(scope, count) {
  const gateway = await startHoldpoint(scope, await startApi(scope), GATED_OPTIONS);
  await runLoadGenerator('park', `${gateway.url}/shop/refunds`, gateway.keys.agent, count);
  return gateway;
}

export default {
  columns: ['Usual', 'Ten times', 'Ratio'],
  rows: {
    'JSON body that no rule reads, 10 items': benchmarkPost(10, {}, buildOrderJson),
    'Condition on every item of a JSON body, 10 items': benchmarkPost(10, buildThresholdGate('body.items[*].price'), buildOrderJson),
    'Condition on every item of a JSON body, 1,000 items': benchmarkPost(1000, buildThresholdGate('body.items[*].price'), buildOrderJson),
    'Condition on an object of 1,000 Cyrillic keys': benchmarkPost(
      1000,
      buildThresholdGate('body.amount'),
      createWideObjectBuilder('поле'),
    ),
    'Condition on a gzipped body, 100 items': benchmarkPost(
      100,
      buildThresholdGate('body.amount'),
      (size) => gzipSync(buildOrderJson(size)),
      { ...JSON_TYPE, 'Content-Encoding': 'gzip' },
    ),
    'Condition on a form, 20 fields': benchmarkPost(20, buildThresholdGate('body.amount'), buildForm, FORM_TYPE),
    'Condition on a multipart body, 10 parts of 1 KB': benchmarkPost(10, buildThresholdGate('body.amount'), buildMultipart, MULTIPART_TYPE),
    'A list of 100 allowed values, and as many items': compareSizes(100, 'µs', prepareValueList),
    'Streamed multipart upload, 10 parts of 1 KB': benchmarkPost(10, {}, buildMultipart, MULTIPART_TYPE),
    'GraphQL, 10 aliased fields with a fragment': benchmarkPost(
      10,
      { protocol: 'graphql', allowed_methods: ['POST'], ...buildGate({ graphql: { type: 'mutation' } }) },
      (size) =>
        JSON.stringify({
          query: `query Q { ${generateArray(size, (i) => `o${i}: order(id: ${i}) { ...F }`).join(' ')} } fragment F on Order { id total }`,
        }),
    ),
    'MCP tools/call, 10 items': benchmarkPost(
      10,
      { protocol: 'mcp', allowed_methods: ['POST'], ...buildGate({ tool: 'refund' }) },
      (size) =>
        JSON.stringify({
          jsonrpc: '2.0',
          id: 1,
          method: 'tools/call',
          params: { name: 'quote', arguments: { items: buildLineItems(size) } },
        }),
    ),
    'MCP tools/list, half of 100 tools allowed': compareSizes(100, 'µs', prepareToolsList),
    'AWS signature, JSON body of 100 items': benchmarkPost(100, AWS_OPTIONS, buildOrderJson),
    '`rewrite_urls`, 20 items with a URL each': compareSizes(20, 'µs', prepareUrlRewriting),
    '`rewrite_urls`, 1,000 items with a URL each': compareSizes(1000, 'µs', prepareUrlRewriting),
    'Masking a JSON response, 1,000 items': benchmarkGet(1000, (size) => ({ response: buildOrderJson(size) })),
    'A gzipped response of 1,000 items whose ETag was checked before': benchmarkGet(1000, (size) => ({ response: '', 'response.gz': gzipSync(buildOrderJson(size)) }), {
      'Accept-Encoding': 'gzip',
    }),
    'Masking a response with 1,000 echoes of the secret': benchmarkGet(1000, (size) => ({ response: `bad key ${SECRET}\n`.repeat(size) })),
    'Masking 100 KB of escapes': benchmarkGet(10_000, (size) => ({ response: '%73\\u006b_'.repeat(size) })),
    'Masking 100 KB of encoded URLs': benchmarkGet(1500, (size) => ({
      response: 'https:\\/\\/a.test\\/?next=https%3A%2F%2Fb.test%2Fcaf%C3%A9 \\u00e9t\\u00e9'.repeat(size),
    })),
    'Whole cycle with a JSON body of 0.8 MiB': benchmarkApproval(11_500, buildOrderJson, JSON_TYPE),
    'Whole cycle with that body and 10 `redact` names': benchmarkApproval(11_500, buildOrderJson, JSON_TYPE, {
      redact: ['sku', ...generateArray(9, (i) => `secret_${i}`)],
    }),
    'Whole cycle with one object of 50,000 keys': benchmarkApproval(50_000, createWideObjectBuilder('key'), JSON_TYPE),
    'Whole cycle with a form of 5,000 fields': benchmarkApproval(5000, buildForm, FORM_TYPE),
    'Whole cycle with a gzipped JSON body of 0.8 MiB': benchmarkApproval(11_500, (size) => gzipSync(buildOrderJson(size)), {
      ...JSON_TYPE,
      'Content-Encoding': 'gzip',
    }),
    'Whole cycle with a binary body of 0.8 MiB': benchmarkApproval(838_860, randomBytes, { 'Content-Type': 'application/pdf' }),
    'Requested changes and the revision, 10 items': benchmarkRevision(10),
    'Requested changes and the revision, 0.8 MiB': benchmarkRevision(11_500),
    '1,000 distinct tokens in turn': compareSizes(1000, 'µs', prepareDistinctTokens),
    'A new connection for each call, 16 at once': compareSizes(16, 'µs', async (scope, connections) =>
      createCpuMeasurement(await startHoldpoint(scope, await startApi(scope)), '/orders', {
        connections,
        headers: { Connection: 'close' },
      }),
    ),
    'Reload of a policy with 1,000 entries': compareSizes(1000, 'ms', prepareReload),
    'The inbox’s queue, 20 calls': compareSizes(20, 'µs', async (scope, count) => {
      const gateway = await startWithParkedCalls(scope, count);
      const headers = { Authorization: `Bearer ${gateway.keys.alice}` };
      const url = `${gateway.approversUrl}/approvals?status=pending,unknown&content=false&limit=200`;
      return () => measureCpuPerOperation(gateway.pid, () => runWrk(url, { headers, connections: 4, seconds: SECONDS }));
    }),
    '`approvals list`, 20 calls, elapsed': compareSizes(20, 'ms', async (scope, count) => {
      const gateway = await startWithParkedCalls(scope, count);
      const runList = () => gateway.runCli(['approvals', 'list', '--limit', `${count}`], { key: gateway.keys.alice });
      return () => measureMilliseconds(async () => assert.equal((await runList()).code, 0));
    }),
  },
};
