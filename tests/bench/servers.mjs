// The upstream and the three proxies, each set up for the same job.
import { execFileSync } from 'node:child_process';
import { generateKeyPairSync, sign } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

import {
  createCertificates,
  createTempDirectory,
  openRawSocket,
  reservePort,
  startGateway,
  startProcess,
  waitUntil,
} from '../e2e/support/index.mjs';
import { buildTasksetPrefix } from './measure.mjs';

export const SECRET = 'sk_live_51Hq8ZbT4mXw2Lr9Vc7Nd3Kf6Jp0Ys';
const certificates = createCertificates();
const issuer = generateKeyPairSync('rsa', { modulusLength: 2048 });
const issuerKeyFile = path.join(createTempDirectory(), 'issuer.pem');
fs.writeFileSync(issuerKeyFile, issuer.publicKey.export({ type: 'spki', format: 'pem' }));

/** An RS256 token that Holdpoint and HAProxy both accept. */
export function signToken(sub = 'alice') {
  const claims = { iss: 'https://issuer.test', aud: 'holdpoint', sub, client_id: 'bot', exp: Math.floor(Date.now() / 1000) + 7200 };
  const signed = [{ alg: 'RS256', typ: 'JWT' }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
  return `${signed}.${sign('sha256', Buffer.from(signed), issuer.privateKey).toString('base64url')}`;
}

async function startPeer(scope, cpuSet, name, values, { directory = createTempDirectory(), env } = {}) {
  const template = fs.readFileSync(new URL(`peers/${name}`, import.meta.url), 'utf8');
  const file = path.join(directory, name);
  fs.writeFileSync(
    file,
    template.replace(/@(\w+)@/g, (_, key) => values[key]),
  );
  const commands = { 'haproxy.cfg': ['haproxy', '-f', file], 'squid.conf': ['squid', '-N', '-f', file] };
  const command = commands[name] ?? ['nginx', '-e', 'stderr', '-p', directory, '-c', file];
  const [program, ...args] = [...buildTasksetPrefix(cpuSet), ...command];
  const child = startProcess(scope, program, args, { env });
  const port = values.port ?? values.plain;
  await waitUntil(async () => {
    if (child.exit) throw new Error(child.stderr);
    return (await openRawSocket(port).catch(() => null))?.socket.destroy();
  });
  return { pid: child.process.pid, url: `http://127.0.0.1:${port}` };
}

/** Returns `{ port, tls }`. `files` are served under /files/, and every other path returns a small response. */
export async function startApi(scope, { tls = false, files = {} } = {}) {
  const directory = createTempDirectory();
  fs.mkdirSync(path.join(directory, 'files'));
  for (const [name, bytes] of Object.entries(files)) fs.writeFileSync(path.join(directory, 'files', name), bytes);
  const values = { plain: await reservePort(), tls: await reservePort(), cert: certificates.certFile, key: certificates.keyFile };
  await startPeer(scope, 'load', 'upstream.conf', values, { directory });
  return { port: tls ? values.tls : values.plain, tls };
}

/** Each proxy serves `api` under /shop, and returns `{ pid, url }`. */
export async function startNginx(scope, api, { large, events } = {}) {
  return startPeer(scope, 'proxy', 'nginx.conf', {
    port: await reservePort(),
    upstream: api.port,
    scheme: api.tls ? 'https' : 'http',
    secret: SECRET,
    ca: certificates.caFile,
    buffer: large ? '256k' : '4k',
    buffering: events ? 'off' : 'on',
  });
}

export async function startHaproxy(scope, api, { large, jwt } = {}) {
  const values = {
    port: await reservePort(),
    upstream: api.port,
    ssl: api.tls ? `ssl verify required ca-file ${certificates.caFile} verifyhost localhost` : '',
    secret: SECRET,
    issuer_key: issuerKeyFile,
    buffer: large ? 262144 : 16384,
  };
  return startPeer(scope, 'proxy', 'haproxy.cfg', values, { env: jwt ? { JWT: '1' } : {} });
}

/** A forward proxy that intercepts HTTPS. Also returns `ca`, the root that its clients must trust. */
export async function startSquid(scope) {
  // Squid switches to an unprivileged user, so its directory must be open to other users.
  const temporary = fs.mkdtempDisposableSync(path.join(os.tmpdir(), 'holdpoint-squid-'));
  scope.after(() => temporary.remove());
  const directory = temporary.path;
  fs.chmodSync(directory, 0o777);
  const signer = createCertificates();
  const copyFile = (source, name) => {
    fs.copyFileSync(source, path.join(directory, name));
    fs.chmodSync(path.join(directory, name), 0o755);
    return path.join(directory, name);
  };
  const squidPath = execFileSync('which', ['squid'], { encoding: 'utf8' }).trim();
  const values = {
    port: await reservePort(),
    directory,
    secret: SECRET,
    ca: copyFile(certificates.caFile, 'upstream-ca.pem'),
    bump_cert: copyFile(signer.caFile, 'bump.pem'),
    bump_key: copyFile(signer.caFile.replace(/pem$/, 'key'), 'bump.key'),
    certgen: copyFile(path.join(squidPath, '../../lib/squid/security_file_certgen'), 'certgen'),
  };
  return { ...(await startPeer(scope, 'proxy', 'squid.conf', values, { directory })), ca: signer.ca };
}

/** Starts a test gateway with production defaults. `shop` adds keys to its API's policy. */
export async function startHoldpoint(scope, api, { shop, config, keys, env, cpuSet = 'proxy' } = {}) {
  const gateway = await startGateway(scope, {
    policy: { apis: { shop: { base_url_env: 'URL', auth: 'bearer', token_env: 'SECRET', allowed_methods: ['*'], ...shop } } },
    env: { URL: `${api.tls ? 'https' : 'http'}://127.0.0.1:${api.port}`, SECRET, ...env },
    config: {
      threads: undefined,
      limits: { pending_per_caller: 2_000_000, parked_bytes_per_agent: 2 ** 40 },
      call_log: 'calls.jsonl',
      upstream_ca_file: certificates.caFile,
      jwt: [{ issuer: 'https://issuer.test', public_key_file: issuerKeyFile, agent_audience: 'holdpoint' }],
      ...config,
    },
    keys,
    wrapper: buildTasksetPrefix(cpuSet),
  });
  return Object.defineProperties(gateway, { pid: { get: () => gateway.child.process.pid }, url: { value: gateway.agentsUrl } });
}

/** Writes a wrk script that POSTs `body`, and returns its path. */
export function writePostScript(body, headers) {
  const directory = createTempDirectory();
  fs.writeFileSync(path.join(directory, 'body'), body);
  const lines = ['wrk.method = "POST"', `wrk.body = io.open("${directory}/body", "rb"):read("*a")`];
  for (const [name, value] of Object.entries(headers)) lines.push(`wrk.headers["${name}"] = "${value}"`);
  fs.writeFileSync(path.join(directory, 'post.lua'), lines.join('\n'));
  return path.join(directory, 'post.lua');
}

/** Options for startHoldpoint under which every POST needs its requester's approval. */
export const GATED_OPTIONS = { shop: { approval: { required_for: { methods: ['POST'] }, approvers: ['requester'], timeout_s: 86_400 } } };
