// Secret files, vendor headers, and the `auth` modes that put a secret in the URL or sign a JWT.
import assert from 'node:assert/strict';
import { generateKeyPairSync } from 'node:crypto';
import fs from 'node:fs';
import { test } from 'node:test';

import Anthropic from '@anthropic-ai/sdk';
import { Gitlab } from '@gitbeaker/rest';
import { GoogleGenAI } from '@google/genai';
import { jwtVerify } from 'jose';
import { AzureOpenAI } from 'openai';

import { createCallCounter, testClient } from './clients/contract.mjs';
import { prepareGateway, runHoldpoint, startGateway, startUpstream, waitUntil } from './support/index.mjs';
import { openTunnel } from './support/proxy.mjs';

const SECRET = 'upstream-secret-0123456789';
const POST_GATE = { required_for: { methods: ['POST'] }, approvers: ['requester'] };
const buildPolicy = (base_url, keys) => ({ apis: { api: { base_url, allowed_methods: ['GET', 'POST'], approval: POST_GATE, ...keys } } });
const echoCall = ({ url, headers }) => ({ json: { url, headers } });

async function startApi(t, keys, { handler = echoCall, prefix = '', ...options } = {}) {
  const upstream = await startUpstream(t, handler);
  const gateway = await startGateway(t, { policy: buildPolicy(upstream.url + prefix, keys), env: { SECRET }, ...options });
  return { upstream, gateway, apiUrl: `${gateway.agentsUrl}/api`, apiKey: gateway.keys.agent };
}

async function startVendor(t, header) {
  const handler = ({ text }) => {
    const label = text.match(/later|held/)?.[0] ?? 'read';
    return { json: { id: label, name: label, modelVersion: label } };
  };
  const started = await startApi(t, { auth: 'header', token_header: header, token_env: 'SECRET' }, { handler });
  t.after(() => {
    for (const { headers } of started.upstream.calls) assert.equal(headers[header.toLowerCase()], SECRET);
    assert.ok(!JSON.stringify(started.upstream.calls).includes(started.apiKey));
  });
  return { ...started, countSent: createCallCounter(started.upstream) };
}

testClient('Gemini', async (t) => {
  const vendor = await startVendor(t, 'x-goog-api-key');
  const { models } = new GoogleGenAI({ apiKey: vendor.apiKey, vertexai: false, httpOptions: { baseUrl: vendor.apiUrl } });
  return {
    ...vendor,
    sendAllowed: async () => (await models.get({ model: 'model' })).name,
    sendGated: async (contents) => (await models.generateContent({ model: 'model', contents })).modelVersion,
  };
});

testClient('Azure OpenAI', async (t) => {
  const vendor = await startVendor(t, 'api-key');
  const client = new AzureOpenAI({ apiKey: vendor.apiKey, baseURL: `${vendor.apiUrl}/openai`, apiVersion: '2024-10-21' });
  return {
    ...vendor,
    sendAllowed: async () => (await client.models.retrieve('model')).id,
    sendGated: async (content) => (await client.chat.completions.create({ model: 'model', messages: [{ role: 'user', content }] })).id,
  };
});

testClient('Anthropic', async (t) => {
  const vendor = await startVendor(t, 'x-api-key');
  const client = new Anthropic({ apiKey: vendor.apiKey, authToken: null, baseURL: vendor.apiUrl });
  return {
    ...vendor,
    sendAllowed: async () => (await client.models.retrieve('model')).id,
    sendGated: async (label) => (await client.messages.batches.create({ requests: [{ custom_id: label, params: {} }] })).id,
  };
});

testClient('GitLab', async (t) => {
  const vendor = await startVendor(t, 'PRIVATE-TOKEN');
  const client = new Gitlab({ token: vendor.apiKey, host: vendor.apiUrl });
  return {
    ...vendor,
    sendAllowed: async () => (await client.Projects.show(1)).name,
    sendGated: async (title) => (await client.Issues.create(1, title)).name,
  };
});

test("the agent's key may follow a scheme in `token_header`, or stay in Authorization beside a placeholder", async (t) => {
  const { upstream, gateway, apiKey } = await startApi(t, { auth: 'header', token_header: 'X-Vendor', token_env: 'SECRET' });
  const sendKey = async (value, key = null) => (await gateway.sendCall('GET', '/api/a', { key, headers: { 'x-vendor': value } })).status;
  assert.deepEqual([await sendKey(`Bot ${apiKey}`), await sendKey(`Token token=${apiKey}`), await sendKey('placeholder', apiKey)], [200, 200, 200]);
  assert.deepEqual([await sendKey('placeholder'), await sendKey(gateway.keys.alice)], [401, 403]);
  assert.deepEqual(
    upstream.calls.map(({ headers }) => [headers['x-vendor'], headers.authorization]),
    Array(3).fill([SECRET, undefined]),
  );
});

test("`auth: query` replaces the caller's parameter, which is never logged or stored", async (t) => {
  const secret = 'query+secret/0123456789';
  const { upstream, gateway, apiKey } = await startApi(t, { auth: 'query', token_param: 'key', token_env: 'SECRET' }, { env: { SECRET: secret } });
  const response = await gateway.sendCall('GET', `/api/a?b=1&key=${apiKey}&c=2`, { key: null });
  assert.match(response.json.url, /^\/a\?b=1&c=2&key=\*+$/);
  const id = await gateway.parkCall('POST', `/api/a?key=${apiKey}`, { key: null });
  const approval = await gateway.approve(id);
  await upstream.waitForCall(2);
  await (await openTunnel(t, gateway, upstream.url)).send('GET', '/a?key=placeholder');
  const suffix = `key=${encodeURIComponent(secret)}`;
  assert.deepEqual(
    upstream.calls.map(({ url }) => url),
    [`/a?b=1&c=2&${suffix}`, `/a?${suffix}`, `/a?${suffix}`],
  );
  assert.doesNotMatch(JSON.stringify(approval) + gateway.child.stdout, /hp_test|0123456789/);
});

test('`auth: path` fills {token} in the base URL, and the approval does not show the secret', async (t) => {
  const secret = '12345:path-secret-0123456789';
  const { upstream, gateway } = await startApi(t, { auth: 'path', token_env: 'SECRET' }, { prefix: '/bot{token}', env: { SECRET: secret } });
  assert.match((await gateway.sendCall('GET', '/api/getMe?a={token}')).json.url, /^\/bot\*+\/getMe\?a={token}$/);
  assert.doesNotMatch(JSON.stringify(await gateway.approve(await gateway.parkCall('POST', '/api/sendMessage'))), /path-secret/);
  assert.equal((await upstream.waitForCall(2)).url, `/bot${secret}/sendMessage`);
  await (await openTunnel(t, gateway, upstream.url)).send('GET', '/bot1:placeholder/getMe');
  assert.equal(upstream.calls[2].url, `/bot${secret}/getMe`);
});

test("`extra_headers` replace the caller's, and only secret values are masked", async (t) => {
  const extra_headers = [
    { name: 'X-Version', value: '2027-01-01' },
    { name: 'X-Key', value_env: 'SECRET' },
    { name: 'X-App-Key', value_file: 'app-key' },
  ];
  const { upstream, gateway } = await startApi(t, { auth: 'none', extra_headers }, { files: { 'app-key': 'app-secret\n' } });
  const { headers } = (await gateway.sendCall('GET', '/api/a', { headers: { 'x-version': 'other', x_key: 'other' } })).json;
  assert.deepEqual([headers['x-version'], headers['x-app-key'], headers.x_key], ['2027-01-01', '**********', undefined]);
  await gateway.approve(await gateway.parkCall('POST', '/api/a'));
  const sent = (await upstream.waitForCall(2)).headers;
  assert.deepEqual([sent['x-key'], sent['x-app-key']], [SECRET, 'app-secret']);
});

test('a secret file rotates under load without a failed call, and previous values stay masked', async (t) => {
  const secrets = ['first', 'second', 'third', 'fourth'].map((name) => `${name}-secret-0123456789`);
  const handler = ({ url }) => ({ body: secrets[url.slice(1)] });
  const { upstream, gateway } = await startApi(t, { auth: 'bearer', token_file: 'token' }, { handler, files: { token: secrets[0] } });
  const id = await gateway.parkCall('POST', '/api/0');
  const waitForSecret = (index) =>
    waitUntil(async () => {
      const responses = await Promise.all(Array.from({ length: 8 }, () => gateway.sendCall('GET', `/api/${index - 1}`)));
      for (const { status, text } of responses) assert.deepEqual([status, text], [200, '*'.repeat(secrets[index - 1].length)]);
      return upstream.calls.at(-1).headers.authorization === `Bearer ${secrets[index]}`;
    }, `secret ${index} to be sent`);

  gateway.writeFile('token', `\uFEFF${secrets[1]}\r\n`);
  await waitForSecret(1);
  fs.truncateSync(gateway.resolvePath('token'));
  await gateway.child.waitForOutput(/token is empty \(named by apis.api.token_file\)/);
  fs.writeFileSync(gateway.resolvePath('token'), `\uFEFF${secrets[2]}\r\n`, 'utf16le');
  await waitForSecret(2);
  gateway.writePolicy('apis: [invalid');
  gateway.writeFile('token', secrets[3]);
  await waitForSecret(3);

  assert.deepEqual(new Set(upstream.calls.map(({ headers }) => headers.authorization.slice(7))), new Set(secrets));
  await gateway.approve(id);
  await gateway.waitForStatus(id, 'sent');
  assert.equal(upstream.calls.at(-1).headers.authorization, `Bearer ${secrets[3]}`);
});

test('holdpoint.yaml takes secret files too', async (t) => {
  const files = { 'metrics-token': 'first-token', 'ledger-key': '7e'.repeat(32) };
  const config = { metrics_token_file: 'metrics-token', ledger: { key_file: 'ledger-key' } };
  const { gateway } = await startApi(t, { auth: 'none' }, { files, config });
  const getStatus = async (key) => (await gateway.requestApi('GET', '/metrics', { key })).status;
  assert.equal(await getStatus('first-token'), 200);
  gateway.writeFile('metrics-token', 'second-token');
  await waitUntil(async () => (await getStatus('second-token')) === 200, 'the new token to be accepted');
  assert.equal(await getStatus('first-token'), 401);
  assert.ok(!fs.existsSync(gateway.resolvePath('holdpoint.db.key')));
});

test('`oauth2` sends `resource`, and the client in the form under `client_auth: post`', async (t) => {
  const issuer = await startUpstream(t, () => ({ json: { access_token: 'issued-token', expires_in: 600 } }));
  const oauth2 = { token_url_env: 'URL', client_id_env: 'ID', client_secret_file: 'secret', client_auth: 'post', resource: 'urn:shop' };
  const { upstream, gateway } = await startApi(t, { auth: 'oauth2', oauth2 }, { env: { URL: issuer.url, ID: 'shop' }, files: { secret: 'a&b' } });
  await gateway.sendCall('GET', '/api/a');
  assert.equal(issuer.calls[0].text, 'grant_type=client_credentials&resource=urn%3Ashop&client_id=shop&client_secret=a%26b');
  assert.deepEqual([issuer.calls[0].headers.authorization, upstream.calls[0].headers.authorization], [undefined, 'Bearer issued-token']);
});

const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });

test('`auth: github_app` caches an installation token, and sends it as a Basic password to git', async (t) => {
  const token = `ghs_${'0123456789'.repeat(52)}`;
  const issuer = await startUpstream(t, () => ({ status: 201, json: { token, expires_at: new Date(Date.now() + 3_600_000) } }));
  const upstream = await startUpstream(t, echoCall);
  const github_app = { app_id: 42, installation_id: 7, private_key_file: 'app.pem', token_url: `${issuer.url}/app/installations/7/access_tokens` };
  const api = { base_url: upstream.url, auth: 'github_app', github_app, allowed_methods: ['GET', 'POST'] };
  const files = { 'app.pem': privateKey.export({ type: 'pkcs1', format: 'pem' }) };
  const gateway = await startGateway(t, { policy: { apis: { api, git: { ...api, protocol: 'git' } } }, files });

  for (const target of ['/api/a', '/api/b', '/git/acme/shop.git/info/refs?service=git-upload-pack']) {
    assert.match((await gateway.sendCall('GET', target)).json.headers.authorization, /^\w+ \*+=*$/);
  }
  assert.deepEqual(
    upstream.calls.map(({ headers }) => headers.authorization),
    [`Bearer ${token}`, `Bearer ${token}`, `Basic ${btoa(`x-access-token:${token}`)}`],
  );
  assert.equal(issuer.calls.length, 2);
  const { payload } = await jwtVerify(issuer.calls[0].headers.authorization.slice(7), publicKey, { issuer: '42', algorithms: ['RS256'] });
  assert.ok(payload.iat < Date.now() / 1000 && payload.exp - payload.iat <= 600);
});

test('`auth: google_service_account` exchanges a signed assertion, and sends nothing if the issuer refuses', async (t) => {
  const issuer = await startUpstream(t, () => ({ status: 400, json: { error: 'invalid_grant' } }));
  const private_key = privateKey.export({ type: 'pkcs8', format: 'pem' });
  const files = { 'key.json': { client_email: 'bot@example.com', private_key_id: 'key-1', private_key, token_uri: issuer.url } };
  const { upstream, gateway } = await startApi(t, { auth: 'google_service_account', google: { key_file: 'key.json', scope: 'a b' } }, { files });
  assert.deepEqual([(await gateway.sendCall('GET', '/api/a')).status, upstream.calls.length], [502, 0]);

  issuer.handler = () => ({ json: { access_token: 'ya29.issued', expires_in: 3599 } });
  await waitUntil(async () => (await gateway.sendCall('GET', '/api/a')).status === 200, 'the issuer to be asked again');
  assert.equal(upstream.calls[0].headers.authorization, 'Bearer ya29.issued');
  const form = new URLSearchParams(issuer.calls.at(-1).text);
  const { payload, protectedHeader } = await jwtVerify(form.get('assertion'), publicKey, { issuer: 'bot@example.com', audience: issuer.url });
  assert.deepEqual([form.get('grant_type'), payload.scope, protectedHeader.kid], ['urn:ietf:params:oauth:grant-type:jwt-bearer', 'a b', 'key-1']);
});

test('an invalid credential setting prevents the start, with its cause and without the secret', async (t) => {
  const gateway = await prepareGateway(t, { policy: {}, files: { lines: `${SECRET}\nsecond line`, text: SECRET } });
  const cases = [
    [{ auth: 'bearer', token_file: 'missing' }, /missing cannot be read.*apis.api.token_file/],
    [{ auth: 'bearer', token_file: 'lines' }, /lines must contain only the secret, on one line/],
    [{ auth: 'bearer', token_file: 'text', token_env: 'A' }, /token_file may not be given together with token_env/],
    [{ auth: 'path', token_file: 'text' }, /must have {token} in its path/],
    [{ auth: 'query', token_file: 'text' }, /needs the key "token_param"/],
    [{ auth: 'bearer', token_file: 'text', extra_headers: [{ name: 'authorization', value: 'a' }] }, /already sets/],
    [{ auth: 'github_app', github_app: { app_id: 1, installation_id: 1, private_key_file: 'text' } }, /unencrypted RSA private key/],
    [{ auth: 'google_service_account', google: { key_file: 'text', scope: 'a' } }, /service account's JSON key/],
    [{ auth: 'none', protocol: 'aws' }, /auth must be aws_sigv4/],
  ];
  for (const [keys, expected] of cases) {
    gateway.writePolicy(buildPolicy('http://127.0.0.1:9', keys));
    const { code, stderr } = await runHoldpoint(['serve', '--config', gateway.configFile]);
    assert.notEqual(code, 0);
    assert.match(stderr, expected);
    assert.ok(!stderr.includes(SECRET));
  }
});
