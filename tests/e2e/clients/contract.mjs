import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';

import { copyExample, waitUntil } from '../support/index.mjs';

/** Returns an example's `policy` text and the exports of its `module`. */
export async function loadExample(name, module = 'client.mjs') {
  const directory = copyExample(name);
  const policy = fs.readFileSync(path.join(directory, 'api-policy.yaml'), 'utf8');
  return { policy, ...(await import(pathToFileURL(path.join(directory, module)))) };
}

/**
 * The tests that every client must pass. `setUp(t)` returns the `gateway`; `sendAllowed()` and `sendGated(label)`,
 * which return the label echoed by the upstream or throw the client's error; and `countSent(label)`, the number of
 * upstream calls with that label. The error's message must match `expectedError`.
 */
export function testClient(name, setUp, expectedError = /approv/i) {
  test(name, async (t) => {
    const { gateway, sendAllowed, sendGated, countSent } = await setUp(t);

    await t.test("an allowed call returns the upstream's response", async () => {
      assert.equal(await sendAllowed(), 'read');
    });

    await t.test('a parked call throws, and a repeat after approval returns the response', async () => {
      await assert.rejects(sendGated('later'), (error) => expectedError.test(error.message) || assert.fail(error));
      const [approval, ...others] = await gateway.listApprovals();
      assert.deepEqual([approval.status, others, countSent('later')], ['pending', [], 0]);
      await gateway.approve(approval.approval_id);
      await gateway.waitForStatus(approval.approval_id, 'sent');
      assert.equal(await sendGated('later'), 'later');
      assert.equal(countSent('later'), 1);
      const findLogEntries = (text) => gateway.readCallLog().filter((line) => JSON.stringify(line).includes(text));
      await waitUntil(() => findLogEntries(approval.approval_id).length > 1, 'the repeat to be logged');
      const attempts = findLogEntries('approval_pending');
      assert.equal(attempts.length, 1, 'the client must not retry a parked call');
    });

    await t.test("a call approved during the hold returns the upstream's response", async () => {
      gateway.writeConfig({ hold_s: 20 });
      await gateway.restart();
      const approvalDone = gateway.waitForPending().then((approval) => gateway.approve(approval.approval_id));
      const [result] = await Promise.all([sendGated('held'), approvalDone]);
      assert.equal(result, 'held');
      assert.equal(countSent('held'), 1);
    });
  });
}

/** Builds `countSent` for an upstream from startUpstream. */
export const createCallCounter = (upstream) => (label) => upstream.calls.filter((call) => call.text.includes(label)).length;
