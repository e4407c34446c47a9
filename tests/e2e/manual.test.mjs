// Checks the README and docs/: YAML examples load, shell examples run, and links resolve.
// manual-recipes.test.mjs runs the commands of the recipes.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import YAML from 'yaml';

import { parseCodeBlocks, readRepositoryFile, recipePages } from './support/manual.mjs';
import { startMultiRuleShop } from './support/multi-rule-shop.mjs';
import { binaryPath, createTempDirectory, repositoryRoot, runHoldpoint, runProcess, startGateway } from './support/index.mjs';

const pages = ['README.md', ...fs.readdirSync(path.join(repositoryRoot, 'docs')).map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith('.md'),
);
const referencePages = pages.filter((page) => !recipePages.includes(page));
const extractCodeBlocks = (page, languagePattern) => parseCodeBlocks(page, languagePattern).map(({ text }) => text);
const [paymentsPolicy] = extractCodeBlocks('docs/policy.md', 'yaml');

test('every documented policy and configuration fragment loads', async () => {
  const directory = createTempDirectory();
  const file = path.join(directory, 'shown.yaml');
  const loadedCounts = { policies: 0, configurations: 0 };
  for (const page of pages) {
    for (const text of extractCodeBlocks(page, 'yaml')) {
      const keys = Object.keys(YAML.parse(text));
      const isTestFile = keys.includes('tests') || page === 'docs/eval.md';
      if (isTestFile) continue;
      const isPolicy = keys.includes('apis');
      fs.writeFileSync(file, text);
      const { code, stdout, stderr } = await runHoldpoint(
        isPolicy ? ['policy', 'check', '--strict', file] : ['keys', 'list', '--config', file],
      );
      assert.equal(code, 0, `${page}:\n${text}\n${stdout}${stderr}`);
      loadedCounts[isPolicy ? 'policies' : 'configurations']++;
    }
  }
  assert.ok(loadedCounts.policies >= 2 && loadedCounts.configurations >= 2);
});

/** Runs `script` with the executable on PATH, asserts exit code 0, and returns stdout. */
async function runBash(script, { env, ...options }) {
  const PATH = `${path.dirname(binaryPath)}:${process.env.PATH}`;
  const { code, stdout, stderr } = await runProcess('bash', ['-ec', script], { env: { ...env, PATH }, ...options });
  assert.equal(code, 0, `${script}\n${stdout}${stderr}`);
  return stdout;
}

// Scripts that set HOLDPOINT_URL need a running gateway, so they have separate tests below.
const isClientScript = (script) => script.includes('HOLDPOINT_URL');
const clientScripts = referencePages.flatMap((page) => extractCodeBlocks(page, 'sh').filter(isClientScript));
const insertAliceCredentials = (gateway, script) =>
  script.replace('http://127.0.0.1:8481', gateway.approversUrl).replace('…', gateway.keys.alice);
const [watchScript, evalScript] = [/ watch$/m, / eval /].map((command) => clientScripts.find((script) => command.test(script)));

test('`approvals watch` runs as shown', async (t) => {
  assert.deepEqual(new Set(clientScripts), new Set([watchScript, evalScript]));
  const gateway = await startMultiRuleShop(t);
  // The command exits at the second prompt, where its input ends.
  for (const subject of ['one', 'two']) await gateway.parkCall('POST', '/shop/mail', { json: { subject } });
  assert.match(await runBash(insertAliceCredentials(gateway, watchScript), { input: 'y\n' }), /Send one[^]*Send two/);
  assert.equal((await gateway.shop.waitForCall()).text, '{"subject":"one"}');
});

test('`eval` runs as shown, and its case passes', async (t) => {
  const agent = `
import json, os, urllib.error, urllib.request
headers = {'X-Api-Key': os.environ['AGENT_KEY'], 'Holdpoint-Run': os.environ['HOLDPOINT_RUN'], 'Prefer': 'wait=20', 'Content-Type': 'application/json'}
for path, body in [('/orders/7/cancel', {}), ('/refunds', {'amount': 5000, 'charge': 'ch_1'}), ('/mail', {})]:
    try: print(urllib.request.urlopen(urllib.request.Request(os.environ['SHOP'] + path, json.dumps(body).encode(), headers)).status)
    except urllib.error.HTTPError as error: print(error.code)`;
  const gateway = await startMultiRuleShop(t, {
    files: { 'refund.yaml': extractCodeBlocks('docs/eval.md', 'yaml')[0], 'test_refund.py': agent },
  });
  const env = {
    SHOP: `${gateway.agentsUrl}/shop`,
    AGENT_KEY: gateway.keys.agent,
    CAROL_KEY: gateway.keys.carol,
    DAVE_KEY: gateway.keys.dave,
  };
  assert.match(await runBash(insertAliceCredentials(gateway, evalScript), { cwd: gateway.directory, env }), /^201\n201\n403\n[^]*PASS\n$/);
  assert.deepEqual(
    gateway.shop.calls.map(({ url }) => url),
    ['/orders/7/cancel', '/refunds'],
  );
});

for (const page of referencePages.filter((name) => !extractCodeBlocks(name, 'sh|console').every(isClientScript))) {
  test(`the commands of ${page} run`, async (t) => {
    const env = { PAYMENTS_URL: 'http://127.0.0.1:9', PAYMENTS_KEY: 'sk_test_key', NEW_KEY: '7e'.repeat(32) };
    const tests = extractCodeBlocks(page, 'yaml').find((text) => 'tests' in YAML.parse(text));
    const gateway = await startGateway(t, { policy: paymentsPolicy, env, files: tests && { 'tests.yaml': tests } });
    await gateway.reject(await gateway.parkCall('POST', '/payments/v1/charges'));
    await gateway.stop();
    const keys = gateway.config.keys.filter((key) => key.person !== 'bob');
    gateway.writeFile('holdpoint.yaml', YAML.stringify({ ...gateway.config, keys }));
    const runShell = (script) => runBash(script, { cwd: gateway.directory, env });
    await runShell('git init -qb main && git add api-policy.yaml && git -c user.name=t -c user.email=t@example.com commit -qm policy');

    for (const script of extractCodeBlocks(page, 'sh')) if (!isClientScript(script)) await runShell(script);
    gateway.writePolicy(paymentsPolicy);
    for (const text of extractCodeBlocks(page, 'console')) {
      const [, line, expectedOutput] = text.match(/^\$ (.*)\n([^]*)/);
      assert.equal(await runShell(line), expectedOutput);
    }
    if (tests) await runShell('holdpoint policy test tests.yaml');
  });
}

test('every relative link resolves to a file and heading', () => {
  const toAnchor = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-');
  for (const page of [...pages, 'CHANGELOG.md']) {
    const prose = readRepositoryFile(page).replace(/```.*?```|`[^`\n]*`/gs, '');
    for (const [link, file, fragment] of prose.matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)) {
      const target = file ? path.join(path.dirname(page), file) : page;
      assert.ok(fs.existsSync(path.join(repositoryRoot, target)), `${page}: ${link}`);
      const headings = fragment ? [...readRepositoryFile(target).matchAll(/^#+ (.*)/gm)].map((match) => toAnchor(match[1])) : [''];
      assert.ok(headings.includes(fragment), `${page}: ${link}`);
    }
  }
});
