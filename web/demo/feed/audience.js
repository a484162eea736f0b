import { Audience } from '../model/audience.js';
import { peoplePicker } from '../people/picker.js';
import { select } from '../ui/controls.js';
import { h } from '../ui/dom.js';
import { icon } from '../ui/icons.js';

/** @import {Session} from '../model/session.js' */

const MODES = { friends: 'All friends', only: 'Only some friends', except: 'All friends except', private: 'Only me' };

/** @param {Audience} audience */
export function audienceSelect(audience) {
  return select('Who can see it', MODES, audience.mode, (mode) => (audience.mode = mode));
}

/**
 * @param {Session} s
 * @param {Audience} audience
 */
export function audienceMembers(s, { mode, users }) {
  if (mode !== 'only' && mode !== 'except') return undefined;
  return peoplePicker(s, mode === 'only' ? 'Show to' : 'Hide from', [...new Set([...s.people.inState('friends'), ...users])], users);
}

/**
 * Tells the author of a restricted moment who can see it.
 * @param {Session} s
 * @param {import('../../sdk/src/index.js').Post} post
 */
export function audienceNote(s, post) {
  const { mode, users } = new Audience(post.visibility);
  if (mode === 'friends') return undefined;
  const names = [...users].map((id) => s.people.name(id)).join(', ');
  const text = { only: `Only ${names}`, except: `Hidden from ${names}`, private: 'Only me' }[mode];
  return h('span.audience', { title: text }, icon('lock'), h('span.clip', null, text));
}
