import { avatar } from './content.js';
import { h } from './dom.js';
import { showProfile } from '../../../demo/people/profile.js';

/**
 * @param {import('../../../demo/model/session.js').Session} s
 * @param {string} id
 * @param {string} note
 * @param {...import('./dom.js').Child} actions
 */
export function personRow(s, id, note, ...actions) {
  return h(
    '.person-row',
    { key: id },
    h(
      'button.person',
      { type: 'button', onclick: () => showProfile(s, id) },
      avatar(s.withPresence(id)),
      h('span.grow', null, h('strong.clip', null, s.name(id)), h('span.muted.clip', null, note)),
    ),
    actions,
  );
}
