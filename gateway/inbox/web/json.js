// Lossless JSON for a call's content. JSON.parse rounds numbers and moves numeric keys to the front.

export class JsonNumber {
  /** @param {string} source */
  constructor(source) {
    this.source = source;
  }

  toJSON() {
    return /** @type {any} */ (JSON).rawJSON(this.source);
  }
}

/**
 * Parses valid JSON like JSON.parse, except that within a member named in `losslessKeys` an object
 * becomes a Map and a number a JsonNumber.
 * @param {string} text @param {string[]} losslessKeys
 * @returns {any}
 */
export function parseJson(text, losslessKeys) {
  const tokenPattern = /[\s,:]*([[\]{}"]|[^\s,\]}]+)/y;
  const readToken = () => {
    const token = tokenPattern.exec(text)?.[1];
    if (!token) throw new Error('The response from the gateway is incomplete.');
    if (token !== '"') return token;
    // A loop, because a regular expression overflows its stack on megabytes of escapes.
    const start = tokenPattern.lastIndex - 1;
    let end = start + 1;
    while (end < text.length && text[end] !== '"') end += text[end] === '\\' ? 2 : 1;
    tokenPattern.lastIndex = end + 1;
    return text.slice(start, end + 1);
  };
  /** @param {string} token @param {boolean} isLossless @returns {unknown} */
  const readValue = (token, isLossless) => {
    if (token === '[') {
      const items = [];
      for (let next = readToken(); next !== ']'; next = readToken()) items.push(readValue(next, isLossless));
      return items;
    }
    if (token === '{') {
      const members = new Map();
      for (let next = readToken(); next !== '}'; next = readToken()) {
        const key = JSON.parse(next);
        members.set(key, readValue(readToken(), isLossless || losslessKeys.includes(key)));
      }
      return isLossless ? members : Object.fromEntries(members);
    }
    return isLossless && /^[-\d]/.test(token) ? new JsonNumber(token) : JSON.parse(token);
  };
  return readValue(readToken(), false);
}

/** @param {unknown} value @returns {value is Map<string, unknown> | unknown[]} */
export const hasChildren = (value) => (value instanceof Map ? value.size > 0 : Array.isArray(value) && value.length > 0);

/** Formats a lossless value with two-space indentation. @param {unknown} value @returns {string} */
export function formatJson(value, indent = '') {
  if (value instanceof JsonNumber) return value.source;
  if (!hasChildren(value)) return JSON.stringify(value);
  const isObject = value instanceof Map;
  const lines = [...value.entries()].map(([key, child]) =>
    `${indent}  ${isObject ? `${JSON.stringify(key)}: ` : ''}${formatJson(child, `${indent}  `)}`);
  return `${isObject ? '{' : '['}\n${lines.join(',\n')}\n${indent}${isObject ? '}' : ']'}`;
}

/** Formats a lossless value for a text box, in which a string has no quotes. @param {unknown} value */
export const formatScalar = (value) => (typeof value === 'string' ? value : formatJson(value) ?? '');

/**
 * The inverse of `formatScalar`, for the type of `original`. Returns `undefined` if `text` is not
 * of that type. If `original` is null, any scalar is accepted.
 * @param {string} text @param {unknown} original
 */
export function parseScalar(text, original) {
  if (typeof original === 'string') return text;
  const token = text.trim();
  const number = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i.test(token) ? new JsonNumber(token) : undefined;
  const boolean = token === 'true' || token === 'false' ? token === 'true' : undefined;
  if (original === null) return number ?? boolean ?? text;
  return original instanceof JsonNumber ? number : boolean;
}
