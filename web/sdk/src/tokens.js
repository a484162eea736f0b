/** Holds the current token and knows when it needs replacing. */
export class Tokens {
  #source;
  /** @type {Promise<string> | undefined} */
  #current;

  /** @param {string | (() => string | Promise<string>)} source */
  constructor(source) {
    this.#source = source;
  }

  get renewable() {
    return typeof this.#source === 'function';
  }

  async get() {
    const source = this.#source;
    if (typeof source === 'string') return source;
    try {
      return await (this.#current ??= Promise.resolve(source()));
    } catch (error) {
      this.discard();
      throw error;
    }
  }

  /** Makes the next `get` ask the application again. */
  discard() {
    this.#current = undefined;
  }
}

/**
 * How long until a token should be replaced: most of the way to its expiry.
 * A token that the server accepts but this clock thinks expired, or that cannot
 * be read, is kept until the server refuses it.
 * @param {string} token
 */
export function refreshDelayMs(token) {
  try {
    const claims = JSON.parse(atob(token.split('.')[1].replaceAll('-', '+').replaceAll('_', '/')));
    const left = claims.exp * 1000 - Date.now();
    return left > 0 ? Math.max(left * 0.7, 500) : Infinity;
  } catch {
    return Infinity;
  }
}
