import { hasCode } from '../error.js';
import { Resource } from './resource.js';

/** @import {Conversation} from '../types.js' */

/**
 * All of the user's conversations, pinned first and then the most recent. Unread
 * counts are the server's: a conversation is read again when an event touches it.
 * Message requests are kept apart, and are not in the total.
 * @extends {Resource<{items: Conversation[], archived: Conversation[], requests: Conversation[], unread: number}>}
 */
export class Conversations extends Resource {
  /** @type {Set<string>} */
  #touched = new Set();

  /** @param {import('./resource.js').Context} context */
  constructor(context) {
    super(context, 'conversation.list', {}, { items: [], archived: [], requests: [], unread: 0 });
  }

  async load() {
    /** @type {Map<string, Conversation>} */
    const all = new Map();
    for (const which of [{}, { archived: true }, { requests: true }]) {
      let page;
      do {
        page = await this.context.read(this.op, { ...which, limit: 500, cursor: page?.next_cursor });
        for (const conversation of page.items) all.set(conversation.conv, conversation);
      } while (page.has_more);
    }
    this.#publish([...all.values()]);
  }

  /** @param {string} conv */
  touch(conv) {
    if (conv.startsWith('thread:') || !this.context.isLive()) return;
    if (this.#touched.size === 0) void this.enqueue(() => this.#readTouched());
    this.#touched.add(conv);
  }

  /**
   * @param {ReturnType<Conversations['getSnapshot']>} snapshot
   * @param {import('./sift.js').Rule} rule
   */
  sifted(snapshot, rule) {
    const after = super.sifted(snapshot, rule);
    return after === snapshot ? after : { ...after, unread: totalUnread([...after.items, ...after.archived]) };
  }

  async #readTouched() {
    const touched = this.#touched;
    this.#touched = new Set();
    /** @param {unknown} error */
    const gone = (error) => (hasCode(error, 'forbidden', 'not_found') ? [] : Promise.reject(error));
    const fresh = await Promise.all([...touched].map((conv) => this.context.read('conversation.get', { conv }).catch(gone)));
    const { items, archived, requests, loaded } = this.getSnapshot();
    const held = [...items, ...archived, ...requests];
    // A direct chat that was declined or deleted can still be read, empty, but is in none of the server's lists.
    const isRemoved = (/** @type {Conversation} */ c) =>
      c.peer && c.last_seq > 0 && !c.last_message && !c.request && !c.pinned && !c.archived && ![...items, ...archived].some(({ conv }) => conv === c.conv);
    if (loaded) this.#publish(held.filter(({ conv }) => !touched.has(conv)).concat(fresh.flat().filter((c) => !isRemoved(c))));
  }

  /** @param {Conversation[]} all */
  #publish(all) {
    all.sort((a, b) => Number(b.pinned) - Number(a.pinned) || byRecency(a, b));
    const accepted = all.filter(({ request }) => !request);
    this.update({
      items: accepted.filter(({ archived }) => !archived),
      archived: accepted.filter(({ archived }) => archived),
      requests: all.filter(({ request }) => request),
      unread: totalUnread(accepted),
    });
  }
}

/** @param {Conversation[]} all */
function totalUnread(all) {
  return all.reduce((sum, { muted, snoozed_until, unread }) => sum + (muted || snoozed_until ? 0 : unread), 0);
}

/**
 * The most recent first. IDs are decimal numbers, compared as text since the list is sorted again after every event.
 * @param {Conversation} a
 * @param {Conversation} b
 */
function byRecency(a, b) {
  const x = a.last_message?.id ?? '';
  const y = b.last_message?.id ?? '';
  return y.length - x.length || Number(y > x) - Number(y < x);
}
