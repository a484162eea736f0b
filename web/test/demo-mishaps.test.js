// Slips of the hand, lost replies and silent servers.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { numbered } from './support/clients.js';
import { Proxy } from './support/proxy.js';
import { demoStage, needsChromium } from './support/stage.js';
import { until } from './support/until.js';

const gone = { state: 'detached' };
const NETWORK_NOISE = /^WebSocket connection to .* failed|^Failed to load resource/;

describe('mishaps in the demo', needsChromium, () => {
  const stage = demoStage();
  let server, proxy, me, operator, group;
  const as = (user, method, path, body) => server.call(method, path, body, user);
  const stored = async (conv) => (await as('me', 'GET', `conversations/${conv}/messages?after=0`)).items.filter(({ system }) => !system);
  const toast = (visitor, text) => visitor.root.locator('.toast', { hasText: text }).waitFor();
  const picture = async () => ({ name: 'shot.png', mimeType: 'image/png', buffer: await me.page.screenshot({ clip: { x: 0, y: 0, width: 90, height: 60 } }) });

  async function whileConnecting(work) {
    proxy.budget = () => 1;
    proxy.cut();
    await me.status('Connecting').waitFor();
    await work();
    proxy.budget = () => Infinity;
    await me.page.evaluate(() => dispatchEvent(new Event('online')));
    await me.status('Online').waitFor();
    stage.excuse(NETWORK_NOISE);
  }

  before(async () => {
    server = await stage.start('--rate-limit', '0');
    proxy = await Proxy.to(server);
    for (const user of ['me', 'ann', 'anna', 'lee']) await server.token(user);
    group = (await as('me', 'POST', 'groups', { name: 'Team', members: ['ann', 'anna', 'lee'] })).conv;
    await server.tell('ann', 'me', 'hello');
    me = await stage.visit(proxy.url);
    await me.signIn('me');
    await me.chat('ann').click();
  });
  after(() => proxy.close());

  test('what is cancelled while connecting is never done', async () => {
    await me.say('as it was');
    await me.tick('as it was', 'Sent').waitFor();
    await whileConnecting(async () => {
      await me.field('Message').press('ArrowUp');
      await me.say('a cancelled edit');
      await me.page.keyboard.press('Escape');
      for (const [open, field, text] of [['New group', 'Group name', 'Cancelled'], ['New chat', 'Name or user ID', 'lee']]) {
        await me.press(open);
        await me.field(field).fill(text);
        await me.page.keyboard.press('Enter');
        await me.page.keyboard.press('Escape');
      }
      await me.field('Message').fill('for ann');
    });
    await me.page.keyboard.type(' alone\n');
    await me.tick('for ann alone', 'Sent').waitFor();
    assert.deepEqual((await stored('conv:ann:me')).map(({ text }) => text), ['hello', 'as it was', 'for ann alone']);
    assert.equal((await as('me', 'GET', 'conversations')).items.length, 2);
  });

  test('a post whose reply is lost appears once, and what is typed meanwhile stays', async () => {
    const [box, posts] = [me.field('Post something for everyone'), async () => (await as('me', 'GET', 'users/me/posts')).items];
    await me.tab('Home').click();
    await box.fill('only once');
    proxy.deafen();
    await me.press('Post');
    await box.fill('the next one');
    await until(async () => (await posts()).length > 0);
    proxy.cut();
    await me.post('only once').waitFor();
    await me.root.locator('.stranded').waitFor(gone);
    assert.deepEqual([(await posts()).length, await box.inputValue()], [1, 'the next one']);
  });

  test('switching a moment from “only” to “except” drops the ticks', async () => {
    await server.befriend('me', 'ann');
    await me.tab('Moments').click();
    await me.field('Share a moment with your friends').fill('secret');
    await me.field('Who can see it').selectOption('Only some friends');
    await me.root.getByRole('checkbox', { name: 'ann' }).check();
    await me.field('Who can see it').selectOption('All friends except');
    assert.deepEqual([await me.root.getByRole('checkbox', { name: 'ann' }).isChecked(), await me.button('Post').isDisabled()], [false, true]);
  });

  test('a deleted post leaves an open feed, and its picture closes', async () => {
    const file = await picture();
    const headers = { Authorization: `Bearer ${await server.token('ann')}`, 'Content-Type': file.mimeType };
    const attachment = await (await fetch(`${server.url}/v1/files?name=shot.png`, { method: 'POST', headers, body: file.buffer })).json();
    const { id } = await as('ann', 'POST', 'posts', { feed: 'moments', text: 'fleeting', attachments: [attachment] });
    await me.press('1 new post');
    await me.post('fleeting').locator('.picture').click();
    await as('ann', 'DELETE', `posts/${id}`);
    await me.dialog.getByText('This picture has been removed.').waitFor();
    await me.post('fleeting').waitFor(gone);
    await me.press('Close');
    await me.tab('Chats').click();
  });

  test('an edit keeps the draft, and a refused message is marked, kept and corrected', async () => {
    await me.chat('ann').click();
    await me.field('Message').fill('half a thought');
    await me.act('as it was', 'Edit');
    await me.say('as it is');
    await me.message('as it is').waitFor();
    await until(async () => (await me.field('Message').inputValue()) === 'half a thought');

    await me.say('x'.repeat(33_000));
    await me.chat('ann').getByText('Not sent').waitFor();
    await me.page.reload();
    await me.press('Correct');
    assert.equal((await me.field('Message').inputValue()).length, 33_000);
    await me.say('shorter');
    await me.tick('shorter', 'Sent').waitFor();
  });

  test('two tabs keep each other’s unsent messages, and one for a lost group stays in view', async () => {
    const { conv } = await as('lee', 'POST', 'groups', { name: 'Brief', members: ['me'] });
    const other = await stage.visit(proxy.url, { context: me.page.context() });
    await other.signIn('me');
    await other.chat('Brief').click();
    await whileConnecting(async () => {
      await other.status('Connecting').waitFor();
      await other.say('too late');
      await me.say('from the first tab');
      await other.chat('ann').getByText('Sending: from the first tab').waitFor();
      await me.chat('Brief').getByText('Sending: too late').waitFor();
      await other.page.close();
      await as('lee', 'DELETE', `conversations/${conv}/members/me`);
    });
    await me.tick('from the first tab', 'Sent').waitFor();
    await me.press('Discard', me.root.locator('.stranded', { hasText: 'too late' }));
  });

  test('the mention menu opens after Chinese and follows the arrows, and only whole names are mentioned', async () => {
    await me.chat('Team').click();
    await me.field('Message').fill('你好@an');
    await me.root.getByRole('option', { name: 'anna' }).waitFor();
    for (const key of ['ArrowDown', 'Enter']) await me.page.keyboard.press(key);
    await me.page.keyboard.type('office@leeds.ac.uk\n');
    const { text, mentions } = await until(async () => (await stored(group))[0]);
    assert.deepEqual([text, mentions], ['你好@anna office@leeds.ac.uk', ['anna']]);
  });

  test('open details follow roles, names and read marks, and a double click removes one member', async () => {
    await me.press('Chat details');
    await me.button('Remove lee').waitFor();
    await as('me', 'PUT', `conversations/${group}/members/lee`, { role: 'admin' });
    await as('lee', 'PATCH', 'me', { name: 'Lee Renamed' });
    await as('lee', 'POST', `conversations/${group}/read`, { seq: 99 });
    await me.dialog.locator('.person-row', { hasText: 'Lee Renamed' }).getByText('Has read everything').waitFor();
    assert.equal(await me.field('Role of Lee Renamed').inputValue(), 'admin');

    await me.button('Remove ann').hover();
    for (const clickCount of [1, 2]) {
      await me.page.mouse.down({ clickCount });
      await me.page.mouse.up({ clickCount });
      await me.button('Remove ann').waitFor(gone);
      await me.button('Remove anna').hover();
    }
    await me.field('Add members by user ID').fill('ann\r\nsample-fox\n');
    await me.press('Add');
    await me.button('Remove Fox (sample)').waitFor();
    assert.deepEqual((await as('me', 'GET', `conversations/${group}/members`)).items.map(({ user }) => user).sort(), ['ann', 'anna', 'lee', 'me', 'sample-fox']);
  });

  test('a file that is no picture is no avatar, and a stalled upload blocks nothing and is cancelled', async () => {
    await me.field('Change picture').setInputFiles({ name: 'notes.png', mimeType: 'image/png', buffer: Buffer.from('only text') });
    await toast(me, '“notes.png” is not a picture');
    await me.press('Close');
    await me.page.route('**/v1/files?*', () => {}, { times: 1 });
    await me.field('Attach pictures or files').setInputFiles(await picture());
    await me.say('no waiting');
    await me.tick('no waiting', 'Sent').waitFor();
    await me.press('Cancel shot.png');
    await me.root.locator('.tray').waitFor(gone);
  });

  test('a row that moves keeps the focus', async () => {
    await me.chat('ann').focus();
    await server.tell('ann', 'me', 'to the top');
    await me.root.locator('.chat-row:first-child:focus', { hasText: 'to the top' }).waitFor();
  });

  test('on a phone, an old quote shows, typing redraws no message, and Back and a reload keep to the site', async () => {
    for (const text of numbered('line', 120)) await server.tell('lee', 'anna', text);
    await as('lee', 'POST', 'messages', { to: 'anna', text: 'about that', reply_to: 3 });
    const phone = await stage.visit(server.url, { viewport: { width: 360, height: 700 }, hasTouch: true, isMobile: true });
    await phone.signIn('anna');
    await phone.chat('Lee').tap();
    await phone.message('about that').locator('.quote', { hasText: 'line 2' }).waitFor();
    await phone.page.reload();
    const drawn = await phone.message('line 119').locator('.toolbar button').first().evaluateHandle((button) => ({ button, handler: button.onclick }));
    await phone.field('Message').pressSequentially('typing');
    assert.ok(await drawn.evaluate(({ button, handler }) => button.onclick === handler));

    await phone.press('Chat details');
    await phone.page.goBack();
    await phone.dialog.waitFor(gone);
    await phone.press('Chat details');
    await phone.press('Close');
    await phone.page.goBack();
    await phone.chat('Lee').getByText('Draft: typing').waitFor();
    await phone.page.close();
  });

  test('long lists go on to their ends', async () => {
    const users = numbered('fan', 60);
    await Promise.all(users.map((user) => server.token(user).then(() => as(user, 'PUT', 'users/me/follow', {}))));
    await Promise.all(numbered('tag', 110).map((tag) => server.call('POST', `admin/tags/${tag}/users`, { add: ['me'] })));
    await server.call('POST', 'admin/notices', { title: 'Far off', audience: { tags: ['tag 1'] }, send_at: new Date(Date.now() + 86_400_000) });
    await server.call('POST', 'admin/notices', { title: 'Doomed', audience: { tags: ['tag 2'] }, send_at: new Date(Date.now() + 1500) });
    await server.call('DELETE', 'admin/tags/tag 2');
    for (const title of numbered('filler', 22)) await server.call('POST', 'admin/notices', { title, audience: { users: ['ann'] } });
    const scrollThrough = (region, row, total) =>
      until(async () => {
        await region.locator('.load-more').evaluateAll((buttons) => buttons[0]?.scrollIntoView());
        return (await region.locator(row).count()) === total;
      });
    await me.tab('People').click();
    await scrollThrough(me.root.getByRole('region', { name: 'Followers' }), '.person', 60);

    operator = await stage.visit(server.operatorLink);
    await operator.open('Tags');
    await scrollThrough(operator.root.getByRole('region', { name: 'All tags' }), '.is-trash', 110);
    await until(async () => (await server.call('GET', 'admin/notices')).items.some(({ state }) => state === 'failed'));
    await operator.open('Broadcasts');
    await scrollThrough(operator.root.getByRole('region', { name: 'Sent and scheduled' }), '.entry', 25);
    await operator.root.locator('.entry', { hasText: 'Doomed' }).getByText(/Failed: .*tag 2/).waitFor();
    const scheduled = operator.root.locator('.entry', { hasText: /Far off.*To: tag tag 1.*Starts: /s });
    await operator.confirm('Withdraw', scheduled);
    await scheduled.getByText('withdrawn').waitFor();
  });

  test('a CSV’s column can be named, and a deleted tag is unticked', async () => {
    await operator.open('Tags');
    await operator.field('Tag').fill('listed');
    await operator.field('Column that holds a CSV’s user IDs').fill('login');
    await operator.field('Upload a CSV').setInputFiles({ name: 'a.csv', mimeType: 'text/csv', buffer: Buffer.from('\ufeffname;login\r\nA;ann\r\nL;lee\r\n') });
    await toast(operator, 'Added 2 users');
    await operator.open('Broadcasts');
    await operator.field('Audience').selectOption('Users with a tag');
    for (const name of ['listed', 'samples']) await operator.root.getByRole('checkbox', { name }).first().check();
    await operator.open('Tags');
    await operator.press('Delete listed');
    await operator.press('Delete tag');
    await toast(operator, 'The tag listed is deleted');
    await operator.open('Broadcasts');
    assert.equal(await operator.root.getByRole('checkbox', { name: 'listed' }).count(), 0);
    await operator.press('Count audience');
    await toast(operator, 'This would reach 4 users');
  });

  test('Enter asks before it broadcasts, and a reply lost to a 502 neither repeats nor blocks one', async () => {
    const titles = async () => (await server.call('GET', 'admin/notices?limit=3')).items.map(({ title }) => title);
    const confirm = async (title) => {
      await operator.field('Title').fill(title);
      await operator.field('Title').press('Enter');
      await operator.button('Send to 4 users').waitFor();
    };
    for (const title of ['First', 'First', 'Second']) {
      await confirm(title);
      if (title === 'Second') assert.deepEqual(await titles(), ['First', 'filler 21', 'filler 20']);
      const answered = new Promise((resolve) => {
        const loseReply = async (route) => resolve(route.fetch().then(() => route.fulfill({ status: 502, body: '<h1>Bad Gateway</h1>' })));
        void operator.page.route('**/admin/notices', loseReply, { times: 1 }).then(() => operator.press('Send to 4 users'));
      });
      await answered;
      await toast(operator, 'may or may not have been done');
    }
    assert.deepEqual(await titles(), ['Second', 'First', 'filler 21']);
    stage.excuse(NETWORK_NOISE);
  });

  test('a frozen server and a wrong key are explained', async () => {
    await me.page.clock.install();
    server.signal('SIGSTOP');
    await me.field('Find someone by user ID').fill('lee');
    await me.press('Find');
    await me.page.clock.runFor(2000);
    await toast(me, 'Waiting for the server');
    await me.page.clock.runFor(9000);
    await toast(me, 'The server is not answering');
    server.signal('SIGCONT');
    await operator.press('Lock');
    await operator.field('Admin key').fill('wrong');
    await operator.press('Unlock');
    await toast(operator, 'does not know that key');
    stage.excuse(/status of 401/);
  });
});
