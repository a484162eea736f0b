// Which reads an event or a write may have changed. A read's family is its operation's name up to the dot.

/** @import {Resource} from './resource.js' */

const MARKS = ['conversation', 'thread'];
const MESSAGES = [...MARKS, 'message', 'pin', 'reaction', 'vote', 'search'];
const MEMBERSHIP = [...MESSAGES, 'member', 'invite', 'ban'];
const POSTS = ['feed', 'post', 'hashtag', 'like', 'comment', 'activity', 'search'];
const RELATIONS = [...POSTS, 'friend', 'follower', 'following', 'block'];

/** @type {Record<string, string[]>} By an event's type or a write's name, or else by its family. */
const CHANGES = {
  'message.created': MARKS,
  'message.send': MARKS,
  'message.append': [],
  'conversation.read': MARKS,
  'conversation.delivered': MARKS,
  'conversation.typing': [],
  'conversation.signal': [],
  message: MESSAGES,
  pin: MESSAGES,
  reaction: MESSAGES,
  vote: MESSAGES,
  poll: MESSAGES,
  conversation: MEMBERSHIP,
  member: MEMBERSHIP,
  ban: MEMBERSHIP,
  thread: MARKS,
  post: POSTS,
  like: POSTS,
  comment: POSTS,
  friend: RELATIONS,
  follow: RELATIONS,
  follower: RELATIONS,
  block: RELATIONS,
};

// Events tell of every change to these.
const ANNOUNCED = ['conversation.list', 'message.list', 'message.get', 'pin.list', 'thread.list', 'friend.list', 'notice.list'];

/** @param {string} name */
function familyOf(name) {
  return name.split('.')[0];
}

/**
 * @param {string} cause An event's type or a write's name.
 * @param {Record<string, any>} subject Its data.
 * @param {Resource<any>} resource
 */
export function mayChange(cause, subject, { op, data }) {
  // These two take in events one by one.
  if (op === 'conversation.list' || op === 'message.list') return false;
  const families = CHANGES[cause] ?? CHANGES[familyOf(cause)] ?? [familyOf(cause)];
  const fields = cause.startsWith('conversation.') ? ['conv'] : ['conv', 'seq', 'post'];
  const elsewhere = fields.some((field) => data[field] && subject[field] && data[field] !== subject[field]);
  return families.includes(familyOf(op)) && !elsewhere;
}

/**
 * Whether it can change with no event. A thread's events reach only its followers.
 * @param {Resource<any>} resource
 */
export function needsPolling({ op, data }) {
  return !ANNOUNCED.includes(op) || Boolean(data.conv?.startsWith('thread:'));
}
