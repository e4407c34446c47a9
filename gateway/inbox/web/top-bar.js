// The top bar: navigation, connection status and the signed-in user.
import { createBadge, createBrand, createElement, createIcon, createSlot, setChildren } from './dom.js';
import { formatRoute } from './route.js';
import { showShortcutHelp } from './shortcuts.js';

const THEME_KEY = 'holdpoint-theme';

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? '';
}

function toggleTheme() {
  if (localStorage.getItem(THEME_KEY)) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark');
  applyTheme();
}

/** @param {import('./dom.js').IconName} iconName @param {string} title @param {() => unknown} onclick */
const createIconButton = (iconName, title, onclick, className = '') =>
  createElement('button', { className: `plain ${className}`, title, ariaLabel: title, onclick }, createIcon(iconName));

function createNotificationButton() {
  if (!isSecureContext || globalThis.Notification?.permission !== 'default') return null;
  const requestPermission = () => Notification.requestPermission().then(() => button.remove());
  const button = createIconButton('bell', 'Notify me of new calls', requestPermission, 'wide-only');
  return button;
}

/** @param {{ person: string, roles: string[], admin: boolean }} user @param {() => void} onSignOut */
export function createTopBar({ person, roles, admin }, onSignOut) {
  const queueCount = createSlot();
  const connectionStatus = createElement('span', { className: 'connection-status success', role: 'status' }, 'Live');
  const links = {
    queue: createElement('a', { href: formatRoute('queue') }, 'Queue', queueCount),
    history: createElement('a', { href: formatRoute('history') }, 'History'),
    standing: createElement('a', { href: formatRoute('standing') }, 'Standing'),
    agents: createElement('a', { href: formatRoute('agents'), hidden: !admin }, 'Agents'),
  };
  return {
    element: createElement('header', 'top-bar', createBrand(), createElement('nav', '', Object.values(links)), connectionStatus,
      createNotificationButton(),
      createIconButton('keyboard', 'Keyboard shortcuts', showShortcutHelp, 'wide-only'),
      createIconButton('theme', 'Switch between light and dark', toggleTheme),
      createElement('div', { className: 'user', title: [person, ...roles].join(', ') },
        createElement('span', 'avatar accent', [...person][0]),
        createElement('span', 'wide-only truncated', person, ' ', createElement('span', 'muted', roles.join(', ')))),
      createIconButton('exit', 'Sign out', onSignOut)),
    /** A page's link keeps its latest filters. @param {keyof typeof links} page @param {string} query */
    setPage(page, query) {
      links[page].href = formatRoute(page, '', query);
      for (const [name, link] of Object.entries(links)) link.ariaCurrent = name === page ? 'page' : null;
    },
    /** @param {boolean} isConnected */
    setConnected(isConnected) {
      setChildren(connectionStatus, isConnected ? 'Live' : 'Reconnecting');
      connectionStatus.className = `connection-status ${isConnected ? 'success' : 'danger'}`;
      if (!isConnected) document.title = '(offline) Holdpoint';
    },
    /** @param {number} count @param {boolean} hasMore */
    setQueueCount(count, hasMore) {
      const text = `${count}${hasMore ? '+' : ''}`;
      setChildren(queueCount, count > 0 && createBadge('accent', text));
      document.title = count > 0 ? `(${text}) Holdpoint` : 'Holdpoint';
    },
  };
}
