import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { buffer } from 'node:stream/consumers';

import { waitUntil } from './wait.mjs';

/**
 * Sends one request without normalizing `target`. Options: `key` (a Bearer credential), `headers`, `json` or `body`,
 * `ca`, `signal`, `agent`. Returns `{ status, reason, headers, body, text, json }`, with Holdpoint-Code as `code` and
 * Holdpoint-Approval as `approvalId`. With `stream`, returns the IncomingMessage once the headers arrive.
 */
export async function sendRequest(origin, method, target, options = {}) {
  const { key, json, ca, signal, stream, agent = false } = options;
  const body = json === undefined ? options.body : JSON.stringify(json);
  const client = origin.startsWith('https:') ? https : http;
  const req = client.request(origin, { method, path: target, agent, ca, signal });
  if (key) req.setHeader('authorization', `Bearer ${key}`);
  if (json !== undefined) req.setHeader('content-type', 'application/json');
  for (const [name, value] of Object.entries(options.headers ?? {})) req.setHeader(name, value);
  if (body !== undefined && !req.hasHeader('transfer-encoding')) {
    req.setHeader('content-length', Buffer.byteLength(body));
  }
  const res = await new Promise((resolve, reject) => {
    req.on('response', resolve).on('error', reject).end(body);
  });
  if (stream) return res;
  const received = await buffer(res);
  return {
    status: res.statusCode,
    reason: res.statusMessage,
    headers: res.headers,
    code: res.headers['holdpoint-code'],
    approvalId: res.headers['holdpoint-approval'],
    body: received,
    text: received.toString(),
    get json() {
      return JSON.parse(this.text);
    },
  };
}

/** Opens a TCP socket that accumulates its input in `received` (latin1). */
export async function openRawSocket(port) {
  const socket = net.connect({ port, host: '127.0.0.1', noDelay: true }).setEncoding('latin1');
  await once(socket, 'connect');
  const raw = {
    socket,
    received: '',
    closed: false,
    write: (bytes) => socket.write(bytes),
    /** Waits until `received` matches `pattern` or the peer closes, and returns `received`. */
    async read(pattern) {
      await waitUntil(() => raw.closed || pattern?.test(raw.received), pattern ?? 'the peer to close');
      return raw.received;
    },
  };
  socket.on('data', (text) => (raw.received += text));
  socket.on('error', () => {}).on('close', () => (raw.closed = true));
  return raw;
}

/** Sends `bytes` and returns everything received until the peer closes. */
export async function sendRawRequest(port, bytes) {
  const raw = await openRawSocket(port);
  raw.write(bytes);
  return raw.read().finally(() => raw.socket.destroy());
}
