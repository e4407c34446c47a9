// Call volume and waiting time, for all calls that match the history's filters.
import { requestJson } from './api.js';
import { coalesceCalls } from './connection.js';
import { createElement, createErrorNotice, createIcon, createLoadingState, formatCount, isNarrowScreen, setChildren } from './dom.js';
import { formatQuery } from './route.js';
import { createTimestamp, formatDuration } from './time.js';

/**
 * @typedef {{ approved: number, rejected: number, median_wait_ms: number | null }} Counts
 * @typedef {Counts & { total: number, expired: number, since: string, until: string, buckets: (Counts & { undecided: number })[] }} Statistics
 * @typedef {[import('./dom.js').Tone, number][]} StackedBar
 */

const BAR_COUNT = 24;
const SERIES = [['success', 'Approved'], ['danger', 'Rejected'], ['neutral', 'Undecided']];

/** @param {number | null} waitMs */
const formatWait = (waitMs) => (waitMs ? formatDuration(waitMs) : '–');

/**
 * @param {string} title @param {import('./dom.js').Child[]} legend @param {Statistics} period
 * @param {StackedBar[]} bars @param {(value: number) => string} formatValue
 */
function createChart(title, legend, { since, until }, bars, formatValue) {
  const totals = bars.map((bar) => bar.reduce((sum, [, value]) => sum + value, 0));
  const maxTotal = Math.max(0, ...totals);
  const barElements = bars.map((bar, index) =>
    createElement('div', { title: formatValue(totals[index]) }, bar.filter(([, value]) => value > 0).map(([tone, value]) => {
      const segment = createElement('span', tone);
      segment.style.height = `${(100 * value) / maxTotal}%`;
      return segment;
    })));
  return createElement('figure', 'panel',
    createElement('figcaption', '', createElement('h2', '', title), legend),
    createElement('div', 'axis', formatValue(maxTotal)),
    createElement('div', { className: 'bars', role: 'img', ariaLabel: `${title}: at most ${formatValue(maxTotal)}` }, barElements),
    createElement('div', 'axis', createTimestamp(since), createTimestamp(until)));
}

/** @param {Statistics} statistics */
function createStatisticsContent(statistics) {
  const { total, approved, rejected, expired, median_wait_ms: medianWaitMs, buckets } = statistics;
  /** @param {string} name @param {string | number} value */
  const createStatistic = (name, value) =>
    createElement('div', 'panel', createElement('dt', 'muted', name), createElement('dd', '', value.toLocaleString('en')));
  /** @type {StackedBar[]} */
  const countBars = buckets.map((bucket) =>
    [['success', bucket.approved], ['danger', bucket.rejected], ['neutral', bucket.undecided]]);
  const legend = SERIES.map(([tone, label]) => createElement('span', `legend ${tone}`, label));
  return [
    createElement('p', 'muted', `${formatCount(total, 'call')} of any status in this period`),
    createElement('dl', 'statistics', createStatistic('Approved', approved), createStatistic('Rejected', rejected),
      createStatistic('Expired', expired), createStatistic('Median wait', formatWait(medianWaitMs))),
    createChart('Calls held', legend, statistics, countBars, (count) => formatCount(count, 'call')),
    createChart('Median wait for a decision', [], statistics, buckets.map((bucket) => [['accent', bucket.median_wait_ms ?? 0]]), formatWait),
  ];
}

/** Starts collapsed on a narrow screen, where it shares one column with the list. */
export class Overview {
  hasLoadError = false;
  #query = '';
  #content = createElement('div', 'content');
  refresh = coalesceCalls(() => this.#load());
  element = createElement('details', { className: 'overview', open: !isNarrowScreen(), ontoggle: this.refresh },
    createElement('summary', 'heading', createIcon('next'), createElement('h2', '', 'Activity')), this.#content);

  /** @param {Record<string, string>} parameters the filters, as for `GET /approvals` */
  show(parameters) {
    this.#query = formatQuery({ ...parameters, buckets: String(BAR_COUNT) });
    setChildren(this.#content, createLoadingState());
    this.refresh();
  }

  async #load() {
    if (!this.element.isConnected || !this.element.open) return;
    const query = this.#query;
    const result = await requestJson('GET', `approvals/statistics?${query}`).catch((error) => error);
    if (query !== this.#query) return;
    this.hasLoadError = result instanceof Error;
    setChildren(this.#content, this.hasLoadError ? createErrorNotice(result) : createStatisticsContent(result));
  }
}
