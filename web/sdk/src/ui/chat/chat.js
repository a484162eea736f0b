import { watch } from '../dom.js';
import { whole } from '../list.js';
import { findMentions } from '../text.js';
import { Writing } from '../writing.js';

/** @import {Message} from '../../index.js' */
/** @import {Session} from '../../../../demo/model/session.js' */

const TYPING_SENT_MS = 3000;

/** What the user is doing in a conversation, or in one of its threads. */
export class Chat extends Writing {
  /** @type {{message: Message, text: string, life: AbortController} | undefined} An edit leaves the draft alone. */
  editing;
  /** @type {number | undefined} The message to scroll to once it is drawn. */
  wanted;
  atEnd = true;
  /** Where the caret is, which option of the mention menu is lit, and whether the menu was dismissed. */
  menu = { caret: 0, lit: 0, dismissed: false };
  #typedAt = 0;
  #s;

  /**
   * @param {Session} s
   * @param {string} conv
   * @param {number} [thread] The `seq` of the thread's parent.
   */
  static of(s, conv, thread) {
    return s.keep(`chat ${thread ?? ''} ${conv}`, () => new Chat(s, conv, thread));
  }

  /**
   * @param {Session} s
   * @param {string} conv
   * @param {number} [thread]
   */
  constructor(s, conv, thread) {
    super(s, `chat ${thread ?? ''} ${conv}`);
    this.#s = s;
    this.conv = conv;
    this.thread = thread;
  }

  get parent() {
    return this.thread ? watch(this.#s.store.item('message.get', { conv: this.conv, seq: this.thread })).value : undefined;
  }

  /** The conversation that holds the messages. A thread has none before its first reply. */
  get source() {
    if (!this.thread) return this.conv;
    // A thread outlives a parent that expires.
    const followed = () => watch(this.#s.store.list('thread.list')).items.find(({ parent }) => parent?.conv === this.conv && parent.seq === this.thread);
    return this.parent?.thread?.conv ?? followed()?.conv;
  }

  get history() {
    return this.source ? this.#s.store.messages(this.source) : undefined;
  }

  sends() {
    const messages = watch(this.#s.store.sends).filter((send) => send.op === 'message.send');
    return messages.filter(({ data }) => data.conv === this.conv && data.thread === this.thread);
  }

  /** @param {number} seq */
  message(seq) {
    const conv = this.source;
    if (!conv) return undefined;
    const { store } = this.#s;
    return watch(store.messages(conv)).items.find((message) => message.seq === seq) ?? watch(store.item('message.get', { conv, seq })).value;
  }

  /**
   * Opens the chat at a message.
   * @param {number} [seq] The latest, if left out.
   * @param {string} [source] For a thread whose parent may not be loaded.
   */
  show(seq, source = this.source) {
    this.#s.go({ tab: 'chats', conv: this.conv, thread: this.thread });
    this.wanted = seq ?? Infinity;
    if (source) void this.#s.store.messages(source).jumpTo(seq);
  }

  /** Who can be mentioned, with those picked from the menu first. */
  others() {
    if (this.conv.startsWith('conv:') || !this.draft.text.includes('@')) return [];
    const members = whole(this.#s.store.list('member.list', { conv: this.conv, limit: 500 })).map(({ user }) => user);
    return [...new Set([...this.draft.mentions, ...members])].filter((id) => id !== this.#s.user).map((id) => this.#s.person(id));
  }

  /** @param {string} text */
  type(text) {
    if (this.editing) {
      this.editing.text = text;
      return;
    }
    this.change({ text });
    if (!text || this.thread || this.conv.startsWith('channel:') || Date.now() - this.#typedAt < TYPING_SENT_MS) return;
    this.#typedAt = Date.now();
    const { client } = this.#s.store;
    if (client.state === 'live') client.call('conversation.typing', { conv: this.conv }).catch(() => {});
  }

  /** @param {Message} message */
  startEdit(message) {
    this.stopEdit();
    this.editing = { message, text: message.text ?? '', life: new AbortController() };
  }

  /** An edit holds a copy of its message, so it ends when that is recalled, hidden or expires. */
  stopEditIfGone() {
    const seq = this.editing?.message.seq;
    if (!seq || !this.history || watch(this.history).items.some((message) => message.seq === seq && !message.recalled)) return;
    const { value, loaded } = watch(this.#s.store.item('message.get', { conv: String(this.source), seq }));
    if (value?.recalled || (!value && (loaded || this.#s.offline))) this.stopEdit();
  }

  stopEdit() {
    this.editing?.life.abort();
    this.editing = undefined;
  }

  /** @param {number | undefined} seq */
  replyTo(seq) {
    this.stopEdit();
    this.change({ reply_to: seq });
  }

  cancel() {
    if (this.editing) this.stopEdit();
    else this.replyTo(undefined);
  }

  async submit() {
    if (this.editing) return this.#saveEdit(this.editing);
    const mentions = findMentions(this.draft.text, this.others());
    this.send('message.send', { conv: this.conv, thread: this.thread, mentions: mentions.length > 0 ? mentions : undefined });
    this.#typedAt = 0;
    this.show();
  }

  /** @param {NonNullable<Chat['editing']>} editing */
  async #saveEdit({ message: { conv, seq }, text, life }) {
    const saved = await this.#s.act('message.edit', { conv, seq, text: text.trim() }, life.signal);
    // Anything typed meanwhile is still to be saved.
    if (saved && this.editing?.text === text) this.stopEdit();
  }
}
