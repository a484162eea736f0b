import { Uploads } from '../ui/uploads.js';
import { Audience } from './audience.js';
import { coalesce } from './coalesce.js';

/** One feed, and the post being written for it. New posts wait behind a pill, so that the page does not move. */
export class Feed {
  /** @type {string[]} */
  ids = [];
  /** @type {string | undefined} The cursor of the next page. */
  more;
  newCount = 0;
  loaded = false;
  text = '';
  posting = false;
  audience = new Audience();
  #head = '';
  #s;

  /**
   * @param {import('./session.js').Session} s
   * @param {'home' | 'moments'} name
   */
  constructor(s, name) {
    this.#s = s;
    this.name = name;
    this.uploads = new Uploads(s);
    s.client.on('feed', ({ feed }) => feed === name && void this.countNew());
  }

  reload = coalesce(async () => {
    const page = await this.#s.load('feed.list', { feed: this.name, limit: 20 });
    if (!page) return;
    this.ids = this.#s.posts.keep(page.items);
    this.more = page.has_more ? page.next_cursor : undefined;
    this.#head = page.head;
    this.newCount = 0;
    this.loaded = true;
  });

  async loadMore() {
    const cursor = this.more;
    const page = await this.#s.load('feed.list', { feed: this.name, limit: 20, cursor });
    if (!page || cursor !== this.more) return;
    this.ids.push(...this.#s.posts.keep(page.items));
    this.more = page.has_more ? page.next_cursor : undefined;
  }

  countNew = coalesce(async () => {
    if (!this.loaded) return this.reload();
    const since = this.#head;
    const result = await this.#s.load('feed.count', { feed: this.name, since });
    if (result && since === this.#head) this.newCount = result.count;
  });

  get ready() {
    return !this.posting && this.uploads.inFlight === 0 && (this.text.trim() !== '' || this.uploads.files.length > 0);
  }

  async publish() {
    if (!this.ready) return;
    this.posting = true;
    const post = await this.#s.act('post.create', {
      feed: this.name,
      text: this.text.trim() || undefined,
      attachments: this.uploads.files.length > 0 ? this.uploads.files : undefined,
      visibility: this.audience.visibility,
    });
    this.posting = false;
    if (!post) return;
    this.text = '';
    this.uploads.files = [];
    this.audience = new Audience();
    await this.reload();
  }
}
