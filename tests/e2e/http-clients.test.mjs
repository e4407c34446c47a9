import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';

import axios from 'axios';

import { createCallCounter, testClient } from './clients/contract.mjs';
import { repositoryRoot, runProcess, startGateway, startUpstream } from './support/index.mjs';

const policy = `
apis:
  shop:
    base_url_env: SHOP_URL
    auth: none
    allowed_methods: [GET, POST]
    approval: {required_for: {methods: [POST]}, approvers: [requester]}`;

/** `send(method, url, key, label)` returns the label in the response. */
const createSetUp = (send, config) => async (t) => {
  const upstream = await startUpstream(t, (call) => ({ json: call.text ? JSON.parse(call.text) : { label: 'read' } }));
  const gateway = await startGateway(t, { policy, config, env: { SHOP_URL: upstream.url } });
  const url = `${gateway.agentsUrl}/shop/orders`;
  return {
    gateway,
    sendAllowed: () => send('GET', url, gateway.keys.agent),
    sendGated: (label) => send('POST', url, gateway.keys.agent, label),
    countSent: createCallCounter(upstream),
  };
};

async function captureStdout(command, args) {
  const { code, stdout, stderr } = await runProcess(command, args, { env: { no_proxy: '*' } });
  if (code !== 0) throw new Error(stderr + stdout);
  return stdout;
}

async function sendWithAxios(method, url, key, label) {
  const headers = { Authorization: `Bearer ${key}` };
  return (await axios({ method, url, headers, data: label && { label }, proxy: false })).data.label;
}

async function sendWithCurl(method, url, key, label) {
  const body = label ? ['--json', JSON.stringify({ label })] : [];
  const args = ['-sS', '--fail-with-body', '--retry', '3', '-u', `${key}:`, '-X', method, url];
  return JSON.parse(await captureStdout('curl', [...args, ...body])).label;
}

const createPythonSender =
  (library) =>
  (...args) => {
    const script = path.join(repositoryRoot, 'tests/e2e/clients/request.py');
    return captureStdout('/usr/bin/python3', [script, library, ...args.filter(Boolean)]);
  };

testClient('axios', createSetUp(sendWithAxios), /status code 403/);
testClient('curl', createSetUp(sendWithCurl), /"code":"approval_pending"/);
testClient('requests', createSetUp(createPythonSender('requests')), /403 Client Error: Approval Pending/);
testClient('httpx', createSetUp(createPythonSender('httpx')), /403 (Approval Pending|Forbidden)/);

test('httpx gets approval_pending before its default 5 s timeout', async (t) => {
  const { sendGated } = await createSetUp(createPythonSender('httpx'), { hold_s: 25 })(t);
  await assert.rejects(sendGated('slow'), /HTTPStatusError.*403/);
});
