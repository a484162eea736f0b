import { avatar } from '../content.js';
import { button, iconButton } from '../controls.js';
import { dialog } from '../dialog.js';
import { h, watch } from '../dom.js';
import { rows, statusNote } from '../list.js';
import { face } from './wording.js';

/** @import {ChatSession} from './session.js' */

/**
 * @param {ChatSession} s
 * @param {string} conv
 */
export function inviteLinks(s, conv) {
  const [{ words }, { inviteLink }] = [s, s.settings];
  if (!inviteLink) return undefined;
  const row = (/** @type {import('../../index.js').Invite} */ { code, uses }) =>
    h(
      '.line',
      { key: code },
      h('input.grow', {
        value: inviteLink(code),
        readonly: true,
        'aria-label': words.invitationLink,
        onfocus: (/** @type {any} */ event) => event.target.select(),
      }),
      h('span.muted', null, words.useCount(uses)),
      iconButton('trash', words.removeLink, () => s.act('invite.remove', { conv, code })),
    );
  return h(
    '.stack.tight',
    null,
    h('.line', null, h('h3.grow', null, words.invitationLinks), button(words.newLink, () => s.act('invite.create', { conv }))),
    rows(s.store.list('invite.list', { conv }), row, words.invitationHint, words),
  );
}

/**
 * @param {ChatSession} s
 * @param {string} code
 */
export function showInvite(s, code) {
  const join = async () => {
    const joined = await s.act('invite.accept', { code });
    if (joined) s.write(joined.conv);
  };
  s.open(() => {
    const { words } = s;
    const { value, ...status } = watch(s.store.item('invite.get', { code }));
    const spent = status.error?.code === 'not_found' && h('p.muted', null, words.invitationSpent);
    if (!value) return dialog(s, words.invitation, spent || statusNote(status, words));
    const picture = avatar(face(s, { ...value, conv: code }), 'large');
    return dialog(
      s,
      words.invitation,
      h('.hero', null, picture, h('h3.text', null, value.name), h('p.muted', null, words.memberCount(value.member_count))),
      h('.actions.centred', null, button(value.kind === 'channel' ? words.joinChannel : words.joinGroup, join, 'primary')),
    );
  });
}
