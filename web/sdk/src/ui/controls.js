import { h, redraw } from './dom.js';
import { icon } from './icons.js';

/** @import {Child} from './dom.js' */
/** @import {IconName} from './icons.js' */
/** @typedef {Record<'add' | 'delete', (item: string) => unknown> & {has: (item: string) => boolean}} Choices Such as a Set. */

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {'plain' | 'primary' | 'danger'} [kind]
 */
export function button(label, onclick, kind = 'plain') {
  return h(`button.button.${kind}`, { type: 'button', onclick }, label);
}

/**
 * @param {string} label
 * @param {boolean} [disabled]
 */
export function submit(label, disabled = false) {
  return h('button.button.primary', { disabled }, label);
}

/**
 * @param {IconName} name
 * @param {string} label
 * @param {(event: any) => unknown} onclick
 */
export function iconButton(name, label, onclick) {
  return h(`button.icon-button.is-${name}`, { type: 'button', title: label, 'aria-label': label, onclick }, icon(name));
}

/**
 * @param {string} selector
 * @param {(form: HTMLFormElement) => unknown} onsubmit
 * @param {...Child} children
 */
export function form(selector, onsubmit, ...children) {
  const handle = (/** @type {any} */ event) => {
    event.preventDefault();
    onsubmit(event.target);
  };
  return h(`form.${selector}`, { onsubmit: handle }, children);
}

/**
 * The props that tie an input to a property of `state`.
 * @template {string} Key
 * @param {{[K in NoInfer<Key>]: string}} state
 * @param {Key} key
 */
export function bind(state, key) {
  return { value: state[key], autocomplete: 'off', oninput: (/** @type {any} */ event) => (state[key] = event.target.value) };
}

/**
 * @param {string} label
 * @param {Record<string, any>} props
 * @param {string} [tag]
 */
export function field(label, props, tag = 'input') {
  return h('label.field', null, h('span', null, label), h(tag, { dir: 'auto', ...props }));
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} onchange
 */
export function toggle(label, checked, onchange) {
  const props = { type: 'button', role: 'switch', 'aria-checked': checked, onclick: () => onchange(!checked) };
  return h('button.toggle', props, h('span', null, label), h('span.track'));
}

/**
 * A checkbox that keeps `item` in or out of `chosen`.
 * @param {Choices} chosen
 * @param {string} item
 */
export function checkbox(chosen, item) {
  const oninput = (/** @type {any} */ event) => (event.target.checked ? chosen.add(item) : chosen.delete(item));
  return h('input', { type: 'checkbox', checked: chosen.has(item), oninput });
}

/**
 * @param {string} label
 * @param {Record<string, string>} options Labels by value.
 * @param {string} value
 * @param {(value: any) => unknown} choose
 */
export function select(label, options, value, choose) {
  const props = { 'aria-label': label, value, oninput: (/** @type {any} */ event) => choose(event.target.value) };
  return h('select', props, Object.entries(options).map(([key, text]) => h('option', { key, value: key }, text)));
}

/**
 * A button that opens the file chooser.
 * @param {Child} content
 * @param {Record<string, any>} props For the input.
 * @param {(files: File[]) => unknown} choose
 */
export function filePicker(content, props, choose) {
  const onchange = (/** @type {any} */ event) => {
    choose([...event.target.files]);
    event.target.value = '';
  };
  const look = typeof content === 'string' ? 'button.plain' : 'icon-button';
  return h(`label.${look}`, { title: props['aria-label'] }, content, h('input.unseen', { type: 'file', ...props, onchange }));
}

/** @param {number} n */
export function badge(n) {
  return n > 0 && h('span.badge', null, n > 99 ? '99+' : n);
}

/**
 * @param {IconName} name
 * @param {string} title
 * @param {string} text
 * @param {...Child} actions
 */
export function emptyState(name, title, text, ...actions) {
  return h('.empty', null, h('.empty-icon', null, icon(name)), h('h3', null, title), h('p', null, text), actions);
}

/**
 * Buttons of which one is chosen.
 * @param {Record<string, string>} options Labels by value.
 * @param {string} value
 * @param {(value: any) => unknown} choose
 */
export function segments(options, value, choose) {
  return h('.segments', null, Object.entries(options).map(([key, text]) => h('button', { key, 'aria-pressed': key === value, onclick: () => choose(key) }, text)));
}

/** What is typed into a search box, and what to search for once the typing pauses. */
export class Search {
  typed = '';
  query = '';
  #timer = 0;

  /** @param {string} label */
  box(label) {
    return h('input.search', { ...this.input(), type: 'search', placeholder: label, 'aria-label': label });
  }

  /** The props of its text box. */
  input() {
    const oninput = (/** @type {any} */ event) => {
      this.typed = event.target.value;
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => {
        this.query = this.typed.trim();
        redraw();
      }, 250);
    };
    return { value: this.typed, autocomplete: 'off', oninput };
  }
}

/** Drops the second click of a double click, which would act on whatever had taken the first one's place. */
export function ignoreDoubleClicks() {
  let last = { x: 0, y: 0, timeStamp: -Infinity };
  const onclick = (/** @type {any} */ event) => {
    // A touch screen does not count its clicks.
    const tappedAgain = event.pointerType === 'touch' && event.timeStamp - last.timeStamp < 400 && Math.hypot(event.x - last.x, event.y - last.y) < 16;
    last = event;
    if (!event.composedPath()[0].closest?.('button') || event.detail === 0 || (event.detail === 1 && !tappedAgain)) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener('click', onclick, { capture: true });
}

/**
 * Whether a key belongs to an input method that is composing Chinese or
 * Japanese. Safari ends the composition first, and leaves only the key code.
 * @param {KeyboardEvent} event
 */
export function composing(event) {
  return event.isComposing || event.keyCode === 229;
}

/**
 * Moves the focus among a list's items with the up and down arrows.
 * @param {string} selector
 */
export function arrowKeys(selector) {
  return (/** @type {any} */ event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[/** @type {string} */ (event.key)];
    if (!step) return;
    const items = [...event.currentTarget.querySelectorAll(selector)];
    items[items.indexOf(event.target.closest(selector)) + step]?.focus();
    event.preventDefault();
  };
}
