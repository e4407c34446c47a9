// The approval resource: its type, derived properties, labels and requests.
import { fetchText, requestJson } from './api.js';
import { createBadge, createElement } from './dom.js';
import { parseJson } from './json.js';
import { formatQuery } from './route.js';

/**
 * @typedef {{ who: string, via: string, decision: string, comment: string | null, at: string }} Decision
 *
 * @typedef {object} Effect A call that approving a message to another agent would release.
 * @property {string} [unreadable]
 * @property {string} [source]
 * @property {string} [agent]
 * @property {string} [api]
 * @property {string} [method]
 * @property {string} [path]
 * @property {string} [summary]
 * @property {unknown} [query]
 * @property {unknown} [body]
 *
 * @typedef {object} Approval The optional members are absent from listings, and after erasure.
 * @property {string} approval_id
 * @property {keyof typeof STATUSES} status
 * @property {string} api
 * @property {string} method
 * @property {string} path
 * @property {string | null} summary
 * @property {string | null} operation_id
 * @property {number} rule
 * @property {string} priority
 * @property {string | null} requester
 * @property {string} agent
 * @property {string[]} chain
 * @property {string | null} run
 * @property {string | null} tool
 * @property {string | null} reason
 * @property {string[]} approvers
 * @property {number} quorum
 * @property {string} digest
 * @property {string | null} grant
 * @property {string | null} repeats
 * @property {{ max_uses: number, max_s: number } | null} standing
 * @property {import('./conditions.js').Condition[] | null} [proposed_when]
 * @property {string | null} standing_from
 * @property {Map<string, unknown> | null} [changes]
 * @property {string | null} revises
 * @property {string | null} revised_by
 * @property {import('./budgets.js').Budget[]} [budgets]
 * @property {import('./lookups.js').Lookup[]} [lookups]
 * @property {Decision[]} decisions
 * @property {number | null} upstream_status
 * @property {string | null} problem
 * @property {boolean} resending
 * @property {number} request_count
 * @property {boolean} restored
 * @property {string} created_at
 * @property {string} expires_at
 * @property {Map<string, unknown>} [query]
 * @property {Map<string, unknown>} [headers]
 * @property {unknown} [body]
 * @property {string} [body_kind]
 * @property {string[]} [notes]
 * @property {Effect} [effect]
 * @property {Effect[]} [nested]
 */

/** @satisfies {Record<string, [import('./dom.js').Tone, string]>} */
export const STATUSES = {
  pending: ['warning', 'Waiting'],
  approved: ['accent', 'Approved'],
  sending: ['accent', 'Sending'],
  sent: ['success', 'Sent'],
  unknown: ['danger', 'Outcome unknown'],
  failed: ['danger', 'Not sent'],
  rejected: ['danger', 'Rejected'],
  expired: ['neutral', 'Expired'],
  withdrawn: ['neutral', 'Withdrawn'],
  voided: ['neutral', 'Voided'],
};

/** @param {Approval} approval */
export function createStatusBadge({ status, upstream_status: upstreamStatus, decisions }) {
  if (decisions.at(-1)?.decision === 'request_changes') return createBadge('warning', 'Changes requested');
  const [tone, label] = STATUSES[status];
  if (!upstreamStatus) return createBadge(tone, label);
  return upstreamStatus < 400 ? createBadge(tone, `${label} · ${upstreamStatus}`) : createBadge('danger', `${label} · error ${upstreamStatus}`);
}

/** @param {string} method */
export function createMethodTag(method) {
  const tone = { GET: 'success', HEAD: 'success', POST: 'accent', DELETE: 'danger' }[method] ?? 'warning';
  return createElement('span', `method ${tone}`, method);
}

/** @param {Approval} approval */
export const getHeadline = ({ summary, method, path }) => summary?.trim() || `${method} ${path}`;

/** @param {Approval} approval */
export const getApproveVotes = ({ decisions }) => decisions.filter(({ decision }) => decision === 'approve');

/** What `person` can do with the approval. @param {Approval} approval @param {string} person */
export function getActionMode(approval, person) {
  if (approval.status === 'unknown' && approval.grant) return 'resolve';
  if (approval.status !== 'pending') return 'none';
  if (!approval.grant) return 'watch';
  return getApproveVotes(approval).some(({ who }) => who === person) ? 'voted' : 'decide';
}

/** @param {Approval} approval @param {string} person */
export const needsAction = (approval, person) => ['decide', 'resolve'].includes(getActionMode(approval, person));

/** @param {string} id */
export const getApprovalPath = (id) => `approvals/${encodeURIComponent(id)}`;

/** @param {string} id @returns {Promise<Approval>} */
export const fetchApproval = async (id) =>
  parseJson(await fetchText(getApprovalPath(id)), ['query', 'headers', 'body', 'changes', 'proposed_when']);

/**
 * Lists approvals without their content, page by page until there are `minCount` or no more.
 * @param {Record<string, string>} parameters @param {number} minCount @param {AbortSignal} signal
 */
export async function listApprovals(parameters, minCount, signal) {
  /** @type {Approval[]} */
  const approvals = [];
  let cursor = '';
  do {
    const page = await requestJson('GET', `approvals?${formatQuery({ ...parameters, content: 'false', limit: '200', cursor })}`, { signal });
    approvals.push(...page.approvals);
    cursor = page.next_cursor;
  } while (cursor && approvals.length < minCount);
  return { approvals, hasMore: Boolean(cursor) };
}
