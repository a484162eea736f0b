import { ImError } from './error.js';

const MAX_BYTES = 256 * 1024;
const MAX_DEPTH = 32;

/**
 * Encodes a request. It refuses what the server could not answer by ID, since
 * such a request would otherwise be resent for ever.
 * @param {number} id
 * @param {string} op
 * @param {object} data
 */
export function encodeRequest(id, op, data) {
  checkReadable(data, 2);
  const text = JSON.stringify({ id, op, data });
  if (text.length * 3 > MAX_BYTES && new TextEncoder().encode(text).length > MAX_BYTES) {
    throw new ImError({ code: 'too_large', message: 'a request may be at most 256 KiB' });
  }
  return text;
}

/**
 * @param {unknown} value
 * @param {number} depth
 */
function checkReadable(value, depth) {
  if (typeof value === 'string' && /\p{Surrogate}/u.test(value)) {
    throw new ImError({ code: 'invalid', message: 'a string holds a lone surrogate' });
  }
  if (typeof value !== 'object' || value === null) return;
  if (depth > MAX_DEPTH) throw new ImError({ code: 'invalid', message: 'a request may be nested at most 32 deep' });
  for (const part of Object.entries(value).flat()) checkReadable(part, depth + 1);
}
