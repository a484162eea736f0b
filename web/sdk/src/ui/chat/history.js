import { arrowKeys, iconButton } from '../controls.js';
import { focused, h, memo, redraw } from '../dom.js';
import { day } from '../format.js';
import { loadMore, statusNote } from '../list.js';
import { Scroller } from '../scroll.js';
import { indexesOf, rangeAround } from './drawn.js';
import { messageRow, parentRow, sendRow, tickOf } from './message.js';
import { readCount } from './receipts.js';

/** @import {Conversation, Message} from '../../index.js' */
/** @import {Chat} from './chat.js' */
/** @import {ChatSession} from './session.js' */

const RUN_GAP_MS = 5 * 60_000;

/** @type {WeakMap<Message, string>} */
const dates = new WeakMap();

/**
 * @param {ChatSession} s
 * @param {Conversation} c
 * @param {Chat} chat
 */
export function historyView(s, c, chat) {
  const { items, hasLater } = chat.stretch;
  const nextRange = () => rangeAround(chat.drawn, chat.stretch.items, chat.position, chat.wanted);
  const drawn = (chat.drawn = nextRange());
  const onMove = (/** @type {boolean} */ atEndChanged) => (atEndChanged || nextRange() !== chat.drawn) && redraw();
  const hasEnd = () => !chat.stretch.hasLater && chat.drawn.to === Infinity;
  const focusedBox = focused()?.closest('[data-seq]')?.closest('.history');
  const props = {
    onkeydown: arrowKeys('.message[tabindex]'),
    mounted: (/** @type {any} */ box) => (box.scroller = new Scroller(box, chat.position, hasEnd, onMove)),
    removed: (/** @type {any} */ box) => box.scroller.stop(),
    updated: (/** @type {any} */ box) => {
      // Until the box has taken in its new rows, it cannot say whether the last of them is in view.
      if (box.items !== items || box.drawn !== drawn) box.scroller.settle();
      Object.assign(box, { items, drawn });
      // A row that has left the page hands on the focus, so that the keys go on working.
      if (box === focusedBox && !focused()) box.querySelector('.message[tabindex="0"]')?.focus({ preventScroll: true });
      scrollToWanted(box, chat, hasLater);
      const last = items.at(-1);
      const unread = last && (c.role || c.peer) && (chat.thread || last.seq > c.read_seq);
      if (unread && chat.position.atEnd && !chat.wanted && !document.hidden) s.store.markRead(last.conv, last.seq);
    },
  };
  // The rest of `c` changes with each draft and read mark, and the messages do not show it.
  const inputs = [drawn, c.role, c.kind, c.peer_read_seq, c.peer_delivered_seq];
  return [
    h('.history', props, memo('messages', inputs, () => messages(s, c, chat))),
    h('.to-latest', null, (!chat.position.atEnd || hasLater) && iconButton('down', s.words.toLatest, () => chat.show())),
  ];
}

/**
 * @param {HTMLElement & {scroller: Scroller}} box
 * @param {Chat} chat
 * @param {boolean} hasLater
 */
function scrollToWanted(box, chat, hasLater) {
  if (!chat.wanted || box.clientHeight === 0) return;
  const row = chat.wanted === Infinity ? undefined : /** @type {HTMLElement | null} */ (box.querySelector(`[data-seq="${chat.wanted}"]`));
  if (row === null || (!row && hasLater)) return;
  chat.wanted = undefined;
  box.scroller.show(row);
  // The message box is mounted later in the same drawing, and would take the focus.
  if (row) queueMicrotask(() => row.focus({ preventScroll: true }));
}

/**
 * @param {ChatSession} s
 * @param {Conversation} c
 * @param {Chat} chat
 */
function messages(s, c, chat) {
  const { words } = s;
  const { history } = chat;
  const parent = chat.thread ? chat.parent.value : undefined;
  const { items, hasEarlier, hasLater, ...status } = chat.stretch;
  const [start, end] = indexesOf(chat.drawn, items);
  const shown = items.slice(start, end);
  const [showsFirst, showsLast] = [start === 0, end === items.length];
  const sends = hasLater || !showsLast ? [] : chat.sends();
  const isEmpty = status.loaded && !status.error && !hasEarlier && items.length + sends.length === 0;
  // Tab stops at one message, and the arrows lead on from there. An announcement has nothing to act on.
  // Away from the end it is one in view: the last row drawn would lead to more rows, and so on without a way out.
  const inView = !showsLast && shown.find(({ system, seq }) => !system && seq >= (chat.position.inView?.[0] ?? 0));
  const entry = inView || shown.findLast(({ system }) => !system);
  const { knownSeq } = chat;
  chat.knownSeq = items.at(-1)?.seq ?? 0;
  return h(
    '.messages',
    { role: 'log', 'aria-label': words.messages, tabindex: entry ? undefined : 0 },
    showsFirst && parent && parentRow(s, chat, parent),
    showsFirst && hasEarlier && loadMore(words.earlierMessages, items[0]?.seq, () => history?.loadEarlier()),
    isEmpty && h('p.aside', null, chat.thread ? words.noReplies : words.sayHello),
    shown.map((message, offset) => {
      const i = start + offset;
      const mounted = message.seq <= knownSeq ? silence : undefined;
      const place = { first: !sameRun(items[i - 1], message), last: !sameRun(message, items[i + 1]), entry: message === entry };
      const inputs = [message, c.role, tickOf(c, message), place.first, place.last, place.entry];
      return [
        (i === 0 || dateOf(message) !== dateOf(items[i - 1])) && h('p.aside.day', { key: message.seq, mounted }, day(message.created_at, words)),
        memo(message.seq, inputs, () => messageRow(s, c, chat, message, { ...place, mounted })),
      ];
    }),
    showsLast && hasLater && loadMore(words.laterMessages, items.at(-1)?.seq, () => history?.loadLater()),
    !hasLater && entry && entry === items.at(-1) && memo('receipts', [entry, c.kind], () => readCount(s, c, entry)),
    s.offline && (!status.loaded || status.error) ? !status.loaded && h('p.aside', null, words.goOnline) : statusNote(status, words),
    sends.map((send) => sendRow(s, chat, send)),
  );
}

/**
 * Keeps a screen reader from reading out a row that is new only to the page, as it does all else that enters a log.
 * @param {HTMLElement} row
 */
function silence(row) {
  row.setAttribute('aria-live', 'off');
}

/** @param {Message} message */
function dateOf(message) {
  if (!dates.has(message)) dates.set(message, new Date(message.created_at).toDateString());
  return dates.get(message);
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
