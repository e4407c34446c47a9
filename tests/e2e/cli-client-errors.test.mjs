import assert from 'node:assert/strict';
import test from 'node:test';

import { createTempDirectory, runProcess, startGateway, startUpstream } from './support/index.mjs';

async function startMixedApi(t) {
  const upstream = await startUpstream(t);
  const api = {
    base_url: upstream.url,
    auth: 'none',
    graphql: { path: '/graphql' },
    allowed_methods: ['GET', 'POST'],
    allowed_operations: [{ path: '/repos/**' }, { graphql: { type: 'query' } }, { graphql: { field: 'mergePullRequest' } }],
    approval: {
      required_for: { operations: [{ graphql: { field: 'mergePullRequest' }, summary: 'Merge {graphql.arguments.input.pullRequestId}' }] },
      approvers: ['requester'],
    },
  };
  return { upstream, gateway: await startGateway(t, { policy: { apis: { api } } }) };
}

const mergeRequest = {
  query: 'mutation($input: MergePullRequestInput!) { mergePullRequest(input: $input) { clientMutationId } }',
  variables: { input: { pullRequestId: 'PR_7' } },
};

test('one API forwards REST calls and gates a GraphQL mutation by its root field', async (t) => {
  const { upstream, gateway } = await startMixedApi(t);
  assert.equal((await gateway.sendCall('POST', '/api/repos/a/b/releases', { json: { tag_name: 'v1' } })).status, 200);
  const parked = await gateway.sendCall('POST', '/api/graphql', { json: mergeRequest });
  assert.deepEqual([parked.status, parked.json.errors[0].extensions.code], [403, 'approval_pending']);
  assert.equal((await gateway.getApproval(parked.approvalId)).summary, 'Merge PR_7');
  await gateway.approve(parked.approvalId);
  await gateway.waitForStatus(parked.approvalId, 'sent');
  assert.equal(upstream.calls.length, 2);
});

test('gh gets a GraphQL error with status 200, and prints the message of a REST error', async (t) => {
  const { gateway } = await startMixedApi(t);
  const parked = await gateway.sendCall('POST', '/api/graphql', { json: mergeRequest, headers: { 'user-agent': 'GitHub CLI 2.23.0' } });
  assert.deepEqual([parked.status, parked.code], [200, 'approval_pending']);
  assert.ok(parked.json.errors[0].message.includes(parked.approvalId));

  const env = { GH_CONFIG_DIR: createTempDirectory(), GH_TOKEN: 'unused', GH_NO_UPDATE_NOTIFIER: '1', GH_TELEMETRY: 'false' };
  const args = ['api', `${gateway.agentsUrl}/api/user`, '-H', `Authorization: Bearer ${gateway.keys.agent}`];
  assert.match((await runProcess('gh', args, { env })).stderr, /no entry in allowed_operations of api matches/);
});

test('npm prints the code and the message', async (t) => {
  const { gateway } = await startMixedApi(t);
  const registry = `${gateway.agentsUrl}/api/`;
  const directory = createTempDirectory();
  const args = ['view', 'left-pad', `--registry=${registry}`, `--${registry.slice('http:'.length)}:_authToken=${gateway.keys.agent}`];
  const env = { npm_config_cache: directory, npm_config_update_notifier: 'false', npm_config_noproxy: '127.0.0.1' };
  const { stderr } = await runProcess('npm', args, { cwd: directory, env });
  assert.match(stderr, /403 .* - policy_denied: no entry in allowed_operations of api matches/);
});

test('a Kubernetes client gets a Status object', async (t) => {
  const { gateway } = await startMixedApi(t);
  const headers = { 'user-agent': 'kubectl/v1.34.0 (linux/amd64) kubernetes/f28b4c9' };
  const { kind, apiVersion, status, reason, code, message } = (await gateway.sendCall('GET', '/api/api/v1/secrets', { headers })).json;
  assert.deepEqual([kind, apiVersion, status, reason, code], ['Status', 'v1', 'Failure', 'Forbidden', 403]);
  assert.match(message, /^policy_denied: no entry in allowed_operations/);
});
