/**
 * Records in memory, written through to one IndexedDB database if there is one.
 * A write touches only the records that it names, so tabs do not overwrite each other's.
 * A tab reads a record again when another says that it changed.
 */
export class Table {
  /** @type {Map<string, any>} */
  records = new Map();
  /** @type {(key: string) => void} */
  onChange = () => {};
  /** @type {(error: unknown) => void} */
  onError = () => {};
  /** Called when another tab deletes the table. */
  onDeleted = () => {};
  /** @type {IDBDatabase | undefined} */
  #database;
  /** @type {(() => IDBOpenDBRequest) | undefined} */
  #deleteDatabase;
  /** @type {BroadcastChannel | undefined} */
  #tabs;
  /** @type {Map<string, IDBRequest>} Reads that no write of this tab has overtaken. */
  #reading = new Map();
  /** @type {Promise<unknown>} */
  #written = Promise.resolve();

  /**
   * @param {IDBFactory | null | undefined} indexedDB
   * @param {string} name
   */
  static async open(indexedDB, name) {
    const table = new Table();
    if (!indexedDB) return table;
    const opening = indexedDB.open(name, 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore('records');
    const database = await resultOf(opening);
    table.#database = database;
    database.onversionchange = ({ newVersion }) => {
      table.#deleteDatabase = undefined;
      void table.close();
      if (newVersion === null) table.onDeleted();
    };
    table.#deleteDatabase = () => indexedDB.deleteDatabase(name);
    table.#tabs = new BroadcastChannel(name);
    table.#tabs.onmessage = ({ data: keys }) => keys.forEach((/** @type {string} */ key) => table.#readAgain(key));
    const store = database.transaction('records').objectStore('records');
    const [keys, values] = await Promise.all([resultOf(store.getAllKeys()), resultOf(store.getAll())]);
    keys.forEach((key, i) => table.records.set(String(key), values[i]));
    return table;
  }

  /**
   * @param {string} key
   * @param {unknown} value Undefined deletes the record.
   */
  write(key, value) {
    this.writeAll(new Map([[key, value]]));
  }

  /**
   * Writes several records in one transaction, which costs far less than one for each.
   * @param {Map<string, unknown>} values
   */
  writeAll(values) {
    if (values.size === 0) return;
    this.#transact([...values.keys()], (store) => {
      for (const [key, value] of values) {
        this.#reading.delete(key);
        if (value === undefined) store.delete(key);
        else store.put(value, key);
      }
      // Now, since the page may be about to close.
      store.transaction.commit();
    });
    for (const [key, value] of values) this.#keep(key, value);
  }

  /**
   * Replaces a record, unless some tab has deleted it.
   * @param {string} key
   * @param {unknown} value
   */
  amend(key, value) {
    if (!this.records.has(key)) return;
    this.#reading.delete(key);
    this.#transact([key], (store) => {
      const count = store.count(key);
      count.onsuccess = () => count.result > 0 && store.put(value, key);
    });
    this.#readAgain(key);
    this.#keep(key, value);
  }

  /** Resolves when all that was written is stored. */
  async close() {
    this.#database?.close();
    this.#database = undefined;
    await this.#written;
    this.#tabs?.close();
    this.#tabs = undefined;
  }

  /** Closes the table, and deletes it for every tab. */
  async delete() {
    // A tab that is frozen can hold up the deletion, but not this.
    this.#transact([], (store) => store.clear());
    const closed = this.close();
    const deleting = this.#deleteDatabase?.();
    this.#deleteDatabase = undefined;
    this.#reading.clear();
    for (const key of [...this.records.keys()]) this.#keep(key, undefined);
    await Promise.all([closed, deleting && resultOf(deleting)]);
  }

  /**
   * @param {string[]} keys Those that other tabs are to read again.
   * @param {(store: IDBObjectStore) => void} change
   */
  #transact(keys, change) {
    if (!this.#database) return;
    const transaction = this.#database.transaction('records', 'readwrite');
    const stored = new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    this.#written = stored.then(() => this.#tabs?.postMessage(keys), this.onError);
    change(transaction.objectStore('records'));
  }

  /** @param {string} key */
  #readAgain(key) {
    if (!this.#database) return;
    const request = this.#database.transaction('records').objectStore('records').get(key);
    this.#reading.set(key, request);
    request.onsuccess = () => {
      if (this.#reading.get(key) !== request) return;
      this.#reading.delete(key);
      this.#keep(key, request.result);
    };
  }

  /**
   * @param {string} key
   * @param {unknown} value
   */
  #keep(key, value) {
    if (value === undefined) this.records.delete(key);
    else this.records.set(key, value);
    this.onChange(key);
  }
}

/**
 * @template T
 * @param {IDBRequest<T>} request
 * @returns {Promise<T>}
 */
function resultOf(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}
