import { chatWith } from '../../sdk/src/ui/chat/start.js';
import { presenceText } from '../../sdk/src/ui/chat/wording.js';
import { bind, field, form, iconButton, submit } from '../../sdk/src/ui/controls.js';
import { h, watch } from '../../sdk/src/ui/dom.js';
import { rows } from '../../sdk/src/ui/list.js';
import { showProfile } from './profile.js';
import { blockButton, followButton, friendButtons } from './relations.js';
import { personRow } from '../../sdk/src/ui/person.js';

/** @import {Child} from '../../sdk/src/ui/dom.js' */

/** @param {import('../model/session.js').Session} s */
export function peopleScreen(s) {
  const state = s.keep('people', () => ({ query: '' }));
  const find = async () => {
    const { place } = s;
    const user = await s.act('user.get', { user: state.query.trim() });
    if (!user || s.place !== place || s.dialog) return;
    state.query = '';
    showProfile(s, user.id);
  };
  const row = (/** @type {string} */ id, /** @type {Child} */ actions) => personRow(s, id, presenceText(s, id), actions);
  const card = (/** @type {string} */ title, /** @type {Child} */ content) =>
    h('section.card.rows', { key: title, 'aria-label': title }, h('h3', null, title), content);
  /**
   * @param {string} title
   * @param {string[]} ids
   * @param {(session: typeof s, id: string) => Child} actions
   */
  const section = (title, ids, actions) => ids.length > 0 && card(title, ids.map((id) => row(id, actions(s, id))));
  const related = new Set(['incoming', 'friends', 'outgoing'].flatMap((friendship) => s.friends(friendship)));
  const followers = s.store.list('follower.list', { user: s.user });
  return h(
    '.screen',
    { key: 'people' },
    h(
      '.column',
      null,
      h('header.screen-title', null, h('h2', null, 'People')),
      form('card.inline', find, field('Find someone by user ID', { ...bind(state, 'query'), required: true, autocapitalize: 'off' }), submit('Find')),
      section('Friend requests', s.friends('incoming'), friendButtons),
      section('Friends', s.friends('friends'), (_, id) => iconButton('chat', `Message ${s.name(id)}`, () => chatWith(s, id))),
      section('Requests sent', s.friends('outgoing'), friendButtons),
      section('Suggestions', s.known().filter((id) => !related.has(id)), friendButtons),
      section('Following', s.following(), followButton),
      section('Blocked', s.blocked(), blockButton),
      watch(followers).items.length > 0 && card('Followers', rows(followers, ({ user }) => row(user, followButton(s, user)))),
    ),
  );
}
