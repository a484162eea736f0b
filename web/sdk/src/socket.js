import { abort, reasonOf } from './abort.js';
import { ImError, unavailable } from './error.js';
import { encodeRequest } from './frame.js';

/**
 * One WebSocket, from opening to its end: it pairs replies with requests and
 * notices a dead link. Once it has ended it delivers nothing more.
 */
export class Socket {
  #ws;
  #onPush;
  #heartbeat;
  #silentBeats = 0;
  #lastId = 0;
  #end = new AbortController();
  /** @type {string[]} Requests made before the socket opened. */
  #unsent = [];
  /** @type {Map<number, {resolve: (data: any) => void, reject: (error: Error) => void}>} */
  #pending = new Map();

  /**
   * @param {WebSocket} ws
   * @param {number} heartbeatMs
   * @param {(name: string, data: any) => void} onPush
   */
  constructor(ws, heartbeatMs, onPush) {
    this.#ws = ws;
    this.#onPush = onPush;
    this.#heartbeat = setInterval(() => this.#beat(), heartbeatMs);
    ws.onopen = () => this.#unsent.splice(0).forEach((text) => ws.send(text));
    ws.onmessage = ({ data }) => this.#receive(data);
    ws.onclose = ({ code, reason }) => this.close(closeError(code, reason));
    ws.onerror = () => this.close(unavailable('the connection failed'));
  }

  /** Aborts when the socket ends, with the cause as its reason. */
  get ended() {
    return this.#end.signal;
  }

  /**
   * @param {string} op
   * @param {object} data
   * @returns {Promise<any>}
   */
  request(op, data) {
    return new Promise((resolve, reject) => {
      if (this.ended.aborted) throw unavailable(reasonOf(this.ended).message);
      const text = encodeRequest(++this.#lastId, op, data);
      this.#pending.set(this.#lastId, { resolve, reject });
      if (this.#ws.readyState === this.#ws.CONNECTING) this.#unsent.push(text);
      else if (this.#ws.readyState === this.#ws.OPEN) this.#ws.send(text);
    });
  }

  /** @param {Error} cause */
  close(cause) {
    if (this.ended.aborted) return;
    clearInterval(this.#heartbeat);
    abort(this.#end, cause);
    for (const { reject } of this.#pending.values()) reject(unavailable(cause.message));
    this.#pending.clear();
    this.#ws.close(1000);
  }

  /** @param {string} text */
  #receive(text) {
    if (this.ended.aborted) return;
    this.#silentBeats = 0;
    const { id, push, data, error } = JSON.parse(text);
    if (push) return this.#onPush(push, data);
    // An error with no ID is about the connection itself, such as an expired token.
    if (id === undefined) return error && this.close(connectionError(error));
    const caller = this.#pending.get(id);
    this.#pending.delete(id);
    if (error) caller?.reject(new ImError(error));
    else caller?.resolve(data);
  }

  // Any frame proves the link. One whole silent beat earns a ping, and the next ends it.
  #beat() {
    this.#silentBeats++;
    if (this.#silentBeats === 2) this.request('ping', {}).catch(() => {});
    if (this.#silentBeats > 2) this.close(unavailable('the server stopped answering'));
  }
}

/**
 * An error about a whole connection, which only a ban makes `forbidden`.
 * @param {{code: string, message: string}} error
 */
export function connectionError(error) {
  return new ImError({ ...error, banned: error.code === 'forbidden' });
}

/**
 * @param {number} code
 * @param {string} reason
 */
function closeError(code, reason) {
  if (code === 4401) return new ImError({ code: 'unauthorized', message: reason || 'the token was refused' });
  if (code === 4403) return connectionError({ code: 'forbidden', message: reason || 'the user is banned' });
  return unavailable(`the connection closed with code ${code}`);
}
