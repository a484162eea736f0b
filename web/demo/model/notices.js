import { coalesce } from './coalesce.js';

const PAGE = 30;
const MAX_ACTIVITY = 20;

/** The notice centre: broadcasts, and the likes and comments seen since the page opened. */
export class Notices {
  /** @type {import('../../sdk/src/index.js').Notice[]} */
  items = [];
  /** @type {import('../../sdk/src/index.js').Events['post.activity'][]} */
  activity = [];
  unread = 0;
  hasMore = false;
  #wanted = PAGE;
  #s;

  /** @param {import('./session.js').Session} s */
  constructor(s) {
    this.#s = s;
    s.client.on('event', ({ type }) => type.startsWith('notice.') && void this.reload());
    s.client.on('post.activity', (activity) => (this.activity = [activity, ...this.activity].slice(0, MAX_ACTIVITY)));
  }

  reload = coalesce(async () => {
    const items = [];
    /** @type {import('../../sdk/src/index.js').Operations['notice.list'][1] | undefined} */
    let page;
    do {
      page = await this.#s.load('notice.list', { limit: PAGE, cursor: page?.next_cursor });
      if (!page) return;
      items.push(...page.items);
    } while (page.has_more && items.length < this.#wanted);
    Object.assign(this, { items, unread: page.unread, hasMore: page.has_more });
  });

  loadMore() {
    this.#wanted = this.items.length + PAGE;
    return this.reload();
  }

  /** @param {{id: string} | {up_to: string}} which */
  async read(which) {
    if (await this.#s.act('notice.read', which)) await this.reload();
  }
}
