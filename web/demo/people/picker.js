import { avatar } from '../../sdk/src/ui/content.js';
import { checkbox } from '../../sdk/src/ui/controls.js';
import { h } from '../../sdk/src/ui/dom.js';

/**
 * @param {import('../model/session.js').Session} s
 * @param {string} label
 * @param {string[]} ids
 * @param {import('../../sdk/src/ui/controls.js').Choices} chosen
 */
export function peoplePicker(s, label, ids, chosen) {
  return h(
    'fieldset.choices',
    null,
    h('legend', null, label),
    ids.map((id) => h('label.choice', { key: id }, checkbox(chosen, id), avatar(s.person(id), 'small'), h('span.clip', null, s.name(id)))),
    ids.length === 0 && h('p.muted', null, 'Nobody to choose from yet.'),
  );
}
