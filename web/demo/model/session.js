import { Store } from '../../sdk/src/index.js';
import { watch } from '../../sdk/src/ui/dom.js';
import { whole } from '../../sdk/src/ui/list.js';
import { Session as UserSession } from '../../sdk/src/ui/session.js';
import { explain } from '../../sdk/src/ui/trouble.js';
import { chatOf } from '../chat.js';
import { showProfile } from '../people/profile.js';
import { goTo, noteDialog, placeOf } from '../ui/navigation.js';
import { answerAsBot } from './bot.js';
import { PATIENCE_MS, fetchToken, sampleAccounts, serverUrl } from './server.js';
import { reword } from './wording.js';

/** One signed-in user: their store, and what they are looking at. */
export class Session extends UserSession {
  onOpen = noteDialog;
  showProfile = (/** @type {string} */ id) => showProfile(this, id);
  #who;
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
    super(store);
    chatOf(this); // It hears calls on every screen.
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

  /** @param {boolean} online */
  setOnline(online) {
    // What stops a connection also arrives as an error.
    if (online) return void this.store.client.connect().catch(() => {});
    this.#missed = 0;
    this.store.client.close();
  }

  /**
   * @param {string} op
   * @param {import('./wording.js').Failure} error
   */
  reword(op, error) {
    return reword(op, error);
  }

  following() {
    return whole(this.store.list('following.list', { user: this.user, limit: 500 })).map(({ user }) => user);
  }

  /** Those who wait for the user to approve them as followers. */
  followRequests() {
    return whole(this.store.list('follower.list', { user: this.user, state: 'requested', limit: 500 })).map(({ user }) => user);
  }

  /** Those whom the user is likely to write to or mention. */
  known() {
    const peers = watch(this.store.conversations).items.flatMap(({ peer }) => peer ?? []);
    const ids = new Set([...this.friends('friends'), ...peers, ...this.following(), ...sampleAccounts.map(({ id }) => id)]);
    for (const id of [this.user, ...this.blocked()]) ids.delete(id);
    return [...ids];
  }
}
