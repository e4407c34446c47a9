// Sign-in with a key or through the identity provider, and sign-out.
import { requestJson } from './api.js';
import { createBrand, createElement, createErrorNotice, createSlot, setChildren } from './dom.js';
import { endSession, getEndReason, getProof, storeProof } from './session.js';

const OIDC_FLOW_KEY = 'holdpoint-flow';
const SIGN_OUT_TIMEOUT_MS = 5000;

/** @type {Record<string, string>} */
const SESSION_END_MESSAGES = {
  expired: 'Your session has ended: it timed out, your access changed, or this browser did not keep its cookie. Sign in again to continue.',
  'sign-out-failed': 'The gateway did not confirm the sign-out. This browser has discarded the session, but the gateway keeps it until it times out.',
};

/** @param {object} credentials */
async function openSession(credentials) {
  storeProof((await requestJson('POST', 'session', { body: credentials })).proof);
}

/** Ends the session in the browser first, so that a network failure cannot leave it usable. */
export async function signOut() {
  const proof = getProof();
  endSession('signed-out');
  try {
    await requestJson('DELETE', 'session', { proof, timeoutMs: SIGN_OUT_TIMEOUT_MS });
  } catch (error) {
    if (getProof()) return; // A new session has begun in the meantime.
    endSession('sign-out-failed');
    throw error;
  }
}

async function beginOidcSignIn() {
  const { url, state, verifier } = await requestJson('POST', 'session/oidc', { body: {} });
  sessionStorage.setItem(OIDC_FLOW_KEY, JSON.stringify({ state, verifier, hash: location.hash }));
  location.assign(url);
}

/** Opens the session if the URL is a redirect from the identity provider. */
export async function completeOidcSignIn() {
  const parameters = new URLSearchParams(location.search);
  if (!parameters.has('state')) return;
  const flow = JSON.parse(sessionStorage.getItem(OIDC_FLOW_KEY) ?? '{}');
  sessionStorage.removeItem(OIDC_FLOW_KEY);
  history.replaceState(null, '', `./${flow.hash ?? ''}`);
  if (parameters.get('state') !== flow.state) throw new Error('That sign-in did not begin in this tab. Try again.');
  if (!parameters.has('code')) {
    throw new Error(`The identity provider refused the sign-in: ${parameters.get('error')?.replaceAll('_', ' ')}.`);
  }
  await openSession({ code: parameters.get('code'), verifier: flow.verifier });
}

/** Replaces the whole page. @param {boolean} hasOidc @param {unknown} [lastError] */
export function showSignIn(hasOidc, lastError = SESSION_END_MESSAGES[getEndReason() ?? '']) {
  const errorSlot = createSlot();
  /** @param {unknown} error */
  const showError = (error) => void setChildren(errorSlot, Boolean(error) && createErrorNotice(error));
  const keyInput = createElement('input', { type: 'password', autocomplete: 'current-password', required: true });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    openSession({ key: keyInput.value.trim() }).then(() => location.reload(), showError);
  };
  const onclick = () => beginOidcSignIn().catch(showError);
  showError(lastError);
  document.title = 'Holdpoint';
  setChildren(document.body, createElement('div', 'centered-page',
    createElement('form', { className: 'panel', onsubmit },
      createBrand(),
      createElement('div', '', createElement('h1', '', 'Sign in'), createElement('p', 'muted', 'Review the calls that your agents want to make.')),
      errorSlot,
      hasOidc && createElement('button', { type: 'button', className: 'primary', onclick }, 'Continue with single sign-on'),
      createElement('label', '', hasOidc ? 'Or use your key' : 'Your key', keyInput),
      createElement('button', hasOidc ? '' : 'primary', 'Sign in'))));
  keyInput.focus();
}
