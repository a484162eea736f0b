// Importing this defines <im-chat>. Where there is no DOM, as when a server renders the page, it does nothing.
import { ImChat } from './element.js';

export { ImChat };
export { chinese } from './words/chinese.js';
export { english } from './words/english.js';

/** @typedef {import('./chat/session.js').Contact} Contact */
/** @typedef {import('./chat/session.js').Place} Place */
/** @typedef {import('./words/english.js').Words} Words */

if (globalThis.customElements && !customElements.get('im-chat')) customElements.define('im-chat', ImChat);
