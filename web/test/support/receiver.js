import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** The webhook endpoint `crm`, which takes reports and answers with `status`. `flags` point a server at it. */
export async function reportReceiver() {
  const dir = mkdtempSync(join(tmpdir(), 'imserver-web-'));
  const listener = createServer((_, response) => response.writeHead(receiver.status).end()).listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const endpoint = { name: 'crm', url: `http://127.0.0.1:${listener.address().port}`, secret: 'whsec_c2VjcmV0', events: ['report.created'] };
  writeFileSync(join(dir, 'webhooks.json'), JSON.stringify([endpoint]));
  const close = () => {
    listener.close().closeAllConnections();
    rmSync(dir, { recursive: true });
  };
  const receiver = { status: 200, dir, flags: ['--webhooks', join(dir, 'webhooks.json')], close };
  return receiver;
}
