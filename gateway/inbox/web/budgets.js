// The budgets that cover a call: current balances if it is pending, and otherwise those at parking.
import { createBadge, createElement, createPanel, formatCount } from './dom.js';

/**
 * @typedef {object} Budget `used` and `remaining` do not include the call.
 * @property {string} name
 * @property {number | null} amount null if it is missing, negative or unreadable
 * @property {string | null} sum the summed field; null if calls are counted
 * @property {number} max
 * @property {number} used
 * @property {number} remaining
 * @property {number} window_s
 * @property {string} per
 * @property {boolean} exceeded
 */

const WINDOW_UNITS = /** @type {const} */ ([['day', 86400], ['hour', 3600], ['minute', 60], ['second', 1]]);

/** @param {number} value */
const formatAmount = (value) => value.toLocaleString('en', { maximumFractionDigits: 20 });

/** @param {number} seconds */
function formatWindow(seconds) {
  const [unit, unitSeconds] = WINDOW_UNITS.find(([, length]) => seconds % length === 0) ?? WINDOW_UNITS[3];
  return formatCount(seconds / unitSeconds, unit);
}

/** @param {Budget} budget */
function createBudgetRow({ name, amount, sum, max, used, remaining, window_s: windowSeconds, per, exceeded }) {
  /** @param {string} tone @param {number} value */
  const createSegment = (tone, value) => {
    const segment = createElement('span', tone);
    segment.style.width = `${(100 * value) / (max || 1)}%`;
    return segment;
  };
  const usage = amount === null ? `${sum} is not a valid amount` : `This call needs ${formatAmount(amount)}`;
  return createElement('div', 'budget',
    createElement('p', 'target', createElement('strong', '', name), exceeded ? createBadge('danger', 'This call exceeds it') : createBadge('success', 'Within budget')),
    createElement('div', { className: 'meter', ariaHidden: 'true' },
      createSegment('neutral', Math.min(used, max)), createSegment(exceeded ? 'danger' : 'accent', Math.min(amount ?? remaining, remaining))),
    createElement('p', '', `${formatAmount(remaining)} of ${formatAmount(max)} left. ${usage}. `,
      createElement('span', 'muted', `${sum ? `Sum of ${sum}` : 'Calls'} per ${per === 'api' ? 'API' : per} in ${formatWindow(windowSeconds)}`)));
}

/** @param {import('./approval.js').Approval} approval */
export const createBudgetPanel = ({ status, budgets = [] }) => budgets.length > 0 &&
  createPanel(budgets.length > 1 ? 'Budgets' : 'Budget', status === 'pending' ? [] : [createElement('span', 'muted', 'When the call arrived')],
    ...budgets.map(createBudgetRow));
