// What is gone leaves the screen and the browser's own IndexedDB.
import assert from 'node:assert/strict';
import { before, describe, test } from 'node:test';
import { savedText } from './support/saved.js';
import { demoStage, needsChromium } from './support/stage.js';
import { until } from './support/until.js';

const gone = { state: 'detached' };

describe('what is gone from the demo', needsChromium, () => {
  const stage = demoStage();
  let server, me;
  const saved = () => me.page.evaluate(savedText);
  const isSaved = (text) => until(async () => (await saved()).includes(text), `${text} is saved`);
  const shown = async () => (await me.page.content()) + (await me.page.locator('im-chat .root').allTextContents());
  const leaves = (text) => until(async () => !((await saved()) + (await shown())).includes(text), `${text} is gone`);

  before(async () => {
    server = await stage.start('--rate-limit', '0');
    for (const user of ['me', 'ann']) await server.token(user);
    await server.tell('ann', 'me', 'lasting');
    me = await stage.visit(server.url);
    await me.signIn('me');
  });

  test('a message expires offline, with its preview and its count', async () => {
    await server.call('PATCH', 'conversations/conv:ann:me', { settings: { retention_seconds: 600 } }, 'ann');
    await server.tell('ann', 'me', 'brief');
    await me.chat('ann').getByText('brief').waitFor();
    await until(async () => (await me.page.title()).startsWith('(2)'));
    await isSaved('brief');
    await me.toggleOffline();
    await me.page.evaluate(() => {
      const now = Date.now;
      Date.now = () => now() + 601_000;
    });
    await leaves('brief');
    await until(async () => (await me.page.title()).startsWith('(1)'));
    await isSaved('lasting');
    await me.page.reload();
  });

  test('a recall takes a message out of its quote, and ends an edit of it', async () => {
    const { seq } = await server.tell('me', 'ann', 'regretted');
    await server.call('POST', 'messages', { to: 'me', text: 'an answer', reply_to: seq }, 'ann');
    await me.chat('ann').click();
    await me.root.locator('.quote', { hasText: 'regretted' }).waitFor();
    await me.field('Message').press('ArrowUp');
    await me.root.getByText('Edit message').waitFor();
    await server.call('DELETE', `conversations/conv:ann:me/messages/${seq}`, undefined, 'me');
    await me.root.getByText('Edit message').waitFor(gone);
    await leaves('regretted');
    await me.message('an answer').waitFor();
  });

  test('a thread stays open when its parent goes', async () => {
    const { conv, seq } = await server.tell('me', 'ann', 'a parent');
    await server.call('POST', 'messages', { conv, thread: seq, text: 'a reply' }, 'ann');
    await me.message('a parent').getByRole('button', { name: /1 reply/ }).click();
    await me.message('a reply').waitFor();
    await server.call('PUT', `conversations/${conv}/messages/${seq}/hidden`, {}, 'me');
    await leaves('a parent');
    await me.message('a reply').waitFor();
  });

  test('signing out, and being erased, leave nothing in the browser', async () => {
    const signOut = async () => {
      await me.root.getByTitle('Your account').click();
      await me.press('Sign out');
    };
    for (const end of [signOut, () => server.call('DELETE', 'admin/users/me')]) {
      if (end !== signOut) await me.signIn('me');
      await me.chat('ann').click();
      await me.field('Message').fill('a draft');
      await isSaved('a draft');
      await end();
      await me.field('Your own user ID').waitFor();
      assert.deepEqual(await me.page.evaluate(() => indexedDB.databases()), []);
    }
  });
});
