import { dialog } from '../dialog.js';
import { h, watch } from '../dom.js';
import { rows } from '../list.js';
import { personRow } from '../person.js';

/** @import {Conversation, Message} from '../../index.js' */
/** @import {ChatSession} from './session.js' */

/**
 * A direct chat has ticks instead, and channels and threads keep no receipts.
 * @param {ChatSession} s
 * @param {Conversation} c
 * @param {Message} message
 */
export function hasReceipts(s, c, { from, parent, recalled }) {
  return c.kind === 'group' && from === s.user && !parent && !recalled;
}

/**
 * @param {ChatSession} s
 * @param {Message} message
 */
function receipts(s, { conv, seq }) {
  return s.store.list('receipt.list', { conv, seq, limit: 100 });
}

/**
 * The line below a group's latest message, if it is the user's own.
 * @param {ChatSession} s
 * @param {Conversation} c
 * @param {Message} message
 */
export function readCount(s, c, message) {
  const { items, hasMore } = hasReceipts(s, c, message) ? watch(receipts(s, message)) : { items: [], hasMore: false };
  return h('.receipts', null, items.length > 0 && h('button.link', { onclick: () => showReaders(s, message) }, s.words.readBy(items.length), hasMore && '+'));
}

/**
 * @param {ChatSession} s
 * @param {Message} message
 */
export function showReaders(s, message) {
  s.open(() => dialog(s, s.words.readers, h('.rows', null, rows(receipts(s, message), ({ user }) => personRow(s, user, user), s.words.noReaders, s.words))));
}
