// Writes every screen of the demo and the console, at both widths and in both themes, to web/screenshots.
// An argument, demo or console, picks one of them.
import { join } from 'node:path';
import { Visitor, launch } from './support/browser.js';
import { reportReceiver } from './support/receiver.js';
import { ADMIN_KEY, Server, webDir } from './support/server.js';

const WIDTHS = { desktop: { width: 1280, height: 860 }, phone: { width: 390, height: 800 } };

async function demoTour(server, page, shoot) {
  const otter = new Visitor(page, page.getByRole('region', { name: 'The first device' }));
  const fox = new Visitor(page, page.getByRole('region', { name: 'The second device' }));
  const shootDialog = async (name) => {
    await otter.dialog.waitFor();
    await shoot(name);
    await otter.press('Close');
  };
  const backToChats = async () => (await otter.button('Back to chats').isVisible()) && otter.press('Back to chats');
  await page.goto(server.url);
  await otter.press('Otter (sample)');
  await otter.chat('Weekend hike').waitFor();
  await shoot('chats');
  await otter.press('New chat').then(() => shootDialog('new-chat'));
  await otter.press('New group').then(() => shootDialog('new-group'));
  await otter.chat('Weekend hike').click();
  await otter.chat('Weekend hike').locator('.badge').waitFor({ state: 'detached' });
  await shoot('group');
  await otter.act('I’ll bring the map', 'Reply');
  await shoot('reply');
  await otter.press('Cancel');
  await otter.act('I’ll bring the map', 'Pin');
  await otter.act('I’ll bring the map', 'Reply in a thread');
  await otter.say('The one with the ridge on it?');
  await shoot('thread');
  await otter.press('Back to the chat');
  await shoot('pinned');
  await otter.press('Chat details');
  await otter.press('New link');
  const invitation = await otter.field('Invitation link').inputValue();
  await shootDialog('group-details');
  await otter.act('I’ll bring the map', 'Report').then(() => shootDialog('report'));
  await backToChats();
  await otter.field('Search chats').fill('map');
  await otter.chat('Heron').waitFor({ state: 'detached' });
  await otter.root.locator('.chat-row', { hasText: 'bring the map' }).waitFor();
  await shoot('search');
  await otter.field('Search chats').fill('');
  await otter.press('New channel').then(() => shootDialog('new-channel'));
  for (const tab of ['Moments', 'Home', 'Notices', 'People']) {
    await otter.tab(tab).click();
    if (tab === 'Moments') await otter.field('Who can see it').selectOption('Only some friends');
    await shoot(tab.toLowerCase());
  }
  await otter.root.locator('.person', { hasText: 'Panda' }).first().click().then(() => shootDialog('profile'));
  await otter.root.getByTitle('Your account').click().then(() => shootDialog('account'));

  await page.getByRole('link', { name: 'Side by side' }).click();
  await otter.tab('Chats').click();
  await backToChats();
  await otter.chat('Fox').click();
  await fox.chat('Otter').click();
  await fox.say('Once, and in order. Off I go into the tunnel.');
  await fox.tick('Off I go', 'Read').waitFor();
  await fox.toggleOffline();
  await fox.say('This one waits in my outbox.');
  await otter.say('See you on the other side!');
  await shoot('side-by-side');

  await page.getByRole('link', { name: 'Messenger' }).click();
  await otter.root.getByTitle('Your account').click();
  await otter.press('Sign out');
  await shoot('sign-in');
  await otter.signIn('newcomer');
  await shoot('empty');
  await page.goto(invitation).then(() => shootDialog('invitation'));
}

/** Gives each of the console's screens something to show. */
async function giveWork(server) {
  const admin = (method, path, body) => server.call(method, `admin/${path}`, body);
  const { conv } = (await admin('GET', 'conversations')).items.find(({ name }) => name?.includes('Weekend hike'));
  const { seq, from } = (await admin('GET', `conversations/${conv}/messages`)).items.find(({ attachments }) => attachments);
  await server.call('POST', 'reports', { user: 'sample-fox', reason: 'Not really a fox' }, 'sample-otter');
  await server.call('POST', 'reports', { conv, seq, reason: 'That is my picture' }, from === 'sample-fox' ? 'sample-otter' : 'sample-fox');
  await admin('PUT', 'filters/spam', { words: ['free money', 'act now'], patterns: ['v[i1]agra'], action: 'refuse' });
  await admin('PUT', 'users/badger', { name: 'Badger', teams: ['acme'], banned: true });
  await admin('PUT', 'users/stoat', {});
  await admin('DELETE', 'users/stoat');
  await admin('POST', 'keys', { name: 'prometheus', role: 'metrics' });
  await admin('POST', 'notices', { title: 'Maintenance on Sunday', audience: { tags: ['samples'] }, send_at: new Date(Date.now() + 3 * 86_400_000) });
}

async function consoleTour(server, page, shoot) {
  const op = new Visitor(page);
  const shootDialog = async (name) => {
    await op.dialog.waitFor();
    await shoot(`console-${name}`);
    await op.press('Close');
  };
  await giveWork(server);
  // No request can make a server park an event.
  const parked = { id: '7', lane: 'feed', job: 'post.fanout', cause: 'panic: index out of range [3] with length 3' };
  await page.route('**/admin/parked', (route) => route.fulfill({ json: { items: [parked] } }));
  await page.goto(`${server.url}/console`);
  await shoot('console-key');
  await op.unlock(ADMIN_KEY);
  await page.waitForFunction(() => document.querySelector('polyline')?.points.length > 3);
  for (const screen of await page.locator('.sections a').allTextContents()) {
    await op.open(screen);
    await shoot(`console-${screen.split(' ')[0].toLowerCase()}`);
  }
  await op.open('Users');
  await page.locator('.person', { hasText: 'Badger' }).click().then(() => shootDialog('user'));
  await op.open('Conversations');
  await page.locator('.person', { hasText: 'Weekend hike' }).click();
  await shoot('console-messages');
  await op.press('Members').then(() => shootDialog('members'));
  await op.open('Tags');
  await op.press('samples').then(() => shootDialog('tag'));
  await op.press('Delete samples').then(() => shootDialog('delete-tag'));
  await op.open('Broadcasts');
  await op.field('Title').fill('Version 2 is out');
  await op.field('Expires at').fill('2020-01-01T09:00');
  await op.press('Send broadcast');
  await page.locator('.fault').waitFor();
  await shoot('console-fault');
  await op.field('Expires at').fill('2099-01-01T09:00');
  await op.press('Send broadcast').then(() => shootDialog('send'));
  await op.open('Keys');
  await op.field('Name').fill('help-desk');
  await op.press('Make key').then(() => shootDialog('new-key'));
}

const tours = Object.entries({ demo: demoTour, console: consoleTour }).filter(([name]) => name === (process.argv[2] ?? name));
const [browser, receiver] = await Promise.all([launch(), reportReceiver()]);
receiver.status = 503;
for (const [width, viewport] of Object.entries(WIDTHS)) {
  for (const [, tour] of tours) {
    const server = await Server.start(...receiver.flags);
    const page = await browser.newPage({ viewport, reducedMotion: 'reduce', locale: 'en-GB', deviceScaleFactor: Number(process.env.SCALE ?? 1) });
    const shoot = async (name) => {
      await page.waitForLoadState('networkidle');
      await page.getByText('Waiting for the server').first().waitFor({ state: 'detached' });
      for (const colorScheme of ['dark', 'light']) {
        await page.emulateMedia({ colorScheme });
        await page.screenshot({ path: join(webDir, 'screenshots', `${width}-${colorScheme}-${name}.png`) });
      }
    };
    await tour(server, page, shoot).finally(() => server.dispose());
    await page.close();
  }
}
receiver.close();
await browser.close();
