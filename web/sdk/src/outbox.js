import { ImError, hasCode, refusesToken } from './error.js';
import { encodeRequest } from './frame.js';
import { backoffMs, sleep } from './timing.js';

/** @import {QueuedDraft} from './shapes.js' */
/** @import {Message} from './types.js' */
/** @typedef {{draft: QueuedDraft, resolve?: (message: Message) => void, reject?: (error: Error) => void}} Entry */

const MAX_DRAFTS = 1000;

/**
 * Messages that the server has not yet acknowledged. A draft is saved before it
 * is first sent and keeps its `client_id`, so a resend makes nothing new. Each
 * conversation has one in flight: with more, one that is told to try again
 * would be overtaken.
 */
export class Outbox {
  #link;
  #saved;
  #events;
  /** @type {Entry[]} */
  #entries;
  /** @type {Set<string>} Conversations that are being sent to. */
  #draining = new Set();

  /**
   * @param {import('./link.js').Link} link
   * @param {import('./saved.js').Saved<QueuedDraft[]>} saved
   * @param {import('./emitter.js').Emitter} events
   */
  constructor(link, saved, events) {
    this.#link = link;
    this.#saved = saved;
    this.#events = events;
    this.#entries = (saved.read() ?? []).map((draft) => ({ draft }));
    events.on('state', () => this.#flush());
  }

  get drafts() {
    return this.#entries.map((entry) => entry.draft);
  }

  /**
   * @param {QueuedDraft} given
   * @returns {Promise<Message>}
   */
  add(given) {
    return new Promise((resolve, reject) => {
      if (this.#entries.length >= MAX_DRAFTS) {
        throw new ImError({ code: 'invalid', message: `the outbox already holds ${MAX_DRAFTS} messages` });
      }
      // A copy, so that the caller cannot change what a resend says.
      const draft = JSON.parse(encodeRequest(0, 'message.send', given)).data;
      // Read again before each write: another tab may share the storage.
      this.#saved.write([...(this.#saved.read() ?? []), draft]);
      this.#entries.push({ draft, resolve, reject });
      this.#flush();
    });
  }

  /** @param {ImError} cause What each draft fails with. */
  clear(cause) {
    for (const entry of [...this.#entries]) this.#settle(entry, cause);
    // Another tab may have left some.
    if (this.#saved.read()?.length) this.#saved.write([]);
  }

  #flush() {
    for (const { draft } of this.#entries) {
      if (!this.#draining.has(draft.conv)) void this.#drain(draft.conv);
    }
  }

  /** @param {string} conv */
  async #drain(conv) {
    this.#draining.add(conv);
    for (let failures = 0; this.#link.state === 'syncing' || this.#link.state === 'live'; ) {
      const entry = this.#entries.find(({ draft }) => draft.conv === conv);
      if (!entry) break;
      const socket = await this.#link.socket().catch(() => undefined);
      if (!socket) continue;
      const outcome = await socket.request('message.send', entry.draft).catch((error) => error);
      if (hasCode(outcome, 'unavailable', 'rate_limited') || refusesToken(outcome)) {
        await sleep(outcome.retryAfterMs ?? backoffMs(failures++), socket.ended);
      } else {
        failures = 0;
        this.#settle(entry, outcome);
      }
    }
    this.#draining.delete(conv);
  }

  /**
   * @param {Entry} entry
   * @param {Message | Error} outcome
   */
  #settle(entry, outcome) {
    const { draft } = entry;
    if (!this.#entries.includes(entry)) return;
    this.#entries.splice(this.#entries.indexOf(entry), 1);
    try {
      this.#saved.write((this.#saved.read() ?? []).filter((d) => d.client_id !== draft.client_id || d.conv !== draft.conv));
    } catch (error) {
      this.#events.emit('error', error);
    }
    if (outcome instanceof Error) {
      this.#events.emit('failed', { draft, error: outcome });
      entry.reject?.(outcome);
    } else {
      this.#events.emit('sent', outcome);
      entry.resolve?.(outcome);
    }
  }
}
