import { button, iconButton } from '../../sdk/src/ui/controls.js';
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
  // The server lists no requests that a user has made, and does not say when one is declined.
  const requested = s.keep('follows requested', () => new Set());
  const add = async () => (await s.act('follow.add', { user: id }))?.state === 'requested' && requested.add(id);
  const remove = async () => (await s.act('follow.remove', { user: id })) && requested.delete(id);
  if (!s.following().includes(id)) return requested.has(id) ? button('Cancel follow request', remove) : button('Follow', add);
  requested.delete(id);
  return button('Unfollow', remove);
}

/**
 * The answers to someone who has asked to follow the user.
 * @param {Session} s
 * @param {string} id
 */
export function followRequestButtons(s, id) {
  return [button('Approve', () => s.act('follower.put', { user: id }), 'primary'), button('Decline', () => s.act('follower.remove', { user: id }))];
}

/**
 * @param {Session} s
 * @param {string} id
 */
export function removeFollowerButton(s, id) {
  const remove = () => confirmFirst(s, 'Remove follower', 'They are not told.', () => s.act('follower.remove', { user: id }));
  return iconButton('close', `Remove ${s.name(id)} from your followers`, remove);
}
