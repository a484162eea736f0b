import { fetchToken, sampleAccounts } from './model/server.js';
import { Session } from './model/session.js';
import { messenger } from './messenger.js';
import { avatar } from './ui/content.js';
import { bind, field, form, submit } from './ui/controls.js';
import { h } from './ui/dom.js';
import { Toast } from './ui/toast.js';

/** One device: a sign-in screen, then a messenger. Each browser tab remembers its own users. */
export class Pane {
  /** @type {Session | undefined} */
  session;
  typedUser = '';
  #toast = new Toast();
  #name;

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
  }

  get #storageKey() {
    return `imserver-demo ${this.#name} user`;
  }

  /** @param {string} user */
  start(user) {
    this.suspend();
    sessionStorage.setItem(this.#storageKey, user);
    this.session = new Session(user);
  }

  resume() {
    const user = sessionStorage.getItem(this.#storageKey);
    if (user && !this.session) this.start(user);
  }

  suspend() {
    this.session?.client.close();
    this.session = undefined;
  }

  view() {
    const signOut = () => {
      sessionStorage.removeItem(this.#storageKey);
      this.suspend();
    };
    const content = this.session ? messenger(this.session, signOut) : [this.#signInScreen(), this.#toast.view()];
    return h('section.pane', { key: this.#name, 'aria-label': `The ${this.#name} device` }, content);
  }

  /** @param {string} user */
  async #signIn(user) {
    if (!(await this.#toast.attempt(fetchToken(user)))) return;
    this.typedUser = '';
    this.start(user);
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
