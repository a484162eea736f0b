import { unavailable } from '../error.js';
import { Observable } from '../store/observable.js';
import { Store } from '../store/store.js';
import { showInvite } from './chat/invites.js';
import { chatsScreen } from './chat/screen.js';
import { ChatSession } from './chat/session.js';
import { h, mount, redraw, watch } from './dom.js';
import { base } from './styles/base.js';
import { chat } from './styles/chat.js';
import { styleSheet } from './styles/sheet.js';
import { inWords } from './trouble.js';
import { wordsFor } from './words/choose.js';
import { english } from './words/english.js';

/** @import {Contact, Place} from './chat/session.js' */
/** @import {Words} from './words/english.js' */

const ATTRIBUTES = ['url', 'user', 'token', 'conv'];
const PROPERTIES = [...ATTRIBUTES, 'store', 'words', 'place', 'contacts', 'inviteLink'];

const Base = /** @type {typeof HTMLElement} */ (globalThis.HTMLElement ?? Object);

/** A whole messenger, or with `conv` one conversation. */
export class ImChat extends Base {
  static observedAttributes = [...ATTRIBUTES, 'lang'];

  /** @type {Record<string, any>} The values of its properties. */
  #settings = {};
  #words = new Observable(english);
  #root = document.createElement('div');
  /** @type {{key: unknown, own: boolean} | undefined} The store that was given, or the server and user of one that the element opens. */
  #source;
  /** @type {ChatSession | undefined} */
  #session;
  /** @type {Error | undefined} Why its own store is not connected. */
  #failure;
  /** @type {((s: ChatSession) => void) | undefined} What was asked for before there was a session. */
  #errand;
  /** @type {(() => void) | undefined} */
  #detach;
  #tokenChanged = false;

  static {
    for (const name of PROPERTIES) {
      Object.defineProperty(this.prototype, name, {
        /** @this {ImChat} */
        get() {
          return this.#settings[name] ?? (name === 'store' ? this.#session?.store : undefined);
        },
        /** @this {ImChat} */
        set(value) {
          this.#set(name, value ?? undefined);
        },
      });
    }
  }

  constructor() {
    super();
    this.#root.className = 'root';
    const shadow = this.attachShadow({ mode: 'open' });
    shadow.adoptedStyleSheets = [styleSheet(base), styleSheet(chat)];
    shadow.append(this.#root);
    // A property that was set before the element was defined hides its accessor.
    const early = /** @type {Record<string, any>} */ ({ ...this });
    for (const name of PROPERTIES) Reflect.deleteProperty(this, name);
    /** @type {string | undefined} The server. */
    this.url = early.url;
    /** @type {string | undefined} */
    this.user = early.user;
    /** @type {string | (() => string | Promise<string>) | undefined} A JWT, or a function that fetches a new one. */
    this.token = early.token;
    /** @type {string | undefined} The only conversation to show. */
    this.conv = early.conv;
    /** @type {Store | undefined} The store in use. Set it, in place of `url`, `user` and `token`, to share one that the page opens and closes. */
    this.store = early.store;
    /** @type {Partial<Words> | undefined} Entries that replace those of the built-in table. */
    this.words = early.words;
    /** @type {Place | undefined} The open chat and thread. */
    this.place = early.place;
    /** @type {(() => Contact[]) | undefined} Whom to offer in a new chat or group, in place of the user's friends and chats. */
    this.contacts = early.contacts;
    /** @type {((code: string) => string) | undefined} Makes an invitation's link, whose page calls `showInvite`. Without it, none are offered. */
    this.inviteLink = early.inviteLink;
  }

  /**
   * Goes to a chat as the user would, and puts the caret in its message box.
   * @param {string} conv
   */
  open(conv) {
    this.#withSession((s) => s.write(conv));
  }

  /**
   * Shows where an invitation leads, and offers to join.
   * @param {string} code
   */
  showInvite(code) {
    this.#withSession((s) => showInvite(s, code));
  }

  /** Closes its dialog, and says whether one was open. */
  closeDialog() {
    const wasOpen = Boolean(this.#session?.dialog);
    this.#session?.close();
    return wasOpen;
  }

  connectedCallback() {
    const unmount = mount(this.#root, () => this.#view());
    const language = new MutationObserver(() => this.#update());
    language.observe(document.documentElement, { attributeFilter: ['lang'] });
    // What arrived while the page was hidden is read once it is seen.
    const onVisibility = () => redraw();
    document.addEventListener('visibilitychange', onVisibility);
    this.#detach = () => {
      document.removeEventListener('visibilitychange', onVisibility);
      language.disconnect();
      this.closeDialog();
      unmount();
    };
    this.#update();
  }

  disconnectedCallback() {
    this.#detach?.();
    // An element that is only being moved is back by then.
    queueMicrotask(() => this.#update());
  }

  /**
   * @param {string} name
   * @param {string | null} _before
   * @param {string | null} value
   */
  attributeChangedCallback(name, _before, value) {
    this.#set(name, value ?? undefined);
  }

  /**
   * @param {string} name
   * @param {any} value
   */
  #set(name, value) {
    const before = this.#settings[name];
    if (value === before || (name === 'place' && value?.conv === before?.conv && value?.thread === before?.thread)) return;
    this.#settings[name] = value;
    // A framework may pass a new function at each render.
    if (name === 'token' && typeof value === 'string') this.#tokenChanged = true;
    // The properties of one render are set one by one, and take effect together.
    queueMicrotask(() => this.#update());
    redraw();
  }

  #update() {
    const { store, url, user, token, words } = this.#settings;
    this.#words.set(wordsFor(this, words, this.#words.getSnapshot()));
    const key = store ?? (this.isConnected && url && user && token ? JSON.stringify([url, user]) : undefined);
    if (key !== this.#source?.key) this.#restart(key);
    // A token that was refused has closed the client. What stops it again arrives as an error.
    else if (this.#tokenChanged && this.#failure) this.#session?.store.client.connect().catch(() => {});
    this.#tokenChanged = false;
  }

  /** @param {unknown} key */
  #restart(key) {
    // One user's open chat means nothing to the next.
    if (this.#source && key) this.#settings.place = undefined;
    this.#session?.stop();
    if (this.#source?.own) void this.#session?.store.close();
    this.#session = this.#failure = undefined;
    const { store } = this.#settings;
    this.#source = key ? { key, own: !store } : undefined;
    if (store) this.#start(store);
    else if (key) void this.#openStore();
    redraw();
  }

  async #openStore() {
    const source = this.#source;
    const fail = (/** @type {any} */ error) => {
      if (source !== this.#source) return;
      if (this.#session?.store.client.state === 'live') this.#session.tell(inWords(this.#words.getSnapshot(), error));
      // With a store, an error that has no code is the token function's, whose message is not meant for the user.
      else this.#failure = this.#session && !error.code ? unavailable(error.message) : error;
      this.#emit('im-error', error);
      redraw();
    };
    const token = () => (typeof this.token === 'function' ? this.token() : String(this.token));
    try {
      const store = await Store.open({ url: new URL(String(this.url), document.baseURI), user: String(this.user), token });
      if (source !== this.#source) return await store.close();
      store.onError(fail);
      store.client.on('connected', () => (this.#failure = undefined));
      this.#start(store);
    } catch (error) {
      fail(error);
    }
  }

  /** @param {Store} store */
  #start(store) {
    const s = (this.#session = new ChatSession(store, this, this.#words, (name, detail) => this.#emit(name, detail)));
    this.#errand?.(s);
    this.#errand = undefined;
    redraw();
    this.#emit('im-ready', store);
  }

  /** @param {(s: ChatSession) => void} errand */
  #withSession(errand) {
    if (this.#session) errand(this.#session);
    else this.#errand = errand;
  }

  /**
   * @param {string} name
   * @param {unknown} detail
   * @returns {boolean} False if a listener has prevented the default.
   */
  #emit(name, detail) {
    return this.dispatchEvent(new CustomEvent(name, { detail, bubbles: true, composed: true, cancelable: true }));
  }

  #view() {
    const [s, words] = [this.#session, watch(this.#words)];
    if (s?.signedOut) return h('p.connection', { role: 'status' }, words.signedOut);
    const state = s ? watch(s.store.state) : 'connecting';
    const usual = { connecting: words.connecting, closed: words.disconnected, syncing: '', live: '' }[state];
    // A page that has its own store says how that is doing.
    const connection = this.#source?.own && (this.#failure ? inWords(words, this.#failure) : usual);
    return [connection && h('p.connection', { role: 'status' }, connection), s && [chatsScreen(s), s.overlays()]];
  }
}
