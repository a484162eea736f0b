// What several screens draw.
import { PICTURE_TYPES, avatar } from '../sdk/src/ui/content.js';
import { confirmFirst } from '../sdk/src/ui/dialog.js';
import { h, redraw } from '../sdk/src/ui/dom.js';
import { icon } from '../sdk/src/ui/icons.js';

/** @import {Child} from '../sdk/src/ui/dom.js' */
/** @import {Attachment} from '../sdk/src/index.js' */
/** @import {Console} from './console.js' */

/**
 * @param {string} title
 * @param {...Child} children
 */
export function card(title, ...children) {
  return h('section.card.stack', { 'aria-label': title }, h('h3', null, title), children);
}

/**
 * @param {Child} label
 * @param {() => unknown} onclick
 */
export function link(label, onclick) {
  return h('button.link', { type: 'button', onclick }, label);
}

/**
 * @param {string} text
 * @param {'good' | 'warn' | 'bad' | 'quiet'} [tone]
 */
export function chip(text, tone) {
  return h(tone ? `span.chip.${tone}` : 'span.chip', null, text);
}

/**
 * A row of a list: a heading with its chips, and then lines, of which a string is a note.
 * @param {string} key
 * @param {Child} heading
 * @param {Child} chips
 * @param {...Child} lines
 */
export function entry(key, heading, chips, ...lines) {
  const body = lines.map((line) => (line && typeof line === 'string' ? h('p.muted.text', null, line) : line));
  return h('.entry', { key }, h('.line', null, h('strong.text.grow', null, heading), chips), body);
}

/** @param {...Child} links */
export function actions(...links) {
  return links.some(Boolean) && h('.actions.links', null, links);
}

/**
 * A link that asks first, and is left out for a key that may not use it.
 * @param {Console} c
 * @param {string} label
 * @param {string} warning
 * @param {Parameters<Console['act']>} action
 */
export function confirmed(c, label, warning, ...action) {
  return c.can(action[0]) && link(label, () => confirmFirst(c, label, warning, () => c.act(...action)));
}

/**
 * @param {string} label
 * @param {number} share From 0 to 1.
 */
export function meter(label, share) {
  return h('.meter', { role: 'progressbar', 'aria-label': label, 'aria-valuenow': Math.round(share * 100), style: { '--share': share } });
}

/**
 * @param {string} id
 * @param {string} name
 * @param {string} note
 * @param {(() => unknown) | false} open
 * @param {...Child} chips
 */
export function person(id, name, note, open, ...chips) {
  const text = h('span.grow', null, h('strong.clip', null, name || id), h('span.muted.clip', null, note));
  return h(open ? 'button.person' : '.person', { key: id, onclick: open || undefined }, avatar({ id, name: name || id }), text, chips);
}

/**
 * A file on this server is fetched with the key, since one that only a report still carries is served to nobody
 * else. A picture is therefore drawn on a canvas: an `img` can send no key, and the page's policy forbids `blob:`.
 * @param {Console} c
 * @param {Pick<Attachment, 'url' | 'name' | 'mime'>} file
 */
export function attachment(c, { url, name = 'File', mime = '' }) {
  const address = URL.parse(url, location.href);
  const path = /\/v1\/files\/[\w-]+$/.exec(address?.pathname ?? '')?.[0];
  const unshown = c.keep('unshown pictures', () => new Set());
  const draw = async (/** @type {HTMLCanvasElement} */ canvas) => {
    try {
      const picture = await createImageBitmap(await c.bytes(path ?? ''));
      Object.assign(canvas, { width: picture.width, height: picture.height }).getContext('2d')?.drawImage(picture, 0, 0);
    } catch {
      unshown.add(url);
      redraw();
    }
  };
  const isElsewhere = address?.origin !== location.origin && /^https?:$/.test(address?.protocol ?? '');
  const original = (isElsewhere || unshown.has(url)) && h('a.muted', { href: isElsewhere ? address?.href : path?.slice(1), target: '_blank', rel: 'noopener noreferrer' }, `Open at ${address?.host}`);
  return h(
    '.attachment',
    { key: url },
    path && PICTURE_TYPES.includes(mime) && !unshown.has(url) && h('canvas', { role: 'img', 'aria-label': name, width: 0, height: 0, mounted: draw }),
    h('.file', null, icon('file'), path ? link(name, () => c.download(path, name)) : name, original),
  );
}
