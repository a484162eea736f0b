import { directConv } from '../../conv.js';
import { avatar } from '../content.js';
import { button } from '../controls.js';
import { confirmFirst, dialog } from '../dialog.js';
import { h } from '../dom.js';
import { showReport } from '../report.js';

/** @import {ChatSession} from './session.js' */

/**
 * @param {ChatSession} s
 * @param {string} id
 */
export function showProfile(s, id) {
  const actions = () => [
    !s.settings.conv && !s.blocked().includes(id) && button(s.words.writeTo, () => s.write(directConv(s.user, id)), 'primary'),
    blockButton(s, id),
    button(s.words.report, () => showReport(s, { user: id })),
  ];
  s.open(() =>
    dialog(
      s,
      s.words.profile,
      h('.hero', null, avatar(s.withPresence(id), 'large'), h('h3.text', null, s.name(id)), h('p.muted.text', null, id)),
      id !== s.user && h('.actions.centred', null, actions()),
    ),
  );
}

/**
 * @param {import('../session.js').Session} s
 * @param {string} id
 * @param {() => unknown} [then] What follows a block.
 */
export function blockButton(s, id, then) {
  const { words } = s;
  if (s.blocked().includes(id)) return button(words.unblock, () => s.act('block.remove', { user: id }));
  return button(words.block, () => confirmFirst(s, words.block, words.blockWarning, async () => (await s.act('block.add', { user: id })) && then?.()), 'danger');
}
