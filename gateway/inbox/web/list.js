// The list beside the card: the queue or the history.
import { createMethodTag, createStatusBadge, getApproveVotes, getHeadline, listApprovals } from './approval.js';
import { coalesceCalls, isConnected } from './connection.js';
import { createBadge, createElement, createEmptyState, createErrorNotice, createLoadingState, createSlot, setChildren, syncChildren } from './dom.js';
import { FilterBar } from './filters.js';
import { formatRoute } from './route.js';
import { readTabState, writeTabState } from './session.js';
import { createCountdown, createTimestamp } from './time.js';

/** @import { Approval } from './approval.js' */

const MAX_TITLE_LENGTH = 140;
const MAX_RENDER_DEFERRAL_MS = 2000;
const SEARCH_DEBOUNCE_MS = 200;
const MIN_ROW_COUNT = 20;
const QUEUE_STATUSES = 'pending,unknown';
const PRIORITIES = ['high', 'normal', 'low'];

/** @param {Approval} a @param {Approval} b */
const compareUrgency = (a, b) =>
  PRIORITIES.indexOf(a.priority) - PRIORITIES.indexOf(b.priority) || Date.parse(a.expires_at) - Date.parse(b.expires_at);

/** Keeps both ends, because an identifier is often last. @param {string} title */
function truncateTitle(title) {
  const characters = [...title];
  if (characters.length <= MAX_TITLE_LENGTH) return title;
  return `${characters.slice(0, MAX_TITLE_LENGTH - 40).join('')}…${characters.slice(-40).join('')}`;
}

/** @param {Approval} approval */
function createRowContent(approval) {
  const { status, quorum, requester, agent } = approval;
  const isPending = status === 'pending';
  return [
    createElement('div', '',
      createElement('strong', '', truncateTitle(getHeadline(approval))),
      isPending ? createCountdown(approval.expires_at) : createStatusBadge(approval)),
    createElement('div', '', createMethodTag(approval.method), createElement('code', 'truncated muted', `${approval.api} ${approval.path}`)),
    createElement('div', '',
      createElement('span', 'truncated muted', requester ? `${requester} via ${agent}` : agent),
      approval.repeats && createBadge('warning', 'Repeat'),
      isPending && approval.priority === 'high' && createBadge('danger', 'High'),
      isPending && quorum > 1 && createBadge('accent', `${getApproveVotes(approval).length} of ${quorum}`),
      !isPending && createTimestamp(approval.created_at)),
  ];
}

export class ApprovalList {
  /** The loaded rows. @type {Approval[]} */
  approvals = [];
  /** The queue without its filters, for the top bar and notifications. @type {{ approvals: Approval[], hasMore: boolean }} */
  unfilteredQueue = { approvals: [], hasMore: false };
  hasLoadError = false;
  #hasMore = false;
  /** False until the rows for the current filters have arrived. */
  #isLoaded = false;
  #minRowCount = MIN_ROW_COUNT;
  /** Aborted when the filters change, so that a response to the previous ones is never shown. */
  #filterController = new AbortController();
  #debounceTimer = 0;
  #selectedId = '';
  /** The row ids when the selected row was last among them. @type {string[]} */
  #idsAroundSelection = [];
  /** The displayed rows by id, in order. @type {Map<string, { link: HTMLAnchorElement, signature: string }>} */
  #rows = new Map();
  /** Pending during a click, so that the row under the pointer does not move. @type {Promise<unknown>} */
  #pointerRelease = Promise.resolve();
  #errorSlot = createSlot();
  #emptySlot = createSlot();
  #rowSlot = createSlot();
  #moreButton = createElement('button', { hidden: true, onclick: () => this.#loadMore() }, 'Load more');
  #scroller = createElement('div', { className: 'rows', onscroll: () => this.#savePosition(), onpointerdown: () => this.#deferRendering() },
    this.#errorSlot, this.#emptySlot, this.#rowSlot, this.#moreButton);
  refresh = coalesceCalls(() => this.#load());

  /** @param {'queue' | 'history'} kind @param {{ onLoad: () => void, onFilterChange: () => void }} listeners */
  constructor(kind, listeners) {
    this.kind = kind;
    this.listeners = listeners;
    this.filters = new FilterBar(kind, () => this.#handleFilterInput());
    this.element = createElement('div', 'sidebar', this.filters.element, this.#scroller);
  }

  /** Applies a route. @param {string} selectedId @param {string} query */
  show(selectedId, query) {
    if (selectedId !== this.#selectedId) this.#idsAroundSelection = [];
    this.#selectedId = selectedId;
    if (query !== this.filters.getQuery()) {
      this.filters.setQuery(query);
      this.#invalidateRows();
      this.refresh();
    }
    this.#render();
    this.#restorePosition();
  }

  /**
   * Scrolls to the next or previous row and returns its route. If the selected row has left the
   * list, counts from where it was. Returns nothing while the rows are loading.
   * @param {1 | -1} step
   */
  revealAdjacentRow(step) {
    if (!this.#isLoaded) return undefined;
    const ids = [...this.#rows.keys()];
    const orderedIds = step > 0 ? this.#idsAroundSelection : this.#idsAroundSelection.toReversed();
    const index = orderedIds.indexOf(this.#selectedId);
    let id = index < 0 ? ids[0] : orderedIds.slice(index + 1).find((other) => this.#rows.has(other));
    if (!this.#rows.has(this.#selectedId)) id ??= ids.at(step > 0 ? -1 : 0);
    const link = this.#rows.get(id ?? '')?.link;
    link?.scrollIntoView({ block: 'nearest' });
    this.#savePosition();
    return link?.hash;
  }

  markStale() {
    setChildren(this.#errorSlot);
    this.#isLoaded = false;
    this.#render();
  }

  #invalidateRows() {
    this.#filterController.abort();
    this.#filterController = new AbortController();
    this.#isLoaded = false;
    this.#minRowCount = MIN_ROW_COUNT;
    this.#idsAroundSelection = [];
    this.#scroller.scrollTop = 0;
  }

  #handleFilterInput() {
    this.#invalidateRows();
    writeTabState(this.kind, null);
    this.listeners.onFilterChange();
    clearTimeout(this.#debounceTimer);
    this.#debounceTimer = setTimeout(this.refresh, SEARCH_DEBOUNCE_MS);
  }

  #loadMore() {
    this.#minRowCount = this.approvals.length + 1;
    this.#savePosition();
    this.refresh();
  }

  #savePosition() {
    if (!this.#isLoaded || !this.#scroller.checkVisibility()) return;
    writeTabState(this.kind, { query: this.filters.getQuery(), scrollTop: this.#scroller.scrollTop, minRowCount: this.#minRowCount });
  }

  #restorePosition() {
    const saved = readTabState(this.kind);
    if (saved?.query !== this.filters.getQuery()) return;
    this.#minRowCount = saved.minRowCount ?? MIN_ROW_COUNT;
    // The browser resets `scrollTop` when the list is hidden or detached.
    if (this.#isLoaded) this.#scroller.scrollTop ||= saved.scrollTop;
  }

  #deferRendering() {
    this.#pointerRelease = new Promise((resolve) => {
      const signal = AbortSignal.timeout(MAX_RENDER_DEFERRAL_MS);
      signal.onabort = resolve;
      // The timer lets `click`, which follows `pointerup`, be dispatched first.
      for (const type of ['pointerup', 'pointercancel']) addEventListener(type, () => setTimeout(resolve), { signal });
    });
  }

  #getParameters() {
    const { subset, parameters } = this.filters.getParameters();
    if (this.kind === 'queue') return { ...parameters, status: QUEUE_STATUSES, decidable: subset && 'true' };
    return subset === 'approved' ? { ...parameters, decision: subset } : { ...parameters, status: subset };
  }

  async #load() {
    const { signal } = this.#filterController;
    const isFilteredQueue = this.kind === 'queue' && this.filters.getQuery() !== '';
    try {
      const [listing, unfilteredQueue] = await Promise.all([
        listApprovals(this.#getParameters(), this.#minRowCount, signal),
        isFilteredQueue && listApprovals({ status: QUEUE_STATUSES }, MIN_ROW_COUNT, signal),
      ]);
      await this.#pointerRelease;
      signal.throwIfAborted();
      const wasLoaded = this.#isLoaded;
      // The gateway returns search results newest first, but a filter must not reorder the queue.
      this.approvals = isFilteredQueue ? listing.approvals.toSorted(compareUrgency) : listing.approvals;
      this.unfilteredQueue = unfilteredQueue || listing;
      this.#hasMore = listing.hasMore;
      this.hasLoadError = false;
      this.#isLoaded = true;
      for (const api of new Set(this.approvals.map((approval) => approval.api))) this.filters.addApiOption(api);
      setChildren(this.#errorSlot);
      this.#render();
      if (!wasLoaded) this.#restorePosition();
      this.listeners.onLoad();
    } catch (error) {
      if (signal.aborted) return;
      this.hasLoadError = true;
      // The rows of other filters must not pass for the result.
      if (!this.#isLoaded && isConnected()) this.approvals = [];
      setChildren(this.#errorSlot, isConnected() && createErrorNotice(error));
      this.#render();
    }
  }

  // Reuses each row's element, because a click is lost if its target is replaced before it ends.
  #render() {
    const query = this.filters.getQuery();
    this.#rows = new Map(this.approvals.map((approval) => {
      const id = approval.approval_id;
      const signature = `${approval.status} ${approval.decisions.length} ${approval.summary}`;
      const previous = this.#rows.get(id);
      const link = previous?.link ?? createElement('a', 'row');
      if (signature !== previous?.signature) setChildren(link, createRowContent(approval));
      link.href = formatRoute(this.kind, id, query);
      link.ariaCurrent = String(id === this.#selectedId);
      return [id, { link, signature }];
    }));
    syncChildren(this.#rowSlot, [...this.#rows.values()].map(({ link }) => link));
    if (this.#rows.has(this.#selectedId)) this.#idsAroundSelection = [...this.#rows.keys()];
    this.#scroller.ariaBusy = String(!this.#isLoaded && !this.hasLoadError);
    this.#moreButton.hidden = !this.#hasMore || !this.#isLoaded;
    setChildren(this.#emptySlot, this.#rows.size === 0 && this.#createEmptyState());
  }

  #createEmptyState() {
    if (!isConnected() || this.hasLoadError) return createEmptyState('List unavailable', 'There may be calls that are not shown.');
    if (!this.#isLoaded) return createLoadingState();
    if (this.filters.getQuery()) return createEmptyState('No calls', 'Nothing matches these filters.');
    return createEmptyState(this.kind === 'queue' ? 'All clear' : 'No calls yet', 'New calls appear here as they arrive.');
  }
}
