import { hasCode } from '../error.js';
import { Resource } from './resource.js';

/** @import {Message, MessagePage, PushData} from '../types.js' */

/**
 * While `hasLater`, `latest` is the page that was left for an earlier one, so that the way back needs no server.
 * @typedef {{items: Message[], hasEarlier: boolean, hasLater: boolean, latest?: Message[]}} Stretch
 */

const PAGE = 50;
const MAX_PAGE = 500;

/**
 * An unbroken stretch of a conversation's messages, oldest first. It ends at the
 * latest unless `hasLater`. Changes are applied as they are heard, and those heard
 * during a read are applied again to its answer, which may be the older.
 * @extends {Resource<Stretch>}
 */
export class History extends Resource {
  /** @type {((stretch: Stretch) => Stretch)[] | undefined} */
  #heardDuringRead;
  /** @type {Set<number>} A channel's copy of a message can come after the news that it is hidden. */
  #hidden = new Set();
  /** @type {Set<number>} Streamed messages that are waiting to be read again. */
  #behind = new Set();

  /**
   * @param {import('./resource.js').Context} context
   * @param {string} op
   * @param {object} data
   */
  constructor(context, op, data) {
    super(context, op, data, { items: [], hasEarlier: false, hasLater: false });
  }

  toSaved() {
    const { items, hasEarlier } = atLatest(this.getSnapshot());
    return { items: items.slice(-PAGE), hasEarlier: hasEarlier || items.length > PAGE };
  }

  load() {
    this.#hidden.clear();
    return this.#replace(async ({ items, hasLater }) => {
      const before = hasLater && items.length > 0 ? items[items.length - 1].seq + 1 : undefined;
      return { ...(await this.#readBack(before, Math.max(items.length, PAGE))), hasLater: before !== undefined };
    });
  }

  loadEarlier() {
    return this.#extend(async (stretch) => {
      if (!stretch.hasEarlier) return stretch;
      const { items, hasEarlier } = await this.#readBack(stretch.items[0]?.seq, PAGE);
      return { ...stretch, items: [...items, ...stretch.items], hasEarlier };
    });
  }

  loadLater() {
    return this.#extend(async (stretch) => (stretch.hasLater ? this.#readOn(stretch) : stretch));
  }

  /**
   * Moves the stretch so that it holds a message.
   * @param {number} [seq] The latest, if left out.
   */
  jumpTo(seq) {
    if (seq === undefined && this.getSnapshot().hasLater) {
      this.#apply(atLatest);
      this.invalidate();
    }
    return this.#extend(async (stretch) => {
      if (seq === undefined) return stretch.hasLater ? { ...(await this.#readBack(undefined, PAGE)), hasLater: false } : stretch;
      if (stretch.items.some((message) => message.seq === seq)) return stretch;
      return this.#readOn({ ...(await this.#readBack(seq + 1, PAGE)), hasLater: true });
    });
  }

  /** @param {Message} message A new or a changed one. */
  hear(message) {
    // The user may have been let back in.
    if (this.getSnapshot().error) this.invalidate();
    if (!this.#hidden.has(message.seq)) this.#apply((stretch) => withMessage(stretch, message));
  }

  /** @param {PushData['part']} part */
  hearPart({ seq, part, text }) {
    const message = this.getSnapshot().items.find((other) => other.seq === seq);
    if (message && !message.streaming) return;
    // While only parts have changed a message, its version is the number of the next.
    const onlyParts = message && !message.reactions && !message.pinned && !message.thread;
    if (onlyParts && message.version === part) this.hear({ ...message, text: (message.text ?? '') + text, parts: part, version: part + 1 });
    else this.#readAgain(seq);
  }

  /** @param {number} seq */
  hide(seq) {
    this.#hidden.add(seq);
    this.#apply((stretch) => ({ ...stretch, items: stretch.items.filter((message) => message.seq !== seq) }));
  }

  /** @param {number} firstSeq What is before it has been cleared or has expired. */
  trim(firstSeq) {
    if (!this.#heardDuringRead && !(this.getSnapshot().items[0]?.seq < firstSeq)) return;
    this.#apply((stretch) => {
      const items = stretch.items.filter(({ seq }) => seq >= firstSeq);
      return items.length < stretch.items.length ? { ...stretch, items, hasEarlier: false } : stretch;
    });
  }

  /** @param {number} seq */
  #readAgain(seq) {
    if (!this.observed) return this.invalidate();
    if (this.#behind.has(seq)) return;
    this.#behind.add(seq);
    void this.enqueue(async () => {
      this.#behind.delete(seq);
      try {
        this.hear(await this.context.read('message.get', { conv: this.data.conv, seq }));
      } catch (error) {
        if (!hasCode(error, 'not_found')) throw error;
      }
    });
  }

  /** @param {(stretch: Stretch) => Stretch} change */
  #apply(change) {
    this.#heardDuringRead?.push(change);
    if (this.getSnapshot().loaded) this.update(change(this.getSnapshot()));
  }

  /** @param {(stretch: Stretch) => Promise<Stretch>} read */
  #extend(read) {
    void this.refresh();
    return this.enqueue(() => this.#replace(read));
  }

  /** @param {(stretch: Stretch) => Promise<Stretch>} read */
  async #replace(read) {
    this.#heardDuringRead = [];
    try {
      const answer = { ...(await read(this.getSnapshot())) };
      answer.latest = answer.hasLater ? atLatest(this.getSnapshot()).items.slice(-PAGE) : undefined;
      this.update(this.#heardDuringRead.reduce((stretch, change) => change(stretch), answer));
    } catch (error) {
      // The refusal may be older than what was heard.
      if (this.#heardDuringRead.length > 0) this.invalidate();
      throw error;
    } finally {
      this.#heardDuringRead = undefined;
    }
  }

  /**
   * @param {number | undefined} before
   * @param {number} count
   */
  async #readBack(before, count) {
    /** @type {Message[]} */
    const items = [];
    /** @type {MessagePage | undefined} */
    let page;
    do {
      const place = page ? { cursor: page.next_cursor } : { before };
      page = /** @type {MessagePage} */ (await this.context.read(this.op, { ...this.data, ...place, limit: Math.min(count - items.length, MAX_PAGE) }));
      items.push(...page.items);
    } while (page.has_more && items.length < count);
    return { items: items.reverse(), hasEarlier: page.has_more };
  }

  /** @param {Stretch} stretch */
  async #readOn(stretch) {
    /** @type {MessagePage} */
    let page = await this.context.read(this.op, { ...this.data, after: stretch.items.at(-1)?.seq ?? 0, limit: PAGE });
    while (page.has_more && page.items.length === 0) page = await this.context.read(this.op, { ...this.data, cursor: page.next_cursor });
    return { ...stretch, items: [...stretch.items, ...page.items], hasLater: page.has_more };
  }
}

/**
 * @param {Stretch} stretch
 * @returns {Stretch}
 */
function atLatest(stretch) {
  return stretch.hasLater ? { items: stretch.latest ?? [], hasEarlier: true, hasLater: false, latest: undefined } : stretch;
}

/**
 * @param {Stretch} stretch
 * @param {Message} message
 */
function withMessage(stretch, message) {
  const { items, hasEarlier, hasLater } = stretch;
  const tooEarly = hasEarlier && message.seq < items[0]?.seq;
  const tooLate = hasLater && !(message.seq <= items[items.length - 1]?.seq);
  // From the end, where most news is.
  const place = items.findLastIndex(({ seq }) => seq < message.seq) + 1;
  const held = items[place]?.seq === message.seq && items[place];
  // A stream's end has the version of its last part.
  const outdated = held && (held.streaming ? held.version > message.version : held.version >= message.version);
  if (tooEarly || tooLate || outdated) return stretch;
  const changed = items.slice();
  changed.splice(place, held ? 1 : 0, message);
  return { ...stretch, items: changed };
}
