import { isTransient } from '../../error.js';

/** @import {Store} from '../../index.js' */

const PAUSE_MS = 1500;

/**
 * The name of a chat's draft in the store.
 * @param {string} conv
 * @param {number} [thread]
 */
export function draftName(conv, thread) {
  return `chat ${thread ?? ''} ${conv}`;
}

/**
 * Keeps the text of each chat's draft in step with the user's other devices. A draft's `shared` is the text that the
 * server had when they last agreed. A draft that differs from it has been changed here, and goes to the server once the
 * typing pauses. Any other follows the server. Neither happens while a message is on its way, since that clears the server's.
 */
export class SharedDrafts {
  #store;
  #timer = 0;
  /** @type {Set<string>} The conversations that have a request under way. */
  #busy = new Set();
  /** @type {Map<string, string>} By conversation, the text that the server last refused. */
  #refused = new Map();
  #subscriptions;

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    this.#subscriptions = [store.conversations, store.sends, store.state].map((source) => source.subscribe(() => this.#compare(false)));
    this.#compare(false);
  }

  stop() {
    clearTimeout(this.#timer);
    for (const unsubscribe of this.#subscriptions) unsubscribe();
  }

  /** Call it when a draft has changed. */
  changed() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#timer = 0;
      this.#compare(true);
    }, PAUSE_MS);
  }

  /** @param {boolean} hasPaused */
  #compare(hasPaused) {
    const { items, archived } = this.#store.conversations.getSnapshot();
    for (const { conv, draft = '' } of [...items, ...archived]) {
      const { text, shared } = this.#local(conv);
      if (this.#isSending(conv)) {
        if (text && shared) this.#change(conv, { shared: '' });
      } else if (this.#store.client.state !== 'live' || this.#busy.has(conv)) {
        continue;
      } else if (text === shared) {
        if (draft !== text) void this.#run(conv, () => this.#fetch(conv));
      } else if (text !== this.#refused.get(conv)) {
        if (hasPaused) void this.#run(conv, () => this.#share(conv, text));
        else if (!this.#timer) this.changed();
      }
    }
  }

  /**
   * @param {string} conv
   * @param {() => Promise<void>} request If it fails, the draft is still on this device.
   */
  async #run(conv, request) {
    this.#busy.add(conv);
    await request().catch(() => {});
    this.#busy.delete(conv);
    const { text, shared } = this.#local(conv);
    if (text !== shared && !this.#timer) this.changed();
  }

  /**
   * @param {string} conv
   * @param {string} text
   */
  async #share(conv, text) {
    try {
      await this.#store.call('conversation.update', { conv, draft: text || null });
      this.#change(conv, { shared: text });
    } catch (error) {
      if (!isTransient(error)) this.#refused.set(conv, text);
    }
  }

  /** @param {string} conv Its copy in the list may be older than this device's last change, so it is read again. */
  async #fetch(conv) {
    const before = this.#local(conv).text;
    const { draft = '' } = await this.#store.call('conversation.get', { conv });
    if (draft !== before && this.#local(conv).text === before && !this.#isSending(conv)) this.#change(conv, { text: draft, shared: draft });
  }

  /** @param {string} conv */
  #isSending(conv) {
    return this.#store.sends.getSnapshot().some(({ op, data, error }) => op === 'message.send' && data.conv === conv && !error);
  }

  /**
   * @param {string} conv
   * @returns {{text: string, shared: string}}
   */
  #local(conv) {
    return { text: '', shared: '', ...this.#store.draft(draftName(conv)).getSnapshot() };
  }

  /**
   * @param {string} conv
   * @param {{text?: string, shared: string}} fields
   */
  #change(conv, fields) {
    this.#store.setDraft(draftName(conv), { ...this.#local(conv), ...fields });
  }
}
