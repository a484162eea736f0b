import { showProfile } from '../people/profile.js';
import { personRow } from '../people/row.js';
import { avatar } from '../ui/content.js';
import { bind, button, field, filePicker, form, iconButton, select, submit, toggle } from '../ui/controls.js';
import { confirmFirst, dialog } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { subtitle } from './wording.js';

/** @import {Conversation, Member, Operations} from '../../sdk/src/index.js' */
/** @import {Session} from '../model/session.js' */

/** @type {Record<string, string>} */
const ROLES = { member: 'Member', admin: 'Admin', owner: 'Owner' };

/**
 * A chat's settings, and for a group its members.
 * @param {Session} s
 * @param {string} conv
 */
export function showDetails(s, conv) {
  const state = { name: s.chats.all.get(conv)?.name ?? '', newMember: '' };
  void s.chats.refresh(conv);
  s.dialog = () => {
    const c = s.chats.all.get(conv);
    if (!c) return dialog(s, 'Chat details', h('p.muted', null, 'This chat is gone.'));
    const { peer } = c;
    const face = s.chats.face(c);
    return dialog(
      s,
      'Chat details',
      h('.hero', null, avatar(face, 'large'), h('h3.text', null, face.name), h('p.muted', null, subtitle(s, c))),
      h(
        '.settings',
        null,
        toggle('Pin to the top', c.pinned, (pinned) => change(s, 'conversation.update', { conv, pinned })),
        toggle('Mute', c.muted, (muted) => change(s, 'conversation.update', { conv, muted })),
      ),
      peer ? h('.actions', null, button('View profile', () => showProfile(s, peer))) : groupSettings(s, c, state),
    );
  };
}

/**
 * @template {'conversation.update' | 'member.put' | 'member.remove'} Op
 * @param {Session} s
 * @param {Op} op
 * @param {Operations[Op][0]} data
 */
async function change(s, op, data) {
  const done = await s.act(op, data);
  void s.chats.refresh(data.conv);
  return done;
}

/**
 * @param {Session} s
 * @param {Conversation} c
 * @param {{name: string, newMember: string}} state
 */
function groupSettings(s, c, state) {
  const { conv } = c;
  const manages = c.role === 'owner' || c.role === 'admin';
  const members = s.chats.thread(conv).members ?? [];
  const rename = () => change(s, 'conversation.update', { conv, name: state.name.trim() });
  const add = async () => (await change(s, 'member.put', { conv, user: state.newMember.trim() })) && (state.newMember = '');
  const setPicture = async (/** @type {File[]} */ [file]) => {
    const stored = await s.upload(file);
    if (stored) await change(s, 'conversation.update', { conv, avatar: stored.url });
  };
  const leave = () => s.act('member.remove', { conv, user: s.user });
  const outsiders = s.people.known().filter((id) => members.every(({ user }) => user !== id));
  const listId = `outsiders-${encodeURIComponent(s.user)}`;
  return [
    manages && form('inline', rename, field('Group name', { ...bind(state, 'name'), required: true }), submit('Rename', state.name === c.name)),
    h('.rows', null, h('h3', null, 'Members'), members.map((member) => memberRow(s, c, member))),
    manages && form('inline', add, field('Add a member by user ID', { ...bind(state, 'newMember'), required: true, list: listId }), submit('Add')),
    h('datalist', { id: listId }, outsiders.map((id) => h('option', { value: id }, s.people.name(id)))),
    h(
      '.actions',
      null,
      manages && filePicker('Change picture', { accept: 'image/*' }, setPicture),
      button('Leave group', () => confirmFirst(s, 'Leave group', 'You will no longer see its messages.', leave), 'danger'),
    ),
  ];
}

/**
 * @param {Session} s
 * @param {Conversation} c
 * @param {Member} member
 */
function memberRow(s, { conv, role: ownRole, last_seq }, { user, role, read_seq }) {
  const other = user !== s.user;
  const name = s.people.name(user);
  const setRole = (/** @type {'owner' | 'admin' | 'member'} */ next) => {
    const apply = () => change(s, 'member.put', { conv, user, role: next });
    if (next === 'owner') confirmFirst(s, 'Hand over', `${name} will own the group, and you will be an admin.`, apply);
    else void apply();
  };
  const removable = other && (ownRole === 'owner' || (ownRole === 'admin' && role === 'member'));
  return personRow(
    s,
    user,
    other ? (read_seq >= last_seq ? 'Has read everything' : user) : 'You',
    other && ownRole === 'owner' ? select(`Role of ${name}`, ROLES, role, setRole) : role !== 'member' && h('span.chip', null, ROLES[role] ?? role),
    removable && iconButton('close', `Remove ${name}`, () => change(s, 'member.remove', { conv, user })),
  );
}
