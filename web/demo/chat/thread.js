import { avatar } from '../ui/content.js';
import { arrowKeys, iconButton, loadMore } from '../ui/controls.js';
import { h } from '../ui/dom.js';
import { day } from '../ui/format.js';
import { composer } from './composer.js';
import { showDetails } from './details.js';
import { failedRow, messageRow, pendingRow } from './message.js';
import { subtitle, typingText } from './wording.js';

/** @import {Conversation, Message} from '../../sdk/src/index.js' */
/** @import {Session} from '../model/session.js' */

const RUN_GAP_MS = 5 * 60_000;

/**
 * @param {Session} s
 * @param {Conversation} c
 */
export function threadView(s, c) {
  const thread = s.chats.thread(c.conv);
  const face = s.chats.face(c);
  const typing = typingText(s, c);
  const toLatest = (/** @type {any} */ event) => event.target.closest('.thread').querySelector('.history').scrollTo({ top: 0 });
  return h(
    'section.thread',
    { key: c.conv, 'aria-label': `Chat: ${face.name}` },
    h(
      'header',
      null,
      iconButton('back', 'Back to chats', () => (s.chats.openConv = undefined)),
      avatar(face),
      h('.grow', null, h('h2.clip', null, face.name), h('p.subtitle.clip', { class: { accent: typing || face.online } }, typing || subtitle(s, c))),
      iconButton('info', 'Chat details', () => showDetails(s, c.conv)),
    ),
    history(s, c),
    h('.to-latest', null, thread.scrolledUp && iconButton('down', 'Go to the latest message', toLatest)),
    composer(s, c),
  );
}

/**
 * The box is laid out from the bottom, so it stays on the latest message and
 * does not jump when earlier ones are added.
 * @param {Session} s
 * @param {Conversation} c
 */
function history(s, c) {
  const thread = s.chats.thread(c.conv);
  const messages = thread.sorted();
  const latest = messages.at(-1)?.seq ?? 0;
  const pending = thread.pending();
  const props = {
    mounted: () => (thread.scrolledUp = false),
    onscroll: (/** @type {any} */ event) => (thread.scrolledUp = event.target.scrollTop < -120),
    onkeydown: arrowKeys('.message[tabindex]'),
    updated: () => latest > c.read_seq && !thread.scrolledUp && !document.hidden && thread.mark('read', latest),
  };
  return h(
    '.history',
    props,
    h(
      '.messages',
      { role: 'log', 'aria-label': 'Messages' },
      thread.hasEarlier && loadMore('Earlier messages', messages[0]?.seq, () => thread.loadEarlier()),
      thread.loaded && latest === 0 && pending.length === 0 && h('p.aside', null, 'No messages yet. Say hello!'),
      !thread.loaded && s.offline && h('p.aside', null, 'Go online to load this chat.'),
      messages.map((message, i) => {
        const previous = messages[i - 1];
        const newDay = !previous || day(previous.created_at) !== day(message.created_at);
        const place = { first: !sameRun(previous, message), last: !sameRun(message, messages[i + 1]), latest: message.seq === latest };
        return [newDay && h('p.aside.day', { key: message.seq }, day(message.created_at)), messageRow(s, c, message, place)];
      }),
      thread.failed.map((failure) => failedRow(s, thread, failure)),
      pending.map((draft) => pendingRow(s, thread, draft)),
    ),
  );
}

/**
 * Whether two messages are drawn as one run from the same sender.
 * @param {Message | undefined} a
 * @param {Message | undefined} b
 */
function sameRun(a, b) {
  if (!a || !b || a.system || b.system) return false;
  return a.from === b.from && Date.parse(b.created_at) - Date.parse(a.created_at) < RUN_GAP_MS;
}
