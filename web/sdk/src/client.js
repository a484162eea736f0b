import { throwIfAborted } from './abort.js';
import { Channels } from './channels.js';
import { directConv } from './conv.js';
import { Emitter } from './emitter.js';
import { ImError, hasCode, unavailable } from './error.js';
import { fetchAsUser } from './http.js';
import { Link } from './link.js';
import { creates, newClientId, repeatable } from './operations.js';
import { Outbox } from './outbox.js';
import { Saved } from './saved.js';
import { stream } from './stream.js';
import { abortable, backoffMs, sleep, withDeadline } from './timing.js';
import { Tokens } from './tokens.js';

/** @import {Draft, Events, QueuedDraft, State} from './shapes.js' */
/** @import {Attachment, Message, Operations, Presence} from './types.js' */

/**
 * @typedef {object} ClientOptions
 * @property {string | URL} url The server, such as `https://chat.example.com`.
 * @property {string} user The ID of the user whom the token is for.
 * @property {string | (() => string | Promise<string>)} token A JWT, or a function that fetches a new one.
 * @property {import('./saved.js').KeyValueStorage} [storage] Keeps the cursors and the outbox, as `localStorage` does.
 * @property {string} [cursor] Where to start if none is stored: `now`, or by default the oldest event kept.
 * @property {number} [timeoutMs] How long `call` keeps trying, and the `token` function may take. 30,000 by default.
 * @property {number} [heartbeatMs] A link is dead after two to three of these in silence. 10,000 by default.
 * @property {new (url: string) => any} [WebSocket] For a runtime that has none of its own.
 */

/** One user's connection to imserver. */
export class Client {
  #user;
  #base;
  #timeoutMs;
  #tokens;
  #link;
  #outbox;
  #channels;
  #events = new Emitter();
  /** @type {string[]} */
  #watched = [];

  /** @param {ClientOptions} options */
  constructor({ url, user, token, storage, cursor, timeoutMs = 30_000, heartbeatMs = 10_000, WebSocket = globalThis.WebSocket }) {
    for (const [name, value] of Object.entries({ url, user, token })) {
      if (!value) throw new TypeError(`the ${name} option is required`);
    }
    if (!WebSocket) throw new TypeError('no WebSocket here: use Node 22, node --experimental-websocket, or the WebSocket option');
    this.#base = new URL('v1/', String(url).replace(/\/?$/, '/'));
    if (!/^https?:$/.test(this.#base.protocol)) throw new TypeError('the url option must start with http:// or https://');
    this.#user = user;
    this.#timeoutMs = timeoutMs;
    this.#tokens = new Tokens(token, timeoutMs);
    const key = `imserver ${this.#base} ${user}`;
    this.#link = new Link({
      user,
      cursor,
      heartbeatMs,
      dial: () => new WebSocket(`${this.#base.href.replace(/^http/, 'ws')}ws`),
      savedCursor: new Saved(storage, `${key} cursor`),
      savedRemadeAt: new Saved(storage, `${key} remade`),
      tokens: this.#tokens,
      events: this.#events,
      onChannelPush: (push) => this.#channels.hold(push),
    });
    this.#channels = new Channels(this.#link, (conv) => new Saved(storage, `${key} cursor ${conv}`), this.#events);
    this.#outbox = new Outbox(this.#link, new Saved(storage, `${key} outbox`), this.#events);
    this.on('erased', () => this.close({ forget: true }));
    this.on('banned', (error) => this.#outbox.clear(error));
    this.on('state', (state) => {
      if (state === 'syncing' && this.#watched.length > 0) this.#sendWatched();
    });
  }

  /** @returns {State} */
  get state() {
    return this.#link.state;
  }

  /**
   * The messages that still wait for the server, oldest first.
   * @returns {readonly Readonly<QueuedDraft>[]}
   */
  get outbox() {
    return this.#outbox.drafts;
  }

  /**
   * Connects, and stays connected until `close`. Resolves at the first
   * connection; rejects if the client is closed before that.
   * @returns {Promise<void>}
   */
  async connect() {
    this.#link.open();
    await this.#link.socket();
  }

  /**
   * Disconnects. The cursor and the outbox are kept for the next `connect`.
   * @param {{forget?: boolean}} [options] With `forget`, as when the user signs out, the outbox is emptied.
   */
  close({ forget = false } = {}) {
    this.#link.close();
    if (!forget) return;
    this.#outbox.clear(unavailable('the user has signed out, or has been erased'));
    this.#link.forgetUser();
  }

  /**
   * @template {keyof Events} Name
   * @param {Name} name
   * @param {(data: Events[Name]) => void} listener
   * @returns {() => void} Removes the listener.
   */
  on(name, listener) {
    if (name === 'channel') this.#channels.follow();
    return this.#events.on(name, listener);
  }

  /**
   * Sends a message through the outbox: once, and in order, however long the
   * server is out of reach. Rejects only if the message is refused, or the user is banned.
   * @param {Draft} draft
   * @returns {Promise<Message>}
   */
  async send({ to, conv, client_id = newClientId(), ...content }) {
    if (Boolean(to) === Boolean(conv)) throw new ImError({ code: 'invalid', message: 'give either to or conv' });
    if (this.#link.ban) throw this.#link.ban;
    return this.#outbox.add({ ...content, client_id, conv: conv || directConv(this.#user, String(to)) });
  }

  /**
   * Sends a message whose text grows as `chunks` yields, and returns the whole. If `chunks` throws, the message
   * ends as `interrupted`. With the `client_id` of an earlier call, it replaces the text of an unfinished
   * message, and returns a finished one as it is.
   * @param {Draft} draft
   * @param {AsyncIterable<string> | Iterable<string>} chunks
   * @returns {Promise<Message>}
   */
  stream(draft, chunks) {
    return stream(this, draft, chunks);
  }

  /**
   * Runs any user operation. It waits out a reconnection or a rate limit, and
   * repeats a lost request where that is safe, until `timeoutMs` has passed.
   * @template {keyof Operations} Op
   * @param {Op} op
   * @param {Operations[Op][0]} [data]
   * @param {{signal?: AbortSignal}} [options] Once `signal` aborts, the call fails and nothing more is sent.
   * @returns {Promise<Operations[Op][1]>}
   */
  async call(op, data, { signal } = {}) {
    /** @type {Record<string, any>} */
    const request = { ...data };
    if (creates(op)) request.client_id ??= newClientId();
    const allowedMs = this.#timeoutMs + (request.wait ?? 0) * 1000;
    return withDeadline(allowedMs, unavailable(`${op} timed out`), (deadline) => this.#request(op, request, deadline), signal);
  }

  /**
   * Yields every page of a list.
   * @template {Extract<keyof Operations, `${string}.list`>} Op
   * @param {Op} op
   * @param {Operations[Op][0]} [data]
   * @returns {AsyncGenerator<Operations[Op][1], void>}
   */
  async *pages(op, data) {
    let page = await this.call(op, data);
    yield page;
    while (page.has_more) {
      // A cursor replaces `before`, `after` and `around`.
      const next = /** @type {any} */ ({ ...data, before: undefined, after: undefined, around: undefined, cursor: page.next_cursor });
      yield (page = await this.call(op, next));
    }
  }

  /**
   * Replaces the set of users (at most 500) whose presence is reported. Each
   * one's state arrives as a `presence` event: now, on a change, and after
   * every reconnection.
   * @param {string[]} users
   */
  watchPresence(users) {
    this.#watched = [...users];
    if (this.state === 'syncing' || this.state === 'live') this.#sendWatched();
  }

  /**
   * Stores a file, for use in a message's or a post's `attachments`.
   * @param {Blob} file
   * @param {object} [options]
   * @param {string} [options.name] By default, that of a `File`.
   * @param {boolean} [options.attached] Deletes it after a day if nothing has carried it by then.
   * @param {boolean} [options.keep] Keeps it until it is deleted. Otherwise it goes with the last thing that carries it.
   * @param {boolean} [options.original] Keeps every byte. Otherwise a picture or a video loses the position at which it was taken.
   * @param {AbortSignal} [options.signal]
   * @returns {Promise<Attachment>}
   */
  async upload(file, { name = /** @type {File} */ (file).name, attached, keep, original, signal } = {}) {
    const url = new URL('files', this.#base);
    for (const [option, value] of Object.entries({ name, attached, keep, original })) if (value) url.searchParams.set(option, String(value));
    const stored = await fetchAsUser(this.#tokens, url, { method: 'POST', body: file, signal });
    // The server does not know of a prefix, and of relative links it takes only its own.
    const lacksPrefix = stored.url.startsWith('/v1/') && this.#base.pathname !== '/v1/';
    return lacksPrefix ? { ...stored, url: new URL(`..${stored.url}`, this.#base).href } : stored;
  }

  /**
   * Deletes a file that this user uploaded.
   * @param {string} url The attachment's `url`.
   * @returns {Promise<void>}
   */
  async deleteFile(url) {
    const file = url.slice(url.lastIndexOf('/') + 1);
    await fetchAsUser(this.#tokens, new URL(`files/${file}`, this.#base), { method: 'DELETE' });
  }

  /**
   * @param {string} op
   * @param {object} data
   * @param {AbortSignal} deadline
   */
  async #request(op, data, deadline) {
    for (let failures = 0; ; failures++) {
      throwIfAborted(deadline);
      const socket = await this.#link.socket(deadline);
      throwIfAborted(deadline);
      try {
        return await abortable(socket.request(op, data), deadline);
      } catch (error) {
        const worthRetrying = hasCode(error, 'rate_limited') || (hasCode(error, 'unavailable') && repeatable(op));
        if (!worthRetrying || deadline.aborted) throw error;
        const waitMs = /** @type {ImError} */ (error).retryAfterMs ?? backoffMs(failures);
        await sleep(waitMs, deadline, socket.ended);
      }
    }
  }

  #sendWatched() {
    this.#link
      .socket()
      .then((socket) => socket.request('presence.watch', { users: this.#watched }))
      .then((/** @type {{items: Presence[]}} */ { items }) => items.forEach((item) => this.#events.emit('presence', item)))
      .catch((error) => hasCode(error, 'unavailable') || this.#events.emit('error', error));
  }
}
