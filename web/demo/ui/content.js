// How text, avatars and attachments from users are shown.
import { dialog } from './dialog.js';
import { h } from './dom.js';
import { icon } from './icons.js';

/** @import {Attachment} from '../../sdk/src/index.js' */

const LINK = /(\bhttps?:\/\/[\w\-.~:/?#@!$&*+,;=%]*[\w/=#])/;

/**
 * Text in which http(s) addresses, and nothing else, are links.
 * @param {string | undefined} text
 */
export function richText(text = '') {
  return text.split(LINK).map((part, i) => (i % 2 ? link(part, part) : part));
}

/**
 * @param {string} href
 * @param {...import('./dom.js').Child} children
 */
function link(href, ...children) {
  return h('a', { href, target: '_blank', rel: 'noopener noreferrer' }, children);
}

/**
 * The address from which this page may load a file, if it is one of this server's.
 * @param {string | undefined} url
 */
export function ownFile(url = '') {
  const parsed = URL.parse(url, location.href);
  return parsed?.origin === location.origin && /\/v1\/files\/[^/]+$/.test(parsed.pathname) ? parsed.href : undefined;
}

/**
 * @param {{id: string, name: string, avatar?: string, online?: boolean, group?: boolean}} who
 * @param {'small' | 'medium' | 'large'} [size]
 */
export function avatar({ id, name, avatar: url, online, group }, size = 'medium') {
  const src = ownFile(url);
  const initial = group ? icon('people') : [...name][0]?.toUpperCase();
  return h(
    `span.avatar.${size}`,
    { class: { online }, style: { '--hue': hue(id) }, 'aria-hidden': true },
    src ? h('img', { src, alt: '' }) : initial,
  );
}

/**
 * A colour of its own for each ID.
 * @param {string} id
 */
export function hue(id) {
  return [...id].reduce((sum, char) => (sum * 41 + char.charCodeAt(0)) % 359, 7);
}

/**
 * @param {import('./dialog.js').DialogHost} host
 * @param {Attachment[] | undefined} list
 */
export function attachments(host, list = []) {
  const isPicture = (/** @type {Attachment} */ file) => /^image\/(png|jpeg|gif|webp|avif)$/.test(file.mime ?? '') && ownFile(file.url);
  const pictures = list.filter(isPicture);
  return [
    pictures.length > 0 && h('.pictures', { class: { several: pictures.length > 1 } }, pictures.map((file) => picture(host, file))),
    list.filter((file) => !isPicture(file)).map(fileLink),
  ];
}

/**
 * @param {import('./dialog.js').DialogHost} host
 * @param {Attachment} file
 */
function picture(host, { url, name = 'Picture', width, height }) {
  const enlarge = () => (host.dialog = () => dialog(host, name, h('img.enlarged', { src: ownFile(url), alt: name })));
  return h('button.picture', { type: 'button', onclick: enlarge }, h('img', { src: ownFile(url), alt: name, width, height }));
}

/** @param {Attachment} file */
function fileLink({ url, name }) {
  const href = ownFile(url) ?? (/^https?:\/\//i.test(url) ? url : undefined);
  return h('.file', null, icon('file'), href ? link(href, name || 'File') : name);
}
