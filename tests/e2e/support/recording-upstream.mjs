// An upstream that runs in its own process, so that the test's event loop does not delay it. It prints its URL, and then
// one JSON line for each request. `receivedAt` is the monotonic clock, which all processes share.
import { randomInt } from 'node:crypto';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const server = http.createServer({ keepAliveTimeout: 60_000 }, async (req, res) => {
  const receivedAt = String(process.hrtime.bigint());
  // A request that a kill truncates is recorded too, with a null body.
  const body = await text(req).catch(() => null);
  const line = JSON.stringify({ url: req.url, key: req.headers['idempotency-key'], body, receivedAt });
  await new Promise((resolve) => process.stdout.write(`${line}\n`, resolve));
  await sleep(randomInt(20));
  res.end('{}');
});
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
