// Finds messages, posts, comments, notices and conversations wherever a snapshot holds them.

/**
 * Returns a thing as it is, a replacement for it, or nothing if it is to go.
 * @typedef {(thing: any) => any} Rule
 */

// The fields in which a snapshot, or a thing in it, holds other things. An application's `custom` is not among them.
const NESTED = ['items', 'latest', 'archived', 'requests', 'value', 'last_message', 'repost', 'recent_comments', 'comment'];

/** @param {any} thing */
export const isMessage = (thing) => 'conv' in thing && 'version' in thing;
/** @param {any} thing */
export const isConversation = (thing) => 'conv' in thing && 'unread' in thing;
/** @param {any} thing */
export const isPostOrComment = (thing) => 'author' in thing;
/** @param {any} thing */
export const isNotice = (thing) => 'title' in thing && 'expires_at' in thing;

/**
 * @param {(thing: any) => unknown} isGone
 * @returns {Rule}
 */
export const without = (isGone) => (thing) => (isGone(thing) ? undefined : thing);

/**
 * Applies a rule to all that is inside a snapshot or a thing. If nothing changes, it returns the same object.
 * @template {Record<string, any>} T
 * @param {T} holder
 * @param {Rule} rule
 * @returns {T}
 */
export function sift(holder, rule) {
  let sifted = holder;
  for (const field of NESTED) {
    const held = holder[field];
    if (!held || typeof held !== 'object') continue;
    const before = [held].flat();
    const after = before.map(rule).flatMap((thing) => (thing ? [sift(thing, rule)] : []));
    if (before.every((thing, i) => thing === after[i])) continue;
    // The server, too, shows a repost whose original is gone with null in its place.
    const absent = field === 'repost' ? null : undefined;
    sifted = { ...sifted, [field]: Array.isArray(held) ? after : (after[0] ?? absent) };
  }
  return sifted;
}

/**
 * All that is inside a snapshot.
 * @param {Record<string, any>} snapshot
 */
export function thingsIn(snapshot) {
  /** @type {any[]} */
  const things = [];
  sift(snapshot, (thing) => (things.push(thing), thing));
  return things;
}

/**
 * What is inside one snapshot, less the items that another shares with it at the start and the end of each list.
 * @param {Record<string, any>} snapshot
 * @param {Record<string, any>} other
 */
export function thingsApartFrom(snapshot, other) {
  const apart = NESTED.map((field) => {
    const [own, theirs] = [snapshot[field], other[field]];
    if (!Array.isArray(own) || !Array.isArray(theirs)) return [field, own];
    let [start, end] = [0, own.length];
    while (start < end && own[start] === theirs[start]) start++;
    while (start < end && own[end - 1] === theirs[end - 1 - own.length + theirs.length]) end--;
    return [field, own.slice(start, end)];
  });
  return thingsIn(Object.fromEntries(apart));
}
