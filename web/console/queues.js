// The work that the server does in the background.
import { h } from '../sdk/src/ui/dom.js';
import { count, dayAndTime } from '../sdk/src/ui/format.js';
import { rows } from '../sdk/src/ui/list.js';
import { actions, card, chip, entry, link, meter } from './pieces.js';

/** @import {Console} from './console.js' */

const failure = (/** @type {string | undefined} */ text) => text && h('p.muted.text.failed', null, text);

/** @param {Console} c */
export function webhooksScreen(c) {
  const row = (/** @type {import('../sdk/src/index.js').WebhookEndpoint} */ { name, url, events, state, paused_until, backlog, retrying, dropped, last_error }) => {
    const isFailing = retrying > 0 || (backlog > 0 && last_error);
    const enable = () => c.act('admin.webhook.enable', { name }, `The webhook ${name} is enabled, and what has waited is being sent.`);
    return entry(
      name,
      name,
      state === 'enabled' && isFailing ? chip('retrying', 'warn') : chip(state, state === 'enabled' ? 'good' : 'bad'),
      `${url}\n${events.join(', ')}`,
      `${count(backlog, 'event')} waiting · ${dropped.toLocaleString()} dropped${paused_until ? ` · paused until ${dayAndTime(paused_until)}` : ''}`,
      failure(last_error),
      actions(state !== 'enabled' && c.can('admin.webhook.enable') && link('Enable', enable)),
    );
  };
  return card('Endpoints', rows(c.query('admin.webhook.list'), row, 'The server was started with none.'));
}

/** @param {Console} c */
export function parkedScreen(c) {
  const row = (/** @type {{id: string, lane: string, job: string, cause: string}} */ { id, lane, job, cause }) => {
    const retry = () => c.act('admin.parked.retry', { id }, 'The event is back in its queue.');
    return entry(id, job, chip(`${lane} lane`, 'quiet'), failure(cause), actions(c.can('admin.parked.retry') && link('Retry', retry)));
  };
  return card('Events that the server gave up on', rows(c.query('admin.parked.list'), row, 'There are none.'));
}

/** @param {Console} c */
export function jobsScreen(c) {
  const row = (/** @type {import('../sdk/src/index.js').Job} */ { id, kind, state, stalled, user, team, progress, created_at, finished_at, error }) => {
    const title = { erasure: `Erase ${user}`, recall: `Delete the writing of ${user}`, team_deletion: `Delete the team ${team}` }[kind] ?? kind;
    const shown = stalled && state === 'running' ? 'stalled' : state;
    const notes = [`Started: ${dayAndTime(created_at)}`, finished_at ? `Ended: ${dayAndTime(finished_at)}` : `At: ${progress.step}`, `${count(progress.erased, 'item')} erased`];
    const again = () => c.act('admin.user.erase', { user }, 'The erasure has been taken up again.');
    return entry(
      id,
      title,
      chip(shown, stalled ? 'bad' : state === 'done' ? 'good' : undefined),
      notes.join(' · '),
      state === 'running' && meter('Done', progress.steps_done / progress.steps),
      failure(error),
      actions(state === 'failed' && kind === 'erasure' && c.can('admin.user.erase') && link('Try again', again)),
    );
  };
  return card('Erasures and deletions', rows(c.query('admin.job.list', { limit: 20 }), row, 'There have been none.'));
}
