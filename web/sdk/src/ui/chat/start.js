import { directConv } from '../../conv.js';
import { hasCode } from '../../error.js';
import { avatar } from '../content.js';
import { Search, bind, field, form, select, submit } from '../controls.js';
import { dialog } from '../dialog.js';
import { h, watch } from '../dom.js';
import { splitIds } from '../format.js';
import { matching, peoplePicker } from '../picker.js';

/** @import {ChatSession, Contact} from './session.js' */

/**
 * The others whom the server's directory lists for the start of a name.
 * @param {ChatSession} s
 * @param {string} q
 */
function listed(s, q) {
  return watch(s.store.list('user.search', { q })).items.flatMap(({ id }) => (id === s.user ? [] : [id]));
}

/** @param {ChatSession} s */
export function showNewChat(s) {
  const search = new Search();
  const chatWith = (/** @type {string} */ user) => s.write(directConv(s.user, user));
  const find = async () => {
    const q = search.typed.trim();
    // What is nobody's ID may be the start of one person's name.
    const byName = async (/** @type {unknown} */ error, /** @type {AbortSignal | undefined} */ signal) => {
      const named = hasCode(error, 'not_found') ? (await s.store.call('user.search', { q }, { signal })).items : [];
      return named.length === 1 ? named[0] : Promise.reject(error);
    };
    const user = await s.attempt((signal) => s.ask('user.get', () => s.store.call('user.get', { user: q }, { signal }).catch((error) => byName(error, signal))));
    if (user) chatWith(user.id);
  };
  const row = (/** @type {Contact} */ { id, name, note = id, prepare }) => {
    const who = name ? { id, name } : s.withPresence(id);
    const onclick = async () => (!prepare || (await s.attempt(() => prepare().then(() => true)))) && chatWith(id);
    return h('button.person', { key: id, onclick }, avatar(who), h('span.grow', null, h('strong.clip', null, who.name), h('span.muted.clip', null, note)));
  };
  s.open(() => {
    const { words } = s;
    const everyone = [...s.contacts(), { id: s.user, name: words.notesToSelf }];
    const found = new Set(matching(s, everyone.map(({ id }) => id), search.query));
    const contacts = everyone.filter(({ id }) => found.has(id));
    return dialog(
      s,
      words.newChat,
      form('inline', find, field(words.nameOrId, { ...search.input(), autocapitalize: 'off', required: true, 'data-focus': true }), submit(words.openChat)),
      h('.rows', null, contacts.map(row), listed(s, search.query).map((id) => !found.has(id) && row({ id }))),
    );
  });
}

/**
 * @param {ChatSession} s
 * @param {'group' | 'channel'} kind
 */
export function showNewGroup(s, kind) {
  const state = { name: '', others: '', team: '' };
  /** @type {Set<string>} */
  const chosen = new Set();
  // The server picks the team of a user who has only one.
  const teams = () => watch(s.store.item('user.me', {})).value?.teams?.filter((team) => team !== '*') ?? [];
  const create = async () => {
    const members = [...new Set([...chosen, ...splitIds(state.others)])].sort();
    const made = await s.act(`${kind}.create`, { name: state.name.trim(), members, team: teams().length > 1 ? state.team || teams()[0] : undefined });
    if (made) s.write(made.conv);
  };
  s.open(() => {
    const { words } = s;
    const [title, nameLabel, action] = kind === 'group' ? [words.newGroup, words.groupName, words.createGroup] : [words.newChannel, words.channelName, words.createChannel];
    const contacts = s.contacts().flatMap(({ id, prepare }) => (prepare ? [] : [id]));
    const teamChoice = () => select(words.team, Object.fromEntries(teams().map((team) => [team, team])), state.team || teams()[0], (team) => (state.team = team));
    return dialog(
      s,
      title,
      kind === 'channel' && h('p.muted', null, words.channelHint),
      form(
        'stack',
        create,
        field(nameLabel, { ...bind(state, 'name'), required: true, 'data-focus': true }),
        teams().length > 1 && h('label.field', null, h('span', null, words.team), teamChoice()),
        peoplePicker(s, words.members, [...new Set([...contacts, ...chosen])], chosen, (q) => listed(s, q)),
        field(words.otherIds, bind(state, 'others'), 'textarea'),
        h('.actions', null, submit(action, !state.name.trim())),
      ),
    );
  });
}
