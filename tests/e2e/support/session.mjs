import assert from 'node:assert/strict';

/** Opens /approvals/events. The data accumulates in `text`, and `ended` is set when the stream closes. */
export async function openEventStream(gateway, options) {
  const response = await gateway.requestApi('GET', '/approvals/events', { ...options, stream: true });
  const stream = { text: '', ended: false };
  response.setEncoding('utf8').on('data', (text) => (stream.text += text));
  response.on('error', () => {}).on('close', () => (stream.ended = true));
  return stream;
}

/** Creates an inbox session and returns the request headers that authenticate it. */
export async function signIn(gateway, key) {
  const response = await gateway.requestApi('POST', '/session', { json: { key } });
  assert.equal(response.status, 200, response.text);
  assert.match(response.headers['set-cookie'][0], /; HttpOnly; SameSite=Strict/);
  return { cookie: response.headers['set-cookie'][0].split(';')[0], 'holdpoint-session': response.json.proof };
}
