// The demo's smaller screens, used by one of the sample accounts.
import assert from 'node:assert/strict';
import { before, describe, test } from 'node:test';
import { numbered } from './support/clients.js';
import { demoStage, needsChromium } from './support/stage.js';
import { until } from './support/until.js';

const gone = { state: 'detached' };

describe('the demo’s screens', needsChromium, () => {
  const stage = demoStage();
  let server, otter;

  before(async () => {
    server = await stage.start();
    otter = await stage.visit(server.url);
    await otter.press('Otter (sample)');
  });

  test('a chat is opened and reacted to with the keyboard alone', async () => {
    const keys = async (...names) => {
      for (const name of names) await otter.page.keyboard.press(name);
    };
    await otter.chat('Heron').waitFor();
    await otter.field('Search chats').focus();
    await keys('Tab', 'Tab', 'Tab', 'Tab', 'ArrowDown', 'ArrowDown', 'ArrowDown', 'Enter');
    await otter.message('Noted').waitFor();
    await keys('Shift+Tab', 'Shift+Tab', 'ArrowUp', 'Tab', 'Enter');
    await otter.button('👍 1', otter.message('And the fourth')).waitFor();
  });

  test('a chat is pinned and muted, and a group is left', async () => {
    await otter.press('Chat details');
    for (const name of ['Pin to the top', 'Mute']) {
      await otter.root.getByRole('switch', { name }).click();
      await otter.root.getByRole('switch', { name, checked: true }).waitFor();
    }
    await otter.press('Close');
    await otter.root.locator('.chat-row').first().getByTitle('Muted').waitFor();
    await otter.chat('Weekend hike').click();
    await otter.press('Chat details');
    await otter.press('Leave group');
    await otter.press('Leave group', otter.root.getByRole('dialog', { name: 'Leave group?' }));
    await otter.chat('Weekend hike').waitFor(gone);
  });

  test('a name and a picture are set', async () => {
    await otter.root.getByTitle('Your account').click();
    await otter.field('Display name').fill('水獺');
    await otter.press('Save');
    const buffer = await otter.page.screenshot({ clip: { x: 0, y: 0, width: 40, height: 40 } });
    await otter.field('Change picture').setInputFiles({ name: 'me.png', mimeType: 'image/png', buffer });
    await otter.root.locator('.me', { hasText: '水獺' }).locator('img').waitFor();
    await otter.press('Close');
  });

  test('a moment is widened, discussed and deleted', async () => {
    await otter.tab('Moments').click();
    await otter.press('Edit post');
    await otter.dialog.getByRole('textbox').fill('now for all friends');
    await otter.dialog.getByLabel('Who can see it').selectOption('All friends');
    await otter.press('Save');
    const post = otter.post('now for all friends');
    await post.waitFor();
    const [{ id }] = (await server.call('GET', 'users/sample-otter/posts?feed=moments', undefined, 'sample-panda')).items;
    await server.call('POST', `posts/${id}/comments`, { text: 'at last' }, 'sample-panda');
    await otter.press('Reply', post);
    await otter.page.keyboard.type('sorry\n');
    await post.locator('.comment', { hasText: '水獺 to 熊猫 Panda (sample) sorry' }).waitFor();
    await otter.press('Delete comment', post.locator('.comment', { hasText: 'sorry' }));
    await post.getByText('sorry').waitFor(gone);

    await otter.tab('Notices').click();
    await otter.press('Mark all read');
    await otter.tab('Notices').locator('.badge').waitFor(gone);
    await otter.press('View', otter.root.locator('.person-row', { hasText: 'commented on your post' }));
    await otter.press('Delete post');
    await otter.press('Delete post', otter.root.getByRole('dialog', { name: 'Delete post?' }));
    await otter.dialog.getByText('This post is not available.').waitFor();
    await otter.press('Close');
    await otter.tab('Moments').click();
    await post.waitFor(gone);
  });

  test('following fills the home feed page by page, and a block empties it', async () => {
    for (const text of numbered('bamboo', 25)) await server.call('POST', 'posts', { feed: 'home', text }, 'sample-panda');
    const openPanda = async () => {
      await otter.tab('People').click();
      await otter.root.getByRole('region', { name: 'Friends' }).getByText('Panda (sample)').click();
    };
    await openPanda();
    await otter.press('Follow', otter.dialog);
    await otter.button('Unfollow', otter.dialog).waitFor();
    await otter.press('Close');
    await until(async () => (await server.call('GET', 'feeds/home', undefined, 'sample-otter')).items.length === 27);
    await otter.tab('Home').click();
    await until(async () => {
      await otter.root.locator('.screen').evaluate((box) => box.scrollTo({ top: box.scrollHeight }));
      return (await otter.post('bamboo').count()) === 25;
    });
    await openPanda();
    await otter.press('Block');
    await otter.press('Block', otter.root.getByRole('dialog', { name: 'Block?' }));
    await otter.button('Unblock', otter.dialog).waitFor();
    await otter.press('Close');
    await otter.tab('Home').click();
    await until(async () => (await otter.root.locator('.post').count()) === 2);
  });

  test('on a touch screen, a tap shows a message’s actions', async () => {
    const fox = await stage.visit(server.url, { viewport: { width: 360, height: 700 }, hasTouch: true, isMobile: true });
    await fox.button('Fox (sample)').tap();
    await fox.chat('Weekend hike').tap();
    await fox.message('Ridge it is').locator('.text').tap();
    await fox.button('React with 😂').tap();
    await fox.button('😂 1').waitFor();
    assert.equal(await fox.page.evaluate(() => innerWidth), 360);
    await fox.page.close();
  });

  test('the console asks for the key, takes a CSV, and schedules a broadcast', async () => {
    const operator = await stage.visit(`${server.url}/console`);
    await operator.field('Admin key').fill('wrong');
    await operator.press('Unlock');
    await operator.root.locator('.toast', { hasText: 'does not know that key' }).waitFor();
    await operator.page.goto(server.operatorLink);
    await operator.open('Tags');
    await operator.field('Tag').fill('名单');
    stage.excuse(/status of 401/);
    const buffer = Buffer.from('name,user\nF,sample-fox\nH,sample-heron\nN,nobody\n');
    await operator.field('Upload a CSV').setInputFiles({ name: 'list.csv', mimeType: 'application/vnd.ms-excel', buffer });
    await operator.root.getByText('Added 2 users. Skipped 1 unknown user: nobody').waitFor();
    await operator.press('名单');
    await operator.press('Remove sample-heron');
    await operator.button('Remove sample-heron').waitFor(gone);
    await operator.press('Close');

    await operator.open('Broadcasts');
    await operator.root.getByRole('checkbox', { name: '名单' }).check();
    await operator.press('Count audience');
    await operator.root.getByText('This would reach 3 users.').waitFor();
    await operator.field('Title').fill('Later');
    await operator.field('Send at').fill(`${new Date().getFullYear() + 1}-06-01T09:00`);
    await operator.press('Send broadcast');
    await operator.press('Send to 3 users');
    await operator.root.locator('.entry', { hasText: 'Later' }).getByText('scheduled').waitFor();
    await operator.page.close();
  });

  test('the page starts afresh when the server’s data is replaced', async () => {
    await otter.tab('Chats').click();
    await server.stop();
    server.eraseData();
    await server.start();
    await otter.chat('Weekend hike').waitFor();
    await until(async () => (await otter.root.locator('.chat-row').count()) === 4);
    await otter.root.locator('.me', { hasText: 'Otter (sample)' }).waitFor();
    stage.excuse(/^WebSocket connection to .* failed|ERR_CONNECTION_REFUSED|status of 404/);
  });
});
