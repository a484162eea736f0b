import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** A bad network between a client and the test's server. */
export class Proxy {
  connections = 0;
  cuts = 0;
  /** How many bytes the next connection carries, both ways together, before it is cut. */
  budget = () => Infinity;
  #links = new Set();
  #listener;

  static async to(server) {
    const proxy = new Proxy();
    proxy.#listener = createServer((near) => proxy.#carry(near, connect(server.port, '127.0.0.1'))).listen(0, '127.0.0.1');
    await once(proxy.#listener, 'listening');
    proxy.url = `http://127.0.0.1:${proxy.#listener.address().port}`;
    return proxy;
  }

  /** Makes the open connections swallow the server's bytes without closing. */
  deafen() {
    for (const link of this.#links) link.deaf = true;
  }

  cut() {
    for (const link of this.#links) link.end();
  }

  close() {
    this.cut();
    this.#listener.close();
  }

  #carry(near, far) {
    this.connections++;
    let left = this.budget();
    const link = {
      deaf: false,
      end: () => {
        this.#links.delete(link);
        for (const socket of [near, far]) socket.destroySoon();
      },
    };
    this.#links.add(link);
    for (const [from, to] of [[near, far], [far, near]]) {
      from.setNoDelay().on('error', link.end).on('close', link.end);
      from.on('data', (bytes) => {
        if (left <= 0 || (link.deaf && from === far)) return;
        to.write(bytes.subarray(0, Math.min(left, bytes.length)));
        left -= bytes.length;
        if (left > 0) return;
        this.cuts++;
        link.end();
      });
    }
  }
}
