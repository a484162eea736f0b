import { avatar } from '../ui/content.js';
import { composing, form, iconButton } from '../ui/controls.js';
import { h } from '../ui/dom.js';
import { icon } from '../ui/icons.js';
import { summary } from './wording.js';

/** @import {Conversation} from '../../sdk/src/index.js' */
/** @import {Session} from '../model/session.js' */
/** @import {Thread} from '../model/thread.js' */

const MENTION = /(?<=^|\s)@([^@\s]*)$/;

/**
 * @param {Session} s
 * @param {Conversation} c
 */
export function composer(s, c) {
  const thread = s.chats.thread(c.conv);
  const candidates = mentionCandidates(s, thread);
  const submit = (/** @type {HTMLFormElement} */ node) => {
    if (!thread.editing) node.closest('.thread')?.querySelector('.history')?.scrollTo({ top: 0 });
    node.querySelector('textarea')?.focus();
    void thread.submit();
  };
  // On a touch screen, focus would cover the chat with the keyboard.
  const focus = (/** @type {HTMLElement} */ node) => matchMedia('(hover: hover)').matches && node.focus({ preventScroll: true });
  return form(
    'composer',
    submit,
    candidates.length > 0 && mentionMenu(s, thread, candidates),
    context(s, thread),
    thread.uploads.tray(),
    h(
      '.composer-row',
      null,
      !thread.editing && thread.uploads.picker(),
      h('textarea', {
        rows: 1,
        dir: 'auto',
        placeholder: s.offline ? 'Message (sends later)' : 'Message',
        'aria-label': 'Message',
        enterkeyhint: 'send',
        value: thread.text,
        mounted: focus,
        oninput: (/** @type {any} */ event) => thread.type(event.target.value),
        onpaste: thread.uploads.paste,
        onkeydown: (/** @type {KeyboardEvent} */ event) => handleKey(s, thread, candidates, event),
      }),
      h('button.send', { 'aria-label': thread.editing ? 'Save' : 'Send', disabled: !thread.ready }, icon(thread.editing ? 'check' : 'send')),
    ),
  );
}

/**
 * @param {Session} s
 * @param {Thread} thread
 * @param {string[]} candidates
 * @param {KeyboardEvent} event
 */
function handleKey(s, thread, candidates, event) {
  if (composing(event)) return;
  if (event.key === 'Escape') thread.cancel();
  if (event.key === 'Enter' && !event.shiftKey) {
    event.preventDefault();
    if (candidates.length > 0) mention(s, thread, candidates[0]);
    else /** @type {HTMLTextAreaElement} */ (event.target).form?.requestSubmit();
  }
  if (event.key === 'ArrowUp' && thread.text === '') {
    const own = thread.sorted().findLast((message) => message.from === s.user && message.text);
    if (own) thread.startEdit(own);
    event.preventDefault();
  }
}

/**
 * The message being answered or edited.
 * @param {Session} s
 * @param {Thread} thread
 */
function context(s, thread) {
  const subject = thread.editing ?? thread.replyTo;
  if (!subject) return undefined;
  const title = thread.editing ? 'Edit message' : `Reply to ${s.people.name(subject.from)}`;
  return h(
    '.composer-context',
    { key: `${title} ${subject.seq}`, mounted: (/** @type {any} */ node) => node.closest('form').querySelector('textarea').focus() },
    icon(thread.editing ? 'edit' : 'reply'),
    h('.quote.grow', null, h('strong.clip', null, title), h('span.clip', null, summary(s, thread.messages.get(subject.seq) ?? subject))),
    iconButton('close', 'Cancel', () => thread.cancel()),
  );
}

/**
 * @param {Session} s
 * @param {Thread} thread
 */
function mentionCandidates(s, thread) {
  const typed = MENTION.exec(thread.text)?.[1].toLowerCase();
  if (typed === undefined || thread.editing) return [];
  const others = (thread.members ?? []).map(({ user }) => user).filter((user) => user !== s.user);
  return others.filter((user) => s.people.name(user).toLowerCase().includes(typed)).slice(0, 5);
}

/**
 * @param {Session} s
 * @param {Thread} thread
 * @param {string} user
 */
function mention(s, thread, user) {
  thread.text = thread.text.replace(MENTION, () => `@${s.people.name(user)} `);
}

/**
 * @param {Session} s
 * @param {Thread} thread
 * @param {string[]} candidates
 */
function mentionMenu(s, thread, candidates) {
  const option = (/** @type {string} */ user) => {
    const onclick = (/** @type {any} */ event) => {
      mention(s, thread, user);
      event.target.closest('form').querySelector('textarea').focus();
    };
    return h('button', { type: 'button', key: user, onclick }, avatar(s.people.get(user), 'small'), h('span.clip', null, s.people.name(user)));
  };
  return h('.mention-menu', { onmousedown: (/** @type {Event} */ event) => event.preventDefault() }, candidates.map(option));
}
