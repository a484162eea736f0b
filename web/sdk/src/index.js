export { CallSession } from './call.js';
export { Client } from './client.js';
export { directConv } from './conv.js';
export { ImError } from './error.js';
export { Store } from './store/store.js';
export * from './types.js';

/** @typedef {import('./call.js').CallOptions} CallOptions */
/** @typedef {import('./client.js').ClientOptions} ClientOptions */
/** @typedef {import('./store/store.js').StoreOptions} StoreOptions */
/** @typedef {import('./store/sends.js').Send} Send */
/**
 * @template T
 * @typedef {import('./store/observable.js').Source<T>} Source
 */
/** @typedef {import('./shapes.js').ChannelEvent} ChannelEvent */
/** @typedef {import('./shapes.js').Draft} Draft */
/** @typedef {import('./shapes.js').Events} Events */
/** @typedef {import('./shapes.js').State} State */
/** @typedef {import('./shapes.js').SyncEvent} SyncEvent */
