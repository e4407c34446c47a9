// Measurement helpers. The proxy runs on one CPU; the load generator and the upstream share the other.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

import { binaryPath, runProcess } from '../e2e/support/index.mjs';

const CPUS = { proxy: '0', load: '1', both: '0,1' };
export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);

export const buildTasksetPrefix = (cpuSet) => ['taskset', '-c', CPUS[cpuSet]];
export const pinProcess = (pid, cpuSet) => execFileSync('taskset', ['-apc', CPUS[cpuSet], String(pid)]);

export const computeMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Like `runInterleaved`, but returns each measurement's median. */
export async function measureMedians(measurements, rounds = ROUNDS) {
  return (await runInterleaved(measurements, rounds)).map(computeMedian);
}

/** Runs the measurements round-robin, discards one warm-up round, and returns each one's samples by round. */
export async function runInterleaved(measurements, rounds) {
  const samples = measurements.map(() => []);
  for (let round = 0; round <= rounds; round++) {
    for (const [i, measure] of measurements.entries()) samples[i].push(await measure());
  }
  return samples.map((values) => values.slice(1));
}

export async function measureMilliseconds(work) {
  const startTime = performance.now();
  await work();
  return performance.now() - startTime;
}

/** The CPU time of all a process's threads, in microseconds. */
export function readCpuTime(pid) {
  const readTaskTime = (task) => parseInt(fs.readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8'), 10);
  return fs.readdirSync(`/proc/${pid}/task`).reduce((sum, task) => sum + readTaskTime(task), 0) / 1000;
}

/** Returns the CPU microseconds of process `pid` per operation. `work` returns the operation count. */
export async function measureCpuPerOperation(pid, work) {
  const before = readCpuTime(pid);
  const count = await work();
  return (readCpuTime(pid) - before) / count;
}

/** Resident memory in KiB: VmRSS now, or VmHWM at its peak. */
export function readMemoryKib(pid, field = 'VmRSS') {
  return Number(fs.readFileSync(`/proc/${pid}/status`, 'utf8').match(`${field}:\\s*(\\d+)`)[1]);
}

async function captureStdout(command, args) {
  const { code, stdout, stderr } = await runProcess(command, args.map(String), { timeoutMs: 900_000 });
  assert.equal(code, 0, stdout + stderr);
  return stdout;
}

/** Runs wrk for `seconds` (at most 1), asserts that every request succeeded, and returns the request count. */
export async function runWrk(url, { headers = {}, connections = 64, script, seconds = 1 } = {}) {
  const args = ['-t1', `-c${connections}`, '-d1s', ...(script ? ['-s', script] : [])];
  for (const [name, value] of Object.entries(headers)) args.push('-H', `${name}: ${value}`);
  // wrk accepts only whole seconds, but prints its report on SIGINT.
  const [command, ...timeoutArgs] = seconds < 1 ? ['timeout', '--preserve-status', '-sINT', seconds, 'wrk'] : ['wrk'];
  const report = await captureStdout(command, [...timeoutArgs, ...args, url]);
  assert.doesNotMatch(report, /Non-2xx|Socket errors/);
  return Number(report.match(/(\d+) requests in/)[1]);
}

/** Runs holdpoint_load (load.cpp) and returns the number that it prints. */
export async function runLoadGenerator(...args) {
  return Number(await captureStdout(path.join(path.dirname(binaryPath), 'holdpoint_load'), args));
}

export const formatValue = (value, unit = '') => `${value.toLocaleString('en', { maximumSignificantDigits: 3 })}${unit && ` ${unit}`}`;
export const formatRatio = (value) => `${value.toFixed(2)}x`;
/** A shared machine's speed drifts, so each ratio is taken within a round. */
export const formatMedianRatio = (numerators, denominators) =>
  formatRatio(computeMedian(numerators.map((value, round) => value / denominators[round])));
export const formatComparison = ([small, large], unit) => [formatValue(small, unit), formatValue(large, unit), formatRatio(large / small)];

export const generateArray = (count, createItem) => Array.from({ length: count }, (_, i) => createItem(i));
