import { isTransient } from '../error.js';
import { sleep } from '../timing.js';
import { Conversations } from './conversations.js';
import { Feed } from './feed.js';
import { History } from './history.js';
import { Profile } from './profile.js';
import { Item, List } from './query.js';
import { isPostOrComment, thingsApartFrom, thingsIn } from './sift.js';

/** @import {Context, Resource} from './resource.js' */

const KINDS = { conversations: Conversations, feed: Feed, history: History, item: Item, list: List, profile: Profile };
const MAX_RESOURCES = 2000;
const SAVE_MS = 300;
// Leaves most of the user's rate limit to what they are looking at.
const REREAD_PAUSE_MS = 100;

/**
 * Holds one resource for each request, and saves them for the next start. A saved
 * copy begins stale, so it does not matter which tab saved it, or how long ago.
 */
export class Cache {
  /** @type {(things: any[]) => void} Hears of what a resource has begun to hold. */
  onHeld = () => {};
  #table;
  /** @type {Context} */
  #context;
  /** @type {Map<string, Resource<any>>} Those observed longest ago come first. */
  #byKey = new Map();
  /** @type {WeakMap<Resource<any>, string>} */
  #keys = new WeakMap();
  /** @type {Set<Resource<any>>} Dropped for room, and then observed by someone who had kept them. */
  #revived = new Set();
  /** @type {Set<Resource<any>>} */
  #unsaved = new Set();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #saveTimer;
  /** @type {Set<Resource<any>>} To be read again even if nobody observes them, since they may hold something that is gone. */
  #doubted = new Set();
  /** @type {WeakSet<Resource<any>>} These were emptied on purpose, which another tab's older copy must not undo. */
  #cleared = new WeakSet();
  #rereading = false;
  #closed = false;

  /**
   * @param {import('./table.js').Table} table
   * @param {Omit<Context, 'changed'>} server
   */
  constructor(table, server) {
    this.#table = table;
    this.#context = { ...server, changed: (resource, before) => this.#changed(resource, before) };
    for (const key of table.records.keys()) this.#restore(key);
    // This tab may outlive the one that saved a copy, and is then the only one to hear what must leave it.
    table.onChange = (key) => this.#restore(key);
  }

  /**
   * @param {keyof typeof KINDS} kind
   * @param {string} op
   * @param {object} data
   * @returns {any}
   */
  get(kind, op, data) {
    const key = JSON.stringify([kind, op, data]);
    const known = this.#byKey.get(key);
    if (known) return known;
    /** @type {Resource<any>} */
    const resource = new KINDS[kind](this.#context, op, data);
    resource.onObserved = () => this.#observed(key, resource);
    this.#keys.set(resource, key);
    this.#byKey.set(key, resource);
    return resource;
  }

  all() {
    return [...this.#byKey.values(), ...this.#revived];
  }

  /**
   * Applies a rule to every copy, observed or not, in memory and where it is saved.
   * @param {import('./sift.js').Rule} rule
   */
  purge(rule) {
    for (const resource of this.all()) resource.purge(rule);
    this.#save();
  }

  /**
   * Has each resource read again that holds something which may be gone.
   * @param {(thing: any) => unknown} mayBeGone
   * @param {Resource<any>} [except]
   */
  doubt(mayBeGone, except) {
    for (const resource of this.all()) {
      if (resource === except || !thingsIn(resource.getSnapshot()).some(mayBeGone)) continue;
      resource.invalidate();
      this.#doubted.add(resource);
    }
    void this.rereadDoubted();
  }

  /** Goes on for as long as there is a connection. */
  async rereadDoubted() {
    if (this.#rereading) return;
    this.#rereading = true;
    while (this.#doubted.size > 0 && this.#context.isLive()) {
      const [first] = this.#doubted;
      // Profiles that are read together share a request.
      const batch = first instanceof Profile ? [...this.#doubted].filter((resource) => resource instanceof Profile) : [first];
      for (const resource of batch) this.#doubted.delete(resource);
      await Promise.all(batch.map((resource) => resource.refresh()));
      for (const resource of batch) if (isTransient(resource.getSnapshot().error)) this.#doubted.add(resource);
      await sleep(REREAD_PAUSE_MS);
    }
    this.#rereading = false;
  }

  /** Drops what has gone unobserved for longest, if there is too much. */
  shrink() {
    const dropped = new Map();
    for (const [key, resource] of this.#byKey) {
      if (this.#byKey.size <= MAX_RESOURCES) break;
      if (resource.observed) continue;
      this.#byKey.delete(key);
      // Whoever has kept it must not find there what later purges have missed.
      resource.clear();
      this.#doubted.delete(resource);
      this.#unsaved.delete(resource);
      dropped.set(key, undefined);
    }
    this.#table.writeAll(dropped);
  }

  close() {
    this.#save();
    this.#closed = true;
  }

  #save() {
    clearTimeout(this.#saveTimer);
    const records = new Map();
    for (const resource of this.#unsaved) {
      const { loaded, error } = resource.getSnapshot();
      const saved = loaded ? resource.toSaved() : undefined;
      records.set(this.#keys.get(resource), error && saved ? { ...saved, error: undefined } : saved);
    }
    this.#unsaved.clear();
    this.#table.writeAll(records);
  }

  /**
   * @param {string} key
   * @param {Resource<any>} resource
   */
  #observed(key, resource) {
    if (this.#byKey.get(key) === resource) {
      this.#byKey.delete(key);
      this.#byKey.set(key, resource);
      if (resource.observed) void resource.refresh();
    } else if (resource.observed) {
      this.#revived.add(resource);
      resource.invalidate();
    } else {
      this.#revived.delete(resource);
    }
  }

  /** @param {string} key Of a record that is shown unless this tab has a copy of its own. */
  #restore(key) {
    const [kind, op, data] = JSON.parse(key);
    const saved = this.#table.records.get(key);
    if (!saved || !(kind in KINDS) || this.#closed) return;
    const resource = this.get(kind, op, data);
    if (resource.getSnapshot().loaded || this.#cleared.has(resource)) return;
    resource.set({ ...resource.getSnapshot(), ...saved, loaded: true });
    this.onHeld(thingsIn(saved));
    this.#doubted.add(resource);
    void this.rereadDoubted();
  }

  /**
   * @param {Resource<any>} resource
   * @param {object} before
   */
  #changed(resource, before) {
    if (this.#closed) return;
    this.#saveSoon(resource);
    const after = resource.getSnapshot();
    if (!after.loaded) this.#cleared.add(resource);
    this.onHeld(thingsApartFrom(after, before));
    // No event says that a post or a comment is gone. The only sign is that it has left one of the lists that had it.
    const missing = new Set(thingsApartFrom(before, after).filter(isPostOrComment).map(({ id }) => id));
    if (missing.size > 0) for (const { id } of thingsIn(after)) missing.delete(id);
    if (missing.size > 0) this.doubt(({ id }) => missing.has(id), resource);
  }

  /** @param {Resource<any>} resource */
  #saveSoon(resource) {
    if (resource.data.q) return;
    if (this.#unsaved.size === 0) this.#saveTimer = setTimeout(() => this.#save(), SAVE_MS);
    this.#unsaved.add(resource);
  }
}
