const DAY_MS = 86_400_000;
const clockFormat = new Intl.DateTimeFormat(undefined, { timeStyle: 'short' });
const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium' });

/** @param {string} time */
export function clock(time) {
  return clockFormat.format(new Date(time));
}

/** @param {string} time */
export function day(time) {
  const days = Math.round((new Date().setHours(0, 0, 0, 0) - new Date(time).setHours(0, 0, 0, 0)) / DAY_MS);
  return ['Today', 'Yesterday'][days] ?? dateFormat.format(new Date(time));
}

/**
 * The time of day for today, and the day otherwise.
 * @param {string} time
 */
export function shortTime(time) {
  return day(time) === 'Today' ? clock(time) : day(time);
}

/** @param {string} time */
export function dayAndTime(time) {
  return `${day(time)}, ${clock(time)}`;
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
