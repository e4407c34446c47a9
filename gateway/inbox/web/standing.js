// The page of active standing permissions.
import { ApiError, fetchText, requestJson } from './api.js';
import { createMethodTag } from './approval.js';
import { createConditionList } from './conditions.js';
import { coalesceCalls, isConnected } from './connection.js';
import { createElement, createEmptyState, createErrorNotice, createLoadingState, createSlot, formatCount, setChildren } from './dom.js';
import { createGuardedButton, restartActivationDelay } from './guarded-button.js';
import { parseJson } from './json.js';
import { formatRoute } from './route.js';
import { createCountdown } from './time.js';

/**
 * @typedef {{ standing_id: string, approval_id: string, api: string, method: string, path: string,
 *   agent: string, requester: string | null, granted_by: string, uses_left: number,
 *   expires_at: string, when: import('./conditions.js').Condition[] }} StandingPermission
 */

export class StandingView {
  hasLoadError = false;
  #loadError = createSlot();
  #revokeError = createSlot();
  #rowSlot = setChildren(createSlot(), createLoadingState());
  /** The ids of the displayed rows, joined; null before the first load. @type {string | null} */
  #renderedIds = null;
  /** @type {Map<string, HTMLElement>} */
  #useCounters = new Map();
  element = createElement('div', 'content',
    createElement('div', '',
      createElement('h1', '', 'Standing permissions'),
      createElement('p', 'muted', 'Calls that one of these covers are sent without anyone seeing their bodies.')),
    this.#loadError, this.#revokeError, this.#rowSlot);
  refresh = coalesceCalls(() => this.#load());

  markStale() {
    setChildren(this.#loadError);
    setChildren(this.#revokeError);
    if (this.#renderedIds) return;
    this.#renderedIds = null;
    setChildren(this.#rowSlot, isConnected() && createLoadingState());
  }

  async #load() {
    const hadLoadError = this.hasLoadError;
    try {
      this.#render(parseJson(await fetchText('approvals/standing'), ['when']).standing);
      this.hasLoadError = false;
      setChildren(this.#loadError);
    } catch (error) {
      this.hasLoadError = true;
      if (this.#renderedIds === null) setChildren(this.#rowSlot);
      setChildren(this.#loadError, isConnected() && createErrorNotice(error));
    }
    if (this.hasLoadError !== hadLoadError && this.element.isConnected) restartActivationDelay();
  }

  // Rows are kept while only `uses_left` changes, so a busy agent cannot keep Revoke disabled.
  /** @param {StandingPermission[]} permissions */
  #render(permissions) {
    const ids = permissions.map((permission) => permission.standing_id).join();
    if (ids !== this.#renderedIds) {
      this.#renderedIds = ids;
      this.#useCounters.clear();
      setChildren(this.#revokeError);
      setChildren(this.#rowSlot, ids
        ? permissions.map((permission) => this.#createRow(permission))
        : createElement('div', 'panel', createEmptyState('None in force', 'Where a rule allows it, you can grant one as you approve a call.')));
      if (this.element.isConnected) restartActivationDelay();
    }
    for (const { standing_id: id, uses_left: usesLeft } of permissions) {
      this.#useCounters.get(id)?.replaceChildren(formatCount(usesLeft, 'more call'));
    }
  }

  /** @param {StandingPermission} permission */
  #createRow({ standing_id: id, agent, requester, ...permission }) {
    const useCounter = createElement('span', '');
    this.#useCounters.set(id, useCounter);
    return createElement('div', 'permission panel',
      createElement('div', '',
        createElement('p', 'target', createMethodTag(permission.method), createElement('code', '', `${permission.api} ${permission.path}`)),
        createConditionList(permission.when),
        createElement('p', 'muted', requester ? `${agent} for ${requester} · ` : `${agent} · `,
          createElement('a', { href: formatRoute('history', permission.approval_id) }, `granted by ${permission.granted_by}`),
          ' · ', useCounter, ' · ', createCountdown(permission.expires_at))),
      createGuardedButton({ className: 'danger', isEnabled: () => true, onActivate: () => this.#revoke(id) }, 'Revoke'));
  }

  /** @param {string} id */
  async #revoke(id) {
    try {
      await requestJson('DELETE', `approvals/standing/${encodeURIComponent(id)}`);
    } catch (error) {
      const hasAlreadyEnded = error instanceof ApiError && error.code === 'standing_not_found';
      setChildren(this.#revokeError, !hasAlreadyEnded && createErrorNotice(error, ' The permission may still be in force.'));
      restartActivationDelay();
    }
    this.refresh();
  }
}
