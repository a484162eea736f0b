// The API's errors are written for programmers, and name its fields and routes. Outside chat, users read these instead.
import { h, watch } from '../../sdk/src/ui/dom.js';
import { rows } from '../../sdk/src/ui/list.js';

/** @import {Child} from '../../sdk/src/ui/dom.js' */
/** @typedef {{code?: string, message: string, field?: string, erased?: boolean, banned?: boolean}} Failure */

export const NO_POST = 'This post is not available.';
export const NO_USER = 'This person is no longer here.';
export const ERASED = 'This account has been deleted.';

const ABOUT_A_USER = { not_found: 'Nobody has that user ID. Check its spelling.', invalid: 'That cannot be a user ID. Try a short one, such as alice.' };
const ABOUT_A_RELATION = { not_found: NO_USER, invalid: 'One of you has reached the limit for this.' };
const ABOUT_A_POST = { not_found: NO_POST, too_large: 'That is too long. Shorten it and try again.' };

/**
 * By an operation's name or else its family, and then by the error's code. What forbids a text is a filter or the
 * application's hook, whose reason is meant for the user, so it has no entry.
 * @type {Record<string, Record<string, string>>}
 */
const WORDS = {
  login: ABOUT_A_USER,
  'user.get': ABOUT_A_USER,
  'user.update': { invalid: 'A name needs more than spaces.', too_large: 'That name is too long.' },
  friend: { ...ABOUT_A_RELATION, forbidden: 'You cannot add this person as a friend.' },
  follow: { ...ABOUT_A_RELATION, forbidden: 'You cannot follow this person.' },
  follower: { ...ABOUT_A_RELATION, not_found: 'They have withdrawn their request.' },
  block: ABOUT_A_RELATION,
  'post.edit': { ...ABOUT_A_POST, invalid: 'A post needs some text or a picture.' },
  'post.list': { not_found: NO_USER },
  post: { ...ABOUT_A_POST, invalid: 'It cannot be posted as it is. It may have too many files, or name too many people.' },
  'comment.delete': { not_found: 'That comment has already been deleted.' },
  comment: { ...ABOUT_A_POST, invalid: 'This post can take no more comments, or yours mentions too many people.' },
  like: { ...ABOUT_A_POST, invalid: 'This post can take no more likes.' },
  hashtag: { invalid: 'That is too long for a hashtag.' },
  search: { invalid: 'This server cannot search for that.', too_large: 'That is too long to look for.' },
  notice: { not_found: 'That notice has been withdrawn.' },
  report: { not_found: 'That is no longer there to report.', invalid: 'Say what is wrong.', forbidden: 'You have made all the reports that you can today.', too_large: ABOUT_A_POST.too_large },
  device: { invalid: 'Notifications cannot be switched on here. You may have them on in too many browsers.' },
  file: { too_large: 'That file is too large, or your files have used up their room.', invalid: 'That file cannot be stored. It may be damaged.' },
};

/**
 * An error as the user should read it.
 * @param {string} op What failed.
 * @param {Failure} error
 * @returns {Failure}
 */
export function reword(op, error) {
  const words = WORDS[op] ?? WORDS[op.split('.')[0]];
  const message = error.banned ? 'Your account was banned at the time.' : error.erased ? ERASED : words?.[error.code ?? ''];
  return words && message ? new Error(message) : error;
}

/**
 * Fails with `reword`'s error.
 * @template T
 * @param {string} op
 * @param {Promise<T>} outcome
 */
export function reworded(op, outcome) {
  return outcome.catch((error) => Promise.reject(reword(op, error)));
}

/**
 * A post or a comment whose error, if it has one, is reworded.
 * @param {import('../../sdk/src/index.js').Send} send
 */
export function withReason(send) {
  const shown = send.error && reword(send.op, send.error);
  return shown && shown !== send.error ? { ...send, error: { code: '', message: shown.message } } : send;
}

/**
 * The rows of one of the store's lists, or why it is refused.
 * @template {Parameters<import('../../sdk/src/index.js').Store['list']>[0]} Op
 * @param {import('./session.js').Session} s
 * @param {Op} op
 * @param {import('../../sdk/src/index.js').Operations[Op][0]} data
 * @param {(item: import('../../sdk/src/index.js').Operations[Op][1]['items'][number]) => Child} row
 * @param {Child} [empty]
 * @returns {Child}
 */
export function listed(s, op, data, row, empty) {
  const list = s.store.list(op, data);
  const { error } = watch(list);
  const shown = error && reword(op, error);
  return shown === error ? rows(list, row, empty) : h('p.muted.centred', null, shown?.message);
}
