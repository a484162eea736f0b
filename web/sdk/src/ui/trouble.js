import { english } from './words/english.js';

/** @import {Words} from './words/english.js' */
/** @typedef {{code?: string, message: string, field?: string, banned?: boolean}} Failure */
/** @typedef {{[Key in keyof Words]: Words[Key] extends string ? Key : never}[keyof Words] & string} Sentence */

/** @type {Record<string, Sentence>} These say nothing of the request. */
const ABOUT_THE_CONNECTION = { unavailable: 'unavailable', rate_limited: 'rateLimited', unauthorized: 'unauthorized', token_expired: 'unauthorized' };

/** @type {Record<string, string>} */
const ADVICE = { too_large: ' Try something smaller.', invalid: ' Correct it and try again.' };

/** @type {Record<string, Sentence>} */
const BY_CODE = { ...ABOUT_THE_CONNECTION, forbidden: 'forbidden', not_found: 'notFound', conflict: 'conflict', too_large: 'tooLong' };

/** @type {Record<string, Record<string, Sentence>>} */
const BY_OPERATION = {
  'user.get': { not_found: 'noSuchUser', invalid: 'noSuchUser' },
  'member.put': { not_found: 'noSuchUser', forbidden: 'cannotAdd' },
  'group.create': { not_found: 'noSuchUser' },
  'channel.create': { not_found: 'noSuchUser' },
  'message.send': { not_found: 'recipientGone' },
  'call.start': { forbidden: 'cannotCall', not_found: 'recipientGone', conflict: 'alreadyInCall' },
  'call.accept': { conflict: 'alreadyInCall' },
  'file.upload': { too_large: 'fileTooLarge' },
};

/** @type {[RegExp, Sentence][]} The server's own reasons for refusing a message. They have one code with the application's. */
const SEND_REFUSALS = [
  [/^until your message request|until your message request is accepted$/, 'requestPending'],
  [/^the application does not allow this text$|may not be written here$/, 'filtered'],
  [/^(one of the two users|the two users|only this user's|only admins may|nobody may send|an admin has muted|you are not a member|the token's|only the application's)/, 'cannotWrite'],
];

/**
 * Says what happened and what to do. It keeps the error's own message, which is the API's if it has a code.
 * @param {Failure} error
 */
export function explain({ code = '', message }) {
  const sentence = message.replace(/^./, (first) => first.toUpperCase()).replace(/[^.!?。！？]$/, '$&.');
  return english[ABOUT_THE_CONNECTION[code]] ?? sentence + (ADVICE[code] ?? '');
}

/**
 * Says what happened to one who knows nothing of the API. Only a reason that the application's hook gave is passed on.
 * @param {Words} words
 * @param {Failure} error
 * @param {string} [op] What failed.
 */
export function inWords(words, { code, message, banned }, op = '') {
  if (banned) return words.banned;
  if (!code) return message;
  if (code === 'forbidden' && ['message.send', 'message.edit'].includes(op)) {
    const known = SEND_REFUSALS.find(([pattern]) => pattern.test(message));
    return known ? words[known[1]] : message;
  }
  return words[BY_OPERATION[op]?.[code] ?? BY_CODE[code] ?? 'invalid'];
}
