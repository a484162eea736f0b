import { findMentions } from '../../sdk/src/text.js';
import { Writing } from '../../sdk/src/ui/writing.js';
import { richText } from '../../sdk/src/ui/content.js';
import { composing, form, iconButton, submit } from '../../sdk/src/ui/controls.js';
import { h, redraw, watch } from '../../sdk/src/ui/dom.js';
import { count } from '../../sdk/src/ui/format.js';
import { refusal } from '../../sdk/src/ui/refusal.js';
import { listed, withReason } from '../model/wording.js';

/** @import {Comment, Post, Send} from '../../sdk/src/index.js' */
/** @import {Session} from '../model/session.js' */

/**
 * @param {Session} s
 * @param {string} post
 */
function discussionOf(s, post) {
  return s.keep(`comment ${post}`, () => ({ open: false, writing: new Writing(s, `comment ${post}`) }));
}

/**
 * Focuses a part of the post in which an event happened, once that is drawn.
 * @param {Event} event
 * @param {string} selector
 */
function focusInPost(event, selector) {
  const card = /** @type {Element} */ (event.target).closest('.post');
  redraw();
  queueMicrotask(() => /** @type {HTMLElement | null | undefined} */ (card?.querySelector(selector))?.focus());
}

/**
 * Opens a post's comment box, and puts the caret in it.
 * @param {Session} s
 * @param {string} post
 * @param {Event} event
 */
export function startComment(s, post, event) {
  discussionOf(s, post).open = true;
  focusInPost(event, '.comments input');
}

/**
 * @param {Session} s
 * @param {Post} post
 */
export function comments(s, post) {
  const discussion = discussionOf(s, post.id);
  const open = discussion.open || discussion.writing.ready;
  const all = open ? watch(s.store.list('comment.list', { post: post.id })) : undefined;
  const shown = all?.loaded ? all.items : post.recent_comments;
  // The latest may be past the pages that are loaded.
  const held = all?.hasMore ? [...shown, ...post.recent_comments] : shown;
  const sends = watch(s.store.sends).flatMap((send) => (send.op === 'comment.add' && send.data.post === post.id ? [send] : []));
  if (shown.length + sends.length === 0 && !open) return undefined;
  const authorOf = (/** @type {string | null} */ id) => held.find((comment) => comment.id === id)?.author;
  const row = (/** @type {Comment} */ comment) => commentRow(s, post, comment, authorOf(comment.reply_to));
  return h(
    '.comments',
    null,
    !open && post.comment_count > shown.length && h('button.link', { onclick: () => (discussion.open = true) }, `Show all ${count(post.comment_count, 'comment')}`),
    all?.loaded ? listed(s, 'comment.list', { post: post.id }, row) : shown.map(row),
    sends.map((send) => [h('p.muted.text', { key: send.id }, !send.error && 'Sending: ', send.data.text), whyNotSent(s, send, discussion.writing)]),
    open && commentForm(s, post, held),
  );
}

/**
 * @param {Session} s
 * @param {Send & {op: 'comment.add'}} send
 * @param {Writing} writing
 */
function whyNotSent(s, send, writing) {
  const { sends } = s.store;
  if (send.error?.field !== 'reply_to') return refusal(s.store, withReason(send), writing);
  const sendPlain = () => {
    sends.add(send.op, { ...send.data, client_id: undefined, reply_to: undefined });
    sends.discard(send.id);
  };
  return h(
    'p.failure',
    { key: send.id, role: 'alert' },
    'Not sent: The comment that it answers has been deleted.',
    h('button.link', { onclick: sendPlain }, 'Send as a comment'),
    h('button.link', { onclick: () => sends.discard(send.id) }, 'Discard'),
  );
}

/**
 * @param {Session} s
 * @param {Post} post
 * @param {Comment} comment
 * @param {string | undefined} answered Whose comment it answers.
 */
function commentRow(s, post, { id, author, text }, answered) {
  const reply = (/** @type {Event} */ event) => {
    discussionOf(s, post.id).writing.change({ reply_to: id });
    startComment(s, post.id, event);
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
 * @param {Comment[]} held Those of its comments that are loaded.
 */
function commentForm(s, post, held) {
  const discussion = discussionOf(s, post.id);
  const { writing } = discussion;
  const { reply_to } = writing.draft;
  const answered = held.find(({ id }) => id === reply_to)?.author;
  const label = answered ? `Reply to ${s.name(answered)}` : 'Write a comment';
  const people = [...new Set([...held.map(({ author }) => author), post.author, ...s.known()])].map((id) => s.person(id));
  const cancelReply = (/** @type {Event} */ event) => {
    writing.change({ reply_to: undefined });
    startComment(s, post.id, event);
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === 'Enter' && composing(event)) event.preventDefault();
    if (event.key !== 'Escape' || composing(event) || (!reply_to && writing.ready)) return;
    // A dialog around the post stays open.
    event.stopPropagation();
    if (reply_to) return cancelReply(event);
    discussion.open = false;
    focusInPost(event, '.comment-button');
  };
  const send = () => {
    discussion.open = true;
    writing.send('comment.add', { post: post.id, mentions: findMentions(writing.draft.text, people) });
  };
  return [
    reply_to && h('.line.replying', null, h('span.muted.clip.grow', null, `Replying to ${answered ? s.name(answered) : 'a comment that is not shown'}`), iconButton('close', 'Cancel reply', cancelReply)),
    form('line', send, h('input.grow', { ...writing.input(), placeholder: label, 'aria-label': label, onkeydown }), submit('Send', !writing.ready)),
  ];
}
