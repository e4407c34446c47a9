import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `predicate` returns a truthy value, and returns that value. */
export async function waitUntil(predicate, description = predicate.toString(), timeoutMs = 15_000) {
  const deadline = Date.now() + timeoutMs;
  for (let delayMs = 5; ; delayMs = Math.min(delayMs * 2, 100)) {
    const result = await predicate();
    if (result) return result;
    if (Date.now() > deadline) throw new Error(`timed out after ${timeoutMs} ms waiting for ${description}`);
    await sleep(delayMs);
  }
}
