import { once } from 'node:events';
import { createServer, request } from 'node:http';

/** A proxy that serves the nodes below /im/, and gives each request to the next of them. */
export async function behindPrefix(nodes) {
  let turn = 0;
  const proxy = createServer((asked, response) => {
    if (!asked.url.startsWith('/im/')) return response.writeHead(404).end();
    const target = { host: '127.0.0.1', port: nodes[turn++ % nodes.length].port, path: asked.url.slice('/im'.length) };
    const forwarded = request({ ...target, method: asked.method, headers: asked.headers }, (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)));
    asked.pipe(forwarded.on('error', () => response.destroy()));
  }).listen(0, '127.0.0.1');
  await once(proxy, 'listening');
  return { url: `http://127.0.0.1:${proxy.address().port}/im`, close: () => proxy.close().closeAllConnections() };
}
