import { creating } from './creating.js';

const READS = /^(sync|search|push\.key|user\.me)$|\.(list|get|count|batch|sync|search)$/;
// Nothing undoes these, and a second one changes nothing.
const ONE_WAY_WRITES = ['call.accept', 'call.end', 'conversation.read', 'conversation.delivered', 'message.append', 'message.hide'];

/**
 * Whether the operation makes something, and so takes a `client_id`.
 * @param {string} op
 */
export function creates(op) {
  return creating.includes(op);
}

/** @param {string} op */
export function isRead(op) {
  return READS.test(op);
}

/**
 * Whether the operation may be sent again when its outcome is unknown. Other
 * writes may not: a late repeat could undo what was done in between.
 * @param {string} op
 */
export function repeatable(op) {
  return creates(op) || isRead(op) || ONE_WAY_WRITES.includes(op);
}

/** Makes a `client_id`. Unlike `crypto.randomUUID`, this also works on plain HTTP pages. */
export function newClientId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (b) => b.toString(16).padStart(2, '0')).join('');
}
