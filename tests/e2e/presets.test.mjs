// The presets in examples/presets, `holdpoint policy add` and `holdpoint init --preset`.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import zlib from 'node:zlib';

import Anthropic from '@anthropic-ai/sdk';
import { WebClient } from '@slack/web-api';
import OpenAI from 'openai';
import YAML from 'yaml';

import { binaryPath, createTempDirectory, runChecked, runHoldpoint, startGateway, startUpstream } from './support/index.mjs';
import { getPresetPath, loadPreset, presetNames } from './support/presets.mjs';

const SECRET = 'upstream-secret-0123456789';
const SHOP_POLICY = `# Header comment
apis:
  shop:   # inline comment
    base_url_env: SHOP_URL
    auth: none
    allowed_methods: [GET]
    # trailing comment of shop

# Footer comment
`;

async function addPresets(content, ...args) {
  const cwd = createTempDirectory();
  const file = path.join(cwd, 'api-policy.yaml');
  if (content !== undefined) fs.writeFileSync(file, content);
  const result = await runHoldpoint(['policy', 'add', ...args], { cwd });
  return { ...result, file, text: fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : undefined };
}

const readPresetBody = (name) => fs.readFileSync(getPresetPath(name), 'utf8').replace(/^apis:\n/, '');

test('all presets together pass `check --strict`, and each passes its test file', async () => {
  const { code, stderr, file, text } = await addPresets(undefined, ...presetNames);
  assert.equal(code, 0, stderr);
  await runChecked(binaryPath, ['policy', 'check', '--strict', file]);
  for (const name of presetNames) assert.ok(text.includes(readPresetBody(name)), name);
  const testFiles = presetNames.map((name) => getPresetPath(`${name}.test`));
  assert.match(await runChecked(binaryPath, ['policy', 'test', ...testFiles]), /^\d+ passed, 0 failed$/);
});

test('`policy add` inserts after the last API and keeps every other byte', async () => {
  const expected = SHOP_POLICY.replace('of shop\n', `of shop\n\n${readPresetBody('stripe')}`);
  const transforms = {
    clean: (text) => text,
    'BOM and CRLF': (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`,
    'deeper indentation': (text) => text.replace(/^ /gm, '   '),
    'document markers': (text) => `---\n${text}...\n`,
    'a key after apis': (text) => `${text}tunnels: ["registry.example.com:443"]\n`,
  };
  for (const [name, transform] of Object.entries(transforms)) {
    const { text, stdout, stderr } = await addPresets(transform(SHOP_POLICY), 'stripe');
    assert.equal(text, transform(expected), `${name}: ${stderr}`);
    assert.match(stdout, /Added stripe.*\n.*STRIPE_API_KEY/);
  }
});

test('`policy add` accepts a policy that has no API yet', async () => {
  for (const content of ['', '# Empty', 'apis:', 'apis: {}  # none\n']) {
    const { code, stderr, text } = await addPresets(content, 'OpenAI', 'openai');
    assert.equal(code, 0, stderr);
    assert.deepEqual(YAML.parse(text), loadPreset('openai'));
  }
});

test('`policy add` leaves the file unchanged on an error or a dry run', async () => {
  const cases = [
    [SHOP_POLICY.replace('shop:', 'github_git:'), ['slack', 'github'], 1, /already has an API named "github_git"/],
    [JSON.stringify(YAML.parse(SHOP_POLICY)), ['slack'], 1, /written as JSON/],
    [SHOP_POLICY.replace('auth:', 'oauth:'), ['slack'], 3, /api-policy.yaml:5:5: unknown key "oauth"/],
    [SHOP_POLICY, ['gitlub'], 2, /unknown preset "gitlub"; expected one of .*github/],
    [SHOP_POLICY, ['slack', '--dry-run'], 0, /protocol: slack[^]*Nothing was written/],
    [SHOP_POLICY, ['slack', '--dry-run', '--json'], 0, /^{"written":false,"apis":\["slack"\],"variables":\["SLACK_BOT_TOKEN"\]/],
  ];
  for (const [content, args, expectedCode, expectedOutput] of cases) {
    const { code, stdout, stderr, text } = await addPresets(content, ...args);
    assert.deepEqual([code, text], [expectedCode, content], stderr);
    assert.match(stdout + stderr, expectedOutput);
  }
});

test('`init --preset` writes only the presets, extends an existing policy, and writes nothing on an error', async () => {
  const cwd = createTempDirectory();
  const readApiNames = (directory) => Object.keys(YAML.parse(fs.readFileSync(path.join(cwd, directory, 'api-policy.yaml'), 'utf8')).apis);
  const output = await runChecked(binaryPath, ['init', '--preset', 'github', '--preset', 'anthropic', 'new'], { cwd });
  assert.match(output, /ANTHROPIC_API_KEY, GITHUB_TOKEN/);
  assert.deepEqual(readApiNames('new'), ['github', 'github_git', 'anthropic']);

  fs.writeFileSync(path.join(cwd, 'api-policy.yaml'), SHOP_POLICY);
  assert.equal((await runHoldpoint(['init', '--preset', 'unknown'], { cwd })).code, 2);
  assert.ok(!fs.existsSync(path.join(cwd, 'holdpoint.yaml')));
  await runChecked(binaryPath, ['init', '--preset', 'slack'], { cwd });
  assert.deepEqual(readApiNames('.'), ['shop', 'slack']);
});

test('the Anthropic, OpenAI and Slack SDKs read through their presets, and their writes park', async (t) => {
  const upstream = await startUpstream(t);
  const apis = Object.assign({}, ...['anthropic', 'openai', 'slack'].map((name) => loadPreset(name, `${upstream.url}/${name}`).apis));
  const env = { ANTHROPIC_API_KEY: SECRET, OPENAI_API_KEY: SECRET, SLACK_BOT_TOKEN: SECRET };
  const gateway = await startGateway(t, { policy: { apis }, env });
  const apiKey = gateway.keys.agent;
  const anthropic = new Anthropic({ apiKey, authToken: null, baseURL: `${gateway.agentsUrl}/anthropic` });
  const openai = new OpenAI({ apiKey, baseURL: `${gateway.agentsUrl}/openai/v1` });
  const slack = new WebClient(apiKey, { slackApiUrl: `${gateway.agentsUrl}/slack/` });

  await anthropic.messages.create({ model: 'model', max_tokens: 1, messages: [] });
  await openai.responses.create({ model: 'model', input: 'Hello' });
  await slack.conversations.history({ channel: 'C1' });
  await assert.rejects(anthropic.messages.batches.create({ requests: [] }), /It is waiting/);
  await assert.rejects(openai.files.delete('file_1'), { code: 'approval_pending' });
  await assert.rejects(slack.chat.postMessage({ channel: 'C1', text: 'Hello' }), /approval_pending/);
  assert.deepEqual(
    upstream.calls.map(({ url, headers }) => [url, headers['x-api-key'] ?? headers.authorization]),
    [
      ['/anthropic/v1/messages', SECRET],
      ['/openai/v1/responses', `Bearer ${SECRET}`],
      ['/slack/conversations.history', `Bearer ${SECRET}`],
    ],
  );
});

test("GitHub's clone token is masked in REST responses, and GraphQL cannot select it", async (t) => {
  const formatRepositories = (token) => JSON.stringify([{ name: 'temp_clone_token', temp_clone_token: token, parent: { temp_clone_token: null } }], null, 2);
  const body = formatRepositories('ABCDEF');
  const responses = {
    '/plain': { body },
    '/gzip': { headers: { 'content-encoding': 'gzip' }, body: zlib.gzipSync(body) },
    '/stored': { headers: { 'content-encoding': 'gzip', etag: '"1"' }, body: zlib.gzipSync(body) },
  };
  const upstream = await startUpstream(t, ({ url }) => responses[url.replace(/^\/\w+/, '')]);
  const { github } = loadPreset('github', `${upstream.url}/github`).apis;
  const anonymous = { ...github, base_url: `${upstream.url}/anonymous`, auth: 'none', token_env: undefined };
  const gateway = await startGateway(t, { policy: { apis: { github, anonymous } }, env: { GITHUB_TOKEN: SECRET } });
  const headers = { authorization: `Bearer ${gateway.keys.agent}`, 'content-type': 'application/json' };
  for (const target of ['github', 'anonymous'].flatMap((api) => Object.keys(responses).map((name) => api + name))) {
    assert.equal(await (await fetch(`${gateway.agentsUrl}/${target}`, { headers })).text(), formatRepositories('******'), target);
  }

  const callCount = upstream.calls.length;
  for (const query of ['{ node { tempCloneToken } }', '{ node { a: tempCloneToken } }', '{ node { ...F } } fragment F on Repository { a: tempCloneToken }']) {
    const response = await fetch(`${gateway.agentsUrl}/github/graphql`, { method: 'POST', headers, body: JSON.stringify({ query }) });
    assert.match(await response.text(), /selects tempCloneToken, which response_secrets lists/);
  }
  assert.equal(upstream.calls.length, callCount);
});
