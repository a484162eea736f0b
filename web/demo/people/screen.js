import { chatWith } from '../chat.js';
import { presenceText } from '../../sdk/src/ui/chat/wording.js';
import { Search, bind, field, form, iconButton, submit } from '../../sdk/src/ui/controls.js';
import { h, watch } from '../../sdk/src/ui/dom.js';
import { rows } from '../../sdk/src/ui/list.js';
import { matching } from '../../sdk/src/ui/picker.js';
import { showProfile } from './profile.js';
import { blockButton } from '../../sdk/src/ui/chat/profile.js';
import { followButton, followRequestButtons, friendButtons, removeFollowerButton } from './relations.js';
import { personRow } from '../../sdk/src/ui/person.js';

/** @import {Child} from '../../sdk/src/ui/dom.js' */

/** @param {import('../model/session.js').Session} s */
export function peopleScreen(s) {
  const state = s.keep('people', () => ({ query: '', search: new Search() }));
  const filter = state.search.query;
  const find = async () => {
    const { place } = s;
    const user = await s.act('user.get', { user: state.query.trim() });
    if (!user || s.place !== place || s.dialog) return;
    state.query = '';
    showProfile(s, user.id);
  };
  const row = (/** @type {string} */ id, /** @type {Child} */ actions) => personRow(s, id, presenceText(s, id), h('.actions', null, actions));
  const card = (/** @type {string} */ title, /** @type {Child} */ content) =>
    h('section.card.rows.people', { key: title, 'aria-label': title }, h('h3', null, title), h('.rows.bounded', null, content));
  /**
   * @param {string} title
   * @param {string[]} ids
   * @param {(session: typeof s, id: string) => Child} actions
   */
  const section = (title, ids, actions) => {
    const shown = matching(s, ids, filter);
    return shown.length > 0 && card(title, shown.map((id) => row(id, actions(s, id))));
  };
  const followers = s.store.list('follower.list', { user: s.user });
  const followerRow = (/** @type {{user: string}} */ { user }) => matching(s, [user], filter).map((id) => row(id, [followButton(s, id), removeFollowerButton(s, id)]));
  const sections = [
    section('Friend requests', s.friends('incoming'), friendButtons),
    section('Follow requests', s.followRequests(), followRequestButtons),
    section('Friends', s.friends('friends'), (_, id) => iconButton('chat', `Message ${s.name(id)}`, () => chatWith(s, id))),
    section('Requests sent', s.friends('outgoing'), friendButtons),
    section('Suggestions', suggestions(s, filter), friendButtons),
    section('Following', s.following(), followButton),
    section('Blocked', s.blocked(), blockButton),
    (watch(followers).hasMore || matching(s, watch(followers).items.map(({ user }) => user), filter).length > 0) && card('Followers', rows(followers, followerRow)),
  ];
  return h(
    '.screen',
    { key: 'people' },
    h(
      '.column',
      null,
      h('header.screen-title', null, h('h2', null, 'People'), state.search.box('Filter by name')),
      form('card.inline', find, field('Find someone by user ID', { ...bind(state, 'query'), required: true, autocapitalize: 'off' }), submit('Find')),
      sections,
      filter && !sections.some(Boolean) && h('p.muted.centred', null, 'Nobody here has that name.'),
    ),
  );
}

/**
 * Whom to offer as friends. Only the server's directory knows who has been erased, or has blocked the user.
 * @param {import('../model/session.js').Session} s
 * @param {string} q
 */
function suggestions(s, q) {
  const settled = new Set([s.user, ...s.blocked(), ...['incoming', 'friends', 'outgoing'].flatMap((friendship) => s.friends(friendship))]);
  return watch(s.store.list('user.search', { q })).items.flatMap(({ id }) => (settled.has(id) ? [] : [id]));
}
