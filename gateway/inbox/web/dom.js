// DOM construction. Every string passes through `createSafeText` and becomes a text node, so none
// is parsed as markup.

/** @typedef {Node | string | false | null | undefined} Child */

// Zero-width, control, bidirectional and non-ASCII space characters. Tabs, line endings and the
// emoji variation selector are exempt.
const INVISIBLE =
  /(?:(?![ \t\n]|\r\n|(?<=\p{Extended_Pictographic})\uFE0F)[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+/u;
// A Greek or Cyrillic letter adjacent to a Latin one, other than the n of JSON's \n.
const HOMOGLYPH = /(?<=[A-Za-z])(?<!\\[nrt])[\u0370-\u052F]|[\u0370-\u052F](?=[A-Za-z])/u;
const DECEPTIVE = new RegExp(`(${INVISIBLE.source}|${HOMOGLYPH.source})`, 'u');

// Right-to-left words. Without isolation, they reorder a following "10 000" to "000 10".
const RTL_WORD = /[\u0590-\u08FF\uFB1D-\uFDFF\uFE70-\uFEFC\u{10800}-\u{10FFF}\u{1E800}-\u{1EFFF}]+/u;
const RTL_PHRASE = new RegExp(`(${RTL_WORD.source}(?:[ ,.:;!?-]{1,3}${RTL_WORD.source})*)`, 'u');

/** @param {string} character */
const formatCodePoint = (character) =>
  `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, '0')}`;

/** @param {string} text */
function createCodePointMarker(text) {
  const title = INVISIBLE.test(text) ? 'Invisible character' : `${text} is a Greek or Cyrillic letter, in a Latin word`;
  return createElement('span', { className: 'code-point', title }, Array.from(text, formatCodePoint).join(' '));
}

/**
 * Isolates right-to-left phrases, and replaces invisible characters and homoglyphs with their code points.
 * @param {string} text
 */
function createSafeText(text) {
  const fragment = document.createDocumentFragment();
  text.split(DECEPTIVE).forEach((segment, index) => {
    if (index % 2 === 1) return fragment.append(createCodePointMarker(segment));
    segment.split(RTL_PHRASE).forEach((part, partIndex) =>
      fragment.append(partIndex % 2 === 0 ? part : createElement('bdi', { textContent: part })));
  });
  return fragment;
}

/**
 * Replaces an element's children.
 * @template {Element} E
 * @param {E} parent
 * @param {(Child | Child[])[]} children
 */
export function setChildren(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat()) {
    if (child) parent.append(typeof child === 'string' ? createSafeText(child) : child);
  }
  return parent;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties a string is the class name
 * @param {(Child | Child[])[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function createElement(tag, properties, ...children) {
  const element = document.createElement(tag);
  if (typeof properties !== 'string') Object.assign(element, properties);
  else if (properties) element.className = properties;
  return children.length > 0 ? setChildren(element, ...children) : element;
}

const ICONS = {
  alert: 'M12 3 2 20h20L12 3zm0 7v4m0 3v.01',
  back: 'm15 5-7 7 7 7',
  bell: 'M6 9a6 6 0 0 1 12 0c0 6 2 8 2 8H4s2-2 2-8m4 12h4',
  check: 'm4 13 5 5L20 7',
  clock: 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zm0 4v5l3 2',
  cross: 'M6 6l12 12M18 6 6 18',
  exit: 'M9 4H5v16h4m6-12 4 4-4 4m4-4H9',
  keyboard: 'M2 6h20v12H2zm4 4h.01M10 10h.01M14 10h.01M18 10h.01M8 14h8',
  next: 'm9 5 7 7-7 7',
  theme: 'M20 14A8.5 8.5 0 1 1 10 4a7 7 0 0 0 10 10z',
  tray: 'M3 13 6 5h12l3 8v6H3v-6h5l2 3h4l2-3h5',
};
/** @typedef {keyof typeof ICONS} IconName */

/** @param {IconName} name */
export function createIcon(name) {
  const svg = document.createElementNS('http://www.w3.org/2000/svg', 'svg');
  svg.setAttribute('viewBox', '0 0 24 24');
  svg.setAttribute('class', 'icon');
  svg.ariaHidden = 'true';
  svg.appendChild(document.createElementNS(svg.namespaceURI, 'path')).setAttribute('d', ICONS[name]);
  return svg;
}

/** A container without a box of its own, for content that is replaced. */
export const createSlot = () => createElement('div', 'slot');

/**
 * Sets the children of `parent` without detaching those that are already in order.
 * @param {Element} parent @param {Element[]} children
 */
export function syncChildren(parent, children) {
  const retained = new Set(children);
  for (const child of [...parent.children]) if (!retained.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** Directs the scrolling keys to the open card. Without a detail pane, only clears the focus. */
export function focusDetailPane() {
  /** @type {HTMLElement | null} */ (document.activeElement)?.blur();
  /** @type {HTMLElement | null} */ (document.querySelector('.detail'))?.focus({ preventScroll: true });
}

/** Matches the breakpoint in the style sheets. */
export const isNarrowScreen = () => matchMedia('(max-width: 900px)').matches;

/** @typedef {'success' | 'warning' | 'danger' | 'accent' | 'neutral'} Tone */

/** @param {Tone} tone @param {string} text */
export const createBadge = (tone, text) => createElement('span', `badge ${tone}`, text);

/** @param {Tone} tone @param {Child[]} children */
export const createNotice = (tone, ...children) =>
  createElement('div', `notice ${tone}`, createIcon(tone === 'success' ? 'check' : 'alert'), createElement('p', '', children));

/** @param {unknown} error @param {Child} [advice] */
export const createErrorNotice = (error, advice) =>
  Object.assign(createNotice('danger', error instanceof Error ? error.message : String(error), advice), { role: 'alert' });

/** @param {string} title @param {Child[]} headingExtras @param {Child[]} children */
export const createPanel = (title, headingExtras, ...children) =>
  createElement('section', 'panel', createElement('div', 'heading', createElement('h2', '', title), headingExtras), children);

/** Opens a modal dialog, which is removed when it closes. @param {string} title @param {Child[]} children */
export function showDialog(title, ...children) {
  const dialog = createElement('dialog', { className: 'panel', ariaLabel: title, onclose: () => dialog.remove() },
    createElement('div', '', createElement('h2', '', title), children));
  document.body.appendChild(dialog).showModal();
  return dialog;
}

/** @param {string} title @param {string} text */
export const createEmptyState = (title, text) => createElement('div', 'empty', createIcon('tray'), createElement('strong', '', title), text);

export const createLoadingState = () => createElement('div', { className: 'empty', role: 'status' }, 'Loading…');

export const createBrand = () => createElement('div', 'brand', createElement('img', { src: 'inbox/logo.svg', alt: '' }), 'Holdpoint');

/** @param {number} count @param {string} noun */
export const formatCount = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
