import { directConv } from '../../index.js';
import { BOT, createBot } from '../../../../demo/model/bot.js';
import { Chat } from './chat.js';
import { peoplePicker } from '../../../../demo/people/picker.js';
import { avatar } from '../content.js';
import { bind, field, form, submit } from '../controls.js';
import { dialog } from '../dialog.js';
import { h } from '../dom.js';
import { splitIds } from '../format.js';

/** @import {Session} from '../../../../demo/model/session.js' */

/**
 * Waits for nothing, so that the view cannot switch later under someone who is typing.
 * @param {Session} s
 * @param {string} user
 */
export function chatWith(s, user) {
  Chat.of(s, directConv(s.user, user)).show();
}

/** @param {Session} s */
export function showNewChat(s) {
  const state = { user: '' };
  const find = async () => {
    const user = await s.act('user.get', { user: state.user.trim() });
    if (user) chatWith(s, user.id);
  };
  /**
   * @param {Parameters<typeof avatar>[0]} who
   * @param {string} note
   * @param {() => unknown} onclick
   */
  const suggestion = (who, note, onclick = () => chatWith(s, who.id)) =>
    h('button.person', { key: who.id, onclick }, avatar(who), h('span.grow', null, h('strong.clip', null, who.name), h('span.muted.clip', null, note)));
  s.open(() =>
    dialog(
      s,
      'New chat',
      form('inline', find, field('User ID', { ...bind(state, 'user'), required: true, 'data-focus': true }), submit('Open chat')),
      h(
        '.rows',
        null,
        suggestion(BOT, 'Streams its answers', async () => (await s.attempt(createBot)) && chatWith(s, BOT.id)),
        s.known().map((id) => id !== BOT.id && suggestion(s.withPresence(id), id)),
        suggestion({ ...s.person(s.user), name: 'Notes to self' }, s.user),
      ),
    ),
  );
}

/**
 * @param {Session} s
 * @param {'group' | 'channel'} kind
 */
export function showNewGroup(s, kind) {
  const state = { name: '', others: '' };
  /** @type {Set<string>} */
  const chosen = new Set();
  const create = async () => {
    const made = await s.act(`${kind}.create`, { name: state.name.trim(), members: [...new Set([...chosen, ...splitIds(state.others)])].sort() });
    if (made) s.go({ tab: 'chats', conv: made.conv });
  };
  s.open(() =>
    dialog(
      s,
      `New ${kind}`,
      kind === 'channel' && h('p.muted', null, 'A channel holds up to a million members, who can read it from its start.'),
      form(
        'stack',
        create,
        field(kind === 'group' ? 'Group name' : 'Channel name', { ...bind(state, 'name'), required: true, 'data-focus': true }),
        peoplePicker(s, 'Members', s.known(), chosen),
        field('Other user IDs, with commas or lines between', bind(state, 'others'), 'textarea'),
        h('.actions', null, submit(`Create ${kind}`)),
      ),
    ),
  );
}
