// The search box and filters above a list. The gateway applies them.
import { STATUSES } from './approval.js';
import { createBadge, createElement, createIcon, createSlot, setChildren } from './dom.js';
import { formatQuery } from './route.js';

/** Returns the start of a local day, `dayOffset` days after `date`. @param {string} date YYYY-MM-DD @param {number} dayOffset */
function getDayStart(date, dayOffset) {
  const [year, month, day] = date.split('-').map(Number);
  // A year passes through small values while it is typed.
  return new Date(Math.max(0, new Date(year, month - 1, day + dayOffset).getTime())).toISOString();
}

export class FilterBar {
  /** The controls, by their parameter in the page's URL. */
  #controls = {
    q: createElement('input', { type: 'search', placeholder: 'Search', ariaLabel: 'Search' }),
    api: createElement('select', { ariaLabel: 'API' }, new Option('All APIs', '')),
    show: createElement('select', ''),
    agent: createElement('input', ''),
    requester: createElement('input', ''),
    decided_by: createElement('input', ''),
    since: createElement('input', { type: 'date', max: '2200-01-01' }),
    until: createElement('input', { type: 'date', max: '2200-01-01' }),
  };
  #activeCountSlot = createSlot();
  #moreFilters;

  /** @param {'queue' | 'history'} kind @param {() => void} onChange */
  constructor(kind, onChange) {
    const { q, api, show, agent, requester, decided_by: decidedBy, since, until } = this.#controls;
    show.ariaLabel = kind === 'queue' ? 'Whose' : 'Status';
    show.append(...(kind === 'queue'
      ? [new Option('Anyone’s', ''), new Option('I can decide', 'mine')]
      : [new Option('Any status', ''), ...Object.entries(STATUSES).map(([status, [, label]]) => new Option(label, status))]));
    const oninput = () => {
      this.#updateActiveCount();
      onChange();
    };
    const clearFilters = () => {
      this.setQuery('');
      onChange();
    };
    const labels = Object.entries({ Agent: agent, Requester: requester, From: since, To: until, 'Decided by': decidedBy })
      .map(([label, input]) => createElement('label', '', label, input));
    this.#moreFilters = createElement('details', '',
      createElement('summary', '', createIcon('next'), 'More filters', this.#activeCountSlot),
      createElement('div', '', labels, createElement('button', { onclick: clearFilters }, 'Clear filters')));
    this.element = createElement('div', { className: 'filters', oninput }, createElement('div', '', q, api, show), this.#moreFilters);
  }

  #getValues() {
    return Object.fromEntries(Object.entries(this.#controls).map(([name, { value }]) => [name, value]));
  }

  /** The filters as the query string of the page's URL, which is empty if there are none. */
  getQuery() {
    return formatQuery(this.#getValues());
  }

  /** @param {string} query */
  setQuery(query) {
    const values = new URLSearchParams(query);
    this.addApiOption(values.get('api') ?? '');
    for (const [name, control] of Object.entries(this.#controls)) control.value = values.get(name) ?? '';
    this.#controls.show.selectedIndex = Math.max(0, this.#controls.show.selectedIndex);
    if (this.#updateActiveCount() > 0) this.#moreFilters.open = true;
  }

  /** The filters as parameters of the gateway's routes, and the value of the status or "Whose" list. */
  getParameters() {
    const { show, since, until, ...values } = this.#getValues();
    const texts = Object.fromEntries(Object.entries(values).map(([name, value]) => [name, value.trim()]));
    return { subset: show, parameters: { ...texts, since: since && getDayStart(since, 0), until: until && getDayStart(until, 1) } };
  }

  /** @param {string} api */
  addApiOption(api) {
    const select = this.#controls.api;
    if (![...select.options].some(({ value }) => value === api)) select.append(new Option(api, api));
  }

  #updateActiveCount() {
    const count = [...this.#moreFilters.querySelectorAll('input')].filter(({ value }) => value).length;
    setChildren(this.#activeCountSlot, count > 0 && createBadge('accent', String(count)));
    return count;
  }
}
