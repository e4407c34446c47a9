// A call's content, field by field. Collapsed content always states how much is hidden.
import { createElement, createPanel, formatCount, setChildren } from './dom.js';
import { formatJson, hasChildren } from './json.js';

const DEFAULT_VISIBLE_LENGTH = 600;
const CHARACTERS_PER_LINE = 75;
const CHARACTERS_PER_EXPANSION = 200_000;
const FIELDS_PER_EXPANSION = 500;

/**
 * Collapses a long text, so that it cannot push later fields off the screen.
 * @param {string} text @param {number} [visibleLength]
 */
export function createCollapsibleText(text, visibleLength = DEFAULT_VISIBLE_LENGTH) {
  const element = createElement('span', '');
  /** @param {number} start @param {number} length */
  const appendText = (start, length) => {
    const splitsSurrogatePair = (text.codePointAt(start + length - 1) ?? 0) > 0xffff;
    const end = start + length + Number(splitsSurrogatePair);
    element.append(createElement('span', '', text.slice(start, end)));
    if (end >= text.length) return;
    const onclick = () => {
      button.remove();
      appendText(end, CHARACTERS_PER_EXPANSION);
    };
    const label = `Show the rest: ${formatCount(text.length - end, 'more character')}`;
    const button = element.appendChild(createElement('button', { className: 'link expand', onclick }, label));
  };
  // Also limits the line count, because a short line is as tall as a full one.
  appendText(0, text.slice(0, visibleLength).split('\n', visibleLength / CHARACTERS_PER_LINE).join('\n').length);
  return element;
}

/** @param {string} path @param {string | number} key a number is an array index */
function appendPathKey(path, key) {
  if (typeof key === 'number' || !/^[\w-]+$/.test(key)) return `${path}[${JSON.stringify(key)}]`;
  return path ? `${path}.${key}` : key;
}

/** @param {unknown} value @param {string} path @returns {Generator<[string, unknown]>} */
function* iterateLeaves(value, path) {
  if (!hasChildren(value)) return yield [path, value];
  for (const [key, child] of value.entries()) yield* iterateLeaves(child, appendPathKey(path, key));
}

/** @param {unknown} value @returns {number} */
const countLeaves = (value) => (hasChildren(value) ? [...value.values()].map(countLeaves).reduce((sum, count) => sum + count) : 1);

/** @param {unknown} value */
function createValueCell(value) {
  if (typeof value !== 'string') return createElement('dd', 'literal', createCollapsibleText(formatJson(value)));
  if (value === '') return createElement('dd', 'absent', 'empty text');
  return createElement('dd', /^[ \t]|[ \t]$/.test(value) ? 'padded' : '', createCollapsibleText(value));
}

/** @param {unknown} value a lossless value from `parseJson` */
export function createFieldTable(value) {
  if (!hasChildren(value)) return createElement('pre', '', createCollapsibleText(typeof value === 'string' ? value : formatJson(value), 4000));
  const leaves = iterateLeaves(value, '');
  let remainingCount = countLeaves(value);
  const list = createElement('dl', 'fields');
  const footer = createElement('div', 'fields-footer');
  const appendFields = () => {
    for (let count = Math.min(remainingCount, FIELDS_PER_EXPANSION); count > 0; count--, remainingCount--) {
      const [path, leaf] = leaves.next().value;
      list.append(createElement('div', '', createElement('dt', '', createCollapsibleText(path)), createValueCell(leaf)));
    }
    if (remainingCount === 0) footer.remove();
    const label = `Show the rest: ${formatCount(remainingCount, 'more field')}`;
    setChildren(footer, createElement('button', { className: 'link expand', onclick: appendFields }, label));
  };
  const table = createElement('div', '', list, footer);
  appendFields();
  return table;
}

/** @param {unknown} body @param {string} kind */
export function createBodyPanel(body, kind) {
  const fieldView = createFieldTable(body);
  if (!hasChildren(body)) return createPanel('Body', [createElement('span', 'muted', kind)], fieldView);
  const rawView = createElement('pre', '');
  /** @param {boolean} isRaw */
  const selectView = (isRaw) => {
    if (isRaw && !rawView.firstChild) rawView.append(createCollapsibleText(formatJson(body), CHARACTERS_PER_EXPANSION));
    [fieldView.hidden, rawView.hidden] = [isRaw, !isRaw];
    buttons.forEach((button, index) => (button.ariaPressed = String(isRaw === (index === 1))));
  };
  // Other body kinds are stored as fields, so that `redact` can mask them.
  const buttons = ['Fields', kind === 'json' ? 'Raw' : 'As JSON']
    .map((label, index) => createElement('button', { onclick: () => selectView(index === 1) }, label));
  selectView(false);
  const description = createElement('span', 'muted', `${kind} · ${formatCount(countLeaves(body), 'field')}`);
  return createPanel('Body', [description, createElement('div', 'switch', buttons)], fieldView, rawView);
}
