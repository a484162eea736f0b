import { Client } from '../../sdk/src/index.js';

/** A client that is closed with the test. It keeps the messages and errors that it hears of. */
export async function newClient(t, server, user, options) {
  const client = new Client({ url: server.url, user, token: await server.token(user), ...options });
  client.texts = [];
  client.errors = [];
  client.on('message.created', (message) => client.texts.push(message.text));
  client.on('error', (error) => client.errors.push(error));
  t.after(() => client.close());
  return client;
}

export async function connected(t, server, user, options) {
  const client = await newClient(t, server, user, options);
  await client.connect();
  return client;
}

export function memoryStorage() {
  const values = new Map();
  return { getItem: (key) => values.get(key), setItem: (key, value) => values.set(key, value) };
}

export function numbered(prefix, n) {
  return Array.from({ length: n }, (_, i) => `${prefix} ${i}`);
}
