// Unmodified clients under `holdpoint run`, with the presets' real URLs. An egress proxy connects them all to one mock.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import { after, test } from 'node:test';

import { startGitServer } from './support/git.mjs';
import { createCertificates, repositoryRoot, startUpstream } from './support/index.mjs';
import { loadPreset } from './support/presets.mjs';
import { startEgressProxy } from './support/proxy.mjs';
import { startSandboxHost } from './support/sandbox.mjs';

const secrets = { GITHUB_TOKEN: 'ghp_real_0123456789abcdef', ANTHROPIC_API_KEY: 'sk-ant-real-0123456789abcdef' };
const gitServer = await startGitServer({ after });

function serveGit({ method, url, headers, body }, response) {
  if (headers.authorization !== `Basic ${btoa(`x-access-token:${secrets.GITHUB_TOKEN}`)}`) return { status: 401, body: '' };
  const relayResponse = (received) => received.pipe(response.writeHead(received.statusCode, received.headers));
  http.request(gitServer.url + url, { method, headers }, relayResponse).end(body);
}

function serveGitHubApi({ url, text }) {
  if (url !== '/graphql') return { json: { login: 'bot' } };
  if (text.includes('mutation')) return { json: { data: { mergePullRequest: { clientMutationId: null } } } };
  if (text.includes('__type')) return { json: { data: {} } };
  const pullRequest = { id: 'PR_1', number: 1, state: 'OPEN', title: 'Fix', mergeStateStatus: 'CLEAN', headRefName: 'fix', baseRefName: 'main' };
  return { json: { data: { repository: { pullRequest } } } };
}

// The first response calls the Bash tool. The second repeats the tool's result.
const toolCommand = 'curl -sS https://api.github.com/user';
function serveModel({ url, text }) {
  if (!url.startsWith('/v1/messages')) return { json: {} };
  const blocks = JSON.parse(text).messages.flatMap(({ content }) => content);
  const result = blocks.find(({ type }) => type === 'tool_result');
  const [block, delta] = result
    ? [{ type: 'text', text: '' }, { type: 'text_delta', text: `The tool printed ${result.content}` }]
    : [{ type: 'tool_use', id: 'toolu_1', name: 'Bash', input: {} }, { type: 'input_json_delta', partial_json: JSON.stringify({ command: toolCommand }) }];
  const usage = { input_tokens: 1, output_tokens: 1 };
  const events = [
    { type: 'message_start', message: { id: `msg_${blocks.length}`, type: 'message', role: 'assistant', model: 'mock', content: [], usage } },
    { type: 'content_block_start', index: 0, content_block: block },
    { type: 'content_block_delta', index: 0, delta },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason: result ? 'end_turn' : 'tool_use' }, usage },
    { type: 'message_stop' },
  ];
  return { headers: { 'content-type': 'text/event-stream' }, body: events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join('') };
}

const handlers = { 'github.com': serveGit, 'api.github.com': serveGitHubApi, 'api.anthropic.com': serveModel };
const tls = createCertificates(Object.keys(handlers).map((host) => `DNS:${host}`).join());
const upstream = await startUpstream({ after }, (call, response) => handlers[call.headers.host](call, response), { tls });
const egressProxy = await startEgressProxy({ after }, { destinationPort: upstream.port });
const { gateway, home, work, runConfined } = await startSandboxHost(
  { after },
  () => ({
    policy: { apis: { ...loadPreset('github').apis, ...loadPreset('anthropic').apis } },
    config: { upstream_ca_file: 'ca.pem', egress_proxy_env: 'EGRESS_PROXY' },
    files: { 'ca.pem': tls.ca },
    env: { ...secrets, EGRESS_PROXY: `http://127.0.0.1:${egressProxy.port}` },
  }),
  { '.gitconfig': '[user]\nname = Bot\nemail = bot@example.com\n', '.netrc': 'default password secret', '.npmrc': '', '.claude/.credentials.json': '{}' },
);

async function approvePendingCall() {
  const [{ approval_id: id }, ...others] = await gateway.listApprovals(gateway.keys.alice, 'status=pending');
  assert.deepEqual(others, []);
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
}

const url = 'https://api.github.com/user';
const clients = {
  curl: ['curl', '-fsS', url],
  requests: ['python3', '-c', `import requests; print(requests.get("${url}").text)`],
  httpx: ['python3', '-c', `import httpx; print(httpx.get("${url}").text)`],
  fetch: [process.execPath, '-e', `console.log(await (await fetch("${url}")).text())`],
  'gh api': ['gh', 'api', 'user'],
};
for (const [name, command] of Object.entries(clients)) {
  test(`${name} reaches an https API with no setting of its own`, async () => {
    const { code, stdout, stderr } = await runConfined(command);
    assert.deepEqual([code, stdout.trim(), stderr], [0, '{"login":"bot"}', '']);
    assert.equal(upstream.calls.at(-1).headers.authorization, `Bearer ${secrets.GITHUB_TOKEN}`);
  });
}

test("the command reaches its own server on localhost directly", async () => {
  const program = `const server = http.createServer((_, response) => response.end('own')).listen(0, '127.0.0.1', async () => {
    console.log(await (await fetch('http://127.0.0.1:' + server.address().port)).text());
    process.exit();
  })`;
  assert.equal((await runConfined([process.execPath, '-e', program])).stdout, 'own\n');
});

test('git clones and pushes a feature branch, and a 3 MB push to main lands once after approval', async () => {
  const first = await gitServer.getRef('main');

  const commit = (bytes) => `head -c ${bytes} /dev/urandom >data && git add data && git commit -qm Data`;
  const feature = await runConfined(`git clone -q https://github.com/acme/app.git && cd app && ${commit(100)} && git push -q origin HEAD:feature && git rev-parse HEAD`);
  assert.equal(feature.stdout.trim(), await gitServer.getRef('feature'), feature.stderr);

  const parked = await runConfined(`cd app && ${commit(3_000_000)} && git rev-parse HEAD && git push origin main`);
  assert.equal(parked.code, 1);
  assert.match(parked.stderr, /! \[remote rejected\] +main -> main .*approval_pending.*still open:.* pending +github_git/s);
  assert.equal(await gitServer.getRef('main'), first);

  await approvePendingCall();
  assert.equal(await gitServer.getRef('main'), parked.stdout.trim());
  const repeated = await runConfined('cd app && git push origin main');
  assert.deepEqual([repeated.code, repeated.stderr], [0, 'Everything up-to-date\n']);
  assert.equal(upstream.calls.filter(({ body }) => body.length > 3_000_000).length, 1);
});

test('gh pr merge parks and is sent once, and gh repo delete is refused with the reason', async () => {
  const countMerges = () => upstream.calls.filter(({ text }) => text.includes('mergePullRequest')).length;
  const merge = ['gh', 'pr', 'merge', '1', '--merge', '--repo', 'acme/app'];
  const parked = await runConfined(merge);
  assert.equal(parked.code, 1);
  assert.match(parked.stderr, /approval.*still open:.*Merge a pull request/s);
  assert.equal(countMerges(), 0);
  await approvePendingCall();
  assert.equal((await runConfined(merge)).code, 0);
  assert.equal(countMerges(), 1);

  const refused = await runConfined(['gh', 'repo', 'delete', 'acme/app', '--yes']);
  assert.equal(refused.code, 1);
  assert.match(refused.stderr, /HTTP 403: .*(denie|not allow)/i);
  assert.ok(upstream.calls.every(({ method }) => method !== 'DELETE'));
});

test('Claude Code completes a turn with a tool call against a mock model', async () => {
  // The sandbox's user may be unable to read the checkout.
  fs.copyFileSync(`${repositoryRoot}/tests/node_modules/@anthropic-ai/claude-code-linux-${process.arch}/claude`, `${work}/claude`);
  const inherited = Object.keys(process.env).filter((name) => /^(ANTHROPIC_|CLAUDE)/.test(name) && !(name in secrets));
  const env = {
    ...Object.fromEntries(inherited.map((name) => [name, undefined])),
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
    DISABLE_TELEMETRY: '1',
  };
  const flags = ['--config', gateway.configFile, '--write', `${home}/.claude`];
  const { code, stdout, stderr } = await runConfined(['./claude', '-p', 'Who am I?', '--allowedTools', 'Bash'], { flags, env });
  assert.deepEqual([code, stdout.trim()], [0, 'The tool printed {"login":"bot"}'], stderr);
  const modelCalls = upstream.calls.filter(({ url }) => url.startsWith('/v1/messages'));
  assert.deepEqual(modelCalls.map(({ headers }) => headers['x-api-key']), [secrets.ANTHROPIC_API_KEY, secrets.ANTHROPIC_API_KEY]);
});
