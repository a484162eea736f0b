// Who may see a moment.
import { peoplePicker } from '../../sdk/src/ui/picker.js';
import { select } from '../../sdk/src/ui/controls.js';
import { h } from '../../sdk/src/ui/dom.js';
import { icon } from '../../sdk/src/ui/icons.js';

/** @import {Visibility} from '../../sdk/src/index.js' */
/** @import {Session} from '../model/session.js' */
/** @typedef {{mode: keyof typeof MODES, users: string[]}} Audience In the shape of the form that chooses it. */

const MODES = { friends: 'All friends', only: 'Only some friends', except: 'All friends except', private: 'Only me' };

/**
 * @param {Visibility | undefined} visibility
 * @returns {Audience}
 */
export function audienceOf(visibility) {
  const { only, except = [] } = visibility ?? {};
  if (only) return { mode: only.length > 0 ? 'only' : 'private', users: only };
  return { mode: except.length > 0 ? 'except' : 'friends', users: except };
}

/**
 * @param {Audience} audience
 * @returns {Visibility | undefined}
 */
export function visibilityOf({ mode, users }) {
  return { friends: undefined, only: { only: users }, except: { except: users }, private: { only: [] } }[mode];
}

/** @param {Audience} audience Whether it is to name some friends, and names none. */
export function namesNobody({ mode, users }) {
  return (mode === 'only' || mode === 'except') && users.length === 0;
}

/**
 * @param {Session} s
 * @param {Audience} audience
 * @param {(audience: Audience) => unknown} change
 */
export function audienceControls(s, { mode, users }, change) {
  const chosen = {
    has: (/** @type {string} */ id) => users.includes(id),
    add: (/** @type {string} */ id) => change({ mode, users: [...users, id] }),
    delete: (/** @type {string} */ id) => change({ mode, users: users.filter((other) => other !== id) }),
  };
  const label = { only: 'Show to', except: 'Hide from', friends: '', private: '' }[mode];
  return {
    // The ticks go, or those who were to see it would become those it is hidden from.
    mode: select('Who can see it', MODES, mode, (next) => change({ mode: next, users: [] })),
    users: label && peoplePicker(s, label, [...new Set([...s.friends('friends'), ...users])], chosen),
  };
}

/**
 * Tells the author of a restricted moment who can see it.
 * @param {Session} s
 * @param {Visibility | undefined} visibility
 */
export function audienceNote(s, visibility) {
  const { mode, users } = audienceOf(visibility);
  if (mode === 'friends') return undefined;
  const names = users.map((id) => s.name(id)).join(', ');
  const text = { only: `Only ${names}`, except: `Hidden from ${names}`, private: 'Only me' }[mode];
  return h('span.audience', { title: text }, icon('lock'), h('span.clip', null, text));
}
