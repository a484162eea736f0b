import { h } from './dom.js';

/**
 * @param {number} x
 * @param {number} y
 * @param {number} r
 */
const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  back: 'M15 5l-7 7 7 7',
  bell: 'M4.5 17h15L18 14v-4a6 6 0 0 0-12 0v4zM10 20.5h4',
  camera: 'M5.5 6.5h8A2.5 2.5 0 0 1 16 9v6a2.5 2.5 0 0 1-2.5 2.5h-8A2.5 2.5 0 0 1 3 15V9a2.5 2.5 0 0 1 2.5-2.5zM16 11l5-3v8l-5-3',
  chart: 'M4 4v16h16M8 15l3.5-5 3.5 3 4.5-7',
  chat: 'M8 4h8a5 5 0 0 1 5 5v3a5 5 0 0 1-5 5h-5l-5 3.5V16.6A5 5 0 0 1 3 12V9a5 5 0 0 1 5-5z',
  check: 'M5 13l4.5 4.5L19 7',
  checks: 'M2 13l4.5 4.5L16 7M12 17l.5.5L22 7',
  clock: `${circle(12, 12, 8.5)}M12 7.5V12l3 2`,
  close: 'M6 6l12 12M18 6L6 18',
  compass: `${circle(12, 12, 9)}M15.5 8.5l-2 5-5 2 2-5z`,
  down: 'M6 9l6 6 6-6',
  edit: 'M4 20l1-4.5L16 4.5a2.4 2.4 0 0 1 3.5 3.5L8.5 19zM14.5 6l3.5 3.5',
  file: 'M6 3h8l5 5v13H6zM14 3v5h5',
  flag: 'M6 21V4M6 5h12l-2.5 4 2.5 4H6',
  hash: 'M9.5 4l-2 16M16.5 4l-2 16M4.5 9H20M4 15h15.5',
  heart: 'M12 20C6 16 3 12.5 3 9a4.7 4.7 0 0 1 9-1.8A4.7 4.7 0 0 1 21 9c0 3.5-3 7-9 11z',
  home: 'M4 10.5L12 4l8 6.5V20h-5.5v-6h-5v6H4z',
  image: `M6 4h12a2.5 2.5 0 0 1 2.5 2.5v11A2.5 2.5 0 0 1 18 20H6a2.5 2.5 0 0 1-2.5-2.5v-11A2.5 2.5 0 0 1 6 4zM4 17l5-5 4 4 2.5-2 4.5 4${circle(15.5, 9, 1.2)}`,
  info: `${circle(12, 12, 9)}M12 11v5.5M12 7.7v.1`,
  lock: 'M5.5 11h13v9h-13zM8.5 11V7.5a3.5 3.5 0 0 1 7 0V11',
  microphone: 'M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5.5 11a6.5 6.5 0 0 0 13 0M12 17.5V21',
  moments: `M5.5 7H8l1.5-2.5h5L16 7h2.5A2.5 2.5 0 0 1 21 9.5V17a2.5 2.5 0 0 1-2.5 2.5h-13A2.5 2.5 0 0 1 3 17V9.5A2.5 2.5 0 0 1 5.5 7z${circle(12, 13, 3.5)}`,
  mute: 'M4 9.5h3.5L12 5.5v13l-4.5-4H4zM16 9.5l5 5M21 9.5l-5 5',
  people: `${circle(9, 8, 3.5)}M2.5 20a6.5 6 0 0 1 13 0M16 4.8a3.5 3.5 0 0 1 0 6.4M18.5 15a6 6 0 0 1 3 5`,
  phone: 'M5 4h3.5l1.5 4.5L8 10a11 11 0 0 0 6 6l1.5-2 4.5 1.5V19a1.5 1.5 0 0 1-1.5 1.5A16 16 0 0 1 3.5 5.5A1.5 1.5 0 0 1 5 4z',
  pin: 'M8 4h8M9.5 4v6L6.5 14h11l-3-4V4M12 14v7',
  plus: 'M12 5v14M5 12h14',
  poll: 'M6 20v-8M12 20V4M18 20V9',
  reply: 'M9 6l-5 5 5 5M4 11h10a6 6 0 0 1 6 6v1',
  repost: 'M4 11V9a3 3 0 0 1 3-3h12M16 3l3 3-3 3M20 13v2a3 3 0 0 1-3 3H5M8 21l-3-3 3-3',
  send: 'M12 19V5M6 11l6-6 6 6',
  split: 'M3.5 5h7v14h-7zM13.5 5h7v14h-7z',
  theme: 'M20 14.5A8.5 8.5 0 1 1 9.5 4a7 7 0 0 0 10.5 10.5z',
  thread: 'M4 6h16M7 6v9a3 3 0 0 0 3 3h10M7 12h13',
  trash: 'M4 7h16M9.5 7V4h5v3M6 7l1 13h10l1-13M10 11v5M14 11v5',
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return h('svg.icon', { class: { pointing: name === 'back' || name === 'reply' }, viewBox: '0 0 24 24', 'aria-hidden': true }, h('path', { d: PATHS[name] }));
}
