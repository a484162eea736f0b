import { showProfile } from '../../../../demo/people/profile.js';
import { personRow } from '../person.js';
import { PICTURE_TYPES, avatar } from '../content.js';
import { bind, button, field, filePicker, form, iconButton, select, submit, toggle } from '../controls.js';
import { confirmFirst, dialog } from '../dialog.js';
import { h, watch } from '../dom.js';
import { splitIds } from '../format.js';
import { rows, statusNote } from '../list.js';
import { inviteLinks } from './invites.js';
import { face, isAdmin, subtitle } from './wording.js';

/** @import {Conversation, Member} from '../../index.js' */
/** @import {Session} from '../../../../demo/model/session.js' */
/** @typedef {{name?: string, newMembers: string}} Typed */

/** @type {Record<string, string>} */
const ROLES = { member: 'Member', admin: 'Admin', owner: 'Owner' };

/**
 * A chat's settings, and for a group or a channel its members.
 * @param {Session} s
 * @param {string} conv
 */
export function showDetails(s, conv) {
  /** @type {Typed} */
  const typed = { newMembers: '' };
  s.open(() => {
    const { value, ...status } = watch(s.store.item('conversation.get', { conv }));
    const c = value ?? s.conversation(conv);
    if (!c) return dialog(s, 'Chat details', status.loaded ? h('p.muted', null, 'You are not in this chat.') : statusNote(status));
    const { peer } = c;
    const setting = (/** @type {string} */ label, /** @type {'pinned' | 'muted' | 'archived'} */ name) =>
      toggle(label, c[name], (on) => s.act('conversation.update', { conv, [name]: on }));
    const restrict = (/** @type {boolean} */ on) => s.act('conversation.update', { conv, settings: { post: on ? 'admins' : 'members' } });
    return dialog(
      s,
      'Chat details',
      h('.hero', null, avatar(face(s, c), 'large'), h('h3.text', null, face(s, c).name), h('p.muted', null, subtitle(s, c))),
      h(
        '.settings',
        null,
        [setting('Pin to the top', 'pinned'), setting('Mute', 'muted'), setting('Archive', 'archived')],
        isAdmin(c) && toggle('Only admins write', c.settings.post === 'admins', restrict),
      ),
      peer ? h('.actions', null, button('View profile', () => showProfile(s, peer))) : groupSettings(s, c, typed),
    );
  });
}

/**
 * @param {Session} s
 * @param {Conversation} c
 * @param {Typed} typed
 */
function groupSettings(s, c, typed) {
  const { conv, kind } = c;
  const invites = isAdmin(c) || c.settings.invite === 'members';
  // Until the user types, the field follows the name.
  const name = typed.name ?? c.name ?? '';
  const nameProps = { value: name, required: true, oninput: (/** @type {any} */ event) => (typed.name = event.target.value) };
  const rename = async () => {
    if ((await s.act('conversation.update', { conv, name: name.trim() })) && typed.name === name) typed.name = undefined;
  };
  const add = async () => {
    for (const user of splitIds(typed.newMembers)) {
      if (!(await s.act('member.put', { conv, user }))) return;
      typed.newMembers = splitIds(typed.newMembers).filter((other) => other !== user).join('\n');
    }
  };
  const setPicture = async (/** @type {File[]} */ [file]) => {
    const url = await s.uploadAvatar(file);
    if (url) await s.act('conversation.update', { conv, avatar: url });
  };
  const leave = async () => (await s.act('member.remove', { conv, user: s.user })) && s.go({ tab: 'chats' });
  return [
    isAdmin(c) && form('inline', rename, field('Name', nameProps), submit('Rename', name === c.name)),
    invites && form('inline', add, field('Add members by user ID', { ...bind(typed, 'newMembers'), required: true, rows: 1 }, 'textarea.short'), submit('Add')),
    invites && inviteLinks(s, conv),
    h(
      '.actions',
      null,
      isAdmin(c) && filePicker('Change picture', { accept: PICTURE_TYPES.join() }, setPicture),
      button(`Leave ${kind}`, () => confirmFirst(s, `Leave ${kind}`, 'You will no longer see its messages.', leave), 'danger'),
    ),
    h('.rows', null, h('h3', null, 'Members'), rows(s.store.list('member.list', { conv }), (member) => memberRow(s, c, member))),
  ];
}

/**
 * @param {Session} s
 * @param {Conversation} c
 * @param {Member} member
 */
function memberRow(s, { conv, role: ownRole, last_seq }, { user, role, read_seq }) {
  const other = user !== s.user;
  const name = s.name(user);
  const setRole = (/** @type {'owner' | 'admin' | 'member'} */ next) => {
    const apply = () => s.act('member.put', { conv, user, role: next });
    if (next === 'owner') confirmFirst(s, 'Hand over', `${name} will be the owner, and you will be an admin.`, apply);
    else void apply();
  };
  const removable = other && (ownRole === 'owner' || (ownRole === 'admin' && role === 'member'));
  return personRow(
    s,
    user,
    other ? (read_seq >= last_seq ? 'Has read everything' : user) : 'You',
    other && ownRole === 'owner' ? select(`Role of ${name}`, ROLES, role, setRole) : role !== 'member' && h('span.chip', null, ROLES[role] ?? role),
    removable && iconButton('close', `Remove ${name}`, () => s.act('member.remove', { conv, user })),
  );
}
