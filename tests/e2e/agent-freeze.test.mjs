// `holdpoint agents`: a frozen agent is refused everywhere, and nothing of it is sent afterwards.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { after, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import WebSocket, { WebSocketServer } from 'ws';
import { parse } from 'yaml';

import { createCertificates, createTempDirectory, listenOnLoopback, openRawSocket, runChecked, runHoldpoint, startUpstream, waitUntil } from './support/index.mjs';
import { startPostgres } from './support/postgres.mjs';
import { startProvider } from './support/provider.mjs';
import { sendConnect } from './support/proxy.mjs';
import { buildShopPolicy, startShop } from './support/shop.mjs';

const postgres = await startPostgres({ after });
const keys = {
  admin: { person: 'root', roles: ['admin', 'audit'] },
  acmeAdmin: { person: 'root', roles: ['admin'], tenant: 'acme' },
  acmeAgent: { agent: 'support-bot', tenant: 'acme' },
  agentWithSlash: { agent: 'team/büro bot' },
};
const standingPolicy = buildShopPolicy({ rule: { standing: { max_uses: 1000, max_s: 600 } } });

async function startWithAdmin(t, { config, ...options } = {}) {
  const shop = await startShop(t, { keys, config: { admin_roles: ['admin'], ...config }, ...options });
  const { gateway } = shop;
  gateway.runAgents = (...args) => gateway.runCli(['agents', ...args], { key: gateway.keys.admin });
  gateway.setFrozen = (isFrozen, name = 'support-bot', key = gateway.keys.admin) =>
    gateway.requestApi(isFrozen ? 'PUT' : 'DELETE', `/agents/${name}/freeze`, { key });
  gateway.listAgents = async (key = gateway.keys.admin) => (await gateway.requestApi('GET', '/agents', { key })).json.agents;
  gateway.getReadCode = async (key = gateway.keys.agent) => (await gateway.sendCall('GET', '/shop/orders', { key })).code ?? 'forwarded';
  gateway.waitForReadCode = (code) => waitUntil(async () => (await gateway.getReadCode()) === code, code);
  return shop;
}

test('a freeze refuses every route, voids approvals, ends permissions and held calls, and survives a crash', async (t) => {
  const { gateway, upstream } = await startWithAdmin(t, { policy: standingPolicy });
  const held = gateway.holdOrder({ item: 'held' });
  const heldId = (await gateway.waitForPending()).approval_id;
  const parkedId = await gateway.parkOrder({ item: 'parked' });
  const otherId = await gateway.parkOrder({ item: 'other' }, { key: gateway.keys.otherAgent });
  const grantingId = await gateway.parkOrder({ item: 'granting' });
  await gateway.approve(grantingId, undefined, { standing: { uses: 5, seconds: 600 } });
  await gateway.waitForStatus(grantingId, 'sent');
  assert.match((await gateway.runAgents('list')).stdout, /^support-bot +key +2 +\S+Z +active$/m);

  const { code, stdout } = await gateway.runAgents('freeze', 'support-bot');
  assert.deepEqual([code, stdout], [0, 'support-bot is frozen. Approvals voided: 2. Standing permissions ended: 1.\n']);
  assert.equal((await held).code, 'agent_frozen');
  for (const step of ['at once', 'after a crash']) {
    const key = gateway.keys.agent;
    for (const response of [
      await gateway.sendCall('GET', '/shop/orders'),
      await gateway.postOrder({ item: 'new' }),
      await gateway.sendCall('GET', '/unknown/path'),
      await gateway.sendCall('GET', `/_holdpoint/approvals/${grantingId}/result`),
      await gateway.sendCall('GET', '/_holdpoint/sandbox'),
      await gateway.requestApi('GET', '/approvals', { key }),
      await gateway.sendCall('GET', `${upstream.url}/orders`, { key: null, headers: { 'proxy-authorization': `Bearer ${key}` } }),
      await sendConnect(t, gateway, 'localhost:443'),
    ]) {
      assert.deepEqual([response.status, response.headers['holdpoint-code']], [403, 'agent_frozen'], step);
    }
    if (step === 'at once') await gateway.restart();
  }
  assert.equal(upstream.calls.length, 1);
  assert.equal(await gateway.getReadCode(gateway.keys.otherAgent), 'forwarded');
  assert.equal(await gateway.getReadCode(gateway.keys.acmeAgent), 'forwarded');
  assert.equal((await gateway.getApproval(otherId, gateway.keys.bob)).status, 'pending');
  assert.match((await gateway.runAgents('list')).stdout, /^support-bot +key +0 .* frozen by root at /m);
  assert.equal((await gateway.setFrozen(true)).json.voided_approvals, 0);

  assert.equal((await gateway.runAgents('unfreeze', 'support-bot')).stdout, 'support-bot is active.\n');
  for (const id of [heldId, parkedId]) assert.equal((await gateway.getApproval(id)).status, 'voided');
  assert.equal((await gateway.getApproval(await gateway.parkOrder({ item: 'later' }))).status, 'pending');
  const events = (await gateway.runCli(['ledger', 'export'])).stdout.trim().split('\n').map(JSON.parse);
  assert.deepEqual(
    events.filter(({ type }) => type.startsWith('agent_')).map(({ type, detail }) => [type, detail.agent, detail.who]),
    ['agent_frozen', 'agent_unfrozen'].map((type) => [type, 'support-bot', 'root']),
  );
  assert.equal((await gateway.runCli(['ledger', 'verify'])).code, 0);
});

test('only an administrator of the tenant freezes, and a misspelt name fails', async (t) => {
  const { gateway } = await startWithAdmin(t);
  for (const key of [gateway.keys.alice, gateway.keys.auditor, gateway.keys.otherAgent]) {
    assert.equal((await gateway.setFrozen(true, 'support-bot', key)).code, 'not_an_admin');
    assert.equal((await gateway.requestApi('GET', '/agents', { key })).status, 403);
  }
  assert.deepEqual((await gateway.listAgents(gateway.keys.acmeAdmin)).map(({ name }) => name), ['support-bot']);
  assert.equal((await gateway.setFrozen(true, 'billing-bot', gateway.keys.acmeAdmin)).code, 'unknown_agent');
  for (const command of ['freeze', 'unfreeze']) {
    for (const name of ['suport-bot', 'Support-Bot', 'support-bot ']) {
      const { code, stdout, stderr } = await gateway.runAgents(command, name);
      assert.deepEqual([code, stdout], [1, '']);
      assert.match(stderr, /Nothing was changed.*did you mean "support-bot"/);
    }
  }
  assert.equal((await gateway.runAgents('freeze', '')).code, 1);
  assert.equal(await gateway.getReadCode(), 'forwarded');
  assert.match((await gateway.runAgents('freeze', '--force', 'future-bot')).stdout, /Check the spelling/);
  assert.equal(JSON.parse((await gateway.runAgents('freeze', 'team/büro bot', '--json')).stdout).frozen, true);
  assert.equal(await gateway.getReadCode(gateway.keys.agentWithSlash), 'agent_frozen');
});

test('an agent with a JWT is listed once seen, and its freeze covers the agents that it delegates to', async (t) => {
  const provider = await startProvider(t);
  const { gateway } = await startWithAdmin(t, { config: { jwt: [{ issuer: provider.issuer, agent_audience: 'agents' }] } });
  const signFor = (act) => provider.signToken({ sub: 'alice', aud: 'agents', act });
  const token = await signFor({ sub: 'planner' });
  await gateway.parkOrder({ item: 1 }, { key: token });
  await gateway.stop();
  await gateway.start();
  const listed = (await gateway.listAgents()).find(({ name }) => name === 'planner');
  assert.deepEqual([listed.source, listed.open_approvals, listed.frozen], ['jwt', 1, false]);
  assert.equal(await gateway.getReadCode(token), 'forwarded');
  assert.equal((await gateway.setFrozen(true, 'planner')).json.voided_approvals, 1);
  assert.equal(await gateway.getReadCode(token), 'agent_frozen');
  assert.equal(await gateway.getReadCode(await signFor({ sub: 'worker', act: { sub: 'planner' } })), 'agent_frozen');
  assert.equal(await gateway.getReadCode(await signFor({ sub: 'worker' })), 'forwarded');
});

test('a freeze ends streams, uploads, WebSockets and tunnels', async (t) => {
  const completedUploads = [];
  let requestCount = 0;
  const server = http.createServer((request, response) => {
    requestCount++;
    if (request.url === '/events') response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: 1\n\n');
    if (request.method === 'PUT') request.resume().on('end', () => completedUploads.push(request.url));
  });
  new WebSocketServer({ server });
  const { port } = await listenOnLoopback(t, server);
  const tunnelServer = net.createServer((socket) => socket.on('error', () => {}).resume());
  const tunnelTarget = `127.0.0.1:${(await listenOnLoopback(t, tunnelServer)).port}`;
  const policy = { ...buildShopPolicy({ websocket: true }), tunnels: [tunnelTarget] };
  const { gateway } = await startWithAdmin(t, { policy, upstream: { url: `http://127.0.0.1:${port}` } });
  const authorization = `Bearer ${gateway.keys.agent}`;

  const websocket = new WebSocket(`${gateway.agentsUrl}/shop/socket`, { headers: { authorization } });
  await once(websocket, 'open');
  const connections = [
    websocket,
    (await sendConnect(t, gateway, tunnelTarget)).socket.resume(),
    (await gateway.sendCall('GET', '/shop/events', { stream: true })).resume(),
    (await gateway.sendCall('GET', '/_holdpoint/approvals/events', { stream: true })).resume(),
  ];
  const openConnections = new Set(connections);
  for (const connection of connections) connection.on('error', () => {}).on('close', () => openConnections.delete(connection));
  const uploads = [];
  for (const method of ['PUT', 'POST']) {
    uploads.push(await openRawSocket(gateway.ports.agents));
    uploads.at(-1).write(`${method} /shop/file HTTP/1.1\r\nHost: x\r\nAuthorization: ${authorization}\r\nContent-Length: 4\r\n\r\nab`);
  }
  const unanswered = gateway.sendCall('GET', '/shop/slow');
  await waitUntil(() => requestCount === 3);
  assert.equal(openConnections.size, 4);

  await gateway.setFrozen(true);
  assert.match((await unanswered).text, /frozen.*may have taken effect/);
  await waitUntil(() => openConnections.size === 0, 'every connection to close');
  for (const upload of uploads) {
    upload.write('cd');
    assert.match(await upload.read(/agent_frozen/), /^HTTP\/1.1 403/);
  }
  assert.deepEqual(completedUploads, []);
  assert.deepEqual(await gateway.listApprovals(), []);
});

test('a call that is connecting at the freeze is not sent', async (t) => {
  const { cert, key, caFile } = createCertificates();
  const targets = [];
  const server = https.createServer({ cert, key }, (request, response) => response.end(String(targets.push(request.url))));
  const sockets = [];
  const { port } = await listenOnLoopback(t, net.createServer({ pauseOnConnect: true }, (socket) => sockets.push(socket)));
  const { gateway } = await startWithAdmin(t, { upstream: { url: `https://127.0.0.1:${port}` }, config: { upstream_ca_file: caFile, threads: 1 } });
  const events = (await gateway.sendCall('GET', '/_holdpoint/approvals/events', { stream: true })).resume();
  const eventsClosed = new Promise((resolve) => events.on('error', () => {}).on('close', resolve));
  const pendingResponse = gateway.sendCall('DELETE', '/shop/orders/1');
  await waitUntil(() => sockets.length === 1, 'a connection');

  await gateway.setFrozen(true);
  await eventsClosed; // the thread has cancelled all requests of the agent
  server.emit('connection', sockets[0]);
  const response = await pendingResponse;
  assert.deepEqual([response.code, targets], ['agent_frozen', []]);
  assert.doesNotMatch(response.text, /may have taken effect/);
});

test('a tunnel relays nothing once the other requests of the agent are cancelled', async (t) => {
  let receivedText = '';
  const server = net.createServer((socket) => socket.on('error', () => {}).on('data', (chunk) => (receivedText += chunk)));
  const serverClosed = once(server, 'connection').then(([socket]) => new Promise((resolve) => socket.on('close', resolve)));
  const target = `127.0.0.1:${(await listenOnLoopback(t, server)).port}`;
  const { gateway } = await startWithAdmin(t, { policy: { ...buildShopPolicy(), tunnels: [target] }, config: { threads: 1 } });
  const events = (await gateway.sendCall('GET', '/_holdpoint/approvals/events', { stream: true })).resume();
  const eventsClosed = new Promise((resolve) => events.on('error', () => {}).on('close', resolve));
  const { socket } = await sendConnect(t, gateway, target);
  socket.on('error', () => {}).write('before');
  await waitUntil(() => receivedText === 'before');

  await gateway.setFrozen(true);
  await eventsClosed;
  socket.write('after');
  await serverClosed;
  assert.equal(receivedText, 'before');
});

test('a freeze outlives the restore of a SQLite backup', async (t) => {
  const { gateway } = await startWithAdmin(t);
  const id = await gateway.parkOrder({ item: 1 });
  assert.equal((await gateway.runCli(['ledger', 'backup', 'copy.db'])).code, 0);
  await gateway.setFrozen(true);
  await gateway.kill();
  for (const suffix of ['-wal', '-shm']) fs.rmSync(gateway.resolvePath(`holdpoint.db${suffix}`));
  fs.renameSync(gateway.resolvePath('copy.db'), gateway.resolvePath('holdpoint.db'));
  await gateway.start();
  assert.equal(await gateway.getReadCode(), 'agent_frozen');
  await gateway.waitForStatus(id, 'voided');
  await gateway.kill();
  fs.rmSync(gateway.resolvePath('holdpoint.db.freezes'));
  await gateway.start();
  assert.equal(await gateway.getReadCode(), 'agent_frozen');
});

test('another replica sends nothing that is approved after the freeze, and follows the unfreeze', async (t) => {
  const options = { ledger: await postgres.createLedger(), upstream: await startUpstream(t), policy: standingPolicy };
  const [{ gateway: first }, { gateway: second }] = [await startWithAdmin(t, options), await startWithAdmin(t, options)];
  for (let round = 0; round < 4; round++) {
    await second.parkOrder({ round });
    assert.equal((await first.setFrozen(true)).status, 200);
    // Until its next poll, the second replica still parks this agent's calls.
    const { approvalId } = await second.postOrder({ round, isRacing: true });
    if (approvalId) await second.decide(approvalId, 'approve');
    await second.waitForReadCode('agent_frozen');
    await waitUntil(async () => (await first.listApprovals(undefined, 'status=pending,approved')).length === 0);
    assert.equal((await second.setFrozen(false)).json.frozen, false);
    await first.waitForReadCode('forwarded');
  }
  assert.deepEqual(options.upstream.calls.filter(({ method }) => method === 'POST'), []);
  await second.completeOrder({ item: 'after' });
});

test('with PostgreSQL down, a freeze applies locally, a start forwards nothing, and a restore is repaired', async (t) => {
  const ledger = await postgres.createLedger();
  const { gateway } = await startWithAdmin(t, { ledger });
  const { gateway: replica, upstream } = await startWithAdmin(t, { ledger });
  const id = await gateway.parkOrder({ item: 1 });
  const dump = await runChecked('pg_dump', ['--clean', gateway.env.HOLDPOINT_DB]);
  await postgres.stop();
  const refused = await gateway.runAgents('freeze', 'support-bot');
  assert.equal(refused.code, 1);
  assert.match(refused.stderr, /frozen on this replica only/);
  assert.equal(await gateway.getReadCode(), 'agent_frozen');
  await replica.restart();
  assert.equal(await replica.getReadCode(), 'ledger_unavailable');
  assert.equal(upstream.calls.length, 0);
  const getReadiness = (instance) => instance.requestApi('GET', '/ready').then(({ status, json }) => [status, json.status]);
  assert.deepEqual([await getReadiness(gateway), await getReadiness(replica)], [[200, 'degraded'], [503, 'starting']]);
  await postgres.start();
  await replica.waitForReadCode('agent_frozen');
  assert.equal((await getReadiness(replica))[0], 200);
  await gateway.waitForStatus(id, 'voided');

  await replica.stop();
  gateway.sendSignal('SIGSTOP');
  await postgres.stop();
  await postgres.start();
  await runChecked('psql', ['-Xq', '-v', 'ON_ERROR_STOP=1', gateway.env.HOLDPOINT_DB], { input: dump });
  gateway.sendSignal('SIGCONT');
  await sleep(100);
  assert.equal(await gateway.getReadCode(), 'agent_frozen');
  await replica.start();
  await replica.waitForReadCode('agent_frozen');
  await replica.waitForStatus(id, 'voided');
});

test('the person that `holdpoint init` creates is an administrator', async () => {
  const directory = createTempDirectory();
  assert.equal((await runHoldpoint(['init', directory])).code, 0);
  const config = parse(fs.readFileSync(`${directory}/holdpoint.yaml`, 'utf8'));
  assert.deepEqual([config.admin_roles, config.keys.find((key) => key.person).roles], [['admin'], ['admin']]);
});
