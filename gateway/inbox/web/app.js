// The signed-in page: routing, and keeping the open view current.
import { AgentsView } from './agents.js';
import { needsAction } from './approval.js';
import { CardView } from './card.js';
import { isConnected, monitorGateway } from './connection.js';
import { createElement, createEmptyState, createNotice, focusDetailPane, isNarrowScreen, setChildren } from './dom.js';
import { restartActivationDelay } from './guarded-button.js';
import { ApprovalList } from './list.js';
import { Overview } from './overview.js';
import { formatRoute, parseRoute } from './route.js';
import { getScopedName, readTabState, sessionSignal, writeTabState } from './session.js';
import { bindShortcuts } from './shortcuts.js';
import { StandingView } from './standing.js';
import { setCountdownsPaused } from './time.js';
import { createTopBar } from './top-bar.js';

// The text names no call, because a locked screen shows it.
function showNewCallNotification() {
  if (document.hasFocus() || globalThis.Notification?.permission !== 'granted') return;
  new Notification('A call is waiting for approval', { tag: getScopedName('new-call') }).onclick = () => focus();
}

export class App {
  #person;
  #queue;
  #history;
  #standing = new StandingView();
  #agents = new AgentsView();
  /** @type {ApprovalList | StandingView | AgentsView} */
  #page;
  /** @type {CardView | null} */
  #card = null;
  #topBar;
  #overview = new Overview();
  #noCard = createEmptyState('No call is open', 'Choose one from the list, or press j.');
  #detailPane = createElement('div', { className: 'detail', tabIndex: -1, onscroll: () => this.#saveCardScroll() });
  #splitView = createElement('div', 'split');
  #main = createElement('main', '');
  #offlineBanner = createElement('div', { className: 'banner', hidden: true },
    createNotice('danger', 'The gateway is not responding. This page may be out of date, and decisions are disabled until it responds.'));

  /** @param {{ person: string, roles: string[], admin: boolean }} user @param {() => void} onSignOut */
  constructor(user, onSignOut) {
    this.#person = user.person;
    const listeners = { onLoad: () => this.#handleListLoad(), onFilterChange: () => this.#handleFilterChange() };
    this.#page = this.#queue = new ApprovalList('queue', listeners);
    this.#history = new ApprovalList('history', listeners);
    this.#topBar = createTopBar(user, onSignOut);
    const shortcutNotice = bindShortcuts((step) => this.#moveSelection(step));
    setChildren(document.body, createElement('div', 'app', this.#topBar.element, this.#offlineBanner, this.#main, shortcutNotice));
    addEventListener('hashchange', () => this.#applyRoute(), { signal: sessionSignal });
    monitorGateway({
      onChange: (event, isLeader) => this.#handleChange(event, isLeader),
      onConnectionChange: () => this.#handleConnectionChange(),
      onProbe: () => this.#handleProbe(),
    });
    this.#applyRoute();
    this.#queue.refresh();
  }

  /** @param {string} hash @param {'pushState' | 'replaceState'} method */
  #navigate(hash, method) {
    history[method](null, '', hash);
    this.#applyRoute();
  }

  #applyRoute() {
    const { page: pageName, id, query } = parseRoute();
    // `history.state` is set on an entry that was shown before, so this is a reload, Back or Forward.
    const isRevisit = history.state !== null;
    history.replaceState({}, '');
    writeTabState('route', location.hash);
    const page = { queue: this.#queue, history: this.#history, standing: this.#standing, agents: this.#agents }[pageName];
    const isNewPage = page !== this.#page;
    this.#page = page;
    // Only the queue is kept current while another page is shown.
    if (isNewPage && page !== this.#queue) page.markStale();
    this.#topBar.setPage(pageName, query);
    if (page instanceof ApprovalList) {
      if (!this.#main.contains(page.element)) setChildren(this.#main, setChildren(this.#splitView, page.element, this.#detailPane));
      this.#splitView.classList.toggle('open', id !== '');
      page.show(id, query);
      if (isNewPage || id !== (this.#card?.id ?? '') || !this.#detailPane.firstChild) this.#showCard(page, id, isRevisit);
      if (page === this.#history && !id) this.#overview.show(page.filters.getParameters().parameters);
      this.#card?.setBackLink(formatRoute(pageName, '', query));
    } else {
      this.#card = null;
      setChildren(this.#main, page.element);
      restartActivationDelay();
    }
    if (isNewPage) page.refresh();
    this.#openFirstCall();
  }

  /** @param {ApprovalList} list @param {string} id empty to close the card @param {boolean} restoresScroll */
  #showCard(list, id, restoresScroll) {
    const scrollTop = (restoresScroll && readTabState(`scroll ${id}`)) || 0;
    const onFirstRender = () => {
      if (this.#card?.id !== id) return;
      this.#detailPane.scrollTop = scrollTop;
      this.#saveCardScroll();
    };
    this.#card = id ? new CardView(id, this.#person, { onFirstRender, onNext: () => this.#openNextCall() }) : null;
    setChildren(this.#detailPane, this.#card?.element ?? (list === this.#history ? this.#overview.element : this.#noCard));
    if (id && !document.activeElement?.matches('input, select')) focusDetailPane();
  }

  #saveCardScroll() {
    if (this.#card?.isRendered) writeTabState(`scroll ${this.#card.id}`, this.#detailPane.scrollTop);
  }

  /** @param {1 | -1} step */
  #moveSelection(step) {
    const hash = this.#page instanceof ApprovalList && this.#page.revealAdjacentRow(step);
    if (hash) this.#navigate(hash, 'pushState');
    return Boolean(hash);
  }

  #openNextCall() {
    if (this.#page === this.#queue && this.#moveSelection(1)) return;
    this.#navigate(formatRoute('queue', '', this.#queue.filters.getQuery()), 'pushState');
  }

  // Only into an empty pane of an unfiltered queue: an open card is never replaced without user
  // input, and a card that a filter closed is not replaced by another.
  #openFirstCall() {
    if (this.#card || this.#page !== this.#queue || this.#queue.filters.getQuery() || isNarrowScreen()) return;
    const { approvals } = this.#queue.unfilteredQueue;
    const first = approvals.find((approval) => needsAction(approval, this.#person)) ?? approvals[0];
    if (first) this.#navigate(formatRoute('queue', first.approval_id), 'replaceState');
  }

  #handleListLoad() {
    if (sessionSignal.aborted) return;
    const { approvals, hasMore } = this.#queue.unfilteredQueue;
    this.#topBar.setQueueCount(approvals.length, hasMore);
    this.#openFirstCall();
  }

  // Closes the card, so that a call outside the new results cannot be decided by mistake.
  #handleFilterChange() {
    const list = this.#page;
    if (list instanceof ApprovalList) this.#navigate(formatRoute(list.kind, '', list.filters.getQuery()), 'replaceState');
  }

  /** @param {import('./connection.js').ChangeEvent} event @param {boolean} isLeader */
  #handleChange({ approval_id: id, status }, isLeader) {
    const isKnown = this.#queue.unfilteredQueue.approvals.some((approval) => approval.approval_id === id);
    if (isLeader && status === 'pending' && !isKnown) showNewCallNotification();
    this.#queue.refresh();
    if (this.#page !== this.#queue) this.#page.refresh();
    this.#overview.refresh();
    if (!id || id === this.#card?.id) this.#card?.refresh();
  }

  #handleConnectionChange() {
    this.#offlineBanner.hidden = isConnected();
    this.#topBar.setConnected(isConnected());
    setCountdownsPaused(!isConnected());
    for (const view of [this.#queue, this.#history, this.#standing, this.#agents, this.#card]) view?.markStale();
    restartActivationDelay();
  }

  // Retries failed loads. Standing permissions and agents are polled, because they change without an event.
  #handleProbe() {
    for (const view of new Set([this.#queue, this.#page, this.#card, this.#overview])) {
      if (view === this.#standing || view === this.#agents || view?.hasLoadError) view.refresh();
    }
  }
}
