/** @type {Record<string, string>} */
const PLAIN = {
  unavailable: 'The server is not answering. Check that it is running and that you are online, then try again.',
  rate_limited: 'That was too much at once. Wait a moment, then try again.',
  unauthorized: 'The server did not accept your sign-in. Sign out and in again.',
};

/** @type {Record<string, string>} */
const ADVICE = { too_large: ' Try something smaller.', invalid: ' Correct it and try again.' };

/**
 * Says what happened and what to do, in plain words.
 * @param {{code?: string, message: string}} error
 */
export function explain({ code = '', message }) {
  const sentence = message.replace(/^./, (first) => first.toUpperCase()).replace(/[^.!?]$/, '$&.');
  return PLAIN[code] ?? sentence + (ADVICE[code] ?? '');
}
