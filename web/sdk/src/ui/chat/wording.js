import { watch } from '../dom.js';
import { dayAndTime, count } from '../format.js';

/** @import {Conversation, Message} from '../../index.js' */
/** @import {Session} from '../../../../demo/model/session.js' */

/**
 * The name and picture of a conversation.
 * @param {Session} s
 * @param {Conversation} c
 * @returns {Parameters<typeof import('../content.js').avatar>[0]}
 */
export function face(s, { conv, kind, peer, name, avatar }) {
  if (!peer) return { id: conv, name: name || `Unnamed ${kind}`, avatar, glyph: kind === 'channel' ? 'hash' : 'people' };
  return peer === s.user ? { ...s.person(peer), name: 'Notes to self' } : s.withPresence(peer);
}

/**
 * A message in one line.
 * @param {Session} s
 * @param {Message} message
 */
export function summary(s, message) {
  if (message.system?.call) return callText(message.from === s.user, message.system.call);
  if (message.system && message.system.type !== 'app') return systemText(s, message, message.system);
  if (message.recalled) return 'Message recalled';
  const file = message.attachments?.[0];
  if (message.text || message.streaming) return message.text ?? '…';
  return file ? (file.mime?.startsWith('image/') ? 'Picture' : file.name || 'File') : 'Custom message';
}

/**
 * @param {boolean} isCaller
 * @param {NonNullable<NonNullable<Message['system']>['call']>} call
 */
function callText(isCaller, { video, reason, duration_ms }) {
  const kind = video ? 'Video call' : 'Voice call';
  if (duration_ms) {
    const seconds = Math.round(duration_ms / 1000);
    return `${isCaller ? 'Outgoing' : 'Incoming'} ${kind.toLowerCase()}, ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}`;
  }
  if (!isCaller && reason !== 'declined') return `Missed ${kind.toLowerCase()}`;
  /** @type {Record<string, string>} */
  const outcomes = { declined: ' declined', cancelled: ' cancelled', missed: ', no answer', busy: ', line busy' };
  return kind + (outcomes[reason] ?? ' failed');
}

/**
 * @param {Session} s
 * @param {Message} message
 * @param {NonNullable<Message['system']>} system
 */
function systemText(s, { from, conv }, { type, users = [] }) {
  const actor = from === s.user ? 'You' : s.name(from);
  const names = users.map((id) => (id === s.user ? 'you' : s.name(id))).join(', ');
  const kind = conv.startsWith('conv:') ? 'chat' : conv.split(':')[0];
  /** @type {Record<string, string>} */
  const deeds = {
    created: `created the ${kind}`,
    renamed: `renamed the ${kind}`,
    added: users.length === 1 && users[0] === from ? 'joined' : `added ${names}`,
    removed: `removed ${names}`,
    left: 'left',
  };
  return `${actor} ${deeds[type] ?? `changed the ${kind}`}`;
}

/**
 * @param {Session} s
 * @param {Conversation} c
 */
export function typingText(s, c) {
  const users = watch(s.store.typing(c.conv));
  if (users.length === 0) return '';
  return c.peer ? 'typing…' : `${users.map((id) => s.name(id)).join(', ')} typing…`;
}

/**
 * @param {Session} s
 * @param {string} user
 */
export function presenceText(s, user) {
  const { online, last_seen } = watch(s.store.presence(user)) ?? {};
  if (online) return 'online';
  return last_seen ? `last seen ${dayAndTime(last_seen).replace(/^(Today|Yesterday)/, (d) => d.toLowerCase())}` : user;
}

/**
 * @param {Session} s
 * @param {Conversation} c
 */
export function subtitle(s, c) {
  return c.peer ? presenceText(s, c.peer) : `${c.kind === 'channel' ? 'Channel · ' : ''}${count(c.member_count, 'member')}`;
}

/** @param {Conversation} c */
export function isAdmin({ role }) {
  return role === 'owner' || role === 'admin';
}
