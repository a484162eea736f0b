import { button } from '../ui/controls.js';
import { confirmFirst } from '../ui/dialog.js';

/** @import {Session} from '../model/session.js' */

/**
 * The next step of a friendship, whatever its state.
 * @param {Session} s
 * @param {string} id
 */
export function friendButtons(s, id) {
  const add = () => s.people.relate('friend.add', id);
  const remove = () => s.people.relate('friend.remove', id);
  switch (s.people.friendships.get(id)) {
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
  const following = s.people.following.has(id);
  return button(following ? 'Unfollow' : 'Follow', () => s.people.relate(following ? 'follow.remove' : 'follow.add', id));
}

/**
 * @param {Session} s
 * @param {string} id
 */
export function blockButton(s, id) {
  if (s.people.blocked.has(id)) return button('Unblock', () => s.people.relate('block.remove', id));
  const warning = 'This stops messages and posts both ways, and ends follows and friendship.';
  return button('Block', () => confirmFirst(s, 'Block', warning, () => s.people.relate('block.add', id)), 'danger');
}
