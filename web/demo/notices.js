import { showPost } from './feed/post.js';
import { personRow } from './people/row.js';
import { richText } from './ui/content.js';
import { button, emptyState, loadMore } from './ui/controls.js';
import { h } from './ui/dom.js';
import { dayAndTime } from './ui/format.js';
import { icon } from './ui/icons.js';

/** @import {Session} from './model/session.js' */

/** @type {Record<string, string>} */
const ACTIVITY = { like: 'Liked your post', comment: 'Commented on your post', reply: 'Replied to your comment' };

/** @param {Session} s */
export function noticesScreen(s) {
  const { items, activity, unread, hasMore } = s.notices;
  const readAll = () => s.notices.read({ up_to: items[0].id });
  return h(
    '.screen',
    { key: 'notices' },
    h(
      '.column',
      null,
      h('header.screen-title', null, h('h2', null, 'Notices'), unread > 0 && items.length > 0 && button('Mark all read', readAll)),
      activity.length > 0 &&
        h(
          'section.card.rows',
          null,
          h('h3', null, 'Activity'),
          activity.map(({ user, kind, post }) => personRow(s, user, ACTIVITY[kind] ?? kind, button('View', () => showPost(s, post)))),
        ),
      items.map((notice) => noticeCard(s, notice)),
      hasMore && loadMore('Older notices', items.length, () => s.notices.loadMore()),
      items.length + activity.length === 0 && emptyState('bell', 'No notices', 'Broadcasts from the Operator page arrive here.'),
    ),
  );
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
      h(
        'footer',
        null,
        h('time.muted', null, dayAndTime(created_at)),
        !read && h('button.link', { onclick: () => s.notices.read({ id }) }, 'Mark read'),
      ),
    ),
  );
}
