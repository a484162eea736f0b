import { confirmFirst } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { dayAndTime } from '../ui/format.js';
import { rows } from '../ui/list.js';
import { showUser } from './users.js';

/** @import {Operator} from './operator.js' */

/** @param {Operator} op */
export function reportsCard(op) {
  const empty = 'None is open. A user reports a message, a post or a profile with its flag.';
  const list = rows(op.list('reports', { state: 'open' }), (report) => reportRow(op, report), empty);
  return h('section.card.stack', { 'aria-label': 'Reports' }, h('h3', null, 'Open reports'), list);
}

/**
 * @param {Operator} op
 * @param {import('../../sdk/src/index.js').Report} report
 */
function reportRow(op, { id, reporter, reason, created_at, author, content, conv, seq, post, comment }) {
  const inChat = content?.emoji ? 'reaction' : seq ? 'message' : 'name';
  const kind = conv ? inChat : comment ? 'comment' : post ? 'post' : 'profile';
  const path = conv ? `conversations/${encodeURIComponent(conv)}/messages/${seq}` : `posts/${post}${comment ? `/comments/${comment}` : ''}`;
  const remove = async () => (await op.act('DELETE', path)) && op.tell(`The ${kind} is gone. The report keeps its copy until you close it.`);
  const close = () => op.act('PATCH', `reports/${id}`, { state: 'closed' });
  const action = (/** @type {string} */ label, /** @type {string} */ warning, /** @type {() => unknown} */ proceed) =>
    h('button.link', { onclick: () => confirmFirst(op, label, warning, proceed) }, label);
  return h(
    '.report',
    { key: id },
    h('.line', null, h('strong.text.grow', null, reason), h('span.chip', null, kind)),
    h('p.quote.text', null, String(content?.text || content?.name || content?.emoji || 'It has no text.')),
    h('p.muted.text', null, `Reported by ${reporter ?? 'a filter'} · ${dayAndTime(created_at)}`),
    h(
      '.actions',
      null,
      author && h('button.link.clip', { onclick: () => showUser(op, author) }, `Manage ${author}`),
      ['message', 'post', 'comment'].includes(kind) && action(`Delete ${kind}`, 'It will be erased for everyone.', remove),
      action('Close report', 'Its copy of what was said is erased.', close),
    ),
  );
}
