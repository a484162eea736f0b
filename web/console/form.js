import { bind } from '../sdk/src/ui/controls.js';
import { h, redraw } from '../sdk/src/ui/dom.js';
import { explain } from '../sdk/src/ui/trouble.js';

/** @import {Child} from '../sdk/src/ui/dom.js' */
/** @import {Console, Op} from './console.js' */

/** What is typed into a form, and what is wrong with it. Its inputs are named as the API's fields are. */
export class Form {
  #console;
  #blank;
  #busy = false;
  /** @type {{field?: string, text: string} | undefined} */
  #fault;
  #faultIsNew = false;
  /** @type {Map<string, {label: string, rule?: string}>} The fields that are on show. */
  #fields = new Map();
  /** @type {Map<string, string>} The `client_id` of each request that may or may not have been stored. */
  #unanswered = new Map();

  /**
   * @param {Console} c
   * @param {Record<string, any>} blank
   */
  constructor(c, blank) {
    this.#console = c;
    this.#blank = blank;
    this.values = structuredClone(blank);
  }

  /**
   * @param {string} selector
   * @param {() => unknown} onsubmit
   * @param {() => Child} children
   */
  view(selector, onsubmit, children) {
    const submit = (/** @type {any} */ event) => {
      event.preventDefault();
      const wrong = [...event.target.elements].find((input) => input.validity.badInput || (input.required && !input.value.trim()));
      if (wrong) return this.refuse(wrong.name, wrong.validity.badInput ? 'Finish the date and the time, or clear them.' : 'Fill this in.');
      this.#fault = undefined;
      if (!this.#busy) onsubmit();
    };
    const oninput = (/** @type {any} */ event) => {
      if (event.target.closest('.group')?.dataset.field === this.#fault?.field) this.#fault = undefined;
    };
    const updated = (/** @type {HTMLElement} */ node) => {
      if (this.#faultIsNew) /** @type {HTMLElement | null} */ (node.querySelector('.faulty :is(input, textarea, select)'))?.focus();
      this.#faultIsNew = false;
    };
    this.#fields.clear();
    const drawn = children();
    const isElsewhere = this.#fault && !this.#fields.has(this.#fault.field ?? '');
    return h(`form.${selector}`, { novalidate: '', onsubmit: submit, oninput, updated, 'aria-busy': this.#busy }, drawn, isElsewhere && this.#faultNote());
  }

  /**
   * @param {string} name
   * @param {string} label
   * @param {Record<string, any>} [props] Also `tag`, and `rule`, which says in words what the API says with a pattern.
   */
  field(name, label, { tag = 'input', rule, ...props } = {}) {
    const input = h(tag, { ...bind(this.values, name), name, 'aria-invalid': this.#fault?.field === name, ...props });
    return this.group(name, label, h('label.field', null, h('span', null, label), input), rule);
  }

  /**
   * @param {string} name
   * @param {string} label
   * @param {Record<string, string>} options Labels by value.
   */
  select(name, label, options) {
    const choices = Object.entries(options).map(([value, text]) => h('option', { key: value, value }, text));
    return this.group(name, label, h('.field', null, h('span', null, label), h('select', { ...bind(this.values, name), 'aria-label': label }, choices)));
  }

  /**
   * Controls that stand for one field, with its fault below them.
   * @param {string} name
   * @param {string} label
   * @param {Child} controls
   * @param {string} [rule]
   */
  group(name, label, controls, rule) {
    this.#fields.set(name, { label, rule });
    const faulty = this.#fault?.field === name;
    return h('.group', { key: name, 'data-field': name, class: { faulty } }, controls, faulty && this.#faultNote());
  }

  /**
   * @param {string | undefined} field
   * @param {string} text
   */
  refuse(field, text) {
    this.#fault = { field, text };
    this.#faultIsNew = true;
    redraw();
  }

  /**
   * Sends a request, and shows a refusal at its field.
   * @param {Op} op
   * @param {Record<string, unknown>} fields
   * @param {Parameters<Console['act']>[2]} success
   * @param {File} [file]
   */
  async send(op, fields, success, file) {
    const refused = (/** @type {any} */ error) => {
      const isRefusal = error.field || ['invalid', 'too_large', 'conflict'].includes(error.code);
      if (isRefusal) this.refuse(error.field, this.#reworded(error));
      // A form in a dialog that has closed can show nothing.
      return isRefusal && Boolean(document.querySelector('form[aria-busy=true]'));
    };
    this.#fault = undefined;
    this.#busy = true;
    const result = await this.#console.act(op, fields, success, { file, refused });
    this.#busy = false;
    return result;
  }

  /**
   * Sends a request that takes a `client_id`. After a lost reply, the same request has the same one.
   * @param {Op} op
   * @param {Record<string, unknown>} fields
   * @param {string} success
   */
  async create(op, fields, success) {
    const content = JSON.stringify(fields);
    if (!this.#unanswered.has(content)) this.#unanswered.set(content, crypto.getRandomValues(new Uint32Array(3)).join('-'));
    const result = await this.send(op, { ...fields, client_id: this.#unanswered.get(content) }, success);
    if (result) this.#unanswered.delete(content);
    return result;
  }

  /** @param {Record<string, any>} [values] */
  reset(values) {
    this.values = { ...structuredClone(this.#blank), ...values };
    this.#fault = undefined;
  }

  /**
   * Puts the form's labels in place of the API's names.
   * @param {{field?: string, message: string}} error
   */
  #reworded({ field = '', message }) {
    const rule = this.#fields.get(field)?.rule;
    if (rule && message.includes(' must match ')) return rule;
    const names = /"(?:\\.|[^"])*"|^(?:each of )?[a-z._]+|\b[a-z]+[._][a-z._]+/g;
    const label = (/** @type {string} */ name) => {
      const known = this.#fields.get(name.replace('each of ', ''));
      return known ? `${name.startsWith('each of ') ? 'each entry of ' : ''}“${known.label}”` : name;
    };
    return explain({ message: message.replace(names, label) });
  }

  #faultNote() {
    return h('p.fault', { role: 'alert' }, this.#fault?.text);
  }
}

/**
 * A time as the API takes it, from a `datetime-local` input.
 * @param {string} local
 */
export function timeOf(local) {
  return local ? new Date(local).toISOString() : undefined;
}

/** The props of such an input. Without a `max`, a year takes six digits. */
export const TIME_INPUT = { type: 'datetime-local', max: '9999-12-30T00:00' };

/** The props of an input that `splitIds` reads. */
export const LIST_INPUT = { tag: 'textarea', placeholder: 'With commas or lines between' };

/** What the name of a filter or a key may be. */
export const NAME_RULE = 'Use up to 64 letters, digits, dots, dashes and underscores, and no dot first.';
