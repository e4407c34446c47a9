// Change events, and whether the gateway is reachable.
import { requestJson, sendRequest } from './api.js';
import { endSession, getProof, getScopedName, sessionSignal } from './session.js';
import { setServerTime } from './time.js';

/**
 * Without `approval_id`, events may have been missed and everything must be read again.
 * @typedef {{ approval_id?: string, status?: string }} ChangeEvent
 * @typedef {ChangeEvent & { isStreamOpen?: boolean }} StreamMessage
 */

const RECONNECT_DELAY_MS = 2000;
// The server sends a heartbeat every 15 s. A connection lost during system sleep reports no error.
const STREAM_IDLE_TIMEOUT_MS = 20_000;
// A frozen gateway keeps its sockets open, so only a request with a timeout detects it quickly.
const PROBE_INTERVAL_MS = 2000;
const PROBE_TIMEOUT_MS = 3000;
const COALESCE_DELAY_MS = 250;

let isReachable = true;
export const isConnected = () => isReachable;

/** @param {number} delayMs */
const sleep = (delayMs) => new Promise((resolve) => setTimeout(resolve, delayMs));

/**
 * Wraps `task` so that runs never overlap, and any number of calls during a run cause one more run.
 * @param {() => Promise<void>} task
 */
export function coalesceCalls(task) {
  let isRunning = false;
  let isRequested = false;
  return async () => {
    isRequested = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isRequested && !sessionSignal.aborted) {
        isRequested = false;
        await task();
        if (isRequested) await sleep(COALESCE_DELAY_MS);
      }
    } finally {
      isRunning = false;
    }
  };
}

/** @param {(message: StreamMessage) => void} publish */
async function readEventStream(publish) {
  const { body } = await sendRequest('GET', 'approvals/events', { timeoutMs: STREAM_IDLE_TIMEOUT_MS });
  if (!body) return;
  publish({ isStreamOpen: true });
  const reader = body.pipeThrough(new TextDecoderStream(), { signal: sessionSignal }).getReader();
  const readChunk = () => {
    const timer = setTimeout(() => reader.cancel(), STREAM_IDLE_TIMEOUT_MS);
    return reader.read().finally(() => clearTimeout(timer));
  };
  let partialLine = '';
  for (let chunk = await readChunk(); !chunk.done; chunk = await readChunk()) {
    const lines = (partialLine + chunk.value).split('\n');
    partialLine = lines.pop() ?? '';
    for (const line of lines) if (line.startsWith('data: ')) publish(JSON.parse(line.slice(6)));
  }
}

/**
 * A browser opens at most six connections per host, so one leader tab reads the stream and
 * broadcasts it. Web Locks need a secure context; without one, each tab is its own leader.
 * @param {(message: StreamMessage, isLeader: boolean) => void} onMessage
 */
function subscribeToStream(onMessage) {
  const channel = isSecureContext ? new BroadcastChannel(getScopedName('events')) : null;
  channel?.addEventListener('message', ({ data }) => onMessage(data, false), { signal: sessionSignal });
  /** @param {StreamMessage} message */
  const publish = (message) => {
    onMessage(message, true);
    channel?.postMessage(message);
  };
  const runLeader = async () => {
    while (!sessionSignal.aborted) {
      await readEventStream(publish).catch(() => {});
      publish({ isStreamOpen: false });
      await sleep(RECONNECT_DELAY_MS);
    }
  };
  if (channel) navigator.locks.request(getScopedName('events'), runLeader);
  else runLeader();
}

/** Returns whether the gateway responded in time. Ends the session if the gateway has ended it. */
async function probeSession() {
  const proof = getProof();
  const session = await requestJson('GET', 'session', { timeoutMs: PROBE_TIMEOUT_MS }).catch(() => null);
  if (!session) return false;
  setServerTime(session.now);
  if (!session.person && proof && proof === getProof()) endSession('expired');
  return true;
}

/**
 * Runs until the session ends. While the stream is closed, each successful probe reports a change,
 * so the page stays current behind a proxy that blocks event streams.
 * @param {object} listeners
 * @param {(event: ChangeEvent, isLeader: boolean) => void} listeners.onChange
 * @param {() => void} listeners.onConnectionChange called when `isConnected()` changes
 * @param {() => void} listeners.onProbe called after each successful probe
 */
export function monitorGateway({ onChange, onConnectionChange, onProbe }) {
  let isStreamOpen = true;
  const probe = coalesceCalls(async () => {
    const wasReachable = isReachable;
    isReachable = await probeSession();
    if (sessionSignal.aborted) return;
    if (isReachable !== wasReachable) onConnectionChange();
    if (!isReachable) return;
    if (!wasReachable || !isStreamOpen) onChange({}, false);
    onProbe();
  });
  subscribeToStream((message, isLeader) => {
    isStreamOpen = message.isStreamOpen ?? true;
    if (!isStreamOpen || !isReachable) probe();
    if (isStreamOpen) onChange(message, isLeader);
  });
  const probeIfVisible = () => document.hidden || probe();
  setInterval(probeIfVisible, PROBE_INTERVAL_MS);
  document.addEventListener('visibilitychange', probeIfVisible);
}
