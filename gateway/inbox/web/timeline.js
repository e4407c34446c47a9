// An approval's audit events.
import { createElement } from './dom.js';
import { createTimestamp } from './time.js';

/**
 * @typedef {object} AuditEvent
 * @property {string} type
 * @property {string} at
 * @property {{ who?: string, actor?: string, via?: string, comment?: string, code?: string, outcome?: string,
 *   granted_by?: string, revises?: string, problem?: string, upstream_status?: number }} detail
 */

/** @type {Record<string, [import('./dom.js').Tone, string]>} */
const EVENT_LABELS = {
  parked: ['warning', 'Held for approval'],
  standing_used: ['success', 'Approved under a standing permission'],
  voted: ['success', 'Approved, short of the quorum'],
  approved: ['success', 'Approved'],
  rejected: ['danger', 'Rejected'],
  changes_requested: ['warning', 'Changes requested'],
  revised: ['accent', 'The agent made the corrected call'],
  decision_refused: ['danger', 'A decision was refused'],
  expired: ['neutral', 'Expired, and never sent'],
  withdrawn: ['neutral', 'Withdrawn'],
  voided: ['neutral', 'Voided, and never sent'],
  sending: ['accent', 'Sending began'],
  deferred: ['warning', 'Not sent yet, and will be tried again'],
  sent: ['success', 'Sent'],
  unknown: ['danger', 'The outcome is unknown'],
  failed: ['danger', 'Could not be sent'],
  resolved: ['accent', 'Outcome recorded'],
  restored: ['warning', 'The ledger was restored from a backup'],
  erased: ['neutral', 'Stored content erased'],
  standing_granted: ['accent', 'Standing permission granted'],
  standing_revoked: ['neutral', 'Standing permission revoked'],
  standing_lapsed: ['neutral', 'Standing permission lapsed'],
};

/** @type {Record<string, string>} */
const VIA_LABELS = { key: 'with a key', jwt: 'with a token', oidc: 'with single sign-on', slack: 'in Slack', a2a: 'in an A2A message' };

/** @type {Record<string, string>} */
const REFUSAL_LABELS = {
  already_voted: 'they had already approved',
  approval_digest_mismatch: 'it did not identify this call',
  approval_direct_only: 'an agent may not relay this decision',
  approval_expired: 'the call had expired',
  approval_not_found: 'they may not see this call',
  approval_stale: 'the call had been withdrawn or voided',
  changes_invalid: 'the changes did not fit the call',
  conditions_invalid: 'the conditions were not valid',
  conditions_required: 'the standing permission needed conditions',
  grant_consumed: 'the call had already been decided',
  grant_invalid: 'it did not identify this call',
  not_an_approver: 'they are not an approver',
  standing_not_offered: 'the rule does not offer that standing permission',
};

/** In `parked` and `standing_used`, `who` is the requester, not a decider. @param {AuditEvent} event */
function describePrincipal({ type, detail: { who, actor, via = '', granted_by: grantedBy } }) {
  if (type === 'standing_used') return [`granted by ${grantedBy}`];
  if (type === 'parked') return [`requested by ${[actor, who].filter(Boolean).join(' for ')}`];
  return [[who, actor].filter(Boolean).join(' through '), VIA_LABELS[via]];
}

/** @param {AuditEvent} event */
function createTimelineItem(event) {
  const { type, at, detail } = event;
  const [tone, label] = EVENT_LABELS[type] ?? ['neutral', type.replaceAll('_', ' ')];
  const isUpstreamError = (detail.upstream_status ?? 0) >= 400;
  const details = [
    ...describePrincipal(event),
    detail.revises && type !== 'parked' && 'carried over from the request for changes',
    REFUSAL_LABELS[detail.code ?? ''],
    type === 'resolved' && (detail.outcome === 'sent' ? 'it arrived' : 'it did not arrive'),
    detail.problem,
    detail.upstream_status && `the API answered ${isUpstreamError ? 'with error ' : ''}${detail.upstream_status}`,
  ];
  return createElement('li', isUpstreamError ? 'danger' : tone,
    createElement('div', '',
      createElement('p', '', createElement('strong', '', label), createElement('span', 'muted', details.filter(Boolean).map((text) => ` · ${text}`))),
      detail.comment && createElement('p', '', `“${detail.comment}”`)),
    createTimestamp(at));
}

/** @param {AuditEvent[]} events */
export const createTimeline = (events) => createElement('ol', 'timeline', events.map(createTimelineItem));
