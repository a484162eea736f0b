import { serverUrl } from '../../../../demo/model/server.js';
import { avatar } from '../content.js';
import { button, iconButton } from '../controls.js';
import { dialog } from '../dialog.js';
import { h, watch } from '../dom.js';
import { count } from '../format.js';
import { rows, statusNote } from '../list.js';

/** @import {Session} from '../../../../demo/model/session.js' */

/**
 * @param {Session} s
 * @param {string} conv
 */
export function inviteLinks(s, conv) {
  const row = (/** @type {import('../../index.js').Invite} */ { code, uses }) =>
    h(
      '.line',
      { key: code },
      h('input.grow', {
        value: `${serverUrl}#${new URLSearchParams({ invite: code })}`,
        readonly: true,
        'aria-label': 'Invitation link',
        onfocus: (/** @type {any} */ event) => event.target.select(),
      }),
      h('span.muted', null, count(uses, 'use')),
      iconButton('trash', 'Remove the link', () => s.act('invite.remove', { conv, code })),
    );
  return h(
    '.stack.tight',
    null,
    h('.line', null, h('h3.grow', null, 'Invitation links'), button('New link', () => s.act('invite.create', { conv }))),
    rows(s.store.list('invite.list', { conv }), row, 'Anyone who has a link can join.'),
  );
}

/**
 * @param {Session} s
 * @param {string} code
 */
export function showInvite(s, code) {
  const join = async () => {
    const joined = await s.act('invite.accept', { code });
    if (joined) s.go({ tab: 'chats', conv: joined.conv });
  };
  s.open(() => {
    const { value, ...status } = watch(s.store.item('invite.get', { code }));
    const spent = status.error?.code === 'not_found' && h('p.muted', null, 'This link has expired or was removed. Ask for a new one.');
    if (!value) return dialog(s, 'Invitation', spent || statusNote(status));
    const picture = avatar({ ...value, id: code, glyph: value.kind === 'channel' ? 'hash' : 'people' }, 'large');
    return dialog(
      s,
      'Invitation',
      h('.hero', null, picture, h('h3.text', null, value.name), h('p.muted', null, count(value.member_count, 'member'))),
      h('.actions.centred', null, button(`Join ${value.kind}`, join, 'primary')),
    );
  });
}
