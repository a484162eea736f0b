import { avatar } from './content.js';
import { bind, checkbox } from './controls.js';
import { h } from './dom.js';

/** @import {Session} from './session.js' */

// More than this would not be seen at once.
const FEW = 8;

/**
 * Those whose name or ID has a text in it, whatever the case and accents.
 * @param {Session} s
 * @param {string[]} ids
 * @param {string} text
 */
export function matching(s, ids, text) {
  const fold = (/** @type {string} */ words) => words.normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase();
  const wanted = fold(text.trim());
  return wanted ? ids.filter((id) => fold(`${s.name(id)}\n${id}`).includes(wanted)) : ids;
}

/**
 * @param {Session} s
 * @param {string} label
 * @param {string[]} ids
 * @param {import('./controls.js').Choices} chosen
 * @param {(filter: string) => string[]} [search] Finds others than `ids`.
 */
export function peoplePicker(s, label, ids, chosen, search) {
  const { words } = s;
  const state = s.keep(`picker ${label} ${Boolean(s.dialog)}`, () => ({ filter: '' }));
  const many = Boolean(search) || ids.length > FEW;
  const shown = [...new Set([...matching(s, ids, many ? state.filter : ''), ...(search?.(state.filter.trim()) ?? [])])];
  const ticked = ids.filter((id) => chosen.has(id));
  // Enter would submit the form around it.
  const onkeydown = (/** @type {KeyboardEvent} */ event) => event.key === 'Enter' && event.preventDefault();
  return h(
    'fieldset.people-picker',
    { key: label, removed: () => (state.filter = '') },
    h('legend', null, label),
    many && h('input.search', { ...bind(state, 'filter'), type: 'search', placeholder: words.filterByName, 'aria-label': words.filterByName, onkeydown }),
    h('.choices', null, shown.map((id) => h('label.choice', { key: id }, checkbox(chosen, id), avatar(s.person(id), 'small'), h('span.clip', null, s.name(id))))),
    shown.length === 0 && h('p.muted', null, many && state.filter ? words.nobodyNamed : words.nobodyYet),
    many && ticked.length > 0 && h('p.muted.clip', null, words.chosen(ticked.map((id) => s.name(id)))),
  );
}
