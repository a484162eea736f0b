// The objects of the API, as types only. Times are RFC 3339 strings.

/** @typedef {Record<string, unknown>} Custom */
/** @typedef {'home' | 'moments'} Feed */
/** @typedef {{only: string[], except?: undefined} | {except: string[], only?: undefined}} Visibility */
/** @typedef {{url: string, name?: string, mime?: string, size?: number, width?: number, height?: number}} Attachment */
/** @typedef {{user: string, role: string, read_seq: number}} Member */
/** @typedef {{user: string, state: string}} Friend */
/** @typedef {{user: string, online: boolean, last_seen?: string | null}} Presence */
/** @typedef {{conv: string, user: string, seq: number}} Mark */
/** @typedef {{seq: number, type: string, data: any}} SyncEvent */
/** @typedef {Record<string, {name?: string, avatar?: string}>} Profiles */

/**
 * @template T
 * @typedef {{items: T[], next_cursor: string, has_more: boolean, users?: Profiles}} Page
 */

/**
 * @typedef {object} User
 * @property {string} id
 * @property {string} [name]
 * @property {string} [avatar]
 * @property {Custom} [custom]
 * @property {boolean} [online]
 * @property {string | null} [last_seen]
 */

/**
 * A message to send, with either `to` or `conv`.
 * @typedef {object} Draft
 * @property {string} [to]
 * @property {string} [conv]
 * @property {string} [client_id]
 * @property {string} [text]
 * @property {Custom} [custom]
 * @property {Attachment[]} [attachments]
 * @property {number} [reply_to]
 * @property {string[]} [mentions]
 */

/** @typedef {Omit<Draft, 'to'> & {conv: string, client_id: string}} QueuedDraft */

/**
 * @typedef {object} Message
 * @property {string} id
 * @property {string} conv
 * @property {number} seq
 * @property {number} version Rises with each change: keep the higher.
 * @property {string} from
 * @property {string} created_at
 * @property {string} [client_id]
 * @property {string} [text]
 * @property {Custom} [custom]
 * @property {Attachment[]} [attachments]
 * @property {number} [reply_to]
 * @property {string[]} [mentions]
 * @property {{type: string, users?: string[]}} [system]
 * @property {string} [edited_at]
 * @property {boolean} [recalled]
 * @property {Record<string, {count: number, me?: boolean}>} [reactions]
 * @property {boolean} [duplicate]
 */

/**
 * @typedef {object} Conversation
 * @property {string} conv
 * @property {string} [peer] The other user of a direct conversation.
 * @property {string} [name]
 * @property {string} [avatar]
 * @property {Custom} [custom]
 * @property {string} [role]
 * @property {number} [member_count]
 * @property {Message | null} [last_message]
 * @property {number} first_seq
 * @property {number} last_seq
 * @property {number} read_seq
 * @property {number} unread
 * @property {boolean} mentioned
 * @property {number} [peer_read_seq]
 * @property {number} [peer_delivered_seq]
 * @property {boolean} muted
 * @property {boolean} pinned
 * @property {boolean} [duplicate]
 */

/**
 * @typedef {object} Comment
 * @property {string} id
 * @property {string} post
 * @property {string} author
 * @property {string} created_at
 * @property {string} text
 * @property {string} [reply_to]
 * @property {boolean} [duplicate]
 */

/**
 * @typedef {object} Post
 * @property {string} id
 * @property {Feed} feed
 * @property {string} author
 * @property {string} created_at
 * @property {string} [text]
 * @property {Custom} [custom]
 * @property {Attachment[]} [attachments]
 * @property {string | null} [edited_at]
 * @property {number} like_count
 * @property {boolean} liked
 * @property {number} comment_count
 * @property {string[]} [recent_likes]
 * @property {Comment[]} [recent_comments]
 * @property {Visibility | null} [visibility] Shown to the author alone.
 * @property {boolean} [duplicate]
 */

/**
 * @typedef {object} Notice
 * @property {string} id
 * @property {string} created_at
 * @property {string} [title]
 * @property {string} [text]
 * @property {Custom} [custom]
 * @property {string | null} [expires_at]
 * @property {boolean} read
 */

/**
 * `syncing` is connected and still receiving the backlog.
 * @typedef {'closed' | 'connecting' | 'syncing' | 'live'} State
 */

/**
 * What a listener of each name receives.
 * @typedef {{
 *   'event': SyncEvent,
 *   'message.created': Message,
 *   'message.updated': Message,
 *   'conversation.read': Mark,
 *   'conversation.delivered': Mark,
 *   'conversation.updated': Conversation,
 *   'conversation.removed': {conv: string},
 *   'notice.created': Notice,
 *   'notice.withdrawn': {id: string},
 *   'notice.read': {id?: string, up_to?: string},
 *   'friend.updated': Friend,
 *   'post.activity': {post: string, user: string, kind: string, comment?: unknown},
 *   'typing': {conv: string, user: string},
 *   'presence': Presence,
 *   'feed': {feed: Feed},
 *   'state': State,
 *   'reset': undefined,
 *   'sent': Message,
 *   'failed': {draft: QueuedDraft, error: import('./error.js').ImError},
 *   'error': Error,
 * }} Events
 */

export {};
