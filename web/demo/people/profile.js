import { chatWith } from '../chat/start.js';
import { postCard } from '../feed/post.js';
import { avatar } from '../ui/content.js';
import { button } from '../ui/controls.js';
import { dialog } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { blockButton, followButton, friendButtons } from './relations.js';

/**
 * @param {import('../model/session.js').Session} s
 * @param {string} id
 */
export function showProfile(s, id) {
  /** @type {string[]} */
  let recent = [];
  void s.people.refresh(id);
  void Promise.all([s.load('post.list', { user: id, feed: 'home', limit: 5 }), s.load('post.list', { user: id, feed: 'moments', limit: 5 })]).then(
    (pages) => {
      const posts = pages.flatMap((page) => page?.items ?? []);
      recent = s.posts.keep(posts.sort((a, b) => b.created_at.localeCompare(a.created_at)));
    },
  );
  const actions = () => [
    !s.people.blocked.has(id) && [button('Message', () => chatWith(s, id), 'primary'), friendButtons(s, id), followButton(s, id)],
    blockButton(s, id),
  ];
  s.dialog = () =>
    dialog(
      s,
      'Profile',
      h('.hero', null, avatar(s.people.withPresence(id), 'large'), h('h3.text', null, s.people.name(id)), h('p.muted.text', null, id)),
      id !== s.user && h('.actions.centred', null, actions()),
      s.posts.list(recent).map((post) => postCard(s, post)),
    );
}
