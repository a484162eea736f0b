import { findMentions } from '../../sdk/src/text.js';
import { Writing } from '../../sdk/src/ui/writing.js';
import { avatar } from '../../sdk/src/ui/content.js';
import { Search, composing, emptyState, form, segments, submit } from '../../sdk/src/ui/controls.js';
import { h, watch } from '../../sdk/src/ui/dom.js';
import { count } from '../../sdk/src/ui/format.js';
import { icon } from '../../sdk/src/ui/icons.js';
import { rows } from '../../sdk/src/ui/list.js';
import { refusal } from '../../sdk/src/ui/refusal.js';
import { listed, withReason } from '../model/wording.js';
import { audienceControls, audienceOf, namesNobody, visibilityOf } from './audience.js';
import { postCard } from './post.js';

/** @import {Feed, Post} from '../../sdk/src/index.js' */
/** @import {Session} from '../model/session.js' */

const WORDING = {
  moments: { title: 'Moments', prompt: 'Share a moment with your friends', empty: 'Share one, or add friends under People.' },
  home: { title: 'Home', prompt: 'Post something for everyone', empty: 'Write one, or follow someone under People.' },
};

/**
 * @param {Session} s
 * @param {Feed} name
 */
function stateOf(s, name) {
  return s.keep(`feed ${name}`, () => ({ ranking: '', search: new Search(), writing: new Writing(s, `post ${name}`) }));
}

/**
 * @param {Session} s
 * @param {Feed} name
 */
export function feedOf(s, name) {
  return s.store.feed(name, stateOf(s, name).ranking || undefined);
}

/**
 * @param {Session} s
 * @param {Feed} name
 */
export function feedScreen(s, name) {
  const state = stateOf(s, name);
  const { newCount } = watch(feedOf(s, name));
  const { query } = state.search;
  const showNew = (/** @type {any} */ event) => {
    event.target.closest('.screen').scrollTo({ top: 0 });
    feedOf(s, name).showNew();
  };
  const rank = (/** @type {string} */ ranking) => {
    state.ranking = ranking;
    feedOf(s, name).showNew();
  };
  const card = (/** @type {unknown} */ post) => postCard(s, /** @type {Post} */ (post));
  return h(
    '.screen',
    { key: name },
    h('.pill-anchor', null, newCount > 0 && h('button.pill', { onclick: showNew }, icon('send'), count(newCount, 'new post'))),
    h(
      '.column',
      null,
      h('header.screen-title', null, h('h2', null, WORDING[name].title), state.search.box('Search posts'), segments({ '': 'Latest', top: 'Top' }, state.ranking, rank)),
      query
        ? listed(s, 'search', { q: query, in: 'posts' }, card, 'No post has those words.')
        : [postComposer(s, name), unsent(s, name), rows(feedOf(s, name), card, emptyState(name, 'No posts yet', WORDING[name].empty))],
    ),
  );
}

/**
 * Posts on their way, and refused comments, whose post may be gone.
 * @param {Session} s
 * @param {Feed} name
 */
function unsent(s, name) {
  const shown = watch(feedOf(s, name)).items.map(({ id }) => id);
  return watch(s.store.sends).map((send) => {
    const isPost = send.op === 'post.create' && send.data.feed === name;
    if (!isPost && !(send.op === 'comment.add' && send.error && !shown.includes(send.data.post))) return undefined;
    const note = refusal(s.store, withReason(send), isPost && !send.data.repost ? stateOf(s, name).writing : undefined) ?? h('p.muted', null, 'Waiting to be posted');
    return h('.card.stranded', { key: send.id }, h('p.text', null, send.data.text), note);
  });
}

/**
 * @param {Session} s
 * @param {Feed} feed
 */
function postComposer(s, feed) {
  const { prompt } = WORDING[feed];
  const { writing } = stateOf(s, feed);
  const audience = writing.draft.audience ?? audienceOf(writing.draft.visibility);
  const controls = audienceControls(s, audience, (changed) => writing.change({ audience: changed }));
  const people = s.known().map((id) => s.person(id));
  // A file that finished after the post had gone would land in a new draft, whose audience is all friends.
  const ready = writing.ready && !writing.uploading && !namesNobody(audience);
  const publish = () => ready && writing.send('post.create', { feed, visibility: visibilityOf(audience), mentions: findMentions(writing.draft.text, people) });
  const onkeydown = (/** @type {KeyboardEvent} */ event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && !composing(event) && publish();
  return form(
    'card.post-composer',
    publish,
    h('.line', null, avatar(s.person(s.user)), h('textarea', { ...writing.input(), rows: 2, placeholder: prompt, 'aria-label': prompt, onkeydown, onpaste: writing.paste })),
    writing.tray(),
    controls.users,
    h('footer.line', null, writing.picker(), feed === 'moments' && controls.mode, h('span.grow.muted', { role: 'status' }, writing.uploading && 'Uploading…'), submit('Post', !ready)),
  );
}
