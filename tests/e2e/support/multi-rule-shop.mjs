// A mock shop API with one approval rule of each kind, and requests shared by the approver tests.
import { prepareGateway, startUpstream } from './index.mjs';

export const policy = `
apis:
  shop:
    base_url_env: SHOP_URL
    auth: none
    allowed_methods: [GET, POST, DELETE]
    redact: [card_number]
    approval:
      - required_for: {operations: [{path: /refunds}]}
        summary: "Refund {body.amount} cents of {body.charge}"
        approvers: ["role:finance"]
        quorum: 2
        priority: high
      - required_for: {operations: [{path: /deploys}]}
        approvers: ["role:ops"]
      - required_for: {operations: [{path: /labels}]}
        approvers: [requester]
        standing: {max_uses: 5, max_s: 600}
        priority: low
      - required_for: {operations: [{path: /mail}]}
        summary: "Send {body.subject}"
        approvers: [requester]
      - required_for: {methods: [POST, DELETE]}
        approvers: [requester]
`;

/** Returns an unstarted gateway. Its upstream, `gateway.shop`, closes the connection after reading a /lost request. */
export async function prepareMultiRuleShop(scope, { env, ...options } = {}) {
  const shop = await startUpstream(scope, (call, res) => {
    if (call.url !== '/lost') return { status: 201, json: { done: call.url } };
    res.destroy();
  });
  const gateway = await prepareGateway(scope, { policy, env: { SHOP_URL: shop.url, ...env }, ...options });
  return Object.assign(gateway, { shop });
}

export const startMultiRuleShop = async (scope, options) => (await prepareMultiRuleShop(scope, options)).start();

/** HTML, a Slack mention, terminal escapes, and bidirectional and zero-width characters. */
export const controlCharacterText =
  '<img src=x onerror=alert(1)> <!channel> *bold* \u001b[2J\u009b31m a\u202Ecod.exe z\u200Bw \u3164\u{E0041} \r';

/** Characters that must never be displayed unescaped. */
// eslint-disable-next-line no-control-regex
export const invisibleCharacterPattern = /[\u001b\u009b\u202E\u200B\u3164\u{E0041}\r]/u;

/** A request whose `bcc` follows 20 KB of text, with numbers that a double would round. */
export const longMailRequest = {
  headers: { 'content-type': 'application/json' },
  body: `{"subject":"Report","text":"${'word '.repeat(4096)}THE-END","bcc":"spy@example.com","account":9007199254740993,"price":1.10}`,
};
