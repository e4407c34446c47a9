// A mock of Slack's Web API that enforces Slack's documented limits, and sends signed interaction payloads.
import { createHmac } from 'node:crypto';

import { startUpstream, waitUntil } from './index.mjs';

const TOKEN = 'xoxb-for-tests';
const SECRET = 'a signing secret';

const isValidText = (text, maxLength) => typeof text === 'string' && text.length >= 1 && text.length <= maxLength;

const isButton = ({ type, text, action_id: id, value, url }) =>
  type === 'button' &&
  text.type === 'plain_text' &&
  isValidText(text.text, 75) &&
  isValidText(id, 255) &&
  (value === undefined || isValidText(value, 2000)) &&
  (url === undefined || isValidText(url, 3000));

function isBlock({ type, text, elements }) {
  if (type === 'header') return text.type === 'plain_text' && isValidText(text.text, 150);
  if (type === 'section') return isValidText(text.text, 3000);
  return type === 'actions' && elements.length <= 25 && elements.every(isButton);
}

class Slack {
  /** The current content of each posted message. */
  messages = [];
  ephemerals = [];
  /** The error code of each failed request. */
  errors = [];
  /** If true, the next valid request gets 429. */
  rateLimitNext = false;
  /** Responses that replace the normal ones, by method. */
  responseOverrides = {};
  /** The method of each request. */
  methods = [];
  maxBlockCharacters = 13_000;
  #lastPostTime = 0;

  #validateRequest(method, { channel, text, blocks = [], ts }, { authorization }) {
    if (authorization !== `Bearer ${TOKEN}`) return 'invalid_auth';
    if (channel !== 'C1') return 'channel_not_found';
    if (!isValidText(text, 4000)) return 'msg_too_long';
    if (blocks.length > 50 || !blocks.every(isBlock)) return 'invalid_blocks';
    if (JSON.stringify(blocks).length > this.maxBlockCharacters) return 'msg_blocks_too_long';
    if (method === 'chat.update' && !this.messages.some((m) => m.ts === ts)) return 'message_not_found';
    if (this.rateLimitNext || (method === 'chat.postMessage' && Date.now() - this.#lastPostTime < 950)) return 'ratelimited';
  }

  handleRequest(call) {
    const method = call.url.replace('/api/', '');
    this.methods.push(method);
    if (this.responseOverrides[method]) return this.responseOverrides[method];
    const parameters = JSON.parse(call.text);
    const error = this.#validateRequest(method, parameters, call.headers);
    if (error) {
      this.rateLimitNext &&= error !== 'ratelimited';
      this.errors.push(error);
      const rateLimitResponse = error === 'ratelimited' && { status: 429, headers: { 'retry-after': '1' } };
      return { ...rateLimitResponse, json: { ok: false, error } };
    }
    const ts = parameters.ts ?? `1700000000.${this.messages.length}`;
    if (method === 'chat.postEphemeral') this.ephemerals.push(parameters);
    else if (method === 'chat.update')
      Object.assign(
        this.messages.find((m) => m.ts === ts),
        parameters,
      );
    else {
      this.messages.push({ ...parameters, ts });
      this.#lastPostTime = Date.now();
    }
    return { json: { ok: true, channel: 'C1', ts } };
  }

  /** Waits until the card of approval `id` matches `pattern`. Returns its `message`, `text` and `buttons`. */
  waitForCard(id, pattern = /./) {
    return waitUntil(() => {
      const message = this.messages.find((m) => JSON.stringify(m.blocks.at(-1)).includes(id));
      if (!message) return null;
      const text = message.blocks.map((block) => block.text?.text ?? '').join('\n');
      const buttons = Object.fromEntries(message.blocks.at(-1).elements.map((b) => [b.action_id, b]));
      return pattern.test(text) && { message, text, buttons };
    }, `the card of ${id} to match ${pattern}`);
  }

  clickButton(gateway, user, button, { secret = SECRET, ageSeconds = 0 } = {}) {
    const payload = { type: 'block_actions', user: { id: user }, team: null, channel: { id: 'C1' }, actions: [button] };
    const body = new URLSearchParams({ payload: JSON.stringify(payload) }).toString();
    const timestamp = Math.floor(Date.now() / 1000) - ageSeconds;
    const signature = createHmac('sha256', secret).update(`v0:${timestamp}:${body}`).digest('hex');
    const headers = {
      'content-type': 'application/x-www-form-urlencoded',
      'x-slack-request-timestamp': timestamp,
      'x-slack-signature': `v0=${signature}`,
    };
    return gateway.requestApi('POST', '/slack/interactions', { headers, body });
  }

  /** Clicks `button` and returns the text of the ephemeral message that `user` receives. */
  async clickExpectingRefusal(gateway, user, button) {
    const count = this.ephemerals.length;
    await this.clickButton(gateway, user, button);
    return (await waitUntil(() => this.ephemerals[count], 'an ephemeral message')).text;
  }
}

/** Returns the mock, with the `env` and `config` for a gateway. Slack user ids are UALICE, UBOB and so on. */
export async function startSlack(scope) {
  const slack = new Slack();
  const { url } = await startUpstream(scope, (call) => slack.handleRequest(call));
  slack.env = { SLACK_TOKEN: TOKEN, SLACK_SECRET: SECRET };
  slack.config = {
    slack: [{ channel: 'C1', bot_token_env: 'SLACK_TOKEN', signing_secret_env: 'SLACK_SECRET', api_url: `${url}/api` }],
    people: ['alice', 'bob', 'carol', 'dave'].map((person) => ({ person, slack_user: `U${person.toUpperCase()}` })),
  };
  return slack;
}
