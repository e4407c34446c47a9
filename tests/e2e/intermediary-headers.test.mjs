// The duties of an HTTP intermediary: Host, Via, Date and Prefer.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { sendRawRequest } from './support/index.mjs';
import { startShop } from './support/shop.mjs';

const { gateway, upstream } = await startShop({ after });

test('an HTTP/1.1 request needs exactly one valid Host', async () => {
  const rows = [
    ['1.1', [], 400],
    ['1.1', ['a', 'a'], 400],
    ['1.0', ['a', 'b'], 400],
    ...['a, b', 'a b', 'a/b', 'user@a'].map((host) => ['1.1', [host], 400]),
    ['1.1', ['[::1]:80'], 200],
    ['1.0', [], 200],
  ];
  for (const [version, hosts, expected] of rows) {
    const headers = `${hosts.map((host) => `Host: ${host}\r\n`).join('')}Authorization: Bearer ${gateway.keys.agent}\r\nConnection: close\r\n`;
    for (const [port, target] of [[gateway.ports.agents, '/shop/x'], [gateway.ports.approvers, '/health']]) {
      const response = await sendRawRequest(port, `GET ${target} HTTP/${version}\r\n${headers}\r\n`);
      assert.equal(Number(response.split(' ')[1]), expected, `${version} ${hosts} ${target}`);
    }
  }
  assert.equal(upstream.calls.length, 2);
});

test('Via is appended to allowed and approved requests, and to a forwarded response', async () => {
  const headers = { via: '1.1 earlier' };
  assert.equal((await gateway.sendCall('GET', '/shop/x', { headers })).headers.via, '1.1 holdpoint');
  await gateway.completeOrder({ item: 1 }, { headers });
  assert.deepEqual(upstream.calls.slice(-2).map((call) => call.headers.via), Array(2).fill('1.1 earlier, 1.1 holdpoint'));
});

test('Prefer is forwarded on an allowed call, and applied on a gated one', async () => {
  const headers = { prefer: 'respond-async, wait=0, return=minimal' };
  await gateway.sendCall('GET', '/shop/export', { headers });
  assert.equal(upstream.calls.at(-1).headers.prefer, headers.prefer);
  await gateway.completeOrder({ item: 2 }, { headers });
  assert.equal(upstream.calls.at(-1).headers.prefer, 'return=minimal');
  await gateway.completeOrder({ item: 3 }, { headers: { prefer: 'wait' } });
  assert.equal(upstream.calls.at(-1).headers.prefer, 'wait');
});

test("every response has a Date, and the upstream's is kept", async () => {
  upstream.handler = (call, res) => Object.assign(res, { sendDate: false }).end();
  const responses = [
    await gateway.sendCall('GET', '/shop/x'),
    await gateway.sendCall('GET', '/unknown/x'),
    await gateway.postOrder({ item: 4 }),
    await gateway.requestApi('GET', '/'),
    await gateway.requestApi('GET', '/approvals'),
  ];
  for (const { headers } of responses) {
    assert.equal(new Date(headers.date).toUTCString(), headers.date);
    assert.ok(Math.abs(Date.parse(headers.date) - Date.now()) < 60_000);
  }
  const date = 'Sun, 06 Nov 1994 08:49:37 GMT';
  upstream.handler = () => ({ headers: { date } });
  const stream = await gateway.sendCall('GET', '/shop/x', { stream: true });
  assert.deepEqual(stream.resume().headersDistinct.date, [date]);
});
