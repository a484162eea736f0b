// A day's work in the console, with no --demo and behind a path prefix. The tests are one story, and run in order.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { after, before, describe, test } from 'node:test';
import { numbered } from './support/clients.js';
import { behindPrefix } from './support/prefix.js';
import { freePort } from './support/programs.js';
import { reportReceiver } from './support/receiver.js';
import { ADMIN_KEY, Server } from './support/server.js';
import { demoStage, needsChromium } from './support/stage.js';
import { until } from './support/until.js';

const { IMSERVER_TEST_CASSANDRA: cassandra, IMSERVER_TEST_REDIS: redis } = process.env;
const noCluster = !(cassandra && redis) && 'IMSERVER_TEST_CASSANDRA or IMSERVER_TEST_REDIS is not set';
const MARKUP = '<img src=x onerror=alert(1)>';
const NEXT_YEAR = new Date().getFullYear() + 1;
const gone = { state: 'detached' };

describe('the console on one server', needsChromium, () => story(false));
describe('the console on two nodes', { skip: needsChromium.skip || noCluster }, () => story(true));

function story(clustered) {
  const stage = demoStage();
  let server, peer, proxy, receiver, op, conv;
  const admin = (method, path, body) => server.call(method, `admin/${path}`, body);
  const see = (words, within = op.root) => within.getByText(words).first().waitFor();
  const told = (words) => op.root.locator('.toast', { hasText: words }).waitFor();
  const fault = (field, words) => op.root.locator(`[data-field="${field}"] .fault`, { hasText: words }).waitFor();
  const entry = (words) => op.root.locator('.entry', { hasText: words });
  const showUser = async (id) => {
    await op.open('Users');
    await op.field('Start of an ID or a name').fill(id);
    await op.root.locator('.person', { hasText: id }).click();
  };

  before(async () => {
    receiver = await reportReceiver();
    const keyspace = `imserver_test.console${Date.now()}`;
    const shared = ['--cassandra', cassandra, '--redis', redis, '--keyspace', keyspace, '--shards', '2', '--files', join(receiver.dir, 'files'), '--jwt-secret', 'a secret that both nodes have, and is long'];
    const flags = async () => ['--demo=false', '--rate-limit', '0', ...receiver.flags, ...(clustered ? [...shared, '--cluster-listen', `127.0.0.1:${await freePort()}`] : [])];
    server = await stage.start(...(await flags()));
    peer = clustered ? await Server.start(...(await flags())) : undefined;
    proxy = await behindPrefix([server, peer ?? server]);
    for (const user of ['ann', 'bob', 'cat', 'dan']) await admin('PUT', `users/${user}`, {});
    ({ conv } = await admin('PUT', 'groups/hikers', { name: 'Hikers', members: ['ann', 'bob'] }));
    op = await stage.visit(`${proxy.url}/console/`);
  });
  after(() => Promise.all([proxy?.close(), receiver?.close(), peer?.dispose()]));

  test('it asks for a key, and shows the nodes’ health', async () => {
    await op.unlock('wrong');
    await told('does not know that key');
    await op.unlock(ADMIN_KEY);
    await see(clustered ? '2 nodes' : '1 node');
    assert.equal(await op.root.locator('.toast').count(), 0);
    stage.excuse(/status of 401/);
    if (clustered) return;
    await see('A backup is overdue');
    await (await fetch(`${server.url}/v1/admin/backup`, { headers: { Authorization: `Bearer ${ADMIN_KEY}` } })).arrayBuffer();
    await op.root.getByText('A backup is overdue').waitFor(gone);
  });

  test('a report shows its picture and its context, and what became of the message', async () => {
    receiver.status = 500;
    const file = await server.upload('bob', 'proof.png', await op.page.screenshot({ clip: { x: 0, y: 0, width: 90, height: 60 } }));
    await server.call('POST', 'messages', { conv, text: 'said before' }, 'ann');
    const { seq } = await server.call('POST', 'messages', { conv, attachments: [file] }, 'bob');
    await server.call('POST', 'messages', { conv, text: MARKUP }, 'ann');
    await server.call('POST', 'reports', { conv, seq, reason: 'a rude picture' }, 'ann');
    const post = await server.call('POST', 'posts', { feed: 'home', text: 'buy now' }, 'bob');
    await server.call('POST', 'reports', { post: post.id, reason: 'an advert' }, 'ann');
    await op.open('Reports');
    const report = entry('a rude picture');
    for (const words of ['Written by bob in Hikers', 'said before', MARKUP]) await see(words, report);
    await op.confirm('Delete message', report);
    await report.locator('.chip', { hasText: 'deleted' }).waitFor();
    assert.equal(await op.button('Delete message').count(), 0);

    await until(async () => (await fetch(new URL(file.url, server.url))).status === 404, 'only the report carries the picture');
    await op.page.reload();
    await until(() => report.locator('canvas').evaluate((canvas) => canvas.width === 90));
    await report.locator('.chip', { hasText: 'deleted' }).waitFor();
    await op.confirm('Close report', report);
    await report.waitFor(gone);
    await op.confirm('Delete post');
    await entry('an advert').locator('.chip', { hasText: 'deleted' }).waitFor();
    await assert.rejects(server.call('GET', `posts/${post.id}`, undefined, 'ann'), /not_found/);
  });

  test('a failing webhook shows, and a disabled one is enabled', async () => {
    await op.open('Health');
    await see('The webhook crm is failing');
    await op.root.getByRole('alert').getByRole('link', { name: 'Show' }).click();
    await see('500', entry('crm').locator('.failed'));
    receiver.status = 410;
    await server.call('POST', 'reports', { user: 'bob', reason: 'a spammer' }, 'ann');
    await see('disabled', entry('crm'));
    receiver.status = 200;
    await op.press('Enable');
    await told('The webhook crm is enabled');
    assert.equal((await admin('GET', 'webhooks')).items[0].state, 'enabled');
  });

  test('a conversation is read, written to, and given and rid of members', async () => {
    await op.open('Conversations');
    await op.root.locator('.person', { hasText: 'Hikers' }).click();
    await op.field('Message from the application').fill('Be kind');
    await op.press('Send');
    await op.confirm('Delete message', op.root.locator('.said', { hasText: 'Be kind' }));
    await op.root.locator('.said', { hasText: 'Be kind' }).waitFor(gone);
    await op.press('Members');
    await op.field('User IDs').fill('cat, nobody');
    await op.press('Add members');
    await told('Added 1 member. Skipped 1 unknown user.');
    await op.press('Remove bob');
    await op.press('Remove member');
    await told('bob is no longer a member');
    assert.deepEqual((await admin('GET', `conversations/${conv}/members`)).items.map(({ user }) => user).sort(), ['ann', 'cat']);
    await op.press('Close');
  });

  test('a filter’s fault is shown at its field, until it is put right', async () => {
    await op.open('Filters');
    await op.field('Name').fill('no spam');
    await op.field('Patterns').fill('(');
    await op.press('Save filter');
    await fault('name', 'Use up to 64 letters');
    await op.field('Name').fill('spam');
    await op.press('Save filter');
    await fault('patterns', 'is not RE2');
    await op.field('Patterns').fill('v[i1]agra');
    await op.press('Save filter');
    await told('The filter spam is in force');
    assert.equal(await op.root.locator('.fault').count(), 0);
    await op.press('Edit');
    await op.field('Words and phrases').fill('free money');
    await op.press('Save filter');
    await see('free money, v[i1]agra');
    await op.confirm('Delete filter');
    await entry('spam').waitFor(gone);
    stage.excuse(/status of 400/);
  });

  test('a tag is made only with a member, and one of thousands is found and removed', async () => {
    await op.open('Tags');
    await op.field('Tag').fill('..');
    await op.field('User IDs').fill('nobody');
    await op.press('Add to tag');
    await fault('tag', '“Tag” cannot be');
    await op.field('Tag').fill('beta');
    await op.press('Add to tag');
    await told('nothing was changed');
    assert.deepEqual((await admin('GET', 'tags')).items, []);
    await admin('POST', 'tags/beta/users', { add: numbered('fan', 2000), create: true });
    await op.field('User IDs').fill('ann');
    await op.press('Add to tag');
    await op.press('beta');
    await op.field('Find a member by their whole ID').fill('fan 1234');
    await until(async () => (await op.dialog.locator('.person').count()) === 1);
    await op.press('Remove fan 1234');
    await see('No user with exactly that ID');
    await op.press('Close');
    await see('2,000 users');
  });

  test('a broadcast’s slips are pointed at, and its tag is not deleted unawares', async () => {
    await op.open('Broadcasts');
    const send = async (field, words) => op.press('Send broadcast').then(() => fault(field, words));
    await op.field('Title').fill('   ');
    await send('title', 'Fill this in');
    await op.field('Title').fill('Spring');
    await op.field('Audience').selectOption('Users with a tag');
    await send('audience.tags', 'Choose at least one');
    await op.root.getByRole('checkbox', { name: 'beta' }).first().check();
    await op.field('Send at').pressSequentially('01');
    await send('send_at', 'Finish the date');
    await op.field('Send at').fill(`${NEXT_YEAR}-06-01T09:00`);
    await op.field('Expires at').fill(`${NEXT_YEAR}-05-01T09:00`);
    await send('expires_at', '“Expires at” must be in the future, and after “Send at”.');
    await op.field('Expires at').fill(`${NEXT_YEAR}-07-01T09:00`);
    await op.press('Send broadcast');
    await see(new RegExp(`Expires: .*Jul.*${NEXT_YEAR}`), op.dialog);
    await op.press('Send to 2,000 users');
    await told('The broadcast is scheduled');
    assert.equal(await op.field('Title').inputValue(), '');

    await op.open('Tags');
    await op.press('Delete beta');
    await see(/“Spring”, due .* needs this tag/, op.dialog);
    await op.press('Cancel');
    await op.open('Broadcasts');
    await op.confirm('Withdraw');
    await see('withdrawn', entry('Spring'));
    stage.excuse(/status of 400/);
  });

  test('a user is given a team, is exported, and loses their writing; the team is deleted', async () => {
    await showUser('cat');
    await op.field('Their teams').fill('red');
    await op.press('Save teams');
    await told('The teams are saved');
    const [download] = await Promise.all([op.page.waitForEvent('download'), op.press('Export data')]);
    assert.match(await text(await download.createReadStream()), /"red"/);
    await op.field('All that they wrote since').fill('2020-01-01T00:00');
    await op.press('Delete');
    await op.press('Delete writing');
    await told('is being erased');
    await op.press('Close');
    await op.open('Teams');
    await op.press('Users', entry('red'));
    await see('cat', op.dialog);
    await op.press('Close');
    await op.confirm('Delete team');
    await op.open('Jobs');
    for (const job of ['Delete the team red', 'Delete the writing of cat']) await see('done', entry(job));
    assert.deepEqual((await admin('GET', 'users/cat')).teams, []);
  });

  test('a confirmed action outlives its dialog, and says so when it has no answer', async () => {
    await showUser('dan');
    const held = new Promise((resolve) => op.page.route('**/users/dan/revoke', resolve, { times: 1 }));
    await op.confirm('Revoke tokens');
    const route = await held;
    await op.press('Close');
    await route.continue();
    await told('The tokens of dan are no longer accepted');

    await showUser('dan');
    await op.button('Erase user').waitFor();
    await op.page.route('**/users/dan', (route) => route.abort(), { times: 1 });
    await op.confirm('Erase user');
    await told('may or may not have been done');
    await showUser('dan');
    await op.confirm('Erase user');
    await told('dan is gone');
    await assert.rejects(admin('GET', 'users/dan'), /not_found/);
    stage.excuse(/ERR_FAILED/);
  });

  test('the pages of a long list are read once', async () => {
    await op.field('Start of an ID or a name').fill('fan');
    await see('fan 0');
    await until(async () => {
      await op.root.locator('.load-more').evaluateAll((buttons) => buttons[0]?.scrollIntoView());
      return (await op.root.locator('.person').count()) >= 150;
    });
    const asked = [];
    const note = (request) => request.url().includes('/admin/users') && asked.push(request.url());
    op.page.on('request', note);
    for (let polls = 0; polls < 2; polls++) await op.page.waitForResponse('**/admin/status');
    op.page.off('request', note);
    assert.ok(asked.every((url) => url.includes('cursor=')) && asked.length <= 1, asked.join());
  });

  // No request can make a server park an event or stall a job, so these answers are made up. test/e2e/console has a real stall.
  test('a parked event is retried, and a stalled job shows', { skip: clustered }, async () => {
    const parked = [{ id: '7', lane: 'feed', job: 'post.fanout', cause: 'panic: a poison post' }];
    await op.page.route('**/admin/parked', (route) => route.fulfill({ json: { items: parked } }));
    await op.page.route('**/admin/parked/7/retry', (route) => route.fulfill({ json: parked.pop() }));
    const status = await admin('GET', 'status');
    await op.page.route('**/admin/status', (route) => route.fulfill({ json: { ...status, stalled_jobs: 1 } }));
    await op.open('Parked events');
    await op.press('Retry', entry('a poison post'));
    await entry('a poison post').waitFor(gone);
    await op.open('Health');
    await see('1 job stalled');
    await op.page.unrouteAll({ behavior: 'wait' });
  });

  test('a support key is offered only its own, is named in the record, and is locked out when revoked', async () => {
    await op.open('Keys');
    await op.field('Name').fill('admin');
    await op.press('Make key');
    await fault('name', 'reserved');
    await op.field('Name').fill('help-desk');
    await op.press('Make key');
    const key = await op.field('New key').inputValue();
    await op.press('Done');

    const support = await stage.visit(`${proxy.url}/console#key=${key}`);
    const offered = async () => (await support.dialog.getByRole('button').or(support.dialog.getByRole('switch')).allTextContents()).filter(Boolean);
    await support.root.getByText('a spammer').waitFor();
    assert.ok(!support.page.url().includes(key));
    assert.deepEqual(await support.root.locator('.sections a').allTextContents(), ['Reports', 'Users', 'Conversations', 'Filters', 'Jobs']);
    await support.press('bob', support.root.locator('.entry', { hasText: 'a spammer' }));
    await support.root.getByRole('switch', { name: 'Banned' }).click();
    await support.root.getByRole('switch', { name: 'Banned', checked: true }).waitFor();
    assert.deepEqual(await offered(), ['Banned', 'Posts and comments hidden', 'Delete', 'Conversations']);
    await support.press('Close');
    await support.open('Conversations');
    await support.root.locator('.person', { hasText: 'Hikers' }).click();
    await support.press('Members');
    await support.dialog.locator('.person', { hasText: 'ann' }).waitFor();
    assert.equal(await support.root.getByRole('button', { name: /Delete conversation|Add members|Remove|Send/ }).count(), 0);
    await support.press('Close');

    await op.open('Actions');
    await see('help-desk', entry(/admin\.user\.put.*users\/bob.*banned/s));
    await op.open('Keys');
    await op.confirm('Revoke key');
    await told('is revoked');
    await support.press('Refresh');
    await support.field('Admin key').waitFor();
    await support.page.close();
    stage.excuse(/status of 40[01]/);
  });

  test('a conversation is deleted, and locking forgets the key', async () => {
    await op.open('Conversations');
    await op.field('Conversation ID').fill(conv);
    await op.press('Open');
    await op.confirm('Delete conversation');
    await told('The conversation is gone');
    await assert.rejects(admin('GET', `conversations/${conv}`), /not_found/);
    await op.press('Lock');
    await op.page.reload();
    await op.field('Admin key').waitFor();
    assert.ok(!(await op.page.evaluate(() => JSON.stringify([sessionStorage, localStorage]))).includes(ADMIN_KEY));
  });
}
