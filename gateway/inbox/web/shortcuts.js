// Keyboard shortcuts. No single key decides: `a` and `r` only move the focus to a button.
import { createElement, focusDetailPane, showDialog } from './dom.js';
import { ACTIVATION_DELAY_MS } from './guarded-button.js';
import { sessionSignal } from './session.js';

const SHORTCUT_HELP = [
  ['j  k', 'Next and previous call'],
  ['Space', 'Scroll the call'],
  ['a', 'Go to Approve, then press Enter'],
  ['r', 'Go to Reject, then press Enter'],
  ['c', 'Write a comment'],
  ['/', 'Search'],
  ['Esc', 'Leave a text box, or resume shortcuts'],
  ['1  2  3', 'Queue, history, standing permissions'],
  ['?', 'These shortcuts'],
];

export function showShortcutHelp() {
  const entries = SHORTCUT_HELP.flatMap(([keys, description]) =>
    [createElement('dt', '', createElement('kbd', '', keys)), createElement('dd', '', description)]);
  const dialog = showDialog('Keyboard shortcuts',
    createElement('dl', 'shortcuts', entries),
    createElement('button', { onclick: () => dialog.close() }, 'Close'));
}

/** @param {string} selector */
const findElement = (selector) => /** @type {HTMLElement | null} */ (document.querySelector(selector));

/** Includes dead keys and input methods. @param {string} key */
const isTextKey = (key) => [...key].length === 1 || ['Backspace', 'Dead', 'Process', 'Unidentified'].includes(key);

/**
 * Typing suspends the shortcuts until Escape, Tab or a click. So the letters of a sentence never
 * run as commands, whether no text box had the focus or the focused one was removed.
 * @param {(step: 1 | -1) => void} moveSelection
 * @returns {HTMLElement} the notice that is shown while a shortcut is ignored for that reason
 */
export function bindShortcuts(moveSelection) {
  /** @type {Record<string, () => unknown>} */
  const commands = {
    j: () => moveSelection(1),
    k: () => moveSelection(-1),
    a: () => findElement('.approve')?.focus(),
    r: () => findElement('.reject')?.focus(),
    c: () => findElement('.comment')?.focus(),
    '/': () => findElement('[type=search]')?.focus(),
    1: () => findElement('nav a:nth-child(1)')?.click(),
    2: () => findElement('nav a:nth-child(2)')?.click(),
    3: () => findElement('nav a:nth-child(3)')?.click(),
    '?': showShortcutHelp,
  };
  const suspendedNotice = createElement('div', { className: 'toast', ariaLive: 'polite', hidden: true },
    'You are typing outside a text box, so shortcuts are paused. Press Esc to resume them.');
  let isTyping = false;
  let lastTextKeyTime = -Infinity;
  const resumeShortcuts = () => {
    isTyping = false;
    lastTextKeyTime = -Infinity;
    suspendedNotice.hidden = true;
  };

  /** @param {KeyboardEvent} event */
  const handleKeyDown = (event) => {
    const { target, key = '', timeStamp } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || findElement('dialog')) return;
    const isInField = target instanceof Element && target.matches('input, select, textarea');
    if (!event.isComposing && (key === 'Escape' || key === 'Tab')) resumeShortcuts();
    if (!event.isComposing && key === 'Escape' && isInField) {
      event.preventDefault(); // The default action clears a search box.
      focusDetailPane();
    }
    if (!isTextKey(key)) return;
    const followsTextKey = timeStamp - lastTextKeyTime < ACTIVATION_DELAY_MS;
    lastTextKeyTime = timeStamp;
    isTyping ||= isInField || !(key === ' ' || key in commands);
    suspendedNotice.hidden = !isTyping || isInField;
    if (isTyping || key === ' ') return;
    event.preventDefault();
    // A word can consist of shortcut letters alone, such as "jar".
    if (!(followsTextKey && 'ar'.includes(key))) commands[key]();
  };
  addEventListener('keydown', handleKeyDown, { signal: sessionSignal });
  addEventListener('pointerdown', resumeShortcuts);
  return suspendedNotice;
}
