import { chatScreen } from './chat.js';
import { feedOf, feedScreen } from './feed/screen.js';
import { noticesScreen, unreadNotices } from './notices.js';
import { showAccount } from './people/account.js';
import { peopleScreen } from './people/screen.js';
import { avatar } from '../sdk/src/ui/content.js';
import { badge, toggle } from '../sdk/src/ui/controls.js';
import { h, watch } from '../sdk/src/ui/dom.js';
import { icon } from '../sdk/src/ui/icons.js';

/** @import {Session} from './model/session.js' */

const STATUS = { closed: 'Offline', connecting: 'Connecting…', syncing: 'Catching up…', live: 'Online' };

/**
 * @param {Session} s
 * @param {() => void} signOut
 */
export function messenger(s, signOut) {
  const props = { key: s.user, class: { 'in-chat': s.place.conv }, inert: Boolean(s.dialog) };
  return [h('.messenger', props, deviceBar(s, signOut), tabs(s), screen(s)), s.overlays()];
}

/**
 * @param {Session} s
 * @param {() => void} signOut
 */
function deviceBar(s, signOut) {
  const state = watch(s.store.state);
  const pending = watch(s.store.sends).filter(({ error }) => !error).length;
  const waiting = state !== 'live' && pending > 0 ? ` · ${pending} to send` : '';
  return h(
    '.device-bar',
    { 'data-state': state },
    h(
      'button.me',
      { title: 'Your account', onclick: () => showAccount(s, signOut) },
      avatar(s.person(s.user), 'small'),
      h('strong.clip', null, s.name(s.user)),
    ),
    h('span.status.clip', { role: 'status' }, STATUS[state] + waiting),
    toggle('Go offline', s.offline, (offline) => s.setOnline(!offline)),
  );
}

/** @param {Session} s */
function tabs(s) {
  const items = /** @type {const} */ ([
    ['chats', 'chat', 'Chats', watch(s.store.conversations).unread],
    ['moments', 'moments', 'Moments', watch(feedOf(s, 'moments')).newCount],
    ['home', 'home', 'Home', watch(feedOf(s, 'home')).newCount],
    ['people', 'people', 'People', s.friends('incoming').length + s.followRequests().length],
    ['notices', 'bell', 'Notices', unreadNotices(s)],
  ]);
  const open = (/** @type {Session['place']['tab']} */ tab) => {
    s.go({ tab });
    if (tab === 'moments' || tab === 'home') feedOf(s, tab).showNew();
  };
  return h(
    'nav.tabs',
    { 'aria-label': 'Sections' },
    items.map(([tab, glyph, label, n]) =>
      h('button', { 'aria-current': s.place.tab === tab && 'page', onclick: () => open(tab) }, icon(glyph), h('span', null, label), badge(n)),
    ),
  );
}

/** @param {Session} s */
function screen(s) {
  const { tab } = s.place;
  if (tab === 'people') return peopleScreen(s);
  if (tab === 'notices') return noticesScreen(s);
  return tab === 'chats' ? chatScreen(s) : feedScreen(s, tab);
}
