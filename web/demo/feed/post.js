import { showProfile } from '../people/profile.js';
import { showReport } from '../../sdk/src/ui/report.js';
import { personRow } from '../../sdk/src/ui/person.js';
import { attachments, avatar, richText } from '../../sdk/src/ui/content.js';
import { bind, field, form, iconButton, submit } from '../../sdk/src/ui/controls.js';
import { confirmFirst, dialog } from '../../sdk/src/ui/dialog.js';
import { h, watch } from '../../sdk/src/ui/dom.js';
import { dayAndTime } from '../../sdk/src/ui/format.js';
import { icon } from '../../sdk/src/ui/icons.js';
import { statusNote } from '../../sdk/src/ui/list.js';
import { NO_POST, listed } from '../model/wording.js';
import { audienceControls, audienceNote, audienceOf, namesNobody, visibilityOf } from './audience.js';
import { comments, startComment } from './comments.js';

/** @import {Post} from '../../sdk/src/index.js' */
/** @import {Session} from '../model/session.js' */

/**
 * @param {Session} s
 * @param {Post} post
 */
export function postCard(s, post) {
  const remove = () => confirmFirst(s, 'Delete post', 'Its likes and comments go with it.', () => s.act('post.delete', { post: post.id }));
  const actions =
    post.author === s.user
      ? [iconButton('edit', 'Edit post', () => showEditor(s, post)), iconButton('trash', 'Delete post', remove)]
      : iconButton('flag', 'Report post', () => showReport(s, { post: post.id }));
  return h(
    'article.card.post',
    { key: post.id },
    body(s, post, actions),
    post.repost_of && h('.original', null, post.repost ? body(s, post.repost) : h('p.muted', null, NO_POST)),
    footer(s, post),
    comments(s, post),
  );
}

/**
 * @param {Session} s
 * @param {Post} post
 * @param {import('../../sdk/src/ui/dom.js').Child} [actions]
 */
function body(s, post, actions) {
  const notes = [post.repost_of && ' · reposted', post.edited_at && ' · edited', post.score !== undefined && ` · score ${post.score.toFixed(2)}`];
  const showHashtag = (/** @type {string} */ hashtag) =>
    s.open(() => dialog(s, `#${hashtag}`, listed(s, 'hashtag.list', { hashtag, limit: 20 }, (other) => postCard(s, other), 'No public post has it.')));
  return [
    h(
      'header.line',
      null,
      avatar(s.person(post.author)),
      h(
        '.grow',
        null,
        h('button.author.clip', { onclick: () => showProfile(s, post.author) }, s.name(post.author)),
        h('.line.muted', null, h('time', null, dayAndTime(post.created_at), notes), audienceNote(s, post.visibility)),
      ),
      actions,
    ),
    post.text && h('p.text', { dir: 'auto' }, richText(post.text, showHashtag)),
    attachments(s, post.attachments, () => {
      const { value, loaded } = watch(s.store.item('post.get', { post: post.id }));
      return (loaded ? value : post)?.attachments;
    }),
  ];
}

/**
 * @param {Session} s
 * @param {Post} post
 */
function footer(s, post) {
  const { id, liked } = post;
  const likers = post.recent_likes.map((user) => (user === s.user ? 'you' : s.name(user)));
  const others = post.like_count > likers.length ? ` and ${post.like_count - likers.length} more` : '';
  const like = { 'aria-pressed': liked, onclick: () => s.act(liked ? 'like.remove' : 'like.add', { post: id }) };
  const showLikes = () => s.open(() => dialog(s, 'Likes', h('.rows', null, listed(s, 'like.list', { post: id }, ({ user }) => personRow(s, user, user)))));
  return h(
    'footer.line',
    null,
    tally('heart', 'Like', post.like_count, like),
    tally('chat', 'Comment', post.comment_count, { onclick: (/** @type {Event} */ event) => startComment(s, id, event) }),
    post.feed === 'home' && tally('repost', 'Repost', post.repost_count, { onclick: () => showRepost(s, post) }),
    likers.length > 0 && h('button.likers.clip', { onclick: showLikes }, `Liked by ${likers.join(', ')}${others}`),
  );
}

/**
 * A button that shows how many have done the same, and says what it does until someone has.
 * @param {import('../../sdk/src/ui/icons.js').IconName} glyph
 * @param {string} verb
 * @param {number} n
 * @param {object} props
 */
function tally(glyph, verb, n, props) {
  return h(`button.tally.${verb.toLowerCase()}-button`, { ...props, 'aria-label': n ? `${verb} ${n}` : undefined }, icon(glyph), n || verb);
}

/**
 * @param {Session} s
 * @param {string} id
 */
export function showPost(s, id) {
  s.open(() => {
    const { value, ...status } = watch(s.store.item('post.get', { post: id }));
    return dialog(s, 'Post', value ? postCard(s, value) : status.loaded ? h('p.muted', null, NO_POST) : statusNote(status));
  });
}

/**
 * @param {Session} s
 * @param {Post} post
 */
function showRepost(s, post) {
  const state = { text: '' };
  const share = () => {
    // A plain repost has nothing of its own to pass on.
    s.store.sends.add('post.create', { feed: 'home', text: state.text.trim() || undefined, repost: (!post.text && post.repost_of) || post.id });
    s.go({ tab: 'home' });
  };
  const words = () => field('Add your own words, if you like', { ...bind(state, 'text'), 'data-focus': true }, 'textarea');
  s.open(() => dialog(s, 'Repost', form('stack', share, words(), h('.actions', null, submit('Repost to Home')))));
}

/**
 * @param {Session} s
 * @param {Post} post
 */
function showEditor(s, post) {
  const state = { text: post.text, audience: audienceOf(post.visibility) };
  const isMoment = post.feed === 'moments';
  const save = async () => {
    const visibility = isMoment ? (visibilityOf(state.audience) ?? null) : undefined;
    const { text } = state;
    if ((await s.act('post.edit', { post: post.id, text: text.trim() || null, visibility })) && state.text === text) s.close();
  };
  s.open(() => {
    const audience = audienceControls(s, state.audience, (changed) => (state.audience = changed));
    const text = field('Text', { ...bind(state, 'text'), rows: 4, 'data-focus': true }, 'textarea');
    return dialog(s, 'Edit post', form('stack', save, text, audience.users, h('.actions', null, isMoment && audience.mode, submit('Save', namesNobody(state.audience)))));
  });
}
