import { findMentions } from '../../text.js';
import { watch } from '../dom.js';
import { whole } from '../list.js';
import { Writing } from '../writing.js';
import { draftName } from './drafts.js';
import { EVERYTHING } from './drawn.js';

/** @import {Message} from '../../index.js' */
/** @import {ChatSession} from './session.js' */

const TYPING_SENT_MS = 3000;

/** What the user is doing in a conversation, or in one of its threads. */
export class Chat extends Writing {
  /** @type {number | undefined} The message to scroll to once it is drawn. */
  wanted;
  /** Whether the message box is to take the focus once it is drawn. */
  wantsFocus = false;
  /** @type {import('../scroll.js').Position} */
  position = { offset: 0, atEnd: true };
  /** Which of the loaded messages are in the page. */
  drawn = EVERYTHING;
  /** The latest `seq` that was loaded at the last drawing. Only later messages are news to a screen reader. */
  knownSeq = 0;
  /** Where the caret is, which option of the mention menu is lit, and whether the menu was dismissed. */
  menu = { caret: 0, lit: 0, dismissed: false };
  /** Cancels the saving of an edit. */
  #editLife = new AbortController();
  #typedAt = 0;
  #s;

  /**
   * @param {ChatSession} s
   * @param {string} conv
   * @param {number} [thread] The `seq` of the thread's parent.
   */
  static of(s, conv, thread) {
    return s.keep(draftName(conv, thread), () => new Chat(s, conv, thread));
  }

  /**
   * @param {ChatSession} s
   * @param {string} conv
   * @param {number} [thread]
   */
  constructor(s, conv, thread) {
    super(s, draftName(conv, thread));
    this.#s = s;
    this.conv = conv;
    this.thread = thread;
  }

  /** A thread's parent, and whether it is known yet. The chat's own messages may have it while the server is out of reach. */
  get parent() {
    const { store } = this.#s;
    const read = watch(store.item('message.get', { conv: this.conv, seq: Number(this.thread) }));
    const held = !read.loaded && store.messages(this.conv).getSnapshot().items.find(({ seq }) => seq === this.thread);
    return held ? { value: held, loaded: true } : read;
  }

  /** The conversation that holds the messages. A thread has none before its first reply. */
  get source() {
    if (!this.thread) return this.conv;
    // A thread outlives a parent that expires.
    const followed = () => watch(this.#s.store.list('thread.list')).items.find(({ parent }) => parent?.conv === this.conv && parent.seq === this.thread);
    return this.parent.value?.thread?.conv ?? followed()?.conv;
  }

  get history() {
    return this.source ? this.#s.store.messages(this.source) : undefined;
  }

  /** The messages to show. */
  get stretch() {
    if (this.history) return watch(this.history);
    const { loaded, error } = this.parent;
    return { items: /** @type {Message[]} */ ([]), hasEarlier: false, hasLater: false, loaded, error };
  }

  /** The edit under way. It is kept with the draft, whose own text it leaves alone. */
  get editing() {
    const { edit } = this.draft;
    return edit && { ...edit, text: edit.text ?? this.message(edit.seq)?.text ?? '' };
  }

  /** What is in the message box: the edit, or else the draft. */
  get typed() {
    return this.editing ?? this.draft;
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
    return watch(store.messages(conv)).items.findLast((message) => message.seq === seq) ?? watch(store.item('message.get', { conv, seq })).value;
  }

  /** Opens the chat where the user left it. */
  open() {
    this.#s.go({ conv: this.conv, thread: this.thread });
  }

  /**
   * Opens the chat at a message.
   * @param {number} [seq] The latest, if left out.
   * @param {string} [source] For a thread whose parent may not be loaded.
   */
  show(seq, source = this.source) {
    this.open();
    const wanted = (this.wanted = seq ?? Infinity);
    if (!source) return;
    const history = this.#s.store.messages(source);
    void history.jumpTo(seq).then(() => {
      // The message is gone, or could not be read.
      if (seq && this.wanted === wanted && !history.getSnapshot().items.some((message) => message.seq === seq)) this.wanted = undefined;
    });
  }

  /**
   * Whom to offer for a mention, with those picked before first.
   * @param {string} q What has been typed of the name. A channel has too many members to hold them all.
   */
  others(q) {
    if (this.conv.startsWith('conv:')) return [];
    const { conv } = this;
    const { store, user } = this.#s;
    const members = conv.startsWith('channel:') ? watch(store.list('member.list', { conv, q: q || undefined })).items : whole(store.list('member.list', { conv, limit: 500 }));
    return [...new Set([...this.typed.mentions, ...members.map((member) => member.user)])].filter((id) => id !== user).map((id) => this.#s.person(id));
  }

  /** @param {Partial<import('../writing.js').Draft>} fields */
  change(fields) {
    super.change(fields);
    this.#s.drafts.changed();
  }

  /**
   * @param {string} text
   * @param {string} [picked] A user who was picked from the mention menu.
   */
  type(text, picked) {
    const { edit } = this.draft;
    const mentions = [...new Set([picked ?? [], this.typed.mentions].flat())];
    if (edit) return this.change({ edit: { ...edit, text, mentions } });
    this.change({ text, mentions });
    if (!text || this.thread || this.conv.startsWith('channel:') || Date.now() - this.#typedAt < TYPING_SENT_MS) return;
    this.#typedAt = Date.now();
    const { client } = this.#s.store;
    if (client.state === 'live') client.call('conversation.typing', { conv: this.conv }).catch(() => {});
  }

  /** @param {Message} message */
  startEdit({ seq, mentions = [] }) {
    this.stopEdit();
    this.change({ edit: { seq, mentions } });
    this.wantsFocus = true;
  }

  /** An edit holds a copy of its message, so it ends when that is recalled, hidden or expires. */
  stopEditIfGone() {
    const { edit } = this.draft;
    if (!edit || !this.source) return;
    const message = this.message(edit.seq);
    if (message && !message.recalled) return;
    const { items, loaded } = this.stretch;
    const wouldBeHeld = loaded && !(edit.seq < items[0]?.seq && this.stretch.hasEarlier) && !this.stretch.hasLater;
    if (message || wouldBeHeld || watch(this.#s.store.item('message.get', { conv: this.source, seq: edit.seq })).loaded) this.stopEdit();
  }

  stopEdit() {
    this.#editLife.abort();
    this.#editLife = new AbortController();
    if (this.draft.edit) this.change({ edit: undefined });
  }

  /** @param {number | undefined} seq */
  replyTo(seq) {
    this.stopEdit();
    this.change({ reply_to: seq });
    this.wantsFocus = true;
  }

  cancel() {
    if (this.draft.edit) this.stopEdit();
    else this.replyTo(undefined);
    this.wantsFocus = true;
  }

  async submit() {
    if (this.editing) return this.#saveEdit(this.editing);
    if (!this.ready) return;
    const { text, mentions: picked, shared } = this.draft;
    const mentions = findMentions(text, picked.map((id) => this.#s.person(id)));
    this.send('message.send', { conv: this.conv, thread: this.thread, mentions: mentions.length > 0 ? mentions : undefined }, { findMentions: true });
    // The server's copy of the draft must go even if the message is refused.
    if (shared && !this.ready) this.change({ shared });
    this.#typedAt = 0;
    this.show();
  }

  /** @param {NonNullable<Chat['editing']>} editing */
  async #saveEdit({ seq, text, mentions: picked }) {
    const [s, conv] = [this.#s, String(this.source)];
    const save = async (/** @type {AbortSignal | undefined} */ signal) => {
      const mentions = await s.store.findMentions(this.conv, text, picked, { signal });
      return s.store.call('message.edit', { conv, seq, text: text.trim(), mentions: mentions.length > 0 ? mentions : null }, { signal });
    };
    const saved = await s.attempt((signal) => s.ask('message.edit', () => save(signal)), this.#editLife.signal);
    // Anything typed meanwhile is still to be saved.
    if (saved && (this.draft.edit?.text ?? text) === text) this.stopEdit();
  }
}
