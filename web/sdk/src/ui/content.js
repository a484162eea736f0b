// How text, avatars and attachments from users are shown.
import { splitText } from './text.js';
import { dialog } from './dialog.js';
import { h } from './dom.js';
import { icon } from './icons.js';

/** @import {Attachment} from '../index.js' */
/** @import {Host} from './host.js' */

export const PICTURE_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp', 'image/avif'];

/**
 * Text in which http(s) addresses, and nothing else, are links.
 * @param {string | undefined} text
 * @param {(hashtag: string) => void} [openHashtag]
 */
export function richText(text = '', openHashtag) {
  return splitText(text).map(({ kind, text: part }) => {
    if (kind === 'link') return link(part, part);
    return kind === 'hashtag' && openHashtag ? h('button.hashtag', { onclick: () => openHashtag(part.slice(1)) }, part) : part;
  });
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
  // The server does not know of a prefix in front of it. Both the demo and the console are at its root.
  const parsed = URL.parse(url.replace(/^\/v1\//, 'v1/'), location.href);
  return parsed?.origin === location.origin && /\/v1\/files\/[^/]+$/.test(parsed.pathname) ? parsed.href : undefined;
}

/**
 * @param {{id: string, name: string, avatar?: string, online?: boolean, glyph?: import('./icons.js').IconName}} who
 * @param {'small' | 'medium' | 'large'} [size]
 */
export function avatar({ id, name, avatar: url, online, glyph }, size = 'medium') {
  const src = ownFile(url);
  const initial = glyph ? icon(glyph) : [...name][0]?.toUpperCase();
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

/** @param {Attachment} file */
export function isPicture(file) {
  return PICTURE_TYPES.includes(file.mime ?? '') && Boolean(ownFile(file.url));
}

/**
 * @param {Host} host
 * @param {Attachment[] | undefined} list
 * @param {() => Attachment[] | undefined} [current] Watches what carries them, which may be recalled or deleted.
 */
export function attachments(host, list = [], current = () => list) {
  const picture = (/** @type {Attachment} */ { url, name = 'Picture', width, height }) => {
    const enlarged = () =>
      current()?.some((file) => file.url === url)
        ? dialog(host, name, h('img.enlarged', { src: ownFile(url), alt: name }))
        : dialog(host, 'Picture', h('p.muted', null, 'This picture has been removed.'));
    return h('button.picture', { type: 'button', onclick: () => host.open(enlarged) }, h('img', { src: ownFile(url), alt: name, width, height }));
  };
  const pictures = list.filter(isPicture);
  return [
    pictures.length > 0 && h('.pictures', { class: { several: pictures.length > 1 } }, pictures.map(picture)),
    list.filter((file) => !isPicture(file)).map(fileLink),
  ];
}

/** @param {Attachment} file */
function fileLink({ url, name }) {
  const href = ownFile(url) ?? (/^https?:\/\//i.test(url) ? url : undefined);
  return h('.file', null, icon('file'), href ? link(href, name || 'File') : name);
}
