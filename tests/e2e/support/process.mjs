import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import path from 'node:path';

import { waitUntil } from './wait.mjs';

export const repositoryRoot = path.resolve(import.meta.dirname, '../../..');
export const binaryPath = path.resolve(repositoryRoot, process.env.HOLDPOINT_BIN ?? 'build/holdpoint');
export const isSanitized = () => /__[at]san_init/.test(execFileSync('nm', ['-D', binaryPath], { encoding: 'utf8' }));

const SANITIZER_REPORT = /(ERROR|WARNING): \w+Sanitizer|: runtime error: |broken invariant/;

/** A child process whose output accumulates in `stdout` and `stderr`. */
export class Subprocess {
  stdout = '';
  stderr = '';
  /** `{ code, signal }` after it exits. */
  exit = null;
  #sentSignals = new Set();

  constructor(command, args, { env, cwd, input } = {}) {
    this.process = spawn(command, args, { cwd, env: { ...process.env, ...env } });
    this.process.stdout.setEncoding('utf8').on('data', (text) => (this.stdout += text));
    this.process.stderr.setEncoding('utf8').on('data', (text) => (this.stderr += text));
    this.process.stdin.on('error', () => {});
    if (input !== undefined) this.process.stdin.end(input);
    this.exited = new Promise((resolve) => {
      this.process.on('error', (error) => (this.stderr += error.message));
      this.process.on('close', (code, signal) => resolve((this.exit = { code, signal })));
    });
  }

  sendSignal(name) {
    this.#sentSignals.add(name);
    this.process.kill(name);
  }

  /** Sends `signal` and waits for the process to exit. */
  stop(signal = 'SIGTERM') {
    this.sendSignal(signal);
    return this.exited;
  }

  /** Waits until stdout or stderr matches `pattern`, and returns the match. */
  waitForOutput(pattern) {
    return waitUntil(() => {
      const output = this.stdout + this.stderr;
      const match = output.match(pattern);
      assert.ok(match || !this.exit, `the process exited without printing ${pattern}:\n${output}`);
      return match;
    }, `${pattern} to be printed`);
  }

  assertNoCrash() {
    const signal = this.exit?.signal;
    assert.ok(!signal || this.#sentSignals.has(signal), `crashed with ${signal}:\n${this.stderr}`);
    assert.doesNotMatch(this.stderr, SANITIZER_REPORT, this.stderr);
  }
}

/** Starts a long-running process, which is killed when `scope` ends. Options: `env`, `cwd`, `input`. */
export function startProcess(scope, command, args, options) {
  const child = new Subprocess(command, args, options);
  scope.after(async () => {
    await child.stop('SIGKILL');
    child.assertNoCrash();
  });
  return child;
}

/** Runs a process to completion and returns `{ code, stdout, stderr }`. A crash fails the test. */
export async function runProcess(command, args, { timeoutMs = 60_000, ...options } = {}) {
  const child = new Subprocess(command, args, { input: '', ...options });
  const timer = setTimeout(() => child.sendSignal('SIGKILL'), timeoutMs);
  const { code } = await child.exited;
  clearTimeout(timer);
  child.assertNoCrash();
  assert.notEqual(code, null, `${command} did not exit within ${timeoutMs} ms:\n${child.stdout}${child.stderr}`);
  return { code, stdout: child.stdout, stderr: child.stderr };
}

/** Like `runProcess`, but asserts exit code 0 and returns the trimmed stdout. */
export async function runChecked(command, args, options) {
  const { code, stdout, stderr } = await runProcess(command, args, options);
  assert.equal(code, 0, stdout + stderr);
  return stdout.trim();
}

export const runHoldpoint = (args, options) => runProcess(binaryPath, args, options);
