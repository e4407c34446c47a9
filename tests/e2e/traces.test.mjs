// Exports to a mock collector, which decodes each request with OpenTelemetry's generated protobuf classes.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gunzipSync } from 'node:zlib';

import schema from '@opentelemetry/otlp-proto-exporter-base/build/src/generated/root.js';

import { createCertificates, reservePort, startGateway, startUpstream, waitUntil } from './support/index.mjs';
import { buildShopPolicy } from './support/shop.mjs';

const { ExportTraceServiceRequest } = schema.opentelemetry.proto.collector.trace.v1;
const [INTERNAL, SERVER, CLIENT] = [1, 2, 3];
const [TRACE_ID, PARENT_ID] = ['4c'.repeat(16), '7e'.repeat(8)];
const SHOP_KEY = 'sk_shop_0123456789';
const buildTraceparent = (flags = '01', traceId = TRACE_ID) => ({ traceparent: `00-${traceId}-${PARENT_ID}-${flags}` });

const convertIds = (object, from, to) =>
  JSON.parse(JSON.stringify(object), (key, value) => (key.endsWith('Id') ? Buffer.from(value, from).toString(to) : value));
const toOtlpJson = (message) => convertIds(ExportTraceServiceRequest.toObject(message, { longs: String, bytes: String }), 'base64', 'hex');

/** A collector ignores unknown fields, so the request must also survive a round trip through the schema. */
function decodeExport({ headers, body }) {
  const bytes = headers['content-encoding'] === 'gzip' ? gunzipSync(body) : body;
  if (headers['content-type'] === 'application/json') {
    const request = JSON.parse(bytes);
    assert.deepEqual(toOtlpJson(ExportTraceServiceRequest.fromObject(convertIds(request, 'hex', 'base64'))), request);
    return request;
  }
  assert.equal(headers['content-type'], 'application/x-protobuf');
  const message = ExportTraceServiceRequest.decode(bytes);
  assert.deepEqual(ExportTraceServiceRequest.encode(message).finish(), bytes);
  return toOtlpJson(message);
}

const readAttributes = ({ attributes }) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, value.stringValue ?? Number(value.intValue)]));

async function startTracedShop(t, { env, policy = buildShopPolicy(), handleExport = () => ({ body: '' }), tls, basePath = '' } = {}) {
  const [upstream, collector] = [await startUpstream(t), await startUpstream(t, handleExport, { tls })];
  const otelEnv = { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, OTEL_BSP_SCHEDULE_DELAY: '20', ...env?.(collector.url) };
  const gateway = await startGateway(t, { policy, env: { SHOP_URL: upstream.url + basePath, SHOP_KEY, ...otelEnv } });
  const listSpans = () =>
    collector.calls
      .flatMap((call) => decodeExport(call).resourceSpans[0].scopeSpans[0].spans)
      .map((span) => ({ ...span, attributes: readAttributes(span) }));
  const waitForSpan = (kind) => waitUntil(() => listSpans().find((span) => span.kind === kind), `a span of kind ${kind}`);
  const readSpanCount = async (name) =>
    Number((await gateway.requestApi('GET', '/metrics')).text.match(`\nholdpoint_trace_${name}_spans_total (.+)`)[1]);
  return { gateway, upstream, collector, listSpans, waitForSpan, readSpanCount };
}

for (const [protocol, compression] of [
  ['', ''],
  ['http/json', 'gzip'],
]) {
  test(`an allowed call has a call span and a send span (${protocol || 'default protocol'})`, async (t) => {
    const { gateway, upstream, collector, waitForSpan } = await startTracedShop(t, {
      env: (url) => ({
        OTEL_EXPORTER_OTLP_ENDPOINT: `${url}/otlp/`,
        OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
        OTEL_EXPORTER_OTLP_COMPRESSION: compression,
        OTEL_EXPORTER_OTLP_HEADERS: 'authorization=Basic%20YTpi==, x-team = ops,',
        OTEL_RESOURCE_ATTRIBUTES: 'service.name=overridden,region=K%C3%B6ln',
        OTEL_SERVICE_NAME: 'gateway',
      }),
    });
    const startTime = Date.now();
    const response = await gateway.sendCall('GET', '/shop/orders/7', { headers: { ...buildTraceparent(), tracestate: 'a=b' } });
    const [call, send] = [await waitForSpan(SERVER), await waitForSpan(CLIENT)];

    assert.deepEqual([call.name, call.traceId, call.parentSpanId, call.status], ['GET /shop', TRACE_ID, PARENT_ID, undefined]);
    assert.equal(call.spanId, response.headers['holdpoint-request-id']);
    assert.deepEqual(call.attributes, {
      'http.request.method': 'GET',
      'http.response.status_code': 200,
      'url.scheme': 'http',
      'url.path': '/orders/7',
      'holdpoint.api': 'shop',
      'holdpoint.verdict': 'allow',
      'holdpoint.agent': 'support-bot',
      'holdpoint.requester': 'alice',
    });
    assert.ok(call.startTimeUnixNano / 1e6 >= startTime - 1 && call.endTimeUnixNano / 1e6 <= Date.now());
    assert.deepEqual([send.traceId, send.parentSpanId, send.attributes['server.port']], [TRACE_ID, call.spanId, upstream.port]);
    const { traceparent, tracestate } = upstream.calls[0].headers;
    assert.deepEqual([traceparent, tracestate], [`00-${TRACE_ID}-${send.spanId}-01`, 'a=b']);

    const [{ url, headers }] = collector.calls;
    assert.deepEqual([url, headers.authorization, headers['x-team']], ['/otlp/v1/traces', 'Basic YTpi==', 'ops']);
    assert.deepEqual([headers['content-encoding'] ?? '', headers['content-type'].includes('json')], [compression, protocol !== '']);
    const { resource } = decodeExport(collector.calls[0]).resourceSpans[0];
    assert.deepEqual(readAttributes(resource), { 'service.name': 'gateway', region: 'Köln' });
  });
}

test('the wait and the approved send are in the trace of the parked call, also after a restart', async (t) => {
  const { gateway, upstream, waitForSpan } = await startTracedShop(t);
  const id = await gateway.parkCall('POST', '/shop/orders', { json: {}, headers: buildTraceparent() });
  const call = await waitForSpan(SERVER);
  await gateway.restart();
  await gateway.approve(id);
  const [wait, send] = [await waitForSpan(INTERNAL), await waitForSpan(CLIENT)];
  for (const span of [wait, send]) {
    assert.deepEqual([span.traceId, span.parentSpanId, span.attributes['holdpoint.approval_id']], [TRACE_ID, call.spanId, id]);
  }
  assert.deepEqual([wait.name, wait.attributes['holdpoint.approval_status']], ['wait for approval', 'approved']);
  assert.ok(BigInt(wait.startTimeUnixNano) <= BigInt(call.endTimeUnixNano));
  assert.ok(BigInt(wait.endTimeUnixNano) <= BigInt(send.startTimeUnixNano));
  assert.deepEqual([send.attributes['holdpoint.approval_status'], send.attributes['http.response.status_code']], ['sent', 200]);
  assert.equal(upstream.calls[0].headers.traceparent, buildTraceparent().traceparent);
});

test('a send without a response is an error, and a rejection ends the wait', async (t) => {
  const { gateway, upstream, listSpans, waitForSpan } = await startTracedShop(t);
  upstream.handler = (call, res) => void res.destroy();
  await gateway.reject(await gateway.parkCall('POST', '/shop/orders', { json: 1 }));
  assert.equal((await waitForSpan(INTERNAL)).attributes['holdpoint.approval_status'], 'rejected');
  await gateway.approve(await gateway.parkCall('POST', '/shop/orders', { json: 2 }));
  const { status, attributes } = await waitForSpan(CLIENT);
  assert.deepEqual([status, attributes['holdpoint.approval_status']], [{ code: 2 }, 'unknown']);
  assert.equal(new Set(listSpans().map((span) => span.traceId)).size, 2);
});

test('an invalid traceparent starts a new trace, and none is added to a call without one', async (t) => {
  const { gateway, upstream, listSpans } = await startTracedShop(t);
  const ids = `${TRACE_ID}-${PARENT_ID}`;
  const invalid = [`ff-${ids}-01`, `00-${ids}-01-x`, `00-${ids.toUpperCase()}-01`, `00-${ids}-1`, `00-${TRACE_ID}-${'0'.repeat(16)}-01`];
  for (const traceparent of [...invalid, `01-${ids}-03-x`]) await gateway.sendCall('GET', '/shop/a', { headers: { traceparent } });
  await gateway.sendCall('GET', '/shop/a');
  await gateway.stop();
  const calls = listSpans().filter((span) => span.kind === SERVER);
  assert.deepEqual(calls.map((span) => span.parentSpanId).sort(), [PARENT_ID, ...Array(6).fill(undefined)]);
  const loggedIds = new Set(gateway.readCallLog().map((entry) => entry.trace_id));
  assert.deepEqual([loggedIds.size, loggedIds], [7, new Set(calls.map((span) => span.traceId))]);
  assert.equal(upstream.calls.at(-1).headers.traceparent, undefined);
});

const [LOW_ID, HIGH_ID] = ['11'.repeat(16), 'ee'.repeat(16)];
for (const [sampler, expectedIds] of [
  ['', [LOW_ID]],
  ['always_on', [LOW_ID, HIGH_ID]],
  ['ALWAYS_OFF', []],
  ['traceidratio', [HIGH_ID]],
  ['parentbased_traceidratio', [LOW_ID]],
]) {
  test(`sampler "${sampler}" selects its traces, which shutdown flushes`, async (t) => {
    const env = () => ({ OTEL_TRACES_SAMPLER: sampler, OTEL_TRACES_SAMPLER_ARG: '0.25', OTEL_BSP_SCHEDULE_DELAY: '600000' });
    const { gateway, collector, listSpans } = await startTracedShop(t, { env });
    await gateway.sendCall('GET', '/unlisted', { headers: buildTraceparent('01', LOW_ID) });
    await gateway.sendCall('GET', '/unlisted', { headers: buildTraceparent('00', HIGH_ID) });
    assert.equal(collector.calls.length, 0);
    await gateway.stop();
    const traceIds = listSpans().map((span) => span.traceId);
    assert.deepEqual(traceIds.sort(), expectedIds);
  });
}

test('spans contain no redacted value and no secret', async (t) => {
  const operations = [{ path: '/cards/{number}', methods: ['GET', 'POST'] }, { path: '/echo/{text}', methods: ['GET'] }];
  const policy = buildShopPolicy({ redact: ['number'], allowed_operations: operations });
  const { gateway, collector, listSpans, waitForSpan } = await startTracedShop(t, { policy, basePath: '/T0KEN9f8e7d6c5b4a3z2y1x' });
  const id = await gateway.parkCall('POST', '/shop/cards/PRIVATE', { json: { note: 'PRIVATE' } });
  await gateway.approve(id);
  await waitForSpan(CLIENT);
  await gateway.sendCall('GET', '/shop/cards/PRIVATE?q=PRIVATE', { headers: { 'x-note': 'PRIVATE' } });
  await gateway.sendCall('DELETE', '/shop/cards/PRIVATE');
  await gateway.sendCall('GET', `/shop/echo/${SHOP_KEY}`, { headers: { 'holdpoint-run': gateway.keys.agent } });
  await gateway.sendCall('GET', `/shop/echo/${gateway.keys.agent}`);
  await gateway.sendCall('GET', `/${gateway.keys.agent}`);
  await gateway.stop();
  assert.equal(listSpans().filter((span) => span.kind === SERVER).length, 6);
  assert.equal(listSpans().filter((span) => span.attributes['url.path'] === '/cards/{number}').length, 3);
  assert.doesNotMatch(collector.calls.map((call) => call.text).join(), /PRIVATE|T0KEN|sk_shop|hp_test/);
});

test('an export is retried after 503 and dropped after 400, over TLS to the exact traces endpoint', async (t) => {
  const [tls, statuses] = [createCertificates(), [503, 200, 400]];
  const { gateway, collector, readSpanCount } = await startTracedShop(t, {
    tls,
    env: (url) => ({ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${url}/spans`, OTEL_EXPORTER_OTLP_CERTIFICATE: tls.caFile }),
    handleExport: () => ({ status: statuses.shift(), body: '' }),
  });
  for (const name of ['exported', 'dropped']) {
    await gateway.sendCall('GET', '/unlisted');
    await waitUntil(async () => (await readSpanCount(name)) === 1);
  }
  assert.deepEqual([collector.calls.length, collector.calls[0].url], [3, '/spans']);
  assert.deepEqual(collector.calls[0].body, collector.calls[1].body);
  await waitUntil(() => gateway.child.stderr.includes('dropping spans: the trace collector responded with status 400'));
});

test('a collector that never responds blocks neither calls nor shutdown', async (t) => {
  const env = () => ({ OTEL_BSP_MAX_QUEUE_SIZE: '4', OTEL_EXPORTER_OTLP_TIMEOUT: '600000' });
  const { gateway, collector, readSpanCount } = await startTracedShop(t, { env, handleExport: () => {} });
  await gateway.sendCall('GET', '/unlisted');
  await collector.waitForCall();
  for (let i = 0; i < 10; i++) assert.equal((await gateway.sendCall('GET', '/shop/orders')).status, 200);
  await waitUntil(async () => (await readSpanCount('dropped')) === 16);
  assert.equal((await gateway.stop()).code, 0);
});

test('spans for a collector that refuses connections are counted as dropped', async (t) => {
  const endpoint = `http://127.0.0.1:${await reservePort()}`;
  const env = () => ({ OTEL_EXPORTER_OTLP_ENDPOINT: endpoint, OTEL_EXPORTER_OTLP_TIMEOUT: '100' });
  const { gateway, readSpanCount } = await startTracedShop(t, { env });
  assert.equal((await gateway.sendCall('GET', '/shop/orders')).status, 200);
  await waitUntil(async () => (await readSpanCount('dropped')) === 2);
});

for (const [name, value, expectedNotice] of [
  ['OTEL_SDK_DISABLED', 'TRUE'],
  ['OTEL_TRACES_EXPORTER', 'none'],
  ['OTEL_EXPORTER_OTLP_PROTOCOL', 'grpc', 'is "grpc"; expected one of http/protobuf, http/json'],
  ['OTEL_EXPORTER_OTLP_TIMEOUT', '10s', 'is "10s"; expected a number from 1 to 3600000'],
  ['OTEL_EXPORTER_OTLP_HEADERS', 'key=a%0D%0Ab', 'must be a comma-separated list of key=value'],
  ['OTEL_EXPORTER_OTLP_ENDPOINT', '127.0.0.1', 'must'],
]) {
  test(`${name}=${value} turns tracing off`, async (t) => {
    const { gateway, collector } = await startTracedShop(t, { env: () => ({ [name]: value }) });
    assert.equal((await gateway.sendCall('GET', '/shop/orders')).status, 200);
    await gateway.stop();
    assert.equal(collector.calls.length, 0);
    const { stderr } = gateway.child;
    assert.ok(expectedNotice ? stderr.includes(`tracing is off: ${name} ${expectedNotice}`) : !stderr.includes('tracing'), stderr);
  });
}
