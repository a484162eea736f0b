import { PICTURE_TYPES, avatar } from '../content.js';
import { bind, button, field, filePicker, form, iconButton, select, submit, toggle } from '../controls.js';
import { confirmFirst, dialog } from '../dialog.js';
import { h, watch } from '../dom.js';
import { splitIds } from '../format.js';
import { rows, statusNote } from '../list.js';
import { personRow } from '../person.js';
import { inviteLinks } from './invites.js';
import { face, isAdmin, isolated, subtitle } from './wording.js';

/** @import {Conversation, Member, Operations} from '../../index.js' */
/** @import {ChatSession} from './session.js' */
/** @typedef {{name?: string, newMembers: string}} Typed */

/**
 * A chat's settings, and for a group or a channel its members.
 * @param {ChatSession} s
 * @param {string} conv
 */
export function showDetails(s, conv) {
  /** @type {Typed} */
  const typed = { newMembers: '' };
  s.open(() => {
    const { words } = s;
    const { value, ...status } = watch(s.store.item('conversation.get', { conv }));
    const c = value ?? s.conversation(conv);
    if (!c) return dialog(s, words.details, status.loaded ? h('p.muted', null, words.notInChat) : statusNote(status, words));
    const { peer } = c;
    const setting = (/** @type {string} */ label, /** @type {'pinned' | 'muted' | 'archived'} */ name) =>
      toggle(label, c[name], (on) => s.act('conversation.update', { conv, [name]: on }));
    return dialog(
      s,
      words.details,
      h('.hero', null, avatar(face(s, c), 'large'), h('h3.text', null, face(s, c).name), h('p.muted', null, subtitle(s, c))),
      h(
        '.settings',
        null,
        [setting(words.pinToTop, 'pinned'), setting(words.mute, 'muted'), setting(words.archive, 'archived')],
        isAdmin(c) && adminSettings(s, c),
      ),
      peer ? h('.actions', null, button(words.viewProfile, () => s.showProfile(peer))) : groupSettings(s, c, typed),
    );
  });
}

/**
 * @param {ChatSession} s
 * @param {Conversation} c
 */
function adminSettings(s, { conv, settings: { post, listed = false, join = 'invite' } }) {
  const { words } = s;
  const set = (/** @type {Operations['conversation.update'][0]['settings']} */ settings) => s.act('conversation.update', { conv, settings });
  const ways = { invite: words.joinInvite, request: words.joinRequest, open: words.joinOpen };
  return [
    toggle(words.adminsOnly, post === 'admins', (on) => set({ post: on ? 'admins' : 'members' })),
    toggle(words.listed, listed, (on) => set({ listed: on })),
    h('label.setting', null, h('span', null, words.whoJoins), select(words.whoJoins, ways, join, (way) => set({ join: way }))),
  ];
}

/**
 * Those who wait for an admin to let them in.
 * @param {ChatSession} s
 * @param {string} conv
 */
function applicants(s, conv) {
  const { words } = s;
  const pending = s.store.list('member.list', { conv, role: 'pending' });
  const row = (/** @type {Member} */ { user }) =>
    personRow(s, user, user, button(words.accept, () => s.act('member.put', { conv, user }), 'primary'), button(words.decline, () => s.act('member.remove', { conv, user })));
  return watch(pending).items.length > 0 && h('.rows', { key: 'pending' }, h('h3', null, words.askingToJoin), rows(pending, row, undefined, words));
}

/**
 * @param {ChatSession} s
 * @param {Conversation} c
 * @param {Typed} typed
 */
function groupSettings(s, c, typed) {
  const { words } = s;
  const { conv, kind } = c;
  const leaving = kind === 'channel' ? words.leaveChannel : words.leaveGroup;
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
    if (url) await s.act('conversation.update', { conv, avatar: url }, s.lasting);
  };
  const leave = async () => (await s.act('member.remove', { conv, user: s.user })) && s.go({});
  return [
    isAdmin(c) && form('inline', rename, field(words.name, nameProps), submit(words.rename, name === c.name || !name.trim())),
    invites && form('inline', add, field(words.addMembers, { ...bind(typed, 'newMembers'), required: true, rows: 1 }, 'textarea.short'), submit(words.add)),
    invites && inviteLinks(s, conv),
    h(
      '.actions',
      null,
      isAdmin(c) && filePicker(words.changePicture, { accept: PICTURE_TYPES.join() }, setPicture),
      button(leaving, () => confirmFirst(s, leaving, words.leaveWarning, leave), 'danger'),
    ),
    isAdmin(c) && applicants(s, conv),
    h('.rows', null, h('h3', null, words.members), rows(s.store.list('member.list', { conv }), (member) => memberRow(s, c, member), undefined, words)),
  ];
}

/**
 * @param {ChatSession} s
 * @param {Conversation} c
 * @param {Member} member
 */
function memberRow(s, { conv, role: ownRole, last_seq }, { user, role, read_seq }) {
  const { words } = s;
  /** @type {Record<string, string>} */
  const roles = { member: words.member, admin: words.admin, owner: words.owner };
  const other = user !== s.user;
  const name = s.name(user);
  const setRole = (/** @type {'owner' | 'admin' | 'member'} */ next) => {
    const apply = () => s.act('member.put', { conv, user, role: next });
    if (next === 'owner') confirmFirst(s, words.handOver, words.handOverWarning(isolated(name)), apply);
    else void apply();
  };
  const removable = other && (ownRole === 'owner' || (ownRole === 'admin' && role === 'member'));
  return personRow(
    s,
    user,
    other ? (read_seq >= last_seq ? words.hasReadAll : user) : words.you,
    other && ownRole === 'owner' ? select(words.roleOf(name), roles, role, setRole) : role !== 'member' && h('span.chip', null, roles[role] ?? role),
    removable && iconButton('close', words.remove(name), () => s.act('member.remove', { conv, user })),
  );
}
