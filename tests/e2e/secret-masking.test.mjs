import assert from 'node:assert/strict';
import { once } from 'node:events';
import { after, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import zlib from 'node:zlib';

import { startGateway, startUpstream } from './support/index.mjs';

const SECRET = 'sk/Zq81+vTmW4x=Lr7~Ke2Yb';
const encodeBase64 = (text) => Buffer.from(text).toString('base64');
const ENCODED_SECRETS = [SECRET, encodeURIComponent(SECRET), SECRET.replace('/', '\\/').replace('+', '\\u002B'), encodeBase64(SECRET)];
const ECHO = `${ENCODED_SECRETS.join(' | ')} | end`;
const MASKED = `${ENCODED_SECRETS.map((encodedSecret) => '*'.repeat(encodedSecret.length)).join(' | ')} | end`;

const upstream = await startUpstream({ after });
const buildApi = (auth) => ({
  base_url_env: 'URL',
  allowed_methods: ['GET', 'POST'],
  approval: { required_for: { methods: ['POST'] }, approvers: ['requester'] },
  ...auth,
});
const gateway = await startGateway(
  { after },
  {
    env: { URL: upstream.url, SECRET, USERNAME: 'robot' },
    policy: {
      apis: {
        bearer: buildApi({ auth: 'bearer', token_env: 'SECRET' }),
        header: buildApi({ auth: 'header', token_header: 'X-Token', token_env: 'SECRET' }),
        basic: buildApi({ auth: 'basic', username_env: 'USERNAME', password_env: 'SECRET' }),
      },
    },
  },
);

test('an echoed credential is masked in the status line, the headers and the body', async () => {
  upstream.handler = (call, res) => res.writeHead(400, `Bad ${SECRET}`, { 'x-echo': ECHO }).end(ECHO);
  for (const name of ['bearer', 'header', 'basic']) {
    const response = await gateway.sendCall('GET', `/${name}/echo`);
    assert.deepEqual([response.text, response.headers['x-echo']], [MASKED, MASKED]);
    assert.ok(!response.reason.includes(SECRET), response.reason);
  }
});

test('an echoed Authorization header cannot be decoded', async () => {
  upstream.handler = (call) => ({ body: `${call.headers.authorization} ${encodeBase64(call.headers.authorization)}` });
  for (const name of ['bearer', 'basic']) {
    const { text } = await gateway.sendCall('GET', `/${name}/echo`);
    assert.match(text, /^\w+ \S*\*{24}\S* \S*\*{30}/);
  }
});

test('a secret split across chunks is masked', async () => {
  upstream.handler = async (call, res) => {
    for (const chunk of ECHO.match(/.{1,7}/g)) await sleep(2, res.write(chunk));
    res.end();
  };
  assert.equal((await gateway.sendCall('GET', '/bearer/echo')).text, MASKED);
});

test('a secret in a compressed body is masked, and an unsupported content encoding is refused', async () => {
  const headers = { 'accept-encoding': 'br, compress, gzip, deflate' };
  for (const [coding, compress] of [
    ['gzip', zlib.gzipSync],
    ['deflate', zlib.deflateSync],
    ['br', zlib.brotliCompressSync],
  ]) {
    upstream.handler = () => ({ headers: { 'content-encoding': coding }, body: compress(ECHO) });
    assert.equal((await gateway.sendCall('GET', '/bearer/echo', { headers })).text, MASKED);
    assert.doesNotMatch(upstream.calls.at(-1).headers['accept-encoding'] ?? '', /compress/);
  }
  upstream.handler = () => ({ headers: { 'content-encoding': 'compress' }, body: ECHO });
  assert.equal((await gateway.sendCall('GET', '/bearer/echo', { headers })).code, 'reply_unavailable');
});

test('each server-sent event is masked and forwarded as it arrives', async () => {
  let response;
  upstream.handler = (call, res) => {
    (response = res).writeHead(200, { 'content-type': 'text/event-stream' }).write(`data: ${ECHO}\n\n`);
  };
  const stream = await gateway.sendCall('GET', '/bearer/events', { stream: true });
  assert.equal(String(await once(stream, 'data')), `data: ${MASKED}\n\n`);
  response.end();
  await once(stream, 'end');
});

test('the secret is absent from the stored response, the approval and the logs', async () => {
  upstream.handler = () => ({ headers: { 'content-encoding': 'gzip', 'x-echo': ECHO }, body: zlib.gzipSync(ECHO) });
  const id = await gateway.parkCall('POST', '/bearer/echo');
  await gateway.approve(id);
  const approval = await gateway.waitForStatus(id, 'sent');
  for (const response of [
    await gateway.sendCall('POST', '/bearer/echo'),
    await gateway.sendCall('GET', `/_holdpoint/approvals/${id}/result`),
  ]) {
    assert.deepEqual([response.text, response.headers['x-echo']], [MASKED, MASKED]);
  }
  await gateway.stop();
  const visibleText = JSON.stringify(approval) + gateway.child.stdout + gateway.child.stderr;
  for (const encodedSecret of ENCODED_SECRETS) assert.ok(!visibleText.includes(encodedSecret), encodedSecret);
});
