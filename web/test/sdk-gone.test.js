// What is gone from the server leaves the store's memory and its saved copies, and nothing else does.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { IDBFactory } from 'fake-indexeddb';
import { Client, ImError, Store } from '../sdk/src/index.js';
import { connected, memoryStorage } from './support/clients.js';
import { savedText } from './support/saved.js';
import { Server } from './support/server.js';
import { until } from './support/until.js';

let server;
before(async () => (server = await Server.start('--rate-limit', '0')));
after(() => server.dispose());

/** A user's browser, and a peer who shares a group with them. Nothing is observed or polled, so only what is under test can drop a copy. */
async function scene(t, user, on = server) {
  const [token, indexedDB, peer] = [await on.token(user), new IDBFactory(), `${user}-peer`];
  await on.token(peer);
  const asPeer = (method, path, body) => on.call(method, path, body, peer);
  const { conv } = await asPeer('POST', 'groups', { name: 'the group', members: [user] });
  const parts = [];
  const open = async ({ online = true } = {}) => {
    const store = await Store.open({ url: on.url, user, token: online ? token : () => new Promise(() => {}), timeoutMs: online ? 60_000 : 100, indexedDB, refreshMs: 3_600_000 });
    t.after(() => store.close());
    if (online) await until(() => store.state.getSnapshot() === 'live' && store.conversations.getSnapshot().loaded);
    parts.splice(0, parts.length, store.conversations);
    return store;
  };
  /** Reads a part until it shows some text. */
  const hold = async (part, text) => {
    parts.push(part);
    await until(async () => {
      part.invalidate();
      await part.refresh();
      return JSON.stringify(part.getSnapshot()).includes(text);
    }, `a part shows ${text}`);
  };
  const inMemory = () => JSON.stringify(parts.map((part) => part.getSnapshot()));
  const everywhere = async () => inMemory() + (await savedText(indexedDB));
  const saved = (text) => until(async () => (await savedText(indexedDB)).includes(text), `${text} is saved`);
  const leaves = (text) => until(async () => !(await everywhere()).includes(text), `${text} is gone`);
  const stays = async (text) => {
    assert.ok(inMemory().includes(text), `${text} is still held`);
    await saved(text);
  };
  const say = (text, more) => asPeer('POST', 'messages', { conv, text, ...more });
  return { peer, conv, path: `conversations/${conv}`, indexedDB, asPeer, say, open, hold, saved, leaves, stays, everywhere };
}

const ENDINGS = {
  recalled: (s, { seq }) => s.asPeer('DELETE', `${s.path}/messages/${seq}`),
  edited: (s, { seq }) => s.asPeer('PATCH', `${s.path}/messages/${seq}`, { text: 'something else' }),
  hidden: (s, { seq }) => server.call('PUT', `${s.path}/messages/${seq}/hidden`, {}, 'hidden'),
  cleared: (s, { seq }) => server.call('PATCH', s.path, { cleared_seq: seq }, 'cleared'),
  removed: (s) => s.asPeer('DELETE', `${s.path}/members/removed`),
  erased: (s) => server.call('DELETE', `admin/users/${s.peer}`),
};

for (const [ending, end] of Object.entries(ENDINGS)) {
  test(`a message leaves its history, preview, pin, quote and search result: ${ending}`, async (t) => {
    const s = await scene(t, ending);
    await s.asPeer('PATCH', 'me', { name: 'Its Author' });
    const other = await server.tell(ending, ending, 'lasting');
    const message = await s.say('doomed');
    await s.asPeer('PUT', `${s.path}/pins/${message.seq}`);
    const [store, { conv }] = [await s.open(), s];
    const parts = [store.messages(conv), store.list('pin.list', { conv }), store.item('message.get', { conv, seq: message.seq }), store.list('search', { q: 'doomed' })];
    for (const part of parts) await s.hold(part, 'doomed');
    await s.hold(store.messages(other.conv), 'lasting');
    await s.saved('"text":"doomed"');
    await end(s, message);
    await s.leaves('"text":"doomed"');
    if (ending === 'erased') await s.leaves('Its Author');
    await s.stays('lasting');
  });
}

test('a thread goes with the conversation that the user is removed from, and their own draft stays', async (t) => {
  const s = await scene(t, 'threaded');
  const reply = await s.say('doomed', { thread: (await s.say('parent')).seq, mentions: ['threaded'] });
  const store = await s.open();
  store.setDraft(s.conv, 'my own words');
  for (const part of [store.messages(reply.conv), store.list('thread.list')]) await s.hold(part, 'doomed');
  await s.saved('doomed');
  await s.asPeer('DELETE', `${s.path}/members/threaded`);
  await s.leaves('doomed');
  await s.leaves('the group');
  await s.saved('my own words');
});

test('messages and notices expire offline by the server’s clock, with their previews and counts', async (t) => {
  const s = await scene(t, 'timed');
  await s.say('lasting');
  await s.asPeer('PATCH', s.path, { settings: { retention_seconds: 600 } });
  await s.say('doomed 1');
  await s.say('doomed 2');
  const notify = (text, expires_at) => server.call('POST', 'admin/notices', { text, expires_at, audience: { users: ['timed'] } });
  await notify('doomed notice', new Date(Date.now() + 600_000));
  await notify('lasting notice');
  // The device's clock is a day ahead, which must end nothing early.
  let aheadMs = 86_400_000;
  const now = Date.now;
  t.mock.method(Date, 'now', () => now() + aheadMs);
  const store = await s.open();
  await s.hold(store.messages(s.conv), 'doomed 1');
  for (const text of ['doomed notice', 'lasting notice']) await s.hold(store.list('notice.list'), text);
  await until(() => store.conversations.getSnapshot().unread === 3);
  await s.saved('doomed notice');

  store.client.close();
  aheadMs += 601_000;
  await s.leaves('doomed');
  assert.deepEqual([store.conversations.getSnapshot().unread, store.list('notice.list').getSnapshot().unread], [1, 1]);
  await s.stays('"lasting"');
  await s.stays('lasting notice');
});

test('a page that opens offline never shows what the server’s retention has ended meanwhile', async (t) => {
  const brief = await Server.start('--message-retention', '1h');
  t.after(() => brief.dispose());
  const s = await scene(t, 'aged', brief);
  await s.say('doomed');
  const first = await s.open();
  await s.hold(first.messages(s.conv), 'doomed');
  await first.close();
  await s.saved('doomed');
  const now = Date.now;
  t.mock.method(Date, 'now', () => now() + 3_601_000);
  const store = await s.open({ online: false });
  const [{ name, unread, last_message }] = store.conversations.getSnapshot().items;
  assert.deepEqual([store.messages(s.conv).getSnapshot().items, name, unread, last_message], [[], 'the group', 0, undefined]);
  assert.doesNotMatch(await s.everywhere(), /doomed/);
});

test('a post, a comment or a notice leaves every page as soon as one shows that it is gone', async (t) => {
  const s = await scene(t, 'reader');
  const store = await s.open();
  await store.call('follow.add', { user: s.peer });
  const write = (text) => s.asPeer('POST', 'posts', { feed: 'home', text });
  const [lasting, theirs, own] = [await write('lasting'), await write('their post'), await store.call('post.create', { feed: 'home', text: 'own post' })];
  await store.call('post.create', { feed: 'home', text: 'a repost', repost: theirs.id });
  const comment = await store.call('comment.add', { post: lasting.id, text: 'own comment' });
  await store.call('comment.add', { post: own.id, text: 'under own post' });
  const notice = await server.call('POST', 'admin/notices', { text: 'a notice', audience: { users: ['reader'] } });
  const theirPosts = store.list('post.list', { user: s.peer, feed: 'home' });
  for (const text of ['their post', 'own post', 'a repost']) await s.hold(store.feed('home'), text);
  await s.hold(theirPosts, 'their post');
  await s.hold(store.list('comment.list', { post: lasting.id }), 'own comment');
  await s.hold(store.list('comment.list', { post: own.id }), 'under own post');
  await s.hold(store.list('notice.list'), 'a notice');
  await s.saved('a notice');

  await store.call('post.delete', { post: own.id });
  await store.call('comment.delete', { post: lasting.id, comment: comment.id });
  assert.doesNotMatch(await s.everywhere(), /own post|own comment/);
  await s.asPeer('DELETE', `posts/${theirs.id}`);
  await s.hold(theirPosts, 'lasting');
  await s.leaves('their post');
  await server.call('DELETE', `admin/notices/${notice.id}`);
  await s.leaves('a notice');
  await s.stays('lasting');
  await store.call('block.add', { user: s.peer });
  assert.doesNotMatch(await s.everywhere(), /lasting/);
  await s.stays('a repost');
});

test('what went while the page was closed, or was saved by another tab, leaves unobserved copies too', async (t) => {
  const s = await scene(t, 'absent');
  const [early, late] = [await s.say('while closed'), await s.say('in another tab')];
  const post = await s.asPeer('POST', 'posts', { feed: 'home', text: 'a post' });
  const first = await s.open();
  await s.hold(first.item('message.get', { conv: s.conv, seq: early.seq }), 'while closed');
  await s.hold(first.item('post.get', { post: post.id }), 'a post');
  await first.close();
  await ENDINGS.recalled(s, early);
  await s.asPeer('DELETE', `posts/${post.id}`);
  await s.open();
  await s.leaves('while closed');
  await s.leaves('a post');

  const other = await s.open();
  await s.hold(other.item('message.get', { conv: s.conv, seq: late.seq }), 'in another tab');
  await other.close();
  await ENDINGS.recalled(s, late);
  await until(async () => !(await savedText(s.indexedDB)).includes('in another tab'));
});

for (const [user, end] of Object.entries({ leaving: (store) => store.close({ forget: true }), unwanted: () => server.call('DELETE', 'admin/users/unwanted') })) {
  test(`no tab keeps anything of a user who signs out or is erased: ${user}`, async (t) => {
    const s = await scene(t, user);
    await s.say('doomed');
    const tabs = [await s.open(), await s.open()];
    let forgotten = 0;
    for (const tab of tabs) tab.onForgotten(() => forgotten++);
    await s.hold(tabs[1].messages(s.conv), 'doomed');
    tabs[1].setDraft('a', 'doomed draft');
    tabs[1].send({ to: 'nobody', text: 'doomed send' });
    await s.saved('not_found');
    await end(tabs[0]);
    await until(() => forgotten === 2);
    assert.doesNotMatch(await s.everywhere(), /doomed/);
    assert.deepEqual([await s.indexedDB.databases(), tabs[1].draft('a').getSnapshot(), tabs[1].sends.getSnapshot()], [[], undefined, []]);
  });
}

test('a revocation, a ban or writing to an erased user deletes nothing', async (t) => {
  const s = await scene(t, 'refused');
  await server.tell('refused', 'refused', 'lasting');
  const store = await s.open();
  store.setDraft('a', 'a draft');
  await server.call('DELETE', `admin/users/${s.peer}`);
  await assert.rejects(store.call('message.send', { to: s.peer, text: 'hello?' }), { code: 'not_found' });
  for (const refuse of [() => server.call('POST', 'admin/users/refused/revoke'), () => server.call('PUT', 'admin/users/refused', { banned: true })]) {
    await refuse();
    await until(() => store.client.connect().then(() => false, () => true));
    await s.stays('lasting');
    await s.saved('a draft');
  }
});

test('a client’s stored outbox goes when its backend is refused a token for an erased user', async (t) => {
  const storage = memoryStorage();
  const token = async () => {
    const answer = await (await fetch(`${server.url}/v1/demo/login`, { method: 'POST', body: '{"user": "queued"}' })).json();
    if (answer.error) throw new ImError(answer.error);
    return answer.token;
  };
  const first = await connected(t, server, 'queued', { storage, token });
  first.close();
  void first.send({ to: 'queued', text: 'doomed' });
  await server.call('DELETE', 'admin/users/queued');
  const reopen = () => new Client({ url: server.url, user: 'queued', storage, token });
  const second = reopen();
  assert.equal(second.outbox.length, 1);
  await assert.rejects(second.connect(), { erased: true });
  assert.deepEqual([second.outbox, reopen().outbox], [[], []]);
});

test('a client sends no stored outbox as the new user of its ID, and keeps it through a revocation', async (t) => {
  const options = { storage: memoryStorage(), token: () => server.token('reused') };
  const leaveUnsent = async (text) => {
    const client = await connected(t, server, 'reused', options);
    await until(() => client.outbox.length === 0);
    client.close();
    void client.send({ to: 'reused', text });
  };
  const texts = async () => (await server.call('GET', 'conversations/conv:reused:reused/messages', undefined, 'reused')).items.map(({ text }) => text);
  await leaveUnsent('the old user’s');
  await server.call('DELETE', 'admin/users/reused');
  await until(() => server.call('PUT', 'admin/users/reused', {}).catch(() => false));
  await assert.rejects(connected(t, server, 'reused', options), { erased: true });
  await leaveUnsent('the new user’s');
  await server.call('POST', 'admin/users/reused/revoke');
  await leaveUnsent('never connected');
  assert.deepEqual(await texts(), ['the new user’s']);
});

test('what a client or a store is given during a ban fails, and is not sent after it', async (t) => {
  const s = await scene(t, 'unruly');
  const [store, client] = [await s.open(), await connected(t, server, 'unruly')];
  client.close();
  const waiting = assert.rejects(client.send({ conv: s.conv, text: 'waiting' }), { banned: true });
  await server.call('PUT', 'admin/users/unruly', { banned: true });
  await assert.rejects(client.connect(), { code: 'forbidden', banned: true });
  await waiting;
  await assert.rejects(client.send({ conv: s.conv, text: 'during' }), { banned: true });
  await until(() => store.client.state === 'closed');
  store.sends.retry(store.send({ conv: s.conv, text: 'during' }));

  await server.call('PUT', 'admin/users/unruly', { banned: false });
  await Promise.all([client.connect(), store.client.connect()]);
  await client.send({ conv: s.conv, text: 'after' });
  store.send({ conv: s.conv, text: 'after' });
  await until(() => store.sends.getSnapshot().length <= 1);
  assert.deepEqual(store.sends.getSnapshot().map(({ data, error }) => [data.text, error.banned]), [['during', true]]);
  assert.deepEqual((await s.asPeer('GET', `${s.path}/messages`)).items.flatMap(({ text }) => text ?? []), ['after', 'after']);
});
