import { showPost } from './feed/post.js';
import { personRow } from '../sdk/src/ui/person.js';
import { richText } from '../sdk/src/ui/content.js';
import { button, emptyState } from '../sdk/src/ui/controls.js';
import { h, watch } from '../sdk/src/ui/dom.js';
import { count, dayAndTime } from '../sdk/src/ui/format.js';
import { icon } from '../sdk/src/ui/icons.js';
import { rows } from '../sdk/src/ui/list.js';

/** @import {Session} from './model/session.js' */

/** @type {Record<string, string>} */
const DEEDS = {
  like: 'liked your post',
  comment: 'commented on your post',
  reply: 'replied to your comment',
  repost: 'reposted your post',
  mention: 'mentioned you',
  follow: 'followed you',
};

/** @param {Session} s */
export function unreadNotices(s) {
  return (watch(s.store.list('notice.list')).unread ?? 0) + (watch(s.store.list('activity.list', { limit: 10 })).unread ?? 0);
}

/** @param {Session} s */
export function noticesScreen(s) {
  const [notices, activity] = [s.store.list('notice.list'), s.store.list('activity.list', { limit: 10 })];
  const [newest] = watch(notices).items;
  const readAll = () => Promise.all([s.act('activity.read'), newest && s.act('notice.read', { up_to: newest.id })]);
  return h(
    '.screen',
    { key: 'notices' },
    h(
      '.column',
      null,
      h('header.screen-title', null, h('h2', null, 'Notices'), unreadNotices(s) > 0 && button('Mark all read', readAll)),
      watch(activity).items.length > 0 && h('section.card.rows.bounded', { 'aria-label': 'Activity' }, h('h3', null, 'Activity'), rows(activity, (group) => activityRow(s, group))),
      rows(notices, (notice) => noticeCard(s, notice), emptyState('bell', 'No broadcasts', 'Those sent from the console arrive here.')),
    ),
  );
}

/**
 * @param {Session} s
 * @param {import('../sdk/src/index.js').ActivityGroup} group
 */
function activityRow(s, { kind, post, users, user_count: people, read }) {
  if (users.length === 0) return undefined;
  const note = `${people > 1 ? `and ${count(people - 1, 'other')} ` : ''}${DEEDS[kind] ?? kind}`;
  const actions = [!read && h('span.chip', null, 'New'), post && button('View', () => showPost(s, post))];
  return h('div', { key: `${kind} ${post}` }, personRow(s, users[0], note, actions));
}

/**
 * @param {Session} s
 * @param {import('../sdk/src/index.js').Notice} notice
 */
function noticeCard(s, { id, title, text, created_at, read }) {
  return h(
    'article.card.notice',
    { key: id, class: { unread: !read } },
    h('.notice-icon', null, icon('bell')),
    h(
      '.grow',
      null,
      title && h('h3.text', null, title),
      text && h('p.text', null, richText(text)),
      h('footer', null, h('time.muted', null, dayAndTime(created_at)), !read && h('button.link', { onclick: () => s.act('notice.read', { id }) }, 'Mark read')),
    ),
  );
}
