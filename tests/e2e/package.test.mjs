// Checks the output of `cmake --install` and the Docker example's files.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import YAML from 'yaml';

import { binaryPath, copyExample, createTempDirectory, runHoldpoint, runProcess, startProcess } from './support/index.mjs';

test('an installed copy has bash completion, and runs the demo outside the source tree', async (t) => {
  const prefix = createTempDirectory();
  const installed = await runProcess('cmake', ['--install', path.dirname(binaryPath), '--prefix', prefix]);
  assert.equal(installed.code, 0, installed.stderr);
  const files = ['share/holdpoint/api-policy.schema.yaml', 'lib/systemd/system/holdpoint.service'];
  for (const file of files) assert.ok(fs.existsSync(path.join(prefix, file)), file);

  const program = path.join(prefix, 'bin/holdpoint');
  const getCompletions = async (words) => {
    const script = `source share/bash-completion/completions/holdpoint
      COMP_WORDS=(holdpoint ${words}) && COMP_CWORD=$((\${#COMP_WORDS[@]} - 1))
      _holdpoint bin/holdpoint && echo "\${COMPREPLY[*]}"`;
    return (await runProcess('bash', ['-c', script], { cwd: prefix })).stdout.trim();
  };
  assert.equal(await getCompletions('pol'), 'policy');
  assert.equal(await getCompletions('policy d'), 'diff draft');
  assert.equal(await getCompletions('serve --c'), '--config');
  assert.equal(await getCompletions('policy check ""'), '');

  const demo = startProcess(t, program, ['demo', '--agents-port', '0', '--approvers-port', '0'], { cwd: prefix });
  const [inboxUrl] = await demo.waitForOutput(/(?<=inbox at )\S+/);
  assert.match(await (await fetch(inboxUrl)).text(), /<title>/);
  assert.equal((await demo.stop('SIGINT')).code, 0);
});

test('a command that cannot write to stdout exits with 1 and an error', async () => {
  const { code, stderr } = await runProcess('bash', ['-c', '"$0" init > /dev/full', binaryPath], { cwd: createTempDirectory() });
  assert.deepEqual([code, stderr], [1, 'holdpoint: cannot write to standard output\n']);
});

test('the Docker example accepts a key, and its replicas define every required variable', async () => {
  const cwd = copyExample('docker');
  for (const args of [
    ['keys', 'add', '--person', 'alice', '--config', 'config/holdpoint.yaml'],
    ['policy', 'check', '--strict', 'config/api-policy.yaml'],
  ]) {
    const { code, stderr } = await runHoldpoint(args, { cwd });
    assert.equal(code, 0, stderr);
  }
  const { stderr } = await runHoldpoint(['serve', '--config', 'config/holdpoint.yaml'], { cwd });
  const { services } = YAML.parse(fs.readFileSync(path.join(cwd, 'compose.yaml'), 'utf8'), { merge: true });
  for (const replica of [services.first, services.second]) {
    assert.deepEqual(Object.keys(replica.environment), stderr.match(/\b[A-Z]+_[A-Z]+\b/g).sort());
  }
});
