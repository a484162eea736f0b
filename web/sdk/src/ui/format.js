import { ensure } from '../store/observable.js';
import { watch } from './dom.js';
import { english } from './words/english.js';

const DAY_MS = 86_400_000;
// A timer set for midnight would be late after the device has slept.
const LOOK_MS = 60_000;

/** @type {Map<string | undefined, Record<'clock' | 'date', Intl.DateTimeFormat>>} By locale. */
const formats = new Map();

/** @type {import('../index.js').Source<number>} The start of the present day. */
const today = {
  getSnapshot: () => new Date().setHours(0, 0, 0, 0),
  subscribe(listener) {
    let timer = 0;
    const wait = () => (timer = setTimeout(() => (wait(), listener()), Math.min(new Date().setHours(24, 0, 0, 0) - Date.now(), LOOK_MS)));
    wait();
    return () => clearTimeout(timer);
  },
};

/** @param {string | undefined} locale */
function formatsOf(locale) {
  return ensure(formats, locale, () => ({ clock: new Intl.DateTimeFormat(locale, { timeStyle: 'short' }), date: new Intl.DateTimeFormat(locale, { dateStyle: 'medium' }) }));
}

/** @param {string} time */
function daysSince(time) {
  return Math.round((watch(today) - new Date(time).setHours(0, 0, 0, 0)) / DAY_MS);
}

/** @param {string} time */
export function clock(time, words = english) {
  return formatsOf(words.locale).clock.format(new Date(time));
}

/** @param {string} time */
export function day(time, words = english) {
  return [words.today, words.yesterday][daysSince(time)] ?? formatsOf(words.locale).date.format(new Date(time));
}

/**
 * The time of day for today, and the day otherwise.
 * @param {string} time
 */
export function shortTime(time, words = english) {
  return daysSince(time) === 0 ? clock(time, words) : day(time, words);
}

/** @param {string} time */
export function dayAndTime(time, words = english) {
  return `${day(time, words)}, ${clock(time, words)}`;
}

/**
 * @param {number} n
 * @param {string} noun
 */
export function count(n, noun) {
  return `${n.toLocaleString()} ${noun}${n === 1 ? '' : 's'}`;
}

/**
 * Reads IDs typed with commas between them, or pasted one to a line.
 * @param {string} text
 */
export function splitIds(text) {
  return text
    .split(/[,，\t\r\n]/)
    .map((id) => id.trim())
    .filter(Boolean);
}
