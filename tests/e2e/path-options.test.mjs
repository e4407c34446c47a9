// Paths that need encoded_slashes or allow_semicolons.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { startGateway, startUpstream } from './support/index.mjs';

const upstream = await startUpstream({ after });
const api = {
  base_url: upstream.url,
  auth: 'none',
  allowed_methods: ['GET'],
  allowed_operations: [{ path: '/pages/{url}' }],
  denied_operations: [{ path: '/pages/{id}/{host}/admin' }],
};
const apis = { strict: api, lenient: { ...api, encoded_slashes: true, allow_semicolons: true } };
const gateway = await startGateway({ after }, { policy: { apis } });

test('a refusal names the keys that allow the path', async () => {
  for (const [segment, expectedKeys] of [
    ['13.3,52.5;13.4,52.6', ['allow_semicolons']],
    ['group%2Fproject', ['encoded_slashes']],
    [encodeURIComponent('https://example.com/'), ['encoded_slashes']],
    [encodeURIComponent('https://example.com/a?b=c;d'), ['encoded_slashes', 'allow_semicolons']],
  ]) {
    const { message } = (await gateway.sendCall('GET', `/strict/pages/${segment}`)).json;
    assert.deepEqual(message.match(/\w+(?=: true)/g), expectedKeys, message);
    assert.equal((await gateway.sendCall('GET', `/lenient/pages/${segment}`)).status, 200);
    assert.equal(upstream.calls.at(-1).url, `/pages/${segment}`);
  }
});

test('an encoded URL cannot hold a dot segment or bypass a denial', async () => {
  for (const value of ['https://example.com/../../x', 'https://example.com/admin', 'https://example.com//admin/', 'a//b', '/a']) {
    const { code, json } = await gateway.sendCall('GET', `/lenient/pages/${encodeURIComponent(value)}`);
    assert.equal(code, 'policy_denied', value);
    assert.doesNotMatch(json.message, /: true/);
  }
});
