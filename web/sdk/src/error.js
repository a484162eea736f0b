/** A refusal by the server, or a failure to reach it (`unavailable`). */
export class ImError extends Error {
  /** @param {{code: string, message: string, field?: string, retry_after_ms?: number, erased?: boolean, banned?: boolean}} error */
  constructor({ code, message, field, retry_after_ms, erased = false, banned = false }) {
    super(message);
    this.name = 'ImError';
    /** One of the API's error codes, such as `forbidden`. */
    this.code = code;
    /** The request's field that is at fault, such as `audience.tags`. */
    this.field = field;
    /** Set with `rate_limited`. */
    this.retryAfterMs = retry_after_ms;
    /** The user whom the request names, or whose token it has, has been erased. */
    this.erased = erased;
    /** The server has closed or refused the connection because its user is banned. */
    this.banned = banned;
  }
}

/** @param {string} message */
export function unavailable(message) {
  return new ImError({ code: 'unavailable', message });
}

/**
 * @param {unknown} error
 * @param {...string} codes
 * @returns {boolean}
 */
export function hasCode(error, ...codes) {
  return error instanceof ImError && codes.includes(error.code);
}

/**
 * Whether the error says that the token is no good.
 * @param {unknown} error
 */
export function refusesToken(error) {
  return hasCode(error, 'unauthorized', 'token_expired');
}

/**
 * Whether the same request may yet succeed.
 * @param {unknown} error
 */
export function isTransient(error) {
  return hasCode(error, 'unavailable', 'rate_limited') || refusesToken(error);
}
