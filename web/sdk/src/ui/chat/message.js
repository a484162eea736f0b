import { showReport } from '../report.js';
import { attachments, avatar, hue, richText } from '../content.js';
import { iconButton } from '../controls.js';
import { confirmFirst } from '../dialog.js';
import { h } from '../dom.js';
import { clock } from '../format.js';
import { icon } from '../icons.js';
import { refusal } from '../refusal.js';
import { isAdmin, summary } from './wording.js';

/** @import {Conversation, Draft, Message, Send} from '../../index.js' */
/** @import {Chat} from './chat.js' */
/** @import {Session} from '../../../../demo/model/session.js' */

const QUICK_REACTIONS = ['👍', '❤️', '😂', '🎉'];

/**
 * @param {Session} s
 * @param {Conversation} c
 * @param {Chat} chat
 * @param {Message} message
 * @param {{first: boolean, last: boolean, latest: boolean}} place
 */
export function messageRow(s, c, chat, message, { first, last, latest }) {
  const { seq, from, thread, recalled, streaming } = message;
  if (message.system || !from) return h('p.aside', { 'data-seq': seq }, summary(s, message));
  const mine = from === s.user;
  const named = !mine && !c.peer;
  const marks = [message.pinned && h('span.ticks', { title: 'Pinned' }, icon('pin')), message.edited_at && !recalled && 'edited '];
  const meta = h('span.meta', null, marks, clock(message.created_at), mine && ticks(tickOf(c, message)));
  const chips = Object.entries(message.reactions ?? {}).map(([emoji, { count, me }]) =>
    h('button.reaction', { key: emoji, 'aria-pressed': Boolean(me), onclick: () => react(s, message, emoji) }, `${emoji} ${count}`),
  );
  const replies = thread && h('button.reaction', { onclick: () => openThread(s, message) }, `${thread.replies} ${thread.replies === 1 ? 'reply' : 'replies'}`);
  const wordless = recalled || !(message.text || message.attachments || streaming);
  return h(
    '.message',
    { 'data-seq': seq, tabindex: latest ? 0 : -1, class: { mine, first, last, streaming, mentioned: message.mentions?.includes(s.user) } },
    named && h('.sender-face', null, last && avatar(s.person(from), 'small')),
    h(
      '.bubble',
      null,
      named && first && h('strong.sender.clip', { style: { '--hue': hue(from) } }, s.name(from)),
      wordless ? h('em.text', null, summary(s, message)) : content(s, chat, message, () => chat.message(seq)?.attachments),
      chips.length > 0 || replies ? h('.reactions', null, chips, replies, meta) : meta,
      !recalled && toolbar(s, c, chat, message),
    ),
  );
}

/**
 * The message that a thread hangs from.
 * @param {Session} s
 * @param {Chat} chat
 * @param {Message} parent
 */
export function parentRow(s, chat, parent) {
  const text = h('p.text', null, parent.text ? richText(parent.text) : summary(s, parent));
  return h('.card.parent', null, h('strong', null, s.name(parent.from)), text, attachments(s, parent.attachments, () => chat.parent?.attachments));
}

/**
 * @param {Session} s
 * @param {Chat} chat
 * @param {Send & {op: 'message.send'}} send
 */
export function sendRow(s, chat, send) {
  const meta = !send.error && h('span.meta', null, ticks('Sending'));
  return [h('.message.mine.pending', { key: send.id }, h('.bubble', null, content(s, chat, send.data), meta)), refusal(s.store, send, chat)];
}

/**
 * @param {Conversation} c
 * @param {Message} message
 */
export function tickOf(c, { seq, parent }) {
  if (parent) return 'Sent';
  return seq <= c.peer_read_seq ? 'Read' : seq <= c.peer_delivered_seq ? 'Delivered' : 'Sent';
}

/** @param {'Sending' | 'Sent' | 'Delivered' | 'Read'} label */
export function ticks(label) {
  const glyph = /** @type {const} */ ({ Sending: 'clock', Sent: 'check', Delivered: 'checks', Read: 'checks' })[label];
  return h('span.ticks', { role: 'img', 'aria-label': label, title: label, class: { read: label === 'Read' } }, icon(glyph));
}

/**
 * @param {Session} s
 * @param {Chat} chat
 * @param {Draft | Message} message
 * @param {() => Message['attachments']} [currentFiles]
 */
function content(s, chat, { text, attachments: files, reply_to }, currentFiles) {
  return [reply_to ? quote(s, chat, reply_to) : undefined, attachments(s, files, currentFiles), h('span.text', null, richText(text))];
}

/**
 * @param {Session} s
 * @param {Chat} chat
 * @param {number} seq
 */
function quote(s, chat, seq) {
  const original = chat.message(seq);
  if (!original) return h('.quote', null, 'An earlier message');
  const props = { onclick: () => chat.show(seq), tabindex: -1 };
  return h('button.quote', props, h('strong.clip', null, s.name(original.from)), h('span.clip', null, summary(s, original)));
}

/**
 * @param {Session} s
 * @param {Message} message
 * @param {string} emoji
 */
function react(s, { conv, seq, reactions }, emoji) {
  return s.act(reactions?.[emoji]?.me ? 'reaction.remove' : 'reaction.add', { conv, seq, emoji });
}

/**
 * @param {Session} s
 * @param {Message} message
 */
function openThread(s, { conv, seq }) {
  s.go({ tab: 'chats', conv, thread: seq });
}

/**
 * @param {Session} s
 * @param {Conversation} c
 * @param {Chat} chat
 * @param {Message} message
 */
function toolbar(s, c, chat, message) {
  const { conv, seq, pinned } = message;
  const mine = message.from === s.user;
  const recall = () => confirmFirst(s, 'Recall message', 'It will be erased for everyone.', () => s.act('message.recall', { conv, seq }));
  return h(
    '.toolbar',
    null,
    QUICK_REACTIONS.map((emoji) => h('button.icon-button', { 'aria-label': `React with ${emoji}`, onclick: () => react(s, message, emoji) }, emoji)),
    iconButton('reply', 'Reply', () => chat.replyTo(seq)),
    !chat.thread && iconButton('thread', 'Reply in a thread', () => openThread(s, message)),
    !chat.thread && (c.peer || isAdmin(c)) && iconButton('pin', pinned ? 'Unpin' : 'Pin', () => s.act(pinned ? 'pin.remove' : 'pin.add', { conv, seq })),
    mine ? message.text && iconButton('edit', 'Edit', () => chat.startEdit(message)) : iconButton('flag', 'Report', () => showReport(s, { conv, seq })),
    (mine || isAdmin(c)) && iconButton('trash', 'Recall', recall),
  );
}
