import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { startMultiRuleShop } from './support/multi-rule-shop.mjs';
import { openRawSocket, waitUntil } from './support/index.mjs';
import { openEventStream, signIn } from './support/session.mjs';

test('malformed input is refused and makes no decision', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const key = gateway.keys.alice;
  const id = await gateway.parkCall('POST', '/shop/orders', { json: {} });
  const { grant } = await gateway.getApproval(id);
  const bodies = [
    '',
    '[]',
    '{"decision":"approve"',
    `{"grant":"${grant}"}`,
    `{"decision":"yes","grant":"${grant}"}`,
    `{"decision":"reject","decision":"approve","grant":"${grant}"}`,
    `{"decision":"approve","grant":"${grant}","digets":"x"}`,
    `{"decision":"approve","grant":"${grant}","digest":7}`,
    `{"decision":"approve","grant":"${grant}","standing":{"uses":0,"seconds":5}}`,
    `{"decision":"approve","grant":"${grant}","standing":{"uses":1,"seconds":5,"below":100}}`,
  ];
  for (const body of bodies) {
    const { status, code } = await gateway.requestApi('POST', `/approvals/${id}`, { key, body });
    assert.deepEqual([status, code], [400, 'malformed'], body);
  }
  assert.equal(
    (await gateway.requestApi('POST', `/approvals/${id}`, { key, json: { decision: 'approve', grant: 7 } })).code,
    'grant_invalid',
  );
  assert.match(
    (await gateway.requestApi('POST', `/approvals/${id}`, { key, body: '{"decision": approve}' })).json.detail,
    /not JSON: .*byte \d+/,
  );
  assert.equal((await gateway.requestApi('POST', `/approvals/${id}`, { body: '{' })).status, 401);
  assert.equal((await gateway.requestApi('POST', `/approvals/${id}`, { key, body: ' '.repeat(300_000) })).status, 413);
  for (const query of ['stauts=sent', 'status=done', 'limit=0', 'limit=1001', 'api=a&api=b', 'cursor=!', 'content=no']) {
    assert.equal((await gateway.requestApi('GET', `/approvals?${query}`, { key })).status, 400, query);
  }
  assert.equal((await gateway.requestApi('DELETE', '/approvals?run=', { key })).status, 400);

  for (const target of [
    `/approvals/${id}?decision=approve&grant=${grant}`,
    `/approvals/${id}/approve`,
    `/approvals/${id}/resolution?outcome=sent`,
  ]) {
    await gateway.requestApi('GET', target, { key });
  }
  assert.equal((await gateway.getApproval(id)).status, 'pending');
  assert.equal((await gateway.listApprovals(key, 'status=&api=&run=&limit=&cursor=')).length, 1);
});

test('pending approvals are ordered by priority, and pagination returns each once', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const ids = [];
  for (const path of ['labels', 'orders', 'refunds']) ids.push(await gateway.parkCall('POST', `/shop/${path}`, { json: {} }));
  const listed = [];
  for (let cursor = ''; cursor !== null;) {
    const page = (await gateway.sendCall('GET', `/_holdpoint/approvals?status=pending&limit=2&cursor=${cursor}`)).json;
    listed.push(...page.approvals.map((approval) => approval.approval_id));
    cursor = page.next_cursor;
  }
  assert.deepEqual(listed, ids.toReversed());
});

test('Prefer: wait returns on a change, on timeout, or immediately for a terminal status', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const id = await gateway.parkCall('POST', '/shop/refunds', { json: {} });
  const longPoll = (seconds, path = '') =>
    gateway.sendCall('GET', `/_holdpoint/approvals/${id}${path}`, { headers: { prefer: `wait=${seconds}` } });
  const [votePoll, resultPoll] = [longPoll(3600), longPoll(3600, '/result')];
  const unchanged = await longPoll(1);
  assert.deepEqual([unchanged.json.decisions, unchanged.headers['preference-applied']], [[], 'wait=1']);
  await gateway.approve(id, gateway.keys.carol);
  assert.equal((await votePoll).json.decisions.length, 1);
  await gateway.approve(id, gateway.keys.dave);
  assert.deepEqual([(await resultPoll).status, (await resultPoll).json], [201, { done: '/refunds' }]);
  assert.equal((await longPoll(3600)).json.status, 'sent');
});

test('a long poll or slow request is refused after its key, session or role is removed', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const id = await gateway.parkCall('POST', '/shop/deploys', { json: {} });
  const longPoll = (path, key, headers) =>
    gateway.requestApi('GET', `/approvals/${id}${path}`, { key, headers: { ...headers, prefer: 'wait=3600' } });
  const session = await signIn(gateway, gateway.keys.alice);
  const longPolls = [
    longPoll('', gateway.keys.agent),
    longPoll('/result', gateway.keys.agent),
    longPoll('', undefined, session),
    longPoll('', gateway.keys.auditor),
  ];
  const decisionBody = JSON.stringify({ decision: 'reject', grant: (await gateway.getApproval(id, gateway.keys.bob)).grant });
  const slowClient = await openRawSocket(gateway.ports.approvers);
  t.after(() => slowClient.socket.destroy());
  slowClient.write(
    `POST /approvals/${id} HTTP/1.1\r\nHost: h\r\nX-Api-Key: ${gateway.keys.bob}\r\nContent-Length: ${decisionBody.length}\r\n\r\n`,
  );
  assert.equal(await Promise.race([...longPolls, sleep(500, 'waiting')]), 'waiting');

  await gateway.requestApi('DELETE', '/session', { headers: session });
  gateway.writeConfig({
    auditor_roles: [],
    // The agent gets a new key, since removing its last one would void the approval.
    keys: gateway.config.keys
      .filter(({ person }) => person !== 'bob')
      .map((key) => (key.agent === 'support-bot' ? { ...key, sha256: '1'.repeat(64) } : key)),
  });
  await gateway.reload();
  slowClient.write(decisionBody);
  assert.match(await slowClient.read(/\r\n/), /^HTTP\/1.1 401 /);
  await gateway.approve(id, gateway.keys.carol);
  assert.deepEqual(
    (await Promise.all(longPolls)).map(({ status }) => status),
    [401, 401, 401, 404],
  );
});

test('an event stream carries only approvals visible to its reader, and closes when the key is removed', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const [alice, bob] = [
    await openEventStream(gateway, { key: gateway.keys.alice }),
    await openEventStream(gateway, { key: gateway.keys.bob }),
  ];
  const ownId = await gateway.parkCall('POST', '/shop/orders', { json: {} });
  await gateway.reject(ownId);
  const sharedId = await gateway.parkCall('POST', '/shop/deploys', { json: {} });
  await waitUntil(() => alice.text.includes(sharedId) && bob.text.includes(sharedId));
  assert.ok(alice.text.includes(`event: approval\ndata: {"approval_id":"${ownId}","status":"rejected"}\n\n`));
  assert.ok(!bob.text.includes(ownId));

  gateway.writeConfig({ keys: gateway.config.keys.filter(({ person }) => person !== 'bob') });
  await gateway.reload();
  const laterId = await gateway.parkCall('POST', '/shop/deploys', { json: { n: 2 } });
  await waitUntil(() => bob.ended && alice.text.includes(laterId));
  assert.ok(!bob.text.includes(laterId));
});

test("a session requires its cookie and proof, and is valid only on the approvers' port", async (t) => {
  const gateway = await startMultiRuleShop(t);
  for (const key of [gateway.keys.agent, gateway.keys.frontend, 'wrong', '']) {
    assert.equal((await gateway.requestApi('POST', '/session', { json: { key } })).status, 401);
  }
  const formRequest = { headers: { 'content-type': 'text/plain' }, body: JSON.stringify({ key: gateway.keys.alice }) };
  assert.equal((await gateway.requestApi('POST', '/session', formRequest)).code, 'csrf_refused');

  const [headers, other] = [await signIn(gateway, gateway.keys.alice), await signIn(gateway, gateway.keys.bob)];
  const id = await gateway.parkCall('POST', '/shop/orders', { json: {} });
  const json = { decision: 'approve', grant: (await gateway.getApproval(id)).grant };
  const postDecision = (requestHeaders) => gateway.requestApi('POST', `/approvals/${id}`, { headers: requestHeaders, json });
  assert.equal((await postDecision({ cookie: headers.cookie })).code, 'csrf_refused');
  assert.equal((await postDecision({ ...other, cookie: headers.cookie })).status, 401);
  assert.equal((await postDecision({ ...headers, cookie: '' })).status, 401);
  assert.equal((await gateway.requestApi('GET', '/session', { headers: { cookie: headers.cookie } })).json.person, undefined);
  assert.equal((await gateway.sendCall('POST', `/_holdpoint/approvals/${id}`, { key: undefined, headers, json })).status, 401);
  assert.equal((await gateway.sendCall('POST', '/_holdpoint/session', { json: { key: gateway.keys.alice } })).status, 404);
  assert.equal((await postDecision(headers)).status, 200);
});

test('a session survives a restart, and ends at sign-out or when its key is removed', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const [alice, bob] = [await signIn(gateway, gateway.keys.alice), await signIn(gateway, gateway.keys.bob)];
  const getStatuses = () =>
    Promise.all([alice, bob].map(async (headers) => (await gateway.requestApi('GET', '/approvals', { headers })).status));
  await gateway.restart();
  assert.deepEqual(await getStatuses(), [200, 200]);
  await gateway.requestApi('DELETE', '/session', { headers: alice });
  assert.deepEqual(await getStatuses(), [401, 200]);
  gateway.writeConfig({ keys: gateway.config.keys.filter(({ person }) => person !== 'bob') });
  await gateway.reload();
  assert.deepEqual(await getStatuses(), [401, 401]);
});

test('a drain closes event streams and completes long polls', async (t) => {
  const gateway = await startMultiRuleShop(t);
  const id = await gateway.parkCall('POST', '/shop/orders', { json: {} });
  const longPoll = gateway.getApproval(id, gateway.keys.alice, { prefer: 'wait=3600' });
  const stream = await openEventStream(gateway, { key: gateway.keys.alice });
  await gateway.getApproval(id, gateway.keys.alice, { prefer: 'wait=1' });
  assert.equal((await gateway.stop()).code, 0);
  assert.equal((await longPoll).status, 'pending');
  await waitUntil(() => stream.ended);
});
