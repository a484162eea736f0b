import { avatar } from '../content.js';
import { button } from '../controls.js';
import { h } from '../dom.js';
import { icon } from '../icons.js';

/** @import {Child} from '../dom.js' */
/** @import {Line} from './calls.js' */
/** @import {ChatSession} from './session.js' */

/**
 * The call that is ringing or under way, above the chats, which stay in use.
 * @param {ChatSession} s
 */
export function callView(s) {
  const { calls, words } = s;
  const { line, incoming } = calls;
  if (line) return lineView(s, line);
  if (!incoming) return undefined;
  const kind = incoming.video ? words.videoCall : words.voiceCall;
  return h(
    'section.call',
    { key: incoming.id, role: 'alert', 'aria-label': kind },
    bar(s, incoming.from, kind, button(words.decline, () => calls.decline(incoming), 'danger'), button(words.answer, () => calls.answer(incoming), 'primary')),
  );
}

/**
 * @param {ChatSession} s
 * @param {Line} line
 */
function lineView(s, { peer, video, stream, session }) {
  const { words } = s;
  const isRinging = session?.call.state === 'ringing';
  const state = isRinging ? words.ringing : session?.connection.connectionState === 'connected' ? words.inCall : words.connecting;
  const [[microphone], [camera], [picture]] = [stream?.getAudioTracks() ?? [], stream?.getVideoTracks() ?? [], session?.remote.getVideoTracks() ?? []];
  return h(
    'section.call',
    { 'aria-label': video ? words.videoCall : words.voiceCall },
    (camera || picture) && h('.videos', null, picture && videoOf(picture, 'remote'), camera && videoOf(camera, 'own')),
    bar(
      s,
      peer,
      state,
      microphone && trackSwitch(microphone, 'microphone', words.microphone),
      camera && trackSwitch(camera, 'camera', words.camera),
      button(words.hangUp, () => s.calls.hangUp(), 'danger'),
    ),
  );
}

/**
 * @param {ChatSession} s
 * @param {string} peer
 * @param {string} state
 * @param {...Child} actions
 */
function bar(s, peer, state, ...actions) {
  const who = h('.grow', null, h('strong.clip', null, s.name(peer)), h('p.muted.clip', { role: 'status' }, state));
  return h('.call-bar', null, avatar(s.person(peer)), who, h('.actions', null, actions));
}

/**
 * @param {MediaStreamTrack} track
 * @param {'remote' | 'own'} whose
 */
function videoOf(track, whose) {
  const mounted = (/** @type {HTMLVideoElement} */ node) => Object.assign(node, { muted: true, srcObject: new MediaStream([track]) });
  return h(`video.${whose}`, { key: track.id, autoplay: true, playsinline: true, 'aria-hidden': true, mounted });
}

/**
 * @param {MediaStreamTrack} track
 * @param {import('../icons.js').IconName} glyph
 * @param {string} label
 */
function trackSwitch(track, glyph, label) {
  const props = { role: 'switch', title: label, 'aria-label': label, 'aria-checked': track.enabled, onclick: () => (track.enabled = !track.enabled) };
  return h('button.icon-button', props, icon(glyph));
}
