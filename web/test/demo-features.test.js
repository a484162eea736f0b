// Channels, threads, search, the bot, push, ranked feeds and moderation, as one story.
import assert from 'node:assert/strict';
import { createECDH, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { before, describe, test } from 'node:test';
import ece from 'http_ece';
import { numbered } from './support/clients.js';
import { demoStage, needsChromium } from './support/stage.js';
import { until } from './support/until.js';

const gone = { state: 'detached' };

describe('the demo’s features', needsChromium, () => {
  const stage = demoStage();
  let server, ann, bob, conv;

  before(async () => {
    server = await stage.start('--push-private-endpoints', '--rate-limit', '0');
    ann = await stage.visit(server.url, { permissions: ['notifications'] });
    await ann.signIn('ann');
  });

  test('a channel is made, and joined by its link', async () => {
    await ann.press('New channel');
    await ann.field('Channel name').fill('News');
    await ann.press('Create channel');
    await ann.say('an early pelican');
    await ann.press('Chat details');
    await ann.press('New link');
    const link = await ann.field('Invitation link').inputValue();
    bob = await stage.visit(link);
    await bob.signIn('bob');
    await bob.press('Join channel');
    await bob.message('an early pelican').waitFor();
    await ann.dialog.getByText('1 use').waitFor();
    await ann.press('Remove the link');
    await ann.field('Invitation link').waitFor(gone);
    await ann.press('Close');
    await bob.page.goto(link);
    await bob.dialog.getByText('This link has expired or was removed').waitFor();
    await bob.press('Close');
    [{ conv }] = (await server.call('GET', 'conversations', undefined, 'ann')).items;
  });

  test('a message is pinned and gets a thread', async () => {
    await ann.act('an early pelican', 'Pin');
    await bob.root.locator('.pin-bar', { hasText: 'an early pelican' }).waitFor();
    await bob.act('an early pelican', 'Reply in a thread');
    await bob.root.getByText('No replies yet.').waitFor();
    await bob.say('which one?');
    await bob.tick('which one?', 'Sent').waitFor();
    await ann.button('1 reply').waitFor();
    assert.equal(await ann.message('which one?').count(), 0);
    await ann.press('Threads (1)');
    await ann.chat('News · thread').click();
    await ann.say('the grey one');
    await bob.message('the grey one').waitFor();
    await ann.button('Threads').waitFor();
    for (const visitor of [ann, bob]) await visitor.press('Back to the chat');
  });

  test('a search opens an old message in its place', async () => {
    for (const text of numbered('filler', 130)) await server.call('POST', 'messages', { conv, text }, 'ann');
    const late = await stage.visit(server.url);
    await late.signIn('bob');
    await late.field('Search chats').fill('PELICAN');
    await late.root.locator('.chat-row', { hasText: 'an early pelican' }).click();
    await late.root.locator('.message:focus', { hasText: 'an early pelican' }).waitFor();
    assert.equal(await late.message('filler 129').count(), 0);
    await late.press('Go to the latest message');
    await until(() => late.message('filler 129').evaluate((row) => row.getBoundingClientRect().bottom < innerHeight));
    await late.page.close();
  });

  test('the bot streams its answer', async () => {
    await bob.press('New chat');
    await bob.dialog.getByText('Echo bot').click();
    await bob.dialog.waitFor(gone);
    await bob.say('hello');
    await bob.root.locator('.message.streaming', { hasText: 'You wrote' }).waitFor();
    await bob.root.locator('.message:not(.streaming)', { hasText: /which is 5 characters.*before you see it\./ }).waitFor();
  });

  test('posts are reposted, ranked, found by hashtag and word, and their author is told', async () => {
    await server.call('PUT', 'users/ann/follow', {}, 'bob');
    for (const text of ['a #heron waits', 'a later post']) await server.call('POST', 'posts', { feed: 'home', text }, 'ann');
    await until(async () => (await server.call('GET', 'feeds/home', undefined, 'bob')).items.length === 2);
    await bob.tab('Home').click();
    await bob.press('Like', bob.post('heron'));
    await bob.post('heron').getByText('Liked by you').waitFor();
    await bob.press('Top');
    await bob.root.locator('.post').first().getByText(/score/).waitFor();
    assert.match(await bob.root.locator('.post').first().textContent(), /heron/);
    await bob.press('Repost', bob.post('heron'));
    await bob.page.keyboard.type('so patient');
    await bob.press('Repost to Home');
    await bob.press('#heron', bob.post('so patient').locator('.original'));
    await bob.dialog.getByText('waits').waitFor();
    await bob.press('Close');
    await bob.field('Search posts').fill('later');
    await bob.post('heron').first().waitFor(gone);
    await bob.post('a later post').waitFor();

    await ann.tab('Notices').locator('.badge', { hasText: '3' }).waitFor();
    await ann.tab('Notices').click();
    for (const deed of ['liked your post', 'reposted your post', 'followed you']) await ann.root.getByText(deed).waitFor();
  });

  test('Web Push is switched on, and a push becomes a notification', async (t) => {
    // A push service on loopback stands in for the browser's, and hands what it gets to the worker.
    const [privateKey, authSecret, bodies] = [createECDH('prime256v1'), randomBytes(16), []];
    const service = createServer(async (request, response) => {
      bodies.push(await buffer(request));
      response.writeHead(201).end();
    }).listen(0, '127.0.0.1');
    await once(service, 'listening');
    t.after(() => service.close().closeAllConnections());
    const keys = { p256dh: privateKey.generateKeys('base64url'), auth: authSecret.toString('base64url') };
    await ann.page.evaluate((subscription) => {
      PushManager.prototype.getSubscription = async () => null;
      PushManager.prototype.subscribe = async () => ({ toJSON: () => subscription });
    }, { endpoint: `http://127.0.0.1:${service.address().port}/ann`, keys });
    await ann.root.getByTitle('Your account').click();
    await ann.root.getByRole('switch', { name: 'Notify me' }).click();
    await ann.root.getByRole('switch', { name: 'Notify me', checked: true }).waitFor();
    await ann.press('Close');
    await ann.toggleOffline();
    await server.tell('bob', 'ann', 'pay me outside the app');
    const data = String(ece.decrypt(await until(() => bodies[0]), { version: 'aes128gcm', privateKey, authSecret }));

    const devtools = await ann.page.context().newCDPSession(ann.page);
    const registered = new Promise((resolve) => devtools.on('ServiceWorker.workerRegistrationUpdated', ({ registrations: [one] }) => one && resolve(one)));
    await devtools.send('ServiceWorker.enable');
    await devtools.send('ServiceWorker.deliverPushMessage', { origin: server.url, registrationId: (await registered).registrationId, data });
    const shown = async () => (await (await navigator.serviceWorker.getRegistration('demo/')).getNotifications()).map(({ title, body }) => `${title}: ${body}`)[0];
    assert.equal(await until(() => ann.page.evaluate(shown)), 'bob: pay me outside the app');
    await ann.toggleOffline();
  });

  test('the operator acts on a report, and finds, bans and erases a user', async () => {
    await ann.page.goto(`${server.url}/#chat=conv:ann:bob`);
    await ann.act('pay me', 'Report');
    await ann.field('What is wrong?').fill('a scam');
    await ann.press('Send report');
    const operator = await stage.visit(server.operatorLink);
    await operator.open('Reports');
    await operator.root.locator('.report', { hasText: 'a scam' }).locator('.quote').getByText('pay me outside the app').waitFor();
    for (const action of ['Delete message', 'Close report']) {
      await operator.press(action);
      await operator.press(action, operator.dialog);
    }
    await ann.message('Message recalled').waitFor();
    await operator.root.locator('.report').waitFor(gone);

    await operator.open('Users');
    await operator.field('Start of an ID or a name').fill('bo');
    await operator.root.getByText('sample-otter').waitFor(gone);
    await operator.root.locator('.person', { hasText: 'bob' }).click();
    await operator.root.getByRole('switch', { name: 'Banned' }).click();
    await bob.root.getByRole('alert').getByText('banned').waitFor();
    await bob.field('Your own user ID').waitFor();

    await operator.press('Erase user');
    await operator.press('Erase user', operator.dialog);
    await operator.root.getByText('No user’s ID or name starts with that.').waitFor();
    await assert.rejects(server.call('GET', 'admin/users/bob'), /not_found/);
    stage.excuse(/status of 403/);
  });
});
