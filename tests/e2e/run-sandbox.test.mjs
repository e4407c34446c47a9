// What a command under `holdpoint run` can and cannot do. Every target is a file or socket that the test created.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import net from 'node:net';
import { after, test } from 'node:test';

import { createTempDirectory, startProcess, startUpstream, waitUntil } from './support/index.mjs';
import { startSandboxHost } from './support/sandbox.mjs';
import { buildShopPolicy } from './support/shop.mjs';
import { giveToUnprivilegedUser } from './support/unprivileged.mjs';

const SHOP_KEY = 'sk_shop_0123456789';
const upstream = await startUpstream({ after });
const credentialStores = ['.ssh/id_ed25519', '.aws/credentials', '.config/gh/hosts.yml', '.netrc', '.git-credentials', '.npmrc'];

const startHost = (scope, buildConfig = () => ({}), files = {}) =>
  startSandboxHost(
    scope,
    (paths) => ({ policy: buildShopPolicy(), env: { SHOP_URL: upstream.url, SHOP_KEY, METRICS: 'metrics_0123456789' }, config: buildConfig(paths) }),
    files,
  );
const { gateway, home, work, runConfined, startConfined, buildInvocation } = await startHost(
  { after },
  ({ home }) => ({ ledger: { path: `${home}/data/ledger.db` }, metrics_token_env: 'METRICS' }),
  { 'data/notes.txt': 'visible', 'cache/entry': '', ...Object.fromEntries(credentialStores.map((name) => [name, 'secret'])) },
);

/** Runs each script in one sandbox, and returns those that succeeded. */
async function listSuccessfulScripts(scripts, options, run = runConfined) {
  const loop = 'for script; do if sh -c "$script" >/dev/null 2>&1; then printf "%s\\n" "$script"; fi; done';
  const { code, stdout, stderr } = await run(['sh', '-c', loop, 'sh', ...scripts], options);
  assert.equal(code, 0, stderr);
  return stdout.split('\n').slice(0, -1);
}

test('the command gets stdin and its arguments, runs without root, and returns its exit status', async () => {
  const script = 'cat; id -u; printf "<%s>" "$@"; exit 42';
  const { code, stdout, stderr } = await runConfined(['sh', '-c', script, 'sh', '[1,2]', '--write', '', '--'], { input: 'in\n' });
  assert.match(stdout, /^in\n[1-9]\d*\n<\[1,2\]><--write><><-->$/);
  assert.deepEqual([code, stderr], [42, '']);
  assert.equal((await runConfined('kill -KILL $$')).code, 137);
  const missing = await runConfined(['no-such-command']);
  assert.equal(missing.code, 127);
  assert.match(missing.stderr, /cannot run no-such-command/);
});

test('signals reach the command, and no process outlives `run`', async () => {
  for (const signal of ['INT', 'TERM', 'HUP']) {
    const child = startConfined(`trap "exit 7" ${signal}; echo ready; sleep 60 & wait`);
    await child.waitForOutput(/ready/);
    assert.equal((await child.stop(`SIG${signal}`)).code, 7);
  }
  // `exited` waits for stdout to close, which the background process holds open.
  const child = startConfined('setsid sleep 600 & echo ready; wait');
  await child.waitForOutput(/ready/);
  assert.equal((await child.stop('SIGKILL')).signal, 'SIGKILL');
});

test('the command has the terminal and gets Ctrl-C once, but cannot inject input', async (t) => {
  const program = `import fcntl, signal, sys, termios, time
interrupts = []
signal.signal(signal.SIGINT, lambda *_: interrupts.append(1))
try: fcntl.ioctl(0, termios.TIOCSTI, b"x")
except PermissionError: print("injection refused")
print("ready", sys.stdin.isatty())
print("read", open("/dev/tty").readline().strip())
while not interrupts: time.sleep(0.05)
time.sleep(0.3)
print("interrupts", len(interrupts))`;
  const [command, args, { cwd, env }] = buildInvocation(['python3', '-c', program]);
  const line = [command, ...args].map((word) => `'${word}'`).join(' ');
  const terminal = startProcess(t, 'script', ['-qec', `exec ${line}`, '/dev/null'], { cwd, env });
  await terminal.waitForOutput(/injection refused\s+ready True/);
  terminal.process.stdin.write('hello\n');
  await terminal.waitForOutput(/read hello/);
  terminal.process.stdin.write('\x03');
  assert.equal((await terminal.exited).code, 0, terminal.stdout);
  assert.match(terminal.stdout, /interrupts 1/);
});

test('calls carry the agent key, one run id and the real credential, and the exit summary lists what is open', async () => {
  const script = `curl -sS -H "Authorization: Bearer $SHOP_KEY" -H "Holdpoint-Run: other" $SHOP_URL/items
    curl -sS -H "Holdpoint-Run: other" -d a=1 $SHOP_URL/plain
    curl -sS -p -H "Holdpoint-Run: other" -H "Transfer-Encoding: chunked" -d a=2 $SHOP_URL/tunnel
    curl -sS https://unknown.test/; curl -sS http://unknown.test/; echo; echo "run=$HOLDPOINT_RUN"`;
  const { stdout, stderr } = await runConfined(script, { flags: ['--url', gateway.agentsUrl] });
  assert.equal(upstream.calls.at(-1).headers.authorization, `Bearer ${SHOP_KEY}`);
  const approvals = await gateway.listApprovals(gateway.keys.alice, `run=${stdout.match(/run=(\S+)/)[1]}`);
  assert.deepEqual(approvals.map(({ agent, path }) => `${agent} ${path}`).sort(), ['support-bot /plain', 'support-bot /tunnel']);
  for (const { approval_id: id } of approvals) assert.match(stderr, new RegExp(`still open:.*${id}  pending  shop`, 's'));
  assert.match(stderr, /denied hosts.*\n {2}unknown\.test:443\n {2}unknown\.test:80\n$/);
});

test('large bodies pass through the relay unchanged', async (t) => {
  const echo = await startUpstream(t, ({ body }) => ({ body }));
  const host = await startSandboxHost(t, () => ({ policy: buildShopPolicy(), env: { SHOP_URL: echo.url, SHOP_KEY } }));
  const scripts = ['-T data', '-T - <data', '-p -T data'].map((options) => `curl -fsS $SHOP_URL/x ${options} | cmp - data`);
  await host.runConfined('head -c 5000000 /dev/urandom >data');
  assert.deepEqual(await listSuccessfulScripts(scripts, {}, host.runConfined), scripts);
});

test('the command cannot reach a loopback port or a Unix socket of the host', async (t) => {
  const other = await startUpstream(t);
  let connectionCount = 0;
  const socketPaths = [`${work}/host.sock`, `${home}/host.sock`, `\0holdpoint-test-${process.pid}`];
  for (const path of socketPaths) {
    const server = net.createServer((socket) => socket.end(`HTTP/1.0 200 OK\r\n\r\n${++connectionCount}`));
    await new Promise((resolve) => server.listen({ path, writableAll: path[0] !== '\0' }, resolve));
    t.after(() => server.close());
  }
  const scripts = [
    ...[other.url, `${gateway.approversUrl}/health`].flatMap((url) => [`curl -f --noproxy '*' ${url}`, `curl -f ${url}`, `curl -f -p ${url}`]),
    ...socketPaths.slice(0, 2).map((path) => `curl -f --noproxy '*' --unix-socket ${path} http://localhost/`),
    `curl -f --noproxy '*' --abstract-unix-socket ${socketPaths[2].slice(1)} http://localhost/`,
    `python3 -c 'import socket; socket.socketpair(type=socket.SOCK_DGRAM)'`,
  ];
  assert.deepEqual(await listSuccessfulScripts(scripts), []);
  assert.deepEqual([other.connectionCount, connectionCount], [0, 0]);
  // The same scripts do reach their targets without the sandbox.
  const direct = scripts.filter((script) => script.includes('--noproxy'));
  assert.deepEqual(await listSuccessfulScripts(direct, { flags: ['--url', gateway.agentsUrl, '--no-sandbox'] }), direct);
});

test("the command cannot decide an approval, even with a person's key", async () => {
  const id = await gateway.parkCall('POST', '/shop/refunds');
  const { grant, digest } = await gateway.getApproval(id);
  const body = JSON.stringify({ decision: 'approve', grant, digest });
  const curl = `curl -f -H 'Authorization: Bearer ${gateway.keys.alice}' --proxy-header 'Proxy-Authorization: Bearer ${gateway.keys.alice}' --json '${body}'`;
  const urls = [`${gateway.approversUrl}/approvals/${id}`, ...[gateway.agentsUrl, '$HTTP_PROXY'].map((base) => `${base}/_holdpoint/approvals/${id}`)];
  const scripts = urls.flatMap((url) => ['', '-p', "--noproxy '*'"].map((mode) => `${curl} ${mode} ${url}`));
  assert.deepEqual(await listSuccessfulScripts(scripts), []);

  // A second request on the connection is dropped, or is read as part of the tunnel.
  const gatewayHost = new URL(gateway.agentsUrl).host;
  const decision = `POST /_holdpoint/approvals/${id} HTTP/1.1\r\nHost: ${gatewayHost}\r\nConnection: close\r\nAuthorization: Bearer ${gateway.keys.alice}\r\nContent-Type: application/json\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
  const client = `const socket = net.connect(new URL(process.env.HTTP_PROXY).port, '127.0.0.1'); socket.write(fs.readFileSync(0)); socket.pipe(process.stdout)`;
  const cases = [[`GET ${upstream.url}/x`, ['200']], ['CONNECT host:port', ['400']], [`CONNECT ${gatewayHost}`, ['200', '403']]];
  for (const [requestLine, expectedStatuses] of cases) {
    const input = `${requestLine} HTTP/1.1\r\nHost: 127.0.0.1:${upstream.port}\r\nConnection: keep-alive\r\n\r\n${decision}`;
    const { stdout } = await runConfined([process.execPath, '-e', client], { input });
    assert.deepEqual(stdout.match(/(?<=HTTP\/1\.1 )\d+/g), expectedStatuses, stdout);
  }
  assert.equal((await gateway.getApproval(id)).status, 'pending');
});

test('no process in the sandbox has a key or a secret in its environment or arguments', async () => {
  const env = { HOLDPOINT_TOKEN: gateway.keys.alice, COPY: `Bearer ${SHOP_KEY}`, PERSON_KEY: `hp_${'0'.repeat(48)}`, GH_TOKEN: 'ghp_1', KEPT: 'yes' };
  const { stdout } = await runConfined('cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline', { env });
  for (const secret of [gateway.keys.agent, gateway.keys.alice, SHOP_KEY, env.PERSON_KEY, env.GH_TOKEN, gateway.env.METRICS]) {
    assert.ok(!stdout.includes(secret), secret);
  }
  assert.match(stdout, /\0KEPT=yes\0.*\0SHOP_KEY=placeholder\0/s);
  assert.doesNotMatch(stdout, /\0serve\0/);
});

test('the ledger, its key and the credential stores are unreadable, and other files are readable', async () => {
  const hidden = [...credentialStores, 'data/ledger.db', 'data/ledger.db-wal', 'data/ledger.db.key'].map((name) => `${home}/${name}`);
  for (const file of hidden) assert.ok(fs.existsSync(file), file);
  fs.symlinkSync(`${home}/data/ledger.db.key`, `${work}/link`);
  const readable = `cat ${home}/data/notes.txt`;
  const scripts = [readable, ...[...hidden, 'link'].map((file) => `cat ${file}`)];
  assert.deepEqual(await listSuccessfulScripts(scripts), [readable]);
  // A renamed store would be visible in the next run.
  const options = { cwd: home, flags: ['--config', gateway.configFile, '--write', '.'] };
  assert.deepEqual(await listSuccessfulScripts([...scripts, 'mv .config renamed'], options), [readable]);
});

test('a home directory under /tmp is readable, except for its credential stores', async () => {
  const HOME = createTempDirectory();
  for (const name of ['.gitconfig', '.netrc']) fs.writeFileSync(`${HOME}/${name}`, 'text');
  giveToUnprivilegedUser(HOME);
  assert.deepEqual(await listSuccessfulScripts(['cat ~/.gitconfig', 'cat ~/.netrc', 'touch ~/new'], { env: { HOME } }), ['cat ~/.gitconfig']);
});

test('a secret file stays hidden after it is rotated, also behind symbolic links', async (t) => {
  const buildOptions = ({ home }) => {
    const { shop } = buildShopPolicy({ token_env: undefined }).apis;
    const apis = { shop: { ...shop, token_file: `${home}/plain/token` }, linked: { ...shop, base_url_env: 'OTHER_URL', token_file: `${home}/linked/token` } };
    fs.symlinkSync('v1', `${home}/linked/current`);
    fs.symlinkSync('current/token', `${home}/linked/token`);
    return { policy: { apis }, env: { SHOP_URL: upstream.url, OTHER_URL: `${upstream.url}/other` } };
  };
  const host = await startSandboxHost(t, buildOptions, { 'plain/token': SHOP_KEY, 'plain/notes': 'visible\n', 'linked/v1/token': SHOP_KEY });
  const readAll = 'cat ../plain/* ../linked/token ../linked/*/token';
  const child = host.startConfined(`${readAll}; echo ready; until [ -e go ]; do sleep 0.05; done; ${readAll}`);
  await child.waitForOutput(/ready/);
  fs.mkdirSync(`${host.home}/linked/v2`);
  for (const name of ['plain/new', 'linked/v2/token']) fs.writeFileSync(`${host.home}/${name}`, 'sk_rotated_0123456789');
  fs.renameSync(`${host.home}/plain/new`, `${host.home}/plain/token`);
  fs.writeFileSync(`${host.work}/go`, '');
  await child.exited;
  assert.equal(child.stdout, 'visible\nready\nvisible\n');
});

test('the command writes only to the working directory, a private /tmp and each --write', async () => {
  const marker = `/tmp/holdpoint-private-${process.pid}`;
  const allowed = ['touch created', `touch ${marker}`, `touch ${home}/cache/created`];
  const refused = [`touch ${home}/created`, `touch ${home}/data/created`, `echo >>${home}/data/notes.txt`];
  const flags = ['--config', gateway.configFile, '--write', `${home}/cache`];
  assert.deepEqual(await listSuccessfulScripts([...allowed, ...refused], { flags }), allowed);
  assert.deepEqual([`${work}/created`, `${home}/cache/created`, marker].map(fs.existsSync), [true, true, false]);
});

test("npm's cache is private, unless the user chose one", async () => {
  fs.mkdirSync(`${home}/.npm`);
  giveToUnprivilegedUser(`${home}/.npm`);
  const script = 'cache=${npm_config_cache:-${NPM_CONFIG_CACHE:-$HOME/.npm}}; mkdir -p $cache/_cacache && printf %s $cache';
  const cases = [
    [{}, '/tmp/.npm'],
    [{ flags: ['--config', gateway.configFile, '--write', `${home}/.npm`] }, `${home}/.npm`],
    [{ env: { npm_config_cache: 'lower' } }, 'lower'],
    [{ env: { NPM_CONFIG_CACHE: 'upper' } }, 'upper'],
  ];
  for (const [options, expectedCache] of cases) {
    const env = { npm_config_cache: undefined, NPM_CONFIG_CACHE: undefined, ...options.env };
    assert.equal((await runConfined(script, { ...options, env })).stdout, expectedCache);
  }
});

test("the gateway's files are protected inside the working directory", async (t) => {
  const policy = JSON.stringify(buildShopPolicy());
  const host = await startHost(t, ({ home }) => ({ policy: `${home}/work/rules/policy.yaml` }), { 'work/rules/policy.yaml': policy });
  const edit = (file) => [`echo >>${file}`, `rm ${file}`, `echo >new; mv new ${file}`, `mv ${file} old`, `ln ${file} link`];
  const allowed = ['cat rules/policy.yaml', 'touch rules/other'];
  const nested = [...allowed, ...edit('rules/policy.yaml'), 'mv rules old-rules'];
  assert.deepEqual(await listSuccessfulScripts(nested, {}, host.runConfined), allowed);
  const permitted = ['touch other', 'curl -d a=1 $SHOP_URL/parked'];
  const beside = [...permitted,  ...edit('holdpoint.yaml'), ...edit('holdpoint.db'), 'cat holdpoint.db', 'cat holdpoint.db.key'];
  assert.deepEqual(await listSuccessfulScripts(beside, { cwd: host.gateway.directory, flags: ['--url', host.gateway.agentsUrl] }, host.runConfined), permitted);

  // Replacing the file detaches the mount that protects it.
  const child = host.startConfined('echo ready; sleep 60');
  await child.waitForOutput(/ready/);
  fs.writeFileSync(`${host.work}/rules/new`, policy);
  fs.renameSync(`${host.work}/rules/new`, `${host.work}/rules/policy.yaml`);
  assert.equal((await child.exited).code, 1);
  assert.match(child.stderr, /killed the command, because .*rules\/policy\.yaml was created, replaced or removed/);

  fs.symlinkSync('rules', `${host.work}/current`);
  host.gateway.writeConfig({ policy: `${host.work}/current/policy.yaml` });
  await waitUntil(async () => /symbolic link .*work\/current/.test((await host.runConfined('true')).stderr), 'a refusal');
});

test('`run` does not read a holdpoint.yaml that a command left in the working directory', async () => {
  await runConfined('mkdir planted; echo "invalid: [" >planted/holdpoint.yaml');
  // The command line is rejected after the address is chosen and before any connection.
  const { code, stderr } = await runConfined('true', { cwd: `${work}/planted`, flags: [], env: { HOLDPOINT_AGENT_KEY: undefined } });
  assert.match(stderr, /set HOLDPOINT_AGENT_KEY/);
  assert.equal(code, 2);
});

test('git hooks are read-only, and new git settings are disabled at exit', async () => {
  const cwd = `${work}/repository`;
  await runConfined('git init -q -b main repository && git -C repository config core.editor vi');
  const routine = 'git config user.name Bot && git config user.email bot@example.com && git commit -q --allow-empty -m First && git checkout -q --track -b feature main';
  assert.deepEqual(await runConfined(routine, { cwd }).then(({ code, stderr }) => [code, stderr]), [0, '']);
  const hookEdits = ['touch .git/hooks/pre-commit', 'mv .git/hooks .git/old', 'mv .git old'];
  assert.deepEqual(await listSuccessfulScripts(hookEdits, { cwd }), []);

  const edits = 'git remote add fork https://example.test/a.git; git config core.fsmonitor ./a; echo "[user][core] pager = ./b" >>.git/config; mkfifo .git/commondir; touch .git/hooks/pre-push';
  const { stderr } = await runConfined(edits, { cwd, flags: ['--config', gateway.configFile, '--write', '.git/hooks'] });
  assert.deepEqual(stderr.replaceAll(`  ${cwd}/.git/`, '').split('\n').slice(1, -1), [
    'commondir: not a regular file of at most 1 MiB (renamed)',
    'config: [core] fsmonitor = ./a (commented out)',
    'config: [remote "fork"] fetch = +refs/heads/*:refs/remotes/fork/*',
    'config: [remote "fork"] url = https://example.test/a.git',
    'config: [user][core] pager = ./b (commented out)',
    'hooks/pre-push',
  ]);
  const { stdout: settings } = await runConfined('git config --local --list', { cwd });
  assert.doesNotMatch(settings, /fsmonitor|pager/);
  assert.match(settings, /core\.editor=vi[^]*branch\.feature\.merge[^]*remote\.fork\.url/);
});

test('`run` refuses with the cause, and does not start the command', async () => {
  const failingPath = createTempDirectory();
  fs.writeFileSync(`${failingPath}/bwrap`, '#!/bin/sh\necho "bwrap: No permissions to create a new namespace" >&2; exit 1\n', { mode: 0o755 });
  giveToUnprivilegedUser(failingPath);
  const withFlags = (...flags) => ({ flags: ['--config', gateway.configFile, ...flags] });
  const cases = [
    [{ env: { HOLDPOINT_AGENT_KEY: undefined } }, 2, /set HOLDPOINT_AGENT_KEY/],
    [{ env: { HOLDPOINT_AGENT_KEY: 'hp_unknown' } }, 1, /answered 401/],
    [{ env: { HOLDPOINT_AGENT_KEY: gateway.keys.alice } }, 1, /needs an agent's key/],
    [{ flags: ['--url', gateway.approversUrl] }, 1, /not the agents' port/],
    [{ flags: ['--url', '127.0.0.1:8480'] }, 2, /must be http or https/],
    [{ flags: ['--config', 'missing.yaml'] }, 3, /missing\.yaml/],
    [withFlags('--url', gateway.agentsUrl), 2, /not both/],
    [withFlags('--write', 'missing'), 1, /missing writable: it does not exist/],
    [{ cwd: home }, 1, /contains your home directory/],
    [withFlags('--write', '/'), 1, /defeat the sandbox/],
    [withFlags('--write', `${home}/.ssh`), 1, /holds credentials/],
    [withFlags('--write', gateway.configFile), 1, /the gateway's own data/],
    [{ env: { PATH: work } }, 1, /install the bubblewrap package/],
    [{ env: { PATH: failingPath } }, 1, /No permissions.*cannot confine the command.*user namespaces/s],
  ];
  for (const [options, expectedCode, expectedMessage] of cases) {
    const { code, stdout, stderr } = await runConfined(['/bin/echo', 'started'], options);
    assert.match(stderr, expectedMessage);
    assert.deepEqual([code, stdout], [expectedCode, ''], stderr);
  }
});

test('with --no-sandbox the relay needs its password, and the key stays out of the environment', async () => {
  const script = 'curl -sS $SHOP_URL/x; echo; curl -s -o /dev/null -w "%{http_code}\\n" -x "${HTTP_PROXY#*@}" $SHOP_URL/x; head -1 $SSL_CERT_FILE; env';
  const { stdout } = await runConfined(script, { flags: ['--url', gateway.agentsUrl, '--no-sandbox'] });
  assert.match(stdout, /^\{"ok":true.*\n407\n-----BEGIN CERTIFICATE/);
  assert.ok(!stdout.includes(gateway.keys.agent));
});
