import assert from 'node:assert/strict';
import { test } from 'node:test';

import { openRawSocket, startGateway, startUpstream } from './support/index.mjs';

async function startShop(t) {
  const upstream = await startUpstream(t);
  const policy = { apis: { shop: { base_url: upstream.url, auth: 'none', allowed_methods: ['GET'] } } };
  return Object.assign(await startGateway(t, { policy, config: { limits: { connections: 10 } } }), { upstream });
}

async function openRequest(t, gateway, target, header) {
  const client = await openRawSocket(gateway.ports.agents);
  t.after(() => client.socket.destroy());
  client.write(`GET ${target} HTTP/1.1\r\nHost: ${new URL(gateway.upstream.url).host}\r\n${header}\r\n\r\n`);
  return client;
}

test('an agent that retries with a revoked key occupies no connections', async (t) => {
  const gateway = await startShop(t);
  for (const [target, name, status] of [
    ['/shop/items', 'Authorization', 401],
    ['/_holdpoint/approvals', 'Authorization', 401],
    [`${gateway.upstream.url}/items`, 'Proxy-Authorization', 407],
  ]) {
    for (let attempt = 0; attempt < 12; attempt++) {
      const client = await openRequest(t, gateway, target, `${name}: Bearer hp_revoked`);
      assert.match(await client.read(), new RegExp(`^HTTP/1.1 ${status}.*Connection: close`, 's'));
    }
  }
  assert.equal((await gateway.sendCall('GET', '/shop/items')).status, 200);
});
