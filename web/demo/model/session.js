import { Store } from '../../sdk/src/index.js';
import { PICTURE_TYPES } from '../../sdk/src/ui/content.js';
import { watch } from '../../sdk/src/ui/dom.js';
import { Host } from '../../sdk/src/ui/host.js';
import { whole } from '../../sdk/src/ui/list.js';
import { goTo, placeOf } from '../ui/navigation.js';
import { explain } from '../../sdk/src/ui/trouble.js';
import { answerAsBot } from './bot.js';
import { PATIENCE_MS, fetchToken, sampleAccounts, serverUrl } from './server.js';
import { reworded } from './wording.js';

/** @import {Operations} from '../../sdk/src/index.js' */

/** One signed-in user: their store, and what they are looking at. */
export class Session extends Host {
  /** A signal for work that closing a dialog must not cancel. */
  lasting = new AbortController().signal;
  #who;
  /** @type {Map<string, any>} */
  #kept = new Map();
  /** @type {number | undefined} Events received since the user went offline. */
  #missed;

  /**
   * @param {string} pane
   * @param {string} user
   */
  static async start(pane, user) {
    const options = { url: serverUrl, user, token: () => fetchToken(user), timeoutMs: PATIENCE_MS, heartbeatMs: 4000, refreshMs: 3000 };
    return new Session(pane, await Store.open(options));
  }

  /**
   * @param {string} pane
   * @param {Store} store
   */
  constructor(pane, store) {
    super();
    this.store = store;
    this.user = store.user;
    this.#who = `${pane} ${store.user}`;
    store.onError((error) => this.tell(explain(error)));
    store.client.on('message.created', (message) => void answerAsBot(this.user, message).catch((error) => this.tell(explain(error))));
    store.client.on('event', () => this.#missed !== undefined && this.#missed++);
    store.client.on('state', (state) => {
      if (state !== 'live') return;
      if (this.#missed) this.tell(`Caught up: ${this.#missed} missed ${this.#missed === 1 ? 'event' : 'events'}`);
      this.#missed = undefined;
    });
  }

  get place() {
    return placeOf(this.#who);
  }

  /** @param {import('../ui/navigation.js').Place} place */
  go(place) {
    this.close();
    goTo(this.#who, place);
  }

  get offline() {
    return watch(this.store.state) === 'closed';
  }

  /** @param {boolean} online */
  setOnline(online) {
    // What stops a connection also arrives as an error.
    if (online) return void this.store.client.connect().catch(() => {});
    this.#missed = 0;
    this.store.client.close();
  }

  /**
   * A screen's own state, which lasts as long as the session.
   * @template T
   * @param {string} name
   * @param {() => T} make
   * @returns {T}
   */
  keep(name, make) {
    if (!this.#kept.has(name)) this.#kept.set(name, make());
    return this.#kept.get(name);
  }

  /**
   * Runs an operation that the user asked for.
   * @template {keyof Operations} Op
   * @param {Op} op
   * @param {Operations[Op][0]} [data]
   * @param {AbortSignal} [cancel] By default, the closing of the open dialog.
   */
  act(op, data, cancel) {
    return this.attempt(async (signal) => {
      if (this.offline) throw new Error('You are offline. Switch back online and try again.');
      return reworded(op, this.store.call(op, data, { signal }));
    }, cancel);
  }

  /**
   * @param {File} file
   * @param {AbortSignal | undefined} signal
   * @param {{attached?: boolean}} [options]
   */
  async upload(file, signal, options) {
    if (this.offline) throw new Error('You are offline. Switch back online to add a file.');
    return reworded('file.upload', this.store.client.upload(file, { signal, ...options }));
  }

  /**
   * @param {File} file
   * @returns {Promise<string | undefined>} Its URL.
   */
  uploadAvatar(file) {
    return this.attempt(async (signal) => {
      const isPicture = PICTURE_TYPES.includes(file.type) && (await createImageBitmap(file).catch(() => undefined));
      if (!isPicture) throw new Error(`“${file.name}” is not a picture that can be shown. Choose a PNG, JPEG, GIF or WebP file.`);
      return (await this.upload(file, signal, { attached: true })).url;
    }, this.lasting);
  }

  /** @param {string} id */
  person(id) {
    const { name, avatar } = watch(this.store.profile(id));
    return { id, name: name || id, avatar };
  }

  /** @param {string} id */
  withPresence(id) {
    return { ...this.person(id), online: watch(this.store.presence(id))?.online };
  }

  /** @param {string | undefined} id A message from the backend has no author. */
  name(id) {
    return id ? this.person(id).name : 'The app';
  }

  /** @param {string} state */
  friends(state) {
    return whole(this.store.list('friend.list', { limit: 500 })).flatMap((friend) => (friend.state === state ? [friend.user] : []));
  }

  following() {
    return whole(this.store.list('following.list', { user: this.user, limit: 500 })).map(({ user }) => user);
  }

  /** Those who wait for the user to approve them as followers. */
  followRequests() {
    return whole(this.store.list('follower.list', { user: this.user, state: 'requested', limit: 500 })).map(({ user }) => user);
  }

  blocked() {
    return whole(this.store.list('block.list', { limit: 500 })).map(({ user }) => user);
  }

  /** Those whom the user is likely to write to or mention. */
  known() {
    const peers = watch(this.store.conversations).items.flatMap(({ peer }) => peer ?? []);
    const ids = new Set([...this.friends('friends'), ...peers, ...this.following(), ...sampleAccounts.map(({ id }) => id)]);
    for (const id of [this.user, ...this.blocked()]) ids.delete(id);
    return [...ids];
  }

  /** @param {string | undefined} conv */
  conversation(conv) {
    const { items, archived } = watch(this.store.conversations);
    return [...items, ...archived].find((c) => c.conv === conv);
  }
}
