import { Resource } from './resource.js';

/** @import {Context} from './resource.js' */

/**
 * The answer to one read.
 * @template T
 * @extends {Resource<{value: T | undefined}>}
 */
export class Item extends Resource {
  /**
   * @param {Context} context
   * @param {string} op
   * @param {object} data
   */
  constructor(context, op, data) {
    super(context, op, data, { value: undefined });
  }

  async load() {
    this.update({ value: await this.context.read(this.op, this.data) });
  }
}

/**
 * As many pages of a list as have been asked for. `unread` and `total` are there if the list has them.
 * @template T
 * @extends {Resource<{items: T[], hasMore: boolean, unread?: number, total?: number}>}
 */
export class List extends Resource {
  #pages = 1;
  /** @type {string | undefined} */
  #cursor;

  /**
   * @param {Context} context
   * @param {string} op
   * @param {object} data
   */
  constructor(context, op, data) {
    super(context, op, data, { items: [], hasMore: false });
  }

  load() {
    return this.#read([], undefined, this.#pages);
  }

  /**
   * @param {ReturnType<List<T>['getSnapshot']>} snapshot
   * @param {import('./sift.js').Rule} rule
   */
  sifted(snapshot, rule) {
    // What is recalled keeps its place in a history, but is no longer pinned or found.
    const after = super.sifted(snapshot, ['pin.list', 'search'].includes(this.op) ? (thing) => (rule(thing)?.recalled ? undefined : rule(thing)) : rule);
    if (after === snapshot || !after.unread) return after;
    const unreadIn = (/** @type {any[]} */ items) => items.filter(({ read }) => read === false).length;
    return { ...after, unread: after.unread - unreadIn(snapshot.items) + unreadIn(after.items) };
  }

  loadMore() {
    return this.enqueue(async () => {
      const { items, hasMore } = this.getSnapshot();
      if (!hasMore) return;
      // A saved copy has no cursor.
      await (this.#cursor ? this.#read(items, this.#cursor, 1) : this.#read([], undefined, this.#pages + 1));
      this.#pages++;
    });
  }

  /**
   * @param {T[]} items
   * @param {string | undefined} cursor
   * @param {number} pages
   */
  async #read(items, cursor, pages) {
    let page;
    do {
      page = await this.context.read(this.op, { ...this.data, cursor });
      items = [...items, ...page.items];
      cursor = page.next_cursor;
      if (page.items.length > 0) pages--;
    } while (page.has_more && pages > 0);
    this.#cursor = cursor;
    this.update({ items, hasMore: page.has_more, unread: page.unread, total: page.total });
  }
}
