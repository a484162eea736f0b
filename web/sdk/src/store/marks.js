import { isTransient } from '../error.js';
import { sleep } from '../timing.js';

/** @typedef {'conversation.read' | 'conversation.delivered'} MarkOp */
/** @typedef {{op: MarkOp, conv: string, seq: number, sent: boolean}} Mark */

// Each unread chat has a delivered mark to send when the store opens. This leaves most of the rate limit to the user's own writes.
const DELIVERED_PAUSE_MS = 50;

/** Sends each read or delivered mark once, and after a reconnection if it must wait. */
export class Marks {
  #write;
  #isLive;
  /** @type {Record<MarkOp, Map<string, Mark>>} By conversation, in the order that they were raised. */
  #highest = { 'conversation.read': new Map(), 'conversation.delivered': new Map() };
  #delivering = false;

  /**
   * @param {(op: MarkOp, data: {conv: string, seq: number}) => Promise<unknown>} write
   * @param {() => boolean} isLive
   */
  constructor(write, isLive) {
    this.#write = write;
    this.#isLive = isLive;
  }

  /**
   * @param {MarkOp} op
   * @param {string} conv
   * @param {number} seq
   */
  raise(op, conv, seq) {
    const marks = this.#highest[op];
    if (seq <= (marks.get(conv)?.seq ?? 0)) return;
    marks.delete(conv);
    marks.set(conv, { op, conv, seq, sent: false });
    this.flush();
  }

  flush() {
    if (!this.#isLive()) return;
    for (const mark of this.#highest['conversation.read'].values()) if (!mark.sent) this.#send(mark);
    if (!this.#delivering) void this.#sendDelivered();
  }

  clear() {
    for (const marks of Object.values(this.#highest)) marks.clear();
  }

  /** The latest goes first, so that a new message's does not wait behind a backlog. */
  async #sendDelivered() {
    this.#delivering = true;
    while (this.#isLive()) {
      const mark = [...this.#highest['conversation.delivered'].values()].findLast(({ sent }) => !sent);
      if (!mark) break;
      this.#send(mark);
      await sleep(DELIVERED_PAUSE_MS);
    }
    this.#delivering = false;
  }

  /** @param {Mark} mark */
  #send(mark) {
    mark.sent = true;
    this.#write(mark.op, { conv: mark.conv, seq: mark.seq }).catch((error) => (mark.sent = !isTransient(error)));
  }
}
