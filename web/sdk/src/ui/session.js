import { ensure } from '../store/observable.js';
import { PICTURE_TYPES, retryPictures } from './content.js';
import { watch } from './dom.js';
import { Host } from './host.js';
import { whole } from './list.js';

/** @import {Operations, Store} from '../index.js' */
/** @import {Failure} from './trouble.js' */

/** What the screens of one signed-in user share. */
export class Session extends Host {
  /** A signal for work that closing a dialog must not cancel. */
  lasting = new AbortController().signal;
  /** @type {(id: string) => void} */
  showProfile = () => {};
  /** @type {Map<string, any>} */
  #kept = new Map();

  /** @param {Store} store */
  constructor(store) {
    super();
    this.store = store;
    this.user = store.user;
    store.client.on('connected', retryPictures);
    addEventListener('online', retryPictures);
  }

  get server() {
    return this.store.url;
  }

  get offline() {
    return watch(this.store.state) === 'closed';
  }

  /**
   * A screen's own state, which lasts as long as the session.
   * @template T
   * @param {string} name
   * @param {() => T} make
   * @returns {T}
   */
  keep(name, make) {
    return ensure(this.#kept, name, make);
  }

  /**
   * An error as the user should read it.
   * @param {string} _op What failed.
   * @param {Failure} error
   * @returns {Failure}
   */
  reword(_op, error) {
    return error;
  }

  /**
   * Makes a request that the user is waiting for, and so one that does not wait while they are offline.
   * @template T
   * @param {string} op
   * @param {() => Promise<T>} request
   */
  async ask(op, request) {
    if (this.offline) throw new Error(this.words.offline);
    return request().catch((error) => Promise.reject(this.reword(op, error)));
  }

  /**
   * Runs an operation that the user asked for.
   * @template {keyof Operations} Op
   * @param {Op} op
   * @param {Operations[Op][0]} [data]
   * @param {AbortSignal} [cancel] By default, the closing of the open dialog.
   */
  act(op, data, cancel) {
    return this.attempt((signal) => this.ask(op, () => this.store.call(op, data, { signal })), cancel);
  }

  /**
   * @param {File} file
   * @param {AbortSignal | undefined} signal
   * @param {{attached?: boolean}} [options]
   */
  upload(file, signal, options) {
    return this.ask('file.upload', () => this.store.client.upload(file, { signal, ...options }));
  }

  /**
   * @param {File} file
   * @returns {Promise<string | undefined>} Its URL.
   */
  uploadAvatar(file) {
    return this.attempt(async (signal) => {
      const isPicture = PICTURE_TYPES.includes(file.type) && (await createImageBitmap(file).catch(() => undefined));
      if (!isPicture) throw new Error(this.words.notAPicture(file.name));
      return (await this.upload(file, signal, { attached: true })).url;
    }, this.lasting);
  }

  /** @param {string} id */
  person(id) {
    const { name, avatar } = watch(this.store.profile(id));
    return { id, name: name || id, avatar, server: this.server };
  }

  /** @param {string} id */
  withPresence(id) {
    return { ...this.person(id), online: watch(this.store.presence(id))?.online };
  }

  /** @param {string | undefined} id What the backend wrote has no author. */
  name(id) {
    return id ? this.person(id).name : this.words.theApp;
  }

  /** @param {string} state */
  friends(state) {
    return whole(this.store.list('friend.list', { limit: 500 })).flatMap((friend) => (friend.state === state ? [friend.user] : []));
  }

  blocked() {
    return whole(this.store.list('block.list', { limit: 500 })).map(({ user }) => user);
  }
}
