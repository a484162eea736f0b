import { avatar } from '../content.js';
import { Search, button } from '../controls.js';
import { dialog } from '../dialog.js';
import { h } from '../dom.js';
import { rows } from '../list.js';
import { face, subtitle } from './wording.js';

/** @import {ListedConversation} from '../../index.js' */
/** @import {ChatSession} from './session.js' */

/**
 * The groups and channels that are listed for the user.
 * @param {ChatSession} s
 */
export function showDirectory(s) {
  const search = new Search();
  const row = (/** @type {ListedConversation} */ c) => {
    const text = h('span.grow', null, h('strong.clip', null, face(s, c).name), h('span.muted.clip', null, subtitle(s, c)));
    const action = s.conversation(c.conv) ? button(s.words.open, () => s.write(c.conv)) : joinButton(s, c.conv, c.join);
    return h('.person-row', { key: c.conv }, h('.person', null, avatar(face(s, c)), text), action);
  };
  s.open(() => {
    const { words } = s;
    const box = h('input.search', { ...search.input(), type: 'search', placeholder: words.searchByName, 'aria-label': words.searchByName, 'data-focus': true });
    return dialog(s, words.directory, box, h('.rows', null, rows(s.store.list('conversation.search', { q: search.query }), row, words.noneListed, words)));
  });
}

/**
 * @param {ChatSession} s
 * @param {string} conv
 * @param {string | undefined} join Its setting of that name.
 */
export function joinButton(s, conv, join) {
  const { words } = s;
  const asked = s.keep('asked to join', () => /** @type {Set<string>} */ (new Set()));
  if (join !== 'open' && join !== 'request') return h('span.chip', null, words.byInvitation);
  if (asked.has(conv)) return h('span.chip', { role: 'status' }, words.asked);
  const put = async () => {
    // Not `act`, which would word a refusal as one about another user.
    const member = await s.attempt((signal) => s.ask('', () => s.store.call('member.put', { conv, user: s.user }, { signal })));
    if (member?.role === 'pending') asked.add(conv);
    else if (member) s.write(conv);
  };
  return button(join === 'open' ? words.join : words.askToJoin, put, 'primary');
}
