import { isConversation, isMessage, isNotice, thingsIn } from './sift.js';

/** @import {Conversation, Message} from '../types.js' */

const RECORD = JSON.stringify(['clock']);
// A timer stands still while the device sleeps, so a long wait is made of short ones.
const LONGEST_WAIT_MS = 1000;

/** Drops messages and notices when they expire, connected or not. No event tells of a message's expiry. */
export class Expiry {
  #table;
  #cache;
  #user;
  #onExpired;
  /** By the server's clock, as are all times here. */
  #next = Infinity;
  #sweptAt = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /**
   * @param {import('./table.js').Table} table
   * @param {import('./cache.js').Cache} cache
   * @param {string} user
   * @param {(conv: string) => void} onExpired Hears of each conversation that has lost a message.
   */
  constructor(table, cache, user, onExpired) {
    this.#table = table;
    this.#cache = cache;
    this.#user = user;
    this.#onExpired = onExpired;
    this.#sweep();
  }

  /** @param {import('../shapes.js').Greeting} greeting */
  setClock({ now, message_retention_seconds = 0 }) {
    this.#table.write(RECORD, { aheadMs: Date.parse(now) - Date.now(), retentionMs: message_retention_seconds * 1000 });
    this.#sweep();
  }

  /**
   * When a thing expires, which may be never.
   * @param {any} thing
   */
  endOf(thing) {
    if (!isMessage(thing) && !isNotice(thing)) return Infinity;
    const { retentionMs } = this.#clock;
    const byServer = retentionMs && isMessage(thing) ? Date.parse(thing.created_at) + retentionMs : Infinity;
    return Math.min(byServer, thing.expires_at ? Date.parse(thing.expires_at) : Infinity);
  }

  /** @param {any[]} things They have just entered the cache. */
  watch(things) {
    this.#next = things.reduce((next, thing) => Math.min(next, this.endOf(thing)), this.#next);
    this.stop();
    if (this.#next === Infinity) return;
    const wake = () => (this.#now < this.#next ? this.watch([]) : this.#sweep());
    this.#timer = setTimeout(wake, Math.max(0, Math.min(this.#next - this.#now, LONGEST_WAIT_MS)));
  }

  stop() {
    clearTimeout(this.#timer);
  }

  /** @returns {{aheadMs: number, retentionMs: number}} How far the server's clock is ahead, and its limit on every message's life. */
  get #clock() {
    return this.#table.records.get(RECORD) ?? { aheadMs: 0, retentionMs: 0 };
  }

  get #now() {
    return Date.now() + this.#clock.aheadMs;
  }

  #sweep() {
    const now = this.#now;
    const things = this.#cache.all().flatMap((resource) => thingsIn(resource.getSnapshot()));
    const hasExpired = (/** @type {any} */ thing) => this.endOf(thing) <= now;
    /** @type {Message[]} */
    const messages = [...new Map(things.filter(hasExpired).filter(isMessage).map((message) => [message.id, message])).values()];
    // One that had expired by the last sweep was sent again by a node whose clock is behind. Asking again would loop.
    const convs = new Set(messages.filter((message) => this.endOf(message) > this.#sweptAt).map(({ conv }) => conv));
    this.#sweptAt = now;
    this.#next = Infinity;
    this.watch(things.filter((thing) => !hasExpired(thing)));
    // A later answer from the server has its own count, so only those that are held now are corrected.
    const counted = new Set(things.filter(isConversation));
    if (things.some(hasExpired)) this.#cache.purge((thing) => (hasExpired(thing) ? undefined : counted.has(thing) ? this.#recount(thing, messages) : thing));
    convs.forEach((conv) => this.#onExpired(conv));
  }

  /**
   * @param {Conversation} conversation
   * @param {Message[]} expired
   */
  #recount(conversation, expired) {
    const { conv, read_seq, last_seq } = conversation;
    const isUnread = (/** @type {Message} */ { seq, from, recalled, system }) =>
      seq > read_seq && seq <= last_seq && from !== this.#user && !recalled && (!system || system.type === 'app');
    const unread = Math.max(0, conversation.unread - expired.filter((message) => message.conv === conv && isUnread(message)).length);
    return unread === conversation.unread ? conversation : { ...conversation, unread, mentioned: conversation.mentioned && unread > 0 };
  }
}
