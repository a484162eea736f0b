import { button } from '../../sdk/src/ui/controls.js';
import { confirmFirst } from '../../sdk/src/ui/dialog.js';

/** @import {Session} from '../model/session.js' */

/**
 * The next step of a friendship, whatever its state.
 * @param {Session} s
 * @param {string} id
 */
export function friendButtons(s, id) {
  const add = () => s.act('friend.add', { user: id });
  const remove = () => s.act('friend.remove', { user: id });
  switch (['friends', 'incoming', 'outgoing'].find((state) => s.friends(state).includes(id))) {
    case 'friends':
      return button('Unfriend', () => confirmFirst(s, 'Unfriend', 'You will no longer see each other’s moments.', remove));
    case 'incoming':
      return [button('Accept', add, 'primary'), button('Decline', remove)];
    case 'outgoing':
      return button('Cancel request', remove);
    default:
      return button('Add friend', add);
  }
}

/**
 * @param {Session} s
 * @param {string} id
 */
export function followButton(s, id) {
  const following = s.following().includes(id);
  return button(following ? 'Unfollow' : 'Follow', () => s.act(following ? 'follow.remove' : 'follow.add', { user: id }));
}

/**
 * @param {Session} s
 * @param {string} id
 */
export function blockButton(s, id) {
  if (s.blocked().includes(id)) return button('Unblock', () => s.act('block.remove', { user: id }));
  const warning = 'This stops messages and posts both ways, and ends follows and friendship.';
  return button('Block', () => confirmFirst(s, 'Block', warning, () => s.act('block.add', { user: id })), 'danger');
}
