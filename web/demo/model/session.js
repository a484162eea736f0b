import { Client, ImError } from '../../sdk/src/index.js';
import { redraw } from '../ui/dom.js';
import { Toast } from '../ui/toast.js';
import { Chats } from './chats.js';
import { Feed } from './feed.js';
import { Notices } from './notices.js';
import { People } from './people.js';
import { Posts } from './posts.js';
import { fetchToken, serverUrl } from './server.js';

/** @import {Attachment, Operations} from '../../sdk/src/index.js' */

/** One signed-in user: their client, what it has fetched, and what they are looking at. */
export class Session {
  /** @type {'chats' | 'moments' | 'home' | 'people' | 'notices'} */
  tab = 'chats';
  /** @type {(() => import('../ui/dom.js').Child) | undefined} */
  dialog;
  toast = new Toast();
  #needsListing = true;
  /** @type {number | undefined} Events received since the user went offline. */
  #missed;

  /** @param {string} user */
  constructor(user) {
    this.user = user;
    this.client = new Client({ url: serverUrl, user, token: () => fetchToken(user), storage: localStorage, cursor: 'now' });
    this.people = new People(this);
    this.chats = new Chats(this);
    this.posts = new Posts(this);
    this.feeds = { moments: new Feed(this, 'moments'), home: new Feed(this, 'home') };
    this.notices = new Notices(this);

    this.client.on('event', () => {
      if (this.#missed !== undefined) this.#missed++;
      redraw();
    });
    this.client.on('state', (state) => {
      if (state === 'live') this.#caughtUp();
      redraw();
    });
    this.client.on('reset', () => {
      this.chats.forget();
      this.#needsListing = true;
    });
    this.client.on('error', (error) => this.toast.show(error.message));
    this.setOnline(true);
  }

  get offline() {
    return this.client.state === 'closed';
  }

  /** @param {boolean} online */
  setOnline(online) {
    // What stops a connection also arrives as an `error` event.
    if (online) return void this.client.connect().catch(() => {});
    this.#missed = 0;
    this.client.close();
  }

  /**
   * Runs an operation that the user asked for, and tells them if it fails.
   * @template {keyof Operations} Op
   * @param {Op} op
   * @param {Operations[Op][0]} [data]
   */
  act(op, data) {
    return this.#ifOnline(async () => this.people.learn(await this.client.call(op, data)));
  }

  /**
   * Runs an operation in the background, where being offline is no news.
   * @template {keyof Operations} Op
   * @param {Op} op
   * @param {Operations[Op][0]} [data]
   */
  load(op, data) {
    return this.#quietly(this.client.call(op, data).then((result) => this.people.learn(result)));
  }

  /**
   * Fetches every page of a list in the background.
   * @template {Extract<keyof Operations, `${string}.list`>} Op
   * @param {Op} op
   * @param {Operations[Op][0]} [data]
   * @returns {Promise<Operations[Op][1]['items'] | undefined>}
   */
  loadAll(op, data) {
    const collect = async () => {
      /** @type {any[]} */
      const items = [];
      for await (const page of this.client.pages(op, data)) items.push(...this.people.learn(page).items);
      return items;
    };
    return this.#quietly(collect());
  }

  /**
   * @param {File} file
   * @returns {Promise<Attachment | undefined>}
   */
  upload(file) {
    return this.#ifOnline(async () => {
      const stored = await this.client.upload(file);
      const picture = await createImageBitmap(file).catch(() => undefined);
      return picture ? { ...stored, width: picture.width, height: picture.height } : stored;
    });
  }

  /**
   * @template T
   * @param {() => Promise<T>} work
   */
  #ifOnline(work) {
    return this.toast.attempt(this.offline ? Promise.reject(new Error('You are offline. Only messages can wait.')) : work());
  }

  /**
   * @template T
   * @param {Promise<T>} work
   */
  #quietly(work) {
    const expected = ['unavailable', 'not_found', 'forbidden'];
    return this.toast.attempt(
      work.catch((error) => {
        if (error instanceof ImError && expected.includes(error.code)) return undefined;
        throw error;
      }),
    );
  }

  #caughtUp() {
    if (this.#missed) this.toast.show(`Caught up: ${this.#missed} missed ${this.#missed === 1 ? 'event' : 'events'}`);
    this.#missed = undefined;
    void this.chats.reload();
    void this.people.reload();
    void this.notices.reload();
    for (const feed of Object.values(this.feeds)) void (this.#needsListing ? feed.reload() : feed.countNew());
    this.#needsListing = false;
  }
}
