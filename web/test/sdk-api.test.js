// The SDK's operations against a real server that has its rate limit on and forgets events quickly.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { after, before, test } from 'node:test';
import { Client, directConv } from '../sdk/src/index.js';
import { connected, memoryStorage, newClient, numbered } from './support/clients.js';
import { Server } from './support/server.js';
import { until } from './support/until.js';

let server;
before(async () => (server = await Server.start()));
after(() => server.dispose());

test('options are checked at once', () => {
  const good = { url: 'http://127.0.0.1', user: 'a', token: 't' };
  assert.throws(() => new Client({ ...good, user: undefined }), /user option/);
  assert.throws(() => new Client({ ...good, url: 'ws://127.0.0.1' }), /http/);
});

test('directConv names a conversation as the server does', async (t) => {
  const ids = ['auth0|5f7c', 'eu:9f%2e', 'eu', '张三', 'a/b', '😀', 'ｚ'];
  const clients = await Promise.all(ids.map((id) => connected(t, server, id)));
  for (const [i, from] of ids.entries()) {
    for (const to of ids) assert.equal((await clients[i].call('message.send', { to, text: 'x' })).conv, directConv(from, to));
  }
});

test('the outbox keeps its order through the rate limit', async (t) => {
  const limited = await Server.start('--rate-limit', '4');
  t.after(() => limited.dispose());
  let refusals = 0;
  class Counting extends WebSocket {
    constructor(url) {
      super(url);
      this.addEventListener('message', ({ data }) => JSON.parse(data).error?.code === 'rate_limited' && refusals++);
    }
  }
  const client = await connected(t, limited, 'hasty', { WebSocket: Counting });
  await Promise.all(numbered('burst', 204).map((text) => client.call('message.send', { to: 'hasty', text })));
  refusals = 0;
  const texts = numbered('queued', 10);
  const acks = await Promise.all(texts.map((text) => client.send({ to: 'hasty', text })));
  assert.deepEqual(acks.map((message) => message.seq), texts.map((_, i) => 205 + i));
  assert.ok(refusals > 0);
});

test('a refused message fails alone', async (t) => {
  const client = await connected(t, server, 'careless');
  const deep = Array.from({ length: 40 }).reduce((inner) => ({ inner }), {});
  const bad = [
    [{ text: 'x'.repeat(40_000) }, 'too_large'],
    [{ text: '字'.repeat(100_000) }, 'too_large'],
    [{ text: '\ud83d' }, 'invalid'],
    [{ custom: deep }, 'invalid'],
    [{ txet: 'typo' }, 'invalid'],
    [{ text: 'x', conv: 'conv:a:b' }, 'invalid'],
    [{ text: 'x', to: 'nobody' }, 'not_found'],
  ];
  const refusals = bad.map(([draft, code]) => assert.rejects(client.send({ to: 'careless', ...draft }), { name: 'ImError', code }));
  assert.equal((await client.send({ to: 'careless', text: 'fine' })).seq, 1);
  await Promise.all(refusals);
  assert.deepEqual(client.outbox, []);
});

test('a call fails at once on a closed client, and in time on an absent server', async (t) => {
  const client = await newClient(t, server, 'patient', { token: () => new Promise(() => {}), timeoutMs: 50 });
  await assert.rejects(client.call('conversation.list'), { code: 'unavailable', message: /not connected/ });
  const connecting = assert.rejects(client.connect(), { message: /closed/ });
  await assert.rejects(client.call('conversation.list'), { code: 'unavailable', message: /timed out/ });
  client.close();
  await connecting;
});

test('an expired cursor causes one reset, and the stream goes on from now', async (t) => {
  const forgetful = await Server.start('--sync-retention', '1s');
  t.after(() => forgetful.dispose());
  const storage = memoryStorage();
  const client = await connected(t, forgetful, 'sleeper', { storage });
  const { next_cursor } = await client.call('sync', { cursor: 'now' });
  client.close();
  await forgetful.tell('sleeper', 'sleeper', 'forgotten');
  await until(() => forgetful.call('GET', `sync?cursor=${next_cursor}`, undefined, 'sleeper').then(() => false, (error) => /cursor_expired/.test(error)));

  let resets = 0;
  client.on('reset', () => resets++);
  await client.connect();
  await client.send({ to: 'sleeper', text: 'fresh' });
  await until(() => client.texts.length > 0);
  assert.deepEqual([resets, client.texts], [1, ['fresh']]);
});

test('files go up and are deleted', async (t) => {
  const client = await newClient(t, server, 'uploader');
  const file = await client.upload(new File(['héllo'], '笔记 & co.txt', { type: 'text/plain' }));
  assert.deepEqual([file.name, file.size], ['笔记 & co.txt', 6]);
  const url = new URL(file.url, server.url);
  assert.equal(await (await fetch(url)).text(), 'héllo');
  await client.deleteFile(file.url);
  assert.equal((await fetch(url)).status, 404);
  await assert.rejects(client.deleteFile(file.url), { code: 'not_found' });
});

test('an upload goes with its message and loses its position, unless its options say otherwise', async (t) => {
  const client = await connected(t, server, 'photographer');
  const photo = readFileSync(new URL('../../files/internal/location/testdata/sample.jpg', import.meta.url));
  const upload = (options) => client.upload(new Blob([photo], { type: 'image/jpeg' }), options);
  const download = ({ url }) => fetch(new URL(url, server.url));
  const isWhole = async (file) => photo.equals(Buffer.from(await (await download(file)).arrayBuffer()));
  const [kept, attached] = [await upload({ keep: true, original: true }), await upload({ attached: true })];
  assert.equal(await isWhole(attached), false);
  const { conv, seq } = await client.send({ to: 'photographer', attachments: [kept, attached] });
  await client.call('message.recall', { conv, seq });
  await until(async () => (await download(attached)).status === 404);
  assert.equal(await isWhole(kept), true);
  await assert.rejects(upload({ attached: true, keep: true }), { code: 'invalid' });
});

test('an upload’s link works under a prefix, and can be attached', async (t) => {
  const front = createServer((asked, answer) => {
    if (!asked.url.startsWith('/im/')) return void answer.writeHead(404).end();
    const passed = request(server.url + asked.url.slice('/im'.length), { method: asked.method, headers: asked.headers });
    asked.pipe(passed).on('response', (response) => response.pipe(answer.writeHead(response.statusCode, response.headers)));
  }).listen(0, '127.0.0.1');
  await once(front, 'listening');
  t.after(() => front.close().closeAllConnections());
  const url = `http://127.0.0.1:${front.address().port}/im`;
  const file = await (await newClient(t, server, 'prefixed', { url })).upload(new File(['found'], 'a.txt', { type: 'text/plain' }));
  assert.equal(await (await fetch(new URL(file.url, url))).text(), 'found');
  await server.call('POST', 'messages', { to: 'prefixed', attachments: [file] }, 'prefixed');
});

test('an upload that waits for a token can be cancelled', async (t) => {
  const client = await newClient(t, server, 'cancelling', { token: () => new Promise(() => {}), timeoutMs: 500 });
  await assert.rejects(client.upload(new Blob(['x']), { signal: AbortSignal.abort() }), { name: 'AbortError' });
});

test('every chat operation works', async (t) => {
  const [ann, ben] = await Promise.all(['ann', 'ben'].map((user) => connected(t, server, user)));
  await server.token('cy');
  const { conv } = await ann.call('group.create', { name: 'g', members: ['ben'] });
  const { seq } = await ann.send({ conv, text: 'first', mentions: ['ben'] });
  assert.equal((await ben.call('conversation.get', { conv })).mentioned, true);
  assert.equal((await ann.call('message.edit', { conv, seq, text: 'second' })).text, 'second');
  for (const emoji of ['👍', '🎉']) await ben.call('reaction.add', { conv, seq, emoji });
  await ben.call('reaction.remove', { conv, seq, emoji: '🎉' });
  const latest = async () => (await ben.call('message.list', { conv, before: seq + 1, limit: 1 })).items[0];
  assert.deepEqual((await latest()).reactions, { '👍': { count: 1, me: true } });
  await ann.call('message.recall', { conv, seq });
  assert.equal((await latest()).recalled, true);

  const typing = new Promise((resolve) => ann.on('typing', resolve));
  await ben.call('conversation.typing', { conv });
  assert.deepEqual(await typing, { conv, user: 'ben' });
  await ben.call('conversation.delivered', { conv, seq });
  await ben.call('conversation.read', { conv, seq });
  await ben.call('conversation.update', { conv, pinned: true });
  await until(async () => (await ben.call('conversation.list')).items.some((c) => c.pinned && c.read_seq === seq));

  await ann.call('member.put', { conv, user: 'cy', role: 'admin' });
  await ann.call('member.remove', { conv, user: 'ben' });
  assert.deepEqual((await ann.call('member.list', { conv })).items.map((m) => `${m.user} ${m.role}`).sort(), ['ann owner', 'cy admin']);

  await ann.call('user.update', { name: 'Ann' });
  assert.equal((await ben.call('user.get', { user: 'ann' })).name, 'Ann');
  assert.equal((await ben.call('user.list', { id: ['ann', 'cy'] })).items.length, 2);
  await ann.call('block.add', { user: 'ben' });
  assert.deepEqual((await ann.call('block.list')).items.map((item) => item.user), ['ben']);
  await assert.rejects(ben.send({ to: 'ann', text: 'hello?' }), { code: 'forbidden' });
  await ann.call('block.remove', { user: 'ben' });
  await ben.send({ to: 'ann', text: 'hello!' });
});

test('every feed and notice operation works', async (t) => {
  const [dee, eli] = await Promise.all(['dee', 'eli'].map((user) => connected(t, server, user)));
  const users = async (client, op, data) => (await client.call(op, data)).items.map((item) => item.user).join();
  assert.equal((await dee.call('friend.add', { user: 'eli' })).state, 'outgoing');
  await until(async () => (await users(eli, 'friend.list')) === 'dee');
  await dee.call('friend.remove', { user: 'eli' });
  await eli.call('follow.add', { user: 'dee' });
  assert.equal(await users(eli, 'following.list', { user: 'eli' }), 'dee');
  await until(async () => (await users(dee, 'follower.list', { user: 'dee' })) === 'eli');

  const { head } = await eli.call('feed.list', { feed: 'home' });
  const { id: post } = await dee.call('post.create', { feed: 'home', text: 'draft' });
  assert.equal((await eli.call('feed.count', { feed: 'home', since: head, wait: 30 })).count, 1);
  await dee.call('post.edit', { post, text: 'final' });
  assert.equal((await eli.call('post.list', { user: 'dee' })).items[0].text, 'final');
  await eli.call('like.add', { post });
  assert.equal(await users(dee, 'like.list', { post }), 'eli');
  await eli.call('like.remove', { post });
  const comment = await eli.call('comment.add', { post, text: 'nice' });
  assert.equal((await dee.call('comment.list', { post })).items[0].id, comment.id);
  await dee.call('comment.delete', { post, comment: comment.id });
  const { like_count, comment_count } = await eli.call('post.get', { post });
  assert.deepEqual([like_count, comment_count], [0, 0]);
  await dee.call('post.delete', { post });
  await assert.rejects(eli.call('post.get', { post }), { code: 'not_found' });
  await eli.call('follow.remove', { user: 'dee' });

  const created = new Promise((resolve) => eli.on('notice.created', resolve));
  await server.call('POST', 'admin/notices', { title: 'Hello', audience: { users: ['eli'] } });
  await eli.call('notice.read', { id: (await created).id });
  const { items, unread } = await eli.call('notice.list');
  assert.deepEqual([items[0].title, unread], ['Hello', 0]);
});
