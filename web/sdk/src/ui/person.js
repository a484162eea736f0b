import { avatar } from './content.js';
import { h } from './dom.js';

/**
 * @param {import('./session.js').Session} s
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
      { type: 'button', onclick: () => s.showProfile(id) },
      avatar(s.withPresence(id)),
      h('span.grow', null, h('strong.clip', null, s.name(id)), h('span.muted.clip', null, note)),
    ),
    actions,
  );
}
