import { fetchToken, sampleAccounts } from './model/server.js';
import { Session } from './model/session.js';
import { ERASED, reworded } from './model/wording.js';
import { chatOf } from './chat.js';
import { messenger } from './messenger.js';
import { avatar } from '../sdk/src/ui/content.js';
import { bind, field, form, submit } from '../sdk/src/ui/controls.js';
import { h, redraw } from '../sdk/src/ui/dom.js';
import { Host } from '../sdk/src/ui/host.js';

/** One device: a sign-in screen, then a messenger. Each browser tab remembers its own users. */
export class Pane {
  /** @type {Session | undefined} */
  session;
  typedUser = '';
  /** @type {string | undefined} Set before the session has started. */
  user;
  /** @type {((s: Session) => void) | undefined} What a link asked for, to do once there is a session. */
  #errand;
  #gate = new Host();
  /** Why the last user was signed out, unless they chose it. */
  #farewell = '';
  #name;

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
  }

  get #storageKey() {
    return `imserver-demo ${this.#name} user`;
  }

  /** @param {string} user */
  async start(user) {
    this.suspend();
    this.user = user;
    this.#farewell = '';
    sessionStorage.setItem(this.#storageKey, user);
    const session = await this.#gate.attempt(() => Session.start(this.#name, user));
    if (this.user !== user || this.session) return session?.store.close();
    this.session = session;
    if (!session) this.user = undefined;
    const end = (/** @type {string} */ farewell) => {
      if (this.session !== session) return;
      this.#farewell = farewell;
      sessionStorage.removeItem(this.#storageKey);
      this.suspend();
      redraw();
    };
    session?.store.client.on('banned', () => end('This account is banned. Nothing that was waiting has been sent.'));
    session?.store.onForgotten(({ erased }) => end(erased ? ERASED : ''));
    if (this.#errand) this.whenSignedIn(this.#errand);
  }

  resume() {
    const user = sessionStorage.getItem(this.#storageKey);
    if (user && !this.user) void this.start(user);
  }

  suspend() {
    this.session?.close();
    if (this.session) chatOf(this.session).store = undefined; // which ends its call
    void this.session?.store.close();
    this.session = undefined;
    this.user = undefined;
  }

  /** @param {(s: Session) => void} errand */
  whenSignedIn(errand) {
    this.#errand = this.session ? undefined : errand;
    if (this.session) errand(this.session);
  }

  view() {
    const signOut = () => void this.session?.attempt(async () => this.session?.store.close({ forget: true }));
    const content = this.session ? messenger(this.session, signOut) : [!this.user && this.#signInScreen(), this.#gate.overlays()];
    return h('section.pane', { key: this.#name, 'aria-label': `The ${this.#name} device` }, content);
  }

  /** @param {string} user */
  async #signIn(user) {
    if (!(await this.#gate.attempt(() => reworded('login', fetchToken(user))))) return;
    this.typedUser = '';
    await this.start(user);
  }

  #signInScreen() {
    return h(
      '.gate',
      null,
      h(
        '.gate-card',
        null,
        h('img.gate-logo', { src: 'demo/logo.svg', alt: '' }),
        h('h2', null, 'Welcome to the demo'),
        h('p.muted', null, 'Pick a sample account, or make up a user ID. There are no passwords here.'),
        this.#farewell && h('p.farewell', { role: 'alert' }, this.#farewell),
        h(
          '.accounts',
          null,
          sampleAccounts.map((account) => h('button.account', { onclick: () => this.#signIn(account.id) }, avatar(account), account.name)),
        ),
        form(
          'inline',
          () => this.#signIn(this.typedUser.trim()),
          field('Your own user ID', { ...bind(this, 'typedUser'), placeholder: 'alice', autocapitalize: 'off', required: true }),
          submit('Sign in'),
        ),
      ),
    );
  }
}
