/**
 * All that stores have saved, as text. It names nothing outside itself, so a page can run it too.
 * @param {IDBFactory} [factory]
 */
export async function savedText(factory = globalThis.indexedDB) {
  const resultOf = (request) => new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: reject }));
  const records = [];
  for (const { name } of await factory.databases()) {
    const database = await resultOf(factory.open(name));
    records.push(await resultOf(database.transaction('records').objectStore('records').getAll()));
    database.close();
  }
  return JSON.stringify(records);
}
