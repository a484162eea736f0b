/** @import {Attachment, Comment, Conversation, Custom, Draft, Feed, Friend, Member, Message} from './types.js' */
/** @import {Notice, Page, Post, SyncEvent, User, Visibility} from './types.js' */

/** @typedef {{cursor?: string, limit?: number}} Paging */
/** @typedef {{conv: string, seq: number}} MessageRef */
/** @typedef {{text?: string | null, custom?: Custom | null}} Edit */
/** @typedef {{name?: string | null, avatar?: string | null}} Naming */
/** @typedef {{user: string}} UserRef */

/**
 * Every user operation, as `[what it takes, what it returns]`.
 * @typedef {{
 *   'sync': [Paging & {wait?: number}, Page<SyncEvent>],
 *   'message.send': [Draft, Message],
 *   'message.list': [Paging & {conv: string, before?: number, after?: number}, Page<Message>],
 *   'message.edit': [MessageRef & Edit, Message],
 *   'message.recall': [MessageRef, object],
 *   'reaction.add': [MessageRef & {emoji: string}, object],
 *   'reaction.remove': [MessageRef & {emoji: string}, object],
 *   'conversation.list': [Paging, Page<Conversation> & {total_unread: number}],
 *   'conversation.get': [{conv: string}, Conversation],
 *   'conversation.read': [MessageRef, object],
 *   'conversation.delivered': [MessageRef, object],
 *   'conversation.update': [Naming & {conv: string, muted?: boolean, pinned?: boolean, custom?: Custom | null}, Conversation],
 *   'conversation.typing': [{conv: string}, object],
 *   'group.create': [Naming & {client_id?: string, custom?: Custom, members?: string[]}, Conversation],
 *   'member.list': [Paging & {conv: string}, Page<Member>],
 *   'member.put': [{conv: string, user: string, role?: 'owner' | 'admin' | 'member'}, object],
 *   'member.remove': [{conv: string, user: string}, object],
 *   'user.get': [UserRef, User],
 *   'user.list': [{id: string[]}, Page<User>],
 *   'user.update': [Naming, User],
 *   'block.add': [UserRef, object],
 *   'block.remove': [UserRef, object],
 *   'block.list': [Paging, Page<UserRef>],
 *   'follow.add': [UserRef, object],
 *   'follow.remove': [UserRef, object],
 *   'follower.list': [Paging & UserRef, Page<UserRef>],
 *   'following.list': [Paging & UserRef, Page<UserRef>],
 *   'friend.add': [UserRef, Friend],
 *   'friend.remove': [UserRef, object],
 *   'friend.list': [Paging, Page<Friend>],
 *   'post.create': [{feed: Feed, client_id?: string, text?: string, custom?: Custom, attachments?: Attachment[], visibility?: Visibility}, Post],
 *   'post.get': [{post: string}, Post],
 *   'post.edit': [Edit & {post: string, visibility?: Visibility | null}, Post],
 *   'post.delete': [{post: string}, object],
 *   'post.list': [Paging & UserRef & {feed?: Feed}, Page<Post>],
 *   'feed.list': [Paging & {feed: Feed}, Page<Post> & {head: string}],
 *   'feed.count': [{feed: Feed, since: string, wait?: number}, {count: number}],
 *   'like.add': [{post: string}, object],
 *   'like.remove': [{post: string}, object],
 *   'like.list': [Paging & {post: string}, Page<UserRef>],
 *   'comment.add': [{post: string, client_id?: string, text: string, reply_to?: string}, Comment],
 *   'comment.list': [Paging & {post: string}, Page<Comment>],
 *   'comment.delete': [{post: string, comment: string}, object],
 *   'notice.list': [Paging, Page<Notice> & {unread: number}],
 *   'notice.read': [{id: string} | {up_to: string}, object],
 * }} Operations
 */

/**
 * Whether the operation makes something, and so takes a `client_id`.
 * @param {string} op
 */
export function creates(op) {
  return ['message.send', 'group.create', 'post.create', 'comment.add'].includes(op);
}

/**
 * Whether the operation may be sent again when its outcome is unknown. Other
 * writes may not: a late repeat could undo what was done in between.
 * @param {string} op
 */
export function repeatable(op) {
  return creates(op) || /^sync$|\.(list|get|count)$|^conversation\.(read|delivered)$/.test(op);
}

/** Makes a `client_id`. Unlike `crypto.randomUUID`, this also works on plain HTTP pages. */
export function newClientId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (b) => b.toString(16).padStart(2, '0')).join('');
}
