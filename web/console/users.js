import { avatar } from '../sdk/src/ui/content.js';
import { button, submit, toggle } from '../sdk/src/ui/controls.js';
import { confirmFirst, dialog } from '../sdk/src/ui/dialog.js';
import { h, watch } from '../sdk/src/ui/dom.js';
import { count, dayAndTime, splitIds } from '../sdk/src/ui/format.js';
import { rows, statusNote } from '../sdk/src/ui/list.js';
import { conversationRows } from './conversations.js';
import { Form, TIME_INPUT, timeOf } from './form.js';
import { actions, card, chip, confirmed, entry, link, person } from './pieces.js';

/** @import {Account} from '../sdk/src/index.js' */
/** @import {Console} from './console.js' */

/** @param {Console} c */
export function usersScreen(c) {
  const search = c.search('users');
  return card('Find a user', search.box('Start of an ID or a name'), userRows(c, { q: search.query || undefined }, 'No user’s ID or name starts with that.'));
}

/**
 * @param {Console} c
 * @param {{q?: string, team?: string}} fields
 * @param {string} empty
 */
function userRows(c, fields, empty) {
  const row = (/** @type {Account} */ { id, name, banned, hidden }) =>
    person(id, name, id, c.can('admin.user.get') && (() => showUser(c, id)), banned && chip('banned', 'bad'), hidden && chip('hidden', 'warn'));
  return h('.rows', null, rows(c.query('admin.user.list', fields), row, empty));
}

/** @param {Console} c */
export function teamsScreen(c) {
  const row = (/** @type {{team: string, size: number}} */ { team, size }) => {
    const show = (/** @type {string} */ what, /** @type {() => any} */ list) => link(what, () => c.open(() => dialog(c, `${what} of ${team}`, list())));
    const warning = `All of the conversations and posts of ${team} are erased, and it is taken from ${count(size, 'user')}. This cannot be undone.`;
    const links = actions(
      c.can('admin.user.list') && show('Users', () => userRows(c, { team }, 'It has no users.')),
      c.can('admin.conversation.list') && show('Conversations', () => conversationRows(c, { team })),
      team !== '*' && confirmed(c, 'Delete team', warning, 'admin.team.delete', { team }, `The team ${team} is being deleted.`),
    );
    return entry(team, team, chip(count(size, 'user'), 'quiet'), links);
  };
  return card('All teams', rows(c.query('admin.team.list'), row, 'There are none. A team exists once a user is given it.'));
}

/**
 * @param {Console} c
 * @param {string} id
 * @param {string} name
 */
export function userLink(c, id, name) {
  return c.can('admin.user.get') ? link(name, () => showUser(c, id)) : name;
}

/**
 * @param {Console} c
 * @param {string} id
 */
export function showUser(c, id) {
  const [teams, recall] = [new Form(c, {}), new Form(c, { since: '' })];
  c.open(() => {
    const { value: user, ...status } = watch(c.query('admin.user.get', { user: id }));
    if (!user) return dialog(c, 'User', statusNote(status));
    const name = user.name || id;
    const notes = [
      id,
      user.online ? 'online' : user.last_seen ? `last seen ${dayAndTime(user.last_seen)}` : 'never seen',
      user.banned_until && `banned until ${dayAndTime(user.banned_until)}`,
      user.teams && (user.teams.join(', ') || 'no team'),
    ];
    const put = (/** @type {object} */ change, /** @type {string} */ said) => c.act('admin.user.put', { user: id, ...change }, said);
    const ban = (/** @type {boolean} */ banned) => put({ banned, ...(user.banned_until && { banned_until: null }) }, `${name} is ${banned ? '' : 'no longer '}banned.`);
    const hide = (/** @type {boolean} */ hidden) => put({ hidden }, `The posts and comments of ${name} are ${hidden ? 'hidden' : 'shown'}.`);
    const erase = () => {
      c.close();
      return c.act('admin.user.erase', { user: id }, `${name} is gone, and all that they wrote is being erased.`);
    };
    return dialog(
      c,
      'User',
      h('.hero', null, avatar({ ...user, name }, 'large'), h('h3.text', null, name), h('p.muted.text', null, notes.filter(Boolean).join(' · '))),
      c.can('admin.user.put') && h('.settings', null, toggle('Banned', user.banned, ban), toggle('Posts and comments hidden', Boolean(user.hidden), hide)),
      c.can('admin.user.put') && !c.me?.ban_only && teamsForm(teams, user),
      c.can('admin.user.recall') && recallForm(c, recall, id, name),
      actions(
        c.can('admin.conversation.list') && link('Conversations', () => c.open(() => dialog(c, `Conversations of ${name}`, conversationRows(c, { user: id })))),
        c.can('admin.user.export') && link('Export data', () => c.download(`/v1/admin/users/${encodeURIComponent(id)}/export`, `${id}.jsonl`)),
        confirmed(c, 'Revoke tokens', `Each device of ${name} must sign in again.`, 'admin.user.revoke', { user: id }, `The tokens of ${name} are no longer accepted.`),
        c.can('admin.user.erase') && button('Erase user', () => confirmFirst(c, 'Erase user', `This ends ${name} and all that they wrote, and cannot be undone.`, erase), 'danger'),
      ),
    );
  });
}

/**
 * @param {Form} form
 * @param {Account} user
 */
function teamsForm(form, { id, teams }) {
  form.values.teams ??= teams?.join(', ') ?? '';
  const save = (/** @type {string[] | null} */ teams, /** @type {string} */ said) => form.send('admin.user.put', { user: id, teams }, said);
  const saveTyped = () => {
    const typed = splitIds(form.values.teams);
    // Only the link below puts a user back in the pool, where they could reach strangers.
    if (typed.length === 0 && !teams) return form.refuse('teams', 'Name at least one team.');
    return save(typed, typed.length > 0 ? 'The teams are saved.' : 'They have no team now, and reach nobody.');
  };
  return [
    form.view('beside', saveTyped, () => [form.field('teams', 'Their teams', { placeholder: 'With commas between' }), submit('Save teams')]),
    teams?.length === 0 && actions(link('Return to the pool', () => save(null, 'They are in the pool.'))),
  ];
}

/**
 * @param {Console} c
 * @param {Form} form
 * @param {string} user
 * @param {string} name
 */
function recallForm(c, form, user, name) {
  const ask = () => {
    const since = timeOf(form.values.since) ?? '';
    const proceed = () => form.send('admin.user.recall', { user, since }, `What ${name} wrote since then is being erased.`);
    confirmFirst(c, 'Delete writing', `Every message, post and comment of ${name} since ${dayAndTime(since)} is erased.`, proceed);
  };
  return form.view('beside', ask, () => [form.field('since', 'All that they wrote since', { ...TIME_INPUT, required: true }), h('button.button.danger', null, 'Delete')]);
}
