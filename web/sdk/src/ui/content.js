// How text, avatars and attachments from users are shown.
import { Observable } from '../store/observable.js';
import { splitText } from '../text.js';
import { dialog } from './dialog.js';
import { h, watch } from './dom.js';
import { icon } from './icons.js';

/** @import {Attachment} from '../index.js' */
/** @import {Host} from './host.js' */
/** @typedef {{id: string, name: string, avatar?: string, server?: string, online?: boolean, glyph?: import('./icons.js').IconName}} Face */

export const PICTURE_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp', 'image/avif'];

/** The addresses of pictures that could not be fetched, or were not pictures. Each is shown as a link or an initial instead. */
const unshown = new Observable(/** @type {Set<string>} */ (new Set()));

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
 * The address at which a server has a picture, if it is an upload. Only that server is asked, whatever host the link names.
 * @param {string | undefined} url
 * @param {string} server
 */
export function pictureAddress(url = '', server) {
  const [, file] = /\/(v1\/files\/[^/]+)$/.exec(URL.parse(url, server)?.pathname ?? '') ?? [];
  const address = file && new URL(file, server).href;
  return address && !watch(unshown).has(address) ? address : undefined;
}

/**
 * @param {string} src From `pictureAddress`, which stops giving it if it fails.
 * @param {Record<string, any>} props
 */
export function image(src, props) {
  return h('img', { src, ...props, onerror: () => unshown.set(new Set(unshown.getSnapshot()).add(src)) });
}

/** Has the pictures that failed tried again, for when the connection is back. */
export function retryPictures() {
  if (unshown.getSnapshot().size > 0) unshown.set(new Set());
}

/**
 * @param {Face} who
 * @param {'small' | 'medium' | 'large'} [size]
 */
export function avatar({ id, name, avatar: url, server = location.href, online, glyph }, size = 'medium') {
  const src = url && pictureAddress(url, server);
  const initial = glyph ? icon(glyph) : [...name][0]?.toUpperCase();
  return h(`span.avatar.${size}`, { class: { online }, style: { '--hue': hue(id) }, 'aria-hidden': true }, src ? image(src, { alt: '' }) : initial);
}

/**
 * A colour of its own for each ID.
 * @param {string} id
 */
export function hue(id) {
  return [...id].reduce((sum, char) => (sum * 41 + char.charCodeAt(0)) % 359, 7);
}

/**
 * The address at which to show an attachment, if it is a picture that can be shown.
 * @param {Host} host
 * @param {Attachment} file
 */
export function pictureOf(host, { mime = '', url }) {
  return PICTURE_TYPES.includes(mime) ? pictureAddress(url, host.server) : undefined;
}

/**
 * @param {Host} host
 * @param {Attachment[] | undefined} list
 * @param {() => Attachment[] | undefined} [current] Watches what carries them, which may be recalled or deleted.
 */
export function attachments(host, list = [], current = () => list) {
  const picture = (/** @type {Attachment} */ file) => {
    const { url, width, height } = file;
    const [src, name] = [String(pictureOf(host, file)), file.name || host.words.picture];
    const enlarged = () =>
      current()?.some((other) => other.url === url)
        ? dialog(host, name, h('img.enlarged', { src, alt: name }))
        : dialog(host, host.words.picture, h('p.muted', null, host.words.pictureRemoved));
    return h('button.picture', { type: 'button', onclick: () => host.open(enlarged) }, image(src, { alt: name, width, height }));
  };
  const pictures = list.filter((file) => pictureOf(host, file));
  return [
    pictures.length > 0 && h('.pictures', { class: { several: pictures.length > 1 } }, pictures.map(picture)),
    list.filter((file) => !pictures.includes(file)).map((file) => fileLink(host, file)),
  ];
}

/**
 * @param {Host} host
 * @param {Attachment} file
 */
function fileLink(host, { url, name }) {
  // The server does not know of a prefix in front of it.
  const href = url.startsWith('/v1/files/') ? new URL(url.slice(1), host.server).href : isWebAddress(url) && url;
  return h('.file', null, icon('file'), href ? link(href, name || host.words.file) : name);
}

/**
 * What the server found at a link.
 * @param {Host} host
 * @param {import('../index.js').LinkPreview} preview
 */
export function linkPreview(host, { url, title, description, image: picture }) {
  if (!isWebAddress(url)) return undefined;
  const src = picture && pictureAddress(picture, host.server);
  const text = h('span.grow', null, h('strong.clip', null, title), description && h('span.description', null, h('bdi', null, description)), h('span.clip', null, URL.parse(url)?.host));
  return h('.link-preview', { key: url }, link(url, text, src && image(src, { alt: '' })));
}

/** @param {string} url */
function isWebAddress(url) {
  return /^https?:\/\//i.test(url);
}
