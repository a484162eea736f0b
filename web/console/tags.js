import { filePicker, iconButton, submit } from '../sdk/src/ui/controls.js';
import { confirmFirst, dialog } from '../sdk/src/ui/dialog.js';
import { h, watch } from '../sdk/src/ui/dom.js';
import { count, dayAndTime, splitIds } from '../sdk/src/ui/format.js';
import { rows } from '../sdk/src/ui/list.js';
import { broadcastDraft } from './broadcasts.js';
import { Form, LIST_INPUT } from './form.js';
import { card, link, person } from './pieces.js';

/** @import {Console} from './console.js' */

/** @param {Console} c */
export function tagsScreen(c) {
  const list = rows(c.query('admin.tag.list'), ({ tag, size }) => tagRow(c, tag, size), 'There are none.');
  return h('.halves', null, c.can('admin.tag.update') && tagForm(c), card('All tags', h('.rows', null, list)));
}

/** @param {Console} c */
function tagForm(c) {
  const form = c.keep('tag', () => new Form(c, { tag: '', add: '', column: '' }));
  const said = (/** @type {any} */ { added, size, unknown, unknown_sample }) => {
    const skipped = unknown > 0 ? ` Skipped ${count(unknown, 'unknown user')}: ${unknown_sample.join(', ')}` : '';
    return `${size > 0 ? `Added ${count(added, 'user')}.` : 'The list has no known user, so nothing was changed.'}${skipped}`;
  };
  const addTyped = async () => {
    const { tag, add } = form.values;
    const result = await form.send('admin.tag.update', { tag: tag.trim(), add: splitIds(add) }, said);
    if (result?.size > 0 && form.values.add === add) form.values.add = '';
  };
  const upload = (/** @type {File[]} */ [file]) => {
    const [tag, column] = [form.values.tag.trim(), form.values.column.trim() || undefined];
    return tag ? form.send('admin.tag.update', { tag, column }, said, file) : form.refuse('tag', 'Name the tag first.');
  };
  return form.view('card.stack', addTyped, () => [
    h('h3', null, 'Add users to a tag'),
    form.field('tag', 'Tag', { required: true, placeholder: 'beta-testers' }),
    form.field('add', 'User IDs', { ...LIST_INPUT, required: true }),
    form.field('column', 'Column that holds a CSV’s user IDs', { placeholder: 'user' }),
    h('.actions', null, filePicker('Upload a CSV', { accept: '.csv,.tsv,.txt' }, upload), submit('Add to tag')),
  ]);
}

/**
 * @param {Console} c
 * @param {string} tag
 * @param {number} size
 */
function tagRow(c, tag, size) {
  return h(
    '.line.tag',
    { key: tag },
    h('span.clip.grow', null, c.can('admin.tag.users') ? link(tag, () => showMembers(c, tag)) : tag),
    h('span.muted', null, count(size, 'user')),
    c.can('admin.tag.delete') && iconButton('trash', `Delete ${tag}`, () => askToDelete(c, tag)),
  );
}

/**
 * @param {Console} c
 * @param {string} tag
 */
async function askToDelete(c, tag) {
  const doomed = c.can('admin.notice.list') ? await c.attempt(() => scheduledFor(c, tag)) : ['A scheduled broadcast that names it will fail.'];
  if (!doomed) return;
  confirmFirst(c, 'Delete tag', [`The users in ${tag} stay; only the tag goes.`, ...doomed].join('\n\n'), async () => {
    if (!(await c.act('admin.tag.delete', { tag }, `The tag ${tag} is deleted.`))) return;
    const { tags, exceptTags } = broadcastDraft(c).values;
    for (const ticked of [tags, exceptTags]) ticked.delete(tag);
  });
}

/**
 * Returns a warning for each scheduled broadcast that names a tag.
 * @param {Console} c
 * @param {string} tag
 */
async function scheduledFor(c, tag) {
  const warnings = [];
  let page;
  do {
    page = await c.call('admin.notice.list', { limit: 500, cursor: page?.next_cursor });
    for (const { id, state, title, text, send_at, created_at, audience } of page.items) {
      if (state !== 'scheduled' || ![audience.tags, audience.except_tags].flat().includes(tag)) continue;
      warnings.push(`The broadcast “${title || text || id}”, due ${dayAndTime(send_at ?? created_at)}, needs this tag and will fail.`);
    }
  } while (page.has_more);
  return warnings;
}

/**
 * @param {Console} c
 * @param {string} tag
 */
function showMembers(c, tag) {
  c.open(() => {
    const search = c.search(`tag ${tag}`);
    const list = c.query('admin.tag.users', { tag, user: search.query || undefined });
    const row = (/** @type {{user: string}} */ { user }) => {
      const remove = () => c.act('admin.tag.update', { tag, remove: [user] }, `${user} is no longer in ${tag}.`);
      return h('.person-row', { key: user }, person(user, watch(list).users[user]?.name, user, false), c.can('admin.tag.update') && iconButton('close', `Remove ${user}`, remove));
    };
    const empty = search.query ? 'No user with exactly that ID is in this tag.' : 'It has no users.';
    return dialog(c, `Tag: ${tag}`, search.box('Find a member by their whole ID'), h('.rows', null, rows(list, row, empty)));
  });
}
