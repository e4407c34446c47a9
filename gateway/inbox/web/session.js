// The browser's side of a session: its proof, its end, and the state that a tab keeps under it.

/**
 * Scopes a storage key, lock or channel name to this gateway. Gateways under different path
 * prefixes share one origin.
 * @param {string} name
 */
export const getScopedName = (name) => `holdpoint-${name} ${location.pathname}`;

// A session needs both its cookie and this proof. Browsers send a cookie to every port of a host
// and with cross-site requests, whereas the proof never leaves this origin.
const PROOF_KEY = getScopedName('proof');
const END_REASON_KEY = getScopedName('end-reason');
const TAB_STATE_KEY = getScopedName('tab-state');

const sessionController = new AbortController();
/** Aborted when the session ends, in this tab or in another. */
export const sessionSignal = sessionController.signal;

/** Comment drafts and scroll positions, which survive a reload. @type {Record<string, any>} */
let tabState = JSON.parse(sessionStorage.getItem(TAB_STATE_KEY) ?? '{}');

/** @param {string} key */
export const readTabState = (key) => tabState[key];

/** @param {string} key @param {unknown} value a falsy value removes the key */
export function writeTabState(key, value) {
  if (sessionSignal.aborted) return;
  tabState[key] = value || undefined;
  sessionStorage.setItem(TAB_STATE_KEY, JSON.stringify(tabState));
}

function clearTabState() {
  if (location.hash === tabState.route) history.replaceState(null, '', location.pathname);
  tabState = {};
  sessionStorage.removeItem(TAB_STATE_KEY);
}

/** Discards the route and drafts of any other user. @param {string} userId */
export function setTabOwner(userId) {
  if (tabState.owner !== userId) clearTabState();
  writeTabState('owner', userId);
}

export const getProof = () => localStorage.getItem(PROOF_KEY);

/** @param {string} proof */
export function storeProof(proof) {
  localStorage.removeItem(END_REASON_KEY);
  localStorage.setItem(PROOF_KEY, proof);
}

export const getEndReason = () => localStorage.getItem(END_REASON_KEY);

// After an expiry the tab state is kept, so that the same user can continue after signing in.
function handleSessionEnd() {
  if (getEndReason() !== 'expired') clearTabState();
  sessionController.abort();
}

/** @param {'expired' | 'signed-out' | 'sign-out-failed'} reason */
export function endSession(reason) {
  localStorage.setItem(END_REASON_KEY, reason);
  localStorage.removeItem(PROOF_KEY);
  handleSessionEnd();
}

addEventListener('storage', ({ key, newValue }) => {
  if (key !== PROOF_KEY) return;
  if (newValue) location.reload();
  else handleSessionEnd();
});
