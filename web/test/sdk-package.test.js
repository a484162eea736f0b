// The SDK as its users get it: packed, installed into an empty project, and run from its README.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { after, before, test } from 'node:test';
import { promisify } from 'node:util';
import { build, createServer, preview } from 'vite';
import { Visitor, launch } from './support/browser.js';
import { needsChromium } from './support/stage.js';
import { ADMIN_KEY, Server, webDir } from './support/server.js';

const project = mkdtempSync(join(tmpdir(), 'imserver-sdk-user-'));
const env = { ...process.env, IMSERVER_ADMIN_KEY: ADMIN_KEY, PATH: join(webDir, 'node_modules/.bin') + delimiter + process.env.PATH };
const run = (command, args, cwd = project) => promisify(execFile)(command, args, { cwd, env, timeout: 180_000 });
const readme = readFileSync(join(webDir, 'sdk/README.md'), 'utf8');
const examplesIn = (language) => [...readme.matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 'gs'))].map((match) => match[1]);
const examples = examplesIn('js');

before(async () => {
  const { stdout } = await run('npm', ['pack', '--silent', '--pack-destination', project], join(webDir, 'sdk'));
  writeFileSync(join(project, 'package.json'), '{"type": "module"}');
  await run('npm', ['install', '--offline', '--no-audit', `./${stdout.trim()}`]);
});
after(() => rmSync(project, { recursive: true }));

test('the README examples run and end', async (t) => {
  const server = await Server.start();
  t.after(() => server.dispose());
  const outputOf = async (example) => {
    writeFileSync(join(project, 'example.js'), example.replace('http://127.0.0.1:8080', server.url));
    return (await run(process.execPath, ['--experimental-websocket', 'example.js'])).stdout;
  };
  assert.equal(await outputOf(examples.find((example) => example.includes('new Client'))), 'alice: 在吗？\n');
  assert.equal(await outputOf(examples.find((example) => example.includes('/backend'))), 'Paid\n');
});

test('the element’s example runs in a Vite project, served and built, and so does the element in React and Vue', needsChromium, async (t) => {
  const server = await Server.start('--allowed-origins', 'http://127.0.0.1:*');
  t.after(() => server.dispose());
  const browser = await launch();
  t.after(() => browser.close());
  const [example] = examplesIn('html');
  assert.ok(example.trimEnd().split('\n').length <= 15);
  assert.ok(readFileSync(join(webDir, '../README.md'), 'utf8').includes(example));
  const [user, token] = ['sample-otter', await server.token('sample-otter')];
  // Each is drawn again with a new function as its token, which must not restart it.
  const props = `{ url: '${server.url}', user: '${user}', token: async () => '${token}' }`;
  const inPage = (script) => `<div id="app"></div><script type="module">import 'imserver-client/ui'; ${script}</script>`;
  const pages = {
    'index.html': example.replace('http://127.0.0.1:8080', server.url),
    'react.html': inPage(`import { createElement } from 'react'; import { createRoot } from 'react-dom/client';
      const root = createRoot(app); (window.draw = () => root.render(createElement('im-chat', ${props})))();`),
    'vue.html': inPage(`import { h, render } from 'vue'; (window.draw = () => render(h('im-chat', ${props}), app))();`),
  };
  for (const [name, html] of Object.entries(pages)) writeFileSync(join(project, name), html);
  for (const name of ['react', 'react-dom', 'vue']) symlinkSync(join(webDir, 'node_modules', name), join(project, 'node_modules', name));

  const listen = { host: '127.0.0.1', port: 0 };
  const config = { root: project, logLevel: 'error', server: listen, preview: listen, optimizeDeps: { entries: 'index.html' } };
  await build({ ...config, build: { rolldownOptions: { input: Object.keys(pages).map((name) => join(project, name)) } } });
  const [served, built] = [await (await createServer(config)).listen(), await preview(config)];
  t.after(() => Promise.all([served.close(), built.close()]));
  const errors = [];
  for (const url of [served.resolvedUrls.local[0], ...Object.keys(pages).map((name) => built.resolvedUrls.local[0] + name)]) {
    const otter = new Visitor(await browser.newPage());
    otter.page.on('pageerror', (error) => errors.push(error));
    await otter.page.goto(url);
    await otter.chat('Weekend hike').click();
    await otter.root.locator('.picture img').first().evaluate((img) => img.decode());
    await otter.page.evaluate(() => globalThis.draw?.());
    await otter.say(`from ${url}.`);
    await otter.tick(`from ${url}.`, 'Sent').waitFor();
    assert.equal(await otter.button('Send').evaluate((send) => getComputedStyle(send).borderRadius), '50%');
    await otter.page.close();
  }
  assert.deepEqual(errors, []);
});

test('the element can be imported where there is no page', () => run(process.execPath, ['--input-type=module', '-e', 'import "imserver-client/ui"']));

test('the declarations accept right code and refuse wrong code', async () => {
  const code = `
    import { Client, type Message } from 'imserver-client';
    import { ImChat } from 'imserver-client/ui';
    new ImChat().words = { chats: 'Inbox' };
    // @ts-expect-error
    new ImChat().words = { chatz: 'Inbox' };
    const client = new Client({ url: 'http://127.0.0.1', user: 'a', token: 't', storage: localStorage });
    const messages: Message[] = (await client.call('message.list', { conv: 'c' })).items;
    client.on('typing', ({ user }) => user.length + messages.length);
    // @ts-expect-error
    await client.call('post.create', { feed: 'moments', visiblity: { only: [] } });
    // @ts-expect-error
    client.on('mesage.created', () => {});`;
  writeFileSync(join(project, 'typed.ts'), code);
  await run('tsc', ['--noEmit', '--strict', '--module', 'nodenext', '--target', 'es2022', 'typed.ts']);
});
