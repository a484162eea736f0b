import { chromium } from 'playwright-core';
import { findProgram } from './programs.js';

export const chromiumPath = process.env.CHROMIUM ?? findProgram('chromium', 'chromium-browser', 'google-chrome');

/** Flags that give Chromium a camera and a microphone, and let it call itself. */
export const FAKE_DEVICES = [
  '--use-fake-device-for-media-stream',
  '--use-fake-ui-for-media-stream',
  '--allow-loopback-in-peer-connection',
  '--disable-features=WebRtcHideLocalIpsWithMdns',
];

export function launch(...flags) {
  return chromium.launch({ executablePath: chromiumPath, args: ['--disable-gpu', '--disable-quic', ...flags] });
}

/** What a person does in one pane of the demo, or in the console. */
export class Visitor {
  constructor(page, root = page) {
    this.page = page;
    this.root = root;
  }

  async signIn(user) {
    await this.field('Your own user ID').fill(user);
    await this.press('Sign in');
    await this.status('Online').waitFor();
  }

  async unlock(key) {
    await this.field('Admin key').fill(key);
    await this.press('Unlock');
  }

  /** Goes to a screen of the console. */
  async open(screen) {
    await this.root.getByRole('link', { name: screen, exact: true }).click();
    await this.root.getByRole('heading', { name: screen, exact: true }).waitFor();
  }

  /** Presses a button that asks first, and agrees. */
  async confirm(name, within) {
    await this.press(name, within);
    await this.press(name, this.root.getByRole('dialog', { name: `${name}?` }));
  }

  status(text) {
    return this.root.locator('.status', { hasText: text });
  }

  field(label) {
    return this.root.getByLabel(label, { exact: true });
  }

  button(name, within = this.root) {
    return within.getByRole('button', { name, exact: true });
  }

  press(name, within) {
    return this.button(name, within).click();
  }

  get dialog() {
    return this.root.getByRole('dialog');
  }

  tab(name) {
    return this.root.locator('.tabs button', { hasText: name });
  }

  chat(name) {
    return this.root.locator('.chat-row').filter({ has: this.page.locator('strong', { hasText: name }) });
  }

  async startChat(user) {
    await this.press('New chat');
    await this.field('Name or user ID').fill(user);
    await this.press('Open chat');
    await this.dialog.waitFor({ state: 'detached' });
  }

  async say(text) {
    await this.field('Message').fill(text);
    await this.field('Message').press('Enter');
  }

  message(text) {
    return this.root.locator('.message').filter({ has: this.page.locator('.text', { hasText: text }) });
  }

  tick(text, state) {
    return this.message(text).getByRole('img', { name: state });
  }

  texts() {
    return this.root.locator('.message .text').allTextContents();
  }

  async act(text, action) {
    await this.message(text).locator('.bubble').hover();
    await this.press(action, this.message(text));
  }

  post(text) {
    return this.root.locator('.post', { hasText: text });
  }

  toggleOffline() {
    return this.root.getByRole('switch', { name: 'Go offline' }).click();
  }
}
