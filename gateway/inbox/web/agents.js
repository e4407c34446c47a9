// The Agents page, on which an administrator freezes and unfreezes agents.
import { requestJson } from './api.js';
import { coalesceCalls, isConnected } from './connection.js';
import {
  createBadge, createElement, createEmptyState, createErrorNotice, createLoadingState, createNotice, createSlot, formatCount, setChildren, showDialog,
} from './dom.js';
import { createGuardedButton, restartActivationDelay } from './guarded-button.js';
import { formatQuery, formatRoute } from './route.js';
import { createTimestamp } from './time.js';

/**
 * @typedef {{ name: string, source: string, last_seen_at: string | null, frozen: boolean,
 *   frozen_at: string | null, frozen_by: string | null, open_approvals: number }} Agent
 */

/** @param {Agent} agent */
function describeAgent({ name, frozen_at: frozenAt, frozen_by: frozenBy, last_seen_at: lastSeenAt, open_approvals: openCount }) {
  const href = formatRoute('queue', '', formatQuery({ agent: name }));
  return [
    frozenAt && [`Frozen by ${frozenBy}, `, createTimestamp(frozenAt), ' · '],
    lastSeenAt && ['Last call ', createTimestamp(lastSeenAt), ' · '],
    createElement('a', { href }, formatCount(openCount, 'open approval')),
  ];
}

export class AgentsView {
  hasLoadError = false;
  #loadError = createSlot();
  #resultNotice = createSlot();
  #rowSlot = setChildren(createSlot(), createLoadingState());
  #renderedState = '';
  /** @type {Map<string, { element: HTMLElement, signature: string }>} */
  #descriptions = new Map();
  element = createElement('div', 'content',
    createElement('div', '',
      createElement('h1', '', 'Agents'),
      createElement('p', 'muted', 'The gateway refuses every call of a frozen agent until it is unfrozen.')),
    this.#loadError, this.#resultNotice, this.#rowSlot);
  refresh = coalesceCalls(() => this.#load());

  markStale() {
    setChildren(this.#loadError);
    setChildren(this.#resultNotice);
  }

  async #load() {
    const hadLoadError = this.hasLoadError;
    try {
      this.#render((await requestJson('GET', 'agents')).agents);
      this.hasLoadError = false;
      setChildren(this.#loadError);
    } catch (error) {
      this.hasLoadError = true;
      setChildren(this.#loadError, isConnected() && createErrorNotice(error));
      if (!this.#renderedState) setChildren(this.#rowSlot);
    }
    if (this.hasLoadError !== hadLoadError && this.element.isConnected) restartActivationDelay();
  }

  // Rows are kept while only their descriptions change, so a busy agent cannot keep Freeze disabled.
  /** @param {Agent[]} agents */
  #render(agents) {
    const state = JSON.stringify(agents.map(({ name, frozen }) => [name, frozen]));
    if (state !== this.#renderedState) {
      this.#renderedState = state;
      this.#descriptions.clear();
      setChildren(this.#rowSlot, agents.length > 0
        ? agents.map((agent) => this.#createRow(agent))
        : createElement('div', 'panel', createEmptyState('No agents', 'An agent is listed once it has a key or has made a call.')));
      if (this.element.isConnected) restartActivationDelay();
    }
    for (const agent of agents) {
      const description = this.#descriptions.get(agent.name);
      const signature = JSON.stringify(agent);
      if (!description || description.signature === signature) continue;
      description.signature = signature;
      setChildren(description.element, ...describeAgent(agent));
    }
  }

  /** @param {Agent} agent */
  #createRow({ name, frozen }) {
    const description = createElement('p', 'muted');
    this.#descriptions.set(name, { element: description, signature: '' });
    return createElement('div', 'agent panel',
      createElement('div', '',
        createElement('p', 'target', createElement('strong', '', name), frozen ? createBadge('danger', 'Frozen') : createBadge('success', 'Active')),
        description),
      frozen
        ? createGuardedButton({ isEnabled: () => true, onActivate: () => this.#setFrozen(name, false) }, 'Unfreeze')
        : createElement('button', { className: 'danger', onclick: () => this.#confirmFreeze(name) }, 'Freeze'));
  }

  /** @param {string} name */
  #confirmFreeze(name) {
    const onActivate = () => {
      dialog.close();
      this.#setFrozen(name, true);
    };
    const dialog = showDialog(`Freeze ${name}?`,
      createElement('p', '', 'Its calls are refused at once. Its open approvals are voided, and its standing permissions, streams and tunnels end. ',
        'Unfreezing does not restore them.'),
      createElement('div', 'buttons',
        createElement('button', { onclick: () => dialog.close() }, 'Cancel'),
        createGuardedButton({ className: 'danger', isEnabled: () => true, onActivate }, 'Freeze agent')));
    restartActivationDelay();
  }

  /** @param {string} name @param {boolean} isFrozen */
  async #setFrozen(name, isFrozen) {
    try {
      const result = await requestJson(isFrozen ? 'PUT' : 'DELETE', `agents/${encodeURIComponent(name)}/freeze`);
      setChildren(this.#resultNotice, createNotice('success', isFrozen
        ? `${name} is frozen: ${formatCount(result.voided_approvals, 'approval')} voided, ${formatCount(result.revoked_permissions, 'standing permission')} ended.`
        : `${name} can make calls again.`));
    } catch (error) {
      setChildren(this.#resultNotice, createErrorNotice(error, ` ${name} may still be ${isFrozen ? 'active' : 'frozen'}.`));
    }
    restartActivationDelay();
    this.refresh();
  }
}
