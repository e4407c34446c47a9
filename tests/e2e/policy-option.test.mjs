import assert from 'node:assert/strict';
import { test } from 'node:test';

import { prepareMultiRuleShop, policy } from './support/multi-rule-shop.mjs';

test('policy check and policy diff take --policy', async (t) => {
  const gateway = await prepareMultiRuleShop(t, { files: { 'invalid.yaml': 'apis: 1', 'copy.yaml': policy } });
  const getExitCode = async (...args) => (await gateway.runCli(['policy', ...args])).code;
  assert.equal(await getExitCode('check', '--policy', 'copy.yaml'), 0);
  assert.equal(await getExitCode('check', '--policy', 'invalid.yaml'), 3);
  assert.equal(await getExitCode('diff', 'copy.yaml'), 0);
  assert.equal(await getExitCode('diff', 'copy.yaml', '--policy', 'invalid.yaml'), 3);
});
