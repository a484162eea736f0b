import { pushIsOn, setPush } from '../model/push.js';
import { PICTURE_TYPES, avatar } from '../../sdk/src/ui/content.js';
import { bind, button, field, filePicker, form, submit, toggle } from '../../sdk/src/ui/controls.js';
import { dialog } from '../../sdk/src/ui/dialog.js';
import { h, watch } from '../../sdk/src/ui/dom.js';
import { privacySettings } from './privacy.js';

/**
 * @param {import('../model/session.js').Session} s
 * @param {() => void} signOut
 */
export function showAccount(s, signOut) {
  const state = { name: s.name(s.user) };
  // An empty box takes the name away. One of spaces is left for the server to refuse.
  const rename = () => s.act('user.update', { name: state.name.trim() || state.name || null });
  const setPicture = async (/** @type {File[]} */ [file]) => {
    const url = await s.uploadAvatar(file);
    if (url && (await s.act('user.update', { avatar: url }, s.lasting))) s.tell('Your picture has been changed.');
  };
  const leave = async () => {
    if (pushIsOn(s)) await setPush(s, false);
    signOut();
  };
  s.open(() =>
    dialog(
      s,
      'Your account',
      h('.hero', null, avatar(s.person(s.user), 'large'), h('h3.text', null, s.name(s.user)), h('p.muted.text', null, `User ID: ${s.user}`)),
      h('.actions.centred', null, filePicker('Change picture', { accept: PICTURE_TYPES.join() }, setPicture), button('Sign out', leave, 'danger')),
      watch(s.store.sends).length > 0 && h('p.muted.centred', null, 'Signing out deletes what has not been sent.'),
      form('inline', rename, field('Display name', bind(state, 'name')), submit('Save', state.name === s.name(s.user))),
      h('.settings', null, toggle('Notify me in this browser', pushIsOn(s), (on) => setPush(s, on))),
      privacySettings(s),
    ),
  );
}
