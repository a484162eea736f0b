// Times the store and <im-chat> in Chromium, against a real server. Nothing is asserted: the tests count work instead.
import { Client } from '../sdk/src/index.js';
import { launch } from './support/browser.js';
import { numbered } from './support/clients.js';
import { embedChat } from './support/embed.js';
import { Server } from './support/server.js';

const CONVERSATIONS = 5000;
const MESSAGES = 5000;
const EVENTS = 10_000;
const PATIENCE_MS = 15_000;

const print = (what, figure) => console.log(`${what.padEnd(58)}${figure}`);
const time = (ms) => (ms ? `${ms.toFixed(0)} ms` : `over ${PATIENCE_MS} ms`);
const textOf = (i) => `line ${i} ${'of a few more words '.repeat(i % 7)}`;

/** Calls `act` with each number below `n`, 50 at a time. */
async function repeat(n, act) {
  for (let i = 0; i < n; i += 50) await Promise.all(Array.from({ length: Math.min(50, n - i) }, (_, j) => act(i + j)));
}

/** A page with the element, and ways to measure the CPU time of its main thread: script, style, layout and paint. */
async function visit(user) {
  const page = await browser.newPage({ viewport: { width: 1100, height: 760 } });
  await page.goto(`${server.url}/console`);
  const devtools = await page.context().newCDPSession(page);
  await devtools.send('Performance.enable', { timeDomain: 'threadTicks' });
  const spent = async () => Object.fromEntries((await devtools.send('Performance.getMetrics')).metrics.map(({ name, value }) => [name, value * 1000]));
  const painted = () => page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
  const measure = async (what, times, act) => {
    const samples = [];
    await painted();
    for (let i = 0; i < times; i++) {
      const before = await spent();
      await act(i);
      await painted();
      const after = await spent();
      samples.push(['Task', 'Script', 'Layout'].map((part) => after[`${part}Duration`] - before[`${part}Duration`]));
    }
    samples.sort(([a], [b]) => a - b);
    const [all, script, layout] = samples[times >> 1].map((ms) => ms.toFixed(1));
    print(what, `${all} ms (script ${script}, layout ${layout}), at worst ${time(samples.at(-1)[0])}`);
  };
  const token = await server.token(user);
  /** Opens `globalThis.store`, and returns how long its conversations took to show. */
  const openStore = () =>
    page.evaluate(async (options) => {
      const { Store } = await import('/sdk/src/index.js');
      const start = performance.now();
      const { conversations } = (globalThis.store = await Store.open(options));
      if (!conversations.getSnapshot().loaded) await new Promise((resolve) => conversations.subscribe(resolve));
      return performance.now() - start;
    }, { url: server.url, user, token });
  const show = async (conv) => {
    await embedChat(page, {});
    await page.locator('im-chat').evaluate((chat, conv) => void Object.assign(chat, { store: globalThis.store, place: { conv } }), conv);
  };
  const type = (what) => measure(what, 30, (i) => page.keyboard.press(i % 6 === 5 ? 'Space' : 'a'));
  return { page, measure, openStore, show, type };
}

async function longHistory() {
  await server.token('reader');
  const writer = new Client({ url: server.url, user: 'writer', token: await server.token('writer') });
  await writer.connect();
  const { conv } = await writer.call('group.create', { name: 'Long', members: ['reader'] });
  const write = (i) => writer.call('message.send', { conv, text: textOf(i) });
  await repeat(MESSAGES, write);
  const { page, measure, openStore, show, type } = await visit('reader');
  await openStore();
  await page.evaluate(async (conv) => {
    const history = (globalThis.messages = globalThis.store.messages(conv));
    await history.refresh();
    while (history.getSnapshot().hasEarlier) await history.loadEarlier();
  }, conv);
  const heard = (seq) => page.evaluate(({ seq, patience }) => new Promise((resolve) => {
    const { store, messages } = globalThis;
    const start = performance.now();
    const look = () => messages.getSnapshot().items.at(-1).seq >= seq && resolve(performance.now() - start);
    messages.subscribe(look);
    look();
    setTimeout(resolve, patience);
    if (store.client.state === 'closed') void store.client.connect();
  }), { seq, patience: PATIENCE_MS });

  await measure(`${MESSAGES} messages: showing the chat`, 1, () => show(conv));
  await measure('doing nothing, which is the cost of measuring', 10, () => {});
  await type(`${MESSAGES} messages: a keystroke`);
  await measure(`${MESSAGES} messages: another arrives`, 10, async (i) => heard((await write(i)).seq));
  const box = await page.locator('.history').elementHandle();
  await measure(`${MESSAGES} messages: a scroll of 300 px`, 50, () => box.evaluate((node) => node.scrollBy(0, -300)));

  await page.evaluate(() => (document.querySelector('im-chat').remove(), globalThis.store.client.close()));
  await repeat(EVENTS - 1, write);
  const { seq } = await write(0);
  writer.close();
  print(`${MESSAGES} messages: the store catches up on ${EVENTS} more`, time(await heard(seq)));
  await page.close();
}

async function longList() {
  const peers = numbered('peer', CONVERSATIONS);
  await server.token('popular');
  await server.import(peers.map((user) => ({ user })));
  await repeat(CONVERSATIONS, (i) => server.tell(peers[i], 'popular', textOf(i)));
  // The store's own requests count against the user's usual limits.
  await server.stop();
  server.flags = [];
  await server.start();

  const { page, measure, openStore, show, type } = await visit('popular');
  print(`${CONVERSATIONS} conversations: opening the store, the first time`, time(await openStore()));
  const sendMs = await page.evaluate(async ({ to, patience }) => {
    const start = performance.now();
    const sent = globalThis.store.call('message.send', { to, text: 'hello' }).then(() => performance.now() - start);
    return Promise.race([sent, new Promise((resolve) => setTimeout(resolve, patience))]);
  }, { to: peers[0], patience: PATIENCE_MS });
  print(`${CONVERSATIONS} conversations: a send just after that`, time(sendMs));
  await page.evaluate(() => globalThis.store.close());
  await page.reload();
  print(`${CONVERSATIONS} conversations: opening it from IndexedDB`, time(await openStore()));
  const conv = await page.evaluate(async () => {
    const { state, conversations } = globalThis.store;
    while (state.getSnapshot() !== 'live') await new Promise((resolve) => state.subscribe(resolve));
    await conversations.refresh();
    return conversations.getSnapshot().items[0].conv;
  });
  await measure(`${CONVERSATIONS} conversations: showing the list`, 1, () => show(conv));
  await type(`${CONVERSATIONS} conversations: a keystroke`);
  await page.close();
}

const [server, browser] = await Promise.all([Server.start('--rate-limit', '0'), launch()]);
try {
  await longHistory();
  await longList();
} finally {
  await Promise.all([browser.close(), server.dispose()]);
}
