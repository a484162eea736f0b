// The demo outside its chat: posts, comments, people, the account, and what a ban or an erasure does.
import assert from 'node:assert/strict';
import { after, afterEach, before, describe, test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import { seriousFindings } from './support/audit.js';
import { numbered } from './support/clients.js';
import { savedText } from './support/saved.js';
import { demoStage, needsChromium } from './support/stage.js';
import { until } from './support/until.js';

const gone = { state: 'detached' };
const PHONE = { viewport: { width: 360, height: 700 }, hasTouch: true, isMobile: true };

describe('the demo outside its chat', needsChromium, () => {
  const stage = demoStage();
  const pages = [];
  let server, me, picture;

  const as = (user, method, path, body) => server.call(method, path, body, user);
  const putUser = (user, fields = {}) => server.call('PUT', `admin/users/${user}`, fields);
  const toast = (visitor, text) => visitor.root.locator('.toast', { hasText: text }).waitFor();
  const section = (visitor, name) => visitor.root.getByRole('region', { name, exact: true });
  const openAccount = (visitor) => visitor.root.getByTitle('Your account').click();
  const hasFocus = (locator) => until(() => locator.evaluate((node) => node === document.activeElement), 'it has the focus');
  const erase = async (user) => {
    const { id } = await server.call('DELETE', `admin/users/${user}`);
    await until(async () => (await server.call('GET', `admin/jobs/${id}`)).state === 'done');
  };
  /** A page of its own, which closes with the test. */
  const arrive = async (user, options) => {
    const visitor = await stage.visit(server.url, options);
    pages.push(visitor.page);
    if (user) await visitor.signIn(user);
    return visitor;
  };
  /** Holds back the next upload until the function that it returns is called. */
  const holdUpload = async ({ page }) => {
    let release;
    const released = new Promise((resolve) => (release = resolve));
    await page.route('**/v1/files?*', (route) => released.then(() => route.continue()), { times: 1 });
    return release;
  };
  /** Shows a new post of the user's, with Bob's comment on it. */
  const discussed = async (visitor, user, text) => {
    const { id } = await as(user, 'POST', 'posts', { feed: 'home', text });
    const comment = await as('bob', 'POST', `posts/${id}/comments`, { text: 'a remark' });
    await until(async () => {
      await visitor.tab('Home').click();
      return visitor.post(text).getByText('a remark').isVisible();
    });
    return { path: `posts/${id}/comments`, id, comment, card: visitor.post(text) };
  };

  before(async () => {
    server = await stage.start('--rate-limit', '0');
    await Promise.all([putUser('me'), putUser('ann'), putUser('bob', { name: 'Bob' })]);
    await server.befriend('me', 'ann');
    me = await stage.visit(server.url);
    await me.signIn('me');
    picture = { name: 'view.png', mimeType: 'image/png', buffer: await me.page.screenshot({ clip: { x: 0, y: 0, width: 40, height: 40 } }) };
  });
  afterEach(() => Promise.all(pages.splice(0).map((page) => page.close())));

  test('a restricted moment waits for its picture', async () => {
    await me.tab('Moments').click();
    await me.field('Who can see it').selectOption('Only some friends');
    await me.root.getByRole('checkbox', { name: 'ann' }).check();
    const box = me.field('Share a moment with your friends');
    await box.fill('for Ann alone');
    const release = await holdUpload(me);
    await me.field('Attach pictures or files').setInputFiles(picture);
    await me.root.getByText('Uploading…').waitFor();
    assert.ok(await me.button('Post').isDisabled());
    await box.press('Control+Enter');
    release();
    await me.press('Post');
    await me.post('for Ann alone').locator('.picture').waitFor();
    const { items } = await as('me', 'GET', 'users/me/posts?feed=moments');
    assert.deepEqual(items.map(({ visibility, attachments }) => [visibility.only, attachments.length]), [[['ann'], 1]]);
    assert.equal(await me.root.locator('.tray').count(), 0);
  });

  test('a commenter who is a stranger is told of a mention, and counts once however much they write', async () => {
    const { id, path, card } = await discussed(me, 'me', 'much discussed');
    await as('bob', 'POST', path, { text: 'and another' });
    await card.locator('.comment-button').click();
    await me.page.keyboard.type('thanks @Bob\n');
    await until(async () => (await as('bob', 'GET', 'activity')).items.some(({ kind, post }) => kind === 'mention' && post === id));
    await until(async () => (await as('me', 'GET', 'activity')).items[0]?.count === 2);
    await me.page.reload();
    await me.tab('Notices').click();
    await section(me, 'Activity').getByText('commented on your post', { exact: true }).waitFor();
    await as('ann', 'POST', path, { text: 'me too' });
    await section(me, 'Activity').getByText('and 1 other commented on your post').waitFor();
  });

  test('Reply puts the caret in the box each time, and Escape leads back out', async () => {
    const { card } = await discussed(me, 'me', 'to be answered');
    for (let i = 0; i < 2; i++) {
      await me.button('Reply', card).press('Enter');
      await hasFocus(card.getByRole('textbox', { name: 'Reply to Bob' }));
    }
    await me.page.keyboard.press('Escape');
    await hasFocus(card.getByRole('textbox', { name: 'Write a comment' }));
    await me.page.keyboard.press('Escape');
    await hasFocus(me.button('Comment 1', card));
  });

  test('a reply to a deleted comment can be sent as a comment', async () => {
    const { path, comment, card } = await discussed(me, 'me', 'soon bare');
    await me.press('Reply', card);
    await me.page.keyboard.type('too late');
    await as('bob', 'DELETE', `${path}/${comment.id}`);
    await me.press('Send', card);
    await card.getByText('The comment that it answers has been deleted.').waitFor();
    await me.press('Send as a comment');
    await card.locator('.comment', { hasText: 'too late' }).waitFor();
    assert.deepEqual((await as('me', 'GET', path)).items.map(({ text, reply_to }) => [text, reply_to]), [['too late', null]]);
  });

  test('a reply is cancelled on a phone, and keeps its words', async () => {
    const phone = await arrive('tapper', PHONE);
    const { path, card } = await discussed(phone, 'tapper', 'on a phone');
    await phone.button('Reply', card).tap();
    await phone.field('Reply to Bob').fill('to all');
    await phone.button('Cancel reply').tap();
    await phone.page.keyboard.press('Enter');
    await card.locator('.comment', { hasText: 'to all' }).waitFor();
    assert.equal((await as('tapper', 'GET', path)).items.at(-1).reply_to, null);
  });

  test('a picture is still set when the account dialog closes during its upload', async () => {
    await openAccount(me);
    const release = await holdUpload(me);
    await Promise.all([me.page.waitForRequest('**/v1/files?*'), me.field('Change picture').setInputFiles(picture)]);
    await me.press('Close');
    release();
    await me.root.locator('.me img').waitFor();
  });

  test('a ban signs the user out, and what they wrote is not sent when it ends', async () => {
    const user = await arrive('rowdy');
    await user.tab('Home').click();
    await user.toggleOffline();
    await putUser('rowdy', { banned: true });
    await user.field('Post something for everyone').fill('written while banned');
    await user.press('Post');
    await user.toggleOffline();
    await user.root.getByRole('alert').getByText('This account is banned.').waitFor();
    await putUser('rowdy', { banned: false });
    await user.signIn('rowdy');
    await user.root.getByText('Not sent: Your account was banned at the time.').waitFor();
    await user.field('Post something for everyone').fill('written afterwards');
    await user.press('Post');
    await user.post('written afterwards').waitFor();
    assert.deepEqual((await as('rowdy', 'GET', 'users/rowdy/posts?feed=home')).items.map(({ text }) => text), ['written afterwards']);
    await putUser('rowdy', { banned: true });
    await user.root.getByRole('alert').getByText('This account is banned.').waitFor();
  });

  test('a device that was away is signed out by an erasure, even if the ID has a new user', async () => {
    const user = await arrive();
    const returns = { erased: () => user.toggleOffline(), remade: () => user.toggleOffline(), 'remade and reloaded': () => user.page.reload() };
    for (const [how, comeBack] of Object.entries(returns)) {
      await user.signIn('twice');
      await user.tab('Home').click();
      await user.toggleOffline();
      await user.field('Post something for everyone').fill('from the old user');
      await user.press('Post');
      await until(async () => (await user.page.evaluate(savedText)).includes('post.create'));
      await erase('twice');
      if (how !== 'erased') await putUser('twice');
      await comeBack();
      await user.root.getByRole('alert').getByText('This account has been deleted.').waitFor();
      assert.deepEqual(await user.page.evaluate(() => indexedDB.databases()), [], how);
      await putUser('twice');
      assert.deepEqual((await as('twice', 'GET', 'users/twice/posts?feed=home')).items, [], how);
    }
  });

  test('neither an erased user nor a blocker is offered as a friend', async () => {
    for (const user of ['leaver', 'blocker', 'stayer']) {
      await putUser(user, { privacy: { discoverable: true } });
      await server.tell(user, 'me', 'hello');
    }
    await me.tab('People').click();
    const offer = (user) => section(me, 'Suggestions').locator('.person', { hasText: user });
    await offer('blocker').waitFor();
    await offer('leaver').click();
    await Promise.all([erase('leaver'), as('blocker', 'PUT', 'blocks/me')]);
    await me.dialog.getByText('This person is no longer here.').waitFor();
    await me.press('Close');
    for (const user of ['leaver', 'blocker']) await offer(user).waitFor(gone);
    await offer('stayer').waitFor();
  });

  test('refusals are in plain words', async () => {
    await Promise.all([putUser('wary'), putUser('former')]);
    await Promise.all([as('wary', 'PUT', 'blocks/me'), erase('former')]);
    await me.tab('People').click();
    const find = (user) => me.field('Find someone by user ID').fill(user).then(() => me.press('Find'));
    await find('nobody').then(() => toast(me, 'Nobody has that user ID.'));
    await find('  ').then(() => toast(me, 'That cannot be a user ID.'));
    await find('wary');
    await me.press('Add friend', me.dialog).then(() => toast(me, 'You cannot add this person as a friend.'));
    await me.press('Close');

    const { id, card } = await discussed(me, 'me', 'to be emptied');
    await me.press('Edit post', card);
    await me.dialog.getByRole('textbox').fill('');
    await me.press('Save').then(() => toast(me, 'A post needs some text or a picture.'));
    await as('me', 'DELETE', `posts/${id}`);
    await me.dialog.getByRole('textbox').fill('too late');
    await me.button('Save').press('Enter').then(() => toast(me, 'This post is not available.'));
    await me.press('Close');
    await me.field('Post something for everyone').fill('x'.repeat(33_000));
    await me.press('Post');
    await me.root.getByText('Not sent: That is too long.').waitFor();
    await me.press('Discard');

    const stranger = await arrive();
    await stranger.field('Your own user ID').fill('former');
    await stranger.press('Sign in').then(() => toast(stranger, 'This account has been deleted.'));
    stage.excuse(/status of 404/);
  });

  test('a name of spaces is refused', async () => {
    await openAccount(me);
    await me.field('Display name').fill(' \u3000\u200b');
    await me.press('Save').then(() => toast(me, 'A name needs more than spaces.'));
    await me.press('Close');
    await assert.rejects(as('me', 'POST', 'groups', { name: '  ' }), /name must have more than spaces/);
    assert.equal((await server.upload('me', '%20', picture.buffer)).error.code, 'invalid');
    await as('me', 'GET', 'directory/users?q=%20');
  });

  test('privacy is set, and follow requests are made and answered', async () => {
    const shy = await arrive('shy');
    await openAccount(shy);
    for (const [label, value] of [['message me', 'request'], ['add me to groups', 'contacts'], ['follow me', 'request']]) {
      await shy.dialog.getByRole('combobox', { name: `Who can ${label}` }).selectOption(value);
    }
    await shy.root.getByRole('switch', { name: 'Suggest me to others' }).click();
    await shy.press('Close');
    const chosen = { messages: 'request', invites: 'contacts', follows: 'request', discoverable: true };
    await until(async () => isDeepStrictEqual((await as('shy', 'GET', 'me')).privacy, chosen));

    await me.tab('People').click();
    await section(me, 'Suggestions').locator('.person', { hasText: 'shy' }).click();
    await me.press('Follow', me.dialog);
    await me.button('Cancel follow request').waitFor();
    await as('bob', 'PUT', 'users/shy/follow');
    await shy.tab('People').locator('.badge', { hasText: '2' }).click();
    const request = (name) => section(shy, 'Follow requests').locator('.person-row').filter({ has: shy.page.getByText(name, { exact: true }) });
    await shy.button('Decline', request('Bob')).press('Enter');
    await shy.press('Approve', request('me'));
    await section(shy, 'Follow requests').waitFor(gone);
    await me.button('Unfollow', me.dialog).waitFor();
    await me.press('Close');
    assert.deepEqual((await as('shy', 'GET', 'users/shy/followers')).items.map(({ user }) => user), ['me']);
    await shy.press('Remove me from your followers');
    await shy.press('Remove follower');
    await section(shy, 'Followers').waitFor(gone);
  });

  describe('on a phone', () => {
    let otter;
    before(async () => {
      await Promise.all(numbered('pal', 30).map((name, i) => putUser(`pal-${i}`, { name: i ? name : 'Zoë' }).then(() => server.befriend('sample-otter', `pal-${i}`))));
      await putUser('sample-otter', { privacy: { follows: 'request' } });
      await as('bob', 'PUT', 'users/sample-otter/follow');
      otter = await stage.visit(server.url, PHONE);
    });
    after(() => otter.page.close());

    /** Goes from the sign-in screen through each of the others, and back. */
    async function tour(look) {
      await otter.button('Otter (sample)').waitFor();
      await look('sign-in');
      await otter.press('Otter (sample)');
      const lookAt = async (name, sign) => {
        await sign.first().waitFor();
        await look(name);
      };
      await otter.tab('Moments').click();
      await otter.field('Who can see it').selectOption('Only some friends');
      await otter.button('Reply').first().click();
      await lookAt('Moments', otter.field('Filter by name'));
      await otter.button('Edit post').first().click();
      await lookAt('a moment’s editor', otter.dialog).then(() => otter.press('Close'));
      await otter.tab('Home').click();
      await lookAt('Home', otter.post('Stood still'));
      await otter.tab('Notices').click();
      await lookAt('Notices', otter.root.locator('.notice'));
      await otter.tab('People').click();
      await lookAt('People', section(otter, 'Follow requests'));
      await section(otter, 'Friend requests').locator('.person').click();
      await lookAt('a profile', otter.dialog.locator('.post')).then(() => otter.press('Close'));
      await openAccount(otter);
      await lookAt('the account', otter.dialog.getByRole('combobox'));
      await otter.press('Sign out');
    }

    test('many friends are filtered, and leave Post in view', async () => {
      await otter.press('Otter (sample)');
      await otter.tab('Moments').click();
      await otter.field('Who can see it').selectOption('Only some friends');
      const ticks = otter.root.getByRole('checkbox');
      await until(async () => (await ticks.count()) === 32);
      const [post, tabs] = await Promise.all([otter.button('Post').boundingBox(), otter.tab('Home').boundingBox()]);
      assert.ok(post.y + post.height < tabs.y, `Post is at ${post.y}`);
      await otter.field('Filter by name').fill('ZOE');
      await until(async () => (await ticks.count()) === 1);
      await ticks.check();
      await otter.field('Filter by name').fill('fox');
      await otter.root.getByText('1 chosen: Zoë').waitFor();
      await otter.tab('People').click();
      await otter.field('Filter by name').fill('zoe');
      await until(async () => (await otter.root.locator('.person').count()) === 1);
      await openAccount(otter);
      await otter.press('Sign out');
    });

    test('axe-core finds nothing serious, in either theme', async () => {
      const found = [];
      await tour(async (name) => found.push(...(await seriousFindings(otter.page, name))));
      assert.deepEqual(found, []);
    });

    test('with text at twice its size, nothing is wider than the screen', async () => {
      // As a phone's setting for large text does, this scales the type and not the boxes.
      const scale = await otter.page.evaluate(() => {
        const size = () => parseFloat(getComputedStyle(document.body).fontSize);
        const usual = size();
        const enlarge = ({ style, cssRules = [] }) => {
          if (style?.fontSize.endsWith('px')) style.fontSize = `${parseFloat(style.fontSize) * 2}px`;
          [...cssRules].forEach(enlarge);
        };
        [...document.styleSheets, ...document.adoptedStyleSheets].forEach(enlarge);
        document.documentElement.style.fontSize = '200%'; // for what is sized in rem
        return size() / usual;
      });
      assert.equal(scale, 2);
      const found = [];
      await tour(async (name) => {
        const tooWide = await otter.root.locator('html, .top-bar, .pane, .gate, .device-bar, .screen, .card, .bounded, .dialog-body').evaluateAll(
          (nodes, width) => nodes.filter((node) => node.scrollWidth > Math.min(node.clientWidth, width)).map((node) => node.className || node.tagName),
          PHONE.viewport.width,
        );
        found.push(...tooWide.map((part) => `${name}: ${part}`));
      });
      assert.deepEqual(found, []);
    });
  });
});
