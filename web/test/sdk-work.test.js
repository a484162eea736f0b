// The store's work does not grow with what it holds. bench.js has the times.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { IDBDatabase, IDBFactory } from 'fake-indexeddb';
import { Cache } from '../sdk/src/store/cache.js';
import { Marks } from '../sdk/src/store/marks.js';
import { Table } from '../sdk/src/store/table.js';
import { numbered } from './support/clients.js';
import { until } from './support/until.js';

test('a history takes in a message without looking into the others', () => {
  const looked = new Set();
  const message = (seq, version = 1) => new Proxy({ conv: 'group:1', seq, version }, { get: (fields, name) => (looked.add(seq), fields[name]) });
  const cache = new Cache(new Table(), { isLive: () => false });
  const history = cache.get('history', 'message.list', { conv: 'group:1' });
  history.update({ items: Array.from({ length: 100 }, (_, i) => message(i + 1)) });
  const held = [];
  cache.onHeld = (things) => held.push(...things.map(({ seq }) => seq));
  looked.clear();
  for (const heard of [message(101), message(100, 2), message(101)]) history.hear(heard);
  assert.deepEqual([looked, held], [new Set([99, 100, 101]), [101, 100]]);
  assert.deepEqual(history.getSnapshot().items.slice(98).map(({ version }) => version), [1, 2, 1]);
  cache.close();
});

test('many copies are saved in one transaction, and another tab gets them all', async (t) => {
  const indexedDB = new IDBFactory();
  const [table, otherTab] = [await Table.open(indexedDB, 'work'), await Table.open(indexedDB, 'work')];
  t.after(() => Promise.all([table.close(), otherTab.close()]));
  const transaction = t.mock.method(IDBDatabase.prototype, 'transaction');
  const cache = new Cache(table, { isLive: () => false });
  for (const user of numbered('user', 20)) cache.get('profile', 'user.get', { user }).update({ name: user });
  cache.close();
  assert.equal(transaction.mock.callCount(), 1);
  await until(() => otherTab.records.size === 20);
});

test('delivered marks go one by one, the latest first, and a read mark waits for none', async () => {
  const written = [];
  const marks = new Marks(async (op, { conv, seq }) => written.push(`${op.split('.')[1]} ${conv} at ${seq}`), () => true);
  for (const conv of numbered('chat', 4)) marks.raise('conversation.delivered', conv, 1);
  marks.raise('conversation.delivered', 'chat 1', 2);
  marks.raise('conversation.read', 'chat 2', 1);
  assert.deepEqual(written.splice(0), ['delivered chat 0 at 1', 'read chat 2 at 1']);
  await until(() => written.length === 3);
  assert.deepEqual(written, ['delivered chat 1 at 2', 'delivered chat 3 at 1', 'delivered chat 2 at 1']);
});
