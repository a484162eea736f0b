import { request } from '../model/server.js';
import { redraw } from '../ui/dom.js';
import { Toast } from '../ui/toast.js';

/** @typedef {{backlog: number, oldest_age_ms: number, parked: number}} Lane */
/** @typedef {{id: string, address: string, shards: number[], connections: number, messages_total: number}} ServerNode */
/** @typedef {{version: string, nodes: ServerNode[], shards: number, connections: number, messages_total: number, lanes: Record<string, Lane>}} Status */
/** @typedef {{id: string, state: string, total: number, delivered: number, title?: string, text?: string, created_at?: string, send_at?: string}} Broadcast */
/** @typedef {{at: number, status: Status, rate: number}} Sample */

export const HISTORY_MS = 60_000;
const POLL_MS = 1000;
const KEY_STORAGE = 'imserver-demo admin key';

export function blankBroadcast() {
  return {
    title: '',
    text: '',
    mode: 'all',
    tags: new Set(/** @type {string[]} */ ([])),
    exceptTags: new Set(/** @type {string[]} */ ([])),
    users: '',
    sendAt: '',
    expiresAt: '',
    // The same for every try at one broadcast, so that a double click sends one.
    clientId: crypto.getRandomValues(new Uint32Array(3)).join('-'),
  };
}

/** The operator page's state, polled from the admin API. The charts also record while another page is open. */
export class Operator {
  key = sessionStorage.getItem(KEY_STORAGE) ?? '';
  typedKey = '';
  toast = new Toast();
  /** @type {(() => import('../ui/dom.js').Child) | undefined} */
  dialog;
  /** @type {Sample[]} */
  samples = [];
  /** @type {{tag: string, size: number}[]} */
  tags = [];
  /** @type {Broadcast[]} */
  broadcasts = [];
  /** Why the last poll failed. */
  trouble = '';
  draft = blankBroadcast();
  tagDraft = { tag: '', users: '' };
  #watching = false;
  #polling = false;

  /** @param {string} key */
  async signIn(key) {
    if (!(await this.toast.attempt(request('v1/admin/status', { headers: { Authorization: `Bearer ${key}` } })))) return;
    this.#setKey(key);
    void this.#poll();
  }

  signOut() {
    this.#setKey('');
    this.samples = [];
  }

  /** @param {string} key */
  #setKey(key) {
    this.key = key;
    this.typedKey = '';
    sessionStorage.setItem(KEY_STORAGE, key);
  }

  /** @param {boolean} watching */
  setWatching(watching) {
    this.#watching = watching;
    void this.#poll();
  }

  /**
   * Calls the admin API for the user, and tells them if it fails.
   * @param {string} method
   * @param {string} path
   * @param {object} [body] JSON, or a file to send as CSV.
   */
  act(method, path, body) {
    return this.toast.attempt(this.#admin(method, path, body));
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {object} [body]
   */
  #admin(method, path, body) {
    const isFile = body instanceof File;
    const headers = { Authorization: `Bearer ${this.key}`, 'Content-Type': isFile ? 'text/csv' : 'application/json' };
    return request(`v1/admin/${path}`, { method, headers, body: isFile ? body : JSON.stringify(body) });
  }

  async #poll() {
    if (this.#polling) return;
    this.#polling = true;
    while (this.key) {
      this.trouble = await this.#fetchAll().then(
        () => '',
        (error) => {
          if (error.code === 'unauthorized') this.signOut();
          return error.message;
        },
      );
      if (this.#watching) redraw();
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
    this.#polling = false;
  }

  async #fetchAll() {
    this.#record(await this.#admin('GET', 'status'));
    if (!this.#watching) return;
    const [tags, broadcasts] = await Promise.all([this.#admin('GET', 'tags?limit=100'), this.#admin('GET', 'notices?limit=10')]);
    this.tags = tags.items;
    this.broadcasts = broadcasts.items;
  }

  /** @param {Status} status */
  #record(status) {
    const at = performance.now();
    const last = this.samples.at(-1);
    // The counter starts again when a node restarts.
    const sent = last ? Math.max(status.messages_total - last.status.messages_total, 0) : 0;
    const rate = last ? (sent * 1000) / (at - last.at) : 0;
    this.samples = [...this.samples.filter((sample) => at - sample.at < HISTORY_MS), { at, status, rate }];
  }
}
