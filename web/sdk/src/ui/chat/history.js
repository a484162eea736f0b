import { arrowKeys, iconButton } from '../controls.js';
import { h, memo, redraw, watch } from '../dom.js';
import { day } from '../format.js';
import { loadMore, statusNote } from '../list.js';
import { holdScroll } from '../scroll.js';
import { messageRow, parentRow, sendRow, tickOf } from './message.js';

/** @import {Conversation, Message} from '../../index.js' */
/** @import {Chat} from './chat.js' */
/** @import {Session} from '../../../../demo/model/session.js' */

const RUN_GAP_MS = 5 * 60_000;
const NO_REPLIES = { items: /** @type {Message[]} */ ([]), hasEarlier: false, hasLater: false, loaded: true };

/**
 * @param {Session} s
 * @param {Conversation} c
 * @param {Chat} chat
 */
export function historyView(s, c, chat) {
  const stretch = () => (chat.history ? watch(chat.history) : NO_REPLIES);
  const { items, hasLater } = stretch();
  const report = (/** @type {boolean} */ atEnd) => {
    if (atEnd !== chat.atEnd) redraw();
    chat.atEnd = atEnd;
  };
  const props = {
    onkeydown: arrowKeys('.message[tabindex]'),
    mounted: (/** @type {any} */ box) => (box.release = holdScroll(box, () => !stretch().hasLater && (chat.wanted ?? Infinity) === Infinity, report)),
    removed: (/** @type {any} */ box) => box.release(),
    updated: (/** @type {HTMLElement} */ box) => {
      scrollToWanted(box, chat, hasLater);
      const last = items.at(-1);
      const unread = last && (chat.thread || last.seq > c.read_seq);
      if (unread && chat.atEnd && !hasLater && !document.hidden) s.store.markRead(last.conv, last.seq);
    },
  };
  return [
    h('.history', props, memo('messages', [c], () => messages(s, c, chat))),
    h('.to-latest', null, (!chat.atEnd || hasLater) && iconButton('down', 'Go to the latest message', () => chat.show())),
  ];
}

/**
 * @param {HTMLElement} box
 * @param {Chat} chat
 * @param {boolean} hasLater
 */
function scrollToWanted(box, chat, hasLater) {
  const row = /** @type {HTMLElement | null} */ (chat.wanted ? box.querySelector(`[data-seq="${chat.wanted}"]`) : null);
  if (!row && (chat.wanted !== Infinity || hasLater)) return;
  // Lets the box take in its new rows first, or it would then move to make up for them.
  box.dispatchEvent(new Event('scroll'));
  box.scrollTop = row ? row.offsetTop - box.clientHeight / 3 : box.scrollHeight;
  row?.focus({ preventScroll: true });
  chat.wanted = undefined;
}

/**
 * @param {Session} s
 * @param {Conversation} c
 * @param {Chat} chat
 */
function messages(s, c, chat) {
  const { history, parent } = chat;
  const { items, hasEarlier, hasLater, ...status } = history ? watch(history) : NO_REPLIES;
  const sends = hasLater ? [] : chat.sends();
  const days = items.map(({ created_at }) => new Date(created_at).toDateString());
  return h(
    '.messages',
    { role: 'log', 'aria-label': 'Messages' },
    parent && parentRow(s, chat, parent),
    hasEarlier && loadMore('Earlier messages', items[0]?.seq, () => history?.loadEarlier()),
    status.loaded && items.length + sends.length === 0 && h('p.aside', null, parent ? 'No replies yet.' : 'No messages yet. Say hello!'),
    items.map((message, i) => {
      const place = { first: !sameRun(items[i - 1], message), last: !sameRun(message, items[i + 1]), latest: i === items.length - 1 };
      const inputs = [message, c.role, tickOf(c, message), ...Object.values(place)];
      return [
        days[i] !== days[i - 1] && h('p.aside.day', { key: message.seq }, day(message.created_at)),
        memo(message.seq, inputs, () => messageRow(s, c, chat, message, place)),
      ];
    }),
    hasLater && loadMore('Later messages', items.at(-1)?.seq, () => history?.loadLater()),
    !status.loaded && s.offline ? h('p.aside', null, 'Go online to load this chat.') : statusNote(status),
    sends.map((send) => sendRow(s, chat, send)),
  );
}

/**
 * Whether two messages are drawn as one run from the same sender.
 * @param {Message | undefined} a
 * @param {Message | undefined} b
 */
function sameRun(a, b) {
  if (!a || !b || a.system || b.system) return false;
  return a.from === b.from && Date.parse(b.created_at) - Date.parse(a.created_at) < RUN_GAP_MS;
}
