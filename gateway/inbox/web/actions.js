// The bar under a card: approve, reject, request changes, withdraw, or record an unknown outcome.
import { ApiError, requestJson } from './api.js';
import { createStatusBadge, getActionMode, getApprovalPath } from './approval.js';
import { getEditableFields, showChangesDialog } from './changes.js';
import { createStandingForm } from './conditions.js';
import { createElement, createErrorNotice, createIcon, createNotice, createSlot, setChildren } from './dom.js';
import { createGuardedButton, restartActivationDelay, updateGuardedButtons } from './guarded-button.js';
import { readTabState, writeTabState } from './session.js';

/** @import { Approval } from './approval.js' */
/** @import { Child } from './dom.js' */

const MAX_COMMENT_BYTES = 4000;

/** @param {number} status 0 for a network error */
const isTransientStatus = (status) => status === 0 || status >= 500;

export class ActionBar {
  #requestError = createSlot();
  #commentNotice = createSlot();
  #options = createSlot();
  #withdrawButton = createSlot();
  #buttons = createSlot();
  // Never replaced, so it keeps its text and the focus when someone else ends the call.
  #comment = createElement('textarea', { className: 'comment', rows: 1, ariaLabel: 'Comment', oninput: () => this.#saveDraft() });
  element = createElement('footer', { className: 'actions', hidden: true }, this.#requestError,
    createElement('div', 'bar', this.#options, this.#commentNotice, this.#withdrawButton, this.#comment, this.#buttons));
  #renderedState = '';
  #acceptsComment = false;
  #isSubmitting = false;
  #isStale = false;
  /** HTTP status of the displayed error; 0 for a network error. @type {number | null} */
  #errorStatus = null;

  /**
   * @param {string} approvalId @param {string} person
   * @param {{ onResponse: () => void, onNext: () => void }} listeners
   */
  constructor(approvalId, person, listeners) {
    this.path = getApprovalPath(approvalId);
    this.draftKey = `draft ${approvalId}`;
    this.person = person;
    this.listeners = listeners;
    this.#comment.value = readTabState(this.draftKey) ?? '';
  }

  /** @param {Approval} approval */
  update(approval) {
    const mode = getActionMode(approval, this.person);
    const state = `${mode} ${approval.status}`;
    this.#isStale = false;
    this.#acceptsComment = mode === 'decide' || mode === 'resolve';
    this.#updateRequestError(state !== this.#renderedState);
    if (state !== this.#renderedState) {
      this.#renderedState = state;
      this.#renderControls(approval, mode);
      restartActivationDelay();
    }
    this.element.hidden = false;
    this.#updateComment();
  }

  /** Disables the buttons until the next `update`. */
  markStale() {
    this.#isStale = true;
    updateGuardedButtons();
  }

  /** Called when the approval has been read again. @param {boolean} hasStateChanged */
  #updateRequestError(hasStateChanged) {
    // A conflict stays visible: it tells the user that someone else's action took effect, not theirs.
    if (this.#errorStatus === null || this.#errorStatus === 409 || this.#errorStatus === 410) return;
    if (hasStateChanged) {
      this.#errorStatus = null;
      setChildren(this.#requestError);
    } else if (isTransientStatus(this.#errorStatus)) {
      setChildren(this.#requestError, createNotice('neutral', 'The gateway has not recorded your last action. You can try again.'));
    }
  }

  /** @param {Approval} approval @param {ReturnType<typeof getActionMode>} mode */
  #renderControls(approval, mode) {
    const canWithdraw = approval.requester === this.person && ['pending', 'approved'].includes(approval.status);
    const withdraw = () => this.#submit('DELETE', this.path);
    const withdrawOptions = { className: 'withdraw', isEnabled: () => this.#isIdle(), onActivate: withdraw };
    setChildren(this.#withdrawButton, canWithdraw && createGuardedButton(withdrawOptions, 'Withdraw'));
    if (mode === 'decide') return this.#renderDecision(approval);
    if (mode === 'resolve') return this.#renderResolution();
    setChildren(this.#options,
      mode === 'voted' && createNotice('success', 'You have approved. It is sent once the others do.'),
      mode === 'watch' && createNotice('neutral', 'You can follow this call, but someone else must decide it.'));
    /** @param {MouseEvent} event */
    const onclick = (event) => {
      event.preventDefault();
      if (event.detail <= 1) this.listeners.onNext();
    };
    setChildren(this.#buttons, mode === 'none' && createStatusBadge(approval),
      createElement('a', { className: 'next-link', href: '#/', onclick }, 'Next in the queue', createIcon('next')));
  }

  /** @param {Approval} approval */
  #renderDecision(approval) {
    const { grant, digest, standing, proposed_when: proposal = null, budgets = [] } = approval;
    // No standing permission covers a call that exceeds a budget.
    const standingForm = standing && !budgets.some(({ exceeded }) => exceeded) ? createStandingForm(standing, proposal) : null;
    /** @param {object} fields */
    const submitDecision = (fields) => this.#submit('POST', this.path, { grant, digest, comment: this.#comment.value, ...fields });
    const reject = () => submitDecision({ decision: 'reject' });
    const approve = () =>
      standingForm?.reportValidity() !== false && submitDecision({ decision: 'approve', standing: standingForm?.getValue() });
    /** @param {object} changes @param {string} comment */
    const submitChanges = async (changes, comment) => {
      await requestJson('POST', this.path, { body: { decision: 'request_changes', grant, digest, changes, comment } });
      this.#comment.value = '';
      this.#handleResponse();
    };
    const editValues = () => showChangesDialog(approval, this.#comment.value, submitChanges);
    const isEnabled = () => this.#canSubmitComment();
    this.#comment.placeholder = 'Comment (the agent is told why you reject)';
    setChildren(this.#options, standingForm?.elements);
    setChildren(this.#buttons,
      getEditableFields(approval).size > 0 &&
        createGuardedButton({ className: 'request-changes', isEnabled, onActivate: editValues }, 'Request changes'),
      createGuardedButton({ className: 'danger reject', isEnabled, onActivate: reject }, createIcon('cross'), 'Reject'),
      createGuardedButton({ className: 'primary approve', isEnabled, onActivate: approve }, createIcon('check'), 'Approve'));
  }

  // Takes two separate controls, because it can replace Approve while the pointer is still there.
  #renderResolution() {
    let outcome = '';
    /** @param {string} value @param {Child} label */
    const createOption = (value, label) => {
      const onchange = () => {
        outcome = value;
        updateGuardedButtons();
      };
      return createElement('label', '', createElement('input', { type: 'radio', name: 'outcome', onchange }), label);
    };
    this.#comment.placeholder = 'What did you find at the API?';
    setChildren(this.#options,
      createElement('div', 'options', createOption('sent', 'It arrived'), createOption('failed', 'It did not arrive')));
    setChildren(this.#buttons, createGuardedButton({
      isEnabled: () => outcome !== '' && this.#canSubmitComment(),
      onActivate: () => this.#submit('POST', `${this.path}/resolution`, { outcome, comment: this.#comment.value }),
    }, 'Record outcome'));
  }

  #isIdle() {
    return !this.#isSubmitting && !this.#isStale;
  }

  #countExcessBytes() {
    return new TextEncoder().encode(this.#comment.value).length - MAX_COMMENT_BYTES;
  }

  #canSubmitComment() {
    return this.#isIdle() && this.#countExcessBytes() <= 0;
  }

  #saveDraft() {
    this.#updateComment();
    writeTabState(this.draftKey, this.#comment.value);
  }

  #updateComment() {
    const isUnsent = this.#comment.value !== '' && !this.#acceptsComment && !this.#isSubmitting;
    const excessBytes = this.#acceptsComment ? this.#countExcessBytes() : 0;
    this.#comment.hidden = !this.#acceptsComment && !isUnsent && document.activeElement !== this.#comment;
    setChildren(this.#commentNotice,
      isUnsent && createNotice('neutral', 'This call no longer needs your decision. Your comment was not sent.'),
      excessBytes > 0 && createNotice('danger',
        `The comment is too long: remove ${excessBytes.toLocaleString('en')} of its bytes. The limit is ${MAX_COMMENT_BYTES.toLocaleString('en')}.`));
    updateGuardedButtons();
  }

  /** @param {string} method @param {string} path @param {object} [body] */
  async #submit(method, path, body) {
    this.#isSubmitting = true;
    this.#errorStatus = null;
    setChildren(this.#requestError);
    updateGuardedButtons();
    try {
      await requestJson(method, path, { body });
      if (body) this.#comment.value = '';
    } catch (error) {
      this.#errorStatus = error instanceof ApiError ? error.status : 0;
      const advice = isTransientStatus(this.#errorStatus) && ' Your action may or may not have been recorded.';
      setChildren(this.#requestError, createErrorNotice(error, advice));
    }
    this.#handleResponse();
  }

  #handleResponse() {
    this.#isSubmitting = false;
    this.#isStale = true;
    this.#saveDraft();
    this.listeners.onResponse();
  }
}
