/**
 * How long to wait before a retry. The jitter spreads out the clients that
 * lost the same server at the same moment.
 * @param {number} failures How many tries in a row failed before this one.
 */
export function backoffMs(failures) {
  const ceiling = Math.min(250 * 2 ** failures, 15_000);
  return ceiling * (0.25 + 0.75 * Math.random());
}

/**
 * Waits for `ms`, or until one of the signals aborts.
 * @param {number} ms
 * @param {...AbortSignal} signals
 * @returns {Promise<void>}
 */
export function sleep(ms, ...signals) {
  const signal = AbortSignal.any(signals);
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener('abort', wake);
      resolve();
    };
    const timer = setTimeout(wake, Math.min(ms, 2 ** 31 - 1));
    signal.addEventListener('abort', wake);
    if (signal.aborted) wake();
  });
}

/**
 * Settles as the promise does, unless the signal aborts first.
 * @template T
 * @param {Promise<T>} promise
 * @param {AbortSignal} signal
 * @returns {Promise<T>}
 */
export function abortable(promise, signal) {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    signal.addEventListener('abort', abort);
    if (signal.aborted) abort();
    promise.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}
