// Allowed calls, compared with nginx and HAProxy. Lower is better in every cell.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

import { listenOnLoopback, sendRequest } from '../e2e/support/index.mjs';
import {
  computeMedian,
  formatMedianRatio,
  formatValue,
  measureCpuPerOperation,
  ROUNDS,
  runInterleaved,
  runLoadGenerator,
  runWrk,
} from './measure.mjs';
import { signToken, startApi, startHaproxy, startHoldpoint, startNginx, writePostScript } from './servers.mjs';

const MIB = 1 << 20;
// Short rounds keep the machine's speed nearly constant across the proxies of one round.
const SHORT_ROUNDS = ROUNDS * 5;
const manyEntries = Array.from({ length: 1000 }, (_, i) => ({ path: `/v1/things${i}/{id}`, methods: ['GET'] }));

/**
 * `measure(proxy, key)` returns microseconds. nginx cannot verify a JWT, so it is omitted when `options.jwt` is set.
 */
async function compareProxies(scope, api, options, measure) {
  const holdpoint = await startHoldpoint(scope, api, options);
  const proxies = [holdpoint, await startHaproxy(scope, api, options)];
  if (!options.jwt) proxies.push(await startNginx(scope, api, options));
  const key = options.jwt ? signToken() : holdpoint.keys.agent;
  const [holdpointSamples, haproxy, nginx] = await runInterleaved(
    proxies.map((proxy) => () => measure(proxy, key)),
    SHORT_ROUNDS,
  );
  const formatPeer = (peer) => (peer ? `${formatValue(computeMedian(peer), 'µs')} (${formatMedianRatio(peer, holdpointSamples)})` : '');
  return [formatValue(computeMedian(holdpointSamples), 'µs'), formatPeer(haproxy), formatPeer(nginx)];
}

const createCpuMeasurement = (target, options) => (proxy, key) => {
  const headers = { Authorization: `Bearer ${key}`, Accept: 'application/json', 'User-Agent': 'agent/1.0' };
  return measureCpuPerOperation(proxy.pid, () => runWrk(`${proxy.url}/shop${target}`, { headers, seconds: 0.33, ...options }));
};

// Text is the worst case for secret masking.
const megabyte = randomBytes((MIB / 4) * 3).toString('base64');

async function startSink(scope) {
  const server = http.createServer((req, res) => req.resume().on('end', () => res.end('{}')));
  return listenOnLoopback(scope, server);
}

const [STREAM_COUNT, EVENT_COUNT] = [50, 300];

async function startEventSource(scope) {
  const server = http.createServer(async (_, res) => {
    res.writeHead(200, { 'content-type': 'text/event-stream' });
    for (let i = 0; i < EVENT_COUNT; i++) {
      res.write(`data: {"id":"chatcmpl-9","choices":[{"index":0,"delta":{"content":"word ${i}"}}]}\n\n`);
      await sleep(1);
    }
    res.end();
  });
  return listenOnLoopback(scope, server);
}

const measureCpuPerEvent = (proxy, key) =>
  measureCpuPerOperation(proxy.pid, async () => {
    const streams = Array.from({ length: STREAM_COUNT }, () => sendRequest(proxy.url, 'GET', '/shop/events', { key }));
    for (const { text } of await Promise.all(streams)) assert.equal(text.split('\n\n').length, EVENT_COUNT + 1);
    return STREAM_COUNT * EVENT_COUNT;
  });

const measureP99Latency = (proxy, key) => runLoadGenerator('paced', `${proxy.url}/shop/v1/orders/42`, key, 3000, 3000);

export default {
  columns: ['Holdpoint', 'HAProxy (its cost over ours)', 'nginx (its cost over ours)'],
  rows: {
    'CPU a call: RS256 caller, 1,000-entry policy, TLS upstream': async (scope) =>
      compareProxies(
        scope,
        await startApi(scope, { tls: true }),
        { jwt: true, shop: { allowed_operations: manyEntries } },
        createCpuMeasurement('/v1/things737/42'),
      ),
    'CPU a call: key caller, plain upstream': async (scope) =>
      compareProxies(scope, await startApi(scope), {}, createCpuMeasurement('/v1/orders/42')),
    'CPU a call: key caller, TLS upstream': async (scope) =>
      compareProxies(scope, await startApi(scope, { tls: true }), {}, createCpuMeasurement('/v1/orders/42')),
    'CPU a call: 1 MiB download': async (scope) =>
      compareProxies(
        scope,
        await startApi(scope, { files: { megabyte } }),
        { large: true },
        createCpuMeasurement('/files/megabyte', { connections: 8 }),
      ),
    'CPU a call: 1 MiB upload': async (scope) => {
      const script = writePostScript(megabyte, { 'Content-Type': 'application/octet-stream' });
      return compareProxies(scope, await startSink(scope), { large: true }, createCpuMeasurement('/upload', { connections: 8, script }));
    },
    'CPU an event, 50 event streams': async (scope) =>
      compareProxies(scope, await startEventSource(scope), { events: true }, measureCpuPerEvent),
    'p99 latency at 3,000 calls/s': async (scope) => compareProxies(scope, await startApi(scope), {}, measureP99Latency),
  },
};
