// Channels, threads, streams and invitations in the SDK, against a real server.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { connected, memoryStorage, newClient, numbered } from './support/clients.js';
import { Proxy } from './support/proxy.js';
import { Server } from './support/server.js';
import { until } from './support/until.js';

let server;
before(async () => (server = await Server.start('--rate-limit', '0')));
after(() => server.dispose());

async function channelOf(key, ...members) {
  await Promise.all(members.map((user) => server.token(user)));
  return (await server.call('PUT', `admin/channels/${key}`, { members })).conv;
}

async function announce(conv, texts) {
  for (const text of texts) await server.call('POST', `admin/conversations/${encodeURIComponent(conv)}/messages`, { text });
}

/** A connected client that keeps its channels' texts. It returns once it has a cursor for each of `convs`. */
async function listening(t, user, convs, { storage = memoryStorage(), ...options } = {}) {
  const placed = new Set();
  const watched = { getItem: storage.getItem, setItem: (key, value) => (placed.add(key.split(' ').at(-1)), storage.setItem(key, value)) };
  const client = await newClient(t, server, user, { ...options, storage: watched });
  client.heard = [];
  client.on('channel', ({ type, data }) => type === 'message.created' && data.text && client.heard.push(data.text));
  await client.connect();
  await until(() => convs.every((conv) => placed.has(conv)));
  return client;
}

async function expectHeard(client, texts) {
  await until(() => client.heard.length >= texts.length);
  assert.deepEqual(client.heard, texts);
}

test('pushes that are missed or repeated are made good, apart from sync', async (t) => {
  const conv = await channelOf('lossy', 'lossy');
  const texts = numbered('n', 30);
  let dropped = 0;
  class Lossy extends WebSocket {
    set onmessage(listener) {
      super.onmessage = (event) => {
        const { push, data } = JSON.parse(event.data);
        const unlucky = push === 'channel' && data.items.every((item) => /^n \d?[0145]$/.test(item.data?.text));
        if (unlucky) return void dropped++;
        listener(event);
        if (push === 'channel') listener(event);
      };
    }
  }
  const client = await listening(t, 'lossy', [conv], { WebSocket: Lossy });
  await announce(conv, texts);
  await expectHeard(client, texts);
  assert.ok(dropped > 0);
  assert.deepEqual(client.texts.filter(Boolean), []);
});

test('what a quiet channel got during an outage or a reload arrives once', async (t) => {
  const conv = await channelOf('quiet', 'away');
  const proxy = await Proxy.to(server);
  t.after(() => proxy.close());
  const options = { url: proxy.url, storage: memoryStorage() };
  const texts = numbered('n', 9);
  const first = await listening(t, 'away', [conv], options);
  proxy.deafen();
  await announce(conv, texts.slice(0, 3));
  proxy.cut();
  await expectHeard(first, texts.slice(0, 3));
  first.close();

  await announce(conv, texts.slice(3, 6));
  const second = await listening(t, 'away', [], options);
  await announce(conv, texts.slice(6));
  await expectHeard(second, texts.slice(3));
});

test('a channel whose cursor is refused resets, and goes on from now', async (t) => {
  const conv = await channelOf('replaced', 'resetter');
  const storage = memoryStorage();
  storage.setItem(`imserver ${server.url}/v1/ resetter cursor ${conv}`, '"from another server"');
  const client = await newClient(t, server, 'resetter', { storage });
  const heard = [];
  client.on('channel', ({ data }) => heard.push(data.text));
  client.on('channel.reset', (reset) => heard.push(reset.conv));
  await client.connect();
  await until(() => heard.length > 0);
  await announce(conv, ['fresh']);
  await until(() => heard.length > 1);
  assert.deepEqual(heard, [conv, 'fresh']);
});

test('an invited user follows a channel from joining it, and hears a stream’s parts', async (t) => {
  const [host, guest] = [await connected(t, server, 'host'), await listening(t, 'guest', [])];
  const { conv } = await host.call('channel.create', { name: 'news' });
  await guest.call('invite.accept', { code: (await host.call('invite.create', { conv, max_uses: 1 })).code });
  const parts = [];
  guest.on('part', ({ part, text }) => parts.push([part, text]));
  await until(async () => {
    await host.send({ conv, text: 'are you there?' });
    return guest.heard.length > 0;
  });
  const { seq } = await host.send({ conv, streaming: true });
  await host.call('message.append', { conv, seq, part: 1, text: 'one ' });
  await until(() => parts.length > 0);
  await host.call('message.append', { conv, seq, part: 2, text: 'two', done: true });
  assert.deepEqual(parts[0], [1, 'one ']);
  assert.equal((await guest.call('message.get', { conv, seq })).text, 'one two');

  const reply = await guest.send({ conv, thread: seq, text: 'thanks' });
  assert.deepEqual([reply.seq, reply.parent], [1, { conv, seq }]);
  await until(() => host.texts.includes('thanks'));
});

test('a part whose reply is lost is sent again, and added once', async (t) => {
  const proxy = await Proxy.to(server);
  t.after(() => proxy.close());
  const bot = await connected(t, server, 'bot', { url: proxy.url });
  const { conv, seq } = await bot.send({ to: 'bot', streaming: true });
  const text = async () => (await server.call('GET', `conversations/${conv}/messages/${seq}`, undefined, 'bot')).text;
  proxy.deafen();
  const appended = bot.call('message.append', { conv, seq, part: 1, text: 'once' });
  await until(text);
  proxy.cut();
  assert.equal((await appended).part, 1);
  assert.equal(await text(), 'once');
});

test('a stream that was cut short is replaced when it runs again', async (t) => {
  const bot = await connected(t, server, 'crasher');
  const { conv, seq } = await bot.send({ to: 'crasher', client_id: 'crashed', streaming: true });
  await bot.call('message.append', { conv, seq, part: 1, text: 'old' });
  function* failing() {
    yield 'old';
    throw new RangeError('the model is away');
  }
  await assert.rejects(bot.stream({ conv, client_id: 'failed' }, failing()), RangeError);
  for (const [i, client_id] of ['crashed', 'failed', 'fresh'].entries()) {
    for (const chunks of [['new ', 'text'], ['never read']]) {
      const whole = await bot.stream({ conv, client_id }, chunks);
      assert.deepEqual([whole.seq, whole.text, whole.streaming, whole.interrupted], [i + 1, 'new text', undefined, undefined]);
    }
  }
});
