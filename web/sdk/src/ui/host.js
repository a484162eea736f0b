import { h, redraw } from './dom.js';
import { explain } from './trouble.js';
import { english } from './words/english.js';

const TOAST_MS = 7000;
const SLOW_MS = 1500;

/** A pane's dialog and its passing messages. What is begun in a dialog is cancelled with it. */
export class Host {
  /** @type {(() => import('./dom.js').Child) | undefined} */
  dialog;
  /** @type {AbortController | undefined} */
  #dialogLife;
  #toast = '';
  #toastTimer = 0;
  /** @type {Set<unknown>} */
  #slow = new Set();

  /** Called when a dialog opens. */
  onOpen = () => {};

  /** What its screens say. */
  get words() {
    return english;
  }

  /** Where its files are. The server serves both the demo and the console from its root. */
  get server() {
    return location.href;
  }

  /** @param {() => import('./dom.js').Child} dialog */
  open(dialog) {
    this.close();
    this.dialog = dialog;
    this.#dialogLife = new AbortController();
    this.onOpen();
    redraw();
  }

  close() {
    this.#dialogLife?.abort();
    this.#dialogLife = undefined;
    this.dialog = undefined;
    redraw();
  }

  /** @param {string} text */
  tell(text) {
    this.#toast = text;
    clearTimeout(this.#toastTimer);
    if (text) this.#toastTimer = setTimeout(() => this.tell(''), TOAST_MS);
    redraw();
  }

  /**
   * Does what the user asked for, and tells them if it is slow or fails.
   * @template T
   * @param {(signal: AbortSignal | undefined) => Promise<T>} work
   * @param {AbortSignal} [signal] Cancels it.
   * @returns {Promise<T | undefined>} Undefined if it failed or was cancelled.
   */
  async attempt(work, signal = this.#dialogLife?.signal) {
    const slowTimer = setTimeout(() => {
      this.#slow.add(work);
      redraw();
    }, SLOW_MS);
    try {
      const result = await work(signal);
      return signal?.aborted ? undefined : result;
    } catch (error) {
      if (!signal?.aborted) this.tell(explain(/** @type {Error} */ (error)));
    } finally {
      clearTimeout(slowTimer);
      this.#slow.delete(work);
      // After the caller has acted on the result.
      setTimeout(redraw);
    }
  }

  overlays() {
    const text = this.#toast || (this.#slow.size > 0 && this.words.waiting);
    return [this.dialog?.(), h('.toasts', { role: 'status' }, text && h('.toast', null, text))];
  }
}
