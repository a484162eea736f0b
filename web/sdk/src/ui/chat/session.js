import { watch, redraw } from '../dom.js';
import { Session } from '../session.js';
import { inWords } from '../trouble.js';
import { Calls } from './calls.js';
import { Chat } from './chat.js';
import { SharedDrafts } from './drafts.js';
import { showProfile } from './profile.js';

/** @import {Source, Store} from '../../index.js' */
/** @import {Words} from '../words/english.js' */
/** @typedef {{conv?: string, thread?: number}} Place `thread` is the `seq` of a thread's parent. */

/**
 * Someone to offer. With `name`, the user need not exist until `prepare` has resolved.
 * @typedef {{id: string, name?: string, note?: string, prepare?: () => Promise<unknown>}} Contact
 */

/** The element's state for one user. */
export class ChatSession extends Session {
  signedOut = false;
  #words;
  #stopListening;

  /**
   * @param {Store} store
   * @param {Pick<import('../element.js').ImChat, 'conv' | 'place' | 'contacts' | 'inviteLink'>} settings
   * @param {Source<Words>} words
   * @param {(name: string, detail?: unknown) => boolean} emit Tells the page, and returns false if it takes over.
   */
  constructor(store, settings, words, emit) {
    super(store);
    this.settings = settings;
    this.emit = emit;
    this.#words = words;
    this.calls = new Calls(this);
    this.drafts = new SharedDrafts(store);
    this.onOpen = () => void emit('im-dialog');
    this.showProfile = (/** @type {string} */ id) => emit('im-profile', { user: id }) && showProfile(this, id);
    this.#stopListening = store.onForgotten(() => {
      this.signedOut = true;
      this.stop();
    });
  }

  stop() {
    this.close();
    this.calls.stop();
    this.drafts.stop();
    this.#stopListening();
  }

  get words() {
    return watch(this.#words);
  }

  /** @returns {Place} */
  get place() {
    const { conv, place = {} } = this.settings;
    return !conv || place.conv === conv ? place : { conv };
  }

  /** @param {Place} place */
  go(place) {
    this.close();
    this.settings.place = place;
    this.emit('im-navigate', place);
    redraw();
  }

  /**
   * Opens a chat for the user to write in. It waits for nothing, so that the view cannot switch later under someone who is typing.
   * @param {string} conv
   */
  write(conv) {
    const chat = Chat.of(this, conv);
    chat.wantsFocus = true;
    chat.show();
  }

  /**
   * @param {string} op
   * @param {import('../trouble.js').Failure} error
   */
  reword(op, error) {
    return new Error(inWords(this.words, error, op));
  }

  /** @returns {Contact[]} Whom to offer before anything is searched for. */
  contacts() {
    if (this.settings.contacts) return this.settings.contacts();
    const peers = watch(this.store.conversations).items.flatMap(({ peer }) => peer ?? []);
    const unwanted = new Set([this.user, ...this.blocked()]);
    return [...new Set([...peers, ...this.friends('friends')])].filter((id) => !unwanted.has(id)).map((id) => ({ id }));
  }

  /** @param {string | undefined} conv */
  conversation(conv) {
    const { items, archived, requests } = watch(this.store.conversations);
    return [...items, ...archived, ...requests].find((c) => c.conv === conv);
  }
}
