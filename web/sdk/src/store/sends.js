import { ImError, isTransient } from '../error.js';
import { newClientId } from '../operations.js';
import { backoffMs, sleep } from '../timing.js';
import { Observable } from './observable.js';

/** @import {Operations} from '../types.js' */
/** @typedef {{code: string, message: string, field?: string, banned?: boolean}} Refusal */
/** @typedef {'message.send' | 'post.create' | 'comment.add'} SendOp */

/**
 * Something that the server has not stored yet. With `error`, it was refused.
 * @typedef {{[Op in SendOp]: {id: string, op: Op, data: Operations[Op][0], at: number, error?: Refusal, findMentions?: boolean}}[SendOp]} Send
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
  #findMentions;
  #isLive;
  /** @type {Map<string, {id: string, stop: AbortController}>} By destination. */
  #inFlight = new Map();
  /** @type {Refusal | undefined} */
  #ban;

  /**
   * @param {import('./table.js').Table} table
   * @param {(send: Send, signal: AbortSignal) => Promise<unknown>} write
   * @param {(message: Operations['message.send'][0], signal: AbortSignal) => Promise<string[]>} findMentions
   * @param {() => boolean} isLive
   */
  constructor(table, write, findMentions, isLive) {
    super([]);
    this.#table = table;
    this.#write = write;
    this.#findMentions = findMentions;
    this.#isLive = isLive;
    this.recordChanged(PREFIX);
  }

  /**
   * @template {SendOp} Op
   * @param {Op} op
   * @param {Operations[Op][0]} data
   * @param {{findMentions?: boolean}} [options] With `findMentions`, a message's `mentions` are found in its text once the server can say who the members are.
   * @returns {string} Its `client_id`.
   */
  add(op, data, { findMentions } = {}) {
    if (this.getSnapshot().length >= MAX_SENDS) throw new ImError({ code: 'invalid', message: `${MAX_SENDS} sends are already waiting` });
    const id = data.client_id ?? newClientId();
    this.#table.write(PREFIX + id, { id, op, data: JSON.parse(JSON.stringify({ ...data, client_id: id })), at: this.#nextTime(), error: this.#ban, findMentions });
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
        if (send.op === 'message.send' && send.findMentions && send.data.text?.includes('@')) send = await this.#withMentions(send, stop.signal);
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

  /**
   * They are saved before the first attempt, since a resend must be the same message.
   * @param {Send & {op: 'message.send'}} send
   * @param {AbortSignal} signal
   */
  async #withMentions(send, signal) {
    const mentions = await this.#findMentions(send.data, signal);
    const complete = { ...send, findMentions: false, data: { ...send.data, mentions: mentions.length > 0 ? mentions : undefined } };
    if (!signal.aborted) this.#table.amend(PREFIX + send.id, complete);
    return complete;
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
