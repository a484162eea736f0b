import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { freePort } from './programs.js';
import { until } from './until.js';

export const webDir = fileURLToPath(new URL('../..', import.meta.url));
export const ADMIN_KEY = 'a test key+with/awkward=characters';

/** A real imserver process in demo mode unless given `--demo=false`, on a port and a directory of its own. */
export class Server {
  output = '';
  #dir = mkdtempSync(join(tmpdir(), 'imserver-web-'));
  #binary = process.env.IMSERVER_BIN;
  #process;

  static async start(...flags) {
    const server = new Server();
    server.port = await freePort();
    server.url = `http://127.0.0.1:${server.port}`;
    server.flags = flags;
    await server.start();
    return server;
  }

  async start() {
    if (!this.#binary) {
      this.#binary = join(this.#dir, 'imserver');
      execFileSync('go', ['build', '-o', this.#binary, '../cmd/imserver'], { cwd: webDir, stdio: 'inherit' });
    }
    const args = ['serve', '--demo', '--listen', `127.0.0.1:${this.port}`, '--admin-key', ADMIN_KEY];
    if (!this.flags.includes('--cassandra')) args.push('--data', join(this.#dir, 'data'));
    const child = (this.#process = spawn(this.#binary, [...args, ...this.flags]));
    this.output = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (this.output += text));
    await until(() => {
      if (child.exitCode !== null) throw new Error(`the server exited:\n${this.output}`);
      return (this.operatorLink || this.flags.includes('--demo=false')) && fetch(`${this.url}/readyz`).then((response) => response.ok, () => false);
    }, 'the server is ready');
  }

  get operatorLink() {
    return /http\S+#key=\S+(?=\n)/.exec(this.output)?.[0];
  }

  /** Sends the process a signal, such as SIGSTOP. */
  signal(name) {
    this.#process.kill(name);
  }

  async stop(signal = 'SIGTERM') {
    if (this.#process.kill(signal)) await once(this.#process, 'exit');
  }

  eraseData() {
    rmSync(join(this.#dir, 'data'), { recursive: true });
  }

  async dispose() {
    await this.stop('SIGKILL');
    rmSync(this.#dir, { recursive: true });
  }

  /** Calls the API with the admin key: as the operator, or as `user`. */
  async call(method, path, body, user) {
    const headers = { Authorization: `Bearer ${ADMIN_KEY}`, Connection: 'close', 'Content-Type': 'application/json', ...(user && { 'X-Act-As': encodeURIComponent(user) }) };
    const response = await fetch(`${this.url}/v1/${path}`, { method, headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${method} ${path}: ${await response.text()}`);
    return response.json();
  }

  /** Uploads a PNG as a user, and returns it as an attachment. */
  async upload(user, name, body) {
    const response = await fetch(`${this.url}/v1/files?name=${name}`, { method: 'POST', headers: { Authorization: `Bearer ${await this.token(user)}` }, body });
    return response.json();
  }

  /** Imports lines of history. */
  async import(lines) {
    const body = lines.map((line) => JSON.stringify(line)).join('\n');
    const response = await fetch(`${this.url}/v1/admin/import`, { method: 'POST', headers: { Authorization: `Bearer ${ADMIN_KEY}` }, body });
    const answer = await response.json();
    if (answer.imported !== lines.length) throw new Error(`the import answered ${JSON.stringify(answer)}`);
  }

  async token(user, ttl_seconds = 3600) {
    return (await this.call('POST', 'admin/tokens', { user, ttl_seconds })).token;
  }

  tell(from, to, text) {
    return this.call('POST', 'messages', { to, text }, from);
  }

  async befriend(a, b) {
    await this.call('PUT', `friends/${encodeURIComponent(b)}`, {}, a);
    await this.call('PUT', `friends/${encodeURIComponent(a)}`, {}, b);
  }
}
