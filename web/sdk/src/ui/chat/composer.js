import { unfinishedMention } from '../../text.js';
import { avatar } from '../content.js';
import { composing, form, iconButton } from '../controls.js';
import { h } from '../dom.js';
import { icon } from '../icons.js';
import { joinButton } from './directory.js';
import { showNewPoll } from './poll.js';
import { author, isAdmin, isolated, summary } from './wording.js';

/** @import {Conversation} from '../../index.js' */
/** @import {Chat} from './chat.js' */
/** @import {ChatSession} from './session.js' */
/** @typedef {ReturnType<ChatSession['person']>} Person */

const MAX_SUGGESTED = 6;

const boxOf = (/** @type {any} */ node) => /** @type {HTMLTextAreaElement} */ (node.closest('form').querySelector('textarea'));

/**
 * @param {ChatSession} s
 * @param {Conversation} c
 * @param {Chat} chat
 */
export function composer(s, c, chat) {
  const { words } = s;
  const { post, join } = c.settings;
  if (!c.peer && !c.role) return h('.composer.actions.centred', null, joinButton(s, c.conv, join));
  if (post === 'nobody' || (post === 'admins' && !isAdmin(c))) {
    return h('p.composer.muted.centred', null, post === 'admins' ? words.onlyAdminsWrite : words.nobodyWrites);
  }
  chat.stopEditIfGone();
  const { editing } = chat;
  const suggested = suggestions(chat);
  const submit = (/** @type {HTMLFormElement} */ node) => {
    boxOf(node).focus();
    void chat.submit();
  };
  const oninput = (/** @type {any} */ { target }) => {
    chat.menu = { caret: target.selectionStart, lit: 0, dismissed: false };
    chat.type(target.value);
  };
  return form(
    'composer',
    submit,
    suggested.length > 0 && mentionMenu(s, chat, suggested),
    context(s, chat),
    !editing && chat.tray(),
    h(
      '.composer-row',
      null,
      !editing && chat.picker(),
      h('textarea', {
        rows: 1,
        dir: 'auto',
        placeholder: s.offline ? words.messageOffline : words.message,
        'aria-label': words.message,
        enterkeyhint: 'send',
        value: chat.typed.text,
        // On a touch screen, focus would cover the chat with the keyboard.
        mounted: (/** @type {HTMLElement} */ node) => !matchMedia('(pointer: coarse)').matches && node.focus({ preventScroll: true }),
        updated: (/** @type {HTMLElement} */ node) => {
          if (chat.wantsFocus) node.focus({ preventScroll: true });
          chat.wantsFocus = false;
        },
        oninput,
        onpaste: chat.paste,
        onkeydown: (/** @type {KeyboardEvent} */ event) => !composing(event) && (suggested.length > 0 ? menuKey(chat, suggested, event) : boxKey(s, chat, event)),
      }),
      !editing && iconButton('poll', words.newPoll, () => showNewPoll(s, chat)),
      h('button.send', { 'aria-label': editing ? words.save : words.send, disabled: !editing && !chat.ready }, icon(editing ? 'check' : 'send')),
    ),
  );
}

/**
 * @param {ChatSession} s
 * @param {Chat} chat
 * @param {KeyboardEvent} event
 */
function boxKey(s, chat, event) {
  if (event.key === 'Escape') chat.cancel();
  if (event.key === 'Enter' && !event.shiftKey) {
    event.preventDefault();
    boxOf(event.target).form?.requestSubmit();
  }
  if (event.key === 'ArrowUp' && !chat.editing && chat.draft.text === '') {
    const own = chat.history?.getSnapshot().items.findLast((message) => message.from === s.user && message.text && !message.system);
    if (own) chat.startEdit(own);
    event.preventDefault();
  }
}

/**
 * @param {Chat} chat
 * @param {Person[]} suggested
 * @param {KeyboardEvent} event
 */
function menuKey(chat, suggested, event) {
  const { menu } = chat;
  const step = { ArrowDown: 1, ArrowUp: suggested.length - 1 }[event.key];
  if (step !== undefined) menu.lit = (menu.lit + step) % suggested.length;
  else if (event.key === 'Escape') menu.dismissed = true;
  else if (event.key === 'Enter' || event.key === 'Tab') mention(chat, suggested[menu.lit % suggested.length], boxOf(event.target));
  else return;
  event.preventDefault();
}

/**
 * The message being answered or edited.
 * @param {ChatSession} s
 * @param {Chat} chat
 */
function context(s, chat) {
  const { words } = s;
  const seq = chat.editing?.seq ?? chat.draft.reply_to;
  if (!seq) return undefined;
  const subject = chat.message(seq);
  const title = chat.editing ? words.editMessage : subject ? words.replyTo(isolated(author(s, subject))) : words.reply;
  return h(
    '.composer-context',
    null,
    icon(chat.editing ? 'edit' : 'reply'),
    h('.quote.grow', null, h('strong.clip', null, title), h('span.clip', null, subject ? summary(s, subject) : words.earlierMessage)),
    iconButton('close', words.cancel, () => chat.cancel()),
  );
}

/** @param {Chat} chat */
function suggestions(chat) {
  const typed = unfinishedMention(chat.typed.text.slice(0, chat.menu.caret))?.toLowerCase();
  if (typed === undefined || chat.menu.dismissed) return [];
  const matching = chat.others(typed).filter(({ name }) => name.toLowerCase().includes(typed));
  const rank = (/** @type {Person} */ { name }) => name.toLowerCase().indexOf(typed);
  return matching.sort((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name)).slice(0, MAX_SUGGESTED);
}

/**
 * @param {Chat} chat
 * @param {Person} person
 * @param {HTMLTextAreaElement} box
 */
function mention(chat, { id, name }, box) {
  const { caret } = chat.menu;
  box.setRangeText(`@${name} `, box.value.lastIndexOf('@', caret - 1), caret, 'end');
  box.focus();
  chat.menu.dismissed = true;
  chat.type(box.value, id);
}

/**
 * @param {ChatSession} s
 * @param {Chat} chat
 * @param {Person[]} suggested
 */
function mentionMenu(s, chat, suggested) {
  const options = suggested.map((person, i) => {
    const onclick = (/** @type {Event} */ event) => mention(chat, person, boxOf(event.target));
    const props = { type: 'button', role: 'option', key: person.id, tabindex: -1, 'aria-selected': i === chat.menu.lit, onclick };
    return h('button', props, avatar(person, 'small'), h('span.clip', null, person.name));
  });
  return h('.mention-menu', { role: 'listbox', 'aria-label': s.words.mention, onmousedown: (/** @type {Event} */ event) => event.preventDefault() }, options);
}
