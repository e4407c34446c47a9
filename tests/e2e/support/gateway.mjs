import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';

import { sendRequest } from './client.mjs';
import { createTempDirectory } from './directories.mjs';
import { reservePort } from './ports.mjs';
import { binaryPath, runHoldpoint, Subprocess } from './process.mjs';
import { waitUntil } from './wait.mjs';

// Keys configured on every gateway. `gateway.keys.NAME` is the plaintext key, identical on every replica.
const DEFAULT_KEYS = {
  agent: { agent: 'support-bot', acts_for: 'alice' },
  otherAgent: { agent: 'billing-bot', acts_for: 'bob' },
  chatAgent: { agent: 'chat-agent', acts_for: '*' },
  frontend: { frontend: 'chat-ui' },
  alice: { person: 'alice' },
  bob: { person: 'bob', roles: ['ops'] },
  carol: { person: 'carol', roles: ['ops', 'finance'] },
  dave: { person: 'dave', roles: ['finance'] },
  auditor: { person: 'erin', roles: ['audit'] },
};

const hashSha256 = (text) => createHash('sha256').update(text).digest('hex');

class Gateway {
  keys = {};
  /** The running Subprocess, or null before the first start. */
  child = null;

  constructor(ports, { policy, config, keys, env, files, ca, wrapper = [] }) {
    Object.assign(this, { ports, ca, wrapper, env: { ...env }, directory: createTempDirectory() });
    const getScheme = (listener) => (config?.tls?.[listener] ? 'https' : 'http');
    this.agentsUrl = `${getScheme('agents')}://127.0.0.1:${ports.agents}`;
    this.approversUrl = `${getScheme('approvers')}://127.0.0.1:${ports.approvers}`;
    this.configFile = this.resolvePath('holdpoint.yaml');
    const keyEntries = Object.entries({ ...DEFAULT_KEYS, ...keys }).map(([name, entry]) => {
      this.keys[name] = `hp_test_${name}_${hashSha256(name).slice(0, 32)}`;
      return { ...entry, sha256: hashSha256(this.keys[name]) };
    });
    this.config = { policy: 'api-policy.yaml', hold_s: 0, threads: 2, auditor_roles: ['audit'] };
    const listen = { agents: `127.0.0.1:${ports.agents}`, approvers: `127.0.0.1:${ports.approvers}` };
    this.writeConfig({ keys: keyEntries, ...config, listen: { ...listen, ...config?.listen } });
    this.writePolicy(policy);
    for (const [name, content] of Object.entries(files ?? {})) this.writeFile(name, content);
  }

  resolvePath(name) {
    return path.join(this.directory, name);
  }

  /** Replaces a file atomically. An object is written as JSON, which is valid YAML. */
  writeFile(name, content) {
    const isRaw = typeof content === 'string' || Buffer.isBuffer(content);
    fs.writeFileSync(this.resolvePath(`${name}.new`), isRaw ? content : JSON.stringify(content, null, 2));
    fs.renameSync(this.resolvePath(`${name}.new`), this.resolvePath(name));
  }

  writePolicy(policy) {
    this.writeFile('api-policy.yaml', policy);
  }

  /** Replaces these top-level keys of holdpoint.yaml; `undefined` removes one. */
  writeConfig(changes) {
    this.writeFile('holdpoint.yaml', Object.assign(this.config, changes));
  }

  async start(executable = binaryPath) {
    const [command, ...args] = [...this.wrapper, executable, 'serve', '--config', this.configFile];
    const child = (this.child = new Subprocess(command, args, { env: this.env, input: '' }));
    await waitUntil(async () => {
      assert.ok(!child.exit, `the gateway did not start:\n${child.stderr}`);
      return (await this.requestApi('GET', '/health').catch(() => null))?.status === 200;
    }, 'the gateway to start');
    return this;
  }

  /** Returns `{ code, signal }`. */
  async stop(signal = 'SIGTERM') {
    const exit = await this.child.stop(signal);
    this.child.assertNoCrash();
    return exit;
  }

  kill() {
    return this.stop('SIGKILL');
  }

  /** Sends SIGKILL, then starts again with the same directory and ports. */
  async restart() {
    await this.kill();
    return this.start();
  }

  sendSignal(name) {
    this.child.sendSignal(name);
  }

  /** Sends SIGHUP and returns the log line that reports the reload's result. */
  async reload() {
    const offset = this.child.stderr.length;
    this.sendSignal('SIGHUP');
    return waitUntil(() => this.child.stderr.slice(offset).match(/^.*reload.*\n/im)?.[0], 'a reload');
  }

  /** Parses the call log entries written to stdout so far. */
  readCallLog() {
    return this.child.stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  }

  /** Runs the executable in the gateway's directory, with `key` as HOLDPOINT_TOKEN. */
  runCli(args, { key, env, ...options } = {}) {
    const clientEnv = { HOLDPOINT_URL: this.approversUrl, HOLDPOINT_TOKEN: key };
    return runHoldpoint(args, { cwd: this.directory, env: { ...this.env, ...clientEnv, ...env }, ...options });
  }

  /** Sends a request to the agents' port. `key` defaults to `keys.agent`. */
  sendCall(method, target, options) {
    const defaults = { key: this.keys.agent, ca: this.ca };
    return sendRequest(this.agentsUrl, method, target, { ...defaults, ...options });
  }

  /** Sends a request to the approvers' port. */
  requestApi(method, target, options) {
    return sendRequest(this.approversUrl, method, target, { ca: this.ca, ...options });
  }

  /** Sends a call, asserts that it is parked, and returns the approval id. */
  async parkCall(method, target, options) {
    const response = await this.sendCall(method, target, options);
    assert.equal(response.code, 'approval_pending', response.text);
    return response.approvalId;
  }

  async #getJson(target, key, headers) {
    const response = await this.requestApi('GET', target, { key, headers });
    assert.equal(response.status, 200, response.text);
    return response.json;
  }

  getApproval(id, key = this.keys.alice, headers) {
    return this.#getJson(`/approvals/${id}`, key, headers);
  }

  async listApprovals(key = this.keys.alice, query = '', headers) {
    return (await this.#getJson(`/approvals?${query}`, key, headers)).approvals;
  }

  /** Waits for a pending approval, such as that of a held call, and returns it. */
  waitForPending(key) {
    return waitUntil(async () => (await this.listApprovals(key, 'status=pending'))[0], 'a parked call');
  }

  /** Waits until approval `id` has `status`, and returns it. */
  waitForStatus(id, status, key) {
    return waitUntil(async () => {
      const approval = await this.getApproval(id, key);
      return approval.status === status && approval;
    }, `approval ${id} to be ${status}`);
  }

  /** Posts a decision with the approval's current grant and digest, and returns the response. */
  async decide(id, decision, key = this.keys.alice, { headers, ...fields } = {}) {
    const { grant, digest } = await this.getApproval(id, key, headers);
    const json = { decision, grant: grant ?? undefined, digest, ...fields };
    return this.requestApi('POST', `/approvals/${id}`, { key, headers, json });
  }

  async #decideOrFail(...args) {
    const response = await this.decide(...args);
    assert.equal(response.status, 200, response.text);
    return response.json;
  }

  approve(id, key, fields) {
    return this.#decideOrFail(id, 'approve', key, fields);
  }

  reject(id, key, fields) {
    return this.#decideOrFail(id, 'reject', key, fields);
  }
}

/**
 * Creates a gateway's directory and reserves its ports, without starting it. Options: `policy` (YAML text or an
 * object), `config` (top-level keys of holdpoint.yaml; `hold_s` defaults to 0), `keys` (additional key entries by
 * name), `env`, `files` (contents by name), `ca` (to verify its listeners), `wrapper` (a command prefix).
 */
export async function prepareGateway(scope, options) {
  const gateway = new Gateway({ agents: await reservePort(), approvers: await reservePort() }, options);
  scope.after(async () => {
    if (!gateway.child) return;
    // SIGTERM lets a sanitizer report leaks. SIGKILL follows in case the drain waits on the test's connections.
    const timer = setTimeout(() => gateway.sendSignal('SIGKILL'), 2000);
    await gateway.stop().finally(() => clearTimeout(timer));
  });
  return gateway;
}

export async function startGateway(scope, options) {
  return (await prepareGateway(scope, options)).start();
}
