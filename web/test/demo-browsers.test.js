// A short run through what depends on the browser: IndexedDB, the history, scrolling and patterns for text.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { numbered } from './support/clients.js';
import { needsPrograms } from './support/programs.js';
import { Server } from './support/server.js';
import { until } from './support/until.js';
import { firefox, webkit } from './support/webdriver.js';

const ENTER = '\uE007';
const BROWSERS = { Firefox: [firefox, 'firefox-esr', 'geckodriver'], WebKit: [webkit, 'WebKitWebDriver', 'Xvfb'] };

let server;
before(async () => (server = await Server.start('--rate-limit', '0')));
after(() => server.dispose());

for (const [user, [launch, ...programs]] of Object.entries(BROWSERS)) {
  test(`the demo works in ${user}`, needsPrograms(...programs), async (t) => {
    await Promise.all([user, 'ann'].map((id) => server.token(id)));
    const { conv } = await server.call('POST', 'groups', { name: 'Browsers', members: [user] }, 'ann');
    for (const text of numbered('line', 70)) await server.call('POST', 'messages', { conv, text }, 'ann');
    const latest = async () => (await server.call('GET', `conversations/${conv}`, undefined, 'ann')).last_message;
    const browser = await launch(t);
    await browser.open(server.url);
    await browser.type('.gate input', user + ENTER);
    await browser.click('.chat-row', 'Browsers');
    await browser.find('.message', 'line 69');

    const topOf = (seq) => browser.evaluate((seq) => document.querySelector('im-chat').shadowRoot.querySelector(`[data-seq="${seq}"]`).getBoundingClientRect().top, seq);
    const before = await browser.evaluate(() => {
      document.querySelector('im-chat').shadowRoot.querySelector('.history').scrollTop = 0;
      return document.querySelector('im-chat').shadowRoot.querySelector('[data-seq="25"]').getBoundingClientRect().top;
    });
    await browser.find('[data-seq="2"]');
    await until(async () => Math.abs((await topOf(25)) - before) < 30, 'earlier messages leave the others in place');

    await browser.type('.composer textarea', 'hi @a');
    await browser.click('.mention-menu button', 'ann');
    await browser.type('.composer textarea', `see https://docs.invalid/a_(b).${ENTER}`);
    await browser.find('.message:not(.pending) a[href="https://docs.invalid/a_(b)"]');
    assert.deepEqual((await latest()).mentions, ['ann']);

    await browser.click('[role=switch]', 'Go offline');
    await browser.type('.composer textarea', `kept${ENTER}a draft`);
    await browser.find('.message.pending', 'kept');
    await browser.reload();
    await browser.find('.composer textarea', 'a draft');
    await until(async () => (await latest()).text === 'kept');
    await server.call('POST', 'messages', { conv, text: '收到' }, 'ann');
    await browser.find('.message', '收到');
    await browser.evaluate(() => history.back());
    await browser.find('.no-chat');
  });
}
