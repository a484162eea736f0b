import { attachments, avatar, hue, linkPreview, richText } from '../content.js';
import { iconButton } from '../controls.js';
import { confirmFirst } from '../dialog.js';
import { h } from '../dom.js';
import { clock } from '../format.js';
import { icon } from '../icons.js';
import { refusal } from '../refusal.js';
import { showReport } from '../report.js';
import { pollView } from './poll.js';
import { hasReceipts, showReaders } from './receipts.js';
import { author, isAdmin, summary } from './wording.js';

/** @import {Conversation, Draft, Message, Send} from '../../index.js' */
/** @import {Child} from '../dom.js' */
/** @import {Chat} from './chat.js' */
/** @import {ChatSession} from './session.js' */

const QUICK_REACTIONS = ['👍', '❤️', '😂', '🎉'];
const TICKS = /** @type {const} */ ({ sending: 'clock', sent: 'check', delivered: 'checks', read: 'checks' });

/**
 * @param {ChatSession} s
 * @param {Conversation} c
 * @param {Chat} chat
 * @param {Message} message
 * @param {{first: boolean, last: boolean, entry: boolean, mounted?: (row: HTMLElement) => void}} place In its run, whether Tab stops at it, and the row's hook.
 */
export function messageRow(s, c, chat, message, { first, last, entry, mounted }) {
  const { words } = s;
  const { seq, from, thread, recalled, streaming, poll, previews = [] } = message;
  const replies = thread && h('button.reaction', { onclick: () => openThread(s, message) }, words.replyCount(thread.replies));
  if (message.system) return h('p.aside', { 'data-seq': seq, dir: 'auto', mounted }, summary(s, message), replies);
  const mine = from === s.user;
  const named = !mine && !c.peer;
  const notes = [message.edited_at && !recalled && words.edited, message.interrupted && words.interrupted, clock(message.created_at, words)];
  const pin = message.pinned && h('span.ticks', { title: words.pinned }, icon('pin'));
  const meta = h('span.meta', null, pin, h('bdi', null, notes.filter(Boolean).join(' ')), mine && ticks(s, tickOf(c, message)));
  const chips = Object.entries(message.reactions ?? {}).map(([emoji, { count, me }]) =>
    h('button.reaction', { key: emoji, 'aria-pressed': Boolean(me), onclick: () => react(s, message, emoji) }, `${emoji} ${count}`),
  );
  const hasFooter = chips.length > 0 || replies || poll || previews.length > 0;
  const wordless = recalled || !(message.text || message.attachments || streaming || poll);
  const mentioned = !mine && (message.mention_all || message.mentions?.includes(s.user));
  return h(
    '.message',
    { 'data-seq': seq, tabindex: entry ? 0 : -1, mounted, class: { mine, first, last, streaming, mentioned } },
    named && h('.sender-face', null, last && avatar(from ? s.person(from) : { id: '', name: '?' }, 'small')),
    h(
      '.bubble',
      null,
      named && first && h('strong.sender.clip', { style: { '--hue': hue(from ?? '') } }, author(s, message)),
      wordless ? body(h('em.text', null, summary(s, message)), !hasFooter && meta) : content(s, chat, message, !hasFooter && meta, () => chat.message(seq)?.attachments),
      poll && pollView(s, c, message, poll),
      previews.map((preview) => linkPreview(s, preview)),
      hasFooter && h('.reactions', null, chips, replies, meta),
      !recalled && toolbar(s, c, chat, message),
    ),
  );
}

/**
 * The message that a thread hangs from.
 * @param {ChatSession} s
 * @param {Chat} chat
 * @param {Message} parent
 */
export function parentRow(s, chat, parent) {
  const text = h('p.text', null, parent.text ? richText(parent.text) : summary(s, parent));
  return h('.card.parent', null, h('strong.clip', null, author(s, parent)), text, attachments(s, parent.attachments, () => chat.parent.value?.attachments));
}

/**
 * @param {ChatSession} s
 * @param {Chat} chat
 * @param {Send & {op: 'message.send'}} send
 */
export function sendRow(s, chat, send) {
  const { poll } = send.data;
  const meta = !send.error && h('span.meta', null, ticks(s, 'sending'));
  const options = poll?.options.map((text) => h('.poll-option', null, h('span.choice-mark'), h('span.grow.option-text', null, h('bdi', null, text))));
  return [
    h('.message.mine.pending', { key: send.id }, h('.bubble', null, content(s, chat, send.data, meta), poll && h('.poll', null, options))),
    // The message box cannot hold a poll's options.
    refusal(s.store, send, poll ? undefined : chat, s.words),
  ];
}

/**
 * @param {Conversation} c
 * @param {Message} message
 */
export function tickOf(c, { seq, parent }) {
  if (parent) return 'sent';
  return seq <= c.peer_read_seq ? 'read' : seq <= c.peer_delivered_seq ? 'delivered' : 'sent';
}

/**
 * @param {ChatSession} s
 * @param {keyof typeof TICKS} state
 */
export function ticks(s, state) {
  const label = s.words[state];
  return h('span.ticks', { role: 'img', 'aria-label': label, title: label, class: { read: state === 'read' } }, icon(TICKS[state]));
}

/**
 * @param {ChatSession} s
 * @param {Chat} chat
 * @param {Draft | Message} message
 * @param {Child} meta
 * @param {() => Message['attachments']} [currentFiles]
 */
function content(s, chat, { text, attachments: files, reply_to }, meta, currentFiles) {
  return [reply_to ? quote(s, chat, reply_to) : undefined, attachments(s, files, currentFiles), body(h('span.text', null, richText(text)), meta)];
}

/**
 * A text and the time at its end, which run the way that the text does.
 * @param {Child} text
 * @param {Child} meta
 */
function body(text, meta) {
  return h('.body', { dir: 'auto' }, text, meta);
}

/**
 * @param {ChatSession} s
 * @param {Chat} chat
 * @param {number} seq
 */
function quote(s, chat, seq) {
  const original = chat.message(seq);
  if (!original) return h('.quote', null, s.words.earlierMessage);
  const props = { onclick: () => chat.show(seq), tabindex: -1 };
  return h('button.quote', props, h('strong.clip', null, author(s, original)), h('span.clip', null, summary(s, original)));
}

/**
 * @param {ChatSession} s
 * @param {Message} message
 * @param {string} emoji
 */
function react(s, { conv, seq, reactions }, emoji) {
  return s.act(reactions?.[emoji]?.me ? 'reaction.remove' : 'reaction.add', { conv, seq, emoji });
}

/**
 * @param {ChatSession} s
 * @param {Message} message
 */
function openThread(s, { conv, seq }) {
  s.go({ conv, thread: seq });
}

/**
 * @param {ChatSession} s
 * @param {Conversation} c
 * @param {Chat} chat
 * @param {Message} message
 */
function toolbar(s, c, chat, message) {
  const { words } = s;
  const { conv, seq, pinned } = message;
  const mine = message.from === s.user;
  const recall = () => confirmFirst(s, words.recallMessage, words.recallWarning, () => s.act('message.recall', { conv, seq }));
  return h(
    '.toolbar',
    null,
    QUICK_REACTIONS.map((emoji) => h('button.icon-button', { 'aria-label': words.reactWith(emoji), onclick: () => react(s, message, emoji) }, emoji)),
    iconButton('reply', words.reply, () => chat.replyTo(seq)),
    !chat.thread && iconButton('thread', words.replyInThread, () => openThread(s, message)),
    !chat.thread && (c.peer || isAdmin(c)) && iconButton('pin', pinned ? words.unpin : words.pin, () => s.act(pinned ? 'pin.remove' : 'pin.add', { conv, seq })),
    hasReceipts(s, c, message) && iconButton('checks', words.readers, () => showReaders(s, message)),
    mine ? message.text && iconButton('edit', words.edit, () => chat.startEdit(message)) : iconButton('flag', words.report, () => showReport(s, { conv, seq })),
    (mine || isAdmin(c)) && iconButton('trash', words.recall, recall),
  );
}
