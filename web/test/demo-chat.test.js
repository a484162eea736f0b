// The chat keeps the reader's place, says only what is so, and has no dead ends.
import assert from 'node:assert/strict';
import { before, describe, test } from 'node:test';
import { numbered } from './support/clients.js';
import { demoStage, needsChromium } from './support/stage.js';
import { until } from './support/until.js';

const gone = { state: 'detached' };

describe('the demo’s chat', needsChromium, () => {
  const stage = demoStage();
  let server, me;
  const as = (user, method, path, body) => server.call(method, path, body, user);
  const say = (user, conv, text, fields) => as(user, 'POST', 'messages', { conv, text, ...fields });
  const group = async (name, owner = 'ann') => (await as(owner, 'POST', 'groups', { name, members: ['me', 'ann', 'lee'].filter((user) => user !== owner) })).conv;
  const details = (conv) => as('me', 'GET', `conversations/${conv}`);
  const latest = (conv, text) => until(async () => [(await details(conv)).last_message].find((message) => message.text === text));
  const history = () => me.root.locator('.history');
  const frames = () => me.page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
  const topOf = (text) => me.message(text).evaluate((row) => Math.round(row.getBoundingClientRect().top));
  const inView = (text) => me.message(text).evaluate((row) => row.getBoundingClientRect().top < row.closest('.history').getBoundingClientRect().bottom);
  const open = async (name) => {
    await me.chat(name).click();
    await me.root.getByRole('region', { name: `Chat: ${name}` }).waitFor();
  };
  const online = async () => {
    await me.toggleOffline();
    await me.status('Online').waitFor();
  };

  before(async () => {
    server = await stage.start('--rate-limit', '0');
    for (const user of ['me', 'ann', 'lee']) await server.token(user);
    me = await stage.visit(server.url);
    await me.signIn('me');
  });

  describe('in a long history', () => {
    let conv;
    const jump = async () => {
      await me.field('Search chats').fill('pelican');
      await me.root.locator('.chat-row', { hasText: 'ann: a pelican' }).click();
      await me.root.locator('.message:focus', { hasText: 'a pelican' }).waitFor();
      await me.field('Search chats').fill('');
    };

    test('scrolling on from a search hit keeps its place at the last page, and reads nothing unseen', async () => {
      await me.toggleOffline();
      conv = await group('Long');
      await say('ann', conv, 'a pelican');
      for (const text of numbered('line', 90)) await say('ann', conv, `${text}.`);
      await until(async () => (await as('me', 'GET', 'search?q=pelican')).items.length > 0);
      await me.page.reload();
      await jump();
      await history().evaluate((box) => box.scrollTo({ top: box.scrollHeight }));
      await me.message('line 89.').waitFor();
      await frames();
      assert.deepEqual([await inView('line 49.'), await inView('line 89.'), (await details(conv)).unread], [true, false, 91]);
    });

    test('coming back from a thread or another screen keeps it too', async () => {
      await me.act('line 45.', 'Reply in a thread');
      await me.press('Back to the chat');
      await me.message('line 45.').waitFor();
      const top = await topOf('line 45.');
      assert.deepEqual([await inView('line 45.'), await inView('line 89.')], [true, false]);
      await me.tab('People').click();
      await me.tab('Chats').click();
      await open('Long');
      assert.deepEqual([await topOf('line 45.'), (await details(conv)).unread], [top, 91]);
      await me.press('Go to the latest message');
      await until(async () => (await details(conv)).unread === 0);
    });

    test('one who left at the end comes back to what they have not seen', async () => {
      await me.tab('People').click();
      for (const text of numbered('news', 30)) await say('ann', conv, `${text}.`);
      await me.tab('Chats').locator('.badge', { hasText: '30' }).waitFor();
      await me.tab('Chats').click();
      await open('Long');
      assert.deepEqual([await inView('news 0.'), await inView('news 29.'), (await details(conv)).unread], [true, false, 30]);
    });

    test('a message sent offline after a jump has a bubble', async () => {
      await me.page.reload();
      await jump();
      await me.toggleOffline();
      await me.say('from far back');
      await me.tick('from far back', 'Sending').waitFor();
      assert.deepEqual((await me.texts()).slice(-2), ['news 29.', 'from far back']);
      await online();
      await me.tick('from far back', 'Sent').waitFor();
      assert.ok(await inView('from far back'));
    });
  });

  test('a message written offline has its mentions, and an edit has its own', async () => {
    const conv = await group('Names');
    await as('lee', 'PATCH', 'me', { name: '小李' });
    await open('Names');
    await me.toggleOffline();
    await me.say('请@小李看看');
    await online();
    assert.deepEqual((await latest(conv, '请@小李看看')).mentions, ['lee']);
    await me.tick('看看', 'Sent').waitFor();
    for (const [text, mentions] of [['over to @ann now', ['ann']], ['nobody', undefined]]) {
      await me.field('Message').press('ArrowUp');
      await me.say(text);
      assert.deepEqual((await latest(conv, text)).mentions, mentions);
      await me.root.getByText('Edit message').waitFor(gone);
    }
  });

  test('an unsaved edit outlives a reload, and leaves the draft alone', async () => {
    await me.field('Message').fill('a draft');
    await me.act('nobody', 'Edit');
    await me.field('Message').fill('nobody at all');
    await me.page.reload();
    await me.root.getByText('Edit message').waitFor();
    assert.equal(await me.field('Message').inputValue(), 'nobody at all');
    await me.status('Online').waitFor();
    await me.press('Save');
    await me.message('nobody at all').waitFor();
    await until(async () => (await me.field('Message').inputValue()) === 'a draft');
  });

  test('an erased user is not “The app”, and their thread can be opened', async () => {
    await server.token('brief');
    const conv = await group('Ruins', 'brief');
    const { seq } = await say('brief', conv, 'a question');
    await say('ann', conv, 'an answer', { thread: seq });
    await open('Ruins');
    await me.message('a question').waitFor();
    await server.call('DELETE', 'admin/users/brief');
    await me.root.locator('.aside', { hasText: 'Deleted user left' }).waitFor();
    await me.message('Message recalled').getByText('Deleted user').waitFor();
    await me.press('1 reply');
    await me.message('an answer').waitFor();
    await me.root.locator('.parent').getByText('Deleted user').waitFor();
    await me.press('Back to the chat');
    assert.equal(await me.root.getByText('The app').count(), 0);
  });

  test('the keyboard reaches the messages when the last row is an announcement', async () => {
    await me.field('Message').focus();
    await until(async () => {
      await me.page.keyboard.press('Shift+Tab');
      return (await me.root.locator('.message:focus, .is-info:focus').count()) > 0;
    });
    assert.equal(await me.root.locator('.message:focus').count(), 1);
  });

  test('a thread that is not loaded is not called empty', async () => {
    const conv = await group('Threaded');
    const { seq } = await say('ann', conv, 'a parent');
    await say('lee', conv, 'unfetched', { thread: seq });
    await open('Threaded');
    await me.button('1 reply').waitFor();
    await me.toggleOffline();
    await me.press('1 reply');
    await me.root.getByText('Go online to load this chat.').waitFor();
    assert.equal(await history().getByText(/No (messages|replies) yet/).count(), 0);
    await online();
    await me.message('unfetched').waitFor();
  });

  test('a channel’s count follows a join, and an unread archived chat can be found', async () => {
    const { conv } = await as('ann', 'POST', 'channels', { name: 'Wire', members: ['me'], settings: { join: 'open' } });
    await open('Wire');
    await me.root.locator('.subtitle', { hasText: '2 members' }).waitFor();
    await as('lee', 'PUT', `conversations/${conv}/members/lee`, {});
    await me.root.locator('.subtitle', { hasText: '3 members' }).waitFor();

    await server.tell('lee', 'me', 'put away');
    await as('me', 'PATCH', 'conversations/conv:lee:me', { archived: true });
    await me.press('Archived (1)');
    await me.chat('小李').click();
    await me.button('Archived').waitFor();
    await me.press('All');
  });

  test('after New chat, typing goes to the message box, even of the chat that was open', async () => {
    for (const text of ['first words', 'second words']) {
      await me.startChat('ann');
      await me.page.keyboard.type(`${text}\n`);
      await latest('conv:ann:me', text);
    }
  });

  test('a picture that failed comes back with the connection, and a text named .png is a file', async () => {
    const picture = await server.upload('ann', 'shot.png', await me.page.screenshot({ clip: { x: 0, y: 0, width: 90, height: 60 } }));
    await me.page.route('**/v1/files/*', (route) => route.abort());
    await say('ann', 'conv:ann:me', 'unlucky', { attachments: [picture] });
    await me.message('unlucky').getByRole('link', { name: 'shot.png' }).waitFor();
    await me.toggleOffline();
    await me.page.unroute('**/v1/files/*');
    await online();
    await until(() => me.message('unlucky').locator('img').evaluate((img) => img.naturalWidth === 90));
    stage.excuse(/ERR_FAILED/);

    await me.field('Attach pictures or files').setInputFiles({ name: 'notes.png', mimeType: 'image/png', buffer: Buffer.from('only text') });
    await me.button('Remove notes.png').waitFor();
    await me.say('no picture');
    const { attachments } = await latest('conv:ann:me', 'no picture');
    assert.doesNotMatch(attachments[0].mime, /^image/);
    await say('ann', 'conv:ann:me', 'from another app', { attachments: [{ ...attachments[0], mime: 'image/png' }] });
    for (const text of ['no picture', 'from another app']) await me.message(text).getByRole('link', { name: 'notes.png' }).waitFor();
  });

  test('refusals are in plain words', async () => {
    await me.press('New chat');
    await me.field('Name or user ID').fill('nobody');
    await me.press('Open chat');
    await me.root.locator('.toast', { hasText: /^Nobody has that user ID/ }).waitFor();
    await me.press('Close');
    await server.call('PUT', 'admin/filters/rude', { words: ['drat'], action: 'refuse' });
    const refused = async (text, reason) => {
      await me.say(text);
      await me.root.getByRole('alert').getByText(`Not sent: ${reason}`).waitFor();
      await me.press('Discard');
    };
    await refused('drat', 'It has words that are not allowed here.');
    await refused('x'.repeat(33_000), 'That is too long.');
    await as('ann', 'PUT', 'blocks/me', {});
    await refused('hello?', 'You cannot write here at the moment.');
  });

  test('on a phone a reply is cancelled, and at midnight today becomes yesterday', async () => {
    const { conv } = await as('ann', 'POST', 'groups', { name: 'Late', members: ['lee'] });
    const { created_at } = await say('ann', conv, 'a very long line '.repeat(20));
    const phone = await stage.visit(server.url, { viewport: { width: 320, height: 640 }, hasTouch: true, isMobile: true, timezoneId: 'UTC' });
    await phone.page.clock.install({ time: new Date(created_at).setUTCHours(23, 0, 0, 0) });
    await phone.signIn('lee');
    await phone.chat('Late').tap();
    await phone.message('a very long').locator('.text').tap();
    await phone.button('Reply').tap();
    const { x, width } = await phone.button('Cancel').boundingBox();
    assert.ok(x + width <= 320);
    await phone.button('Cancel').tap();
    await phone.root.locator('.composer-context').waitFor(gone);

    await phone.root.locator('.day', { hasText: 'Today' }).waitFor();
    await phone.toggleOffline();
    await phone.page.clock.fastForward('01:00:01');
    await phone.root.locator('.day', { hasText: 'Yesterday' }).waitFor();
    await phone.press('Back to chats');
    await phone.chat('Late').getByText('Yesterday').waitFor();
    await phone.page.close();
  });
});
