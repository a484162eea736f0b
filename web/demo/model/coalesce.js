/**
 * Wraps a reload so that one runs at a time for each key, with one more after
 * it if it was asked for meanwhile.
 * @param {(key: string) => Promise<unknown>} reload Must not reject.
 */
export function coalesce(reload) {
  /** @type {Map<string, boolean>} Running keys, and whether to run again. */
  const again = new Map();
  return async (key = '') => {
    if (again.has(key)) return void again.set(key, true);
    do {
      again.set(key, false);
      await reload(key);
    } while (again.get(key));
    again.delete(key);
  };
}
