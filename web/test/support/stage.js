import assert from 'node:assert/strict';
import { after, afterEach } from 'node:test';
import { Visitor, chromiumPath, launch } from './browser.js';
import { Server } from './server.js';

export const needsChromium = { skip: !chromiumPath && 'no chromium on PATH or in CHROMIUM' };

/** A server and a browser for a suite. A console error, a script's alert or a request to another host fails the test. */
export function demoStage(...browserFlags) {
  let server, browser;
  const complaints = [];
  afterEach(() => assert.deepEqual(complaints.splice(0), []));
  after(() => Promise.all([browser?.close(), server?.dispose()]));
  return {
    complaints,
    async start(...flags) {
      browser = await launch(...browserFlags);
      return (server = await Server.start(...flags));
    },
    excuse(pattern) {
      complaints.push(...complaints.splice(0).filter((text) => !pattern.test(text)));
    },
    async visit(url, options) {
      const context = options?.context ?? (await browser.newContext({ viewport: { width: 1100, height: 760 }, reducedMotion: 'reduce', ...options }));
      const page = await context.newPage();
      page.setDefaultTimeout(Number(process.env.TIMEOUT_MS ?? 45_000));
      page.on('console', (entry) => ['error', 'warning'].includes(entry.type()) && complaints.push(entry.text()));
      page.on('pageerror', (error) => complaints.push(error.stack));
      page.on('dialog', (dialog) => complaints.push(`a script ran: ${dialog.message()}`));
      page.on('request', (request) => request.url().startsWith(new URL(url).origin) || complaints.push(`loaded ${request.url()}`));
      await page.goto(url);
      return new Visitor(page);
    },
  };
}
