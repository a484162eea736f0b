// The state layer against a real server. IndexedDB is a library's; the browser tests use the real one.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import { IDBFactory } from 'fake-indexeddb';
import { Store, directConv } from '../sdk/src/index.js';
import { numbered } from './support/clients.js';
import { Proxy } from './support/proxy.js';
import { Server } from './support/server.js';
import { until } from './support/until.js';

let server;
before(async () => (server = await Server.start('--rate-limit', '0')));
after(() => server.dispose());

/** A browser with a bad network. Each `open` is a tab of it. */
async function newBrowser(t, user) {
  const [proxy, token, indexedDB] = [await Proxy.to(server), await server.token(user), new IDBFactory()];
  t.after(() => proxy.close());
  const open = async () => {
    const store = await Store.open({ url: proxy.url, user, token, indexedDB, refreshMs: 300 });
    t.after(() => store.close());
    return store;
  };
  return { proxy, open };
}

function observe(source) {
  source.subscribe(() => {});
  return source.getSnapshot;
}

const path = (conv) => `conversations/${encodeURIComponent(conv)}`;
const texts = (snapshot) => snapshot().items.map(({ text }) => text);

async function becomes(actual, expected) {
  let got, want;
  await until(async () => {
    want = await expected();
    got = actual();
    return isDeepStrictEqual(got, want);
  }).catch(() => assert.deepEqual(got, want));
}

test('two tabs hold to the server’s state through cuts and reloads', async (t) => {
  const seed = Number(process.env.SEED ?? Math.floor(Math.random() * 1e9));
  t.diagnostic(`SEED=${seed}`);
  let state = (seed % 2147483646) + 1;
  const random = (n) => {
    state = (state * 48271) % 2147483647;
    return state % n;
  };
  const pick = (list) => list[random(list.length)];

  const { proxy, open } = await newBrowser(t, 'ann');
  await server.token('bob');
  await server.call('PUT', 'users/bob/follow', {}, 'ann');
  const asBob = (method, route, body) => server.call(method, route, body, 'bob');
  const asAnn = (method, route, body) => server.call(method, route, body, 'ann');
  const make = async (kind) => (await asBob('POST', kind, { name: kind, members: ['ann'] })).conv;
  const [direct, group, channel, unsteady] = [directConv('ann', 'bob'), await make('groups'), await make('channels'), await make('groups')];
  const steady = [direct, group, channel];
  const convs = [...steady, unsteady];
  const openTab = async () => {
    const store = await open();
    [store.feed('home'), store.profile('bob'), store.list('pin.list', { conv: group }), ...convs.map((conv) => store.messages(conv))].forEach(observe);
    return store;
  };
  const tabs = [await openTab(), await openTab()];
  const [bobs, posts, written] = [[await asBob('POST', 'messages', { conv: direct, text: 'first' })], [], []];
  const somewhere = () => {
    const { conv, seq } = pick(bobs);
    return `${path(conv)}/messages/${seq}`;
  };
  // The server may refuse these: the message may be recalled, or the user out of the group.
  const mayFail = (work) => work.catch(() => {});
  let draft;
  const bobWrites = async (text) => {
    const conv = pick(convs);
    bobs.push(await asBob('POST', 'messages', { conv, text, poll: { options: ['a', 'b'] }, mentions: conv === unsteady || random(4) ? [] : ['ann'] }));
  };
  const annWrites = (text) => {
    const [tab, conv] = [random(2), pick(steady)];
    tabs[tab].send({ conv, text });
    written.push({ tab, conv, text });
  };
  const steps = [
    bobWrites, bobWrites, bobWrites, annWrites, annWrites,
    (text) => mayFail(asBob('PATCH', somewhere(), { text })),
    () => mayFail(asBob('DELETE', somewhere())),
    () => mayFail(pick([asAnn, asBob])(pick(['PUT', 'DELETE']), `${somewhere()}/reactions/x`)),
    async () => {
      const poll = somewhere();
      for (const voter of [asAnn, asBob]) await mayFail(voter('PUT', `${poll}/vote`, { options: pick([[], [0], [1]]) }));
    },
    () => mayFail(asAnn('PUT', `${somewhere()}/hidden`)),
    () => mayFail(asBob(pick(['PUT', 'DELETE']), somewhere().replace('messages', 'pins'))),
    (text) => mayFail(asBob('POST', 'messages', { conv: bobs.at(-1).conv, thread: bobs.at(-1).seq, text })),
    () => asAnn('PATCH', path(pick(steady)), { [pick(['muted', 'pinned', 'archived'])]: random(2) === 0 }),
    () => mayFail(asAnn('PATCH', path(unsteady), { cleared_seq: random(9) })),
    () => asBob(pick(['PUT', 'PUT', 'DELETE']), `${path(unsteady)}/members/ann`),
    () => pick(tabs).markRead(pick(steady), random(20)),
    (name) => asBob('PATCH', 'me', { name }),
    async (text) => posts.push(await asBob('POST', 'posts', { feed: 'home', text })),
    () => posts.length > 0 && mayFail(asBob('DELETE', `posts/${pick(posts).id}`)),
    (text) => pick(tabs).setDraft(direct, (draft = text)),
    async (text) => {
      const { conv, seq } = await asBob('POST', 'messages', { conv: pick(steady), streaming: true });
      for (const part of [1, 2, 3]) await asBob('POST', `${path(conv)}/messages/${seq}/parts`, { part, text, done: part === 3 && random(2) === 0 });
    },
    () => proxy.cut(),
    async () => {
      const tab = random(2);
      await tabs[tab].close();
      tabs[tab] = await openTab();
    },
  ];

  const comparable = ({ seq, version, text, recalled, reactions, poll, pinned, streaming, thread }) => ({ seq, version, text, recalled, reactions, poll, pinned, streaming, thread });
  const summary = ({ conv, unread, mentioned, muted, pinned, last_seq, read_seq, last_message }) => ({ conv, unread, mentioned, muted, pinned, last_seq, read_seq, last: last_message?.seq });
  const byConv = (list) => list.map(summary).sort((a, b) => a.conv.localeCompare(b.conv));
  const stored = (conv) => asAnn('GET', `${path(conv)}/messages?after=0&limit=500`).then(({ items }) => items, () => []);
  const agree = async (store) => {
    await until(() => store.sends.getSnapshot().length === 0 && store.client.state === 'live');
    const list = store.conversations.getSnapshot;
    await becomes(() => [byConv(list().items), byConv(list().archived), list().unread], async () => {
      const [shown, archived] = [await asAnn('GET', 'conversations'), await asAnn('GET', 'conversations?archived=true')];
      return [byConv(shown.items), byConv(archived.items), shown.total_unread];
    });
    for (const conv of convs) {
      const history = store.messages(conv);
      await history.refresh();
      while (history.getSnapshot().hasEarlier) await history.loadEarlier();
      await becomes(() => history.getSnapshot().items.map(comparable), async () => (await stored(conv)).map(comparable));
    }
    const seqs = ({ items }) => items.map(({ seq }) => seq);
    await becomes(() => seqs(store.list('pin.list', { conv: group }).getSnapshot()), async () => seqs(await asAnn('GET', `${path(group)}/pins`)));
    await becomes(() => store.profile('bob').getSnapshot().name, async () => (await asAnn('GET', 'users/bob')).name);
    await becomes(() => store.draft(direct).getSnapshot(), () => draft);
    const feed = store.feed('home');
    await becomes(() => texts(feed.getSnapshot), async () => {
      if (feed.getSnapshot().newCount > 0) feed.showNew();
      return (await asAnn('GET', 'feeds/home?limit=20')).items.map(({ text }) => text);
    });
  };

  for (let round = 0; round < Number(process.env.ROUNDS ?? 4); round++) {
    proxy.budget = () => (random(2) ? Infinity : 2000 + random(30_000));
    for (const text of numbered(`round ${round} step`, 60)) await pick(steps)(text);
    proxy.budget = () => Infinity;
    for (const store of tabs) await agree(store);
  }
  for (const conv of steady) {
    const arrived = (await stored(conv)).filter(({ from }) => from === 'ann').map(({ text }) => text);
    const expected = written.filter((send) => send.conv === conv);
    assert.deepEqual(arrived.toSorted(), expected.map(({ text }) => text).sort(), 'each is sent once');
    for (const tab of [0, 1]) {
      const own = expected.filter((send) => send.tab === tab).map(({ text }) => text);
      assert.deepEqual(arrived.filter((text) => own.includes(text)), own, 'a tab’s sends keep their order');
    }
  }
});

test('it opens offline with what it had, and sends what two tabs wrote meanwhile', async (t) => {
  const { proxy, open } = await newBrowser(t, 'cy');
  await server.call('PUT', 'admin/users/di', { name: 'Diana' });
  const { conv } = await server.tell('di', 'cy', 'read me later');
  const first = await open();
  await until(() => first.messages(conv).getSnapshot().loaded);
  proxy.budget = () => 1;
  await first.close();

  const [one, two] = [await open(), await open()];
  assert.deepEqual(texts(one.messages(conv).getSnapshot), ['read me later']);
  assert.deepEqual([one.conversations.getSnapshot().unread, one.profile('di').getSnapshot().name], [1, 'Diana']);
  one.send({ to: 'di', text: 'from one' });
  two.send({ to: 'di', text: 'from two' });
  await Promise.all([one.close(), two.close()]);

  proxy.budget = () => Infinity;
  const last = await open();
  const history = observe(last.messages(conv));
  await becomes(() => texts(history).sort(), () => ['from one', 'from two', 'read me later']);
  await last.close({ forget: true });
  assert.equal((await open()).conversations.getSnapshot().loaded, false);
});

test('a refused send outlives a reload, and can be sent again from another tab', async (t) => {
  const { open } = await newBrowser(t, 'ed');
  await server.token('flo');
  await server.call('PUT', 'blocks/ed', {}, 'flo');
  const first = await open();
  const id = first.send({ to: 'flo', text: 'let me in' });
  await until(() => first.sends.getSnapshot()[0].error);
  await first.close();
  const [one, two] = [await open(), await open()];
  assert.equal(one.sends.getSnapshot()[0].error.code, 'forbidden');
  await server.call('DELETE', 'blocks/ed', undefined, 'flo');
  two.sends.retry(id);
  await until(() => one.sends.getSnapshot().length === 0);
  await becomes(() => texts(observe(one.messages(directConv('ed', 'flo')))), () => ['let me in']);
});

test('a history jumps to an old message and pages back to the latest, and its snapshots are stable', async (t) => {
  const { open } = await newBrowser(t, 'gil');
  const lines = numbered('line', 170);
  for (const text of lines) await server.tell('gil', 'gil', text);
  const store = await open();
  const history = store.messages(directConv('gil', 'gil'));
  const snapshot = observe(history);
  await history.jumpTo(10);
  assert.deepEqual(texts(snapshot), lines.slice(0, 60));
  await server.tell('gil', 'gil', 'new');
  while (snapshot().hasLater) await history.loadLater();
  assert.deepEqual(texts(snapshot), [...lines, 'new']);
  assert.equal(snapshot(), snapshot());
  assert.equal(store.messages(directConv('gil', 'gil')), history);
});

test('a cancelled call is never sent, and a create repeated after a lost reply makes one', async (t) => {
  const { proxy, open } = await newBrowser(t, 'hal');
  const store = await open();
  const groups = async () => (await server.call('GET', 'conversations', undefined, 'hal')).items.map(({ name }) => name);
  const cancelled = (name, cancel) => assert.rejects(store.call('group.create', { name }, { signal: cancel.signal }), { name: 'AbortError' });
  const [early, late] = [new AbortController(), new AbortController()];
  const neverSent = cancelled('never', early);
  early.abort();
  await neverSent;

  await until(() => store.client.state === 'live');
  proxy.deafen();
  const lost = cancelled('once', late);
  await until(async () => (await groups()).length > 0);
  late.abort();
  await lost;
  proxy.cut();
  assert.equal((await store.call('group.create', { name: 'once' })).duplicate, true);
  assert.deepEqual(await groups(), ['once']);
});

test('it works with an AbortSignal that has no reason, as React Native’s', async (t) => {
  const { prototype } = AbortSignal;
  const token = await server.token('ivy');
  t.mock.getter(prototype, 'reason', () => undefined);
  t.mock.method(prototype, 'throwIfAborted', () => assert.fail('there is no throwIfAborted'));
  const store = await Store.open({ url: server.url, user: 'ivy', token });
  assert.equal((await store.call('user.get', { user: 'ivy' })).id, 'ivy');
  const cut = store.call('sync', { cursor: 'now', wait: 5 });
  await store.close();
  await assert.rejects(cut, { code: 'unavailable', message: 'the client is closed' });
});

test('a message request stays out of the list and its total until it is accepted', async (t) => {
  const { open } = await newBrowser(t, 'shy');
  await server.call('PATCH', 'me', { privacy: { messages: 'request' } }, 'shy');
  // With the sender's own token, since what the admin key writes is never a request.
  const write = async (from) => {
    const headers = { Authorization: `Bearer ${await server.token(from)}` };
    assert.ok((await fetch(`${server.url}/v1/messages`, { method: 'POST', headers, body: JSON.stringify({ to: 'shy', text: 'hello' }) })).ok);
  };
  await write('early');
  const store = await open();
  const snapshot = observe(store.conversations);
  const peers = (list) => list.map(({ peer }) => peer);
  const lists = () => [peers(snapshot().items), peers(snapshot().requests), snapshot().unread];
  await becomes(lists, () => [[], ['early'], 0]);
  await write('late');
  await becomes(lists, () => [[], ['late', 'early'], 0]);
  await store.call('conversation.update', { conv: directConv('shy', 'early'), accepted: false });
  await store.call('conversation.update', { conv: directConv('shy', 'late'), accepted: true });
  await becomes(lists, () => [['late'], [], 1]);
});
