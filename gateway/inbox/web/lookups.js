// Lookups: the fields that the gateway read from the API, when it parked the call and later.
import { createBadge, createElement, createNotice, createPanel } from './dom.js';
import { createCollapsibleText } from './fields.js';
import { createTimestamp } from './time.js';

/**
 * @typedef {{ name: string, value: string, must_not_change: boolean, changed?: boolean }} LookupField
 * @typedef {{ status: 'ok' | 'failed' | 'skipped', problem: string | null, read_at: string, fields: LookupField[] }} Reading
 * @typedef {Reading & { name: string, path: string, blocks_send: boolean, now: Reading | null }} Lookup
 */

/** @param {string} name @param {LookupField | undefined} field @param {LookupField | undefined} laterField */
function createFieldRow(name, field, laterField) {
  const isChanged = laterField && (laterField.changed || !field);
  return createElement('div', '', createElement('dt', '', name),
    createElement('dd', 'lookup-value',
      field && createElement('span', '', isChanged && 'was ', createCollapsibleText(field.value)),
      isChanged && createElement('strong', '', 'now ', createCollapsibleText(laterField.value)),
      laterField && field && (isChanged ? createBadge('danger', 'Changed') : createBadge('neutral', 'Unchanged')),
      !laterField && field?.must_not_change && createBadge('accent', 'Must not change')));
}

/** @param {Lookup} lookup @param {boolean} isPending */
function createLookupPanel({ name, path, status, problem, read_at: readAt, fields, blocks_send: blocksSend, now }, isPending) {
  /** @param {LookupField[] | undefined} list @param {string} fieldName */
  const findField = (list, fieldName) => list?.find((field) => field.name === fieldName);
  const fieldNames = (status === 'ok' ? fields : now?.fields ?? []).map((field) => field.name);
  const failure = status === 'failed'
    ? createNotice('danger', createElement('strong', '', 'The lookup failed: '), `${problem}.`,
      blocksSend && isPending && ' Its fields must not change and cannot be compared, so this call will not be sent.')
    : createNotice('neutral', `The lookup was skipped: ${problem}.`);
  const panel = createPanel(`Lookup: ${name}`,
    [status === 'ok' && createElement('span', { className: 'muted', title: `GET ${path}` }, 'Read from the API, ', createTimestamp(readAt))],
    status !== 'ok' && failure,
    createElement('dl', 'fields', fieldNames.map((fieldName) => createFieldRow(fieldName, findField(fields, fieldName), findField(now?.fields, fieldName)))),
    now && createElement('p', 'fields-footer muted',
      now.status === 'ok' ? 'Read again, ' : 'Could not be read again, ', createTimestamp(now.read_at), now.problem && `: ${now.problem}`));
  panel.classList.add('lookup');
  return panel;
}

/** @param {import('./approval.js').Approval} approval */
export const createLookupPanels = ({ lookups = [], status }) => lookups.map((lookup) => createLookupPanel(lookup, status === 'pending'));
