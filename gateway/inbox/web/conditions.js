// A standing permission's limits: the form that grants one, and the text of its conditions.
import { createElement, createNotice, setChildren } from './dom.js';
import { formatJson, formatScalar, JsonNumber, parseScalar } from './json.js';

/** @typedef {Map<string, unknown>} Condition `field` and one test, such as `{field: "body.amount", lte: 5}` */

/** @type {Record<string, string>} */
const TEST_LABELS = {
  lte: 'is at most', lt: 'is less than', gte: 'is at least', gt: 'is more than', equals: 'is', in: 'is one of', starts_with: 'starts with',
};

/** `operand` is `undefined` for a test that its label states in full. @param {Condition} condition */
function describeCondition(condition) {
  const field = String(condition.get('field'));
  const [test, operand] = [...condition].find(([key]) => key !== 'field') ?? ['', undefined];
  if (test === 'present') return { field, test, label: operand ? 'is present' : 'is absent', operand: undefined };
  return { field, test, label: TEST_LABELS[test] ?? test.replaceAll('_', ' '), operand };
}

/** @param {Condition[]} conditions */
export function createConditionList(conditions) {
  if (conditions.length === 0) return createElement('p', 'conditions', 'No conditions on the body');
  return createElement('ul', 'conditions', conditions.map(describeCondition).map(({ field, label, operand }) =>
    createElement('li', '', createElement('code', '', field), ` ${label} `, operand !== undefined && createElement('code', '', formatJson(operand)))));
}

/** @param {Condition} condition */
function createConditionEditor(condition) {
  const { field, test, label, operand } = describeCondition(condition);
  const isNumber = operand instanceof JsonNumber;
  const input = createElement('input', {
    value: formatScalar(operand), ariaLabel: `${field} ${label}`, hidden: operand === undefined, inputMode: isNumber ? 'decimal' : 'text',
    oninput: () => input.setCustomValidity(getOperand() === undefined ? `Enter ${isNumber ? 'a number' : 'true or false'}.` : ''),
  });
  // An input removes line breaks, so an unedited operand is sent as it was proposed.
  const initialText = input.value;
  /** @returns {unknown} */
  const getOperand = () => (input.value === initialText ? condition.get(test) : parseScalar(input.value, operand));
  const checkbox = createElement('input', { type: 'checkbox', checked: true, onchange: () => void (input.disabled = !checkbox.checked) });
  checkbox.ariaLabel = `Require that ${field} ${label}`;
  return {
    element: createElement('div', 'options', createElement('label', '', checkbox, createElement('code', '', field), label), input),
    input,
    isChanged: () => !checkbox.checked || input.value !== initialText,
    getValues: () => (checkbox.checked ? [{ field, [test]: getOperand() }] : []),
  };
}

/** @param {{ max_uses: number, max_s: number }} limits @param {Condition[] | null} proposal null if there is no safe one */
export function createStandingForm({ max_uses: maxUses, max_s: maxSeconds }, proposal) {
  /** @param {string} ariaLabel @param {number} max */
  const createNumberInput = (ariaLabel, max) =>
    createElement('input', { type: 'number', required: true, min: '1', max: String(max), value: String(max), ariaLabel });
  const uses = createNumberInput('Further calls', maxUses);
  const seconds = createNumberInput('Seconds', maxSeconds);
  const editors = (proposal ?? []).map(createConditionEditor);
  // Without `when`, the gateway applies its proposal, under which a call may not add a field.
  const getConditions = () =>
    (proposal && !editors.some((editor) => editor.isChanged()) ? undefined : editors.flatMap((editor) => editor.getValues()));
  const scopeWarning = createElement('strong', '');
  const updateWarning = () => {
    const conditions = getConditions();
    if (conditions?.length === 0) setChildren(scopeWarning, ' With no conditions, any body is covered.');
    else setChildren(scopeWarning, editors.length > 0 && ' Other fields may have any value.');
  };
  const details = createElement('div', { className: 'standing-details', hidden: true, oninput: updateWarning },
    editors.length > 0 && createElement('div', 'condition-editors', createElement('p', 'muted', 'Only if:'), editors.map(({ element }) => element)),
    createNotice('warning', 'Nobody will see the bodies of those calls before they are sent.', scopeWarning));
  updateWarning();
  const checkbox = createElement('input', { type: 'checkbox', onchange: () => void (details.hidden = !checkbox.checked) });
  const label = createElement('label', '', checkbox, 'Also allow');
  return {
    elements: [createElement('div', 'options', label, uses, 'more like it, for', seconds, 'seconds'), details],
    reportValidity: () => !checkbox.checked || [uses, seconds, ...editors.map(({ input }) => input)].every((input) => input.reportValidity()),
    getValue: () => (checkbox.checked ? { uses: Number(uses.value), seconds: Number(seconds.value), when: getConditions() } : undefined),
  };
}
