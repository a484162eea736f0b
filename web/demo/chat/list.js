import { avatar } from '../ui/content.js';
import { arrowKeys, badge, bind, button, emptyState, iconButton } from '../ui/controls.js';
import { h } from '../ui/dom.js';
import { shortTime } from '../ui/format.js';
import { icon } from '../ui/icons.js';
import { ticks } from './message.js';
import { showNewChat, showNewGroup } from './start.js';
import { summary, typingText } from './wording.js';

/** @import {Conversation} from '../../sdk/src/index.js' */
/** @import {Session} from '../model/session.js' */

/** @param {Session} s */
export function chatList(s) {
  const { chats } = s;
  const filter = chats.filter.trim().toLowerCase();
  const shown = chats.sorted().filter((c) => chats.face(c).name.toLowerCase().includes(filter));
  const start = button('Start a chat', () => showNewChat(s), 'primary');
  return h(
    'section.chat-list',
    { 'aria-label': 'Chats' },
    h(
      'header',
      null,
      h('h2.grow', null, 'Chats'),
      iconButton('people', 'New group', () => showNewGroup(s)),
      iconButton('edit', 'New chat', () => showNewChat(s)),
    ),
    h('input.search', { ...bind(chats, 'filter'), type: 'search', placeholder: 'Search', 'aria-label': 'Search chats' }),
    h(
      '.chat-rows',
      { onkeydown: arrowKeys('.chat-row') },
      shown.map((c) => row(s, c)),
      chats.loaded && chats.all.size === 0 && emptyState('chat', 'No chats yet', 'Write to a sample account, or to anyone who has signed in.', start),
      chats.all.size > 0 && shown.length === 0 && h('p.muted.centred', null, 'No chat has that name.'),
    ),
  );
}

/**
 * @param {Session} s
 * @param {Conversation} c
 */
function row(s, c) {
  const face = s.chats.face(c);
  const last = c.last_message;
  const typing = typingText(s, c);
  return h(
    'button.chat-row',
    { key: c.conv, class: { silent: c.muted }, 'aria-current': s.chats.openConv === c.conv, onclick: () => s.chats.open(c) },
    avatar(face),
    h(
      'span.grow',
      null,
      h(
        'span.line',
        null,
        h('strong.clip', null, face.name),
        c.muted && h('span.mark', { title: 'Muted' }, icon('mute')),
        h('span.grow'),
        last?.from === s.user && !last.system && ticks(c, last),
        last && h('time', null, shortTime(last.created_at)),
      ),
      h(
        'span.line',
        null,
        h('span.preview.clip.grow', { class: { accent: typing } }, typing || preview(s, c)),
        c.mentioned && h('span.badge.mention', { title: 'You were mentioned' }, '@'),
        badge(c.unread) || (c.pinned && h('span.mark', { title: 'Pinned' }, icon('pin'))),
      ),
    ),
  );
}

/**
 * @param {Session} s
 * @param {Conversation} c
 */
function preview(s, c) {
  const waiting = s.chats.thread(c.conv).pending().at(-1);
  if (waiting) return `Sending: ${waiting.text ?? 'attachment'}`;
  const last = c.last_message;
  if (!last) return 'No messages yet';
  if (last.system || c.peer) return summary(s, last);
  return `${last.from === s.user ? 'You' : s.people.name(last.from)}: ${summary(s, last)}`;
}
