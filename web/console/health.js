import { h } from '../sdk/src/ui/dom.js';
import { count, dayAndTime } from '../sdk/src/ui/format.js';
import { statusNote } from '../sdk/src/ui/list.js';
import { chart } from './chart.js';
import { card } from './pieces.js';

/** @import {Console, Op, Sample, Status} from './console.js' */

// JSON objects have no order, and a lane must keep its row and its colour.
const LANES = ['live', 'feed', 'bulk', 'webhook', 'push'];
/** @type {Record<string, Op>} */
const DETAILS = { webhooks: 'admin.webhook.list', jobs: 'admin.job.list', parked: 'admin.parked.list' };

/**
 * What needs an operator, each with the screen that tells more.
 * @param {Console} c
 */
export function warnings(c) {
  const status = c.samples.at(-1)?.status;
  if (!status) return [];
  const { nodes, lanes, backup, search, failing_webhooks, stalled_jobs } = status;
  const parked = LANES.reduce((sum, lane) => sum + lanes[lane].parked, 0);
  // As in deploy/alerts.yml.
  const behind = LANES.filter((lane) => lanes[lane].oldest_age_ms > (lane === 'live' ? 10_000 : 600_000));
  const texts = {
    health: [
      c.trouble && `The figures are out of date. ${c.trouble}`,
      ...nodes.map((node) => (node.unreachable ? `The node ${node.address} does not answer.` : node.store_warning)),
      ...behind.map((lane) => `The ${lane} lane is ${count(Math.round(lanes[lane].oldest_age_ms / 1000), 'second')} behind.`),
      search?.error && `The search index is not being kept up: ${search.error}`,
      backup?.overdue && `A backup is overdue. ${backup.last_at ? `The last was taken ${dayAndTime(backup.last_at)}.` : 'None has been taken with imserver backup.'}`,
    ],
    webhooks: failing_webhooks.map((name) => `The webhook ${name} is failing, and its events are being retried.`),
    jobs: [stalled_jobs > 0 && `${count(stalled_jobs, 'job')} stalled.`],
    parked: [parked > 0 && `${count(parked, 'event')} parked.`],
  };
  return Object.entries(texts).flatMap(([screen, all]) => [...new Set(all)].filter(Boolean).map((text) => ({ screen, text })));
}

/** @param {Console} c */
export function healthScreen(c) {
  const status = c.samples.at(-1)?.status;
  if (!status) return statusNote({ loaded: false, error: c.trouble ? { message: c.trouble } : undefined });
  const warning = (/** @type {ReturnType<typeof warnings>[number]} */ { screen, text }) =>
    h('p.card.trouble', { role: 'alert' }, text, ' ', c.can(DETAILS[screen]) && h('a', { href: `#${screen}` }, 'Show'));
  const about = [
    status.version,
    count(status.nodes.length, 'node'),
    count(status.shards, 'shard'),
    status.search && `search ${status.search.state}`,
    status.upgrade && `upgrading, ${count(status.upgrade.rows, 'row')} so far`,
    status.backup?.last_at && `last backup ${dayAndTime(status.backup.last_at)}`,
  ];
  return [h('p.muted.about', null, about.filter(Boolean).join(' · ')), warnings(c).map(warning), charts(c.samples), h('.halves', null, tables(status))];
}

/** @param {Sample[]} samples */
function charts(samples) {
  const lag = LANES.map((lane) => [lane, (/** @type {Sample} */ sample) => sample.status.lanes[lane].oldest_age_ms]);
  return h(
    '.charts',
    null,
    chart('Connections', 'open', samples, { connections: (sample) => sample.status.connections }),
    chart('Message rate', 'a second', samples, { messages: (sample) => sample.rate }),
    chart('Lane lag', 'ms, oldest event', samples, Object.fromEntries(lag)),
  );
}

/** @param {Status} status */
function tables({ lanes, nodes }) {
  const laneRows = LANES.map((name) => [name, lanes[name].backlog, lanes[name].oldest_age_ms, lanes[name].parked]);
  const nodeRows = nodes.map((n) => [n.address.replace(/^https?:\/\//, '') || n.id, n.shards.length, n.connections, n.messages_total]);
  return [
    table('Lanes', ['Lane', 'Backlog', 'Oldest (ms)', 'Parked'], laneRows),
    table('Nodes', ['Node', 'Shards', 'Connections', 'Messages'], nodeRows),
  ];
}

/**
 * @param {string} title
 * @param {string[]} columns
 * @param {(string | number)[][]} rows
 */
function table(title, columns, rows) {
  const head = h('thead', null, h('tr', null, columns.map((name) => h('th', null, name))));
  const body = h('tbody', null, rows.map((row) => h('tr', null, row.map((cell) => h('td', null, cell.toLocaleString())))));
  return card(title, h('table', null, head, body));
}
