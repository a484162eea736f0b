import { noteDialog } from '../demo/ui/navigation.js';
import { Search } from '../sdk/src/ui/controls.js';
import { redraw } from '../sdk/src/ui/dom.js';
import { Host } from '../sdk/src/ui/host.js';
import { explain } from '../sdk/src/ui/trouble.js';
import { fetchOk, readJson, spread } from '../sdk/src/backend/request.js';
import { routes } from '../sdk/src/backend/routes.js';
import { hasCode } from '../sdk/src/error.js';
import { Query } from './query.js';

/** @typedef {import('../sdk/src/index.js').Status} Status */
/** @typedef {{at: number, status: Status, rate: number}} Sample */
/** @typedef {keyof import('../sdk/src/index.js').AdminOperations | keyof import('../sdk/src/index.js').Downloads} Op */

export const HISTORY_MS = 60_000;
const POLL_MS = 1000;
const PATIENCE_MS = 15_000;
/** The lists that change by themselves. The server records other reads as actions, so those are never polled. */
const POLLED = ['admin.notice.list', 'admin.job.list', 'admin.webhook.list', 'admin.parked.list'];
const SERVER = new URL('.', location.href).href.slice(0, -1);
const KEY_STORAGE = `imserver key ${SERVER}`;
const WRONG_KEY = 'The server does not know that key. It may have been revoked.';
const NO_ANSWER = 'The server did not answer, so this may or may not have been done. Check before you try again.';
/** With this signal, what is begun in a dialog goes on after the dialog has closed. */
const NEVER = new AbortController().signal;

/** The console's state: the key, what it may do, and what has been read with it. */
export class Console extends Host {
  onOpen = noteDialog;
  /** @type {{name: string, role?: string, ops: string[], ban_only?: boolean} | undefined} */
  me;
  /** @type {Sample[]} */
  samples = [];
  /** Why the last poll failed. */
  trouble = '';
  /** How many actions await their answers. */
  pending = 0;
  #key = '';
  /** @type {Map<string, Query>} */
  #queries = new Map();
  /** @type {Map<string, any>} */
  #kept = new Map();

  constructor() {
    super();
    void this.#poll();
  }

  /** @param {string | null} [key] By default, the one that this tab had before a reload. */
  async signIn(key = sessionStorage.getItem(KEY_STORAGE)) {
    if (!key) return;
    this.signOut();
    // A header cannot hold what is not Latin-1, and no key does.
    if (/[^ -\xff]/.test(key)) return this.tell(WRONG_KEY);
    this.#setKey(key);
    this.tell('');
    const me = await this.attempt(() => this.call('admin.me'), NEVER);
    if (key === this.#key) this.me = me;
  }

  signOut() {
    this.#setKey('');
    this.close();
    this.me = undefined;
    this.samples = [];
    this.trouble = '';
    this.#queries.clear();
    this.#kept.clear();
  }

  /** @param {Op} op */
  can(op) {
    return Boolean(this.me?.ops.includes(op));
  }

  /**
   * A screen's own state, which lasts until the console is locked.
   * @template T
   * @param {string} name
   * @param {() => T} make
   * @returns {T}
   */
  keep(name, make) {
    if (!this.#kept.has(name)) this.#kept.set(name, make());
    return this.#kept.get(name);
  }

  /** @param {string} name */
  search(name) {
    return this.keep(`search ${name}`, () => new Search());
  }

  /**
   * @param {Op} op
   * @param {Record<string, unknown>} [fields]
   */
  query(op, fields) {
    const key = `${op} ${JSON.stringify(fields)}`;
    const query = this.#queries.get(key) ?? new Query((cursor) => this.call(op, { ...fields, cursor }), () => this.#queries.delete(key));
    this.#queries.set(key, query);
    return query;
  }

  refresh() {
    for (const query of this.#queries.values()) query.refresh();
  }

  /**
   * Makes a change, and says how it ended even if its dialog has closed by then.
   * @param {Op} op
   * @param {Record<string, unknown>} fields
   * @param {string | ((result: any) => string)} success
   * @param {{file?: File, refused?: (error: any) => boolean}} [options] `refused` says whether it has shown the error itself.
   * @returns {Promise<any>} Undefined if it failed.
   */
  async act(op, fields, success, { file, refused } = {}) {
    const work = () =>
      this.call(op, fields, file).catch((error) => {
        if (!refused?.(error)) throw hasCode(error, 'unavailable') && !fields.dry_run ? new Error(NO_ANSWER) : error;
      });
    this.tell('');
    this.pending++;
    const result = await this.attempt(work, NEVER);
    this.pending--;
    if (result) this.tell(typeof success === 'string' ? success : success(result));
    if (!fields.dry_run) this.refresh();
    return result;
  }

  /**
   * @param {Op} op
   * @param {Record<string, unknown>} [fields]
   * @param {File} [file] A CSV, which may take as long as it needs.
   */
  async call(op, fields = {}, file) {
    const { url, json } = spread(SERVER, routes[op], fields);
    const signal = file ? undefined : AbortSignal.timeout(PATIENCE_MS);
    return readJson(await this.#fetch(url, { method: routes[op].method, body: file ?? json, signal }, file ? 'text/csv' : 'application/json'));
  }

  /** @param {string} path From the server's root. */
  async bytes(path) {
    return (await this.#fetch(new URL(SERVER + path), {})).blob();
  }

  /**
   * @param {string} path
   * @param {string} name
   */
  async download(path, name) {
    const bytes = await this.attempt(() => this.bytes(path), NEVER);
    if (!bytes) return;
    // The type keeps a user's file from ever opening as a page of this origin.
    const href = URL.createObjectURL(new Blob([bytes], { type: 'application/octet-stream' }));
    Object.assign(document.createElement('a'), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), PATIENCE_MS);
  }

  /**
   * @param {URL} url
   * @param {RequestInit} init
   * @param {string} [type]
   */
  async #fetch(url, init, type) {
    const key = this.#key;
    try {
      return await fetchOk(url, { ...init, headers: { Authorization: `Bearer ${key}`, ...(type && { 'Content-Type': type }) } });
    } catch (error) {
      if (!hasCode(error, 'unauthorized')) throw error;
      if (key && key === this.#key) {
        this.signOut();
        this.tell(WRONG_KEY);
      }
      throw new Error(WRONG_KEY, { cause: error });
    }
  }

  /** @param {string} key */
  #setKey(key) {
    this.#key = key;
    sessionStorage.setItem(KEY_STORAGE, key);
  }

  async #poll() {
    for (; ; await new Promise((resolve) => setTimeout(resolve, POLL_MS))) {
      if (document.hidden) continue;
      for (const [key, query] of this.#queries) if (POLLED.includes(key.split(' ')[0])) query.poll();
      if (!this.can('admin.status')) continue;
      const { me } = this;
      const answer = await this.call('admin.status').catch(explain);
      if (me !== this.me) continue;
      this.trouble = typeof answer === 'string' ? answer : '';
      if (!this.trouble) this.#record(answer);
      redraw();
    }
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
