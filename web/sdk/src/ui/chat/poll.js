import { bind, button, field, form, submit, toggle } from '../controls.js';
import { confirmFirst, dialog } from '../dialog.js';
import { h } from '../dom.js';
import { icon } from '../icons.js';
import { rows } from '../list.js';
import { personRow } from '../person.js';
import { isAdmin } from './wording.js';

/** @import {Conversation, Message, Poll} from '../../index.js' */
/** @import {Chat} from './chat.js' */
/** @import {ChatSession} from './session.js' */

const MAX_OPTIONS = 20;

/**
 * @param {ChatSession} s
 * @param {Conversation} c
 * @param {Message} message
 * @param {Poll} poll
 */
export function pollView(s, c, { conv, seq, from }, { options, mine, voters, multiple, anonymous, closed }) {
  const { words } = s;
  // A second option may be pressed before the server has answered for the first.
  const ballot = s.keep(`ballot ${conv} ${seq}`, () => ({ options: /** @type {number[] | undefined} */ (undefined) }));
  const vote = async (/** @type {number} */ i) => {
    const before = ballot.options ?? mine;
    const chosen = (ballot.options = before.includes(i) ? before.filter((other) => other !== i) : multiple ? [...before, i] : [i]);
    await s.act('vote.put', { conv, seq, options: chosen });
    if (ballot.options === chosen) ballot.options = undefined;
  };
  const voter = (/** @type {{user: string, options: number[]}} */ { user, options: chosen }) => personRow(s, user, chosen.map((i) => options[i].text).join(', '));
  const showVotes = () => s.open(() => dialog(s, words.votes, h('.rows', null, rows(s.store.list('vote.list', { conv, seq }), voter, words.noVotes, words))));
  const close = () => confirmFirst(s, words.closePoll, words.closePollWarning, () => s.act('poll.close', { conv, seq }));
  const notes = [words.voterCount(voters), multiple && words.severalAnswers, anonymous && words.anonymous, closed && words.pollClosed];
  return h(
    '.poll',
    { role: 'group', 'aria-label': words.poll },
    options.map(({ text, votes }, i) =>
      h(
        'button.poll-option',
        { 'aria-pressed': mine.includes(i), disabled: closed, style: { '--share': `${voters && (100 * votes) / voters}%` }, onclick: () => vote(i) },
        h('span.choice-mark', null, mine.includes(i) && icon('check')),
        h('span.grow.option-text', null, h('bdi', null, text)),
        h('span', null, votes),
      ),
    ),
    h(
      '.poll-notes',
      null,
      h('span', null, notes.filter(Boolean).join(' · ')),
      !anonymous && voters > 0 && h('button.link', { onclick: showVotes }, words.votes),
      !closed && (from === s.user || isAdmin(c)) && h('button.link', { onclick: close }, words.closePoll),
    ),
  );
}

/**
 * @param {ChatSession} s
 * @param {Chat} chat
 */
export function showNewPoll(s, chat) {
  const state = { question: '', options: [{ text: '' }, { text: '' }], multiple: false, anonymous: false };
  const filled = () => state.options.map(({ text }) => text.trim()).filter(Boolean);
  const isReady = () => state.question.trim() !== '' && filled().length >= 2;
  const send = () =>
    s.attempt(async () => {
      const { question, multiple, anonymous } = state;
      s.store.send({ conv: chat.conv, thread: chat.thread, text: question.trim(), poll: { options: filled(), multiple, anonymous } });
      chat.show();
    }, s.lasting);
  s.open(() => {
    const { words } = s;
    if (state.options.at(-1)?.text && state.options.length < MAX_OPTIONS) state.options.push({ text: '' });
    return dialog(
      s,
      words.newPoll,
      form(
        'stack',
        () => isReady() && send(),
        field(words.question, { ...bind(state, 'question'), 'data-focus': true }),
        state.options.map((option, i) => field(words.option(i + 1), bind(option, 'text'))),
        h('.settings', null, toggle(words.severalAnswers, state.multiple, (on) => (state.multiple = on)), toggle(words.anonymous, state.anonymous, (on) => (state.anonymous = on))),
        h('.actions', null, button(words.cancel, () => s.close()), submit(words.sendPoll, !isReady())),
      ),
    );
  });
}
