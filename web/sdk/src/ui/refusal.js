import { h } from './dom.js';
import { explain, inWords } from './trouble.js';
import { english } from './words/english.js';

/**
 * Why a message, a post or a comment was refused, and what can be done with it.
 * @param {import('../index.js').Store} store
 * @param {import('../index.js').Send} send
 * @param {import('./writing.js').Writing} [writing] Where it can be corrected.
 * @param {import('./words/english.js').Words} [words] Without them, the reason is shown as it was given.
 */
export function refusal({ sends }, send, writing, words) {
  if (!send.error) return undefined;
  const { labelled, notSent, retry, correct, discard } = words ?? english;
  return h(
    'p.failure',
    { key: send.id, role: 'alert' },
    labelled(notSent, words ? inWords(words, send.error, send.op) : explain(send.error)),
    h('button.link', { onclick: () => sends.retry(send.id) }, retry),
    writing && h('button.link', { onclick: () => writing.takeBack(send) }, correct),
    h('button.link', { onclick: () => sends.discard(send.id) }, discard),
  );
}
