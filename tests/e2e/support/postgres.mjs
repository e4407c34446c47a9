import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

import { reservePort } from './ports.mjs';
import { repositoryRoot, runChecked, runProcess, Subprocess } from './process.mjs';
import { waitUntil } from './wait.mjs';

const SHUTDOWN_SIGNALS = { fast: 'SIGINT', immediate: 'SIGQUIT' };

class Postgres {
  #server = null;
  #databaseCount = 0;

  constructor(port) {
    this.port = port;
    // Not under createTempDirectory(), which the postgres user has no permission to enter.
    this.directory = fs.mkdtempSync(path.join(os.tmpdir(), 'holdpoint-postgres-'));
  }

  getUrl(database = 'postgres') {
    return `postgres://holdpoint@127.0.0.1:${this.port}/${database}`;
  }

  async start() {
    const script = path.join(repositoryRoot, 'tests/ledger/postgres.sh');
    const isReady = async () => {
      // After a crash, backends of the old server can briefly prevent a new one from starting.
      if (!this.#server || this.#server.exit) this.#server = new Subprocess(script, [this.directory, `${this.port}`]);
      return (await runProcess('pg_isready', ['--dbname', this.getUrl()])).code === 0;
    };
    await waitUntil(isReady, `PostgreSQL to start in ${this.directory}`, 60_000);
  }

  /** `immediate` simulates a crash: the next start runs recovery. */
  stop(mode = 'fast') {
    return this.#server.stop(SHUTDOWN_SIGNALS[mode]);
  }

  /** Runs the statements in `text` and returns psql's output. */
  runSql(url, text) {
    return runChecked('psql', ['-XAtq', '-v', 'ON_ERROR_STOP=1', '-c', text, url]);
  }

  /** Creates an empty database. Returns its `url`, and the `config` and `env` for gateways that use it. */
  async createLedger() {
    const name = `ledger${++this.#databaseCount}`;
    await this.runSql(this.getUrl(), `CREATE DATABASE ${name}`);
    return {
      url: this.getUrl(name),
      config: { ledger: { postgres_url_env: 'HOLDPOINT_DB', key_env: 'HOLDPOINT_KEY' } },
      env: { HOLDPOINT_DB: this.getUrl(name), HOLDPOINT_KEY: '5a'.repeat(32) },
    };
  }
}

/** Starts a temporary server on loopback. */
export async function startPostgres(scope) {
  const postgres = new Postgres(await reservePort());
  scope.after(async () => {
    await postgres.stop('immediate');
    fs.rmSync(postgres.directory, { recursive: true, force: true, maxRetries: 5 });
  });
  await postgres.start();
  return postgres;
}
