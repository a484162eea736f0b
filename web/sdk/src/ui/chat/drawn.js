// A browser's work for each frame grows with the rows in the page, seen or not, so a long history draws only those
// near the view. Moving the range moves the scroll position, which cuts short a glide, so it moves seldom.

import { firstWhere } from '../scroll.js';

/**
 * The `seq` of the first and of the last message to draw. An infinite bound takes in whatever is loaded on its side.
 * @typedef {{from: number, to: number}} Range
 */

/** @type {Range} */
export const EVERYTHING = { from: -Infinity, to: Infinity };

// How many rows are drawn on each side of the view: at least, just after a move, and at most.
const MARGIN = { least: 25, usual: 75, most: 150 };

/**
 * The range to draw next. It is the same object for as long as the view is well inside it.
 * @param {Range} range
 * @param {{seq: number}[]} items
 * @param {import('../scroll.js').Position} position
 * @param {number | undefined} wanted A message that is about to be scrolled to, or Infinity for the latest.
 * @returns {Range}
 */
export function rangeAround(range, items, position, wanted) {
  const [first, last] = comingView(items, position, wanted);
  const [start, end] = indexesOf(range, items);
  const suits = (/** @type {number} */ margin, /** @type {number} */ bound) => margin <= MARGIN.most && (margin >= MARGIN.least || !Number.isFinite(bound));
  if (suits(first - start, range.from) && suits(end - 1 - last, range.to)) return range;
  const [from, to] = [first - MARGIN.usual, last + MARGIN.usual];
  return { from: from > 0 ? items[from].seq : -Infinity, to: to < items.length - 1 ? items[to].seq : Infinity };
}

/**
 * Where a range starts and ends among the items, as `slice` takes them.
 * @param {Range} range
 * @param {{seq: number}[]} items
 */
export function indexesOf({ from, to }, items) {
  return [indexFrom(items, from), indexFrom(items, to + 1)];
}

/**
 * The indexes of the first and the last item that will be in view after this drawing.
 * @param {{seq: number}[]} items
 * @param {import('../scroll.js').Position} position
 * @param {number | undefined} wanted
 */
function comingView(items, { inView, atEnd }, wanted) {
  const latest = items.length - 1;
  const nearest = (/** @type {number} */ seq) => Math.min(indexFrom(items, seq), latest);
  const [first, last] = (inView ?? [Infinity, Infinity]).map(nearest);
  if (wanted && items[nearest(wanted)]?.seq === wanted) return [nearest(wanted), nearest(wanted)];
  return atEnd || wanted === Infinity ? [latest - (last - first), latest] : [first, last];
}

/**
 * The index of the first item at or after a `seq`.
 * @param {{seq: number}[]} items
 * @param {number} seq
 */
function indexFrom(items, seq) {
  return firstWhere(items.length, (i) => items[i].seq >= seq);
}
