/** @typedef {{items: any[], hasMore: boolean, users: Record<string, {name: string, avatar: string}>, value?: any} & import('../sdk/src/ui/list.js').Status} Snapshot */

/** A list or a single thing of the admin API, in the shape of the store's lists. It lasts while it is on show. */
export class Query {
  #read;
  #forget;
  #pages = 0;
  /** Reads run one after another, so that an old answer never replaces a newer one. */
  #queue = Promise.resolve();
  #waiting = 0;
  #listener = () => {};
  /** @type {Snapshot} */
  #snapshot = { items: [], users: {}, hasMore: false, loaded: false };

  /**
   * @param {(cursor?: string) => Promise<any>} read
   * @param {() => void} forget
   */
  constructor(read, forget) {
    this.#read = read;
    this.#forget = forget;
  }

  getSnapshot = () => this.#snapshot;

  /** @param {() => void} listener */
  subscribe = (listener) => {
    this.#listener = listener;
    this.refresh();
    return this.#forget;
  };

  loadMore() {
    const pages = this.#pages;
    this.#enqueue(async () => {
      if (pages !== this.#pages || !this.#snapshot.hasMore) return;
      this.#snapshot = await this.#extended(this.#snapshot);
      this.#pages++;
    });
  }

  /** Reads again all that is on show. */
  refresh() {
    this.#enqueue(async () => {
      let fresh = await this.#extended();
      for (let read = 1; fresh.hasMore && read < this.#pages; read++) fresh = await this.#extended(fresh);
      this.#snapshot = fresh;
      this.#pages ||= 1;
    });
  }

  /** Keeps a short list up to date, and leaves alone one that has been scrolled past its first page. */
  poll() {
    if (this.#waiting === 0 && this.#pages <= 1) this.refresh();
  }

  /**
   * @param {Snapshot} [before]
   * @returns {Promise<Snapshot>}
   */
  async #extended(before) {
    const value = await this.#read(before?.value.next_cursor);
    const items = [...(before?.items ?? []), ...(value.items ?? [])];
    return { value, items, users: { ...before?.users, ...value.users }, hasMore: Boolean(value.has_more), loaded: true };
  }

  /** @param {() => Promise<void>} work */
  #enqueue(work) {
    this.#waiting++;
    this.#queue = this.#queue
      .then(work)
      .catch((error) => {
        // What has been deleted must not stay on show.
        this.#snapshot = { ...this.#snapshot, ...(error.code === 'not_found' && { value: undefined, items: [], hasMore: false }), error };
      })
      .then(() => {
        this.#waiting--;
        this.#listener();
      });
  }
}
