/* global MediaStream, RTCPeerConnection */
import { Emitter } from './emitter.js';
import { hasCode } from './error.js';
import { newClientId } from './operations.js';

/** @import {Client} from './client.js' */
/** @import {Call, JoinedCall} from './types.js' */

/**
 * @typedef {object} CallOptions
 * @property {string} device The app's own name for this installation. Two tabs need two names.
 * @property {MediaStream} stream What to send. The app stops its tracks when it is done with them.
 * @property {RTCConfiguration} [configuration] For the `RTCPeerConnection`, whose `iceServers` are the server's by default.
 */

/** @typedef {{state: Call, error: Error}} CallEvents */

// Signals are hints, so the caller offers again for as long as the media has no path.
const ROUND_MS = 10_000;
const LOOK_MS = 1000;
const STAGES = ['ringing', 'active', 'ended'];

/**
 * One call on this device, over an `RTCPeerConnection`. Only the caller makes offers, so two never cross.
 * Each offer begins a round, and signals of an earlier round are dropped.
 */
export class CallSession {
  /** What the other user sends. It gains its tracks once the call is answered. */
  remote = new MediaStream();
  #client;
  #device;
  #configuration;
  #events = new Emitter();
  /** @type {() => Promise<JoinedCall>} Repeats the start or the accept, which gives new TURN credentials. */
  #rejoin;
  #isCaller;
  #round = 0;
  #roundBegan = Date.now();
  #answered = false;
  /** @type {Promise<unknown>} The steps of negotiation, which run one at a time. */
  #steps = Promise.resolve();
  /** @type {(() => void)[]} */
  #cleanups;

  /**
   * Calls a user. If they are calling this user at the same moment, it accepts their call.
   * @param {Client} client
   * @param {string} to
   * @param {CallOptions} options The call is a video call if `stream` has video.
   * @returns {Promise<CallSession>}
   */
  static async start(client, to, options) {
    const request = { to, device: options.device, video: options.stream.getVideoTracks().length > 0, client_id: newClientId() };
    const start = () => client.call('call.start', request);
    const call = await start();
    if (call.to !== to && call.state !== 'ended') return CallSession.accept(client, call.id, options);
    return new CallSession(client, call, start, true, options);
  }

  /**
   * Answers a call. It fails with `conflict` if another device has, or the call has ended.
   * @param {Client} client
   * @param {string} id
   * @param {CallOptions} options
   * @returns {Promise<CallSession>}
   */
  static async accept(client, id, options) {
    const accept = () => client.call('call.accept', { id, device: options.device });
    return new CallSession(client, await accept(), accept, false, options);
  }

  /**
   * Use `start` or `accept`.
   * @param {Client} client
   * @param {JoinedCall} joined
   * @param {() => Promise<JoinedCall>} rejoin
   * @param {boolean} isCaller
   * @param {CallOptions} options
   */
  constructor(client, { ice_servers, ...call }, rejoin, isCaller, { device, stream, configuration }) {
    this.#client = client;
    this.#device = device;
    this.#configuration = configuration;
    this.#rejoin = rejoin;
    this.#isCaller = isCaller;
    /** @type {Call} The call as it was last heard of. */
    this.call = call;
    this.connection = new RTCPeerConnection({ iceServers: ice_servers, ...configuration });
    for (const track of stream.getTracks()) this.connection.addTrack(track, stream);
    this.connection.addEventListener('track', ({ track }) => this.remote.addTrack(track));
    this.connection.addEventListener('icecandidate', ({ candidate }) => candidate && this.#step(() => this.#send({ candidate })));
    const timer = setInterval(() => this.#step(() => this.#recover()), LOOK_MS);
    this.#cleanups = [
      () => clearInterval(timer),
      () => this.connection.close(),
      client.on('call.updated', (updated) => updated.id === call.id && this.#update(updated)),
      client.on('call', ({ id, device: target, data }) => id === call.id && target === device && this.#step(() => this.#receive(data))),
      client.on('reset', () => this.#step(() => this.#refresh())),
      client.on('state', (state) => state === 'closed' && this.#update({ ...this.call, state: 'ended', reason: 'lost' })),
    ];
    // An event or the first offer may have come before the reply that made this session.
    if (call.state === 'ended') this.#release();
    else if (!isCaller) this.#step(() => this.#send({ ready: true }));
    this.#step(() => this.#refresh());
  }

  /**
   * @template {keyof CallEvents} Name
   * @param {Name} name `state` when the call is answered or ends, and `error` when negotiation fails.
   * @param {(data: CallEvents[Name]) => void} listener
   * @returns {() => void} Removes the listener.
   */
  on(name, listener) {
    return this.#events.on(name, listener);
  }

  /** Stops the media at once, and cancels or hangs up the call. */
  async end() {
    this.connection.close();
    this.#update(await this.#client.call('call.end', { id: this.call.id }));
  }

  /** @param {Call} call */
  #update(call) {
    if (STAGES.indexOf(call.state) <= STAGES.indexOf(this.call.state)) return;
    this.call = call;
    this.#roundBegan = Date.now();
    if (call.state === 'ended') this.#release();
    else if (this.#isCaller) this.#step(() => this.#offer());
    this.#events.emit('state', call);
  }

  #release() {
    for (const cleanup of this.#cleanups) cleanup();
  }

  async #refresh() {
    this.#update(await this.#client.call('call.get', { id: this.call.id }));
  }

  /** @param {() => unknown} step */
  #step(step) {
    const isOpen = () => this.connection.signalingState !== 'closed';
    this.#steps = this.#steps.then(() => isOpen() && step()).catch((error) => isOpen() && this.#report(error));
  }

  /** @param {unknown} error */
  #report(error) {
    // A lost signal is made up for by the next offer, and a conflict is the call's end, which sync tells of.
    if (!hasCode(error, 'unavailable', 'conflict')) this.#events.emit('error', error);
  }

  /** @param {object} data */
  #send(data) {
    const request = { id: this.call.id, device: this.#device, data: { round: this.#round, ...data } };
    this.#client.call('call.signal', request).catch((error) => this.#report(error));
  }

  async #offer() {
    this.#roundBegan = Date.now();
    await this.connection.setLocalDescription(await this.connection.createOffer({ iceRestart: this.#round > 0 }));
    this.#round++;
    this.#answered = false;
    this.#send({ description: this.connection.localDescription });
  }

  async #recover() {
    if (this.call.state !== 'active' || this.connection.connectionState === 'connected' || Date.now() - this.#roundBegan < ROUND_MS) return;
    this.#roundBegan = Date.now();
    const { ice_servers } = await this.#rejoin();
    this.connection.setConfiguration({ ...this.connection.getConfiguration(), iceServers: ice_servers, ...this.#configuration });
    if (this.#isCaller) await this.#offer();
  }

  /** @param {{round?: number, ready?: boolean, description?: RTCSessionDescriptionInit, candidate?: RTCIceCandidateInit}} data */
  async #receive({ round = 0, ready, description, candidate }) {
    if (ready && this.#round > 0 && !this.#answered) {
      this.#send({ description: this.connection.localDescription }); // which has the candidates so far
    } else if (description?.type === 'offer' && round > this.#round) {
      await this.connection.setRemoteDescription(description);
      await this.connection.setLocalDescription();
      this.#round = round;
      this.#answered = true;
      this.#send({ description: this.connection.localDescription });
    } else if (description?.type === 'answer' && round === this.#round && !this.#answered) {
      await this.connection.setRemoteDescription(description);
      this.#answered = true;
    } else if (candidate && round === this.#round && this.#answered) {
      await this.connection.addIceCandidate(candidate);
    }
  }
}
