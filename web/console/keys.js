import { button, submit } from '../sdk/src/ui/controls.js';
import { dialog } from '../sdk/src/ui/dialog.js';
import { h } from '../sdk/src/ui/dom.js';
import { dayAndTime, splitIds } from '../sdk/src/ui/format.js';
import { rows } from '../sdk/src/ui/list.js';
import { Form, LIST_INPUT, NAME_RULE } from './form.js';
import { actions, card, chip, confirmed, entry } from './pieces.js';

/** @import {Console} from './console.js' */

const ROLES = { support: 'Support', broadcast: 'Broadcast', metrics: 'Metrics', tokens: 'Tokens', '': 'Chosen operations' };
/** @type {Record<string, string>} */
const RIGHTS = {
  support: 'Reads reports, users and conversations. Closes reports, deletes messages, bans, hides and edits filters.',
  broadcast: 'Edits tags and sends broadcasts.',
  metrics: 'Reads the metrics and the status.',
  tokens: 'Makes users, sets their teams and mints their tokens, and so can sign in as any of them.',
};

/** @param {Console} c */
export function keysScreen(c) {
  const form = c.keep('key', () => new Form(c, { name: '', role: 'support', ops: '' }));
  const create = async () => {
    const { role, ops } = form.values;
    const name = form.values.name.trim();
    const made = await form.send('admin.key.create', { name, ...(role ? { role } : { ops: splitIds(ops) }) }, '');
    if (!made) return;
    form.reset();
    const secret = h('input', { readonly: '', value: made.key, 'aria-label': 'New key', 'data-focus': '', onfocus: (/** @type {any} */ event) => event.target.select() });
    const note = h('p', null, 'Copy it now. The server keeps only a hash, and cannot show it again.');
    c.open(() => dialog(c, `The key of ${name}`, note, secret, actions(button('Done', () => c.close(), 'primary'))));
  };
  const fields = () => [
    h('h3', null, 'Make a key'),
    form.field('name', 'Name', { required: true, placeholder: 'Whom or what it is for', rule: NAME_RULE }),
    form.select('role', 'Role', ROLES),
    form.values.role ? h('p.muted', null, RIGHTS[form.values.role]) : form.field('ops', 'Operations', { ...LIST_INPUT, required: true, placeholder: 'admin.report.*, admin.user.get' }),
    actions(submit('Make key')),
  ];
  const row = (/** @type {any} */ { name, role, ops, created_at, last_used_at }) =>
    entry(
      name,
      name,
      role && chip(role),
      !role && ops?.join(', '),
      `Made: ${dayAndTime(created_at)} · Last used: ${last_used_at ? dayAndTime(last_used_at) : 'never'}`,
      actions(confirmed(c, 'Revoke key', `Whoever uses ${name} is locked out at once.`, 'admin.key.delete', { name }, `The key ${name} is revoked.`)),
    );
  return h('.halves', null, form.view('card.stack', create, fields), card('Named keys', rows(c.query('admin.key.list'), row, 'There are none.')));
}

/** @param {Console} c */
export function actionsScreen(c) {
  const row = (/** @type {any} */ { id, at, by, op, method, path, fields, error }) =>
    entry(
      id,
      op,
      [error && chip(error, 'bad'), by && chip(by)],
      `${dayAndTime(at)} · ${method} ${path}`,
      Object.keys(fields ?? {}).length > 0 && h('code.muted.text', null, JSON.stringify(fields)),
    );
  return card('What was done with each key', rows(c.query('admin.action.list'), row, 'Nothing has been recorded.'));
}
