// The client's own types. Those of the API are in types.js.

/** @import {Message, Operations, Profile, PushData, SyncData} from './types.js' */

/**
 * An event of any type. `KnownEvent` tells the data of each.
 * @typedef {{seq: number, type: string, data: any}} SyncEvent
 */

/**
 * An event of a channel. Its `seq` counts that channel's events, not its messages.
 * @typedef {SyncEvent & {conv: string}} ChannelEvent
 */

/**
 * @template T
 * @typedef {{items: T[], next_cursor: string, has_more: boolean, users?: Record<string, Profile>}} Page
 */

/**
 * A message to send, with either `to` or `conv`.
 * @typedef {Operations['message.send'][0]} Draft
 */

/** @typedef {Omit<Draft, 'to'> & {conv: string, client_id: string}} QueuedDraft */

/**
 * `syncing` is connected and still receiving the backlog.
 * @typedef {'closed' | 'connecting' | 'syncing' | 'live'} State
 */

/**
 * The server's reply to `connect`.
 * @typedef {{user: string, cursor: string, now: string, message_retention_seconds?: number, remade_at?: string}} Greeting
 */

/**
 * What a listener of each name receives.
 * @typedef {SyncData & Omit<PushData, 'channel'> & {
 *   'channel': ChannelEvent,
 *   'channel.reset': {conv: string},
 *   'event': SyncEvent,
 *   'state': State,
 *   'connected': Greeting,
 *   'reset': undefined,
 *   'erased': undefined,
 *   'banned': import('./error.js').ImError,
 *   'sent': Message,
 *   'failed': {draft: QueuedDraft, error: import('./error.js').ImError},
 *   'error': Error,
 * }} Events
 */

export {};
