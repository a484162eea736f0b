import { segments } from '../sdk/src/ui/controls.js';
import { h, watch } from '../sdk/src/ui/dom.js';
import { dayAndTime } from '../sdk/src/ui/format.js';
import { rows } from '../sdk/src/ui/list.js';
import { conversationLink, messageRow } from './conversations.js';
import { actions, attachment, chip, confirmed, entry } from './pieces.js';
import { userLink } from './users.js';

/** @import {Console} from './console.js' */

/** @param {Console} c */
export function reportsScreen(c) {
  const shown = c.keep('reports', () => ({ state: 'open' }));
  // Each open report reads its conversation too, so the pages are short.
  const list = c.query('admin.report.list', { state: shown.state, limit: 10 });
  const row = (/** @type {any} */ report) => h('.card.report', { key: report.id }, reportEntry(c, report, watch(list).users));
  return [
    segments({ open: 'Open', closed: 'Closed' }, shown.state, (state) => (shown.state = state)),
    rows(list, row, h('p.card.muted', null, `No report is ${shown.state}.`)),
  ];
}

/**
 * @param {Console} c
 * @param {import('../sdk/src/index.js').Report & {content: any}} report
 * @param {import('./query.js').Snapshot['users']} users
 */
function reportEntry(c, { id, state, reporter, filter, reason, created_at, author, content, conv, seq, post, comment }, users) {
  const inChat = content?.emoji ? 'reaction' : seq ? 'message' : 'name';
  const kind = conv ? inChat : comment ? 'comment' : post ? 'post' : 'profile';
  const isOpen = state === 'open';
  const around = isOpen && seq && c.can('admin.message.list') ? watch(c.query('admin.message.list', { conv, around: seq, limit: 5 })) : undefined;
  const messages = around?.items.toSorted((a, b) => a.seq - b.seq) ?? [];
  const now = messages.find((message) => message.seq === seq);
  // The admin API cannot read a post, so the console knows only of those that it has deleted itself.
  const deleted = c.keep('deleted', () => new Set());
  const target = `${post} ${comment}`;
  const isGone = post ? deleted.has(target) : around?.error?.code === 'not_found' || (around?.loaded && (!now || now.recalled));
  const said = () => {
    deleted.add(target);
    return `The ${kind} is gone. The report keeps its copy until you close it.`;
  };
  const remove = () => {
    const warning = 'It will be erased for everyone.';
    if (kind === 'message') return confirmed(c, 'Delete message', warning, 'admin.message.recall', { conv, seq }, said);
    if (kind === 'comment') return confirmed(c, 'Delete comment', warning, 'admin.comment.delete', { post, comment }, said);
    return kind === 'post' && confirmed(c, 'Delete post', warning, 'admin.post.delete', { post }, said);
  };
  // Anyone can take another's name, so the ID is shown too.
  const named = (/** @type {string} */ user) => userLink(c, user, users[user]?.name ? `${users[user].name} (${user})` : user);
  const by = reporter ? named(reporter) : filter ? `the filter ${filter}` : 'an erased user';
  return entry(
    id,
    reason || 'No reason is given',
    [isGone && chip('deleted', 'good'), chip(kind)],
    h('p.muted', null, 'Reported by ', by, ' · ', h('time', null, dayAndTime(created_at))),
    h('p.muted', null, author && [kind === 'profile' ? 'About ' : 'Written by ', named(author)], isOpen && conv && [' in ', conversationLink(c, conv)]),
    content && copy(c, content),
    messages.length > 0 && h('.context', null, h('p.muted', null, 'The conversation now'), messages.map((message) => messageRow(c, message, around?.users, seq))),
    isOpen &&
      actions(
        !isGone && remove(),
        confirmed(c, 'Close report', 'Its copy of what was said is erased.', 'admin.report.update', { id, state: 'closed' }, 'The report is closed.'),
      ),
  );
}

/**
 * What was reported, as the reporter saw it.
 * @param {Console} c
 * @param {any} content
 */
function copy(c, { text, name, emoji, custom, avatar, attachments = [] }) {
  const files = avatar ? [{ url: avatar, name: 'Avatar', mime: 'image/png' }] : attachments;
  const lines = [text, name, emoji, custom && JSON.stringify(custom)].filter(Boolean);
  return h('.quote', null, lines.map((line) => h('p.text', null, String(line))), files.map((/** @type {any} */ file) => attachment(c, file)));
}
