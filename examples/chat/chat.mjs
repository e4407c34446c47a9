// The application's side: a chat in the terminal, for the customer named on the command line.
// Its frontend key can decide in that customer's name, and cannot make calls.
import { createInterface } from 'node:readline';

import { cancelOrder } from './tool.mjs';

const gateway = process.env.AGENTS_URL ?? 'http://127.0.0.1:8480';
const customer = process.argv[2] ?? 'ann';
const inputLines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

/**
 * Reads an approval or, given a decision, decides it.
 * @param {string} id
 * @param {{ decision: string, grant: string, digest: string }} [decision]
 */
async function requestApproval(id, decision) {
  const response = await fetch(`${gateway}/_holdpoint/approvals/${id}`, {
    method: decision ? 'POST' : 'GET',
    headers: {
      Authorization: `Bearer ${process.env.FRONTEND_KEY}`,
      'Holdpoint-Requester': customer,
      'Content-Type': 'application/json',
    },
    body: JSON.stringify(decision),
  });
  if (!response.ok) throw new Error(await response.text());
  return /** @type {{ summary: string, grant: string, digest: string }} */ (await response.json());
}

/**
 * The prompt is the approval's summary and the decision is read from stdin, so the model
 * can alter neither.
 * @param {string} id
 */
async function promptForDecision(id) {
  const { summary, grant, digest } = await requestApproval(id);
  console.log(`${summary}? (yes/no)`);
  const answer = (await inputLines.next()).value ?? '';
  await requestApproval(id, { decision: /^y(es)?$/i.test(answer) ? 'approve' : 'reject', grant, digest });
}

console.log(`Hello, ${customer}. Try "cancel 1042".`);
for await (const line of inputLines) {
  // A real agent would let the model choose the tool here.
  const order = line.match(/cancel\D*(\d+)/i)?.[1];
  if (!order) continue;
  let result = await cancelOrder(customer, order);
  if (result.waitingFor) {
    await promptForDecision(result.waitingFor);
    result = await cancelOrder(customer, order, result.waitingFor);
  }
  console.log(result.outcome);
}
