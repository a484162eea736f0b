import { abort, reasonOf, throwIfAborted } from './abort.js';
import { ImError, hasCode, refusesToken, unavailable } from './error.js';
import { isRemade } from './saved.js';
import { Socket, connectionError } from './socket.js';
import { abortable, backoffMs, sleep } from './timing.js';
import { refreshDelayMs } from './tokens.js';

/** @import {Page, State, SyncEvent} from './shapes.js' */

const MAX_TOKEN_REFUSALS = 3;
// A revocation also refuses the tokens that are signed in the rest of its second.
const LAST_TOKEN_WAIT_MS = 1000;

/**
 * @typedef {object} LinkOptions
 * @property {string} user
 * @property {() => WebSocket} dial
 * @property {number} heartbeatMs
 * @property {string | undefined} cursor Where to start if none is saved.
 * @property {import('./saved.js').Saved<string>} savedCursor
 * @property {import('./saved.js').Saved<string | null>} savedRemadeAt
 * @property {import('./tokens.js').Tokens} tokens
 * @property {import('./emitter.js').Emitter} events
 * @property {(push: import('./channels.js').ChannelPage) => void} onChannelPush
 */

/**
 * Keeps a user connected, one socket after another. The cursor moves only when
 * a whole push has reached the listeners, and each socket starts from it, so
 * no event is skipped or repeated.
 */
export class Link {
  /** @type {State} */
  state = 'closed';
  #options;
  #cursor;
  #remadeAt;
  #failures = 0;
  #tokenRefusals = 0;
  #run = new AbortController();
  /** @type {Socket | undefined} Set once the server has accepted it. */
  #socket;
  /** @type {Set<() => void>} */
  #waiting = new Set();

  /** @param {LinkOptions} options */
  constructor(options) {
    this.#options = options;
    this.#cursor = options.savedCursor.read() ?? options.cursor;
    this.#remadeAt = options.savedRemadeAt.read();
    abort(this.#run, unavailable('the client is not connected'));
  }

  /** Aborts when the link is closed, with the cause as its reason. */
  get closed() {
    return this.#run.signal;
  }

  /** @returns {ImError | undefined} The ban that closed the link, until it is opened again. */
  get ban() {
    return this.closed.aborted && reasonOf(this.closed).banned ? reasonOf(this.closed) : undefined;
  }

  open() {
    if (!this.closed.aborted) return;
    this.#run = new AbortController();
    this.#failures = this.#tokenRefusals = 0;
    void this.#stayConnected(this.closed);
  }

  /** @param {Error} [cause] */
  close(cause = unavailable('the client is closed')) {
    abort(this.#run, cause);
    this.#setState('closed');
  }

  /** Lets the next connection be that of whoever has the ID by then. */
  forgetUser() {
    this.#remadeAt = null;
    this.#save(this.#options.savedRemadeAt, null);
  }

  /**
   * Waits for a socket that the server has accepted.
   * @param {AbortSignal} [deadline]
   * @returns {Promise<Socket>}
   */
  async socket(deadline) {
    const closed = this.closed;
    for (;;) {
      throwIfAborted(closed);
      if (this.#socket && !this.#socket.ended.aborted) return this.#socket;
      let wake = () => {};
      const changed = new Promise((resolve) => this.#waiting.add((wake = () => resolve(undefined))));
      await (deadline ? abortable(changed, deadline) : changed).finally(() => this.#waiting.delete(wake));
    }
  }

  /** @param {AbortSignal} closed */
  async #stayConnected(closed) {
    this.#setState('connecting');
    while (!closed.aborted) {
      const error = await this.#serve(closed).catch((cause) => cause);
      if (closed.aborted) return;
      if (this.#isFinal(error)) this.close(error);
      else this.#setState('connecting');
      if (!hasCode(error, 'unavailable')) this.#options.events.emit('error', error);
      if (error?.erased) this.#options.events.emit('erased');
      if (error?.banned) this.#options.events.emit('banned', error);
      const tokenWaitMs = this.#tokenRefusals === MAX_TOKEN_REFUSALS - 1 ? LAST_TOKEN_WAIT_MS : 0;
      await pause(Math.max(backoffMs(this.#failures++), error?.retryAfterMs ?? 0, tokenWaitMs), closed);
    }
  }

  /**
   * Runs one socket, and rejects with what ended it.
   * @param {AbortSignal} closed
   */
  async #serve(closed) {
    const { tokens, dial, heartbeatMs } = this.#options;
    const token = await abortable(tokens.get(), closed);
    throwIfAborted(closed);
    // Pushes can arrive before the reply to `connect` has been acted on.
    /** @type {[string, any][] | undefined} */
    let early = [];
    const socket = new Socket(dial(), heartbeatMs, (name, data) => (early ? early.push([name, data]) : this.#push(name, data)));
    const hangUp = () => socket.close(reasonOf(closed));
    closed.addEventListener('abort', hangUp);
    try {
      await abortable(this.#greet(socket, token), socket.ended);
      for (const [name, data] of early) if (!socket.ended.aborted) this.#push(name, data);
      early = undefined;
      await this.#keepTokenFresh(socket, token);
      throw reasonOf(socket.ended);
    } finally {
      closed.removeEventListener('abort', hangUp);
      socket.close(unavailable('the connection was given up'));
    }
  }

  /**
   * @param {Socket} socket
   * @param {string} token
   */
  async #greet(socket, token) {
    let lostHistory = false;
    const greeting = await socket.request('connect', { token, cursor: this.#cursor }).catch((error) => {
      // An invalid cursor is one from a server whose data has since been replaced.
      lostHistory = Boolean(this.#cursor) && hasCode(error, 'cursor_expired', 'invalid');
      if (!lostHistory) throw hasCode(error, 'forbidden') ? connectionError(error) : error;
      return socket.request('connect', { token, cursor: 'now' });
    });
    throwIfAborted(socket.ended);
    const { user, cursor } = greeting;
    if (user !== this.#options.user) {
      throw new ImError({ code: 'forbidden', message: `the token is for ${user}, not for ${this.#options.user}` });
    }
    if (isRemade(this.#remadeAt, greeting)) {
      throw new ImError({ code: 'unauthorized', message: 'this user has been erased, and another has their ID', erased: true });
    }
    this.#remadeAt = greeting.remade_at ?? '';
    this.#save(this.#options.savedRemadeAt, this.#remadeAt);
    this.#socket = socket;
    this.#tokenRefusals = 0;
    this.#options.events.emit('connected', greeting);
    if (lostHistory) this.#options.events.emit('reset');
    this.#advance(cursor);
    if (!socket.ended.aborted) this.#setState('syncing');
  }

  /**
   * Returns when the socket ends.
   * @param {Socket} socket
   * @param {string} token
   */
  async #keepTokenFresh(socket, token) {
    const { tokens, events } = this.#options;
    for (;;) {
      await sleep(tokens.renewable ? refreshDelayMs(token) : Infinity, socket.ended);
      if (socket.ended.aborted) return;
      try {
        tokens.discard();
        const fresh = await abortable(tokens.get(), socket.ended);
        await socket.request('token.refresh', { token: fresh });
        token = fresh;
      } catch (error) {
        if (!socket.ended.aborted) events.emit('error', error);
      }
    }
  }

  /** @param {unknown} error */
  #isFinal(error) {
    if (error instanceof ImError && error.erased) return true;
    if (!refusesToken(error)) return hasCode(error, 'forbidden');
    this.#options.tokens.discard();
    return !this.#options.tokens.renewable || ++this.#tokenRefusals >= MAX_TOKEN_REFUSALS;
  }

  /**
   * @param {string} name
   * @param {any} data
   */
  #push(name, data) {
    const { events, onChannelPush } = this.#options;
    if (name === 'channel') return onChannelPush(data);
    if (name !== 'sync') return events.emit(name, data);
    const page = /** @type {Page<SyncEvent>} */ (data);
    for (const event of page.items) {
      events.emit('event', event);
      events.emit(event.type, event.data);
    }
    this.#advance(page.next_cursor);
    this.#failures = 0;
    if (!page.has_more && this.state === 'syncing') this.#setState('live');
  }

  /** @param {string} cursor */
  #advance(cursor) {
    this.#cursor = cursor;
    this.#save(this.#options.savedCursor, cursor);
  }

  /**
   * @template T
   * @param {import('./saved.js').Saved<T>} saved
   * @param {T} value
   */
  #save(saved, value) {
    try {
      saved.write(value);
    } catch (error) {
      this.#options.events.emit('error', error);
    }
  }

  /** @param {State} state */
  #setState(state) {
    for (const wake of this.#waiting) wake();
    if (state === this.state) return;
    this.state = state;
    this.#options.events.emit('state', state);
  }
}

/**
 * Waits before reconnecting, but no longer than until a browser regains its network.
 * @param {number} ms
 * @param {AbortSignal} closed
 */
async function pause(ms, closed) {
  const over = new AbortController();
  globalThis.addEventListener?.('online', () => over.abort(), { signal: over.signal });
  await sleep(ms, closed, over.signal);
  over.abort();
}
