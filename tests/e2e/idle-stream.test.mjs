import assert from 'node:assert/strict';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { startGateway, startUpstream } from './support/index.mjs';

// In a separate file so that other files run during the wait.
test('an event stream stays open when idle for 35 s', async (t) => {
  const upstream = await startUpstream(t, async (call, res) => {
    res.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: 1\n\n');
    await sleep(35_000);
    res.end('data: 2\n\n');
  });
  const gateway = await startGateway(t, {
    policy: { apis: { feed: { base_url_env: 'URL', auth: 'none', allowed_methods: ['GET'] } } },
    env: { URL: upstream.url },
  });
  const stream = await gateway.sendCall('GET', '/feed/events', { stream: true });
  assert.equal(await text(stream), 'data: 1\n\ndata: 2\n\n');
});
