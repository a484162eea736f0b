import { bind, field, filePicker, form, iconButton, loadMore, submit } from '../ui/controls.js';
import { confirmFirst, dialog } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { count, splitIds } from '../ui/format.js';

/** @import {Operator} from './operator.js' */

const tagPath = (/** @type {string} */ tag) => `tags/${encodeURIComponent(tag)}`;

/** @param {Operator} op */
export function tagsCard(op) {
  const draft = op.tagDraft;
  const add = async (/** @type {object} */ body) => {
    if (!draft.tag.trim()) return op.toast.show('Name the tag first.');
    const result = await op.act('POST', `${tagPath(draft.tag.trim())}/users`, body);
    if (!result) return;
    const skipped = result.unknown > 0 ? ` Skipped ${count(result.unknown, 'unknown user')}: ${result.unknown_sample.join(', ')}` : '';
    op.toast.show(`Added ${count(result.added, 'user')}.${skipped}`);
    draft.users = '';
  };
  return h(
    'section.card.stack',
    { 'aria-label': 'Tags' },
    h('h3', null, 'Tags'),
    op.tags.length > 0 && h('.rows', null, op.tags.map(({ tag, size }) => tagRow(op, tag, size))),
    form(
      'stack',
      () => add({ add: splitIds(draft.users) }),
      field('Tag', { ...bind(draft, 'tag'), required: true, placeholder: 'beta-testers' }),
      field('User IDs, with commas between', { ...bind(draft, 'users'), required: true }),
      h('.actions', null, filePicker('Upload a CSV', { accept: '.csv,.tsv,.txt' }, ([file]) => add(file)), submit('Add to tag')),
    ),
  );
}

/**
 * @param {Operator} op
 * @param {string} tag
 * @param {number} size
 */
function tagRow(op, tag, size) {
  const remove = () => confirmFirst(op, 'Delete tag', `The users in ${tag} stay; only the tag goes.`, () => op.act('DELETE', tagPath(tag)));
  return h(
    '.line',
    { key: tag },
    h('button.link.clip', { onclick: () => showMembers(op, tag) }, tag),
    h('span.grow'),
    h('span.muted', null, count(size, 'user')),
    iconButton('trash', `Delete ${tag}`, remove),
  );
}

/**
 * @param {Operator} op
 * @param {string} tag
 */
function showMembers(op, tag) {
  /** @type {Set<string>} */
  const users = new Set();
  let next = { cursor: '', more: true };
  const load = async () => {
    const page = await op.act('GET', `${tagPath(tag)}/users?cursor=${encodeURIComponent(next.cursor)}`);
    if (!page) return;
    for (const { user } of page.items) users.add(user);
    next = { cursor: page.next_cursor, more: page.has_more };
  };
  const row = (/** @type {string} */ user) => {
    const remove = async () => (await op.act('POST', `${tagPath(tag)}/users`, { remove: [user] })) && users.delete(user);
    return h('.line', { key: user }, h('span.clip.grow', null, user), iconButton('close', `Remove ${user}`, remove));
  };
  op.dialog = () => dialog(op, `Tag: ${tag}`, h('.rows', null, [...users].map(row), next.more && loadMore('More users', next.cursor, load)));
}
