import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

import { prepareGateway } from './gateway.mjs';
import { runProcess, startProcess } from './process.mjs';
import { giveToUnprivilegedUser, isRoot, unprivilegedHoldpoint, unprivilegedWrapper } from './unprivileged.mjs';

/**
 * Starts a gateway (see prepareGateway) as the same unprivileged user that runs `holdpoint run`. `home` is that user's
 * home directory, with `files` in it, and `work` is the default working directory.
 * `buildOptions({ home })` returns the gateway's options.
 */
export async function startSandboxHost(scope, buildOptions, files = {}) {
  // The sandbox hides all of /tmp, which would make the tests of hidden files pass trivially.
  const home = fs.mkdtempSync(path.join(isRoot ? '/var/lib' : os.homedir(), 'holdpoint-test-'));
  const work = path.join(home, 'work');
  for (const [name, content] of Object.entries({ 'work/README': '', ...files })) {
    fs.mkdirSync(path.dirname(path.join(home, name)), { recursive: true });
    fs.writeFileSync(path.join(home, name), content);
  }
  const gateway = await prepareGateway(scope, { ...buildOptions({ home }), wrapper: unprivilegedWrapper });
  scope.after(() => fs.rmSync(home, { recursive: true, force: true }));
  for (const directory of [home, gateway.directory]) giveToUnprivilegedUser(directory);
  await gateway.start();

  function buildInvocation(command, { flags = ['--config', gateway.configFile], env, cwd = work, input } = {}) {
    const words = typeof command === 'string' ? ['sh', '-c', command] : command;
    const [program, ...args] = [...unprivilegedHoldpoint, 'run', ...flags, '--', ...words];
    const defaults = { HOME: home, PATH: '/usr/bin:/bin', XDG_CONFIG_HOME: undefined, HOLDPOINT_AGENT_KEY: gateway.keys.agent };
    return [program, args, { cwd, input: input ?? '', env: { ...gateway.env, ...defaults, ...env } }];
  }
  return {
    gateway,
    home,
    work,
    buildInvocation,
    /** Runs a shell script or an argument array under `holdpoint run`. Options: `flags`, `env`, `cwd`, `input`. */
    runConfined: (command, options) => runProcess(...buildInvocation(command, options)),
    startConfined: (command, options) => startProcess(scope, ...buildInvocation(command, options)),
  };
}
