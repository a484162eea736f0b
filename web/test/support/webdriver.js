// Playwright drives only its own builds of Firefox and WebKit. These are the system's, through WebDriver.
import { once } from 'node:events';
import { findProgram, freePort, workshop } from './programs.js';
import { until } from './until.js';

export async function firefox(t) {
  const port = await freePort();
  const args = ['--port', port, '--websocket-port', await freePort(), '--binary', findProgram('firefox-esr')];
  workshop(t).run('geckodriver', args);
  return Driver.start(port, { 'moz:firefoxOptions': { args: ['-headless'] } });
}

export async function webkit(t) {
  const [port, shop] = [await freePort(), workshop(t)];
  const [display] = await once(shop.run('Xvfb', ['-displayfd', '1', '-nolisten', 'tcp', '-screen', '0', '1280x900x24']).stdout, 'data');
  shop.run('WebKitWebDriver', [`--port=${port}`], { DISPLAY: `:${String(display).trim()}`, WEBKIT_DISABLE_COMPOSITING_MODE: '1' });
  return Driver.start(port, {});
}

class Driver {
  #url;

  static async start(port, capabilities) {
    const driver = new Driver();
    driver.#url = `http://127.0.0.1:${port}`;
    await until(() => fetch(`${driver.#url}/status`).catch(() => false), 'the driver listens');
    const { sessionId } = await driver.#post('session', { capabilities: { alwaysMatch: capabilities } });
    driver.#url += `/session/${sessionId}`;
    return driver;
  }

  open(url) {
    return this.#post('url', { url });
  }

  reload() {
    return this.#post('refresh');
  }

  evaluate(script, ...args) {
    return this.#post('execute/sync', { script: `return (${script})(...arguments)`, args });
  }

  /** Waits for an element that matches and holds the text. */
  async find(selector, text = '') {
    const search = (selector, text) =>
      [document, document.querySelector('im-chat')?.shadowRoot].flatMap((root) => [...(root?.querySelectorAll(selector) ?? [])]).find((node) => (node.value || node.textContent).includes(text));
    return Object.values(await until(() => this.evaluate(search, selector, text), `there is ${selector} with "${text}"`))[0];
  }

  async click(selector, text) {
    await this.#post(`element/${await this.find(selector, text)}/click`);
  }

  async type(selector, text) {
    await this.#post(`element/${await this.find(selector)}/value`, { text });
  }

  async #post(path, body = {}) {
    const response = await fetch(`${this.#url}/${path}`, { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) });
    const { value } = await response.json();
    if (!response.ok) throw new Error(`${path}: ${value.error}: ${value.message}`);
    return value;
  }
}
