import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { runGit, runGitChecked, startGitServer } from './support/git.mjs';
import { createTempDirectory, startGateway } from './support/index.mjs';
import { startProvider } from './support/provider.mjs';

const MEBIBYTE = 1024 * 1024;

/** Starts a git server and a gateway, and clones the repository through the gateway. */
async function cloneThroughGateway(t, { config, keys } = {}) {
  const server = await startGitServer(t);
  const code = {
    base_url: server.url,
    auth: 'basic',
    username_env: 'GIT_USERNAME',
    password_env: 'GIT_TOKEN',
    protocol: 'git',
    allowed_methods: ['GET', 'POST'],
    allowed_operations: [{ path: '/acme/app' }],
    denied_operations: [{ git: { ref: 'refs/tags/*' } }],
    approval: {
      required_for: { operations: [{ git: { ref: 'refs/heads/main' } }] },
      approvers: ['requester'],
      standing: { max_uses: 5, max_s: 600 },
    },
    ...keys,
  };
  const env = { GIT_USERNAME: 'x-access-token', GIT_TOKEN: 'upstream-token-1234' };
  const gateway = await startGateway(t, { policy: { apis: { code } }, env, config });
  const baseUrl = `${gateway.agentsUrl.replace('//', `//agent:${gateway.keys.agent}@`)}/code`;
  const directory = createTempDirectory();
  const git = (...args) => runGit(directory, ...args);
  const clone = await git('clone', `${baseUrl}/acme/app.git`, '.');
  /** Commits `size` random bytes and returns the commit id. */
  const commitFile = async (size = 10) => {
    fs.writeFileSync(path.join(directory, 'data.bin'), randomBytes(size));
    await runGitChecked(directory, 'add', '.');
    await runGitChecked(directory, 'commit', '-m', 'Change data');
    return runGitChecked(directory, 'rev-parse', 'HEAD');
  };
  return { server, gateway, baseUrl, git, clone, commitFile };
}

/** Asserts that git reported the push to main as pending, and returns the approval id. */
function getPendingApprovalId({ code, stderr }) {
  assert.equal(code, 1, stderr);
  assert.doesNotMatch(stderr, /Everything up-to-date/);
  const match = /! \[remote rejected\] .*-> main \(approval_pending (\S+)\)/.exec(stderr);
  assert.ok(match, stderr);
  return match[1];
}

test('clone and an ungated push use the upstream credential, and a large push is streamed', async (t) => {
  const { server, git, clone, commitFile } = await cloneThroughGateway(t, { config: { limits: { body_bytes: MEBIBYTE } } });
  assert.equal(clone.code, 0, clone.stderr);
  await commitFile();
  getPendingApprovalId(await git('push', 'origin', 'main'));
  const commit = await commitFile(3 * MEBIBYTE);
  const push = await git('push', 'origin', 'HEAD:refs/heads/feature');
  assert.equal(push.code, 0, push.stderr);
  assert.equal(await server.getRef('feature'), commit);
  const expected = `Basic ${btoa('x-access-token:upstream-token-1234')}`;
  assert.ok(server.requests.every(({ headers }) => headers.authorization === expected));

  await commitFile(3 * MEBIBYTE);
  assert.match((await git('push', 'origin', 'main')).stderr, /\[remote rejected\] .*\(body_too_large\)/);
});

for (const size of [10, 3 * MEBIBYTE]) {
  test(`a gated push of ${size} bytes needs one approval and is sent once`, async (t) => {
    const { server, gateway, git, commitFile } = await cloneThroughGateway(t);
    const initialCommit = await server.getRef('main');
    const commit = await commitFile(size);
    const push = await git('push', '-o', 'ci.skip', 'origin', 'main');
    const id = getPendingApprovalId(push);
    assert.match(push.stderr, /^remote: approval_pending: /m);
    assert.equal(getPendingApprovalId(await git('-c', 'pack.compression=0', 'push', '-o', 'ci.skip', 'origin', 'main')), id);
    assert.equal((await gateway.listApprovals()).length, 1);
    assert.equal(await server.getRef('main'), initialCommit);

    const { summary, body } = await gateway.getApproval(id);
    assert.equal(summary, 'git push to /acme/app: update refs/heads/main');
    assert.deepEqual(body.updates, [{ ref: 'refs/heads/main', action: 'update', old: initialCommit, new: commit }]);
    assert.deepEqual(body.options, ['ci.skip']);
    assert.ok(body.pack_bytes > size);

    const requestCount = server.requests.length;
    await gateway.approve(id);
    await gateway.waitForStatus(id, 'sent');
    assert.equal(await server.getRef('main'), commit);
    assert.equal(server.requests.length, requestCount + 1);
    assert.match((await git('push', 'origin', 'main')).stderr, /Everything up-to-date/);
  });
}

test('git gets its Basic challenge when a token issuer is configured', async (t) => {
  const { issuer } = await startProvider(t);
  const { clone } = await cloneThroughGateway(t, { config: { jwt: [{ issuer, agent_audience: 'agents' }] } });
  assert.equal(clone.code, 0, clone.stderr);
});

test('a push that is approved while it is held succeeds', async (t) => {
  const { server, gateway, git, commitFile } = await cloneThroughGateway(t, { config: { hold_s: 30 } });
  const commit = await commitFile();
  const push = git('push', 'origin', 'main');
  await gateway.approve((await gateway.waitForPending()).approval_id);
  assert.equal((await push).code, 0, (await push).stderr);
  assert.equal(await server.getRef('main'), commit);
});

test('a stored success is not replayed after the ref was reset', async (t) => {
  const { server, gateway, git, commitFile } = await cloneThroughGateway(t);
  const initialCommit = await server.getRef('main');
  await commitFile();
  const id = getPendingApprovalId(await git('push', 'origin', 'main'));
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
  await runGitChecked(server.directory, 'update-ref', 'refs/heads/main', initialCommit);
  assert.match((await git('push', 'origin', 'main')).stderr, /\[remote rejected\] .*\(duplicate_call/);
  assert.notEqual(getPendingApprovalId(await git('push', 'origin', 'main')), id);
  assert.equal(await server.getRef('main'), initialCommit);
});

test('a standing permission covers only pushes with the same refs and actions', async (t) => {
  const { server, gateway, git, commitFile } = await cloneThroughGateway(t, { config: { hold_s: 30 } });
  await commitFile();
  const push = git('push', 'origin', 'main');
  await gateway.approve((await gateway.waitForPending()).approval_id, undefined, { standing: { uses: 3, seconds: 600 } });
  await push;
  const commit = await commitFile();
  assert.equal((await git('push', 'origin', 'main')).code, 0);
  assert.equal(await server.getRef('main'), commit);
  const deletion = await git('-c', 'http.extraHeader=Prefer: wait=0', 'push', 'origin', ':main');
  assert.match(deletion.stderr, /\[remote rejected\] +main \(approval_pending /);
});

test('git prints the reason for each kind of denial', async (t) => {
  const { server, gateway, baseUrl, git, commitFile } = await cloneThroughGateway(t);
  await commitFile(3 * MEBIBYTE);
  const push = await git('push', 'origin', 'HEAD:refs/heads/feature', 'HEAD:refs/tags/v1');
  assert.match(push.stderr, /remote: policy_denied: denied_operations has git push refs\/tags\/\*/);
  assert.match(push.stderr, /\[remote rejected\] HEAD -> feature \(policy_denied\)/);
  assert.equal(await server.getRef('feature'), '');

  assert.match((await git('ls-remote', `${baseUrl}/acme/other.git`)).stderr, /remote: policy_denied: no entry in allowed_operations/);
  assert.match((await git('ls-remote', `${baseUrl}x/acme/app.git`)).stderr, /remote: policy_denied: The policy has no API named/);
  const wrongKeyUrl = `${baseUrl.replace(gateway.keys.agent, 'hp_wrong')}/acme/app.git`;
  assert.match((await git('ls-remote', wrongKeyUrl)).stderr, /remote: unauthenticated: .*Authentication failed/s);
});

test('a gated clone needs one approval', async (t) => {
  const approval = { required_for: { operations: [{ git: { action: 'fetch' } }] }, approvers: ['requester'] };
  const { gateway, baseUrl, git, clone } = await cloneThroughGateway(t, { keys: { approval } });
  assert.match(clone.stderr, /remote error: approval_pending: /);
  const { approval_id: id } = await gateway.waitForPending();
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
  const repeated = await git('clone', `${baseUrl}/acme/app.git`, '.');
  assert.equal(repeated.code, 0, repeated.stderr);
});
