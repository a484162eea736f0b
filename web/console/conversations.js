import { button, iconButton, segments, submit } from '../sdk/src/ui/controls.js';
import { confirmFirst, dialog } from '../sdk/src/ui/dialog.js';
import { h, watch } from '../sdk/src/ui/dom.js';
import { count, dayAndTime, splitIds } from '../sdk/src/ui/format.js';
import { rows, statusNote } from '../sdk/src/ui/list.js';
import { Form } from './form.js';
import { actions, attachment, card, chip, confirmed, link, person } from './pieces.js';
import { showUser, userLink } from './users.js';

/** @import {Conversation, Member, Message} from '../sdk/src/index.js' */
/** @import {Console} from './console.js' */

/** @param {Conversation} conversation */
const titleOf = ({ name, kind, peer, conv }) => name || (peer ? `Chat with ${peer}` : { direct: 'A direct chat', thread: 'A thread' }[kind]) || conv;

/** @param {Console} c */
export function conversationsScreen(c) {
  const form = c.keep('conversation', () => new Form(c, { conv: '' }));
  const fields = () => [form.field('conv', 'Conversation ID', { required: true }), submit('Open')];
  return card(
    'Groups and channels',
    h('p.muted', null, 'A direct chat is listed with each of its users.'),
    c.can('admin.conversation.get') && form.view('beside', () => showConversation(c, form.values.conv.trim()), fields),
    conversationRows(c, {}),
  );
}

/**
 * @param {Console} c
 * @param {{user?: string, team?: string}} fields
 */
export function conversationRows(c, fields) {
  const row = (/** @type {Conversation} */ item) => {
    const open = c.can('admin.conversation.get') && (() => showConversation(c, item.conv));
    return person(item.conv, titleOf(item), [count(item.member_count, 'member'), item.team].filter(Boolean).join(' · '), open, chip(item.kind, 'quiet'));
  };
  return h('.rows', null, rows(c.query('admin.conversation.list', fields), row, 'There are none.'));
}

/**
 * @param {Console} c
 * @param {string} conv
 */
export function conversationLink(c, conv) {
  if (!c.can('admin.conversation.get')) return conv;
  const { value } = watch(c.query('admin.conversation.get', { conv }));
  return value ? link(titleOf(value), () => showConversation(c, conv)) : conv;
}

/**
 * @param {Console} c
 * @param {Message} message
 * @param {import('./query.js').Snapshot['users']} [users]
 * @param {number} [reported] The seq of a message whose report has its own actions.
 */
export function messageRow(c, { conv, seq, from, created_at, text, custom, attachments = [], recalled, system, thread }, users, reported) {
  const note = recalled ? 'Deleted' : system && system.type !== 'app' ? `${system.type} ${system.users?.join(', ') ?? ''}` : '';
  const remove = !reported && !note && confirmed(c, 'Delete message', 'It will be erased for everyone.', 'admin.message.recall', { conv, seq }, 'The message is gone.');
  return h(
    '.said',
    { key: seq, class: { reported: seq === reported } },
    h('.byline', null, h('span.muted.grow', null, from ? userLink(c, from, users?.[from]?.name || from) : 'The application', ' · ', h('time', null, dayAndTime(created_at))), remove),
    note ? h('em.muted.text', null, note) : h('p.text', null, text || (custom && JSON.stringify(custom))),
    attachments.map((file) => (seq === reported ? h('p.muted', null, file.name || 'File') : attachment(c, file))),
    thread && link(`Thread of ${count(thread.replies, 'message')}`, () => showConversation(c, thread.conv)),
  );
}

/**
 * @param {Console} c
 * @param {string} conv
 */
function showConversation(c, conv) {
  const form = new Form(c, { text: '', add: '' });
  const parts = { ...(c.can('admin.message.list') && { messages: 'Messages' }), ...(c.can('admin.member.list') && { members: 'Members' }) };
  let [part] = Object.keys(parts);
  const remove = () => {
    c.close();
    return c.act('admin.conversation.delete', { conv }, 'The conversation is gone.');
  };
  const ask = () => confirmFirst(c, 'Delete conversation', 'Its messages are erased for every member. This cannot be undone.', remove);
  c.open(() => {
    const { value, ...status } = watch(c.query('admin.conversation.get', { conv }));
    if (!value) return dialog(c, 'Conversation', statusNote(status));
    return dialog(
      c,
      titleOf(value),
      h('p.muted.text', null, [conv, value.kind, count(value.member_count, 'member'), value.team].filter(Boolean).join(' · ')),
      actions(segments(parts, part, (chosen) => (part = chosen)), c.can('admin.conversation.delete') && button('Delete conversation', ask, 'danger')),
      part === 'messages' && messages(c, form, conv),
      part === 'members' && members(c, form, value),
    );
  });
}

/**
 * @param {Console} c
 * @param {Form} form
 * @param {string} conv
 */
function messages(c, form, conv) {
  const list = c.query('admin.message.list', { conv, limit: 20 });
  const send = async () => (await form.create('admin.message.send', { conv, text: form.values.text }, 'The message is sent.')) && form.reset();
  return [
    c.can('admin.message.send') && form.view('beside', send, () => [form.field('text', 'Message from the application', { required: true }), submit('Send')]),
    h('.rows', null, rows(list, (message) => messageRow(c, message, watch(list).users), 'It has no messages.')),
  ];
}

/**
 * @param {Console} c
 * @param {Form} form
 * @param {Conversation} conversation
 */
function members(c, form, { conv, kind }) {
  const search = c.search(conv);
  const list = c.query('admin.member.list', { conv, q: search.query || undefined });
  const editable = c.can('admin.member.change') && ['group', 'channel'].includes(kind);
  const said = (/** @type {any} */ { added, unknown }) => `Added ${count(added, 'member')}.${unknown > 0 ? ` Skipped ${count(unknown, 'unknown user')}.` : ''}`;
  const add = async () => (await form.send('admin.member.change', { conv, add: splitIds(form.values.add) }, said)) && form.reset();
  const row = (/** @type {Member} */ { user, role }) => {
    const remove = () => c.act('admin.member.change', { conv, remove: [user] }, `${user} is no longer a member.`);
    return h(
      '.person-row',
      { key: user },
      person(user, watch(list).users[user]?.name, user, c.can('admin.user.get') && (() => showUser(c, user)), role !== 'member' && chip(role)),
      editable && iconButton('close', `Remove ${user}`, () => confirmFirst(c, 'Remove member', `${user} leaves this ${kind}.`, remove)),
    );
  };
  return [
    editable && form.view('beside', add, () => [form.field('add', 'User IDs', { required: true, placeholder: 'With commas between' }), submit('Add members')]),
    search.box('Find a member'),
    h('.rows', null, rows(list, row, 'No member was found.')),
  ];
}
