import { redraw } from '../ui/dom.js';
import { coalesce } from './coalesce.js';
import { Thread } from './thread.js';

/** @import {Conversation, Message} from '../../sdk/src/index.js' */

// So that there is something to read after going offline.
const PRELOADED_THREADS = 10;

/** The conversation list. Unread counts and marks are the server's, fetched again when an event touches them. */
export class Chats {
  /** @type {Map<string, Conversation>} */
  all = new Map();
  /** @type {string | undefined} */
  openConv;
  loaded = false;
  filter = '';
  /** @type {Map<string, Thread>} */
  #threads = new Map();
  #s;

  /** @param {import('./session.js').Session} s */
  constructor(s) {
    this.#s = s;
    const { client } = s;
    client.on('message.created', (message) => this.#arrived(message));
    client.on('sent', (message) => this.#arrived(message));
    client.on('message.updated', (message) => {
      this.thread(message.conv).update(message);
      void this.refresh(message.conv);
    });
    for (const name of /** @type {const} */ (['conversation.read', 'conversation.delivered', 'conversation.updated'])) {
      client.on(name, ({ conv }) => void this.refresh(conv));
    }
    client.on('conversation.removed', ({ conv }) => this.#remove(conv));
    client.on('typing', ({ conv, user }) => user !== s.user && this.thread(conv).sawTyping(user));
    client.on('failed', ({ draft, error }) => {
      this.thread(draft.conv).failed.push({ draft, error });
      redraw();
    });
  }

  /** @param {string} conv */
  thread(conv) {
    const thread = this.#threads.get(conv) ?? new Thread(this.#s, conv);
    this.#threads.set(conv, thread);
    return thread;
  }

  sorted() {
    const latest = (/** @type {Conversation} */ c) => c.last_message?.created_at ?? '9999';
    return [...this.all.values()].sort((a, b) => Number(b.pinned) - Number(a.pinned) || latest(b).localeCompare(latest(a)));
  }

  peers() {
    return this.sorted().flatMap(({ peer }) => (peer && peer !== this.#s.user ? [peer] : []));
  }

  get unread() {
    return [...this.all.values()].reduce((sum, c) => sum + (c.muted ? 0 : c.unread), 0);
  }

  /**
   * The name and picture of a conversation.
   * @param {Conversation} c
   * @returns {Parameters<typeof import('../ui/content.js').avatar>[0]}
   */
  face(c) {
    if (!c.peer) return { id: c.conv, name: c.name || 'Group', avatar: c.avatar, group: true };
    return c.peer === this.#s.user ? { ...this.#s.people.get(c.peer), name: 'Notes to self' } : this.#s.people.withPresence(c.peer);
  }

  /** @param {Conversation} c */
  open(c) {
    this.all.set(c.conv, c);
    this.openConv = c.conv;
    this.#s.tab = 'chats';
    this.#s.dialog = undefined;
    this.#s.people.watch();
    void this.thread(c.conv).loadOnce();
  }

  forget() {
    this.all.clear();
    this.#threads.clear();
  }

  reload = coalesce(async () => {
    const items = await this.#s.loadAll('conversation.list');
    if (!items) return;
    for (const c of items) this.#keep(c);
    this.loaded = true;
    const wanted = [...items.slice(0, PRELOADED_THREADS).map((c) => c.conv), this.openConv];
    for (const conv of wanted) if (conv) void this.thread(conv).loadOnce();
    // The list follows a moment behind, so a missing conversation is asked for by name.
    const listed = new Set(items.map((c) => c.conv));
    for (const conv of this.all.keys()) if (!listed.has(conv)) void this.refresh(conv);
    for (const { conv } of this.#s.client.outbox) if (!listed.has(conv)) void this.refresh(conv);
    this.#s.people.watch();
  });

  refresh = coalesce(async (conv) => {
    const thread = this.thread(conv);
    const c = await this.#s.load('conversation.get', { conv });
    if (!c || thread !== this.#threads.get(conv)) return;
    this.#keep(c);
    this.#s.people.watch();
    if (thread.members) await thread.loadMembers();
  });

  /** @param {Conversation} c */
  #keep(c) {
    if ((this.all.get(c.conv)?.last_seq ?? 0) > c.last_seq) return;
    this.all.set(c.conv, c);
    if (c.peer && c.unread > 0) this.thread(c.conv).mark('delivered', c.last_seq);
  }

  /** @param {Message} message */
  #arrived(message) {
    const thread = this.thread(message.conv);
    const direct = message.conv.startsWith('conv:');
    const firstFromPeer = direct && message.from !== this.#s.user && !thread.sorted().some((m) => m.from === message.from);
    thread.add(message);
    if (firstFromPeer) this.#s.people.watch(true);
    void this.refresh(message.conv);
    redraw();
  }

  /** @param {string} conv */
  #remove(conv) {
    this.all.delete(conv);
    this.#threads.delete(conv);
    if (this.openConv !== conv) return;
    this.openConv = undefined;
    this.#s.dialog = undefined;
  }
}
