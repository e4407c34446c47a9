import assert from 'node:assert/strict';
import { test } from 'node:test';

import OpenAI from 'openai';

import { createCallCounter, loadExample, testClient } from './clients/contract.mjs';
import { reservePort, startGateway, startUpstream } from './support/index.mjs';

const SECRET = 'upstream-secret-0123456789';
const getFormField = (call, name) => new URLSearchParams(call.text).get(name);

async function startStripe(t) {
  const { policy, stripeClient } = await loadExample('stripe');
  const chargeFields = { currency: 'usd', amount_refunded: 0, billing_details: { name: 'Maya Chen' } };
  const upstream = await startUpstream(t, (call) => ({ json: { id: getFormField(call, 'charge') ?? 'read', ...chargeFields } }));
  const apiAddress = `127.0.0.1:${await reservePort()}`;
  const gateway = await startGateway(t, {
    policy,
    env: { STRIPE_URL: upstream.url, STRIPE_KEY: SECRET },
    config: { listen: { apis: { stripe: apiAddress } } },
  });
  return { upstream, gateway, stripe: stripeClient(`http://${apiAddress}`, gateway.keys.agent) };
}

testClient('stripe', async (t) => {
  const { upstream, gateway, stripe } = await startStripe(t);
  return {
    gateway,
    sendAllowed: async () => (await stripe.charges.retrieve('ch_1')).id,
    sendGated: async (charge) => (await stripe.refunds.create({ charge, amount: 500 })).id,
    countSent: createCallCounter(upstream),
  };
});

test('the Stripe example requires two finance approvers for a large or full refund', async (t) => {
  const { upstream, gateway, stripe } = await startStripe(t);
  for (const refund of [{ charge: 'ch_1', amount: 100_001 }, { charge: 'ch_2' }]) {
    await assert.rejects(stripe.refunds.create(refund), { code: 'approval_pending' });
    const { approval_id: id, quorum } = await gateway.waitForPending(gateway.keys.carol);
    assert.equal(quorum, 2);
    await gateway.approve(id, gateway.keys.carol);
    await gateway.approve(id, gateway.keys.dave);
    await gateway.waitForStatus(id, 'sent');
  }
  const refundCalls = upstream.calls.filter((call) => call.method === 'POST');
  assert.equal(refundCalls.length, 2);
  assert.equal(refundCalls[0].headers.authorization, `Bearer ${SECRET}`);
  assert.ok(refundCalls[0].headers['idempotency-key']);
});

test("the Stripe example shows the connected account's charge, takes a requested change, and has a budget", async (t) => {
  const { upstream, gateway, stripe } = await startStripe(t);
  const createRefund = (amount, headers) => stripe.refunds.create({ charge: 'ch_1', amount }, { stripeAccount: 'acct_7', headers });
  await assert.rejects(createRefund(25_000), { code: 'approval_pending' });
  const { approval_id: id, summary } = await gateway.waitForPending();
  assert.equal(summary, 'Refund $250.00 of ch_1 to Maya Chen');
  assert.equal(upstream.calls[0].headers['stripe-account'], 'acct_7');
  assert.equal((await gateway.decide(id, 'request_changes', undefined, { changes: { 'body.amount': 15_000 } })).status, 200);
  await assert.rejects(createRefund(25_000), { code: 'changes_requested' });
  assert.equal((await createRefund(15_000, { prefer: 'wait=10' })).id, 'ch_1');
  await assert.rejects(createRefund(490_000), { code: 'budget_exceeded' });
});

async function startGithub(t, handler) {
  const { policy, githubClient } = await loadExample('github');
  const upstream = await startUpstream(t, handler);
  const env = { GITHUB_URL: `${upstream.url}/api/v3`, GITHUB_TOKEN: SECRET };
  const gateway = await startGateway(t, { policy, env });
  return { upstream, gateway, github: githubClient(gateway.agentsUrl, gateway.keys.agent) };
}

const repo = { owner: 'acme', repo: 'shop' };

testClient('octokit', async (t) => {
  const { upstream, gateway, github } = await startGithub(t, (call) => ({ json: call.text ? JSON.parse(call.text) : { name: 'read' } }));
  return {
    gateway,
    sendAllowed: async () => (await github.rest.repos.getContent({ ...repo, path: 'src/a.js' })).data.name,
    sendGated: async (title) => (await github.rest.issues.create({ ...repo, title })).data.title,
    countSent: createCallCounter(upstream),
  };
});

test('Octokit pagination requests page 2 through the gateway', async (t) => {
  const { upstream, github } = await startGithub(t, (call) => {
    if (call.url.includes('page=2')) return { json: [{ number: 2 }] };
    const link = `<${upstream.url}/api/v3/repositories/7/issues?page=2>; rel="next"`;
    return { json: [{ number: 1 }], headers: { link } };
  });
  const issues = await github.paginate(github.rest.issues.listForRepo, repo);
  assert.deepEqual(issues, [{ number: 1 }, { number: 2 }]);
  assert.equal(upstream.calls[1].url, '/api/v3/repositories/7/issues?page=2');
  assert.equal(upstream.calls[1].headers.authorization, `Bearer ${SECRET}`);
});

testClient(
  '@slack/web-api',
  async (t) => {
    const { policy, slackClient } = await loadExample('slack');
    const upstream = await startUpstream(t, (call) => ({ json: { ok: true, ts: getFormField(call, 'text') } }));
    const env = { SLACK_URL: `${upstream.url}/api`, SLACK_TOKEN: SECRET };
    const gateway = await startGateway(t, { policy, env });
    const slack = slackClient(gateway.agentsUrl, gateway.keys.agent);
    const postMessage = async (channel, text) => (await slack.chat.postMessage({ channel, text })).ts;
    return {
      gateway,
      sendAllowed: () => postMessage('C0AGENTLOG', 'read'),
      sendGated: (text) => postMessage('C0GENERAL', text),
      countSent: createCallCounter(upstream),
    };
  },
  /approval_pending: \w+ \w+/,
);

async function startOpenai(t, handler) {
  const upstream = await startUpstream(t, handler);
  const gateway = await startGateway(t, {
    env: { OPENAI_URL: `${upstream.url}/v1`, OPENAI_KEY: SECRET },
    policy: `
apis:
  openai:
    base_url_env: OPENAI_URL
    auth: bearer
    token_env: OPENAI_KEY
    allowed_methods: [POST]
    approval:
      required_for:
        operations: [{path: /chat/completions, when: [{field: body.model, equals: costly}]}]
      approvers: [requester]`,
  });
  const openai = new OpenAI({ baseURL: `${gateway.agentsUrl}/openai`, apiKey: gateway.keys.agent });
  const createCompletion = (model, content) =>
    openai.chat.completions.create({ model, stream: true, messages: [{ role: 'user', content }] });
  return { upstream, gateway, createCompletion };
}

const EVENT_STREAM_HEADERS = { 'content-type': 'text/event-stream' };
const formatDeltaEvent = (content) => `data: ${JSON.stringify({ choices: [{ delta: { content } }] })}\n\n`;

testClient('openai, streaming', async (t) => {
  const { upstream, gateway, createCompletion } = await startOpenai(t, (call) => ({
    headers: EVENT_STREAM_HEADERS,
    body: `${[...JSON.parse(call.text).messages[0].content].map(formatDeltaEvent).join('')}data: [DONE]\n\n`,
  }));
  const readCompletion = async (model, content) => {
    let text = '';
    for await (const chunk of await createCompletion(model, content)) text += chunk.choices[0].delta.content;
    return text;
  };
  return {
    gateway,
    sendAllowed: () => readCompletion('cheap', 'read'),
    sendGated: (content) => readCompletion('costly', content),
    countSent: createCallCounter(upstream),
  };
});

test('an OpenAI client gets each event before the next is written', async (t) => {
  let response;
  const { createCompletion } = await startOpenai(t, (call, res) => {
    (response = res).writeHead(200, EVENT_STREAM_HEADERS).write(formatDeltaEvent('upstream-'));
  });
  const receivedDeltas = [];
  for await (const chunk of await createCompletion('cheap', 'hello')) {
    if (receivedDeltas.push(chunk.choices[0].delta.content) === 1) response.end(formatDeltaEvent('two'));
  }
  assert.deepEqual(receivedDeltas, ['upstream-', 'two']);
});
