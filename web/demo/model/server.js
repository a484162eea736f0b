/** Where the server is: the page is served from its root. */
export const serverUrl = new URL('../..', import.meta.url);

/** @type {{id: string, name: string}[]} */
export const sampleAccounts = await request('demo/accounts.json');

/**
 * Calls a route that the SDK does not cover.
 * @param {string} path
 * @param {RequestInit} [init]
 * @returns {Promise<any>}
 */
export async function request(path, init) {
  const response = await fetch(new URL(path, serverUrl), init);
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error.message), { code: body.error.code });
  return body;
}

/**
 * A real application would ask its own backend here.
 * @param {string} user
 * @returns {Promise<string>}
 */
export async function fetchToken(user) {
  return (await request('v1/demo/login', { method: 'POST', body: JSON.stringify({ user }) })).token;
}
