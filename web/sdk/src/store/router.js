import { Feed } from './feed.js';
import { History } from './history.js';
import { isMessage, isNotice, isPostOrComment, thingsIn, without } from './sift.js';
import { mayChange } from './staleness.js';

/** @import {Message} from '../types.js' */

const RESHAPE_FEEDS = ['friend.add', 'friend.remove', 'follow.add', 'follow.remove', 'block.add', 'block.remove', 'post.create'];

/** Takes each event, and each of the user's own writes, to the resources that it concerns. */
export class Router {
  #cache;
  #conversations;

  /**
   * @param {import('./cache.js').Cache} cache
   * @param {import('./conversations.js').Conversations} conversations
   */
  constructor(cache, conversations) {
    this.#cache = cache;
    this.#conversations = conversations;
  }

  /** @param {{type: string, data: any}} event */
  heard({ type, data = {} }) {
    if (type === 'message.created' || type === 'message.updated') this.#hearMessage(data);
    if (type === 'message.hidden') this.#hide(data);
    if (type === 'notice.withdrawn') this.#cache.purge(without((thing) => isNotice(thing) && thing.id === data.id));
    if (type === 'friend.updated') this.#doubtAuthor(data.user);
    if (type === 'conversation.removed') this.forget(data.conv);
    if (data.conv) this.#conversations.touch(data.conv);
    // An announcement tells of a change to the members.
    this.invalidate(data.system ? 'conversation.updated' : type, data);
  }

  /**
   * @param {string} op
   * @param {any} data
   * @param {any} [result] Left out if the write failed, or may have.
   */
  wrote(op, data, result) {
    if (result?.version && result.id) this.#hearMessage(result);
    if (result) this.#dropRemoved(op, data);
    if (result?.kind && result.conv) this.#conversations.touch(result.conv);
    // A channel announces no change to its members.
    if (op.startsWith('member.')) this.#conversations.touch(data.conv);
    if (RESHAPE_FEEDS.includes(op)) for (const resource of this.#cache.all()) if (resource instanceof Feed) resource.showNew();
    this.invalidate(op, data);
  }

  /**
   * @param {string} cause
   * @param {object} subject
   */
  invalidate(cause, subject) {
    for (const resource of this.#cache.all()) if (mayChange(cause, subject, resource)) resource.invalidate();
  }

  /**
   * Drops all that is held of a conversation and its threads.
   * @param {string} conv
   */
  forget(conv) {
    for (const resource of this.#cache.all()) {
      const inThread = resource instanceof History && resource.getSnapshot().items[0]?.parent?.conv === conv;
      if (resource.data.conv === conv || inThread) resource.clear();
    }
    this.#cache.purge(without((thing) => thing.conv === conv || thing.parent?.conv === conv));
    // The user may be in it still, or again.
    this.#conversations.touch(conv);
  }

  /**
   * Drops a conversation's messages that have been cleared or have expired.
   * @param {string} conv
   * @param {number} firstSeq
   */
  trim(conv, firstSeq) {
    this.#cache.purge(without((thing) => isMessage(thing) && thing.conv === conv && thing.seq < firstSeq));
  }

  /** @param {string} post It is dropped with its comments, and from its reposts. */
  dropPost(post) {
    for (const resource of this.#cache.all()) if (resource.data.post === post && resource.op !== 'post.get') resource.clear();
    this.#cache.purge(without((thing) => isPostOrComment(thing) && (thing.post ?? thing.id) === post));
  }

  /**
   * @param {string} [conv] All, if left out.
   * @returns {History[]}
   */
  histories(conv) {
    return this.#cache.all().flatMap((resource) => (resource instanceof History && (!conv || resource.data.conv === conv) ? [resource] : []));
  }

  /**
   * @param {string} op A write that has succeeded.
   * @param {any} data
   */
  #dropRemoved(op, data) {
    if (op === 'message.hide') this.#hide(data);
    if (op === 'post.delete') this.dropPost(data.post);
    if (op === 'post.edit') this.#cache.doubt((thing) => isPostOrComment(thing) && thing.id === data.post);
    if (op === 'comment.delete') this.#cache.purge(without((thing) => thing.post === data.post && thing.id === data.comment));
    if (op === 'block.add') this.#cache.purge(without((thing) => thing.author === data.user));
    if (op === 'friend.remove') this.#doubtAuthor(data.user);
  }

  /** @param {{conv: string, seq: number}} message */
  #hide({ conv, seq }) {
    for (const history of this.histories(conv)) history.hide(seq);
    this.#cache.purge(without((thing) => isMessage(thing) && thing.conv === conv && thing.seq === seq));
  }

  /** @param {string} user One whose posts and comments may no longer be there to see. */
  #doubtAuthor(user) {
    this.#cache.doubt((thing) => thing.author === user);
  }

  /** @param {Message} message It has been recalled or edited, and takes the place of every older copy. */
  #rewrite(message) {
    const isOlder = (/** @type {any} */ thing) => isMessage(thing) && thing.id === message.id && (message.recalled ? thing.version <= message.version : thing.version < message.version);
    // A message that loses its author is the only sign that they have been erased.
    const erased = !message.from && this.#cache.all().flatMap((resource) => thingsIn(resource.getSnapshot())).find(isOlder)?.from;
    this.#cache.purge((thing) => (isOlder(thing) ? message : thing));
    if (!erased) return;
    this.#cache.get('profile', 'user.get', { user: erased }).clear();
    this.#doubtAuthor(erased);
  }

  /** @param {Message} message */
  #hearMessage(message) {
    if (message.recalled || message.edited_at) this.#rewrite(message);
    for (const history of this.histories(message.conv)) history.hear(message);
    if (!message.thread) return;
    // One who does not follow a thread hears only that its parent has changed.
    for (const history of this.histories(message.thread.conv)) {
      if (history.getSnapshot().items.at(-1)?.seq !== message.thread.replies) history.invalidate();
    }
  }
}
