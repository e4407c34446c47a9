// One approval: its summary, its requester, the whole call and its timeline.
import { ActionBar } from './actions.js';
import { requestJson } from './api.js';
import { createMethodTag, createStatusBadge, fetchApproval, getApprovalPath, getApproveVotes, getHeadline } from './approval.js';
import { createBudgetPanel } from './budgets.js';
import { createChangesPanel } from './changes.js';
import { coalesceCalls, isConnected } from './connection.js';
import {
  createBadge, createElement, createErrorNotice, createIcon, createLoadingState, createNotice, createPanel, createSlot, formatCount, setChildren,
} from './dom.js';
import { createBodyPanel, createCollapsibleText, createFieldTable } from './fields.js';
import { restartActivationDelay } from './guarded-button.js';
import { formatJson, hasChildren } from './json.js';
import { createLookupPanels } from './lookups.js';
import { formatRoute } from './route.js';
import { createCountdown, createTimestamp } from './time.js';
import { createTimeline } from './timeline.js';

/** @import { Approval, Effect } from './approval.js' */
/** @import { AuditEvent } from './timeline.js' */

/** @param {Approval} approval */
function createHeader(approval) {
  const { priority, status } = approval;
  return createElement('header', '',
    createElement('div', 'tags',
      createStatusBadge(approval),
      priority === 'high' && createBadge('danger', 'High priority'),
      priority === 'low' && createBadge('neutral', 'Low priority'),
      createElement('span', 'clock', createIcon('clock'),
        status === 'pending' ? createCountdown(approval.expires_at) : createTimestamp(approval.created_at))),
    createElement('h1', '', createCollapsibleText(getHeadline(approval), 300)),
    createElement('p', 'target', createBadge('neutral', approval.api), createMethodTag(approval.method),
      createElement('code', '', createCollapsibleText(approval.path))));
}

/** @param {string} id @param {string} text */
const createLink = (id, text) => createElement('a', { href: formatRoute('history', id) }, text);

/** @param {Approval} approval @param {AuditEvent[]} events */
function createRevisionNotices({ revises, revised_by: revisedBy, changes }, events) {
  const carriedVote = events.find(({ type, detail }) => detail.revises && (type === 'voted' || type === 'approved'));
  return [
    revises && createNotice('accent', 'This revises ', createLink(revises, 'an earlier call'), ', with exactly the changes that were requested.',
      carriedVote && ` The approval of ${carriedVote.detail.who} was carried over.`),
    revisedBy && createNotice('accent', 'This call was not sent. The agent has made ', createLink(revisedBy, 'the corrected call'), '.'),
    changes && !revisedBy && createNotice('neutral', 'This call was not sent. The agent has not made the corrected call.'),
  ];
}

/** @param {Approval} approval */
function createWarnings({ repeats, notes = [], problem, status, resending, standing_from: standingFrom, headers, restored, request_count: requestCount }) {
  const unknownOutcomeAdvice = resending
    ? 'It is being sent again under the same idempotency key.'
    : 'It will not be sent again. Check with the API, then record what you found.';
  return [
    repeats && createNotice('warning', createElement('strong', '', 'This repeats an earlier call. '),
      'See ', createLink(repeats, 'what became of that one'), ' first.'),
    restored && status === 'pending' && createNotice('danger', createElement('strong', '', 'The ledger was restored from a backup. '),
      'This call may already have been rejected, or approved and sent. Check before you approve it.'),
    requestCount > 1 && createNotice('neutral', `${requestCount}${requestCount === 99 ? ' or more' : ''} identical requests share this approval. Only one is sent.`),
    status === 'unknown' && createNotice('danger', createElement('strong', '', 'The API may or may not have received this call. '), unknownOutcomeAdvice),
    problem && createNotice('warning', `Cause: ${problem}`),
    standingFrom && createNotice('accent', 'Nobody read this call: it went under ', createLink(standingFrom, 'a standing permission'), '.'),
    !headers && createNotice('neutral', 'The content of this call has been erased.'),
    ...notes.map((note) => createNotice('warning', note)),
  ];
}

/** @param {Approval} approval */
function createMetadataPanel(approval) {
  const { quorum, chain, operation_id: operationId } = approval;
  const voteCount = getApproveVotes(approval).length;
  /** @param {string} name @param {import('./dom.js').Child[]} value */
  const createEntry = (name, ...value) => createElement('div', '', createElement('dt', '', name), createElement('dd', '', value));
  return createElement('dl', 'metadata panel',
    createEntry('Requested for', approval.requester ?? 'Nobody'),
    createEntry('Through agent', [approval.agent, ...chain].reverse().join(' → ')),
    createEntry('Under rule', `${approval.api} #${approval.rule}`, operationId && createElement('div', 'muted', operationId)),
    createEntry('Who decides', approval.approvers.map((name) => name.replace(/^role:/, 'role ')).join(' or '),
      quorum > 1 && createElement('div', 'votes', createElement('progress', { max: quorum, value: voteCount }), `${voteCount} of ${quorum}`)));
}

/** @param {Effect} effect */
function getEffectFields({ summary, agent, api, method, path, query, body }) {
  const fields = { summary, agent, api, method, path, query: hasChildren(query) ? query : null, body };
  return new Map(Object.entries(fields).filter(([, value]) => value !== null && value !== undefined));
}

/** For a message that approves another agent's call. @param {Approval} approval */
function createEffectPanels({ effect, nested = [] }) {
  if (!effect) return [];
  /** @param {Effect} call */
  const serializeEffect = (call) => JSON.stringify(call) + formatJson(getEffectFields(call));
  const otherCalls = nested.filter((call) => serializeEffect(call) !== serializeEffect(effect));
  return [effect, ...otherCalls].map((call, index) => {
    if (call.unreadable) {
      return createNotice('danger', createElement('strong', '', 'This approves another call, which could not be read. '), call.unreadable);
    }
    const source = call.source === 'ledger' ? createBadge('success', 'From our ledger') : createBadge('warning', 'As the other agent reports it');
    return createPanel(index === 0 ? 'What will really happen' : 'It also approves', [source], createFieldTable(getEffectFields(call)));
  });
}

/** @param {Approval} approval */
function createAgentStatementPanel({ reason, tool, run }) {
  const labels = [tool && `tool ${tool}`, run && `run ${run}`].filter(Boolean).join(' · ');
  if (!reason && !labels) return null;
  return createPanel('The agent says', [createBadge('warning', 'Unverified')],
    createElement('blockquote', '',
      reason && createElement('p', '', createCollapsibleText(reason)),
      labels && createElement('p', 'muted', createCollapsibleText(labels))));
}

/** @param {Approval} approval */
function createRequestPanels(approval) {
  const { query, headers, body, body_kind: bodyKind = 'empty' } = approval;
  return [
    hasChildren(query) && createPanel('Query', [], createFieldTable(query)),
    bodyKind !== 'empty' && createBodyPanel(body, bodyKind),
    createAgentStatementPanel(approval),
    // Header names are visible while collapsed, because a header can change what a call does.
    headers && headers.size > 0 && createElement('details', 'panel',
      createElement('summary', 'heading', createIcon('next'), createElement('h2', '', formatCount(headers.size, 'header')),
        createElement('span', 'muted header-names', [...headers.keys()].join(', '))),
      createFieldTable(headers)),
  ];
}

export class CardView {
  isRendered = false;
  hasLoadError = false;
  #renderedState = '';
  #backLink = createElement('a', 'back-link', createIcon('back'), 'Back');
  #errorSlot = createSlot();
  #headerSlot = setChildren(createSlot(), createLoadingState());
  #metadataSlot = createSlot();
  #requestSlot = createSlot();
  #timelineSlot = createSlot();
  #actionBar;
  #onFirstRender;
  refresh = coalesceCalls(() => this.#load());

  /** @param {string} id @param {string} person @param {{ onFirstRender: () => void, onNext: () => void }} listeners */
  constructor(id, person, { onFirstRender, onNext }) {
    this.id = id;
    this.#onFirstRender = onFirstRender;
    this.#actionBar = new ActionBar(id, person, { onResponse: this.refresh, onNext });
    this.element = createElement('article', 'card',
      createElement('div', 'content', this.#backLink, this.#errorSlot, this.#headerSlot, this.#requestSlot, this.#timelineSlot),
      this.#actionBar.element);
    this.refresh();
  }

  /** @param {string} href */
  setBackLink(href) {
    this.#backLink.href = href;
  }

  markStale() {
    setChildren(this.#errorSlot);
    this.#actionBar.markStale();
  }

  async #load() {
    try {
      const [approval, { events }] = await Promise.all([fetchApproval(this.id), requestJson('GET', `${getApprovalPath(this.id)}/timeline`)]);
      // The reader may have no access to the original, and the card is complete without it.
      const original = approval.revises ? await fetchApproval(approval.revises).catch(() => null) : null;
      if (this.element.isConnected) this.#render(approval, events, original);
    } catch (error) {
      this.hasLoadError = true;
      this.#renderedState = '';
      if (!this.isRendered) setChildren(this.#headerSlot);
      setChildren(this.#errorSlot, isConnected() && createErrorNotice(error));
      this.#actionBar.markStale();
    }
  }

  /** @param {Approval} approval @param {AuditEvent[]} events @param {Approval | null} original the approval that it revises */
  #render(approval, events, original) {
    this.hasLoadError = false;
    this.#actionBar.update(approval);
    const state = JSON.stringify([approval.status, approval.decisions.length, approval.problem, approval.resending, approval.revised_by, approval.lookups, events]);
    if (state === this.#renderedState) return;
    this.#renderedState = state;
    restartActivationDelay();
    setChildren(this.#errorSlot);
    setChildren(this.#headerSlot, createHeader(approval), createWarnings(approval), createRevisionNotices(approval, events),
      createChangesPanel('Requested changes', approval), createChangesPanel('Changed from the earlier call', original),
      createLookupPanels(approval), createBudgetPanel(approval));
    setChildren(this.#metadataSlot, createMetadataPanel(approval));
    setChildren(this.#timelineSlot, createPanel('Timeline', [], createTimeline(events)),
      createElement('p', 'identifiers', `Approval ${this.id}`, createElement('br', ''), `Digest ${approval.digest}`));
    if (this.isRendered) return;
    // The request is immutable. Rendering it once keeps expanded fields and the scroll position.
    setChildren(this.#requestSlot, createEffectPanels(approval), this.#metadataSlot, createRequestPanels(approval));
    this.isRendered = true;
    this.#onFirstRender();
  }
}
