import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { startGateway, startUpstream } from './support/index.mjs';

const SECRET = 'sk/Zq81+vTmW4x=Lr7~Ke2Yb';
const PATH_TOKEN = 'p4thT0kenQx7Lm2Vw9';
const mask = (text) => '*'.repeat(text.length);
const buildFile = (echo) => `{"authorization":"${echo}"}${'0123456789'.repeat(3000)}${echo}${'abcdefghij'.repeat(3000)}${echo}`;
const FILE = buildFile(SECRET);
const MASKED_FILE = buildFile(mask(SECRET));

const upstream = await startUpstream({ after });
const makeApi = (settings) => ({
  base_url_env: 'URL',
  allowed_methods: ['GET', 'POST'],
  approval: { required_for: { methods: ['POST'] }, approvers: ['requester'] },
  ...settings,
});
const gateway = await startGateway(
  { after },
  {
    env: { URL: upstream.url, HOOK_URL: `${upstream.url}/hooks/${PATH_TOKEN}`, SECRET },
    policy: {
      apis: {
        files: makeApi({ auth: 'bearer', token_env: 'SECRET' }),
        hook: makeApi({ auth: 'none', base_url_env: 'HOOK_URL' }),
        keyed_hook: makeApi({ auth: 'bearer', token_env: 'SECRET', base_url_env: 'HOOK_URL' }),
        open: makeApi({ auth: 'none', redact: ['pin'] }),
      },
    },
  },
);

/** The satisfiable ranges of a Range header, as [first, last] pairs. */
function parseRanges(header) {
  const ranges = [...header.matchAll(/(\d*)-(\d*)/g)].map(([, first, last]) =>
    first ? [Number(first), Math.min(Number(last || Infinity), FILE.length - 1)] : [Math.max(FILE.length - last, 0), FILE.length - 1],
  );
  return ranges.filter(([first, last]) => first <= last);
}
const formatContentRange = ([first, last]) => `bytes ${first}-${last}/${FILE.length}`;

function serveFile({ headers, url }) {
  const header = headers['x-ms-range'] ?? headers.range ?? url.split('?slice=')[1];
  if (!header || (headers['if-range'] ?? '"v1"') !== '"v1"') return { body: FILE };
  const ranges = parseRanges(header);
  const slice = ([first, last]) => FILE.slice(first, last + 1);
  if (ranges.length === 0) return { status: 416, headers: { 'content-range': `bytes */${FILE.length}` } };
  if (ranges.length === 1) return { status: 206, headers: { 'content-range': formatContentRange(ranges[0]) }, body: slice(ranges[0]) };
  const parts = ranges.map((range) => `--B\r\nContent-Range: ${formatContentRange(range)}\r\n\r\n${slice(range)}\r\n`);
  return { status: 206, headers: { 'content-type': 'multipart/byteranges; boundary=B' }, body: `${parts.join('')}--B--\r\n` };
}

function assertMaskedRanges(response, header) {
  const expected = parseRanges(header).map((range) => [formatContentRange(range), MASKED_FILE.slice(range[0], range[1] + 1)]);
  const actual = response.headers['content-range']
    ? [[response.headers['content-range'], response.text]]
    : [...response.text.matchAll(/Content-Range: (.*)\r\n\r\n(.*)\r\n--/g)].map((match) => match.slice(1));
  assert.deepEqual([response.status, actual], [206, expected], header);
}

test('every form of Range returns exactly the requested bytes of the masked body', async () => {
  upstream.handler = serveFile;
  const values = ['0-29', '30-', '20-20', '-7', '-99999', '30050-30060', '0-99999', '0-29,30-59', '0-25,30050-30055,-9'];
  for (const header of values.map((value) => `bytes=${value}`)) {
    for (const headers of [{ range: header }, { range: header, 'if-range': '"v1"' }, { range: 'bytes=1-2', 'x-ms-range': header }]) {
      assertMaskedRanges(await gateway.sendCall('GET', '/files/a', { headers }), header);
    }
  }
});

test('a stale If-Range gets the whole body, and a range past the end gets 416', async () => {
  upstream.handler = serveFile;
  const whole = await gateway.sendCall('GET', '/files/a', { headers: { range: 'bytes=0-29', 'if-range': '"v0"' } });
  assert.deepEqual([whole.status, whole.text], [200, MASKED_FILE]);
  for (const first of [FILE.length, FILE.length * 2]) {
    const response = await gateway.sendCall('GET', '/files/a', { headers: { range: `bytes=${first}-` } });
    assert.deepEqual([response.status, response.headers['content-range'], response.text], [416, `bytes */${FILE.length}`, '']);
  }
});

test('partial content that was requested another way is refused, unless the API has no secret', async () => {
  upstream.handler = serveFile;
  for (const [target, headers] of [['/a?slice=0-29'], ['/a', { range: '0-29' }]]) {
    assert.equal((await gateway.sendCall('GET', `/files${target}`, { headers })).code, 'reply_unavailable');
    assert.equal((await gateway.sendCall('GET', `/open${target}`, { headers })).text, FILE.slice(0, 30));
  }
});

test('the range of an approved call is masked, and the card shows it as requested', async () => {
  upstream.handler = serveFile;
  const options = { headers: { range: 'bytes=0-29' } };
  const id = await gateway.parkCall('POST', '/files/download', options);
  await gateway.approve(id);
  assert.equal((await gateway.waitForStatus(id, 'sent')).headers.range, 'bytes=0-29');
  assertMaskedRanges(await gateway.sendCall('POST', '/files/download', options), 'bytes=0-29');
});

test('an echo in character references, UTF-16 or wrapped base64 is masked', async () => {
  const references = [...SECRET].map((character) => `&#x${character.charCodeAt(0).toString(16)};`).join('');
  const fetchEcho = async (body) => {
    upstream.handler = () => ({ body });
    return (await gateway.sendCall('GET', '/files/echo')).body;
  };
  assert.equal(String(await fetchEcho(references)), mask(references));
  assert.equal((await fetchEcho(Buffer.from(`<${SECRET}>`, 'utf16le'))).toString('utf16le'), `<${mask(SECRET)}>`);
  const wrapped = Buffer.from('-'.repeat(45) + SECRET)
    .toString('base64')
    .replace(/.{76}/, '$&\r\n');
  assert.equal(String(await fetchEcho(wrapped)), wrapped.slice(0, 60) + wrapped.slice(60).replace(/\S/g, '*'));
});

test('a token in the path of the base URL is masked, and links are still rewritten', async () => {
  upstream.handler = ({ url }) => ({ status: 404, headers: { location: `${upstream.url}${url}/next` }, body: `Cannot GET ${url}` });
  for (const api of ['hook', 'keyed_hook']) {
    const response = await gateway.sendCall('GET', `/${api}/a`);
    assert.equal(response.text, `Cannot GET /hooks/${mask(PATH_TOKEN)}/a`);
    assert.equal(response.headers.location, `${gateway.agentsUrl}/${api}/a/next`);
  }
  const id = await gateway.parkCall('POST', '/hook/a');
  await gateway.approve(id);
  const approval = await gateway.waitForStatus(id, 'sent');
  assert.ok(!(JSON.stringify(approval) + (await gateway.sendCall('POST', '/hook/a')).text).includes(PATH_TOKEN));
});

test("the card masks the agent's own Authorization, and gives the size of a long masked value", async () => {
  upstream.handler = () => ({ body: 'ok' });
  const headers = { authorization: 'Bearer own-credential', 'x-api-key': gateway.keys.agent };
  const id = await gateway.parkCall('POST', '/open/a', { headers, json: { pin: 'x'.repeat(100_000) } });
  await gateway.approve(id);
  const approval = await gateway.waitForStatus(id, 'sent');
  assert.deepEqual([approval.headers.authorization, approval.body.pin], ['[redacted]', '[redacted]']);
  assert.match(approval.notes.join(), /"pin" is a string of 100000 bytes/);
  assert.equal(upstream.calls.at(-1).headers.authorization, 'Bearer own-credential');
});

test('the card masks a GraphQL variable that a redacted argument uses', async () => {
  const query = 'mutation($a: String, $b: String, $c: String) { pay(pin: $a, to: $b, card: {pin: [$c]}) }';
  const variables = { a: '1111', b: 'bob', c: '2222' };
  const expected = { a: '[redacted]', b: 'bob', c: '[redacted]' };
  const readCard = async (target, json) => gateway.getApproval(await gateway.parkCall('POST', target, { json }));
  const { body } = await readCard('/open/graphql', { variables, query, extensions: { a: 'kept' } });
  assert.deepEqual([body.variables, body.extensions], [expected, { a: 'kept' }]);
  assert.deepEqual((await readCard('/open/graphql', [{ query, variables }])).body[0].variables, expected);
  const parameters = new URLSearchParams({ query, variables: JSON.stringify(variables) });
  assert.deepEqual(JSON.parse((await readCard(`/open/graphql?${parameters}`, {})).query.variables), expected);
});
