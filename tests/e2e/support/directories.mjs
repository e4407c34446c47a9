import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

import { repositoryRoot } from './process.mjs';

// Removed at process exit, after every subprocess that uses it has stopped.
const parent = fs.mkdtempDisposableSync(path.join(os.tmpdir(), 'holdpoint-test-'));
process.on('exit', () => parent.remove());

export function createTempDirectory() {
  return fs.mkdtempSync(path.join(parent.path, 'in-'));
}

/** Copies examples/NAME to a temporary directory, with the tests' node_modules linked into it. */
export function copyExample(name) {
  const directory = createTempDirectory();
  fs.cpSync(path.join(repositoryRoot, 'examples', name), directory, { recursive: true });
  fs.symlinkSync(path.join(repositoryRoot, 'tests/node_modules'), path.join(directory, 'node_modules'));
  return directory;
}
