import { Chat } from './chat.js';
import { avatar } from '../content.js';
import { Search, arrowKeys, badge, button, emptyState, iconButton, segments } from '../controls.js';
import { h, memo, watch } from '../dom.js';
import { shortTime } from '../format.js';
import { icon } from '../icons.js';
import { rows, statusNote } from '../list.js';
import { refusal } from '../refusal.js';
import { tickOf, ticks } from './message.js';
import { showNewChat, showNewGroup } from './start.js';
import { face, summary, typingText } from './wording.js';

/** @import {Conversation, Message} from '../../index.js' */
/** @import {Session} from '../../../../demo/model/session.js' */

/** @param {Session} s */
export function chatList(s) {
  const state = s.keep('chat list', () => ({ search: new Search(), shelf: 'chats' }));
  const { query } = state.search;
  const unreadThreads = watch(s.store.list('thread.list')).items.filter(({ unread }) => unread > 0).length;
  const shelves = { chats: 'All', threads: unreadThreads ? `Threads (${unreadThreads})` : 'Threads', archived: 'Archived' };
  return h(
    'section.chat-list',
    { 'aria-label': 'Chats' },
    h(
      'header',
      null,
      h('h2.grow', null, 'Chats'),
      iconButton('hash', 'New channel', () => showNewGroup(s, 'channel')),
      iconButton('people', 'New group', () => showNewGroup(s, 'group')),
      iconButton('edit', 'New chat', () => showNewChat(s)),
    ),
    state.search.box('Search chats'),
    !query && segments(shelves, state.shelf, (shelf) => (state.shelf = shelf)),
    h('.chat-rows', { onkeydown: arrowKeys('.chat-row') }, stranded(s), query ? results(s, query) : shelf(s, state.shelf)),
  );
}

/**
 * @param {Session} s
 * @param {string} name
 */
function shelf(s, name) {
  const { items, archived, ...status } = watch(s.store.conversations);
  if (name === 'threads') {
    const empty = emptyState('thread', 'No threads', 'Those that you start, answer or are mentioned in are listed here.');
    return rows(s.store.list('thread.list'), ({ last_message, unread }) => last_message && foundRow(s, last_message, unread), empty);
  }
  const shown = name === 'archived' ? archived : items;
  if (shown.length > 0 || !status.loaded) return [shown.map((c) => row(s, c)), statusNote(status)];
  if (name === 'archived') return emptyState('chat', 'Nothing is archived', 'A chat’s details have the switch.');
  return emptyState('chat', 'No chats yet', 'Write to a sample account, or to anyone who has signed in.', button('Start a chat', () => showNewChat(s), 'primary'));
}

/**
 * @param {Session} s
 * @param {string} q
 */
function results(s, q) {
  const { items, archived } = watch(s.store.conversations);
  const named = [...items, ...archived].filter((c) => face(s, c).name.toLowerCase().includes(q.toLowerCase()));
  const found = rows(s.store.list('search', { q }), (message) => foundRow(s, /** @type {Message} */ (message)), 'No message has those words.');
  return [named.map((c) => row(s, c)), h('h3', null, 'Messages'), found];
}

/**
 * What was written to a chat that is not in the list, such as a group that the user was removed from.
 * @param {Session} s
 */
function stranded(s) {
  return watch(s.store.sends).map((send) => {
    if (send.op !== 'message.send' || s.conversation(send.data.conv) || !watch(s.store.conversations).loaded) return undefined;
    const text = h('p.text', null, send.data.text ?? 'An attachment');
    return h('.card.stranded', { key: send.id }, text, refusal(s.store, send) ?? h('p.muted', null, 'Waiting to be sent'));
  });
}

/**
 * @param {Session} s
 * @param {Conversation} c
 */
function row(s, c) {
  const open = s.place.conv === c.conv;
  return memo(c.conv, [c, open], () => {
    const last = c.last_message;
    const [text, tone] = preview(s, c, open);
    return h(
      'button.chat-row',
      { class: { silent: c.muted }, 'aria-current': open, onclick: () => Chat.of(s, c.conv).show() },
      avatar(face(s, c)),
      h(
        'span.grow',
        null,
        h(
          'span.line',
          null,
          h('strong.clip', null, face(s, c).name),
          c.muted && h('span.mark', { title: 'Muted' }, icon('mute')),
          h('span.grow'),
          last?.from === s.user && !last.system && ticks(tickOf(c, last)),
          last && h('time', null, shortTime(last.created_at)),
        ),
        h(
          'span.line',
          null,
          h('span.preview.clip.grow', { class: { [tone]: tone } }, text),
          c.mentioned && h('span.badge.mention', { title: 'You were mentioned' }, '@'),
          badge(c.unread) || (c.pinned && h('span.mark', { title: 'Pinned' }, icon('pin'))),
        ),
      ),
    );
  });
}

/**
 * @param {Session} s
 * @param {Conversation} c
 * @param {boolean} open
 * @returns {[text: string, tone: string]}
 */
function preview(s, c, open) {
  const sends = watch(s.store.sends).flatMap((send) => (send.op === 'message.send' && send.data.conv === c.conv ? [send] : []));
  const send = sends.find(({ error }) => error) ?? sends.at(-1);
  if (send) return [`${send.error ? 'Not sent' : 'Sending'}: ${send.data.text ?? 'attachment'}`, send.error ? 'failed' : ''];
  if (typingText(s, c)) return [typingText(s, c), 'accent'];
  const draft = !open && Chat.of(s, c.conv).draft.text;
  if (draft) return [`Draft: ${draft}`, 'accent'];
  const last = c.last_message;
  if (!last) return ['No messages yet', ''];
  return [last.system || c.peer ? summary(s, last) : `${last.from === s.user ? 'You' : s.name(last.from)}: ${summary(s, last)}`, ''];
}

/**
 * A message away from its chat, which opens there.
 * @param {Session} s
 * @param {Message} message
 * @param {number} [unread]
 */
export function foundRow(s, message, unread = 0) {
  const { conv, seq, parent, from } = message;
  const c = s.conversation(parent?.conv ?? conv);
  const where = `${c ? face(s, c).name : 'A chat'}${parent ? ' · thread' : ''}`;
  return h(
    'button.chat-row',
    { key: message.id, onclick: () => Chat.of(s, parent?.conv ?? conv, parent?.seq).show(seq, conv) },
    h(
      'span.grow',
      null,
      h('span.line', null, h('strong.clip.grow', null, where), h('time', null, shortTime(message.created_at))),
      h('span.line', null, h('span.preview.clip.grow', null, `${s.name(from)}: ${summary(s, message)}`), badge(unread)),
    ),
  );
}
