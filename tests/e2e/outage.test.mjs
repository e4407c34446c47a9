import assert from 'node:assert/strict';
import net from 'node:net';
import { after, test } from 'node:test';

import { listenOnLoopback, runChecked, startProcess, waitUntil } from './support/index.mjs';
import { startBank } from './support/bank.mjs';
import { startPostgres } from './support/postgres.mjs';

const postgres = await startPostgres({ after });
const sendPayment = (gateway, amount) => gateway.sendCall('POST', '/bank/pay', { json: { amount } });
const getReadiness = async (gateway) => {
  const response = await gateway.requestApi('GET', '/ready');
  assert.equal(response.status, 200);
  return response.json.status;
};

async function checkOutage({ gateway, upstream }, { beginOutage, endOutage }) {
  const healthyStatus = await getReadiness(gateway);
  const { approvalId } = await sendPayment(gateway, 0);
  await beginOutage();
  for (const amounts of [[1], [2, 3, 4]]) {
    const startTime = Date.now();
    const responses = await Promise.all(amounts.map((amount) => sendPayment(gateway, amount)));
    assert.ok(Date.now() - startTime < 2000, 'expected 503 within 2 s');
    for (const { status, code } of responses) assert.deepEqual([status, code], [503, 'ledger_unavailable']);
  }
  assert.equal((await gateway.sendCall('GET', '/bank/balance')).status, 200);
  assert.equal(await getReadiness(gateway), 'degraded');
  await endOutage();
  await waitUntil(async () => (await getReadiness(gateway)) === healthyStatus);
  assert.equal((await sendPayment(gateway, 1)).code, 'approval_pending');
  await gateway.approve(approvalId);
  await gateway.waitForStatus(approvalId, 'sent');
  assert.deepEqual(
    upstream.calls.map((call) => call.text),
    ['', '{"amount":0}'],
  );
  assert.equal((await gateway.runCli(['ledger', 'verify'])).code, 0);
}

/** A TCP proxy to PostgreSQL. It can drop all traffic, or disconnect before the response to a commit. */
async function startFaultProxy(t) {
  const proxy = { dropsTraffic: false, disconnectAfter: null, disconnectCount: 0 };
  const server = net.createServer({ noDelay: true }, (client) => {
    const database = net.connect({ port: postgres.port, host: '127.0.0.1', noDelay: true });
    let shouldDisconnect = false;
    for (const [from, to] of [
      [client, database],
      [database, client],
    ]) {
      from.on('error', () => {}).on('close', () => to.destroy());
    }
    client.on('data', (bytes) => {
      if (proxy.dropsTraffic) return;
      if (proxy.disconnectAfter && bytes.includes(proxy.disconnectAfter)) [shouldDisconnect, proxy.disconnectAfter] = [true, null];
      database.write(bytes);
    });
    database.on('data', (bytes) => {
      if (!shouldDisconnect) return proxy.dropsTraffic || client.write(bytes);
      proxy.disconnectCount++;
      client.destroy();
    });
  });
  const { port } = await listenOnLoopback(t, server);
  proxy.createLedger = async () => {
    const ledger = await postgres.createLedger();
    ledger.env.HOLDPOINT_DB = ledger.url.replace(`:${postgres.port}/`, `:${port}/`);
    return ledger;
  };
  return proxy;
}

test('gated calls get 503 while SQLite cannot write, then recover', async (t) => {
  const bank = await startBank(t);
  const setFileSizeLimit = (size) => runChecked('prlimit', [`--pid=${bank.gateway.child.process.pid}`, `--fsize=${size}:`]);
  await checkOutage(bank, { beginOutage: () => setFileSizeLimit(1), endOutage: () => setFileSizeLimit('unlimited') });
});

test('gated calls get 503 while another process locks SQLite, then recover', async (t) => {
  const bank = await startBank(t);
  const client = startProcess(t, 'sqlite3', [bank.gateway.resolvePath('holdpoint.db')]);
  const beginOutage = () => {
    client.process.stdin.write(".timeout 5000\nBEGIN IMMEDIATE; SELECT 'held';\n");
    return client.waitForOutput(/held/);
  };
  await checkOutage(bank, { beginOutage, endOutage: () => client.stop() });
});

test('gated calls get 503 after a PostgreSQL crash, then recover', async (t) => {
  const bank = await startBank(t, postgres);
  await checkOutage(bank, { beginOutage: () => postgres.stop('immediate'), endOutage: () => postgres.start() });
});

test('gated calls get 503 while PostgreSQL is unresponsive, then recover', async (t) => {
  const proxy = await startFaultProxy(t);
  const bank = await startBank(t, proxy);
  await checkOutage(bank, { beginOutage: () => (proxy.dropsTraffic = true), endOutage: () => (proxy.dropsTraffic = false) });
});

test('gated calls get 503 while PostgreSQL reports a full disk, then recover', async (t) => {
  const bank = await startBank(t, postgres);
  const diskFullTrigger = `CREATE FUNCTION is_full() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
                CREATE TRIGGER is_full BEFORE INSERT ON ledger_blobs EXECUTE FUNCTION is_full()`;
  await checkOutage(bank, {
    beginOutage: () => bank.runSql(diskFullTrigger),
    endOutage: () => bank.runSql('DROP FUNCTION is_full CASCADE'),
  });
});

test("when a commit's response is lost, the caller still gets the committed result", async (t) => {
  const proxy = await startFaultProxy(t);
  const { gateway, upstream } = await startBank(t, proxy);
  proxy.disconnectAfter = 'parked';
  const id = await gateway.parkCall('POST', '/bank/pay', { json: { amount: 1 } });
  proxy.disconnectAfter = 'sending';
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
  assert.equal(proxy.disconnectCount, 2);
  assert.equal(upstream.calls.length, 1);
});
