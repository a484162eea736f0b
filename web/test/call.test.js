// Two Chromium pages with fake devices call each other through a real server, and a real coturn on loopback.
import assert from 'node:assert/strict';
import { connect } from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import { FAKE_DEVICES, Visitor, chromiumPath, launch } from './support/browser.js';
import { freePort, needsPrograms, workshop } from './support/programs.js';
import { Server } from './support/server.js';
import { until } from './support/until.js';

const SECRET = 'a TURN secret for this test';
const needsChromium = { skip: !chromiumPath && 'no chromium on PATH' };

async function setUp(t, ...flags) {
  const server = await Server.start(...flags);
  t.after(() => server.dispose());
  const browser = await launch(...FAKE_DEVICES);
  t.after(() => browser.close());
  return { server, browser };
}

/** A page whose global `phone` has a connected client and a camera, and answers every call. */
async function newPhone({ server, browser }, user, configuration) {
  const page = await browser.newPage();
  await page.goto(server.url);
  await page.evaluate(async ({ user, token, configuration }) => {
    const { CallSession, Client } = await import('/sdk/src/index.js');
    const client = new Client({ url: globalThis.location.origin, user, token });
    const stream = await navigator.mediaDevices.getUserMedia({ audio: true, video: { width: 160, height: 120, frameRate: 10 } });
    const options = { device: `${user}'s laptop`, stream, configuration };
    const phone = (globalThis.phone = { client, errors: [] });
    const keep = (session) => (phone.session = session).on('error', (error) => phone.errors.push(String(error)));
    phone.dial = async (to) => void keep(await CallSession.start(client, to, options));
    client.on('call.updated', async (call) => call.to === user && call.state === 'ringing' && keep(await CallSession.accept(client, call.id, options)));
    await client.connect();
  }, { user, token: await server.token(user), configuration });
  return page;
}

/** What has arrived on a page, and the types of the two candidates that it came by. */
function received(page) {
  return page.evaluate(async () => {
    const { session, errors } = globalThis.phone;
    const stats = (await session?.connection.getStats()) ?? new Map();
    const find = (type, kind) => [...stats.values()].find((one) => one.type === type && one.kind === kind);
    const pair = stats.get(find('transport')?.selectedCandidatePairId);
    return {
      errors,
      frames: find('inbound-rtp', 'video')?.framesDecoded ?? 0,
      sound: find('inbound-rtp', 'audio')?.packetsReceived ?? 0,
      tracks: session?.remote.getTracks().length,
      path: [pair?.localCandidateId, pair?.remoteCandidateId].map((id) => stats.get(id)?.candidateType),
    };
  });
}

/** Waits for new frames and sound on each page, and returns the types of all the candidates in use. */
async function expectMedia(...pages) {
  const types = [];
  for (const page of pages) {
    const before = await received(page);
    const now = await until(async () => {
      const now = await received(page);
      assert.deepEqual(now.errors, []);
      return now.frames >= before.frames + 5 && now.sound > before.sound && now;
    }, 'frames and sound arrive');
    assert.equal(now.tracks, 2);
    types.push(...now.path);
  }
  return types;
}

async function hangUp(by, other) {
  await by.evaluate(() => globalThis.phone.session.end());
  await until(() => other.evaluate(() => globalThis.phone.session.connection.connectionState === 'closed'), 'the other side closes');
  assert.equal(await other.evaluate(() => globalThis.phone.session.call.reason), 'completed');
}

test('two pages call each other directly, through a crash of the server and a lost offer', needsChromium, async (t) => {
  const stage = await setUp(t);
  const [ann, ben] = [await newPhone(stage, 'ann'), await newPhone(stage, 'ben')];
  await ann.evaluate(() => globalThis.phone.dial('ben'));
  assert.ok(!(await expectMedia(ann, ben)).includes('relay'));
  assert.deepEqual(await ann.evaluate(() => globalThis.phone.session.connection.getConfiguration().iceServers), []);

  await stage.server.stop('SIGKILL');
  await expectMedia(ann, ben);
  await stage.server.start();
  await until(() => ben.evaluate(() => globalThis.phone.client.call('ping').then(Boolean, () => false)), 'Ben is back');
  await hangUp(ben, ann);

  await ben.evaluate(() => {
    const { client } = globalThis.phone;
    const call = client.call.bind(client);
    client.call = async (op, request) => (request.data?.round === 1 ? {} : call(op, request));
    return globalThis.phone.dial('ann');
  });
  await until(() => ann.evaluate(() => globalThis.phone.session.call.state === 'active'), 'Ann answers');
  await expectMedia(ann, ben);
  await hangUp(ben, ann);

  await stage.server.token('cat');
  const { id } = await stage.server.call('POST', 'calls', { to: 'cat', device: 'phone' }, 'ann');
  await stage.server.call('DELETE', `calls/${id}`, undefined, 'ann');
  const demo = await stage.browser.newPage({ viewport: { width: 420, height: 800 } });
  await demo.goto(stage.server.url);
  const visitor = new Visitor(demo);
  await visitor.signIn('ann');
  await visitor.chat('ben').getByText(/Incoming video call, \d+:\d\d/).waitFor();
  await visitor.chat('cat').getByText('Voice call cancelled').waitFor();
});

test('two pages call each other through coturn alone', { skip: needsChromium.skip || needsPrograms('turnserver').skip }, async (t) => {
  const [{ dir, run }, port] = [workshop(t), await freePort()];
  run('turnserver', [
    ...['-n', '--no-cli', '--no-tls', '--no-dtls', '--realm=test', '--use-auth-secret', `--static-auth-secret=${SECRET}`],
    ...['--listening-ip=127.0.0.1', '--relay-ip=127.0.0.1', `--listening-port=${port}`, '--allow-loopback-peers'],
    ...['--log-file=stdout', `--pidfile=${join(dir, 'pid')}`, `--db=${join(dir, 'db')}`],
  ]);
  const listens = (resolve) => {
    const socket = connect(port, '127.0.0.1', () => resolve(socket.destroy())).on('error', () => resolve(false));
  };
  await until(() => new Promise(listens), 'coturn listens');

  const stage = await setUp(t, '--ice-servers', `turn:127.0.0.1:${port}`, '--turn-secret', SECRET);
  const relayed = { iceTransportPolicy: 'relay' };
  const [ann, ben] = [await newPhone(stage, "ann o'hara:1", relayed), await newPhone(stage, 'ben', relayed)];
  await ann.evaluate(() => globalThis.phone.dial('ben'));
  assert.deepEqual(await expectMedia(ann, ben), ['relay', 'relay', 'relay', 'relay']);
  await hangUp(ann, ben);
});
