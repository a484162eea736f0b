import { directConv } from '../../conv.js';
import { avatar } from '../content.js';
import { button, emptyState, iconButton } from '../controls.js';
import { dialog } from '../dialog.js';
import { h, watch } from '../dom.js';
import { icon } from '../icons.js';
import { rows, statusNote } from '../list.js';
import { callView } from './callview.js';
import { Chat } from './chat.js';
import { composer } from './composer.js';
import { showDetails } from './details.js';
import { historyView } from './history.js';
import { chatList, foundRow } from './list.js';
import { blockButton } from './profile.js';
import { face, isolated, subtitle, summary, typingText } from './wording.js';

/** @import {Conversation} from '../../index.js' */
/** @import {ChatSession} from './session.js' */

/** @param {ChatSession} s */
export function chatsScreen(s) {
  const { conv, thread } = s.place;
  const single = Boolean(s.settings.conv);
  const open = conv ? chatView(s, Chat.of(s, conv, thread)) : h('.no-chat', null, emptyState('chat', s.words.pickChat, s.words.pickChatHint));
  return [callView(s), h('.chats', { key: s.user, class: { single, 'in-chat': conv }, inert: Boolean(s.dialog) }, !single && chatList(s), open)];
}

/**
 * @param {ChatSession} s
 * @param {Chat} chat
 */
function chatView(s, chat) {
  const { words } = s;
  const { conv, thread } = chat;
  const back = thread ? iconButton('back', words.backToChat, () => s.go({ conv })) : !s.settings.conv && iconButton('back', words.backToChats, () => s.go({}));
  const c = s.conversation(conv) ?? unstarted(s, conv) ?? watch(s.store.item('conversation.get', { conv })).value;
  if (!c) return h('section.chat', null, h('header', null, back, h('h2', null, words.chat)), absence(s, chat));
  const { name, online } = face(s, c);
  const { peer } = c;
  const typing = !thread && typingText(s, c);
  const canCall = peer && peer !== s.user && !thread && !c.request;
  return h(
    'section.chat',
    { key: chat.name, class: { thread }, 'aria-label': words.labelled(thread ? words.thread : words.chat, name) },
    h(
      'header',
      null,
      back,
      avatar(face(s, c)),
      h(
        '.grow',
        null,
        h('h2.clip', null, thread ? words.thread : name),
        h('p.subtitle.clip', { class: { accent: typing || online } }, thread ? name : typing || subtitle(s, c)),
      ),
      h(
        '.header-actions',
        null,
        canCall && [iconButton('phone', words.voiceCall, () => s.calls.start(peer, false)), iconButton('camera', words.videoCall, () => s.calls.start(peer, true))],
        (peer || c.role) && iconButton('info', words.details, () => showDetails(s, conv)),
      ),
    ),
    !thread && (peer || c.role) && pinBar(s, conv),
    historyView(s, c, chat),
    c.request && peer && requestBar(s, conv, peer),
    composer(s, c, chat),
  );
}

/**
 * A direct chat needs no creating, so one can be written to before the server has been heard.
 * @param {ChatSession} s
 * @param {string} conv
 */
function unstarted(s, conv) {
  const peer = conv.split(':').slice(1).map((id) => id.replaceAll('%3A', ':').replaceAll('%25', '%')).find((id) => directConv(s.user, id) === conv);
  const blank = () => /** @type {Conversation} */ ({ conv, peer, kind: 'direct', settings: {}, read_seq: 0 });
  return peer ? s.keep(`unstarted ${conv}`, blank) : undefined;
}

/**
 * @param {ChatSession} s
 * @param {Chat} chat
 */
function absence(s, chat) {
  const { words } = s;
  const status = watch(s.store.item('conversation.get', { conv: chat.conv }));
  if (!status.loaded) return h('.empty', null, s.offline ? h('p', null, words.goOnline) : statusNote(status, words));
  const unsent = chat.draft.text && h('p.card.text', null, words.labelled(words.youWereWriting, isolated(chat.draft.text)));
  return emptyState('lock', words.notInChat, words.notInChatHint, unsent);
}

/**
 * What can be done about a stranger's first messages.
 * @param {ChatSession} s
 * @param {string} conv
 * @param {string} peer
 */
function requestBar(s, conv, peer) {
  const { words } = s;
  const decline = async () => (await s.act('conversation.update', { conv, accepted: false })) && s.go({});
  return h(
    '.request-bar',
    null,
    h('p.muted', null, words.requestHint(isolated(s.name(peer)))),
    h('.actions.centred', null, blockButton(s, peer, decline), button(words.decline, decline), button(words.accept, () => s.act('conversation.update', { conv, accepted: true }), 'primary')),
  );
}

/**
 * @param {ChatSession} s
 * @param {string} conv
 */
function pinBar(s, conv) {
  const { words } = s;
  const pins = s.store.list('pin.list', { conv, limit: 100 });
  const { items } = watch(pins);
  const onclick = () => s.open(() => dialog(s, words.pinnedMessages, h('.rows', null, rows(pins, (message) => foundRow(s, message), words.nothingPinned, words))));
  return items.length > 0 && h('button.pin-bar', { onclick }, icon('pin'), h('strong', null, words.pinCount(items.length)), h('span.clip', null, summary(s, items[0])));
}
