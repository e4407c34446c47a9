// `auth: aws_sigv4` and `protocol: aws`, with the AWS SDK as the client and its signer as the oracle.
import assert from 'node:assert/strict';
import { createHash, createHmac } from 'node:crypto';
import { Readable } from 'node:stream';
import { test } from 'node:test';

import { DynamoDB } from '@aws-sdk/client-dynamodb';
import { EC2 } from '@aws-sdk/client-ec2';
import { S3 } from '@aws-sdk/client-s3';
import { SQS } from '@aws-sdk/client-sqs';
import { cbor } from '@smithy/core/cbor';
import { SignatureV4 } from '@smithy/signature-v4';

import { createCallCounter, testClient } from './clients/contract.mjs';
import { createCertificates, isSanitized, startGateway, startUpstream, waitUntil } from './support/index.mjs';
import { loadPreset } from './support/presets.mjs';
import { openTunnel, startEgressProxy } from './support/proxy.mjs';

process.env.AWS_EC2_METADATA_DISABLED = 'true';

const CREDENTIALS = { accessKeyId: 'AKIDUPSTREAM', secretAccessKey: 'upstream/secret+0123456789', sessionToken: 'session-0123456789' };
const REGION = 'us-east-1';

class Sha256 {
  constructor(key) {
    this.hash = key ? createHmac('sha256', key) : createHash('sha256');
  }
  update(data) {
    this.hash.update(data);
  }
  async digest() {
    return this.hash.digest();
  }
}

const parseAmzDate = (text) => new Date(text.replace(/(....)(..)(..)T(..)(..)(..)/, '$1-$2-$3T$4:$5:$6'));

/** Asserts that a call received by the upstream has the signature that the SDK's signer computes. */
async function verifySignature({ method, url, headers, body }) {
  const [, service, signedNames] = headers.authorization.match(/\/([^/]+)\/aws4_request, SignedHeaders=([^,]+)/);
  const payloadHash = headers['x-amz-content-sha256'];
  if (service !== 's3' || !payloadHash.includes('UNSIGNED')) assert.equal(payloadHash, createHash('sha256').update(body).digest('hex'));
  const isSigned = ([name]) => name === 'host' || name.startsWith('x-amz-') || signedNames.split(';').includes(name);
  const [path, search] = url.split(/\?(.*)/);
  const parameters = new URLSearchParams(search);
  const query = Object.fromEntries(parameters.keys().map((name) => [name, parameters.getAll(name)]));
  const signer = new SignatureV4({ service, region: REGION, credentials: CREDENTIALS, sha256: Sha256, uriEscapePath: service !== 's3' });
  const expected = await signer.sign(
    { method, path, query, headers: Object.fromEntries(Object.entries(headers).filter(isSigned)) },
    { signingDate: parseAmzDate(headers['x-amz-date']) },
  );
  assert.equal(headers.authorization, expected.headers.authorization, `${method} ${url}`);
  assert.equal(headers['x-amz-security-token'], CREDENTIALS.sessionToken);
}

/** Starts the AWS preset against one mock, whose calls are verified when the test ends. */
async function startAws(t, handler, editApis = () => {}) {
  const upstream = await startUpstream(t, handler);
  t.after(() => Promise.all(upstream.calls.map(verifySignature)));
  const policy = loadPreset('aws', `http://localhost:${upstream.port}`);
  for (const api of Object.values(policy.apis)) api.aws.session_token_env = 'AWS_SESSION_TOKEN';
  editApis(policy.apis);
  const env = {
    AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
    AWS_SESSION_TOKEN: CREDENTIALS.sessionToken,
  };
  const gateway = await startGateway(t, { policy, env });
  const createClient = (Client, api, options) => {
    const credentials = { accessKeyId: gateway.keys.agent, secretAccessKey: 'unused', sessionToken: 'unused' };
    const client = new Client({ endpoint: `${gateway.agentsUrl}/${api}`, region: REGION, credentials, defaultsMode: 'standard', ...options });
    t.after(() => client.destroy());
    return client;
  };
  return { upstream, gateway, createClient, countSent: createCallCounter(upstream) };
}

const findLabel = (call) => call.text.match(/later|held/)?.[0] ?? 'read';

testClient('S3, with an aws-chunked upload', async (t) => {
  const aws = await startAws(t, (call) => ({ headers: { etag: findLabel(call) } }));
  const s3 = aws.createClient(S3, 'aws_s3');
  const object = { Bucket: 'reports', Key: 'a//b/../c; (é)+.json' };
  t.after(() => {
    const upload = aws.upstream.calls.at(-1);
    assert.equal(upload.url, '/reports/a//b/../c%3B%20%28%C3%A9%29%2B.json?x-id=PutObject');
    assert.match(upload.text, /^6\r\n"held"\r\n0\r\nx-amz-checksum-crc32:/);
  });
  const createBody = (text) => ({ Body: Readable.from([Buffer.from(text)]), ContentLength: text.length, ContentType: 'application/json' });
  return {
    ...aws,
    sendAllowed: async () => (await s3.headObject(object)).ETag,
    sendGated: async (label) => (await s3.putObject({ ...object, ...createBody(JSON.stringify(label)) })).ETag,
  };
});

testClient('DynamoDB, with a new ClientRequestToken in each repeat', async (t) => {
  const aws = await startAws(t, (call) => ({ json: { TableNames: ['read'], ConsumedCapacity: [{ TableName: findLabel(call) }] } }));
  const dynamodb = aws.createClient(DynamoDB, 'aws_dynamodb');
  const writeItem = (TableName) => dynamodb.transactWriteItems({ TransactItems: [{ Put: { TableName, Item: { id: { S: '1' } } } }] });
  return {
    ...aws,
    sendAllowed: async () => (await dynamodb.listTables({})).TableNames[0],
    sendGated: async (label) => (await writeItem(label)).ConsumedCapacity[0].TableName,
  };
});

testClient('SQS', async (t) => {
  const aws = await startAws(t, (call) => ({ json: { QueueUrls: ['read'], MessageId: findLabel(call) } }));
  const sqs = aws.createClient(SQS, 'aws_sqs', { md5: false, useQueueUrlAsEndpoint: false });
  return {
    ...aws,
    sendAllowed: async () => (await sqs.listQueues({})).QueueUrls[0],
    sendGated: async (MessageBody) => (await sqs.sendMessage({ QueueUrl: `${aws.upstream.url}/1/jobs`, MessageBody })).MessageId,
  };
});

testClient('EC2, with a new ClientToken in each repeat', async (t) => {
  const aws = await startAws(t, (call) => ({ body: `<Response><nextToken>read</nextToken><ownerId>${findLabel(call)}</ownerId></Response>` }));
  const ec2 = aws.createClient(EC2, 'aws_ec2');
  t.after(() => assert.match(aws.upstream.calls.at(-1).text, /ClientToken=/));
  return {
    ...aws,
    sendAllowed: async () => (await ec2.describeInstances({})).NextToken,
    sendGated: async (ImageId) => (await ec2.runInstances({ ImageId, MinCount: 1, MaxCount: 1 })).OwnerId,
  };
});

test('the card of an aws-chunked upload shows its decoded body', async (t) => {
  const { gateway, createClient } = await startAws(t);
  const upload = { Body: Readable.from([Buffer.from('{"rows":7}')]), ContentLength: 10, ContentType: 'application/json' };
  await assert.rejects(createClient(S3, 'aws_s3').putObject({ Bucket: 'reports', Key: 'a.json', ...upload }), { name: 'ApprovalPending' });
  assert.match(JSON.stringify(await gateway.getApproval((await gateway.waitForPending()).approval_id)), /{"rows":7}/);
});

// A sanitizer's runtime must be loaded before any other library, which excludes libfaketime.
test('a call that is approved ten minutes after it was parked has a fresh signature', { skip: isSanitized() }, async (t) => {
  const { upstream, gateway, createClient } = await startAws(t);
  const env = gateway.env;
  // libfaketime deadlocks with jemalloc, so the standard allocator takes precedence.
  gateway.env = { ...env, LD_PRELOAD: '/usr/$LIB/faketime/libfaketimeMT.so.1 libc.so.6 libstdc++.so.6', FAKETIME: '-10m', FAKETIME_DONT_FAKE_MONOTONIC: '1' };
  await gateway.restart();
  const s3 = createClient(S3, 'aws_s3', { systemClockOffset: -600_000 });
  await assert.rejects(s3.deleteObject({ Bucket: 'reports', Key: 'a.json' }), { name: 'ApprovalPending' });
  const approval = await gateway.waitForPending();
  gateway.env = env;
  await gateway.restart();
  await gateway.approve(approval.approval_id);
  const signedAt = parseAmzDate((await upstream.waitForCall()).headers['x-amz-date']);
  assert.ok(signedAt - new Date(approval.created_at) >= 599_000, `parked at ${approval.created_at}, signed at ${signedAt}`);
});

test('signatures agree with the SDK on seeded random requests', async (t) => {
  const { upstream, gateway } = await startAws(t, undefined, (apis) => {
    for (const name of ['aws_s3', 'aws_sts']) {
      const { aws, base_url } = apis[name];
      apis[name] = { base_url, aws, auth: 'aws_sigv4', protocol: 'aws', allowed_methods: ['*'], encoded_slashes: name !== 'aws_s3' };
    }
    apis.aws_sts.base_url += '/stage';
  });
  let state = 20270107;
  const pick = (items) => items[(state = (state * 48271) % 2147483647) % items.length];
  const repeat = (generate, separator) => Array.from({ length: pick([1, 2, 3, 4]) }, generate).join(separator);
  const generateText = (...extras) => repeat(() => pick(['a', 'Z', '0', '-', '_', '~', '%3A', ':', '%C3%A9', '%7e', '(', '*', '+', ...extras]), '');
  for (let index = 0; index < 120; index++) {
    const isS3 = index % 2 === 0;
    const path = repeat(() => (isS3 ? generateText('/', '..', ';', '%20') : generateText('a%2Fb')), '/') + pick(['', '/']);
    const query = pick(['', '?' + repeat(() => pick(['b', 'a', 'a-b', 'B', 'a%20b']) + pick(['', '=', `=${generateText('%20', '/', '=')}`]), '&')]);
    const headers = { 'x-amz-meta-note': pick(['a', 'a   b', '"a,  b"']), 'content-type': pick(['text/plain', 'application/json']) };
    const [method, body] = pick([['GET'], ['DELETE'], ['PUT', JSON.stringify(generateText())], ['POST', '{}']]);
    const response = await gateway.sendCall(method, `/${isS3 ? 'aws_s3/bucket' : 'aws_sts'}/${path}${query}`, { headers, body });
    assert.equal(response.status, 200, `${path}: ${response.text}`);
  }
  assert.equal(upstream.calls.length, 120);
});

test('a call whose operation or signature is ambiguous is refused in the format of its protocol', async (t) => {
  const { upstream, gateway, createClient } = await startAws(t);
  const form = { 'content-type': 'application/x-www-form-urlencoded' };
  const target = { 'x-amz-target': 'AmazonSQS.ListQueues' };
  const cases = [
    ['/aws_sts/', form, 'Action=AssumeRole', /^<ErrorResponse><Error><Code>PolicyDenied<\/Code><Message>no entry/],
    ['/aws_sts/?Action=GetCallerIdentity', form, 'action=AssumeRole', /two AWS operations, GetCallerIdentity and AssumeRole/],
    ['/aws_sts/', form, 'Action=%3Cb%3E', /"&lt;b&gt;" is not a valid AWS operation/],
    ['/aws_ec2/', form, 'Version=1', /^<Response><Errors><Error>.*names no AWS operation/],
    ['/aws_sqs/', { ...target, 'content-type': 'text/plain' }, 'Action=PurgeQueue', /^{"__type":"PolicyDenied".*must be a form/],
    ['/aws_sqs/', { 'x-amz-target': 'AmazonSQS.PurgeQueue,AmazonSQS.ListQueues' }, '{}', /not of the form Prefix.Operation/],
    ['/aws_sqs/', { 'x-amz-target': 'AmazonSQS.PurgeQueue.ListQueues' }, '{}', /not of the form Prefix.Operation/],
    ['/aws_sqs/', { 'x-amz-target': 'com.amazonaws.sqs.v1.SQS_1.PurgeQueue' }, '', /no entry in allowed_operations/],
    ['/aws_sqs/', { ...target, connection: 'X-Amz-Target' }, '', /Connection may not name/],
    ['/aws_sqs/1/jobs', form, 'Action=SendMessage', /must be sent to the path \//],
    ['/aws_sqs/1/jobs', target, '', /no entry in allowed_operations/],
    ['/aws_s3/b/k?uploads', { 'x-amz-content-sha256': 'STREAMING-AWS4-HMAC-SHA256-PAYLOAD' }, '', /^<Error>.*chunks are signed/],
    ['/aws_s3/b/k?uploadId=1', { 'x-amz-content-sha256': 'STREAMING-UNSIGNED-PAYLOAD-TRAILER' }, '9\r\nab', /framing is invalid/],
    ['/aws_s3/../b', {}, '', /does not start with a bucket name/],
  ];
  for (const [path, headers, body, expected] of cases) assert.match((await gateway.sendCall('POST', path, { headers, body })).text, expected);

  const headers = { 'content-type': 'application/cbor', 'smithy-protocol': 'rpc-v2-cbor' };
  const { body } = await gateway.sendCall('POST', '/aws_sqs/service/SQS/operation/SendMessage', { headers, body: cbor.serialize({}) });
  assert.equal(cbor.deserialize(body).__type, 'ApprovalPending');
  await assert.rejects(createClient(EC2, 'aws_ec2', { region: 'eu-west-1' }).describeInstances({}), /region "eu-west-1".* ec2 in us-east-1/);
  const credentials = { accessKeyId: 'unknown', secretAccessKey: 'unused' };
  await assert.rejects(createClient(S3, 'aws_s3', { credentials }).listBuckets({}), { name: 'Unauthenticated' });
  assert.equal(upstream.calls.length, 0);
});

test('a parameter with brackets does not bypass a denial on `present: false`', async (t) => {
  const { gateway } = await startAws(t, undefined, (apis) => {
    apis.aws_s3.denied_operations.push({ path: '/reports', when: [{ field: 'query.prefix', present: false }] });
  });
  const getStatus = async (query) => (await gateway.sendCall('GET', `/aws_s3/reports?${query}`)).status;
  assert.deepEqual(await Promise.all(['prefix=a', 'b=a', 'prefix[]=a', 'prefix%5Bb%5D=a'].map(getStatus)), [200, 403, 403, 403]);
});

test('a denial covers every S3 key under its prefix, also with the bucket in the host', async (t) => {
  const { upstream, gateway } = await startAws(t, undefined, (apis) => {
    apis.aws_s3.denied_operations.push({ path: '/reports/private/**' }, { path: '/reports/keys/{key...}' });
  });
  for (const key of ['private/a', 'private//a', 'private/../a', 'keys//a', 'keys//', 'keys/.', 'priv%61te/a']) {
    assert.equal((await gateway.sendCall('GET', `/aws_s3/reports/${key}`)).code, 'policy_denied', key);
  }
  const tunnel = await openTunnel(t, gateway, `http://reports.localhost:${upstream.port}`);
  assert.equal(tunnel.headers['holdpoint-denied-host'], undefined);
  const senders = [(path) => gateway.sendCall('GET', `/aws_s3${path}`, { headers: { host: 'reports.localhost' } }), (path) => tunnel.send('GET', path)];
  for (const send of senders) {
    assert.equal((await send('/private/a')).code, 'policy_denied');
    assert.equal((await send('/public/a')).status, 200);
  }
  assert.deepEqual(
    upstream.calls.map(({ url, headers }) => headers.host + url),
    Array(2).fill(`localhost:${upstream.port}/reports/public/a`),
  );
});

test("the forward proxy maps a bucket's regional and global hosts to the preset's endpoint", async (t) => {
  const tls = createCertificates('DNS:s3.us-east-1.amazonaws.com');
  const upstream = await startUpstream(t, undefined, { tls });
  const egressProxy = await startEgressProxy(t, { destinationPort: upstream.port });
  const gateway = await startGateway(t, {
    policy: loadPreset('aws'),
    config: { upstream_ca_file: tls.caFile, egress_proxy_env: 'EGRESS_PROXY' },
    env: { AWS_ACCESS_KEY_ID: 'AKID', AWS_SECRET_ACCESS_KEY: 'secret-0123', EGRESS_PROXY: `http://127.0.0.1:${egressProxy.port}` },
  });
  const getCode = async (host) => (await (await openTunnel(t, gateway, `https://${host}.amazonaws.com`)).send('GET', '/a.csv')).code;
  const codes = [await getCode('reports.s3.us-east-1'), await getCode('reports.s3'), await getCode('reports.s3.eu-west-1')];
  assert.deepEqual(codes, [undefined, undefined, 'policy_denied']);
  assert.deepEqual(
    upstream.calls.map(({ url, headers }) => headers.host + url),
    Array(2).fill('s3.us-east-1.amazonaws.com/reports/a.csv'),
  );
});

test('`policy replay` and `policy draft --log` read the operations in the call log', async (t) => {
  const { gateway, createClient } = await startAws(t, () => ({ json: {} }));
  const dynamodb = createClient(DynamoDB, 'aws_dynamodb');
  await dynamodb.listTables({});
  await assert.rejects(dynamodb.deleteTable({ TableName: 'orders' }), { name: 'PolicyDenied' });
  await waitUntil(() => gateway.readCallLog().length === 2, 'both calls to be logged');
  gateway.writeFile('calls.jsonl', gateway.child.stdout);
  assert.equal(JSON.parse((await gateway.runCli(['policy', 'replay', '--json', 'calls.jsonl'])).stdout).unchanged, 2);
  assert.match((await gateway.runCli(['policy', 'draft', '--log', 'calls.jsonl'])).stdout, /{aws_operation: DeleteTable}/);
});
