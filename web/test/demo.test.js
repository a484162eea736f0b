// Two people use the demo in a real browser. The tests are one story, and run in order.
import assert from 'node:assert/strict';
import { before, describe, test } from 'node:test';
import { Visitor } from './support/browser.js';
import { numbered } from './support/clients.js';
import { demoStage, needsChromium } from './support/stage.js';
import { until } from './support/until.js';

const MARKUP = '<img src=x onerror=alert(1)><b>bold</b> javascript:alert(1)';

describe('the demo', needsChromium, () => {
  const stage = demoStage();
  const { complaints, visit } = stage;
  let server, alice, bob;

  before(async () => {
    server = await stage.start();
    [alice, bob] = [await visit(server.url), await visit(server.url)];
    await alice.signIn('alice');
    await bob.signIn('bob');
  });

  test('chat has badges, ticks, typing and presence', async () => {
    await alice.startChat('bob');
    await alice.say('Hello 在吗？🎉');
    await bob.chat('alice').locator('.badge', { hasText: '1' }).waitFor();
    await alice.tick('Hello', 'Delivered').waitFor();
    await bob.chat('alice').click();
    await alice.tick('Hello', 'Read').waitFor();
    await bob.chat('alice').locator('.badge').waitFor({ state: 'detached' });
    await bob.field('Message').fill('在');
    await alice.root.locator('.subtitle', { hasText: 'typing' }).waitFor();
    await bob.say('在的');
    await alice.root.locator('.subtitle', { hasText: 'online' }).waitFor();
    assert.deepEqual(await alice.texts(), ['Hello 在吗？🎉', '在的']);
  });

  test('Enter during composition does not send', async () => {
    const input = await alice.page.context().newCDPSession(alice.page);
    await alice.field('Message').focus();
    await input.send('Input.imeSetComposition', { text: 'nihao', selectionStart: 5, selectionEnd: 5 });
    await input.send('Input.dispatchKeyEvent', { type: 'rawKeyDown', key: 'Enter', windowsVirtualKeyCode: 13 });
    await input.send('Input.insertText', { text: '你好' });
    await alice.page.keyboard.press('Enter');
    await bob.message('你好').waitFor();
    assert.deepEqual((await bob.texts()).slice(2), ['你好']);
  });

  test('messages are answered, reacted to, edited and recalled', async () => {
    await bob.act('你好', 'Reply');
    await bob.say('a typpo');
    await alice.message('a typpo').locator('.quote', { hasText: '你好' }).waitFor();
    await alice.act('a typpo', 'React with 👍');
    await bob.button('👍 1').waitFor();
    await bob.field('Message').press('ArrowUp');
    await bob.say('no typo');
    await alice.message('no typo').getByText('edited').waitFor();
    await bob.act('no typo', 'Recall');
    await bob.press('Recall message');
    await alice.message('Message recalled').waitFor();
    assert.equal(await alice.root.getByText('no typo').count(), 0);
  });

  test('a refused message says why, and can be sent again', async () => {
    await server.call('PUT', 'blocks/alice', {}, 'bob');
    await alice.say('second try');
    await alice.root.getByRole('alert').getByText('Not sent').waitFor();
    await server.call('DELETE', 'blocks/alice', undefined, 'bob');
    await alice.press('Retry');
    await alice.tick('second try', 'Read').waitFor();
    assert.equal(await alice.message('second try').count(), 1);
  });

  test('a picture is sent and shown', async () => {
    const buffer = await alice.page.screenshot({ clip: { x: 0, y: 0, width: 120, height: 60 } });
    await alice.field('Attach pictures or files').setInputFiles({ name: 'shot.png', mimeType: 'image/png', buffer });
    await alice.button('Remove shot.png').waitFor();
    await alice.say('look');
    await until(() => bob.message('look').locator('img').evaluate((img) => img.naturalWidth === 120));
  });

  test('going offline, a reload and a server restart lose nothing', async () => {
    const earlier = await alice.texts();
    await bob.toggleOffline();
    await alice.say('while you were out');
    await alice.tick('while you were out', 'Sent').waitFor();
    await bob.say('from the tunnel');
    await bob.tick('from the tunnel', 'Sending').waitFor();
    assert.equal(await bob.message('while you were out').count(), 0);
    await bob.toggleOffline();
    await alice.tick('while you were out', 'Read').waitFor();

    await bob.tick('from the tunnel', 'Read').waitFor();
    await bob.toggleOffline();
    await bob.say('before the reload');
    await bob.page.reload();
    await alice.message('before the reload').waitFor();
    await bob.chat('alice').click();
    assert.deepEqual(complaints, []);

    await server.stop();
    await alice.status('Connecting').waitFor();
    await alice.say('while the server was down');
    await server.start();
    await alice.tick('while the server was down', 'Read').waitFor();
    const expected = [...earlier, 'while you were out', 'from the tunnel', 'before the reload', 'while the server was down'];
    assert.deepEqual([await alice.texts(), await bob.texts()], [expected, expected]);
    // The browser itself reports each refused connection, and no page can prevent that.
    stage.excuse(/^WebSocket connection to .* failed/);
  });

  test('history loads on scrolling up', async () => {
    await server.token('chatty');
    const texts = numbered('line', 120);
    for (const text of texts) await server.tell('chatty', 'bob', text);
    await bob.chat('chatty').locator('.badge', { hasText: '99+' }).waitFor();
    await bob.page.reload();
    await bob.chat('chatty').click();
    await bob.message('line 119').waitFor();
    assert.equal((await bob.texts()).length, 50);
    await until(async () => {
      await bob.root.locator('.history').evaluate((box) => box.scrollTo({ top: 0 }));
      return (await bob.texts()).length >= 120;
    });
    assert.deepEqual(await bob.texts(), texts);
  });

  test('a group is made, renamed and managed', async () => {
    await alice.press('New group');
    await alice.field('Group name').fill('Plans');
    await alice.dialog.getByRole('checkbox', { name: 'bob' }).check();
    await alice.press('Create group');
    await alice.root.getByText('You created the group').last().waitFor();
    await alice.field('Message').fill('over to @b');
    await alice.root.locator('.mention-menu').getByText('bob').click();
    await alice.press('Send');
    await bob.chat('Plans').getByTitle('You were mentioned').waitFor();
    await bob.chat('Plans').click();
    await bob.say('got it');
    await alice.message('got it').waitFor();

    await alice.press('Chat details');
    await alice.field('Name').fill('Better plans');
    await alice.press('Rename');
    await bob.chat('Better plans').waitFor();
    await alice.field('Add members by user ID').fill('chatty');
    await alice.press('Add');
    await bob.root.locator('.aside', { hasText: 'alice added chatty' }).waitFor();
    await alice.field('Role of bob').selectOption('Admin');
    await bob.press('Chat details');
    await bob.press('Remove chatty');
    await alice.button('Remove chatty').waitFor({ state: 'detached' });
    await alice.press('Remove bob');
    await bob.chat('Better plans').waitFor({ state: 'detached' });
    await bob.dialog.getByText('You are not in this chat.').waitFor();
    await bob.press('Close');
    await alice.page.keyboard.press('Escape');
    await alice.dialog.waitFor({ state: 'detached' });
  });

  test('a restricted moment reaches only those chosen', async () => {
    await alice.tab('People').click();
    await alice.field('Find someone by user ID').fill('bob');
    await alice.press('Find');
    await alice.press('Add friend', alice.dialog);
    await alice.press('Close');
    await bob.tab('People').click();
    await bob.press('Accept');
    await server.befriend('alice', 'chatty');
    await bob.root.getByRole('region', { name: 'Friends' }).waitFor();
    for (const visitor of [alice, bob]) await visitor.tab('Moments').click();
    await bob.root.getByText('No posts yet').waitFor();

    for (const friend of ['chatty', 'bob']) {
      await alice.field('Share a moment with your friends').fill(`only for ${friend}`);
      await alice.field('Who can see it').selectOption('Only some friends');
      await alice.root.getByRole('checkbox', { name: friend }).check();
      await alice.press('Post');
      await alice.post(`only for ${friend}`).getByTitle(`Only ${friend}`).waitFor();
    }
    await bob.press('1 new post');
    await bob.post('only for bob').waitFor();
    assert.equal(await bob.root.locator('.post').count(), 1);

    await bob.press('Like');
    await bob.press('Comment');
    await bob.field('Write a comment').fill('honoured');
    await bob.page.keyboard.press('Enter');
    await alice.post('only for bob').getByText('Liked by bob').waitFor();
    await alice.post('only for bob').getByText('honoured').waitFor();
  });

  test('the operator tags a user, broadcasts to the tag and withdraws it', async () => {
    const operator = await visit(server.operatorLink);
    await operator.root.getByRole('figure', { name: 'Connections' }).locator('strong', { hasText: /^2$/ }).waitFor();
    assert.equal(operator.page.url(), `${server.url}/console`);
    await operator.open('Tags');
    await operator.field('Tag').fill('vip/1');
    await operator.field('User IDs').fill('bob');
    await operator.press('Add to tag');
    await operator.open('Broadcasts');
    await operator.field('Title').fill(MARKUP);
    await operator.field('Audience').selectOption('Users with a tag');
    await operator.root.getByRole('checkbox', { name: 'vip/1' }).first().check();
    await operator.press('Send broadcast');
    await operator.press('Send to 1 user');
    const row = operator.root.locator('.entry', { hasText: MARKUP });
    await row.getByText('1 of 1 delivered').waitFor();

    await bob.tab('Notices').locator('.badge').waitFor();
    await bob.tab('Notices').click();
    await bob.root.locator('.notice', { hasText: MARKUP }).waitFor();
    await bob.press('Mark read');
    await bob.button('Mark read').waitFor({ state: 'detached' });
    await bob.tab('Notices').locator('.badge').waitFor({ state: 'detached' });
    await alice.tab('Notices').click();
    await alice.root.getByText('No broadcasts').waitFor();
    await operator.confirm('Withdraw', row);
    await bob.root.locator('.notice').waitFor({ state: 'detached' });
    await operator.page.close();
  });

  test('markup and script links stay text', async () => {
    const user = '<i>"eve"</i>';
    const attachments = [{ url: 'https://pictures.invalid/a.png', mime: 'image/png', name: MARKUP }];
    await server.call('PUT', `admin/users/${encodeURIComponent(user)}`, { name: MARKUP });
    await server.befriend(user, 'bob');
    await server.call('POST', 'messages', { to: 'bob', text: `${MARKUP} https://docs.invalid/a?b=1.`, attachments }, user);
    await server.call('POST', 'groups', { name: `group ${MARKUP}`, members: ['bob'] }, user);
    const post = await server.call('POST', 'posts', { feed: 'moments', text: MARKUP }, user);
    await server.call('POST', `posts/${post.id}/comments`, { text: MARKUP }, user);
    const assertInert = async () => assert.equal(await bob.root.locator('main :is(b, i, img, a:not([href^="https://"]))').count(), 0);

    await bob.tab('Chats').click();
    await bob.chat(`group ${MARKUP}`).waitFor();
    await bob.chat(/^<img/).click();
    await bob.message(MARKUP).waitFor();
    const links = await bob.message(MARKUP).getByRole('link').evaluateAll((all) => all.map((a) => a.href));
    assert.deepEqual(links, [attachments[0].url, 'https://docs.invalid/a?b=1']);
    await assertInert();
    await until(async () => (await server.call('GET', 'feeds/moments', undefined, 'bob')).items[0].id === post.id);
    await bob.tab('Moments').click();
    await bob.post(MARKUP).locator('.comment', { hasText: `${MARKUP} ${MARKUP}` }).waitFor();
    await assertInert();
  });

  test('the browser enforces the policy', async () => {
    await assert.rejects(bob.page.evaluate(() => document.createRange().createContextualFragment('<b>')), /TrustedHTML/);
    await until(() => complaints.length > 0);
    assert.match(complaints.splice(0).join(), /TrustedHTML/);
  });

  test('side by side shows two sample accounts, and fits a phone', async () => {
    const { page } = await visit(`${server.url}/#split`, { viewport: { width: 360, height: 740 } });
    const [otter, fox] = ['first', 'second'].map((name) => new Visitor(page, page.getByRole('region', { name: `The ${name} device` })));
    await otter.chat('Fox (sample)').click();
    await otter.say('across the page');
    await fox.chat('Otter (sample)').getByText('across the page').waitFor();
    await otter.press('Back to chats');
    await otter.chat('Weekend hike (sample)').waitFor();
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  });
});
