import { startGateway } from './gateway.mjs';
import { startUpstream } from './upstream.mjs';

/** One API, `shop`, whose POSTs alice must approve. `rule` and `api` add or replace keys. */
export function buildShopPolicy({ rule, ...api } = {}) {
  const approval = { required_for: { methods: ['POST'] }, approvers: ['requester'], ...rule };
  const auth = { auth: 'bearer', token_env: 'SHOP_KEY' };
  return { apis: { shop: { base_url_env: 'SHOP_URL', ...auth, allowed_methods: ['*'], approval, ...api } } };
}

/** The `shop` API without an approval rule. */
export const buildUngatedPolicy = () => buildShopPolicy({ approval: undefined });

/**
 * Starts a gateway for `upstream` (default: a new one) on `ledger` (default: SQLite). Added methods, each taking
 * `(json, options)`: `postOrder` sends a POST; `holdOrder` sends it with `Prefer: wait=20`; `parkOrder` returns the
 * approval id; `completeOrder` also approves it and waits for status `sent`.
 */
export async function startShop(scope, { policy = buildShopPolicy(), upstream, ledger, config, keys } = {}) {
  upstream ??= await startUpstream(scope);
  const env = { SHOP_URL: upstream.url, SHOP_KEY: 'sk_shop_0123456789', ...ledger?.env };
  const gateway = await startGateway(scope, { policy, env, keys, config: { ...ledger?.config, ...config } });
  gateway.postOrder = (json, options) => gateway.sendCall('POST', '/shop/orders', { json, ...options });
  gateway.holdOrder = (json, options) => gateway.postOrder(json, { ...options, headers: { prefer: 'wait=20', ...options?.headers } });
  gateway.parkOrder = (json, options) => gateway.parkCall('POST', '/shop/orders', { json, ...options });
  gateway.completeOrder = async (json, options) => {
    const id = await gateway.parkOrder(json, options);
    await gateway.approve(id);
    await gateway.waitForStatus(id, 'sent');
    return id;
  };
  gateway.changePolicy = async (next) => {
    gateway.writePolicy(next);
    await gateway.reload();
  };
  gateway.getTimeline = async (id) =>
    (await gateway.requestApi('GET', `/approvals/${id}/timeline`, { key: gateway.keys.alice })).json.events;
  return { gateway, upstream };
}
