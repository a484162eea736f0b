import { h } from './dom.js';
import { explain } from './trouble.js';

/**
 * Why a message, a post or a comment was refused, and what can be done with it.
 * @param {import('../index.js').Store} store
 * @param {import('../index.js').Send} send
 * @param {import('./writing.js').Writing} [writing] Where it can be corrected.
 */
export function refusal({ sends }, send, writing) {
  if (!send.error) return undefined;
  return h(
    'p.failure',
    { key: send.id, role: 'alert' },
    `Not sent: ${explain(send.error)}`,
    h('button.link', { onclick: () => sends.retry(send.id) }, 'Retry'),
    writing && h('button.link', { onclick: () => writing.takeBack(send) }, 'Correct'),
    h('button.link', { onclick: () => sends.discard(send.id) }, 'Discard'),
  );
}
