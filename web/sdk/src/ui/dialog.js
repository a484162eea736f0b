import { button, composing, iconButton } from './controls.js';
import { focused, h } from './dom.js';

/** @import {Child} from './dom.js' */
/** @import {Host} from './host.js' */

/**
 * A dialog that covers only its own pane, so that the other user stays in view.
 * @param {Host} host
 * @param {string} title
 * @param {...Child} children
 */
export function dialog(host, title, ...children) {
  const close = () => host.close();
  const opener = focused();
  const props = {
    role: 'dialog',
    'aria-label': title,
    tabindex: -1,
    onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === 'Escape' && !composing(event) && close(),
    mounted: (/** @type {any} */ node) => {
      node.opener = opener;
      (node.querySelector('[data-focus]') ?? node).focus();
    },
    // A button that removes itself would otherwise take the focus with it.
    updated: (/** @type {HTMLElement} */ node) => !focused() && node.focus(),
    // What the dialog led to may have taken the focus already.
    removed: (/** @type {any} */ node) => !focused() && node.opener?.focus(),
  };
  return h(
    '.scrim',
    { key: title, onmousedown: (/** @type {MouseEvent} */ event) => event.target === event.currentTarget && event.detail < 2 && close() },
    h('section.dialog', props, h('header', null, h('h2', null, title), iconButton('close', host.words.close, close)), h('.dialog-body', null, children)),
  );
}

/**
 * Asks before something that cannot be undone.
 * @param {Host} host
 * @param {string} action
 * @param {string} warning
 * @param {() => unknown} proceed
 */
export function confirmFirst(host, action, warning, proceed) {
  const previous = host.dialog;
  const back = () => (previous ? host.open(previous) : host.close());
  const accept = () => {
    back();
    proceed();
  };
  host.open(() => dialog(host, host.words.confirm(action), h('p.text', null, warning), h('.actions', null, button(host.words.cancel, back), button(action, accept, 'danger'))));
}
