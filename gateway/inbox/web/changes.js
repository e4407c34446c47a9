// Requested changes: the dialog in which an approver edits values, and the table of differences.
import { getHeadline } from './approval.js';
import { createElement, createErrorNotice, createPanel, createSlot, formatCount, setChildren, showDialog } from './dom.js';
import { createCollapsibleText } from './fields.js';
import { createGuardedButton, restartActivationDelay, updateGuardedButtons } from './guarded-button.js';
import { formatJson, formatScalar, JsonNumber, parseScalar } from './json.js';

/** @import { Approval } from './approval.js' */

const MAX_DISPLAYED_FIELDS = 100;
const PROTOCOL_FIELD = /^body\.(id|jsonrpc|params\._meta)($|[.[])/;
const UNADDRESSABLE_KEY = /^$|[.[\]]|^\(repeated key\)$/;

/** @param {unknown} value @param {string} path @returns {Generator<[string, unknown]>} */
function* iterateScalars(value, path) {
  if (Array.isArray(value)) {
    for (const [index, child] of value.entries()) yield* iterateScalars(child, `${path}[${index}]`);
  } else if (value instanceof Map) {
    for (const [key, child] of value) if (!UNADDRESSABLE_KEY.test(key)) yield* iterateScalars(child, `${path}.${key}`);
  } else if (path.includes('.') || path.includes('[')) {
    yield [path, value];
  }
}

/** The values that `changes` may name, by path. @param {Approval} approval */
export function getEditableFields({ query, body, body_kind: bodyKind }) {
  const isJsonRpc = body instanceof Map && body.has('jsonrpc');
  const bodyFields = bodyKind === 'json' || bodyKind === 'form' ? iterateScalars(body, 'body') : [];
  return new Map([...iterateScalars(query, 'query'), ...bodyFields].filter(([path, value]) =>
    !(typeof value === 'string' && value.includes('[redacted]')) && !(isJsonRpc && PROTOCOL_FIELD.test(path))));
}

/**
 * If the headline shows `before` as money, returns `after` in the same form. A person who reads "$250.00" may otherwise
 * take 150 for dollars.
 * @param {string} headline @param {string} before @param {string} after
 */
function formatLikeHeadline(headline, before, after) {
  if (!/^\d+$/.test(before) || !/^\d+$/.test(after)) return undefined;
  for (const [, currency, units, fraction] of headline.matchAll(/([A-Z]{3}\s|[A-Z]*\p{Sc})(\d[\d,]*)\.(\d+)/gu)) {
    if (BigInt(units.replaceAll(',', '') + fraction) !== BigInt(before)) continue;
    const digits = after.padStart(fraction.length + 1, '0');
    return `${currency}${BigInt(digits.slice(0, -fraction.length)).toLocaleString('en')}.${digits.slice(-fraction.length)}`;
  }
  return undefined;
}

/** @param {unknown} before `undefined` if unknown @param {unknown} after */
const createDifference = (before, after) => [
  before !== undefined && createElement('del', '', createCollapsibleText(formatScalar(before) || formatJson(before))),
  ' → ',
  createElement('ins', '', createCollapsibleText(formatScalar(after) || formatJson(after))),
];

/** @param {Approval} approval @param {Map<string, unknown>} fields @param {Map<string, unknown>} changes */
const createDifferenceTable = (approval, fields, changes) => createElement('dl', 'fields difference', [...changes].map(([path, value]) => {
  const money = fields.has(path) && formatLikeHeadline(getHeadline(approval), formatScalar(fields.get(path)), formatScalar(value));
  return createElement('div', '', createElement('dt', '', path),
    createElement('dd', '', createDifference(fields.get(path), value), money && createElement('strong', '', ` (${money})`)));
}));

/** @param {string} title @param {Approval | null} approval the one on which the changes were requested */
export const createChangesPanel = (title, approval) =>
  approval?.changes && createPanel(title, [], createDifferenceTable(approval, getEditableFields(approval), approval.changes));

/**
 * `getValue` returns `undefined` for text that does not have the type of `original`.
 * @param {string} path @param {unknown} original @param {() => void} oninput
 */
function createFieldEditor(path, original, oninput) {
  const input = createElement('textarea', { rows: 1, ariaLabel: path, value: formatScalar(original), spellcheck: false, oninput });
  // Read back, because a text area normalizes line endings.
  const initialText = input.value;
  const hint = createElement('span', { className: 'hint', hidden: true }, original instanceof JsonNumber ? 'Enter a number.' : 'Enter true or false.');
  return {
    element: createElement('div', '', createElement('dt', '', path), createElement('dd', '', input, hint)),
    path,
    isChanged: () => input.value !== initialText,
    getValue() {
      const value = parseScalar(input.value, original);
      hint.hidden = value !== undefined || !this.isChanged();
      input.ariaInvalid = String(!hint.hidden);
      return value;
    },
  };
}

/**
 * @param {Approval} approval @param {string} commentDraft
 * @param {(changes: object, comment: string) => Promise<unknown>} submitChanges rejects if the gateway refuses them
 */
export function showChangesDialog(approval, commentDraft, submitChanges) {
  const fields = getEditableFields(approval);
  /** @type {Map<string, ReturnType<typeof createFieldEditor>>} */
  const editors = new Map();
  /** @type {Map<string, unknown>} */
  let changes = new Map();
  let canSubmit = false;
  const [differenceSlot, errorSlot, hiddenCountSlot] = [createSlot(), createSlot(), createSlot()];
  const editorList = createElement('dl', 'fields editors');
  const comment = createElement('textarea', { rows: 2, ariaLabel: 'Comment for the agent', placeholder: 'Comment for the agent', value: commentDraft });

  const updateDifference = () => {
    const edits = [...editors.values()].map((editor) => ({ editor, value: editor.getValue() })).filter(({ editor }) => editor.isChanged());
    changes = new Map(edits.filter(({ value }) => value !== undefined).map(({ editor, value }) => [editor.path, value]));
    canSubmit = changes.size > 0 && changes.size === edits.length;
    setChildren(differenceSlot, changes.size > 0 && createPanel('Difference', [], createDifferenceTable(approval, fields, changes)));
    setChildren(errorSlot);
    updateGuardedButtons();
  };
  const renderEditors = () => {
    const matches = [...fields].filter(([path]) => path.toLowerCase().includes(filterInput.value.toLowerCase()));
    setChildren(editorList, matches.slice(0, MAX_DISPLAYED_FIELDS).map(([path, value]) => {
      const editor = editors.get(path) ?? createFieldEditor(path, value, updateDifference);
      editors.set(path, editor);
      return editor.element;
    }));
    setChildren(hiddenCountSlot, matches.length > MAX_DISPLAYED_FIELDS &&
      createElement('p', 'muted', `${formatCount(matches.length - MAX_DISPLAYED_FIELDS, 'more field')}: find one by its name.`));
  };
  const filterInput = createElement('input', { ariaLabel: 'Find a field', placeholder: 'Find a field', hidden: fields.size <= 10, oninput: renderEditors });
  const onActivate = async () => {
    canSubmit = false;
    updateGuardedButtons();
    await submitChanges(Object.fromEntries(changes), comment.value).then(() => dialog.close(), (error) => {
      updateDifference();
      setChildren(errorSlot, createErrorNotice(error));
    });
  };

  renderEditors();
  const dialog = showDialog('Request changes',
    createElement('p', '', createElement('strong', '', createCollapsibleText(getHeadline(approval), 300))),
    createElement('p', 'muted', 'This call is not sent. If the agent repeats it with exactly these values, that call starts with your approval.'),
    filterInput, editorList, hiddenCountSlot, differenceSlot, comment, errorSlot,
    createElement('div', 'buttons',
      createElement('button', { onclick: () => dialog.close() }, 'Cancel'),
      createGuardedButton({ className: 'primary', isEnabled: () => canSubmit, onActivate }, 'Send to the agent')));
  dialog.classList.add('wide');
  restartActivationDelay();
}
