/** Calls `work(scope)` outside node:test, then runs the scope's cleanups in reverse order. */
export async function runInScope(work) {
  await using cleanups = new AsyncDisposableStack();
  return await work({ after: (cleanup) => cleanups.defer(cleanup) });
}
