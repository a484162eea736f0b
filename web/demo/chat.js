// The Chats screen is the package's <im-chat>. This joins it to the page's store, history and profiles.
import { directConv } from '../sdk/src/index.js';
import { h } from '../sdk/src/ui/dom.js';
import { ImChat } from '../sdk/src/ui/index.js';
import { BOT, createBot } from './model/bot.js';
import { serverUrl } from './model/server.js';
import { noteDialog } from './ui/navigation.js';

/** @import {Session} from './model/session.js' */

/**
 * A session's element. It is kept while other screens are shown, so that it keeps the reader's place and hears calls.
 * @param {Session} s
 */
export function chatOf(s) {
  return s.keep('chat', () => {
    const chat = new ImChat();
    chat.store = s.store;
    chat.contacts = () => [{ ...BOT, note: 'Streams its answers', prepare: createBot }, ...s.known().flatMap((id) => (id === BOT.id ? [] : [{ id }]))];
    chat.inviteLink = (code) => `${serverUrl}#${new URLSearchParams({ invite: code })}`;
    chat.addEventListener('im-navigate', () => s.go({ tab: 'chats', ...chat.place }));
    chat.addEventListener('im-dialog', noteDialog);
    chat.addEventListener('im-call', () => s.place.tab !== 'chats' && s.go({ tab: 'chats' }));
    chat.addEventListener('im-profile', (event) => {
      event.preventDefault();
      chat.closeDialog();
      s.showProfile(/** @type {CustomEvent} */ (event).detail.user);
    });
    return chat;
  });
}

/** @param {Session} s */
export function chatScreen(s) {
  const chat = chatOf(s);
  chat.place = { conv: s.place.conv, thread: s.place.thread };
  return h('.chat-screen', { mounted: (/** @type {HTMLElement} */ node) => node.append(chat) });
}

/**
 * @param {Session} s
 * @param {string} user
 */
export function chatWith(s, user) {
  chatOf(s).open(directConv(s.user, user));
}

/**
 * @param {Session} s
 * @param {string} code
 */
export function showInvite(s, code) {
  s.go({ ...s.place, tab: 'chats' });
  chatOf(s).showInvite(code);
}
