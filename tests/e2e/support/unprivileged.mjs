import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

import { createTempDirectory } from './directories.mjs';
import { binaryPath } from './process.mjs';

export const isRoot = process.getuid() === 0;

/** Gives `directory` and its contents to the user that `unprivilegedHoldpoint` runs as. */
export function giveToUnprivilegedUser(directory) {
  if (isRoot) execFileSync('chown', ['-R', '65534:65534', directory]);
}

function buildCommand() {
  if (!isRoot) return [binaryPath];
  // The checkout may be in a directory that only root can enter.
  const directory = createTempDirectory();
  for (const parent of [directory, path.dirname(directory)]) fs.chmodSync(parent, 0o755);
  fs.copyFileSync(binaryPath, `${directory}/holdpoint`);
  return ['/usr/bin/setpriv', '--reuid=65534', '--regid=65534', '--clear-groups', `${directory}/holdpoint`];
}

/** The command that runs holdpoint without root. */
export const unprivilegedHoldpoint = buildCommand();

/** The same, as a gateway's `wrapper`. */
export const unprivilegedWrapper = ['sh', '-c', `shift; exec ${unprivilegedHoldpoint.map((word) => `'${word}'`).join(' ')} "$@"`, 'sh'];
