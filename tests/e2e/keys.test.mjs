import assert from 'node:assert/strict';
import test, { after } from 'node:test';

import { startGateway, startUpstream } from './support/index.mjs';

const upstream = await startUpstream({ after });
const gateway = await startGateway(
  { after },
  {
    env: { URL: upstream.url },
    keys: { narrow: { agent: 'narrow', apis: ['other'] } },
    policy: `
apis:
  shop: {base_url_env: URL, auth: none, allowed_methods: [GET, POST], requester_header: X-User}
  other: {base_url_env: URL, auth: none, allowed_methods: [GET]}
`,
  },
);
const { keys } = gateway;
const encodeBasic = (credentials) => `Basic ${btoa(credentials)}`;
const sendGet = (headers, key = null) => gateway.sendCall('GET', '/shop/', { key, headers });

async function assertRefused(status, sendRequest, description) {
  const before = upstream.calls.length;
  const response = await sendRequest();
  assert.equal(response.status, status, `${description}: ${response.text}`);
  assert.doesNotMatch(response.text, /hp_test/);
  assert.equal(upstream.calls.length, before);
}

test('a key is accepted in each supported header, and is never forwarded', async () => {
  for (const headers of [
    { authorization: `bearer ${keys.agent}` },
    { authorization: `token ${keys.agent}` },
    { authorization: encodeBasic(`${keys.agent}:`) },
    { authorization: encodeBasic(`anyone:${keys.agent}`) },
    { 'x-api-key': keys.agent },
    { 'x-api-key': keys.agent, authorization: `Bearer ${keys.agent}` },
  ]) {
    for (const cacheState of ['first', 'cached']) {
      assert.equal((await sendGet(headers)).status, 200, `${JSON.stringify(headers)} ${cacheState}`);
      const forwardedHeaders = upstream.calls.at(-1).headers;
      assert.deepEqual(
        [forwardedHeaders.authorization, forwardedHeaders['x-api-key'], forwardedHeaders['x-user']],
        [undefined, undefined, 'alice'],
      );
    }
  }
  assert.equal((await sendGet({ 'x-api-key': keys.agent, authorization: 'Bearer unused' })).status, 200);
});

test('a missing, unknown or ambiguous credential gets 401', async () => {
  for (const headers of [
    {},
    { authorization: 'Bearer' },
    { authorization: `Bearer ${keys.agent}x` },
    { authorization: `Bearer ${gateway.config.keys[0].sha256}` },
    { authorization: `Digest ${keys.agent}` },
    { authorization: 'Basic ???' },
    { authorization: [`Bearer ${keys.agent}`, `Bearer ${keys.agent}`] },
    { authorization: `Bearer ${keys.agent}`, 'x-api-key': keys.otherAgent },
  ]) {
    await assertRefused(401, () => sendGet(headers), JSON.stringify(headers));
  }
});

test('a person or frontend key cannot make calls, even after the approval routes accepted it', async () => {
  for (const [key, headers] of [
    [keys.alice, {}],
    [keys.frontend, { 'holdpoint-requester': 'alice' }],
  ]) {
    for (let attempt = 0; attempt < 4; attempt++) await gateway.listApprovals(key, '', headers);
    await assertRefused(403, () => sendGet(headers, key), key);
  }
});

test('Holdpoint-Requester is required with acts_for "*" and refused otherwise', async () => {
  for (const customer of ['ann', 'ben', 'ann']) {
    await sendGet({ 'holdpoint-requester': customer, 'x-user': 'forged', x_user: 'forged' }, keys.chatAgent);
    assert.equal(upstream.calls.at(-1).headers['x-user'], customer);
    assert.ok(!upstream.calls.at(-1).rawHeaders.includes('forged'));
  }
  await assertRefused(403, () => sendGet({ 'holdpoint-requester': 'bob' }, keys.agent), 'a fixed key');
  for (const requester of ['', '*', 'x'.repeat(257), ['ann', 'ben']]) {
    await assertRefused(401, () => sendGet({ 'holdpoint-requester': requester }, keys.chatAgent), requester);
  }
});

test('a key with an apis list is refused for other APIs', async () => {
  assert.equal((await gateway.sendCall('GET', '/other/', { key: keys.narrow })).status, 200);
  await assertRefused(403, () => sendGet({}, keys.narrow), 'an unlisted API');
});
