export { Client } from './client.js';
export { directConv } from './conv.js';
export { ImError } from './error.js';

/** @typedef {import('./client.js').ClientOptions} ClientOptions */
/** @typedef {import('./types.js').Attachment} Attachment */
/** @typedef {import('./types.js').Comment} Comment */
/** @typedef {import('./types.js').Conversation} Conversation */
/** @typedef {import('./types.js').Draft} Draft */
/** @typedef {import('./types.js').Events} Events */
/** @typedef {import('./types.js').Member} Member */
/** @typedef {import('./types.js').Message} Message */
/** @typedef {import('./types.js').Notice} Notice */
/** @typedef {import('./operations.js').Operations} Operations */
/** @typedef {import('./types.js').Post} Post */
/** @typedef {import('./types.js').Presence} Presence */
/** @typedef {import('./types.js').State} State */
/** @typedef {import('./types.js').SyncEvent} SyncEvent */
/** @typedef {import('./types.js').User} User */
/** @typedef {import('./types.js').Visibility} Visibility */
