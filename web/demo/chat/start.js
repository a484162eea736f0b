import { directConv } from '../../sdk/src/index.js';
import { peoplePicker } from '../people/picker.js';
import { avatar } from '../ui/content.js';
import { bind, field, form, submit } from '../ui/controls.js';
import { dialog } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { splitIds } from '../ui/format.js';

/** @import {Session} from '../model/session.js' */

/**
 * @param {Session} s
 * @param {string} user
 */
export async function chatWith(s, user) {
  const conv = directConv(s.user, user);
  const c = s.chats.all.get(conv) ?? ((await s.act('user.get', { user })) && (await s.act('conversation.get', { conv })));
  if (c) s.chats.open(c);
}

/** @param {Session} s */
export function showNewChat(s) {
  const state = { user: '' };
  const suggestion = (/** @type {string} */ id) =>
    h(
      'button.person',
      { key: id, onclick: () => chatWith(s, id) },
      avatar(s.people.withPresence(id)),
      h('span.grow', null, h('strong.clip', null, id === s.user ? 'Notes to self' : s.people.name(id)), h('span.muted.clip', null, id)),
    );
  s.dialog = () =>
    dialog(
      s,
      'New chat',
      form('inline', () => chatWith(s, state.user.trim()), field('User ID', { ...bind(state, 'user'), required: true, 'data-focus': true }), submit('Open chat')),
      h('.rows', null, [...s.people.known(), s.user].map(suggestion)),
    );
}

/** @param {Session} s */
export function showNewGroup(s) {
  const state = { name: '', others: '', busy: false };
  /** @type {Set<string>} */
  const chosen = new Set();
  const create = async () => {
    state.busy = true;
    const group = await s.act('group.create', { name: state.name.trim(), members: [...new Set([...chosen, ...splitIds(state.others)])] });
    state.busy = false;
    if (group) s.chats.open(group);
  };
  s.dialog = () =>
    dialog(
      s,
      'New group',
      form(
        'stack',
        create,
        field('Group name', { ...bind(state, 'name'), required: true, 'data-focus': true }),
        peoplePicker(s, 'Members', s.people.known(), chosen),
        field('Other user IDs, with commas between', bind(state, 'others')),
        h('.actions', null, submit('Create group', state.busy)),
      ),
    );
}
