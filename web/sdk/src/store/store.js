import { Client } from '../client.js';
import { directConv } from '../conv.js';
import { Emitter } from '../emitter.js';
import { ImError, hasCode, isTransient } from '../error.js';
import { creates, isRead, newClientId } from '../operations.js';
import { isRemade } from '../saved.js';
import { Cache } from './cache.js';
import { Expiry } from './expiry.js';
import { Hints } from './hints.js';
import { Marks } from './marks.js';
import { lookUpMentions } from './mentions.js';
import { Observable, ensure } from './observable.js';
import { Router } from './router.js';
import { Sends } from './sends.js';
import { needsPolling } from './staleness.js';
import { Table } from './table.js';

/** @import {Draft, State} from '../shapes.js' */
/** @import {Message, Operations, Presence, Profile} from '../types.js' */
/** @import {Source} from './observable.js' */
/** @import {Status} from './resource.js' */

/**
 * @template T
 * @typedef {import('./resource.js').Resource<T>} Resource
 */

/**
 * A resource as an application uses it.
 * @template {Resource<any>} R
 * @template {keyof R} [Method=never]
 * @typedef {Pick<R, 'subscribe' | 'getSnapshot' | 'refresh' | Method>} Public
 */

/**
 * `refreshMs` is how often what has no events is read again while it is observed. With
 * `indexedDB: null`, or where there is none, nothing outlives the store.
 * @typedef {Omit<import('../client.js').ClientOptions, 'storage' | 'cursor'> & {refreshMs?: number, indexedDB?: IDBFactory | null}} StoreOptions
 */

// So that there is something to read after going offline.
const PRELOADED_HISTORIES = 10;
const DRAFT = 'draft ';
const REMADE_AT = 'remade at';

/** One user's state, kept in step with the server. Each part is a source for `useSyncExternalStore`. */
export class Store {
  #tables;
  #cache;
  #router;
  #expiry;
  #conversations;
  #sends;
  #hints;
  #marks;
  #timer;
  #events = new Emitter();
  #state = new Observable(/** @type {State} */ ('closed'));
  /** @type {Map<string, Observable<any>>} */
  #drafts = new Map();
  /** @type {Map<string, string>} The `client_id` of each request that may or may not have made something. */
  #unanswered = new Map();
  /** @type {Map<string, number>} The `first_seq` to which each conversation's copies have been trimmed. */
  #trimmed = new Map();
  /** @type {Promise<unknown> | undefined} */
  #forgotten;
  #erased = false;

  /**
   * Loads what was saved and starts to connect. It does not wait for the server.
   * @param {StoreOptions} options
   */
  static async open({ indexedDB = globalThis.indexedDB, refreshMs = 30_000, ...options }) {
    const client = new Client({ ...options, cursor: 'now' });
    const name = `imserver ${String(options.url).replace(/\/$/, '')} ${options.user}`;
    const [copies, writing] = await Promise.all([Table.open(indexedDB, `${name} cache`), Table.open(indexedDB, `${name} writing`)]);
    return new Store(client, options, { copies, writing }, refreshMs);
  }

  /**
   * @private
   * @param {Client} client
   * @param {{url: string | URL, user: string}} options
   * @param {{copies: Table, writing: Table}} tables
   * @param {number} refreshMs
   */
  constructor(client, { url, user }, tables, refreshMs) {
    /** @readonly */
    this.client = client;
    /** @readonly */
    this.user = user;
    /** @readonly The server, with a slash at its end. */
    this.url = String(url).replace(/\/?$/, '/');
    this.#tables = tables;
    const isLive = () => client.state === 'live';
    this.#cache = new Cache(tables.copies, { read: (op, data) => this.call(/** @type {any} */ (op), data), isLive });
    this.#conversations = /** @type {import('./conversations.js').Conversations} */ (this.#cache.get('conversations', 'conversation.list', {}));
    this.#router = new Router(this.#cache, this.#conversations);
    this.#expiry = new Expiry(tables.copies, this.#cache, user, (conv) => this.#router.heard({ type: 'message.expired', data: { conv } }));
    this.#cache.onHeld = (things) => this.#expiry.watch(things);
    this.#sends = new Sends(
      tables.writing,
      ({ op, data }, signal) => this.call(op, data, { signal }),
      ({ conv = '', text = '', mentions }, signal) => this.findMentions(conv, text, mentions, { signal }),
      isLive,
    );
    this.#marks = new Marks((op, data) => client.call(op, data), isLive);
    this.#hints = new Hints(client, user);
    this.#timer = setInterval(() => this.#poll(), refreshMs);
    this.#listen();
    // What stops a connection also arrives as an error event.
    client.connect().catch(() => {});
  }

  /** @returns {Source<State>} */
  get state() {
    return this.#state;
  }

  /** @returns {Public<import('./conversations.js').Conversations>} */
  get conversations() {
    return this.#conversations;
  }

  /** @returns {Pick<Sends, 'subscribe' | 'getSnapshot' | 'add' | 'retry' | 'discard'>} */
  get sends() {
    return this.#sends;
  }

  /**
   * @param {string} conv
   * @returns {Public<import('./history.js').History, 'loadEarlier' | 'loadLater' | 'jumpTo'>}
   */
  messages(conv) {
    return this.#cache.get('history', 'message.list', { conv });
  }

  /**
   * @param {import('../types.js').Feed} feed
   * @param {string} [ranking]
   * @returns {Public<import('./feed.js').Feed, 'loadMore' | 'showNew'>}
   */
  feed(feed, ranking) {
    return this.#cache.get('feed', 'feed.list', { feed, ranking });
  }

  /**
   * @param {string} user
   * @returns {Source<Profile & Status>}
   */
  profile(user) {
    return this.#cache.get('profile', 'user.get', { user });
  }

  /**
   * Any other list.
   * @template {Exclude<Extract<keyof Operations, `${string}.list` | `${string}search`>, 'conversation.list' | 'message.list' | 'feed.list'>} Op
   * @param {Op} op
   * @param {Operations[Op][0]} [data]
   * @returns {Public<import('./query.js').List<Operations[Op][1]['items'][number]>, 'loadMore'>}
   */
  list(op, data) {
    return this.#cache.get('list', op, data ?? {});
  }

  /**
   * @template {Extract<keyof Operations, `${string}.get` | 'user.me'>} Op
   * @param {Op} op
   * @param {Operations[Op][0]} data
   * @returns {Public<import('./query.js').Item<Operations[Op][1]>>}
   */
  item(op, data) {
    return this.#cache.get('item', op, data);
  }

  /**
   * @param {string} conv
   * @returns {Source<string[]>}
   */
  typing(conv) {
    return this.#hints.typing(conv);
  }

  /**
   * @param {string} user
   * @returns {Source<Presence | undefined>}
   */
  presence(user) {
    return this.#hints.presence(user);
  }

  /**
   * What the user is writing, in any shape that JSON can hold, under a name such as its conversation's.
   * @param {string} name
   * @returns {Source<any>}
   */
  draft(name) {
    return ensure(this.#drafts, DRAFT + name, () => new Observable(this.#tables.writing.records.get(DRAFT + name)));
  }

  /**
   * @param {string} name
   * @param {unknown} draft Undefined deletes it.
   */
  setDraft(name, draft) {
    this.#tables.writing.write(DRAFT + name, draft);
  }

  /**
   * Adds a message to `sends`, and returns its `client_id`.
   * @param {Draft} draft
   */
  send({ to, conv, ...content }) {
    if (Boolean(to) === Boolean(conv)) throw new ImError({ code: 'invalid', message: 'give either to or conv' });
    return this.#sends.add('message.send', { ...content, conv: conv || directConv(this.user, String(to)) });
  }

  /**
   * The members whom a text names after an `@`.
   * @param {string} conv
   * @param {string} text
   * @param {string[]} [picked] These come before any other of the same name.
   * @param {{signal?: AbortSignal}} [options]
   */
  findMentions(conv, text, picked = [], { signal } = {}) {
    return lookUpMentions(this, conv, text, picked, signal);
  }

  /**
   * Cheap to call at every render.
   * @param {string} conv
   * @param {number} seq
   */
  markRead(conv, seq) {
    this.#marks.raise('conversation.read', conv, seq);
  }

  /**
   * As the client's `call`, and updates what the operation changes. A create that
   * is called again after an unknown outcome, with the same data, makes nothing new.
   * @template {keyof Operations} Op
   * @param {Op} op
   * @param {Operations[Op][0]} [data]
   * @param {{signal?: AbortSignal}} [options]
   * @returns {Promise<Operations[Op][1]>}
   */
  async call(op, data, options) {
    /** @type {any} */
    const request = { ...data };
    const key = JSON.stringify([op, data]);
    if (creates(op)) request.client_id ??= ensure(this.#unanswered, key, newClientId);
    /** @type {any} */
    let result;
    try {
      result = await this.client.call(op, request, options);
      this.#unanswered.delete(key);
      for (const [user, profile] of Object.entries(result.users ?? {})) this.#cache.get('profile', 'user.get', { user }).update(profile);
      if (op === 'message.list') result.items.forEach((/** @type {Message} */ message) => this.#confirm(message));
      return result;
    } catch (error) {
      if (error instanceof ImError && !isTransient(error)) this.#unanswered.delete(key);
      if (op === 'post.get' && hasCode(error, 'not_found')) this.#router.dropPost(request.post);
      throw error;
    } finally {
      if (!isRead(op)) this.#router.wrote(op, request, result);
    }
  }

  /**
   * Hears the client's errors, and failures to save.
   * @param {(error: Error) => void} listener
   */
  onError(listener) {
    return this.#events.on('error', listener);
  }

  /**
   * Hears that the store has closed and deleted all: the user has signed out, in this tab or another, or has been erased.
   * @param {(cause: {erased: boolean}) => void} listener `erased` is true in a tab that the server has told so.
   */
  onForgotten(listener) {
    return this.#events.on('forgotten', listener);
  }

  /**
   * Disconnects for good, and resolves when all is saved.
   * @param {{forget?: boolean}} [options] With `forget`, it deletes all instead, drafts and unsent messages too, in every tab.
   */
  async close({ forget = false } = {}) {
    clearInterval(this.#timer);
    this.client.close();
    this.#cache.close();
    this.#expiry.stop();
    if (forget) this.#forgotten ??= this.#forget();
    await Promise.all([this.#forgotten, ...Object.values(this.#tables).map((table) => table.close())]);
  }

  async #forget() {
    const deleted = Promise.all(Object.values(this.#tables).map((table) => table.delete()));
    this.#unanswered.clear();
    for (const resource of this.#cache.all()) resource.clear();
    // An answer that had already arrived may still be on its way to its resource.
    this.#cache.purge(() => undefined);
    await deleted;
    this.#events.emit('forgotten', { erased: this.#erased });
  }

  #listen() {
    const { client } = this;
    const { copies, writing } = this.#tables;
    const report = (/** @type {unknown} */ error) => this.#events.emit('error', error);
    client.on('error', report);
    const forget = () => void this.close({ forget: true }).catch(report);
    const erase = () => {
      this.#erased = true;
      forget();
    };
    client.on('erased', erase);
    copies.onDeleted = forget;
    client.on('connected', (greeting) => this.#expiry.setClock(greeting));
    client.on('connected', (greeting) => (isRemade(writing.records.get(REMADE_AT), greeting) ? erase() : writing.write(REMADE_AT, greeting.remade_at ?? '')));
    client.on('banned', (ban) => this.#sends.setBan(ban));
    client.on('state', (state) => state !== 'closed' && this.#sends.setBan(undefined));
    copies.onError = report;
    writing.onError = report;
    writing.onChange = (key) => {
      this.#drafts.get(key)?.set(writing.records.get(key));
      this.#sends.recordChanged(key);
    };
    for (const stream of /** @type {const} */ (['event', 'channel'])) {
      client.on(stream, (event) => {
        this.#router.heard(event);
        if (event.type === 'message.created' || event.type === 'message.updated') this.#confirm(event.data);
      });
    }
    client.on('part', (part) => this.#router.histories(part.conv).forEach((history) => history.hearPart(part)));
    client.on('read', ({ conv }) => this.#router.invalidate('receipt', { conv }));
    client.on('feed', () => this.#router.invalidate('feed', {}));
    client.on('channel.reset', ({ conv }) => this.#router.forget(conv));
    client.on('reset', () => {
      this.#marks.clear();
      this.#trimmed.clear();
      for (const resource of this.#cache.all()) resource.clear();
    });
    client.on('state', (state) => {
      // Hints, and changes that have no event, may have been missed.
      if (state === 'live') for (const resource of this.#cache.all()) resource.invalidate();
      if (state === 'live') void this.#conversations.refresh().then(() => this.#preload());
      this.#sends.flush();
      this.#marks.flush();
      this.#state.set(state);
    });
    this.#conversations.subscribe(() => this.#followConversations());
  }

  /** @param {Message} message It may be a send whose ack has not come. */
  #confirm({ from, client_id, conv, parent }) {
    if (from !== this.user) return;
    const send = this.#sends.getSnapshot().find(({ id }) => id === client_id);
    if (send?.op === 'message.send' && [conv, parent?.conv].includes(send.data.conv)) this.#sends.discard(send.id);
  }

  #followConversations() {
    const { items, archived, requests } = this.#conversations.getSnapshot();
    const byConv = new Map([...items, ...archived, ...requests].map((conversation) => [conversation.conv, conversation]));
    for (const history of this.#router.histories()) history.trim(byConv.get(history.data.conv)?.first_seq ?? 0);
    for (const { conv, unread, first_seq, last_message } of byConv.values()) {
      const trimmed = this.#trimmed.get(conv) ?? first_seq;
      this.#trimmed.set(conv, first_seq);
      if (first_seq > trimmed) this.#router.trim(conv, first_seq);
      // The count falls as each unread message expires, and only the messages say when that is.
      if (unread > 1 && last_message && this.#expiry.endOf(last_message) < Infinity) this.#loadOnce(conv);
    }
    // The mark that is raised last is sent first.
    for (const { conv, peer, unread, last_seq } of [...byConv.values()].reverse()) {
      if (peer && unread > 0) this.#marks.raise('conversation.delivered', conv, last_seq);
    }
  }

  /** @param {string} conv */
  #loadOnce(conv) {
    const history = this.messages(conv);
    if (!history.getSnapshot().loaded) void history.refresh();
  }

  /** Reads the latest conversations, and drops the saved messages of any that the user has lost meanwhile. */
  #preload() {
    const { items, archived, requests, error } = this.#conversations.getSnapshot();
    if (error) return;
    const listed = new Set([...items, ...archived, ...requests].map(({ conv }) => conv));
    for (const history of this.#router.histories()) {
      const [first] = history.getSnapshot().items;
      if (first && !listed.has(first.parent?.conv ?? first.conv)) history.clear();
    }
    for (const { conv } of items.slice(0, PRELOADED_HISTORIES)) void this.messages(conv).refresh();
    void this.#cache.rereadDoubted();
  }

  #poll() {
    void this.#cache.rereadDoubted();
    this.#cache.shrink();
    this.#marks.flush();
    // No event tells of a channel's joins.
    for (const { observed, data } of this.#router.histories()) if (observed && data.conv.startsWith('channel:')) this.#conversations.touch(data.conv);
    for (const resource of this.#cache.all()) {
      if (needsPolling(resource)) resource.invalidate();
      else if (resource.observed) void resource.refresh();
    }
  }
}
