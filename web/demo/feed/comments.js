import { richText } from '../ui/content.js';
import { bind, composing, form, iconButton, submit } from '../ui/controls.js';
import { h } from '../ui/dom.js';
import { count } from '../ui/format.js';

/** @import {Comment, Post} from '../../sdk/src/index.js' */
/** @import {Session} from '../model/session.js' */

/**
 * @param {Session} s
 * @param {Post} post
 */
export function comments(s, post) {
  const discussion = s.posts.discussion(post.id);
  const shown = discussion.comments ?? post.recent_comments ?? [];
  if (shown.length === 0 && !discussion.open) return undefined;
  const hidden = !discussion.comments && post.comment_count > shown.length;
  return h(
    '.comments',
    null,
    hidden && h('button.link', { onclick: () => s.posts.discuss(post.id) }, `Show all ${count(post.comment_count, 'comment')}`),
    shown.map((comment) => commentRow(s, post, comment, shown.find(({ id }) => id === comment.reply_to))),
    discussion.open && commentForm(s, post),
  );
}

/**
 * @param {Session} s
 * @param {Post} post
 * @param {Comment} comment
 * @param {Comment | undefined} parent
 */
function commentRow(s, post, comment, parent) {
  return h(
    '.comment',
    { key: comment.id },
    h(
      'p.text.grow',
      null,
      h('strong', null, s.people.name(comment.author)),
      parent && [h('span.muted', null, ' to '), h('strong', null, s.people.name(parent.author))],
      ' ',
      richText(comment.text),
    ),
    iconButton('reply', 'Reply', () => s.posts.discuss(post.id, comment)),
    [comment.author, post.author].includes(s.user) && iconButton('trash', 'Delete comment', () => s.posts.deleteComment(comment)),
  );
}

/**
 * @param {Session} s
 * @param {Post} post
 */
function commentForm(s, post) {
  const discussion = s.posts.discussion(post.id);
  const label = discussion.replyTo ? `Reply to ${s.people.name(discussion.replyTo.author)}` : 'Write a comment';
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === 'Enter' && composing(event)) event.preventDefault();
    if (event.key === 'Escape' && !composing(event)) discussion.open = false;
  };
  const mounted = (/** @type {HTMLElement} */ node) => node.closest('.post')?.contains(document.activeElement) && node.focus();
  return form(
    'line',
    () => s.posts.comment(post.id),
    h('input.grow', { ...bind(discussion, 'text'), key: label, placeholder: label, 'aria-label': label, onkeydown, mounted }),
    submit('Send', discussion.text.trim() === ''),
  );
}
