import { directConv } from '../../index.js';
import { Chat } from './chat.js';
import { avatar } from '../content.js';
import { emptyState, iconButton } from '../controls.js';
import { dialog } from '../dialog.js';
import { h, watch } from '../dom.js';
import { icon } from '../icons.js';
import { rows, statusNote } from '../list.js';
import { composer } from './composer.js';
import { showDetails } from './details.js';
import { historyView } from './history.js';
import { chatList, foundRow } from './list.js';
import { face, subtitle, summary, typingText } from './wording.js';

/** @import {Conversation} from '../../index.js' */
/** @import {Session} from '../../../../demo/model/session.js' */

/** @param {Session} s */
export function chatsScreen(s) {
  const { conv, thread } = s.place;
  const hint = 'To watch both ends of it, open Side by side, and take one user offline for a while.';
  const open = conv ? chatView(s, Chat.of(s, conv, thread)) : h('.no-chat', null, emptyState('chat', 'Pick a chat', hint));
  return h('.chats', null, chatList(s), open);
}

/**
 * @param {Session} s
 * @param {Chat} chat
 */
function chatView(s, chat) {
  const { conv, thread } = chat;
  const back = iconButton('back', thread ? 'Back to the chat' : 'Back to chats', () => s.go({ tab: 'chats', conv: thread ? conv : undefined }));
  const c = s.conversation(conv) ?? unstarted(s, conv) ?? watch(s.store.item('conversation.get', { conv })).value;
  if (!c) return h('section.chat', null, h('header', null, back, h('h2', null, 'Chat')), absence(s, chat));
  const { name, online } = face(s, c);
  const typing = !thread && typingText(s, c);
  return h(
    'section.chat',
    { key: chat.name, class: { thread }, 'aria-label': `${thread ? 'Thread' : 'Chat'}: ${name}` },
    h(
      'header',
      null,
      back,
      avatar(face(s, c)),
      h(
        '.grow',
        null,
        h('h2.clip', null, thread ? 'Thread' : name),
        h('p.subtitle.clip', { class: { accent: typing || online } }, thread ? name : typing || subtitle(s, c)),
      ),
      iconButton('info', 'Chat details', () => showDetails(s, conv)),
    ),
    !thread && pinBar(s, conv),
    historyView(s, c, chat),
    composer(s, c, chat),
  );
}

/**
 * A direct chat needs no creating, so one can be written to before the server has been heard.
 * @param {Session} s
 * @param {string} conv
 */
function unstarted(s, conv) {
  const peer = conv.split(':').slice(1).map((id) => id.replaceAll('%3A', ':').replaceAll('%25', '%')).find((id) => directConv(s.user, id) === conv);
  const blank = () => /** @type {Conversation} */ ({ conv, peer, kind: 'direct', settings: {}, read_seq: 0 });
  return peer ? s.keep(`unstarted ${conv}`, blank) : undefined;
}

/**
 * @param {Session} s
 * @param {Chat} chat
 */
function absence(s, chat) {
  const status = watch(s.store.item('conversation.get', { conv: chat.conv }));
  if (!status.loaded) return h('.empty', null, statusNote(status));
  const unsent = chat.draft.text && h('p.card.text', null, `You were writing: ${chat.draft.text}`);
  return emptyState('lock', 'You are not in this chat', 'You left or were removed, or it was deleted.', unsent);
}

/**
 * @param {Session} s
 * @param {string} conv
 */
function pinBar(s, conv) {
  const pins = s.store.list('pin.list', { conv, limit: 100 });
  const { items } = watch(pins);
  const onclick = () => s.open(() => dialog(s, 'Pinned messages', h('.rows', null, rows(pins, (message) => foundRow(s, message), 'Nothing is pinned.'))));
  return items.length > 0 && h('button.pin-bar', { onclick }, icon('pin'), h('strong', null, `${items.length} pinned`), h('span.clip', null, summary(s, items[0])));
}
