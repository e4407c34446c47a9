import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import https from 'node:https';
import { after, test } from 'node:test';
import WebSocket, { WebSocketServer } from 'ws';

import { createCertificates, listenOnLoopback, runChecked, startGateway } from './support/index.mjs';
import { fetchProxyCa } from './support/proxy.mjs';

const SECRET = 'sk-upstream-0123456789abcdef';
const MASKED = '*'.repeat(SECRET.length);
const certificates = createCertificates();
const server = https.createServer({ cert: certificates.cert, key: certificates.key }, (request, response) => response.end('plain'));
const websocketServer = new WebSocketServer({ server, perMessageDeflate: true, verifyClient: ({ req }) => req.url !== '/refused' });
websocketServer.on('headers', (headers) => headers.push(`X-Echo: ${SECRET}`));
const origin = `https://localhost:${(await listenOnLoopback({ after }, server)).port}`;
const api = { base_url_env: 'URL', auth: 'bearer', token_env: 'SECRET', allowed_methods: ['GET'] };
const realtime = {
  ...api,
  websocket: true,
  denied_operations: [{ path: '/denied' }],
  approval: [{ required_for: { operations: [{ path: '/gated', methods: ['GET'] }] }, approvers: ['requester'] }],
};
const options = {
  policy: { apis: { realtime, rest: api } },
  config: { upstream_ca_file: certificates.caFile },
  env: { SECRET, URL: origin },
};
const gateway = await startGateway({ after }, options);

async function openWebSocket(instance = gateway) {
  const accepted = once(websocketServer, 'connection');
  const client = new WebSocket(`${instance.agentsUrl}/realtime/socket`, ['chat'], { headers: { authorization: `Bearer ${instance.keys.agent}` } });
  const [[response]] = await Promise.all([once(client, 'upgrade'), once(client, 'open')]);
  const [peer, request] = await accepted;
  return { client, peer, request, response };
}

test('messages keep their type and content in both directions', async () => {
  const { client, peer, request } = await openWebSocket();
  assert.deepEqual([request.headers.authorization, client.protocol, client.extensions], [`Bearer ${SECRET}`, 'chat', '']);
  for (const [sender, receiver] of [[client, peer], [peer, client]]) {
    for (const message of ['', 'héllo', 'é€'.repeat(20_000), randomBytes(1 << 14), randomBytes(1 << 20)]) {
      sender.send(message);
      const [data, isBinary] = await once(receiver, 'message');
      assert.ok(data.equals(Buffer.from(message)));
      assert.equal(isBinary, typeof message !== 'string');
    }
    sender.ping('probe');
    assert.equal(String(await once(sender, 'pong')), 'probe');
  }
  client.close(4001, 'finished');
  const [[code, reason]] = await Promise.all([once(peer, 'close'), once(client, 'close')]);
  assert.deepEqual([code, String(reason)], [4001, 'finished']);
});

test('secrets are masked in the handshake, across fragments and in the close reason', async () => {
  const { client, peer, response } = await openWebSocket();
  assert.equal(response.headers['x-echo'], MASKED);
  for (const prefix of ['', 'x'.repeat((1 << 14) - 10)]) {
    peer.send(prefix + SECRET.slice(0, 12), { fin: false });
    peer.send(SECRET.slice(12));
    assert.equal(String((await once(client, 'message'))[0]), prefix + MASKED);
  }
  client.send(gateway.keys.agent);
  assert.match(String((await once(peer, 'message'))[0]), /^\*+$/);
  peer.close(1008, SECRET);
  assert.deepEqual((await once(client, 'close')).map(String), ['1008', MASKED]);
});

test('an abrupt disconnect on either side closes the other', async () => {
  for (const [side, other] of [['client', 'peer'], ['peer', 'client']]) {
    const sockets = await openWebSocket();
    sockets[side].terminate();
    assert.equal((await once(sockets[other], 'close'))[0], 1006);
  }
});

test('an upgrade gets 426 unless the API enables it and allows the GET without a gate', async () => {
  const sendUpgrade = (target, upgrade) =>
    gateway.sendCall('GET', target, {
      headers: { upgrade, connection: 'upgrade', 'sec-websocket-version': '13', 'sec-websocket-key': randomBytes(16).toString('base64') },
    });
  for (const [target, upgrade] of [['/rest/socket', 'websocket'], ['/realtime/denied', 'websocket'], ['/realtime/gated', 'websocket'], ['/realtime/socket', 'SPDY/3.1']]) {
    const { status, code } = await sendUpgrade(target, upgrade);
    assert.deepEqual([status, code], [426, 'upgrade_refused'], target);
  }
  assert.deepEqual(await gateway.listApprovals(), []);
  const refused = await sendUpgrade('/realtime/refused', 'websocket');
  assert.deepEqual([refused.status, refused.code], [401, undefined]);
  for (const optional of ['h2c', 'TLS/1.2']) assert.equal((await sendUpgrade('/rest/items', optional)).text, 'plain');
});

test("Node's WebSocket connects through the forward proxy", async () => {
  gateway.writeFile('proxy-ca.pem', await fetchProxyCa(gateway));
  websocketServer.once('connection', (peer, request) => peer.send(request.headers.authorization));
  const proxyUrl = `http://agent:${gateway.keys.agent}@127.0.0.1:${gateway.ports.agents}`;
  const script = 'const socket = new WebSocket(process.argv[1]); socket.onmessage = ({ data }) => { console.log(data); socket.close(); }';
  const env = { https_proxy: proxyUrl, no_proxy: '', NO_PROXY: '', NODE_USE_ENV_PROXY: '1', NODE_EXTRA_CA_CERTS: gateway.resolvePath('proxy-ca.pem') };
  assert.equal(await runChecked(process.execPath, ['-e', script, `${origin.replace('https', 'wss')}/socket`], { env }), `Bearer ${MASKED}`);
});

test('a WebSocket ends when a reload denies its path, and at shutdown', async (t) => {
  const reloading = await startGateway(t, options);
  const denied = once((await openWebSocket(reloading)).client, 'close');
  reloading.writePolicy({ apis: { realtime: { ...realtime, denied_operations: [{ path: '/socket' }] } } });
  await denied;
  const stopping = await startGateway(t, options);
  const stopped = once((await openWebSocket(stopping)).client, 'close');
  assert.equal((await stopping.stop()).code, 0);
  await stopped;
});
