import { ImError, unavailable } from '../error.js';

/**
 * @typedef {object} Route
 * @property {string} method
 * @property {string} path
 * @property {string[]} query The fields that go in the query although there is a body.
 * @property {boolean} creates It takes a `client_id`.
 * @property {boolean} repeatable It may be sent again when its outcome is unknown.
 */

/**
 * Spreads an operation's fields over its path, its query and its body.
 * @param {string} server
 * @param {Route} route
 * @param {Record<string, unknown>} fields
 * @returns {{url: URL, json: string | undefined}}
 */
export function spread(server, route, fields) {
  const rest = new Map(Object.entries(fields).filter(([, value]) => value !== undefined));
  const path = route.path.replace(/\{(\w+)\}/g, (_, name) => {
    const segment = pathSegment(name, rest.get(name));
    rest.delete(name);
    return segment;
  });
  const url = new URL(server + path);
  const hasBody = route.method !== 'GET' && route.method !== 'DELETE';
  for (const [name, value] of rest) {
    if (hasBody && !route.query.includes(name)) continue;
    for (const item of [value ?? []].flat()) url.searchParams.append(name, String(item));
    rest.delete(name);
  }
  return { url, json: rest.size > 0 ? JSON.stringify(Object.fromEntries(rest)) : undefined };
}

/**
 * Refuses the values that would turn the path into another route's.
 * @param {string} name
 * @param {unknown} value
 */
export function pathSegment(name, value) {
  const text = String(value ?? '');
  if (['', '.', '..'].includes(text) || /\p{Surrogate}/u.test(text)) {
    throw new ImError({ code: 'invalid', field: name, message: `${name} cannot be ${JSON.stringify(text)}` });
  }
  return encodeURIComponent(text);
}

/**
 * Returns a successful response, and throws an `ImError` for anything else.
 * @param {URL} url
 * @param {RequestInit} init
 */
export async function fetchOk(url, init) {
  const response = await fetch(url, { ...init, redirect: 'error' }).catch((error) => {
    throw unavailable(`${url.host} did not answer: ${error.cause?.message ?? error.message}`);
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => undefined);
  throw body?.error?.code ? new ImError(body.error) : unavailable(`${url.host} answered HTTP ${response.status}, not as imserver does`);
}

/**
 * @param {Response} response
 * @returns {Promise<any>}
 */
export function readJson(response) {
  return response.json().catch((error) => {
    throw unavailable(`the answer could not be read: ${error.message}`);
  });
}
