// Buttons for irreversible actions. One accepts only a single click or a new press of Enter, made
// after the view has been stable for ACTIVATION_DELAY_MS and while the gateway is reachable.
import { isConnected } from './connection.js';
import { createElement, focusDetailPane } from './dom.js';

export const ACTIVATION_DELAY_MS = 500;

/** @type {WeakMap<Element, () => boolean>} */
const enableConditions = new WeakMap();
let delayTimer = 0;
/** The button that was enabled under the pointer at the last `pointerdown`. @type {Element | null} */
let pressedButton = null;

function releaseFocus() {
  if (document.activeElement?.matches('.guarded')) focusDetailPane();
}

/** Applies the activation delay, the connection state and each button's own condition. */
export function updateGuardedButtons() {
  for (const button of document.querySelectorAll('.guarded')) {
    const isEnabled = !delayTimer && isConnected() && enableConditions.get(button)?.();
    if (!isEnabled && button === document.activeElement) releaseFocus();
    button.toggleAttribute('disabled', !isEnabled);
  }
}

/** Call when a button appears, moves or changes meaning: input in progress was aimed at the old view. */
export function restartActivationDelay() {
  pressedButton = null;
  clearTimeout(delayTimer);
  delayTimer = setTimeout(() => {
    delayTimer = 0;
    updateGuardedButtons();
  }, ACTIVATION_DELAY_MS);
  updateGuardedButtons();
}

/**
 * Any key other than Enter, Tab or Shift moves the focus away first, so Space scrolls the card.
 * @param {KeyboardEvent} event
 */
function handleKeyDown(event) {
  if (event.key === 'Enter') {
    if (event.repeat || event.shiftKey || event.ctrlKey || event.altKey || event.metaKey) event.preventDefault();
  } else if (event.key !== 'Tab' && event.key !== 'Shift') {
    releaseFocus();
  }
}

/**
 * The button is disabled until the next `restartActivationDelay()` has elapsed.
 * @param {{ className?: string, isEnabled: () => boolean, onActivate: () => unknown }} options
 * @param {import('./dom.js').Child[]} label
 */
export function createGuardedButton({ className = '', isEnabled, onActivate }, ...label) {
  /** @param {MouseEvent} event `detail` is the click count, or 0 for the keyboard */
  const onclick = ({ detail }) => {
    releaseFocus();
    if (detail === 0 || (detail === 1 && pressedButton === button)) onActivate();
  };
  const button = createElement('button', { className: `guarded ${className}`, disabled: true, onclick, onkeydown: handleKeyDown }, label);
  enableConditions.set(button, isEnabled);
  return button;
}

addEventListener('pointerdown', ({ target }) => {
  const button = target instanceof Element ? target.closest('.guarded') : null;
  // A series of rapid clicks keeps extending the delay.
  if (button && delayTimer) restartActivationDelay();
  pressedButton = button?.matches(':enabled') ? button : null;
}, { capture: true });
addEventListener('blur', releaseFocus);
document.addEventListener('visibilitychange', restartActivationDelay);
