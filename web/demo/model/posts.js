import { coalesce } from './coalesce.js';

/** @import {Comment, Post} from '../../sdk/src/index.js' */
/** @typedef {{comments?: Comment[], open: boolean, text: string, replyTo?: Comment, sending: boolean}} Discussion */

/** Every post on show, once, however many lists hold it. */
export class Posts {
  /** @type {Map<string, Post>} */
  byId = new Map();
  /** @type {Map<string, Discussion>} */
  #discussions = new Map();
  #s;

  /** @param {import('./session.js').Session} s */
  constructor(s) {
    this.#s = s;
    s.client.on('post.activity', ({ post }) => void this.refresh(post));
  }

  /**
   * @param {Post[]} posts
   * @returns {string[]} Their IDs.
   */
  keep(posts) {
    for (const post of posts) {
      this.byId.set(post.id, post);
      if (this.discussion(post.id).comments) void this.#loadComments(post.id);
    }
    return posts.map((post) => post.id);
  }

  /** @param {string[]} ids */
  list(ids) {
    return ids.flatMap((id) => this.byId.get(id) ?? []);
  }

  /** @param {string} id */
  discussion(id) {
    const discussion = this.#discussions.get(id) ?? { open: false, text: '', sending: false };
    this.#discussions.set(id, discussion);
    return discussion;
  }

  refresh = coalesce(async (id) => {
    const post = await this.#s.load('post.get', { post: id });
    if (post) this.keep([post]);
    else if (this.#s.client.state === 'live') this.byId.delete(id);
  });

  /**
   * @param {string} id
   * @param {Comment} [replyTo]
   */
  discuss(id, replyTo) {
    Object.assign(this.discussion(id), { open: true, replyTo });
    void this.#loadComments(id);
  }

  /** @param {string} id */
  async #loadComments(id) {
    const comments = await this.#s.loadAll('comment.list', { post: id });
    if (comments) this.discussion(id).comments = comments;
  }

  /** @param {Post} post */
  async toggleLike({ id, liked }) {
    await this.#s.act(liked ? 'like.remove' : 'like.add', { post: id });
    await this.refresh(id);
  }

  /** @param {string} id */
  async comment(id) {
    const discussion = this.discussion(id);
    if (discussion.sending) return;
    discussion.sending = true;
    const made = await this.#s.act('comment.add', { post: id, text: discussion.text.trim(), reply_to: discussion.replyTo?.id });
    Object.assign(discussion, { sending: false }, made && { text: '', replyTo: undefined });
    await this.refresh(id);
  }

  /** @param {Comment} comment */
  async deleteComment({ post, id }) {
    await this.#s.act('comment.delete', { post, comment: id });
    await this.refresh(post);
  }

  /** @param {string} id */
  async delete(id) {
    if (await this.#s.act('post.delete', { post: id })) this.byId.delete(id);
  }
}
