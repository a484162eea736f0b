import { avatar } from '../content.js';
import { Search, arrowKeys, badge, button, emptyState, iconButton, segments } from '../controls.js';
import { h, memo, redraw, watch } from '../dom.js';
import { shortTime } from '../format.js';
import { icon } from '../icons.js';
import { loadMore, rows, statusNote } from '../list.js';
import { refusal } from '../refusal.js';
import { Chat } from './chat.js';
import { showDirectory } from './directory.js';
import { tickOf, ticks } from './message.js';
import { showNewChat, showNewGroup } from './start.js';
import { face, isolated, signedSummary, summary, typingText } from './wording.js';

/** @import {Conversation, Message} from '../../index.js' */
/** @import {ChatSession} from './session.js' */

const PAGE = 50;

/** @param {ChatSession} s */
export function chatList(s) {
  const state = s.keep('chat list', () => ({ search: new Search(), filter: 'chats' }));
  const { query } = state.search;
  const unreadThreads = watch(s.store.list('thread.list')).items.filter(({ unread }) => unread > 0).length;
  const { words } = s;
  const { archived, requests } = watch(s.store.conversations);
  const counted = (/** @type {string} */ label, /** @type {number} */ n) => (n > 0 ? words.counted(label, n) : label);
  if (state.filter === 'requests' && requests.length === 0) state.filter = 'chats';
  const filters = {
    chats: words.all,
    ...(requests.length > 0 && { requests: counted(words.requests, requests.length) }),
    threads: counted(words.threads, unreadThreads),
    archived: counted(words.archived, archived.filter(({ unread }) => unread > 0).length),
  };
  return h(
    'section.chat-list',
    { 'aria-label': words.chats },
    h(
      'header',
      null,
      h('h2.grow', null, words.chats),
      iconButton('compass', words.directory, () => showDirectory(s)),
      iconButton('hash', words.newChannel, () => showNewGroup(s, 'channel')),
      iconButton('people', words.newGroup, () => showNewGroup(s, 'group')),
      iconButton('edit', words.newChat, () => showNewChat(s)),
    ),
    state.search.box(words.searchChats),
    !query && segments(filters, state.filter, (filter) => (state.filter = filter)),
    h('.chat-rows', { onkeydown: arrowKeys('.chat-row') }, stranded(s), query ? results(s, query) : filtered(s, state.filter)),
  );
}

/**
 * @param {ChatSession} s
 * @param {string} name
 */
function filtered(s, name) {
  const { words } = s;
  const { items, archived, requests, ...status } = watch(s.store.conversations);
  if (name === 'threads') {
    const empty = emptyState('thread', words.noThreads, words.noThreadsHint);
    return rows(s.store.list('thread.list'), ({ last_message, unread }) => last_message && foundRow(s, last_message, unread), empty, words);
  }
  const shown = { archived, requests }[name] ?? items;
  if (shown.length > 0 || !status.loaded) return [pagedRows(s, name, shown), statusNote(status, words)];
  if (name === 'archived') return emptyState('chat', words.noArchived, words.noArchivedHint);
  return emptyState('chat', words.noChats, words.noChatsHint, button(words.startChat, () => showNewChat(s), 'primary'));
}

/**
 * @param {ChatSession} s
 * @param {string} q
 */
function results(s, q) {
  const { items, archived } = watch(s.store.conversations);
  const named = [...items, ...archived].filter((c) => face(s, c).name.toLowerCase().includes(q.toLowerCase()));
  const found = rows(s.store.list('search', { q }), (message) => foundRow(s, /** @type {Message} */ (message)), s.words.nothingFound, s.words);
  return [pagedRows(s, 'found', named), h('h3', null, s.words.messages), found];
}

/**
 * The store holds every conversation, but the page gets only as many as the user has scrolled to.
 * @param {ChatSession} s
 * @param {string} name The list's.
 * @param {Conversation[]} conversations
 */
function pagedRows(s, name, conversations) {
  const paging = s.keep('chat rows', () => ({ name, count: PAGE }));
  if (paging.name !== name) Object.assign(paging, { name, count: PAGE });
  const showMore = () => {
    paging.count += PAGE;
    redraw();
  };
  return [conversations.slice(0, paging.count).map((c) => row(s, c)), conversations.length > paging.count && loadMore(s.words.showMore, paging.count, showMore)];
}

/**
 * What was written to a chat that is not in the list, such as a group that the user was removed from.
 * @param {ChatSession} s
 */
function stranded(s) {
  return watch(s.store.sends).map((send) => {
    if (send.op !== 'message.send' || s.conversation(send.data.conv) || !watch(s.store.conversations).loaded) return undefined;
    const text = h('p.text', null, send.data.text ?? s.words.file);
    return h('.card.stranded', { key: send.id }, text, refusal(s.store, send, undefined, s.words) ?? h('p.muted', null, s.words.waitingToSend));
  });
}

/**
 * @param {ChatSession} s
 * @param {Conversation} c
 */
function row(s, c) {
  const open = s.place.conv === c.conv;
  return memo(c.conv, [c, open], () => {
    const last = c.last_message;
    const [text, tone] = preview(s, c, open);
    return h(
      'button.chat-row',
      { class: { silent: c.muted }, 'aria-current': open, onclick: () => Chat.of(s, c.conv).open() },
      avatar(face(s, c)),
      h(
        'span.grow',
        null,
        h(
          'span.line',
          null,
          h('strong.clip', null, face(s, c).name),
          c.muted && h('span.mark', { title: s.words.muted }, icon('mute')),
          h('span.grow'),
          last?.from === s.user && !last.system && ticks(s, tickOf(c, last)),
          last && h('time', null, shortTime(last.created_at, s.words)),
        ),
        h(
          'span.line',
          null,
          h('span.preview.clip.grow', { class: { [tone]: tone } }, text),
          c.mentioned && h('span.badge.mention', { title: s.words.mentioned }, '@'),
          badge(c.unread) || (c.pinned && h('span.mark', { title: s.words.pinned }, icon('pin'))),
        ),
      ),
    );
  });
}

/**
 * @param {ChatSession} s
 * @param {Conversation} c
 * @param {boolean} open
 * @returns {[text: string, tone: string]}
 */
function preview(s, c, open) {
  const { words } = s;
  const sends = watch(s.store.sends).flatMap((send) => (send.op === 'message.send' && send.data.conv === c.conv ? [send] : []));
  const send = sends.find(({ error }) => error) ?? sends.at(-1);
  if (send) return [words.labelled(send.error ? words.notSent : words.sending, isolated(send.data.text ?? words.file)), send.error ? 'failed' : ''];
  if (typingText(s, c)) return [typingText(s, c), 'accent'];
  const draft = !open && Chat.of(s, c.conv).draft.text;
  if (draft) return [words.labelled(words.draft, isolated(draft)), 'accent'];
  const last = c.last_message;
  if (!last) return [words.noMessages, ''];
  return [c.peer ? summary(s, last) : signedSummary(s, last), ''];
}

/**
 * A message away from its chat, which opens there.
 * @param {ChatSession} s
 * @param {Message} message
 * @param {number} [unread]
 */
export function foundRow(s, message, unread = 0) {
  const { conv, seq, parent } = message;
  const c = s.conversation(parent?.conv ?? conv);
  const name = c ? face(s, c).name : s.words.chat;
  const where = parent ? s.words.inThread(isolated(name)) : name;
  return h(
    'button.chat-row',
    { key: message.id, onclick: () => Chat.of(s, parent?.conv ?? conv, parent?.seq).show(seq, conv) },
    h(
      'span.grow',
      null,
      h('span.line', null, h('strong.clip.grow', null, where), h('time', null, shortTime(message.created_at, s.words))),
      h('span.line', null, h('span.preview.clip.grow', null, signedSummary(s, message)), badge(unread)),
    ),
  );
}
