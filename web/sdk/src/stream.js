/** @import {Client} from './client.js' */
/** @import {Draft} from './shapes.js' */
/** @import {Message} from './types.js' */

// A model yields faster than a user may write, so two parts are at least this far apart.
const PART_INTERVAL_MS = 50;

/**
 * @param {Client} client
 * @param {Draft} draft
 * @param {AsyncIterable<string> | Iterable<string>} chunks
 * @returns {Promise<Message>}
 */
export async function stream(client, draft, chunks) {
  const message = await client.send({ ...draft, streaming: true });
  const { conv, seq, parts = 0 } = message;
  if (parts > 0 || message.interrupted) {
    if (message.streaming) await client.call('message.append', { conv, seq, part: parts + 1, done: true, interrupted: true });
    let whole = draft.text ?? '';
    for await (const chunk of chunks) whole += chunk;
    return client.call('message.edit', { conv, seq, text: whole });
  }
  if (!message.streaming) return message;
  let [part, text, sentAt, interrupted] = [1, '', -Infinity, true];
  try {
    for await (const chunk of chunks) {
      text += chunk;
      if (!text || performance.now() - sentAt < PART_INTERVAL_MS) continue;
      await client.call('message.append', { conv, seq, part, text });
      [part, text, sentAt] = [part + 1, '', performance.now()];
    }
    interrupted = false;
  } finally {
    await client.call('message.append', { conv, seq, part, text, done: true, interrupted });
  }
  return client.call('message.get', { conv, seq });
}
