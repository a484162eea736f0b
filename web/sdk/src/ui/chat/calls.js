import { CallSession } from '../../call.js';
import { newClientId } from '../../operations.js';
import { redraw } from '../dom.js';
import { callText } from './wording.js';

/** @import {Call, CallOptions} from '../../index.js' */
/** @import {ChatSession} from './session.js' */

/**
 * The call that this page is in. It has no `stream` while the browser asks for the microphone, and no `session` until the server answers.
 * @typedef {{peer: string, video: boolean, stream?: MediaStream, session?: CallSession, sound: HTMLAudioElement}} Line
 */

/** A user's calls, as this page takes part in them. */
export class Calls {
  /** @type {Call | undefined} */
  incoming;
  /** @type {Line | undefined} */
  line;
  #s;
  #device = `page ${newClientId()}`;
  #life = new AbortController();

  /** @param {ChatSession} s */
  constructor(s) {
    this.#s = s;
    const { signal } = this.#life;
    signal.addEventListener('abort', s.store.client.on('call.updated', (call) => this.#hear(call)));
    signal.addEventListener('abort', s.store.client.on('state', (state) => state === 'closed' && (this.incoming = undefined)));
    // The media ends with the page, and the other user should not be left waiting.
    addEventListener('pagehide', () => this.hangUp(), { signal });
  }

  stop() {
    this.hangUp();
    this.#life.abort();
  }

  /**
   * @param {string} peer
   * @param {boolean} video
   */
  start(peer, video) {
    return this.#join('call.start', peer, video, (options) => CallSession.start(this.#s.store.client, peer, options));
  }

  /** @param {Call} call */
  answer({ id, from, video }) {
    return this.#join('call.accept', from, video, (options) => CallSession.accept(this.#s.store.client, id, options));
  }

  /** @param {Call} call */
  decline({ id }) {
    return this.#s.act('call.end', { id }, this.#s.lasting);
  }

  hangUp() {
    if (this.line) this.#release(this.line);
  }

  /** @param {Call} call */
  #hear(call) {
    const { user, settings, emit } = this.#s;
    if (call.to === user && call.state === 'ringing' && (!settings.conv || settings.conv === call.conv)) {
      this.incoming = call;
      emit('im-call', call);
    } else if (call.id === this.incoming?.id) {
      this.incoming = undefined;
    }
    redraw();
  }

  /**
   * @param {string} op
   * @param {string} peer
   * @param {boolean} video
   * @param {(options: CallOptions) => Promise<CallSession>} connect
   */
  async #join(op, peer, video, connect) {
    const s = this.#s;
    if (this.line) return s.tell(s.words.alreadyInCall);
    /** @type {Line} */
    const line = (this.line = { peer, video, sound: new Audio() });
    try {
      const stream = (line.stream = await this.#capture(video));
      if (this.line === line) line.session = await s.ask(op, () => connect({ device: this.#device, stream }));
    } catch (error) {
      if (this.line === line) s.tell(/** @type {Error} */ (error).message);
    }
    const { session } = line;
    if (!session || this.line !== line) return this.#release(line);
    const follow = () => {
      if (session.call.state === 'ended' && this.line === line) {
        s.tell(callText(s, session.call));
        this.#release(line);
      }
      redraw();
    };
    session.on('state', follow);
    session.connection.addEventListener('connectionstatechange', redraw);
    session.connection.addEventListener('track', ({ track }) => {
      // The sound does not go through the page, so that it carries on while the element is not shown.
      if (track.kind === 'audio') Object.assign(line.sound, { autoplay: true, srcObject: new MediaStream([track]) });
      redraw();
    });
    follow();
  }

  /** @param {boolean} video One who has no camera takes part with their voice. */
  async #capture(video) {
    try {
      return await navigator.mediaDevices.getUserMedia({ audio: true, video }).catch((error) => (video ? navigator.mediaDevices.getUserMedia({ audio: true }) : Promise.reject(error)));
    } catch {
      throw new Error(this.#s.words.noDevices);
    }
  }

  /** @param {Line} line */
  #release(line) {
    if (this.line === line) this.line = undefined;
    for (const track of line.stream?.getTracks() ?? []) track.stop();
    line.sound.srcObject = null;
    // If the server cannot be told, it ends the call by itself within a minute.
    if (line.session?.call.state !== 'ended') line.session?.end().catch(() => {});
    redraw();
  }
}
