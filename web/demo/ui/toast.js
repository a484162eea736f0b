import { h, redraw } from './dom.js';

/** A passing message, mostly about something that failed. */
export class Toast {
  #text = '';
  #timer = 0;

  /** @param {string} text */
  show(text) {
    this.#text = text;
    clearTimeout(this.#timer);
    if (text) this.#timer = setTimeout(() => this.show(''), 5000);
    redraw();
  }

  /**
   * Waits for some work and shows its error, if any.
   * @template T
   * @param {Promise<T>} work
   * @returns {Promise<T | undefined>} Undefined if it failed.
   */
  async attempt(work) {
    try {
      return await work;
    } catch (error) {
      this.show(/** @type {Error} */ (error).message);
    } finally {
      // After the caller has acted on the result.
      setTimeout(redraw);
    }
  }

  view() {
    return h('.toasts', { role: 'status' }, this.#text && h('.toast', null, this.#text));
  }
}
