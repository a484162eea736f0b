import { ImError, isTransient } from '../error.js';
import { newClientId } from '../operations.js';
import { backoffMs, sleep } from '../timing.js';
import { Observable } from './observable.js';

/** @import {Operations} from '../types.js' */
/** @typedef {{code: string, message: string, field?: string, banned?: boolean}} Refusal */
/** @typedef {'message.send' | 'post.create' | 'comment.add'} SendOp */

/**
 * Something that the server has not stored yet. With `error`, it was refused.
 * @typedef {{[Op in SendOp]: {id: string, op: Op, data: Operations[Op][0], at: number, error?: Refusal}}[SendOp]} Send
 */

const PREFIX = 'send ';
const MAX_SENDS = 1000;

/**
 * Pending and failed sends, oldest first. Each is a record of its own, which every
 * tab sees and tries to send; its `client_id` makes that harmless. A tab sends one at
 * a time to each destination, so they keep their order.
 * @extends {Observable<Send[]>}
 */
export class Sends extends Observable {
  #table;
  #write;
  #isLive;
  /** @type {Map<string, {id: string, stop: AbortController}>} By destination. */
  #inFlight = new Map();
  /** @type {Refusal | undefined} */
  #ban;

  /**
   * @param {import('./table.js').Table} table
   * @param {(send: Send, signal: AbortSignal) => Promise<unknown>} write
   * @param {() => boolean} isLive
   */
  constructor(table, write, isLive) {
    super([]);
    this.#table = table;
    this.#write = write;
    this.#isLive = isLive;
    this.recordChanged(PREFIX);
  }

  /**
   * @template {SendOp} Op
   * @param {Op} op
   * @param {Operations[Op][0]} data
   * @returns {string} Its `client_id`.
   */
  add(op, data) {
    if (this.getSnapshot().length >= MAX_SENDS) throw new ImError({ code: 'invalid', message: `${MAX_SENDS} sends are already waiting` });
    const id = data.client_id ?? newClientId();
    this.#table.write(PREFIX + id, { id, op, data: JSON.parse(JSON.stringify({ ...data, client_id: id })), at: this.#nextTime(), error: this.#ban });
    return id;
  }

  /** @param {string} id Of a failed send, which goes to the back of the queue. */
  retry(id) {
    const send = this.#table.records.get(PREFIX + id);
    if (send?.error) this.#table.amend(PREFIX + id, { ...send, error: this.#ban, at: this.#nextTime() });
  }

  /** @param {string} id A pending send may have reached the server all the same. */
  discard(id) {
    if (this.#table.records.has(PREFIX + id)) this.#table.write(PREFIX + id, undefined);
  }

  /** @param {ImError | undefined} ban Fails what is pending, and what is added while it lasts, so that its end sends nothing. */
  setBan(ban) {
    this.#ban = ban && { code: ban.code, message: ban.message, banned: true };
    for (const send of this.getSnapshot()) if (ban && !send.error) this.#table.amend(PREFIX + send.id, { ...send, error: this.#ban });
  }

  /** @param {string} key */
  recordChanged(key) {
    if (!key.startsWith(PREFIX)) return;
    /** @type {Send[]} */
    const sends = [...this.#table.records].flatMap(([other, send]) => (other.startsWith(PREFIX) ? [send] : []));
    this.set(sends.sort((a, b) => a.at - b.at));
    this.flush();
  }

  flush() {
    const pending = this.#isLive() ? this.getSnapshot().filter(({ error }) => !error) : [];
    for (const { id, stop } of this.#inFlight.values()) {
      if (!pending.some((send) => send.id === id)) stop.abort();
    }
    for (const send of pending) {
      if (!this.#inFlight.has(destinationOf(send))) void this.#send(send);
    }
  }

  /** @param {Send} send */
  async #send(send) {
    const stop = new AbortController();
    this.#inFlight.set(destinationOf(send), { id: send.id, stop });
    for (let failures = 0; !stop.signal.aborted; failures++) {
      try {
        await this.#write(send, stop.signal);
        this.discard(send.id);
        break;
      } catch (error) {
        const { code = 'invalid', message, field, retryAfterMs } = /** @type {ImError} */ (error);
        if (stop.signal.aborted) break;
        if (isTransient(error)) await sleep(retryAfterMs ?? backoffMs(failures), stop.signal);
        else this.#table.amend(PREFIX + send.id, { ...send, error: { code, message, field } });
      }
    }
    this.#inFlight.delete(destinationOf(send));
    this.flush();
  }

  #nextTime() {
    return Math.max(Date.now(), (this.getSnapshot().at(-1)?.at ?? 0) + 1);
  }
}

/** @param {Send} send */
function destinationOf(send) {
  if (send.op === 'message.send') return String(send.data.conv);
  return send.op === 'post.create' ? send.data.feed : send.data.post;
}
