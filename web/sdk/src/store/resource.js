import { isTransient } from '../error.js';
import { Observable } from './observable.js';
import { sift } from './sift.js';

/** @import {Rule} from './sift.js' */
/** @typedef {{loaded: boolean, error?: import('../error.js').ImError}} Status */

/**
 * What a resource needs of its store.
 * @typedef {object} Context
 * @property {(op: string, data: object) => Promise<any>} read
 * @property {() => boolean} isLive
 * @property {(resource: Resource<any>, before: object) => void} changed
 */

/**
 * A copy of something on the server.
 *
 * 1. Its reads run one at a time, so an older answer never replaces a newer one.
 * 2. Whatever may have changed it marks it stale, even during a read.
 * 3. While it is stale, observed and connected, it is read again.
 * 4. What is purged during a read is also purged from its answer, which may be the older.
 * @template T
 * @extends {Observable<T & Status>}
 */
export class Resource extends Observable {
  #blank;
  #stale = true;
  #queued = false;
  #reads = Promise.resolve();
  /** @type {Rule[] | undefined} */
  #purgedDuringRead;

  /**
   * @param {Context} context
   * @param {string} op
   * @param {Record<string, any>} data
   * @param {T} blank
   */
  constructor(context, op, data, blank) {
    super({ ...blank, loaded: false });
    this.context = context;
    this.op = op;
    this.data = data;
    this.#blank = blank;
  }

  /** Reads all of it again. */
  async load() {}

  /** @returns {object | undefined} What to show at the next start, until the server answers. */
  toSaved() {
    return this.getSnapshot();
  }

  invalidate() {
    this.#stale = true;
    if (this.observed) void this.refresh();
  }

  /** Reads it if it is stale, and resolves when the reads so far have ended. */
  refresh() {
    if (!this.#stale || this.#queued || !this.context.isLive()) return this.#reads;
    this.#queued = true;
    return this.enqueue(() => {
      this.#queued = false;
      this.#stale = false;
      return this.load();
    });
  }

  /** Drops the copy, which the user may no longer be allowed to see. */
  clear() {
    this.#change({ ...this.#blank, loaded: false });
    this.invalidate();
  }

  /** @param {Rule} rule */
  purge(rule) {
    this.#purgedDuringRead?.push(rule);
    const after = this.sifted(this.getSnapshot(), rule);
    if (after !== this.getSnapshot()) this.#change(after);
  }

  /**
   * A kind of resource that has totals corrects them here.
   * @param {T & Status} snapshot
   * @param {Rule} rule
   */
  sifted(snapshot, rule) {
    return sift(snapshot, rule);
  }

  /** @param {Partial<T>} fields */
  update(fields) {
    const before = this.getSnapshot();
    /** @type {T & Status} */
    let after = { ...before, ...fields, loaded: true, error: undefined };
    for (const rule of this.#purgedDuringRead ?? []) after = this.sifted(after, rule);
    if (!isSame(before, after)) this.#change(after);
  }

  /**
   * Runs a read after those before it. Its failure goes into the snapshot.
   * @param {() => Promise<void>} read
   */
  enqueue(read) {
    this.#reads = this.#reads.then(async () => {
      this.#purgedDuringRead = [];
      try {
        await read();
      } catch (error) {
        if (isTransient(error)) this.#stale = true;
        this.#change(isTransient(error) ? { ...this.getSnapshot(), error } : { ...this.#blank, loaded: true, error });
      }
      this.#purgedDuringRead = undefined;
    });
    return this.#reads;
  }

  /** @param {any} snapshot */
  #change(snapshot) {
    const before = this.getSnapshot();
    this.set(snapshot);
    this.context.changed(this, before);
  }
}

/**
 * Whether two snapshots say the same. It does not look inside the items that they share, which after an event is nearly all.
 * @param {Record<string, any>} a
 * @param {Record<string, any>} b
 */
function isSame(a, b) {
  const isEqual = (/** @type {unknown} */ x, /** @type {unknown} */ y) => x === y || JSON.stringify(x) === JSON.stringify(y);
  return Object.keys({ ...a, ...b }).every((field) => {
    const [x, y] = [a[field], b[field]];
    return Array.isArray(x) && Array.isArray(y) ? x.length === y.length && x.every((item, i) => isEqual(item, y[i])) : isEqual(x, y);
  });
}
