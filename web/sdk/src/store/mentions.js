import { isTransient } from '../error.js';
import { findMentions, mentionedPrefixes } from '../text.js';

/** @import {Store} from './store.js' */

const MAX_PREFIXES = 100;
// A page of a channel's members looks at 2,000 of them, and there may be a million.
const MAX_PAGES = 5;

/**
 * The members whom a text names after an `@`, by the server's list of them.
 * @param {Store} store
 * @param {string} conv
 * @param {string} text
 * @param {string[]} picked These come before any other of the same name.
 * @param {AbortSignal} [signal]
 */
export async function lookUpMentions(store, conv, text, picked, signal) {
  if (conv.startsWith('conv:')) return [];
  const ids = new Set(picked);
  try {
    for (const q of mentionedPrefixes(text).slice(0, MAX_PREFIXES)) {
      let cursor;
      for (let pages = 0; pages < MAX_PAGES; pages++) {
        /** @type {import('../types.js').MemberPage} */
        const page = await store.call('member.list', { conv, q, limit: 500, cursor }, { signal });
        for (const { user } of page.items) ids.add(user);
        if (!page.has_more) break;
        cursor = page.next_cursor;
      }
    }
  } catch (error) {
    // A token may be allowed to write, and not to list the members.
    if (isTransient(error) || signal?.aborted) throw error;
  }
  ids.delete(store.user);
  return findMentions(text, [...ids].map((id) => ({ id, name: store.profile(id).getSnapshot().name || id })));
}
