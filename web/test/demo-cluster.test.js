// The demo as it would be deployed: behind nginx under a prefix, on two nodes, with files in S3.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { freePort, needsPrograms, workshop } from './support/programs.js';
import { ADMIN_KEY, Server } from './support/server.js';
import { demoStage, needsChromium } from './support/stage.js';
import { until } from './support/until.js';

const { IMSERVER_TEST_CASSANDRA: cassandra, IMSERVER_TEST_REDIS: redis } = process.env;
const skip = needsChromium.skip || needsPrograms('nginx', 'weed').skip || (!(cassandra && redis) && 'IMSERVER_TEST_CASSANDRA or IMSERVER_TEST_REDIS is not set');

/** Starts SeaweedFS, which takes any key, and returns the URL of a bucket. */
async function startS3(shop) {
  const port = await freePort();
  const args = ['server', `-dir=${shop.dir}`, '-ip=127.0.0.1', '-master.peers=none', '-master.telemetry=false', '-master.volumeSizeLimitMB=256', '-volume.max=32'];
  args.push('-volume.minFreeSpace=100MiB', '-s3', `-s3.port=${port}`, '-s3.port.iceberg=0', '-s3.config=s3.json', '-s3.localSocket=s3.sock', '-filer.localSocket=filer.sock');
  for (const name of ['master.port', 'master.port.grpc', 'volume.port', 'volume.port.grpc', 'filer.port', 'filer.port.grpc', 's3.port.grpc']) {
    args.push(`-${name}=${await freePort()}`);
  }
  const actions = ['Admin', 'Read', 'Write', 'List'];
  const identities = [{ name: 'anonymous', actions }, { name: 'test', actions, credentials: [{ accessKey: 'key', secretKey: 'secret' }] }];
  writeFileSync(join(shop.dir, 's3.json'), JSON.stringify({ identities }));
  shop.run('weed', args);
  const bucket = `http://127.0.0.1:${port}/uploads`;
  await until(() => fetch(bucket, { method: 'PUT' }).then((response) => response.ok, () => false), 'SeaweedFS has made the bucket');
  return bucket;
}

/** Returns the address of the demo. Connections go to each node in turn. */
async function startNginx(shop, nodes) {
  const port = await freePort();
  const servers = nodes.map((node) => `server 127.0.0.1:${node.port};`).join(' ');
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${shop.dir};`).join(' ');
  const config = `
    daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off; ${temporary}
      upstream pages { ${servers} }
      upstream sockets { ${servers} }
      map $http_upgrade $nodes { "" pages; default sockets; }
      map $request_uri $unprefixed { ~^/im(/.*)$ $1; }
      server {
        listen 127.0.0.1:${port};
        location /im/ {
          proxy_pass http://$nodes$unprefixed;
          proxy_http_version 1.1;
          proxy_set_header Upgrade $http_upgrade;
          proxy_set_header Connection upgrade;
          proxy_set_header Host $http_host;
        }
      }
    }`;
  writeFileSync(join(shop.dir, 'nginx.conf'), config);
  shop.run('nginx', ['-p', shop.dir, '-c', 'nginx.conf', '-e', 'nginx.log']);
  const url = `http://127.0.0.1:${port}/im/`;
  await until(() => fetch(url).then((response) => response.ok, () => false), 'nginx serves the demo').catch((error) => {
    throw new Error(readFileSync(join(shop.dir, 'nginx.log'), 'utf8'), { cause: error });
  });
  return url;
}

describe('the demo on a cluster', { skip }, () => {
  const stage = demoStage();

  test('two users on two nodes chat, share a picture and an invitation, and outlive a node', async (t) => {
    const shop = workshop(t);
    const bucket = await startS3(shop);
    const keyspace = `imserver_test.web${Date.now()}`;
    const flags = async () => [
      ...['--cassandra', cassandra, '--redis', redis, '--keyspace', keyspace, '--shards', '2', '--cluster-listen', `127.0.0.1:${await freePort()}`],
      ...['--jwt-secret', 'a secret that both nodes have, and is long', '--files', `s3://key:secret@uploads?region=us-east-1&endpoint=${new URL(bucket).origin}`],
    ];
    const nodes = [await stage.start(...(await flags())), await Server.start(...(await flags()))];
    t.after(() => nodes[1].dispose());
    const url = await startNginx(shop, nodes);
    const [otter, guest] = [await stage.visit(url), await stage.visit(url)];
    await otter.press('Otter (sample)');
    await otter.chat('Weekend hike').click();
    await until(() => otter.message('The ridge, last time').locator('.picture img').evaluate((img) => img.naturalWidth === 800));

    await otter.press('Chat details');
    await otter.press('New link');
    const link = await otter.field('Invitation link').inputValue();
    assert.ok(link.startsWith(`${url}#invite=`), link);
    await otter.press('Close');
    await guest.signIn('guest/1');
    await guest.page.goto(link);
    await guest.press('Join group');
    await until(async () => (await nodes[0].call('GET', 'admin/status')).nodes.filter(({ connections }) => connections === 1).length === 2);

    const objects = async () => (await (await fetch(bucket)).text()).split('<Key>').length;
    const before = await objects();
    const buffer = await guest.page.screenshot({ clip: { x: 0, y: 0, width: 120, height: 60 } });
    await guest.field('Attach pictures or files').setInputFiles({ name: 'shot.png', mimeType: 'image/png', buffer });
    await guest.button('Remove shot.png').waitFor();
    await guest.say('from the other node');
    await until(() => otter.message('from the other node').locator('img').evaluate((img) => img.naturalWidth === 120));
    assert.ok((await objects()) > before);

    const operator = await stage.visit(`${url}console#key=${encodeURIComponent(ADMIN_KEY)}`);
    await operator.root.getByText('2 nodes').waitFor();
    await operator.page.close();
    await nodes[1].stop();
    await guest.say('still here');
    await otter.message('still here').waitFor();
    stage.excuse(/^WebSocket connection to .* failed/);
  });
});
