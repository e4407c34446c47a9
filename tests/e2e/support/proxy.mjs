import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { text } from 'node:stream/consumers';
import tls from 'node:tls';

import { listenOnLoopback } from './ports.mjs';

/** Returns the forward proxy's CA certificate in PEM. */
export async function fetchProxyCa(gateway) {
  const response = await gateway.sendCall('GET', '/_holdpoint/ca.pem', { key: null });
  assert.equal(response.status, 200, response.text);
  return response.text;
}

/** Sends CONNECT to the agents' port. Returns `{ status, headers, socket }`. */
export async function sendConnect(scope, gateway, target, { key = gateway.keys.agent, headers } = {}) {
  const client = gateway.agentsUrl.startsWith('https:') ? https : http;
  const request = client.request(gateway.agentsUrl, {
    method: 'CONNECT',
    path: target,
    agent: false,
    ca: gateway.ca,
    headers: { ...(key && { 'proxy-authorization': `Bearer ${key}` }), ...headers },
  });
  const [response, socket, head] = await once(request.end(), 'connect');
  scope.after(() => socket.destroy());
  socket.on('error', () => {}).unshift(head);
  return { status: response.statusCode, headers: response.headers, socket };
}

/**
 * Opens a tunnel to the origin of `url`. Returns `{ headers, socket, send }`, where
 * `send(method, path, { headers, body })` makes one request in that tunnel.
 */
export async function openTunnel(scope, gateway, url, { tlsOptions, ...options } = {}) {
  const { protocol, host, hostname, port } = new URL(url);
  const target = `${hostname}:${port || (protocol === 'https:' ? 443 : 80)}`;
  const connected = await sendConnect(scope, gateway, target, options);
  assert.equal(connected.status, 200);
  let { socket } = connected;
  if (protocol === 'https:') {
    const servername = net.isIP(hostname) ? undefined : hostname;
    socket = tls.connect({ socket, host: hostname, servername, ca: await fetchProxyCa(gateway), ...tlsOptions });
    await once(socket, 'secureConnect');
  }
  const agent = Object.assign(new http.Agent({ keepAlive: true, maxSockets: 1 }), { createConnection: () => socket });
  const send = async (method, path, { headers, body } = {}) => {
    const request = http.request({ agent, method, path, headers: { host, ...headers } });
    const [response] = await once(request.end(body), 'response');
    const code = response.headers['holdpoint-code'];
    return { status: response.statusCode, headers: response.headers, code, text: await text(response) };
  };
  return { headers: connected.headers, socket, send };
}

/**
 * A company's proxy that connects every host name to loopback. It records each request in
 * `requests`, and answers 407 unless Proxy-Authorization equals `authorization`. With `destinationPort`,
 * every CONNECT goes to that port.
 */
export async function startEgressProxy(scope, { authorization, destinationPort, tls: certificates } = {}) {
  const requests = [];
  const isAuthorized = ({ method, url, headers }) => {
    requests.push({ method, url, headers });
    return headers['proxy-authorization'] === authorization;
  };
  const server = certificates ? https.createServer({ cert: certificates.cert, key: certificates.key }) : http.createServer();
  server.on('request', (request, response) => {
    if (!isAuthorized(request)) return response.writeHead(407).end();
    const { port, pathname, search } = new URL(request.url);
    const options = { host: '127.0.0.1', port, path: pathname + search, method: request.method, headers: request.headers, agent: false };
    request.pipe(http.request(options, (received) => received.pipe(response.writeHead(received.statusCode, received.headers))));
  });
  server.on('connect', (request, client) => {
    client.on('error', () => {});
    if (!isAuthorized(request)) return client.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    const destination = net.connect(destinationPort ?? Number(request.url.split(':').at(-1)), '127.0.0.1', () => {
      client.write('HTTP/1.0 200 Connection established\r\n\r\n');
      client.pipe(destination).pipe(client);
    });
    destination.on('error', () => client.destroy());
    scope.after(() => [client, destination].forEach((socket) => socket.destroy()));
  });
  const { port } = await listenOnLoopback(scope, server);
  return { requests, port };
}
