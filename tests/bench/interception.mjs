// HTTPS through the forward proxy, compared with Squid's ssl-bump. Lower is better in every cell.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { text } from 'node:stream/consumers';
import tls from 'node:tls';

import { listenOnLoopback, sendRequest } from '../e2e/support/index.mjs';
import { computeMedian, formatMedianRatio, formatValue, generateArray, measureCpuPerOperation, ROUNDS, runInterleaved, runWrk } from './measure.mjs';
import { startApi, startHoldpoint, startSquid } from './servers.mjs';

async function openTunnel(proxy, authority, key) {
  const socket = net.connect({ host: '127.0.0.1', port: new URL(proxy.url).port, noDelay: true });
  socket.write(`CONNECT ${authority} HTTP/1.1\r\nHost: ${authority}\r\nProxy-Authorization: Bearer ${key}\r\n\r\n`);
  assert.match(String(await once(socket, 'data')), /^HTTP\/1.1 200/);
  return socket;
}

/** wrk cannot send CONNECT, so this relay opens a tunnel for each of its connections. */
async function startTunnelRelay(scope, proxy, authority, key) {
  const server = net.createServer({ noDelay: true }, async (client) => {
    client.on('error', () => {});
    const tunnel = await openTunnel(proxy, authority, key);
    tunnel.on('error', () => {});
    client.on('close', () => tunnel.destroy());
    client.pipe(tunnel).pipe(client);
  });
  return (await listenOnLoopback(scope, server)).port;
}

/** `createWork(proxy, authority, key)` returns a function that makes calls and returns their count. */
async function compareWithSquid(scope, createWork) {
  const api = await startApi(scope, { tls: true });
  const authority = `localhost:${api.port}`;
  const holdpoint = await startHoldpoint(scope, api, { env: { URL: `https://${authority}` } });
  holdpoint.ca = (await sendRequest(holdpoint.url, 'GET', '/_holdpoint/ca.pem')).text;
  const measurements = [];
  for (const proxy of [holdpoint, await startSquid(scope)]) {
    const work = await createWork(proxy, authority, holdpoint.keys.agent);
    measurements.push(() => measureCpuPerOperation(proxy.pid, work));
  }
  const [ours, squid] = await runInterleaved(measurements, ROUNDS * 2);
  return [formatValue(computeMedian(ours), 'µs'), `${formatValue(computeMedian(squid), 'µs')} (${formatMedianRatio(squid, ours)})`];
}

async function callOnNewConnection(proxy, authority, key) {
  const socket = tls.connect({ socket: await openTunnel(proxy, authority, key), servername: 'localhost', ca: proxy.ca });
  socket.write(`GET /v1/orders/42 HTTP/1.1\r\nHost: ${authority}\r\nConnection: close\r\n\r\n`);
  assert.match(await text(socket), /^HTTP\/1.1 200/);
}

export default {
  columns: ['Holdpoint', 'Squid (its cost over ours)'],
  rows: {
    'CPU a call: intercepted HTTPS, 32 open tunnels': (scope) =>
      compareWithSquid(scope, async (proxy, authority, key) => {
        const url = `https://localhost:${await startTunnelRelay(scope, proxy, authority, key)}/v1/orders/42`;
        const headers = { Host: authority, Authorization: 'Bearer placeholder', Accept: 'application/json', 'User-Agent': 'agent/1.0' };
        return () => runWrk(url, { headers, connections: 32 });
      }),
    'CPU a call: a new tunnel and handshake for each': (scope) =>
      compareWithSquid(scope, (proxy, authority, key) => async () => {
        const [clientCount, callCount] = [8, 10];
        await Promise.all(
          generateArray(clientCount, async () => {
            for (let i = 0; i < callCount; i++) await callOnNewConnection(proxy, authority, key);
          }),
        );
        return clientCount * callCount;
      }),
  },
};
