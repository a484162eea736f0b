// A bot that streams its answers. A real one would run on a backend; this one runs in the page of whoever writes to it.
import { Client, directConv } from '../../sdk/src/index.js';
import { count } from '../../sdk/src/ui/format.js';
import { fetchToken, request, serverUrl } from './server.js';

export const BOT = { id: 'sample-bot', name: 'Echo bot (sample)' };
const WORD_MS = 70;

export async function createBot() {
  const headers = { Authorization: `Bearer ${await fetchToken(BOT.id)}` };
  return request('v1/me', { method: 'PATCH', headers, body: JSON.stringify({ name: BOT.name }) });
}

/**
 * Each of the user's tabs gives the same answer under the same `client_id`, so there is one.
 * @param {string} user
 * @param {import('../../sdk/src/index.js').Message} message
 */
export async function answerAsBot(user, { id, conv, from, text = '' }) {
  if (user === BOT.id || from !== user || conv !== directConv(user, BOT.id)) return;
  const characters = [...text];
  const answer = `You wrote “${characters.slice(0, 200).join('')}”, which is ${count(characters.length, 'character')}. This answer comes a word at a time, and each word is stored before you see it.`;
  const parts = answer.split(/(?<= )/);
  const bot = new Client({ url: serverUrl, user: BOT.id, token: () => fetchToken(BOT.id), cursor: 'now' });
  try {
    await bot.connect();
    const { seq } = await bot.send({ conv, streaming: true, client_id: `answer ${id}` });
    for (const [i, part] of parts.entries()) {
      await new Promise((resolve) => setTimeout(resolve, WORD_MS));
      await bot.call('message.append', { conv, seq, part: i + 1, text: part, done: i === parts.length - 1 });
    }
  } finally {
    bot.close();
  }
}
