import { avatar } from '../ui/content.js';
import { bind, composing, emptyState, form, loadMore, submit } from '../ui/controls.js';
import { h } from '../ui/dom.js';
import { count } from '../ui/format.js';
import { icon } from '../ui/icons.js';
import { audienceMembers, audienceSelect } from './audience.js';
import { postCard } from './post.js';

/** @import {Feed} from '../model/feed.js' */
/** @import {Session} from '../model/session.js' */

const WORDING = {
  moments: { title: 'Moments', about: 'Among friends', prompt: 'Share a moment with your friends', empty: 'Share one, or add friends under People.' },
  home: { title: 'Home', about: 'From those you follow', prompt: 'Post something for everyone', empty: 'Write one, or follow someone under People.' },
};

/**
 * @param {Session} s
 * @param {Feed} feed
 */
export function feedScreen(s, feed) {
  const { title, about, empty } = WORDING[feed.name];
  const posts = s.posts.list(feed.ids);
  const showNew = (/** @type {any} */ event) => {
    event.target.closest('.screen').scrollTo({ top: 0 });
    void feed.reload();
  };
  return h(
    '.screen',
    { key: feed.name },
    h('.pill-anchor', null, feed.newCount > 0 && h('button.pill', { onclick: showNew }, icon('send'), count(feed.newCount, 'new post'))),
    h(
      '.column',
      null,
      h('header.screen-title', null, h('h2', null, title), h('span.muted', null, about)),
      postComposer(s, feed),
      posts.map((post) => postCard(s, post)),
      feed.more && loadMore('Older posts', feed.more, () => feed.loadMore()),
      feed.loaded && posts.length === 0 && !feed.more && emptyState(feed.name, 'No posts yet', empty),
    ),
  );
}

/**
 * @param {Session} s
 * @param {Feed} feed
 */
function postComposer(s, feed) {
  const { prompt } = WORDING[feed.name];
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey) && !composing(event)) void feed.publish();
  };
  return form(
    'card.post-composer',
    () => feed.publish(),
    h(
      '.line',
      null,
      avatar(s.people.get(s.user)),
      h('textarea', { ...bind(feed, 'text'), rows: 2, dir: 'auto', placeholder: prompt, 'aria-label': prompt, onkeydown, onpaste: feed.uploads.paste }),
    ),
    feed.uploads.tray(),
    audienceMembers(s, feed.audience),
    h('footer.line', null, feed.uploads.picker(), feed.name === 'moments' && audienceSelect(feed.audience), h('span.grow'), submit('Post', !feed.ready)),
  );
}
