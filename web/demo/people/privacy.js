import { select, toggle } from '../../sdk/src/ui/controls.js';
import { h, watch } from '../../sdk/src/ui/dom.js';
import { statusNote } from '../../sdk/src/ui/list.js';

const CHOICES = /** @type {const} */ ([
  ['messages', 'Who can message me', { anyone: 'Anyone', request: 'Strangers must ask', contacts: 'Only contacts' }],
  ['invites', 'Who can add me to groups', { anyone: 'Anyone', contacts: 'Only contacts' }],
  ['follows', 'Who can follow me', { anyone: 'Anyone', request: 'Those I approve' }],
]);

/**
 * Who may reach the user. Each change is saved at once.
 * @param {import('../model/session.js').Session} s
 */
export function privacySettings(s) {
  const me = s.store.item('user.me', {});
  const { value, ...status } = watch(me);
  if (!value?.privacy) return statusNote(status);
  const unsaved = s.keep('privacy', () => /** @type {Set<object>} */ (new Set()));
  const privacy = Object.assign({}, value.privacy, ...unsaved);
  const change = async (/** @type {object} */ fields) => {
    unsaved.add(fields);
    await s.act('user.update', { privacy: fields }, s.lasting);
    await me.refresh();
    unsaved.delete(fields);
  };
  return h(
    'section.stack.tight',
    { 'aria-label': 'Privacy' },
    h('h3', null, 'Privacy'),
    h(
      '.settings',
      null,
      CHOICES.map(([name, label, options]) => h('label.setting', null, h('span', null, label), select(label, options, privacy[name], (chosen) => change({ [name]: chosen })))),
      toggle('Suggest me to others', privacy.discoverable, (discoverable) => change({ discoverable })),
    ),
    h('p.muted', null, 'Your contacts are your friends, and those whom you follow or have written to.'),
  );
}
