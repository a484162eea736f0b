import { bind, button, checkbox, field, form, select, submit } from '../ui/controls.js';
import { confirmFirst } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { count, dayAndTime, splitIds } from '../ui/format.js';
import { blankBroadcast } from './operator.js';

/** @import {Broadcast, Operator} from './operator.js' */

const MODES = { all: 'Everyone', tags: 'Users with a tag', users: 'Named users' };

/** @param {Operator['draft']} draft */
function toRequest({ title, text, mode, tags, exceptTags, users, sendAt, expiresAt }) {
  const time = (/** @type {string} */ local) => (local ? new Date(local).toISOString() : undefined);
  const audience = { all: { all: true }, tags: { tags: [...tags] }, users: { users: splitIds(users) } }[mode];
  return { title, text, audience: { ...audience, except_tags: [...exceptTags] }, send_at: time(sendAt), expires_at: time(expiresAt) };
}

/** @param {Operator} op */
export function broadcastForm(op) {
  const { draft } = op;
  const send = async () => {
    if (await op.act('POST', 'notices', { ...toRequest(draft), client_id: draft.clientId })) op.draft = blankBroadcast();
  };
  const dryRun = async () => {
    const result = await op.act('POST', 'notices', { ...toRequest(draft), title: draft.title || 'Dry run', dry_run: true });
    if (result) op.toast.show(`This would reach ${count(result.total, 'user')}.`);
  };
  return form(
    'card.stack',
    send,
    h('h3', null, 'New broadcast'),
    field('Title', { ...bind(draft, 'title'), required: true }),
    field('Text', { ...bind(draft, 'text'), rows: 2 }, 'textarea'),
    h('.field', null, h('span', null, 'Audience'), select('Audience', MODES, draft.mode, (mode) => (draft.mode = mode))),
    draft.mode === 'tags' && tagChoices(op, 'With any of these tags', draft.tags),
    draft.mode === 'users' && field('Recipients, with commas between', { ...bind(draft, 'users'), required: true }),
    h(
      'details',
      null,
      h('summary', null, 'Exclusions and timing'),
      h(
        '.stack',
        null,
        tagChoices(op, 'Except these tags', draft.exceptTags),
        field('Send at', { ...bind(draft, 'sendAt'), type: 'datetime-local' }),
        field('Expires at', { ...bind(draft, 'expiresAt'), type: 'datetime-local' }),
      ),
    ),
    h('.actions', null, button('Count audience', dryRun), submit('Send broadcast')),
  );
}

/**
 * @param {Operator} op
 * @param {string} label
 * @param {Set<string>} chosen
 */
function tagChoices(op, label, chosen) {
  return h(
    'fieldset.choices',
    { key: label },
    h('legend', null, label),
    op.tags.map(({ tag }) => h('label.choice', { key: tag }, checkbox(chosen, tag), h('span.clip', null, tag))),
    op.tags.length === 0 && h('p.muted', null, 'There are no tags yet.'),
  );
}

/** @param {Operator} op */
export function broadcastList(op) {
  return h(
    'section.card.stack',
    { 'aria-label': 'Broadcasts' },
    h('h3', null, 'Broadcasts'),
    op.broadcasts.map((broadcast) => broadcastRow(op, broadcast)),
    op.broadcasts.length === 0 && h('p.muted', null, 'None has been sent yet.'),
  );
}

/**
 * @param {Operator} op
 * @param {Broadcast} broadcast
 */
function broadcastRow(op, { id, title, text, state, total, delivered, send_at }) {
  const withdraw = () =>
    confirmFirst(op, 'Withdraw broadcast', 'It stops, and leaves every notice centre that it has reached.', () => op.act('DELETE', `notices/${id}`));
  const share = state === 'done' ? 1 : Math.min(delivered / Math.max(total, 1), 1);
  const progress = state === 'scheduled' && send_at ? dayAndTime(send_at) : `${delivered.toLocaleString()} of ${total.toLocaleString()} delivered`;
  return h(
    '.broadcast',
    { key: id, 'data-state': state },
    h('.line', null, h('strong.clip.grow', null, title || text || id), h('span.chip', null, state)),
    h('.meter', { role: 'progressbar', 'aria-label': 'Delivered', 'aria-valuenow': Math.round(share * 100), style: { '--share': share } }),
    h('.line', null, h('span.muted.grow', null, progress), state !== 'withdrawn' && h('button.link', { onclick: withdraw }, 'Withdraw')),
  );
}
