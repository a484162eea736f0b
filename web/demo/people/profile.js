import { chatWith } from '../chat.js';
import { postCard } from '../feed/post.js';
import { avatar } from '../../sdk/src/ui/content.js';
import { button, iconButton, segments } from '../../sdk/src/ui/controls.js';
import { dialog } from '../../sdk/src/ui/dialog.js';
import { h, watch } from '../../sdk/src/ui/dom.js';
import { NO_USER, listed } from '../model/wording.js';
import { blockButton } from '../../sdk/src/ui/chat/profile.js';
import { followButton, friendButtons } from './relations.js';
import { showReport } from '../../sdk/src/ui/report.js';

/**
 * @param {import('../model/session.js').Session} s
 * @param {string} id
 */
export function showProfile(s, id) {
  /** @type {'home' | 'moments'} */
  let feed = 'home';
  const actions = () => [
    !s.blocked().includes(id) && [button('Message', () => chatWith(s, id), 'primary'), friendButtons(s, id), followButton(s, id)],
    blockButton(s, id),
    iconButton('flag', 'Report this user', () => showReport(s, { user: id })),
  ];
  s.open(() => {
    if (watch(s.store.item('user.get', { user: id })).error?.code === 'not_found') return dialog(s, 'Profile', h('p.muted', null, NO_USER));
    return dialog(
      s,
      'Profile',
      h('.hero', null, avatar(s.withPresence(id), 'large'), h('h3.text', null, s.name(id)), h('p.muted.text', null, id)),
      id !== s.user && h('.actions.centred', null, actions()),
      segments({ home: 'Posts', moments: 'Moments' }, feed, (chosen) => (feed = chosen)),
      listed(s, 'post.list', { user: id, feed, limit: 10 }, (post) => postCard(s, post), 'There are none that you can see.'),
    );
  });
}
