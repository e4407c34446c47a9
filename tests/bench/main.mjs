// Runs the suites. Each default-exports `{ columns, rows }`, where `rows` maps a name to an async
// function that is given a scope and returns that row's cells.
import os from 'node:os';

import { runInScope } from '../e2e/support/index.mjs';
import { pinProcess } from './measure.mjs';

const SUITES = [
  ...['forwarding', 'interception', 'coding-agent', 'approvals', 'scale', 'isolation', 'features'],
  ...['budgets', 'lookups', 'search', 'operations', 'monitoring', 'policy', 'ledger'],
];

pinProcess(process.pid, 'load');
console.log(`${os.cpus().length} CPUs, ${os.cpus()[0].model}, Linux ${os.release()}`);
for (const selector of process.argv.length > 2 ? process.argv.slice(2) : SUITES) {
  const [suite, rowFilter = ''] = selector.split(':');
  const { columns, rows } = (await import(`./${suite}.mjs`)).default;
  const printRow = (cells) => console.log(`| ${cells.join(' | ')} |`);
  console.log(`\n## ${suite}\n`);
  printRow(['Work', ...columns]);
  printRow(['---', ...columns.map(() => '---')]);
  for (const [name, measure] of Object.entries(rows)) {
    if (name.includes(rowFilter)) printRow([name, ...(await runInScope(measure))]);
  }
}
