import { button, checkbox, submit, toggle } from '../sdk/src/ui/controls.js';
import { confirmFirst } from '../sdk/src/ui/dialog.js';
import { h, watch } from '../sdk/src/ui/dom.js';
import { count, dayAndTime, splitIds } from '../sdk/src/ui/format.js';
import { rows } from '../sdk/src/ui/list.js';
import { Form, LIST_INPUT, TIME_INPUT, timeOf } from './form.js';
import { card, chip, confirmed, entry, meter } from './pieces.js';

/** @import {Broadcast} from '../sdk/src/index.js' */
/** @import {Console} from './console.js' */

const MODES = { all: 'Everyone', tags: 'Users with a tag', teams: 'Teams', users: 'Named users' };
/** @type {Record<string, 'good' | 'quiet' | 'bad'>} */
const TONES = { done: 'good', withdrawn: 'quiet', failed: 'bad' };

/** @param {Console} c */
export function broadcastsScreen(c) {
  const list = rows(c.query('admin.notice.list', { limit: 20 }), (broadcast) => broadcastRow(c, broadcast), 'None has been sent yet.');
  return h('.halves', null, c.can('admin.notice.create') && broadcastForm(c), card('Sent and scheduled', list));
}

/** @param {Console} c */
export function broadcastDraft(c) {
  const audience = { mode: 'all', tags: new Set(), exceptTags: new Set(), 'audience.teams': '', 'audience.users': '' };
  return c.keep('broadcast', () => new Form(c, { title: '', text: '', ...audience, send_at: '', expires_at: '', push: false }));
}

/** @param {Form['values']} values */
function toRequest({ title, text, mode, tags, exceptTags, send_at, expires_at, push, ...typed }) {
  const included = mode === 'all' || (mode === 'tags' ? [...tags] : splitIds(typed[`audience.${mode}`]));
  return { title, text, audience: { [mode]: included, except_tags: [...exceptTags] }, send_at: timeOf(send_at), expires_at: timeOf(expires_at), push };
}

/** @param {Broadcast['audience']} audience */
function audienceText({ all, tags = [], teams = [], users = [], except_tags = [] }) {
  const named = users.length > 5 ? [count(users.length, 'named user')] : users;
  const included = all ? 'everyone' : [...tags.map((tag) => `tag ${tag}`), ...teams.map((team) => `team ${team}`), ...named].join(', ');
  return except_tags.length > 0 ? `${included}, except ${except_tags.map((tag) => `tag ${tag}`).join(', ')}` : included;
}

/** @param {Console} c */
function broadcastForm(c) {
  const form = broadcastDraft(c);
  const { values } = form;
  const { mode } = values;
  const dryRun = (/** @type {Parameters<Form['send']>[2]} */ said) => {
    const request = toRequest(values);
    if (/** @type {any} */ (request.audience)[mode].length === 0) return form.refuse(`audience.${mode}`, 'Choose at least one.');
    return form.send('admin.notice.create', { ...request, dry_run: true }, said);
  };
  const confirm = async () => {
    const request = toRequest(values);
    const counted = await dryRun('');
    if (!counted) return;
    const { title, text, audience, send_at, expires_at, push } = request;
    const isLater = send_at && new Date(send_at) > new Date();
    const send = async () => {
      const sent = await form.create('admin.notice.create', request, isLater ? 'The broadcast is scheduled.' : 'The broadcast is on its way.');
      if (sent && JSON.stringify(toRequest(form.values)) === JSON.stringify(request)) form.reset();
    };
    const times = `When: ${isLater ? dayAndTime(send_at) : 'now'}\nExpires: ${expires_at ? dayAndTime(expires_at) : 'never'}`;
    const summary = `“${title}”\n${text && `${text}\n`}\nTo: ${audienceText(audience)}\n${times}\nPush: ${push ? 'yes' : 'no'}`;
    confirmFirst(c, `Send to ${count(counted.total, 'user')}`, summary, send);
  };
  return form.view('card.stack', confirm, () => [
    h('h3', null, 'New broadcast'),
    form.field('title', 'Title', { required: true }),
    form.field('text', 'Text', { tag: 'textarea' }),
    form.select('mode', 'Audience', MODES),
    mode === 'tags' && tagChoices(c, form, 'audience.tags', 'With any of these tags', values.tags),
    mode === 'teams' && form.field('audience.teams', 'Team names', { ...LIST_INPUT, required: true }),
    mode === 'users' && form.field('audience.users', 'Recipients', { ...LIST_INPUT, required: true }),
    tagChoices(c, form, 'audience.except_tags', 'Except these tags', values.exceptTags),
    h('.pair', null, form.field('send_at', 'Send at', TIME_INPUT), form.field('expires_at', 'Expires at', TIME_INPUT)),
    toggle('Also push it to their devices', values.push, (push) => (values.push = push)),
    h('.actions', null, button('Count audience', () => dryRun(({ total }) => `This would reach ${count(total, 'user')}.`)), submit('Send broadcast')),
  ]);
}

/**
 * @param {Console} c
 * @param {Form} form
 * @param {string} field
 * @param {string} label
 * @param {Set<string>} chosen
 */
function tagChoices(c, form, field, label, chosen) {
  if (!c.can('admin.tag.list')) return form.group(field, label, h('p.muted', null, `${label}: this key may not list tags.`));
  const tags = c.query('admin.tag.list');
  const { items, hasMore, loaded } = watch(tags);
  const choice = (/** @type {string} */ tag, note = '') => h('label.choice', { key: tag }, checkbox(chosen, tag), h('span.clip', null, tag + note));
  // A tick stays in view even if someone else has deleted its tag, since dropping it could widen the audience.
  const unlisted = [...chosen].filter((tag) => items.every((other) => other.tag !== tag)).map((tag) => choice(tag, loaded && !hasMore ? ' (deleted)' : ''));
  return form.group(field, label, h('fieldset.choices.bounded', null, h('legend', null, label), unlisted, rows(tags, ({ tag }) => choice(tag), 'There are no tags yet.')));
}

/**
 * @param {Console} c
 * @param {Broadcast} broadcast
 */
function broadcastRow(c, { id, title, text, state, total, delivered, audience, created_at, send_at, expires_at, reason }) {
  const warning = 'It stops, and leaves every notice centre that it has reached.';
  const withdraw = !['withdrawn', 'failed'].includes(state) && confirmed(c, 'Withdraw', warning, 'admin.notice.withdraw', { id }, 'The broadcast is withdrawn.');
  const times = Object.entries({ Made: created_at, Starts: send_at, Expires: expires_at }).flatMap(([label, time]) => (time ? `${label}: ${dayAndTime(time)}` : []));
  const progress = state === 'scheduled' ? 'Not started' : `${delivered.toLocaleString()} of ${total.toLocaleString()} delivered`;
  return entry(
    id,
    title || text || id,
    chip(state, TONES[state]),
    `To: ${audienceText(audience)}\n${times.join(' · ')}`,
    state === 'running' && meter('Delivered', Math.min(delivered / Math.max(total, 1), 1)),
    h('.line', null, h('span.muted.text.grow', { class: { failed: reason } }, reason ? `Failed: ${reason}` : progress), withdraw),
  );
}
