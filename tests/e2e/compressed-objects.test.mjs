// Objects that an upstream stores with a Content-Encoding, as S3 and other object stores do.
import assert from 'node:assert/strict';
import { createCipheriv, createHash } from 'node:crypto';
import { after, test } from 'node:test';
import zlib from 'node:zlib';

import { GetObjectCommand, HeadObjectCommand, S3Client } from '@aws-sdk/client-s3';

import { startUpstream } from './support/index.mjs';
import { buildShopPolicy, startShop } from './support/shop.mjs';

const SECRET = 'sk_shop_0123456789';
const compressors = {
  gzip: zlib.gzipSync,
  br: (content) => zlib.brotliCompressSync(content, { params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 1 } }),
  zstd: zlib.zstdCompressSync,
};
/** Returns deterministic bytes that do not compress. */
const generateBytes = (size) => createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16)).update(Buffer.alloc(size));

let stored;
const upstream = await startUpstream({ after }, ({ headers: { range } }) => {
  const { bytes, coding } = stored;
  const checksum = createHash('sha256').update(bytes).digest('base64');
  const headers = { etag: '"v1"', 'accept-ranges': 'bytes', 'content-encoding': coding, ...stored.headers };
  const [, first, last] = range?.match(/^bytes=(\d*)-(\d*)$/) ?? ['', '0', ''];
  const begin = first ? Number(first) : Math.max(bytes.length - last, 0);
  const body = bytes.subarray(begin, first && last ? Number(last) + 1 : undefined);
  if (body.length === bytes.length) headers['x-amz-checksum-sha256'] = checksum;
  if (range) headers['content-range'] = `bytes ${begin}-${begin + body.length - 1}/${bytes.length}`;
  return { status: range ? 206 : 200, headers: { ...headers, 'content-length': body.length }, body };
});
const { gateway } = await startShop({ after }, { upstream });

const storeObject = (coding, content, headers) => (stored = { coding, bytes: compressors[coding](content), headers });
const getObject = (range, method = 'GET') => gateway.sendCall(method, '/shop/object', { headers: range && { range: `bytes=${range}` } });
const selectHeaders = ({ headers }) =>
  ['etag', 'content-encoding', 'content-length', 'accept-ranges', 'x-amz-checksum-sha256'].map((name) => headers[name]);

for (const coding of Object.keys(compressors)) {
  test(`an object stored as ${coding} is forwarded as stored, whole and by range`, async () => {
    for (const size of [300, 50_000, 2_500_000]) {
      const { bytes } = storeObject(coding, generateBytes(size));
      const whole = await getObject();
      assert.ok(whole.body.equals(bytes), whole.code);
      assert.deepEqual(selectHeaders(whole).slice(0, 3), ['"v1"', coding, `${bytes.length}`]);
      assert.deepEqual(selectHeaders(await getObject(undefined, 'HEAD')), selectHeaders(whole));
      const middle = size / 2;
      for (const [range, begin, end] of [['0-9', 0, 10], [`${middle}-${middle + 99}`, middle, middle + 100], ['-20', bytes.length - 20, bytes.length], ['7-', 7, bytes.length]]) {
        const { status, headers, body } = await getObject(range);
        assert.deepEqual([status, headers['content-range']], [206, `bytes ${begin}-${end - 1}/${bytes.length}`]);
        assert.deepEqual([headers['content-encoding'], headers['x-amz-checksum-sha256']], [coding, undefined]);
        assert.ok(body.equals(bytes.subarray(begin, end)), range);
      }
    }
  });

  test(`an object stored as ${coding} that contains the secret is never forwarded as stored`, async () => {
    const buildContent = (offset) => Buffer.concat([generateBytes(offset), Buffer.from(SECRET), generateBytes(20_000)]);
    storeObject(coding, buildContent(20_000));
    const masked = await getObject();
    assert.equal(masked.body.subarray(20_000, 20_000 + SECRET.length).toString(), '*'.repeat(SECRET.length));
    assert.deepEqual(selectHeaders(masked), ['W/"v1"', undefined, undefined, undefined, undefined]);
    assert.equal((await getObject('19000-21000')).code, 'reply_unavailable');

    storeObject(coding, buildContent(2_000_000));
    const stream = await gateway.sendCall('GET', '/shop/object', { stream: true });
    let receivedSize = 0;
    await assert.rejects(async () => {
      for await (const chunk of stream) receivedSize += chunk.length;
    });
    assert.ok(receivedSize < 2_000_000);
    assert.equal((await getObject('1999000-2001000')).code, 'reply_unavailable');
  });
}

test('a parallel download in ranges reads the object from its start a logarithmic number of times', async () => {
  const partSize = 100_000;
  const { bytes } = storeObject('gzip', generateBytes(64 * partSize - 5000));
  const initialCount = upstream.calls.length;
  const parts = [];
  const indexes = Array(64).keys();
  const downloadParts = async () => {
    for (const index of indexes) parts[index] = (await getObject(`${index * partSize}-${(index + 1) * partSize - 1}`)).body;
  };
  await Promise.all(Array.from({ length: 8 }, downloadParts));
  assert.ok(Buffer.concat(parts).equals(bytes));
  const scanCount = upstream.calls.slice(initialCount).filter(({ headers }) => headers.range === 'bytes=0-').length;
  assert.ok(scanCount >= 1 && scanCount <= 7, `${scanCount} scans`);
});

test('a checked range is checked again when the object changes, or has no strong ETag', async () => {
  const storeText = (text, etag) => {
    const bytes = zlib.gzipSync(Buffer.concat([generateBytes(50_000), Buffer.from(text), generateBytes(50_000)]), { level: 0 });
    stored = { coding: 'gzip', bytes, headers: { etag } };
  };
  for (const [cleanEtag, changedEtag] of [['"a"', '"b"'], ['W/"c"', 'W/"c"']]) {
    storeText('x'.repeat(SECRET.length), cleanEtag);
    assert.equal((await getObject('49000-51000')).status, 206);
    storeText(SECRET, changedEtag);
    assert.equal((await getObject('49000-51000')).code, 'reply_unavailable');
  }
});

test('a range of a compressed object counts as one call', async (t) => {
  const { gateway: limited } = await startShop(t, { upstream, policy: buildShopPolicy({ limits: { rate_per_minute: 1 } }) });
  storeObject('gzip', generateBytes(50_000));
  const getStatus = async () => (await limited.sendCall('GET', '/shop/object', { headers: { range: 'bytes=30000-30009' } })).status;
  assert.deepEqual([await getStatus(), await getStatus()], [206, 429]);
});

test('HEAD and GET agree on a response that is decoded', async () => {
  storeObject('gzip', 'text', { etag: 'W/"v1"', 'accept-ranges': 'none' });
  const response = await getObject();
  assert.deepEqual([response.text, ...selectHeaders(response)], ['text', 'W/"v1"', undefined, undefined, undefined, undefined]);
  assert.deepEqual(selectHeaders(await getObject(undefined, 'HEAD')), selectHeaders(response));
});

test('max_response_bytes applies to the decoded object, and a corrupt object is refused', async (t) => {
  const policy = buildShopPolicy({ auth: 'none', token_env: undefined, limits: { max_response_bytes: 1000 } });
  const { gateway: limited } = await startShop(t, { upstream, policy });
  const { bytes } = storeObject('gzip', 'a'.repeat(1001));
  assert.match((await limited.sendCall('GET', '/shop/object')).json.message, /max_response_bytes of 1000/);
  assert.deepEqual((await limited.sendCall('GET', '/shop/object', { headers: { range: 'bytes=3-8' } })).body, bytes.subarray(3, 9));
  stored.bytes = Buffer.from('not gzip');
  assert.match((await getObject()).json.message, /not validly compressed/);
});

test("the S3 client gets a gzip object's stored bytes, and verifies their checksum", async (t) => {
  const { bytes } = storeObject('gzip', generateBytes(50_000));
  const client = new S3Client({
    endpoint: gateway.agentsUrl,
    forcePathStyle: true,
    region: 'us-east-1',
    defaultsMode: 'standard',
    credentials: { accessKeyId: 'placeholder', secretAccessKey: 'placeholder' },
  });
  t.after(() => client.destroy());
  const replaceCredential = (next) => (args) => {
    args.request.headers.authorization = `Bearer ${gateway.keys.agent}`;
    return next(args);
  };
  client.middlewareStack.add(replaceCredential, { step: 'deserialize' });
  const input = { Bucket: 'shop', Key: 'object', ChecksumMode: 'ENABLED' };
  assert.equal((await client.send(new HeadObjectCommand(input))).ContentLength, bytes.length);
  const { Body, ChecksumSHA256 } = await client.send(new GetObjectCommand(input));
  assert.ok(ChecksumSHA256);
  assert.ok(bytes.equals(await Body.transformToByteArray()));
  const part = await client.send(new GetObjectCommand({ ...input, Range: 'bytes=30000-30099' }));
  assert.ok(bytes.subarray(30_000, 30_100).equals(await part.Body.transformToByteArray()));
});
