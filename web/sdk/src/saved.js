/** @typedef {{getItem(key: string): string | null | undefined, setItem(key: string, value: string): void}} KeyValueStorage */

/**
 * Whether the ID has passed to a new user since the last connection, so that what is saved was an erased user's.
 * @param {string | null | undefined} known That connection's `remade_at`, which is empty if it had none.
 * @param {import('./shapes.js').Greeting} greeting
 */
export function isRemade(known, { remade_at = '' }) {
  return typeof known === 'string' && remade_at !== '' && remade_at !== known;
}

/**
 * One JSON value that outlives the page, if the application gave a storage.
 * @template T
 */
export class Saved {
  #storage;
  #key;

  /**
   * @param {KeyValueStorage | undefined} storage
   * @param {string} key
   */
  constructor(storage, key) {
    this.#storage = storage;
    this.#key = key;
  }

  /** @returns {T | undefined} */
  read() {
    const text = this.#storage?.getItem(this.#key);
    return text ? JSON.parse(text) : undefined;
  }

  /** @param {T} value */
  write(value) {
    this.#storage?.setItem(this.#key, JSON.stringify(value));
  }
}
