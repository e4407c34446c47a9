// Timestamps, durations and countdowns, measured by the gateway's clock.
import { createElement } from './dom.js';

let clockSkewMs = 0;
let areCountdownsPaused = false;

/** @param {string} serverTime */
export function setServerTime(serverTime) {
  clockSkewMs = Date.parse(serverTime) - Date.now();
}

export const getServerTime = () => Date.now() + clockSkewMs;

/** @param {number} milliseconds */
export function formatDuration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  const minutes = Math.floor(seconds / 60);
  if (minutes === 0) return `${seconds}s`;
  if (minutes < 60) return `${minutes}m ${String(seconds % 60).padStart(2, '0')}s`;
  return `${Math.floor(minutes / 60)}h ${String(minutes % 60).padStart(2, '0')}m`;
}

const TIMESTAMP_FORMAT = new Intl.DateTimeFormat(undefined, {
  month: 'short', day: 'numeric', hour: 'numeric', minute: '2-digit',
});

/** @param {string} time */
export const createTimestamp = (time) =>
  createElement('time', { dateTime: time, title: time }, TIMESTAMP_FORMAT.format(new Date(time)));

/** @param {HTMLTimeElement} element */
function updateCountdown(element) {
  const deadline = new Date(element.dateTime);
  const remainingMs = deadline.getTime() - getServerTime();
  if (areCountdownsPaused) element.textContent = `Until ${TIMESTAMP_FORMAT.format(deadline)}`;
  else element.textContent = remainingMs > 0 ? `${formatDuration(remainingMs)} left` : 'Time is up';
  element.classList.toggle('urgent', !areCountdownsPaused && remainingMs < 60_000);
  return element;
}

function updateCountdowns() {
  for (const element of document.querySelectorAll('time')) {
    if (element.classList.contains('countdown')) updateCountdown(element);
  }
}

/** A paused countdown shows its deadline, so that stale data does not look live. @param {boolean} isPaused */
export function setCountdownsPaused(isPaused) {
  areCountdownsPaused = isPaused;
  updateCountdowns();
}

/** @param {string} deadline */
export const createCountdown = (deadline) =>
  updateCountdown(createElement('time', { className: 'countdown', dateTime: deadline, title: `Expires ${deadline}` }));

setInterval(updateCountdowns, 1000);
