// The agent's side. Its key can make calls for any customer, but cannot decide approvals.
const gateway = process.env.AGENTS_URL ?? 'http://127.0.0.1:8480';

/**
 * @param {string} customer From the application's session, never from the model.
 * @param {string} order
 * @param {string} [approvalId] Given once the customer has answered, to collect the outcome.
 * @returns {Promise<{ waitingFor?: string, outcome: string }>}
 */
export async function cancelOrder(customer, order, approvalId) {
  const response = await fetch(`${gateway}/orders/orders/${encodeURIComponent(order)}/cancel`, {
    method: 'POST',
    headers: {
      Authorization: `Bearer ${process.env.AGENT_KEY}`,
      'Holdpoint-Requester': customer,
      // The customer cannot answer until the chat has asked, so the first call must not be held.
      ...(approvalId ? { 'Holdpoint-Approval': approvalId } : { Prefer: 'wait=0' }),
    },
  });
  const code = response.headers.get('Holdpoint-Code');
  if (code === 'approval_pending') {
    return {
      waitingFor: response.headers.get('Holdpoint-Approval') ?? undefined,
      outcome: 'That is not done yet.',
    };
  }
  if (code === 'approval_rejected') return { outcome: `Order ${order} stays as it is.` };
  return {
    outcome: response.ok ? `Order ${order} is cancelled.` : `That failed: ${await response.text()}`,
  };
}
