import { startGateway } from './gateway.mjs';
import { runChecked } from './process.mjs';
import { startUpstream } from './upstream.mjs';

const POLICY = `
apis:
  bank:
    base_url_env: BANK_URL
    auth: bearer
    token_env: BANK_TOKEN
    allowed_methods: [GET, POST]
    approval: {required_for: {methods: [POST]}, approvers: [requester]}
`;

/**
 * Starts a gateway that gates POST /bank/…, on `postgres` if given and otherwise on SQLite. `runSql(text)` and
 * `dumpDatabase()` access the database directly. `startReplica(env)` starts another gateway.
 */
export async function startBank(t, postgres, { env, config, policy = POLICY } = {}) {
  const upstream = await startUpstream(t);
  const ledger = await postgres?.createLedger();
  const startReplica = (extraEnv) =>
    startGateway(t, {
      policy,
      config: { ...ledger?.config, ...config },
      env: { BANK_URL: upstream.url, BANK_TOKEN: 'token-of-the-bank', ...ledger?.env, ...env, ...extraEnv },
    });
  const gateway = await startReplica();
  const runSqlite = (text) => runChecked('sqlite3', ['-cmd', '.timeout 5000', gateway.resolvePath('holdpoint.db'), text]);
  return {
    upstream,
    gateway,
    startReplica,
    runSql: (text) => (ledger ? postgres.runSql(ledger.url, text) : runSqlite(text)),
    dumpDatabase: () => (ledger ? runChecked('pg_dump', [ledger.url]) : runSqlite('.dump')),
  };
}
