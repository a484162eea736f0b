import { findMentions } from '../../sdk/src/ui/text.js';
import { Writing } from '../../sdk/src/ui/writing.js';
import { richText } from '../../sdk/src/ui/content.js';
import { composing, form, iconButton, submit } from '../../sdk/src/ui/controls.js';
import { h, watch } from '../../sdk/src/ui/dom.js';
import { count } from '../../sdk/src/ui/format.js';
import { rows } from '../../sdk/src/ui/list.js';
import { refusal } from '../../sdk/src/ui/refusal.js';

/** @import {Comment, Post} from '../../sdk/src/index.js' */
/** @import {Session} from '../model/session.js' */

/**
 * @param {Session} s
 * @param {string} post
 */
export function discussionOf(s, post) {
  return s.keep(`comment ${post}`, () => ({ open: false, writing: new Writing(s, `comment ${post}`) }));
}

/**
 * @param {Session} s
 * @param {Post} post
 */
export function comments(s, post) {
  const discussion = discussionOf(s, post.id);
  const open = discussion.open || discussion.writing.ready;
  const all = open ? s.store.list('comment.list', { post: post.id }) : undefined;
  const shown = all && watch(all).loaded ? watch(all).items : post.recent_comments;
  const sends = watch(s.store.sends).flatMap((send) => (send.op === 'comment.add' && send.data.post === post.id ? [send] : []));
  if (shown.length + sends.length === 0 && !open) return undefined;
  const authorOf = (/** @type {string | null} */ id) => shown.find((comment) => comment.id === id)?.author;
  const row = (/** @type {Comment} */ comment) => commentRow(s, post, comment, authorOf(comment.reply_to));
  return h(
    '.comments',
    null,
    !open && post.comment_count > shown.length && h('button.link', { onclick: () => (discussion.open = true) }, `Show all ${count(post.comment_count, 'comment')}`),
    all && watch(all).loaded ? rows(all, row) : shown.map(row),
    sends.map((send) => [h('p.muted.text', { key: send.id }, !send.error && 'Sending: ', send.data.text), refusal(s.store, send, discussion.writing)]),
    open && commentForm(s, post, authorOf(discussion.writing.draft.reply_to)),
  );
}

/**
 * @param {Session} s
 * @param {Post} post
 * @param {Comment} comment
 * @param {string | undefined} answered Whose comment it answers.
 */
function commentRow(s, post, { id, author, text }, answered) {
  const reply = () => {
    discussionOf(s, post.id).open = true;
    discussionOf(s, post.id).writing.change({ reply_to: id });
  };
  return h(
    '.comment',
    { key: id },
    h('p.text.grow', null, h('strong', null, s.name(author)), answered && [h('span.muted', null, ' to '), h('strong', null, s.name(answered))], ' ', richText(text)),
    iconButton('reply', 'Reply', reply),
    [author, post.author].includes(s.user) && iconButton('trash', 'Delete comment', () => s.act('comment.delete', { post: post.id, comment: id })),
  );
}

/**
 * @param {Session} s
 * @param {Post} post
 * @param {string | undefined} answered
 */
function commentForm(s, post, answered) {
  const discussion = discussionOf(s, post.id);
  const { writing } = discussion;
  const label = answered ? `Reply to ${s.name(answered)}` : 'Write a comment';
  const people = s.known().map((id) => s.person(id));
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === 'Enter' && composing(event)) event.preventDefault();
    if (event.key !== 'Escape' || composing(event)) return;
    discussion.open = false;
    writing.change({ reply_to: undefined });
  };
  const mounted = (/** @type {HTMLElement} */ node) => node.closest('.post')?.contains(document.activeElement) && node.focus();
  return form(
    'line',
    () => writing.send('comment.add', { post: post.id, mentions: findMentions(writing.draft.text, people) }),
    h('input.grow', { ...writing.input(), key: label, placeholder: label, 'aria-label': label, onkeydown, mounted }),
    submit('Send', !writing.ready),
  );
}
