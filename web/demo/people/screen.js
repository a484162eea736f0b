import { chatWith } from '../chat/start.js';
import { presenceText } from '../chat/wording.js';
import { bind, field, form, iconButton, submit } from '../ui/controls.js';
import { h } from '../ui/dom.js';
import { showProfile } from './profile.js';
import { blockButton, followButton, friendButtons } from './relations.js';
import { personRow } from './row.js';

/** @param {import('../model/session.js').Session} s */
export function peopleScreen(s) {
  const { people } = s;
  const find = async () => {
    const user = await s.act('user.get', { user: people.query.trim() });
    if (!user) return;
    people.query = '';
    showProfile(s, user.id);
  };
  /**
   * @param {string} title
   * @param {Iterable<string>} members
   * @param {(id: string) => import('../ui/dom.js').Child} actions
   */
  const section = (title, members, actions) => {
    const rows = [...members].map((id) => personRow(s, id, presenceText(s, id), actions(id)));
    return rows.length > 0 && h('section.card.rows', { key: title, 'aria-label': title }, h('h3', null, title), rows);
  };
  const strangers = people.known().filter((id) => (people.friendships.get(id) ?? 'none') === 'none');
  return h(
    '.screen',
    { key: 'people' },
    h(
      '.column',
      null,
      h('header.screen-title', null, h('h2', null, 'People')),
      form('card.inline', find, field('Find someone by user ID', { ...bind(people, 'query'), required: true, autocapitalize: 'off' }), submit('Find')),
      section('Friend requests', people.inState('incoming'), (id) => friendButtons(s, id)),
      section('Friends', people.inState('friends'), (id) => iconButton('chat', `Message ${people.name(id)}`, () => chatWith(s, id))),
      section('Requests sent', people.inState('outgoing'), (id) => friendButtons(s, id)),
      section('Suggestions', strangers, (id) => friendButtons(s, id)),
      section('Following', people.following, (id) => followButton(s, id)),
      section('Followers', people.followers, (id) => followButton(s, id)),
      section('Blocked', people.blocked, (id) => blockButton(s, id)),
    ),
  );
}
