import { Audience } from '../model/audience.js';
import { showProfile } from '../people/profile.js';
import { personRow } from '../people/row.js';
import { attachments, avatar, richText } from '../ui/content.js';
import { bind, field, form, iconButton, submit } from '../ui/controls.js';
import { confirmFirst, dialog } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { dayAndTime } from '../ui/format.js';
import { icon } from '../ui/icons.js';
import { audienceMembers, audienceNote, audienceSelect } from './audience.js';
import { comments } from './comments.js';

/** @import {Post} from '../../sdk/src/index.js' */
/** @import {Session} from '../model/session.js' */

/**
 * @param {Session} s
 * @param {Post} post
 */
export function postCard(s, post) {
  const remove = () => confirmFirst(s, 'Delete post', 'Its likes and comments go with it.', () => s.posts.delete(post.id));
  return h(
    'article.card.post',
    { key: post.id },
    h(
      'header.line',
      null,
      avatar(s.people.get(post.author)),
      h(
        '.grow',
        null,
        h('button.author.clip', { onclick: () => showProfile(s, post.author) }, s.people.name(post.author)),
        h('.line.muted', null, h('time', null, dayAndTime(post.created_at), post.edited_at && ' · edited'), audienceNote(s, post)),
      ),
      post.author === s.user && [iconButton('edit', 'Edit post', () => showEditor(s, post)), iconButton('trash', 'Delete post', remove)],
    ),
    post.text && h('p.text', { dir: 'auto' }, richText(post.text)),
    attachments(s, post.attachments),
    footer(s, post),
    comments(s, post),
  );
}

/**
 * @param {Session} s
 * @param {Post} post
 */
function footer(s, post) {
  const likers = (post.recent_likes ?? []).map((id) => (id === s.user ? 'you' : s.people.name(id)));
  const others = post.like_count > likers.length ? ` and ${post.like_count - likers.length} more` : '';
  const like = { 'aria-label': 'Like', 'aria-pressed': post.liked, onclick: () => s.posts.toggleLike(post) };
  return h(
    'footer.line',
    null,
    h('button.tally.like', like, icon('heart'), post.like_count || 'Like'),
    h('button.tally', { 'aria-label': 'Comment', onclick: () => s.posts.discuss(post.id) }, icon('chat'), post.comment_count || 'Comment'),
    likers.length > 0 && h('button.likers.clip', { onclick: () => showLikes(s, post) }, `Liked by ${likers.join(', ')}${others}`),
  );
}

/**
 * @param {Session} s
 * @param {string} id
 */
export function showPost(s, id) {
  void s.posts.refresh(id);
  s.dialog = () => {
    const post = s.posts.byId.get(id);
    return dialog(s, 'Post', post ? postCard(s, post) : h('p.muted', null, 'This post is not available.'));
  };
}

/**
 * @param {Session} s
 * @param {Post} post
 */
async function showLikes(s, post) {
  const page = await s.act('like.list', { post: post.id });
  if (page) s.dialog = () => dialog(s, 'Likes', h('.rows', null, page.items.map(({ user }) => personRow(s, user, user))));
}

/**
 * @param {Session} s
 * @param {Post} post
 */
function showEditor(s, post) {
  const state = { text: post.text ?? '' };
  const audience = new Audience(post.visibility);
  const isMoment = post.feed === 'moments';
  const save = async () => {
    const visibility = isMoment ? (audience.visibility ?? null) : undefined;
    const saved = await s.act('post.edit', { post: post.id, text: state.text.trim() || null, visibility });
    if (!saved) return;
    s.posts.keep([saved]);
    s.dialog = undefined;
  };
  s.dialog = () =>
    dialog(
      s,
      'Edit post',
      form(
        'stack',
        save,
        field('Text', { ...bind(state, 'text'), rows: 4, 'data-focus': true }, 'textarea'),
        audienceMembers(s, audience),
        h('.actions', null, isMoment && audienceSelect(audience), submit('Save')),
      ),
    );
}
