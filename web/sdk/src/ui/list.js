import { h, watch } from './dom.js';
import { explain, inWords } from './trouble.js';
import { english } from './words/english.js';

/** @import {Child} from './dom.js' */
/** @import {Words} from './words/english.js' */
/** @typedef {{loaded: boolean, error?: {code?: string, message: string}}} Status */

/**
 * @template T
 * @typedef {import('../index.js').Source<{items: T[], hasMore: boolean} & Status> & {loadMore: () => unknown}} Paged
 */

/**
 * A list's rows. It never just stops: it goes on, or says why it cannot.
 * @template T
 * @param {Paged<T>} list
 * @param {(item: T) => Child} row
 * @param {Child} [empty]
 * @param {Words} [words] Without them, an error is shown as the server put it.
 */
export function rows(list, row, empty, words) {
  const { items, hasMore, ...status } = watch(list);
  const isEmpty = items.length === 0 && !hasMore && status.loaded && !status.error;
  const emptyNote = typeof empty === 'string' ? h('p.muted', null, empty) : empty;
  return [items.map(row), hasMore && loadMore((words ?? english).showMore, items.length, () => list.loadMore()), isEmpty ? emptyNote : statusNote(status, words)];
}

/**
 * All of a list that has a bound, as its pages arrive.
 * @template T
 * @param {Paged<T>} list
 */
export function whole(list) {
  const { items, hasMore, error } = watch(list);
  if (hasMore && !error) list.loadMore();
  return items;
}

/**
 * @param {Status} status
 * @param {Words} [words]
 */
export function statusNote({ loaded, error }, words) {
  if (error) return h('p.muted.centred', null, words ? inWords(words, error) : explain(error));
  return !loaded && h('p.muted.centred', null, (words ?? english).waiting);
}

/**
 * A button that presses itself when it is scrolled into view.
 * @param {string} label
 * @param {unknown} position Changes with each page loaded.
 * @param {() => unknown} load
 */
export function loadMore(label, position, load) {
  const mounted = (/** @type {any} */ node) => {
    node.observer = new IntersectionObserver((entries) => entries.some((entry) => entry.isIntersecting) && load());
    node.observer.observe(node);
  };
  const removed = (/** @type {any} */ node) => node.observer.disconnect();
  return h('button.link.load-more', { type: 'button', key: `${label} ${position}`, onclick: load, mounted, removed }, label);
}
