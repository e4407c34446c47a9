// Server settings and connection poolers that could weaken the ledger.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { after, test } from 'node:test';

import { createTempDirectory, prepareGateway, reservePort, runProcess, startProcess, waitUntil } from './support/index.mjs';
import { startPostgres } from './support/postgres.mjs';
import { buildShopPolicy, startShop } from './support/shop.mjs';
import { isRoot } from './support/unprivileged.mjs';

const postgres = await startPostgres({ after });

const RECORD_SETTING_SQL = `
  CREATE TABLE observed (setting text);
  CREATE FUNCTION observe() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO observed VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
  DO $$ DECLARE name text; BEGIN
    FOR name IN SELECT tablename FROM pg_tables WHERE tablename LIKE 'ledger%' LOOP
      EXECUTE format('CREATE TRIGGER observe AFTER INSERT ON %I EXECUTE FUNCTION observe()', name);
    END LOOP;
  END $$`;

test('synchronous_commit is raised to on, and never lowered', async (t) => {
  for (const [configured, expected] of [['local', 'on'], ['remote_write', 'on'], ['remote_apply', 'remote_apply']]) {
    const ledger = await postgres.createLedger();
    await postgres.runSql(ledger.url, `ALTER DATABASE ${path.basename(ledger.url)} SET synchronous_commit = ${configured}`);
    const { gateway } = await startShop(t, { ledger });
    await gateway.stop();
    await postgres.runSql(ledger.url, RECORD_SETTING_SQL);
    await gateway.start();
    await gateway.parkOrder({});
    assert.equal((await postgres.runSql(ledger.url, 'SELECT DISTINCT setting FROM observed')).trim(), expected);
  }
});

/** Starts PgBouncer, and returns a new ledger that is reached through it. */
async function createPooledLedger(t, settings) {
  const [ledger, port, directory] = [await postgres.createLedger(), await reservePort(), createTempDirectory()];
  fs.writeFileSync(
    path.join(directory, 'pgbouncer.ini'),
    `[databases]\n* = host=127.0.0.1 port=${postgres.port} user=holdpoint\n` +
      `[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = ${port}\nunix_socket_dir =\nauth_type = any\n${settings}\n`,
  );
  startProcess(t, '/usr/sbin/pgbouncer', [...(isRoot ? ['--user=nobody'] : []), 'pgbouncer.ini'], { cwd: directory });
  const url = ledger.url.replace(`:${postgres.port}/`, `:${port}/`);
  await waitUntil(async () => (await runProcess('pg_isready', ['--dbname', url])).code === 0, 'PgBouncer to start');
  return { ...ledger, env: { ...ledger.env, HOLDPOINT_DB: url } };
}

test('the first replica refuses a pooler in transaction or statement mode', async (t) => {
  for (const settings of ['pool_mode = transaction', 'pool_mode = statement', 'pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 2']) {
    const { config, env } = await createPooledLedger(t, settings);
    const policy = buildShopPolicy({ auth: 'none', token_env: undefined });
    const gateway = await prepareGateway(t, { policy, config, env: { ...env, SHOP_URL: 'http://127.0.0.1:9' } });
    const { code, stderr } = await gateway.runCli(['serve'], { timeoutMs: 15_000 });
    assert.ok(code > 0, stderr);
    assert.match(stderr, /pooler in transaction or statement mode.*pool_mode = session/);
  }
});

test('two replicas work through a pooler in session mode that has only two connections', async (t) => {
  const ledger = await createPooledLedger(t, 'pool_mode = session\ndefault_pool_size = 2');
  const { gateway: first, upstream } = await startShop(t, { ledger });
  const { gateway: second } = await startShop(t, { ledger, upstream });
  const id = await first.parkOrder({});
  await second.approve(id);
  await first.waitForStatus(id, 'sent');
  assert.equal(upstream.calls.length, 1);
});
