import { chatList } from './chat/list.js';
import { threadView } from './chat/thread.js';
import { feedScreen } from './feed/screen.js';
import { noticesScreen } from './notices.js';
import { showAccount } from './people/account.js';
import { peopleScreen } from './people/screen.js';
import { avatar } from './ui/content.js';
import { badge, emptyState, toggle } from './ui/controls.js';
import { h } from './ui/dom.js';
import { icon } from './ui/icons.js';

/** @import {Session} from './model/session.js' */

const STATUS = { closed: 'Offline', connecting: 'Connecting…', syncing: 'Catching up…', live: 'Online' };

/**
 * @param {Session} s
 * @param {() => void} signOut
 */
export function messenger(s, signOut) {
  const inChat = s.tab === 'chats' && s.chats.all.has(s.chats.openConv ?? '');
  return [
    h('.messenger', { key: s.user, class: { 'in-chat': inChat }, inert: Boolean(s.dialog) }, deviceBar(s, signOut), tabs(s), screen(s)),
    s.dialog?.(),
    s.toast.view(),
  ];
}

/**
 * @param {Session} s
 * @param {() => void} signOut
 */
function deviceBar(s, signOut) {
  const { state, outbox } = s.client;
  const waiting = state !== 'live' && outbox.length > 0 ? ` · ${outbox.length} to send` : '';
  return h(
    `.device-bar`,
    { 'data-state': state },
    h(
      'button.me',
      { title: 'Your account', onclick: () => showAccount(s, signOut) },
      avatar(s.people.get(s.user), 'small'),
      h('strong.clip', null, s.people.name(s.user)),
    ),
    h('span.status.clip', { role: 'status' }, STATUS[state] + waiting),
    toggle('Go offline', s.offline, (offline) => s.setOnline(!offline)),
  );
}

/** @param {Session} s */
function tabs(s) {
  const items = /** @type {const} */ ([
    ['chats', 'chat', 'Chats', s.chats.unread],
    ['moments', 'moments', 'Moments', s.feeds.moments.newCount],
    ['home', 'home', 'Home', s.feeds.home.newCount],
    ['people', 'people', 'People', s.people.inState('incoming').length],
    ['notices', 'bell', 'Notices', s.notices.unread],
  ]);
  const open = (/** @type {Session['tab']} */ tab) => {
    s.tab = tab;
    if (tab === 'moments' || tab === 'home') void s.feeds[tab].reload();
    if (tab === 'people') void s.people.reload();
  };
  return h(
    'nav.tabs',
    { 'aria-label': 'Sections' },
    items.map(([tab, glyph, label, n]) =>
      h('button', { 'aria-current': s.tab === tab && 'page', onclick: () => open(tab) }, icon(glyph), h('span', null, label), badge(n)),
    ),
  );
}

/** @param {Session} s */
function screen(s) {
  if (s.tab === 'people') return peopleScreen(s);
  if (s.tab === 'notices') return noticesScreen(s);
  if (s.tab !== 'chats') return feedScreen(s, s.feeds[s.tab]);
  const open = s.chats.all.get(s.chats.openConv ?? '');
  const hint = 'To watch both ends of it, open Side by side, and take one user offline for a while.';
  return h('.chats', null, chatList(s), open ? threadView(s, open) : h('.no-thread', null, emptyState('chat', 'Pick a chat', hint)));
}
