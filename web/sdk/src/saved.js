/** @typedef {{getItem(key: string): string | null | undefined, setItem(key: string, value: string): void}} KeyValueStorage */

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
