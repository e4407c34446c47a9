// git through the gateway beside git alone, and the start of `holdpoint run`.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';

import { runGitChecked, startGitServer } from '../e2e/support/git.mjs';
import { createTempDirectory, runHoldpoint } from '../e2e/support/index.mjs';
import { formatValue, measureMedians, measureMilliseconds, readCpuTime, readMemoryKib } from './measure.mjs';
import { startApi, startHoldpoint } from './servers.mjs';

// The content is random, so compression and deltas would only add git's own time.
const GIT_OPTIONS = ['-c', 'core.compression=0', '-c', 'core.bigFileThreshold=1k'];

/** Pushes one commit of `megabytes`, then clones it, directly and through the gateway. */
async function measureGitTransfer(scope, megabytes, operation) {
  const source = createTempDirectory();
  await runGitChecked(source, 'init', '--initial-branch=large');
  fs.writeFileSync(path.join(source, 'data.bin'), randomBytes(megabytes * 1e6));
  await runGitChecked(source, ...GIT_OPTIONS, 'add', '.');
  await runGitChecked(source, 'commit', '-m', 'Add data');

  const transfer = async (baseUrl) => {
    const url = `${baseUrl}/acme/app.git`;
    const push = await measureMilliseconds(() => runGitChecked(source, ...GIT_OPTIONS, 'push', url, 'large'));
    return operation === 'push' ? push : measureMilliseconds(() => runGitChecked(createTempDirectory(), 'clone', '--bare', url));
  };
  const direct = await transfer((await startGitServer(scope)).url);
  const shop = {
    protocol: 'git',
    allowed_methods: ['GET', 'POST'],
    approval: { required_for: { operations: [{ git: { ref: 'refs/heads/main' } }] }, approvers: ['requester'] },
  };
  const gateway = await startHoldpoint(scope, { port: new URL((await startGitServer(scope)).url).port }, { shop });
  const startCpuTime = readCpuTime(gateway.pid);
  const proxied = await transfer(`${gateway.url.replace('//', `//agent:${gateway.keys.agent}@`)}/shop`);
  const cpuMs = (readCpuTime(gateway.pid) - startCpuTime) / 1000;
  const usage = `${formatValue(cpuMs, 'ms')} of CPU, ${formatValue(readMemoryKib(gateway.pid, 'VmHWM') / 1024, 'MiB')}`;
  return [formatValue(proxied, 'ms'), formatValue(direct, 'ms'), usage];
}

const gitRows = [20, 200].flatMap((megabytes) => [
  [`git push of ${megabytes} MB`, (scope) => measureGitTransfer(scope, megabytes, 'push')],
  [`git clone of ${megabytes} MB (usage includes its push)`, (scope) => measureGitTransfer(scope, megabytes, 'clone')],
]);

export default {
  columns: ['Through Holdpoint', 'Direct', 'The gateway’s usage'],
  rows: {
    ...Object.fromEntries(gitRows),
    '`holdpoint run -- true`': async (scope) => {
      const gateway = await startHoldpoint(scope, await startApi(scope));
      const options = { cwd: createTempDirectory(), env: { ...gateway.env, HOLDPOINT_AGENT_KEY: gateway.keys.agent } };
      const runCommand = async () => {
        const { code, stderr } = await runHoldpoint(['run', '--config', gateway.configFile, '--', 'true'], options);
        assert.equal(code, 0, stderr);
      };
      const [elapsed] = await measureMedians([() => measureMilliseconds(runCommand)], 15);
      return [formatValue(elapsed, 'ms'), '', ''];
    },
  },
};
