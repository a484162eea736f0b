// <im-chat> by itself in a page. Each screen is checked by axe-core and with large text as it is reached.
// With SCREENSHOTS set to a directory, each is also written there, at both widths and in both themes.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterEach, before, describe, test } from 'node:test';
import { seriousFindings } from './support/audit.js';
import { FAKE_DEVICES } from './support/browser.js';
import { connected, numbered } from './support/clients.js';
import { embedChat } from './support/embed.js';
import { demoStage, needsChromium } from './support/stage.js';
import { until } from './support/until.js';

const gone = { state: 'detached' };
const SIZES = { phone: { width: 360, height: 720 }, desktop: { width: 1000, height: 720 } };

describe('<im-chat>', needsChromium, () => {
  // Few frames, since encoding them would take the CPU from the test.
  const stage = demoStage(...FAKE_DEVICES, '--use-fake-device-for-media-stream=fps=2');
  const findings = [];
  let server, ann, bob, club;
  const as = (user, method, path, body) => server.call(method, path, body, user);
  const change = (visitor, properties) => visitor.root.locator('im-chat').evaluate((chat, given) => void Object.assign(chat, given), properties);

  /** The element takes the place of the console, whose strict policy it has to meet. */
  async function embed(user, attributes) {
    const visitor = await stage.visit(`${server.url}/console`, { viewport: SIZES.desktop });
    await embedChat(visitor.page, { url: server.url, user, ...attributes }, await server.token(user));
    return visitor;
  }

  async function inspect({ page }, name) {
    for (const [size, viewport] of process.env.SCREENSHOTS ? Object.entries(SIZES) : []) {
      await page.setViewportSize(viewport);
      for (const colorScheme of ['light', 'dark']) {
        await page.emulateMedia({ colorScheme });
        await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${size}-${colorScheme}.png`) });
      }
    }
    findings.push(...(await seriousFindings(page, name)));
    await page.setViewportSize(SIZES.phone);
    const tooWide = await page.locator('.root, .chat-list, .chat-rows, .chat, .history, .composer, .call, .dialog-body').evaluateAll((nodes) => {
      document.documentElement.style.fontSize = '200%';
      const names = nodes.filter((node) => node.scrollWidth > Math.min(node.clientWidth, innerWidth)).map((node) => node.className);
      document.documentElement.style.fontSize = '';
      return names;
    });
    findings.push(...tooWide.map((part) => `${name}: ${part} is too wide with large text`));
    await page.setViewportSize(SIZES.desktop);
  }

  before(async () => {
    server = await stage.start('--rate-limit', '0', '--link-previews', '--link-previews-private');
    for (const user of ['ann', 'bob', 'eve']) await server.token(user);
    await as('bob', 'PATCH', 'me', { name: 'Robert Stone', privacy: { discoverable: true } });
    await as('ann', 'PATCH', 'me', { privacy: { messages: 'request' } });
    [ann, bob] = [await embed('ann'), await embed('bob')];
  });
  afterEach(() => assert.deepEqual(findings.splice(0), []));

  test('a person is found in the directory', async () => {
    await ann.press('Start a chat');
    await ann.field('Name or user ID').fill('sto');
    await ann.dialog.getByText('Notes to self').waitFor(gone);
    await ann.dialog.getByText('Robert Stone').waitFor();
    await inspect(ann, 'new-chat');
    await ann.press('Open chat');
    await ann.say('Hello, Robert');
    await bob.chat('ann').click();
    await ann.tick('Hello, Robert', 'Read').waitFor();
  });

  test('a message request is accepted, and another declined', async (t) => {
    // What the backend sends for a user is never a request.
    for (const user of ['eve', 'sample-fox']) await (await connected(t, server, user)).send({ to: 'ann', text: 'May I ask you something?' });
    await ann.press('Requests (2)');
    await ann.chat('Fox').click();
    await ann.message('May I').waitFor();
    await inspect(ann, 'request');
    await ann.press('Decline');
    await ann.chat('Fox').waitFor(gone);
    await ann.chat('eve').click();
    await ann.press('Accept');
    await ann.root.getByRole('button', { name: /^Requests/ }).waitFor(gone);
    assert.deepEqual((await as('ann', 'GET', 'conversations')).items.map(({ peer }) => peer).sort(), ['bob', 'eve']);
  });

  test('a group is listed, found, and joined with an admin’s approval', async () => {
    await ann.press('New group');
    await ann.field('Group name').fill('Book club');
    await ann.dialog.getByRole('checkbox', { name: 'eve' }).check();
    await inspect(ann, 'new-group');
    await ann.press('Create group');
    await ann.root.getByRole('region', { name: 'Chat: Book club' }).waitFor();
    await ann.press('Chat details');
    await ann.dialog.getByRole('combobox', { name: 'Who can join' }).selectOption('request');
    await ann.dialog.getByRole('switch', { name: 'Listed in the directory' }).click();
    await ann.dialog.getByRole('switch', { name: 'Listed in the directory', checked: true }).waitFor();
    await bob.press('Find groups and channels');
    await bob.field('Search by name').fill('book');
    await bob.dialog.getByText('Book club').waitFor();
    await inspect(bob, 'directory');
    await bob.press('Ask to join');
    await ann.button('Accept').waitFor();
    await inspect(ann, 'details');
    await ann.press('Accept');
    await ann.press('Close');
    await bob.press('Open');
    club = (await as('bob', 'GET', 'conversations')).items.find(({ kind }) => kind === 'group').conv;
  });

  test('a poll is sent, voted in and closed, and its readers are shown', async () => {
    await ann.press('New poll');
    for (const [label, text] of [['Question', 'Which next?'], ['Option 1', 'Emma'], ['Option 2', 'Kim'], ['Option 3', 'Ulysses']]) await ann.field(label).fill(text);
    await inspect(ann, 'new-poll');
    await ann.press('Send poll');
    await bob.press('Kim 0');
    await ann.button('Kim 1').waitFor();
    await ann.press('Votes');
    await ann.dialog.locator('.person', { hasText: /Robert Stone.*Kim/ }).waitFor();
    await ann.press('Close');
    await ann.button('Read by 1').waitFor();
    await as('eve', 'POST', `conversations/${club}/read`, { seq: 99 });
    await ann.press('Read by 2');
    await ann.dialog.locator('.person', { hasText: 'eve' }).click();
    await ann.button('Block').waitFor();
    await inspect(ann, 'profile');
    await ann.press('Close');
    await ann.confirm('Close poll');
    await until(() => bob.button('Emma 0').isDisabled());
  });

  test('a link gets its preview, and right-to-left text runs its own way', async (t) => {
    const site = createServer((_, response) => response.setHeader('Content-Type', 'text/html').end('<title>&lt;b&gt;Kim</title><meta name="description" content="A novel of 1901.">'));
    await once(site.listen(0, '127.0.0.1'), 'listening');
    t.after(() => site.close().closeAllConnections());
    await bob.say(`See http://127.0.0.1:${site.address().port}/kim`);
    await ann.root.locator('.link-preview', { hasText: '<b>KimA novel of 1901.' }).waitFor();
    await ann.act('See http', 'Reply');
    await ann.say('مرحبا بالعالم!');
    await bob.act('مرحبا', 'React with 👍');
    await ann.button('👍 1').waitFor();
    assert.equal(await ann.message('مرحبا').locator('.text').evaluate((text) => getComputedStyle(text).direction), 'rtl');
    await inspect(ann, 'group');
  });

  test('its colours, words and direction are the page’s', async () => {
    const sides = () => Promise.all(['.chat-list', '.chat'].map(async (part) => (await ann.root.locator(part).boundingBox()).x));
    await change(ann, { lang: 'zh-CN', dir: 'rtl', words: { chats: 'Inbox' } });
    await ann.root.getByRole('heading', { name: 'Inbox' }).waitFor();
    await ann.root.locator('.aside', { hasText: '你 创建了群组' }).waitFor();
    assert.ok(await sides().then(([list, chat]) => list > chat));
    await ann.root.locator('im-chat').evaluate((chat) => chat.style.setProperty('--im-fill', 'rgb(0, 100, 0)'));
    assert.equal(await ann.message('مرحبا').locator('.bubble').evaluate((bubble) => getComputedStyle(bubble).backgroundColor), 'rgb(0, 100, 0)');
    await inspect(ann, 'right-to-left');
    await change(ann, { lang: 'en', dir: 'ltr', words: null });
  });

  test('a draft goes to the user’s other devices, and sending clears it there', async () => {
    const stored = async () => (await as('ann', 'GET', `conversations/${club}`)).draft;
    await ann.field('Message').fill('begun here');
    await until(async () => (await stored()) === 'begun here');
    await as('ann', 'PATCH', `conversations/${club}`, { draft: 'ended there' });
    await until(async () => (await ann.field('Message').inputValue()) === 'ended there');
    await ann.field('Message').press('Enter');
    await ann.page.keyboard.type('the next');
    await until(async () => (await stored()) === 'the next');
    assert.equal(await ann.field('Message').inputValue(), 'the next');
  });

  test('a call is declined, and a video call is answered and hung up', async () => {
    await ann.chat('Robert').click();
    await ann.press('Voice call');
    await bob.button('Answer').waitFor();
    await inspect(bob, 'ringing');
    await bob.press('Decline');
    await ann.root.locator('.aside', { hasText: 'Voice call declined' }).waitFor();
    await ann.button('Hang up').waitFor(gone);
    await ann.press('Video call');
    await bob.press('Answer');
    for (const { root } of [ann, bob]) await until(() => root.locator('video.remote').evaluate((video) => video.videoWidth > 0));
    const camera = await ann.root.locator('video.own').evaluateHandle((video) => video.srcObject.getTracks()[0]);
    for (const { root } of [ann, bob]) await root.getByRole('switch', { name: 'Camera' }).click();
    assert.equal(await camera.evaluate(({ enabled }) => enabled), false);
    await inspect(ann, 'call');
    await bob.press('Hang up');
    await ann.root.locator('.aside', { hasText: 'Outgoing video call' }).waitFor();
    await until(() => camera.evaluate(({ readyState }) => readyState === 'ended'));
  });

  test('with conv it is one conversation, and it follows its attributes and its removal', async () => {
    await change(bob, { conv: club });
    await bob.root.locator('.chat-list').waitFor(gone);
    await bob.act('Which next?', 'Reply in a thread');
    await bob.say('Either will do');
    await bob.tick('Either will do', 'Sent').waitFor();
    await inspect(bob, 'thread');
    await bob.press('Back to the chat');
    assert.equal(await bob.button('Back to chats').count(), 0);

    await change(bob, { user: 'eve', token: 'not a token' });
    await bob.root.getByText('The server did not accept your sign-in').waitFor();
    const chat = await bob.root.locator('im-chat').elementHandle();
    await until(() => chat.evaluate(({ store }) => store.client.state === 'closed'));
    await change(bob, { token: await server.token('eve') });
    await bob.say('now as eve');
    await until(async () => (await as('ann', 'GET', `conversations/${club}`)).last_message.from === 'eve');
    const store = await chat.evaluateHandle((element) => [element.store, element.remove()][0]);
    await until(() => store.evaluate(({ client }) => client.state === 'closed'));
  });

  describe('with much loaded', () => {
    const COUNT = 400;
    let max, conv;
    const frames = () => max.page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
    const drawn = () => max.root.locator('.message[data-seq]').count();
    const inView = (text) => max.message(text).evaluate((row) => {
      const [own, box] = [row, row.closest('.history')].map((node) => node.getBoundingClientRect());
      return own.top >= box.top && own.bottom <= box.bottom;
    });
    /** Scrolls to one end in steps. It returns the most rows that were drawn, and the furthest that a row strayed from where a step left it. */
    const walk = (step) => max.root.locator('.history').evaluate(async (box, step) => {
      const worst = { rows: 0, strayed: 0 };
      for (;;) {
        const before = box.scrollTop;
        box.scrollTop += step;
        if (box.scrollTop === before) return worst;
        const row = [...box.querySelectorAll('.message')].find(({ offsetTop }) => offsetTop >= box.scrollTop);
        const { top } = row.getBoundingClientRect();
        await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
        worst.strayed = Math.max(worst.strayed, Math.abs(row.getBoundingClientRect().top - top));
        worst.rows = Math.max(worst.rows, box.querySelectorAll('.message').length);
      }
    }, step);

    before(async () => {
      const old = { from: 'ann', created_at: '2020-01-01T12:00:00Z' };
      await server.import([
        ...numbered('pal', 60).map((from) => ({ ...old, message: 'hi', from, to: 'max', text: 'hi' })),
        { group: 'long', name: 'Long', members: ['ann', 'max'] },
        ...numbered('line', COUNT).map((id) => ({ ...old, message: id, group: 'long', text: `${id}.`, created_at: '2020-01-02T12:00:00Z' })),
      ]);
      await until(async () => (await as('max', 'GET', 'conversations?limit=100')).items.length === 61);
      ({ conv } = (await as('max', 'GET', 'conversations?limit=100')).items.find(({ kind }) => kind === 'group'));
      max = await embed('max');
      await max.chat('Long').waitFor();
      await max.root.locator('im-chat').evaluate(async ({ store }, conv) => {
        const history = store.messages(conv);
        await history.refresh();
        while (history.getSnapshot().hasEarlier) await history.loadEarlier();
      }, conv);
    });

    test('the list draws a page of chats, and more on scrolling', async () => {
      const rows = max.root.locator('.chat-row');
      assert.equal(await rows.count(), 50);
      await rows.last().evaluate((row) => row.scrollIntoView());
      await until(async () => (await rows.count()) === 61);
    });

    test('a history draws only the rows near the view, and scrolls through all without a jump', async () => {
      await max.chat('Long').click();
      assert.ok(await inView(`line ${COUNT - 1}.`));
      assert.ok((await drawn()) < 100);
      await max.message(`line ${COUNT - 1}.`).focus();
      for (const [step, end] of [[-700, 'line 0.'], [700, `line ${COUNT - 1}.`]]) {
        const { rows, strayed } = await walk(step);
        assert.ok(rows < 260 && strayed <= 2, `${rows} rows were drawn, and one strayed ${strayed} px`);
        assert.ok(await inView(end));
        assert.equal(await max.message(end).getAttribute('aria-live'), 'off');
        assert.equal(await max.root.locator('.message:focus').count(), 1);
      }
    });

    test('a quote leads to a row that is not drawn, and the place is kept until the reader goes back', async () => {
      const { seq } = (await as('max', 'GET', `conversations/${conv}/messages?limit=500`)).items.find(({ text }) => text === 'line 150.');
      await as('ann', 'POST', 'messages', { conv, text: 'about that', reply_to: seq });
      assert.equal(await max.message('about that').getAttribute('aria-live'), null);
      await max.message('about that').locator('.quote').click();
      await max.root.locator('.message:focus', { hasText: 'line 150.' }).waitFor();
      await as('ann', 'POST', 'messages', { conv, text: 'meanwhile' });
      await max.chat('Long').locator('.badge').waitFor();
      await max.chat('pal 59').click();
      await max.chat('Long').click();
      await frames();
      assert.deepEqual([await inView('line 150.'), await max.message('meanwhile').count(), await max.chat('Long').locator('.badge').count()], [true, 0, 1]);
      await max.press('Go to the latest message');
      await max.chat('Long').locator('.badge').waitFor(gone);
      assert.ok(await inView('meanwhile'));
    });
  });
});
