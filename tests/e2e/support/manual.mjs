import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';

import YAML from 'yaml';

import { createCertificates } from './certificates.mjs';
import { sendRequest } from './client.mjs';
import { createTempDirectory } from './directories.mjs';
import { reservePort } from './ports.mjs';
import { binaryPath, repositoryRoot, runProcess, startProcess } from './process.mjs';
import { startEgressProxy } from './proxy.mjs';
import { startUpstream } from './upstream.mjs';
import { waitUntil } from './wait.mjs';

export const recipePages = ['docs/coding-agent.md', 'docs/refunds.md', 'docs/mcp.md', 'docs/runbook.md'];

export const readRepositoryFile = (name) => fs.readFileSync(path.join(repositoryRoot, name), 'utf8');

/** Returns `{ language, text }` for each fenced block of `page` whose language matches `languagePattern`. */
export const parseCodeBlocks = (page, languagePattern) =>
  [...readRepositoryFile(page).matchAll(new RegExp(`^\`\`\`(${languagePattern})\n(.*?)^\`\`\``, 'gms'))].map(([, language, text]) => ({ language, text }));

/**
 * Executes a page's code blocks in order, as a reader would in one shell:
 * - `yaml` replaces api-policy.yaml.
 * - `sh` must exit with 0. A block that ends in `&` starts the gateway.
 * - `console` has commands after `$ `, each followed by its expected output, in which `…` matches any text.
 * The default ports are replaced by reserved ones, and `hold_s` is 0.
 */
export class Recipe {
  #configOverrides = { hold_s: 0 };

  /** `env` has the variables that the page tells the reader to set. `gateway` supplies an existing directory and ports. */
  static async open(scope, page, env, gateway) {
    const home = gateway?.directory ?? createTempDirectory();
    const ports = gateway?.ports ?? { agents: await reservePort(), approvers: await reservePort() };
    const approversUrl = `http://127.0.0.1:${ports.approvers}`;
    const PATH = `${path.dirname(binaryPath)}:${process.env.PATH}`;
    return Object.assign(new Recipe(), {
      scope,
      ports,
      approversUrl,
      blocks: parseCodeBlocks(page, 'sh|console|yaml'),
      envFile: path.join(createTempDirectory(), 'env'),
      env: { ...env, PATH, HOME: home, PWD: home, HOLDPOINT_URL: approversUrl, LC_ALL: 'C.UTF-8', no_proxy: '127.0.0.1' },
    });
  }

  /** Routes all of the gateway's https connections to one mock with a certificate for `hosts`, and returns the mock. */
  async mockHosts(hosts, handler) {
    const tls = createCertificates(hosts.map((host) => `DNS:${host}`).join());
    const upstream = await startUpstream(this.scope, handler, { tls });
    const { port } = await startEgressProxy(this.scope, { destinationPort: upstream.port });
    const caFile = path.join(createTempDirectory(), 'ca.pem');
    fs.writeFileSync(caFile, tls.ca);
    Object.assign(this.#configOverrides, { upstream_ca_file: caFile, egress_proxy_env: 'EGRESS_PROXY' });
    this.env.EGRESS_PROXY = `http://127.0.0.1:${port}`;
    return upstream;
  }

  async startGateway(command) {
    this.gatewayProcess = startProcess(this.scope, 'bash', ['-c', `exec ${command}`], { cwd: this.env.PWD, env: this.env });
    await waitUntil(async () => {
      assert.ok(!this.gatewayProcess.exit, this.gatewayProcess.stderr);
      return (await sendRequest(this.approversUrl, 'GET', '/health').catch(() => null))?.status === 200;
    }, 'the gateway to start');
  }

  /** Runs the blocks up to and including the next one that contains `text`, and returns that block's output. */
  async runThrough(text) {
    const index = this.blocks.findIndex((block) => block.text.includes(text));
    assert.ok(index >= 0, `no remaining block contains ${text}`);
    let output;
    for (const block of this.blocks.splice(0, index + 1)) output = await this.#runBlock(block);
    return output;
  }

  async finish() {
    for (const block of this.blocks.splice(0)) await this.#runBlock(block);
  }

  /** Waits until the newest approval has `status`, stores its short id in `$ID`, and returns the approval. */
  async selectApproval(status) {
    const approval = await waitUntil(async () => {
      const [newest] = (await sendRequest(this.approversUrl, 'GET', '/approvals', { key: this.env.PERSON_KEY })).json.approvals;
      return newest?.status === status && newest;
    }, `an approval with status ${status}`);
    this.env.ID = approval.approval_id.slice(0, 8);
    return approval;
  }

  async #runBlock({ language, text }) {
    if (language === 'yaml') return fs.writeFileSync(path.join(this.env.PWD, 'api-policy.yaml'), text);
    if (language === 'console') return this.#checkTranscript(text);
    if (text.endsWith('&\n')) return this.startGateway(text.slice(0, -2));
    const { code, stdout } = await this.#runScript(text);
    assert.equal(code, 0, `${text}\n${stdout}`);
    if (text.includes('holdpoint init')) this.#applyInitOutput(stdout);
    return stdout;
  }

  async #checkTranscript(text) {
    for (const entry of text.split(/^\$ /m).slice(1)) {
      const [, command, expectedOutput] = entry.match(/^((?:.*\\\n)*.*)\n([^]*)/);
      const pattern = expectedOutput.trim().split(/\n?…\n?/).map(RegExp.escape).join('[^]*');
      const output = (await this.#runScript(command)).stdout.trim();
      assert.ok(new RegExp(`^${pattern}$`).test(output), `$ ${entry}printed:\n${output}`);
    }
  }

  /** Runs `script` with stderr merged into stdout, and keeps its variables and working directory for the next one. */
  async #runScript(script) {
    const localScript = script
      .replaceAll(':8480', `:${this.ports.agents}`)
      .replaceAll(':8481', `:${this.ports.approvers}`)
      .replaceAll('holdpoint run', `$& --url http://127.0.0.1:${this.ports.agents}`);
    const prologue = `exec 2>&1; trap 'env -0 >${this.envFile}' EXIT`;
    const result = await runProcess('bash', ['-aec', `${prologue}\n${localScript}`], { cwd: this.env.PWD, env: this.env });
    const assignments = fs.readFileSync(this.envFile, 'utf8').split('\0').slice(0, -1);
    this.env = Object.fromEntries(assignments.map((assignment) => assignment.split(/=(.*)/s, 2)));
    return result;
  }

  #applyInitOutput(output) {
    for (const [, name, key] of output.matchAll(/(\w+_KEY)=(hp_\w+)/g)) this.env[name] = key;
    const configFile = path.resolve(this.env.PWD, output.match(/^Wrote (\S+)/)[1]);
    const config = YAML.parseDocument(fs.readFileSync(configFile, 'utf8'));
    for (const [name, port] of Object.entries(this.ports)) config.setIn(['listen', name], `127.0.0.1:${port}`);
    for (const [name, value] of Object.entries(this.#configOverrides)) config.set(name, value);
    fs.writeFileSync(configFile, config.toString({ lineWidth: 0 }));
  }
}
