import { requestJson } from './api.js';
import { App } from './app.js';
import { createElement, createErrorNotice, setChildren } from './dom.js';
import { endSession, getProof, sessionSignal, setTabOwner } from './session.js';
import { completeOidcSignIn, showSignIn, signOut } from './sign-in.js';
import { setServerTime } from './time.js';
import { applyTheme } from './top-bar.js';

async function startInbox() {
  const signInError = await completeOidcSignIn().catch((error) => error);
  const session = await requestJson('GET', 'session');
  setServerTime(session.now);
  if (!session.person) {
    if (getProof()) endSession('expired');
    return showSignIn(session.oidc, signInError);
  }
  setTabOwner(JSON.stringify([session.tenant, session.person]));
  sessionSignal.addEventListener('abort', () => showSignIn(session.oidc));
  new App(session, () => signOut().catch(() => showSignIn(session.oidc)));
}

applyTheme();
await startInbox().catch((error) => setChildren(document.body, createElement('div', 'centered-page', createErrorNotice(error))));
