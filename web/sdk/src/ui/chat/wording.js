import { watch } from '../dom.js';
import { dayAndTime } from '../format.js';

/** @import {Conversation, Message} from '../../index.js' */
/** @import {Session} from '../session.js' */

const RIGHT_TO_LEFT = /[\p{scx=Arabic}\p{scx=Hebrew}\p{scx=Syriac}\p{scx=Thaana}\p{scx=Nko}\p{Bidi_Control}]/u;

/**
 * A user's words for use within a sentence, whose order they would otherwise change if they run from right to left.
 * @param {string} text
 */
export function isolated(text) {
  return RIGHT_TO_LEFT.test(text) ? `\u2068${text}\u2069` : text;
}

/**
 * The name and picture of a conversation.
 * @param {Session} s
 * @param {Pick<Conversation, 'conv' | 'kind' | 'peer' | 'name' | 'avatar'>} c
 * @returns {import('../content.js').Face}
 */
export function face(s, { conv, kind, peer, name, avatar }) {
  if (!peer) return { id: conv, name: name || s.words.unnamed, avatar, server: s.server, glyph: kind === 'channel' ? 'hash' : 'people' };
  return peer === s.user ? { ...s.person(peer), name: s.words.notesToSelf } : s.withPresence(peer);
}

/**
 * Who wrote a message. The backend's have `system`, so one with neither that nor an author was an erased user's.
 * @param {Session} s
 * @param {Message} message
 */
export function author(s, { from, system }) {
  return from || system ? s.name(from) : s.words.erasedUser;
}

/**
 * A message in one line.
 * @param {Session} s
 * @param {Message} message
 */
export function summary(s, message) {
  const { words } = s;
  if (message.system?.call) return callText(s, { ...message.system.call, from: message.from });
  if (message.system && message.system.type !== 'app') return announcement(s, message, message.system);
  if (message.recalled) return words.recalled;
  if (message.poll) return words.labelled(words.poll, isolated(message.text ?? ''));
  const file = message.attachments?.[0];
  if (message.text || message.streaming) return message.text ?? '…';
  return file ? (file.mime?.startsWith('image/') ? words.picture : file.name || words.file) : words.customMessage;
}

/**
 * A message in one line, after its author's name.
 * @param {Session} s
 * @param {Message} message
 */
export function signedSummary(s, message) {
  if (message.system) return summary(s, message);
  return s.words.labelled(message.from === s.user ? s.words.you : isolated(author(s, message)), isolated(summary(s, message)));
}

/**
 * How a call ended.
 * @param {Session} s
 * @param {{from?: string, video: boolean, reason?: string, duration_ms?: number}} call
 */
export function callText(s, { from, video, reason, duration_ms }) {
  const seconds = Math.round((duration_ms ?? 0) / 1000);
  const duration = duration_ms ? `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}` : undefined;
  return s.words.callSummary({ video, outgoing: from === s.user, reason, duration });
}

/**
 * @param {Session} s
 * @param {Message} message
 * @param {NonNullable<Message['system']>} system
 */
function announcement(s, { from, conv }, { type, users = [] }) {
  const { words } = s;
  const named = (/** @type {string} */ id, self = words.you) => (id === s.user ? self : isolated(s.name(id)));
  const who = from && named(from);
  const names = users.map((id) => named(id, words.youAsObject));
  if (type === 'created' || type === 'renamed') return words[type](who, conv.startsWith('channel:'));
  // Only an erased user leaves with no author.
  if (type === 'left') return words.left(who ?? words.erasedUser);
  if (type === 'added' && who && users.length === 1 && users[0] === from) return words.joined(who);
  return type === 'added' || type === 'removed' ? words[type](who, names) : words.changed(who);
}

/**
 * @param {Session} s
 * @param {Conversation} c
 */
export function typingText(s, c) {
  const users = watch(s.store.typing(c.conv));
  return users.length === 0 ? '' : s.words.typing(c.peer ? [] : users.map((id) => isolated(s.name(id))));
}

/**
 * @param {Session} s
 * @param {string} user
 */
export function presenceText(s, user) {
  const { online, last_seen } = watch(s.store.presence(user)) ?? {};
  if (online) return s.words.online;
  return last_seen ? s.words.lastSeen(dayAndTime(last_seen, s.words)) : user;
}

/**
 * @param {Session} s
 * @param {Pick<Conversation, 'peer' | 'kind' | 'member_count'>} c
 */
export function subtitle(s, c) {
  return c.peer ? presenceText(s, c.peer) : `${c.kind === 'channel' ? `${s.words.channel} · ` : ''}${s.words.memberCount(c.member_count)}`;
}

/** @param {Conversation} c */
export function isAdmin({ role }) {
  return role === 'owner' || role === 'admin';
}
