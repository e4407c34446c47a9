// Requests to the gateway. URLs are relative, so the inbox also works under a path prefix.
import { endSession, getProof } from './session.js';

const DEFAULT_TIMEOUT_MS = 30_000;

/** Replaces the `detail` of a problem response, which is written for API clients. @type {Record<string, string>} */
const ERROR_MESSAGES = {
  already_voted: 'You have already approved this call. It needs another approver.',
  approval_digest_mismatch: 'This page is out of date. Reload it and read the call again.',
  approval_ended: 'This call has already ended, and was not sent.',
  approval_expired: 'This call expired before your decision arrived, and was not sent.',
  approval_not_found: 'This call does not exist, or you are not allowed to see it.',
  approval_not_unknown: 'The outcome of this call has already been recorded.',
  approval_sending: 'This call is being sent again. Wait for the result.',
  approval_stale: 'This call was withdrawn or voided before your decision arrived.',
  approval_too_late: 'It is too late to withdraw this call: sending has begun.',
  csrf_refused: 'This page is out of date. Reload it and sign in again.',
  grant_consumed: 'This call has already been decided. Your decision was not recorded.',
  grant_invalid: 'This page is out of date. Reload it and read the call again.',
  ledger_unavailable: 'The gateway cannot reach its database. Try again shortly.',
  not_an_approver: 'You are not allowed to decide this call.',
  overloaded: 'The gateway is overloaded. Try again shortly.',
};

export class ApiError extends Error {
  /** @param {number} status 0 if there was no response @param {{ code?: string, detail?: string }} problem */
  constructor(status, { code = '', detail = 'The gateway cannot be reached.' } = {}) {
    super(ERROR_MESSAGES[code] ?? detail);
    this.status = status;
    this.code = code;
  }
}

/** @returns {never} */
function throwNetworkError() {
  throw new ApiError(0);
}

/** @typedef {{ body?: object, timeoutMs?: number, proof?: string | null, signal?: AbortSignal }} RequestOptions */

/**
 * Throws an ApiError unless a 2xx status arrives within `timeoutMs`.
 * @param {string} method @param {string} path @param {RequestOptions} [options]
 */
export async function sendRequest(method, path, { body, timeoutMs = DEFAULT_TIMEOUT_MS, proof = getProof(), signal } = {}) {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), timeoutMs);
  const response = await fetch(path, {
    method,
    headers: { 'Content-Type': 'application/json', ...(proof && { 'Holdpoint-Session': proof }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.any(signal ? [controller.signal, signal] : [controller.signal]),
  }).catch(throwNetworkError).finally(() => clearTimeout(timer));
  if (response.ok) return response;
  if (response.status === 401 && proof && proof === getProof()) endSession('expired');
  throw new ApiError(response.status, await response.json().catch(() => ({})));
}

/** @param {string} method @param {string} path @param {RequestOptions} [options] */
export const requestJson = async (method, path, options) =>
  (await sendRequest(method, path, options)).json().catch(throwNetworkError);

/** @param {string} path */
export const fetchText = async (path) => (await sendRequest('GET', path)).text().catch(throwNetworkError);
