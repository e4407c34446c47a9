// Kills gateways and the database under load, while the upstream counts sends.
// For the full workload, run `node tests/e2e/crash.test.mjs --long`.
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import http from 'node:http';
import path from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { startGateway, startProcess, waitUntil } from './support/index.mjs';
import { startPostgres } from './support/postgres.mjs';

const WORKLOAD = process.argv.includes('--long')
  ? { approvals: 100_000, kills: 200, killsPerDatabaseCrash: 10, clients: 64, backlogTimeoutMs: 600_000 }
  : { approvals: 600, kills: 6, killsPerDatabaseCrash: 3, clients: 24, backlogTimeoutMs: 90_000 };

const MAX_CONCURRENT_SENDS = 4;

// Calls alternate between the APIs. Only `keyed` may be sent again, and its upstream deduplicates by key.
const buildApi = (settings) => ({
  base_url_env: 'BANK_URL',
  auth: 'none',
  allowed_methods: ['POST'],
  limits: { max_concurrent_sends: MAX_CONCURRENT_SENDS },
  approval: { required_for: { methods: ['POST'] }, approvers: ['requester'], timeout_s: 3600 },
  ...settings,
});
const POLICY = { apis: { plain: buildApi(), keyed: buildApi({ idempotency_header: 'Idempotency-Key' }) } };

// The actions applied to each approval, selected by call number. Two actions run concurrently.
const PLANS = [
  ['reject'],
  ['withdraw'],
  ['approve', 'reject'],
  ['approve', 'withdraw'],
  ['approve', 'approve'],
  ...Array(5).fill(['approve']),
];
const FINAL_STATUSES = { approve: ['sent', 'unknown'], reject: ['rejected'], withdraw: ['withdrawn'] };

class CrashTest {
  calls = [];
  errors = [];
  #agent = new http.Agent({ keepAlive: true });
  #killCount = 0;
  #failed = false;

  async startUpstream(t) {
    this.upstream = startProcess(t, process.execPath, [path.join(import.meta.dirname, 'support/recording-upstream.mjs')]);
    return (await this.upstream.waitForOutput(/^http:\S+(?=\n)/))[0];
  }

  /** Stops the upstream, checks each request that it received, and adds it to its call's `sends`. */
  async verifySends() {
    await this.upstream.stop();
    for (const line of this.upstream.stdout.trim().split('\n').slice(1)) {
      const send = JSON.parse(line);
      const call = this.calls[send.url.split('/').at(-1)];
      if (!(call.approvalRequestedAt < BigInt(send.receivedAt))) this.errors.push(`${send.url} was sent before any approval`);
      if (send.body !== null && JSON.parse(send.body).amount !== call.n) this.errors.push(`${send.url} had another call's body`);
      const isDeduplicated = call.api === 'keyed' && send.key && send.key === call.sends[0]?.key;
      if (call.sends.length > 0 && !isDeduplicated) this.errors.push(`${send.url} was sent twice`);
      call.sends.push(send);
    }
  }

  /** Retries on random replicas until one returns a status other than 503. */
  async requestWithRetry(clientMethod, method, target, options) {
    const tryRequest = async () => {
      const gateway = this.gateways[randomInt(this.gateways.length)];
      const key = clientMethod === 'sendCall' ? gateway.keys.agent : gateway.keys.alice;
      const response = await gateway[clientMethod](method, target, { key, agent: this.#agent, ...options }).catch(() => null);
      return response?.status !== 503 && response;
    };
    return waitUntil(tryRequest, `a response to ${method} ${target}`, 60_000);
  }

  sendTransfer({ n, api }) {
    const headers = n % 3 === 0 ? { 'idempotency-key': `key-${n}` } : {};
    return this.requestWithRetry('sendCall', 'POST', `/${api}/transfers/${n}`, { json: { amount: n }, headers });
  }

  async applyAction(call, action, grant) {
    const target = `/approvals/${call.id}`;
    if (action === 'approve') call.approvalRequestedAt ??= process.hrtime.bigint();
    const response = await (action === 'withdraw'
      ? this.requestWithRetry('requestApi', 'DELETE', target)
      : this.requestWithRetry('requestApi', 'POST', target, { json: { decision: action, grant } }));
    // 409: a concurrent action won, or an earlier attempt committed and its response was lost.
    assert.ok([200, 409].includes(response.status), `${action} ${call.id}: ${response.text}`);
    if (response.status === 200) call.acknowledged.push(action);
  }

  async runClient() {
    while (this.calls.length < WORKLOAD.approvals && !this.#failed) {
      // Throttle the clients so that calls remain for every kill.
      if (this.calls.length > this.#getKillThreshold(this.#killCount + 1)) {
        await sleep(5);
        continue;
      }
      const n = this.calls.length;
      const api = Math.floor(n / PLANS.length) % 2 === 0 ? 'plain' : 'keyed';
      const call = { n, api, plan: PLANS[n % PLANS.length], sends: [], acknowledged: [] };
      this.calls.push(call);
      const pendingResponse = await this.sendTransfer(call);
      assert.equal(pendingResponse.code, 'approval_pending', pendingResponse.text);
      call.id = pendingResponse.approvalId;
      const stored = await this.requestWithRetry('requestApi', 'GET', `/approvals/${call.id}`);
      assert.equal(stored.json.status, 'pending', `approval ${call.id} was lost: ${stored.text}`);
      await Promise.all(call.plan.map((action) => this.applyAction(call, action, stored.json.grant)));
      if (n % 3 === 0) assert.equal((await this.sendTransfer(call)).approvalId, call.id);
    }
  }

  #getKillThreshold(killIndex) {
    return ((killIndex + 1) * WORKLOAD.approvals) / (WORKLOAD.kills + 1);
  }

  async injectCrashes(postgres) {
    for (; this.#killCount < WORKLOAD.kills && !this.#failed; this.#killCount++) {
      while (this.calls.length < this.#getKillThreshold(this.#killCount) && !this.#failed) await sleep(2);
      if (postgres && this.#killCount % WORKLOAD.killsPerDatabaseCrash === 1) {
        await postgres.stop('immediate');
        await postgres.start();
      }
      await this.gateways[randomInt(this.gateways.length)].restart();
    }
  }

  async *iterateApprovals(query = '') {
    let cursor = '';
    do {
      const page = await this.requestWithRetry('requestApi', 'GET', `/approvals?limit=100${query}${cursor}`);
      assert.equal(page.status, 200, page.text);
      const { approvals, next_cursor: next } = page.json;
      yield* approvals;
      cursor = next && `&cursor=${encodeURIComponent(next)}`;
    } while (cursor);
  }

  async runWorkload(postgres) {
    const jobs = [this.injectCrashes(postgres), ...Array.from({ length: WORKLOAD.clients }, () => this.runClient())];
    for (const job of jobs) job.catch(() => (this.#failed = true));
    await Promise.allSettled(jobs);
    await Promise.all(jobs);
    // Resending resolves every unknown outcome of `keyed`.
    for (const filter of ['status=pending', 'status=approved', 'status=sending', 'status=unknown&api=keyed']) {
      const isDrained = async () => (await this.iterateApprovals(`&${filter}`).next()).done;
      await waitUntil(isDrained, `no approval to match ${filter}`, WORKLOAD.backlogTimeoutMs);
    }
  }

  /** Compares every stored approval with the acknowledged actions and the upstream's send count. */
  async verifyApprovals() {
    const counts = {};
    const unmatchedCalls = new Map(this.calls.map((call) => [call.id, call]));
    for await (const { approval_id: id, status } of this.iterateApprovals()) {
      counts[status] = (counts[status] ?? 0) + 1;
      const call = unmatchedCalls.get(id);
      assert.ok(unmatchedCalls.delete(id), `${id} is a duplicate approval`);
      // An approved call can still be withdrawn until sending starts.
      const effectiveActions = call.plan.includes('withdraw') && status === 'withdrawn' ? ['withdraw'] : call.acknowledged;
      const isPlanned = call.plan.some((action) => FINAL_STATUSES[action].includes(status));
      if (!isPlanned || !effectiveActions.every((action) => FINAL_STATUSES[action].includes(status))) {
        this.errors.push(`${id} is ${status} after ${call.acknowledged} of ${call.plan}`);
      }
      if (status !== 'unknown' && call.sends.length > 0 !== (status === 'sent')) {
        this.errors.push(`${id} is ${status}, and was sent ${call.sends.length} times`);
      }
    }
    for (const id of unmatchedCalls.keys()) this.errors.push(`approval ${id} was lost`);
    this.#agent.destroy();
    return counts;
  }
}

async function runCrashTest(t, { replicas, postgres }) {
  const crashTest = new CrashTest();
  const ledger = await postgres?.createLedger();
  const env = { BANK_URL: await crashTest.startUpstream(t), ...ledger?.env };
  const config = { call_log: '/dev/null', ...ledger?.config };
  const startReplica = () => startGateway(t, { policy: POLICY, env, config });
  crashTest.gateways = await Promise.all(Array.from({ length: replicas }, startReplica));
  await crashTest.runWorkload(postgres);
  await crashTest.verifySends();
  const counts = await crashTest.verifyApprovals();
  counts.resent = crashTest.calls.filter((call) => call.sends.length > 1).length;
  t.diagnostic(`${WORKLOAD.approvals} approvals, ${WORKLOAD.kills} kills: ${JSON.stringify(counts)}`);
  assert.deepEqual(crashTest.errors, []);
  assert.ok(counts.sent > 0 && counts.sent + (counts.unknown ?? 0) > WORKLOAD.approvals / 2);
  // A kill loses only the sends of `plain` that are in progress, and a database crash loses none.
  assert.ok((counts.unknown ?? 0) <= WORKLOAD.kills * MAX_CONCURRENT_SENDS, `${counts.unknown} unknown outcomes`);
  const verified = await crashTest.gateways[0].runCli(['ledger', 'verify'], { timeoutMs: 600_000 });
  assert.equal(verified.code, 0, verified.stdout + verified.stderr);
}

test('SQLite: nothing is sent twice, sent unapproved, lost or left open', (t) => runCrashTest(t, { replicas: 1 }));

test('three PostgreSQL replicas: nothing is sent twice, sent unapproved, lost or left open', async (t) =>
  runCrashTest(t, { replicas: 3, postgres: await startPostgres(t) }));
