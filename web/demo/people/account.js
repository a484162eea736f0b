import { avatar } from '../ui/content.js';
import { bind, button, field, filePicker, form, submit } from '../ui/controls.js';
import { dialog } from '../ui/dialog.js';
import { h } from '../ui/dom.js';

/**
 * @param {import('../model/session.js').Session} s
 * @param {() => void} signOut
 */
export function showAccount(s, signOut) {
  const state = { name: s.people.name(s.user) };
  const update = async (/** @type {{name?: string | null, avatar?: string}} */ change) => {
    if (await s.act('user.update', change)) await s.people.refresh(s.user);
  };
  const setPicture = async (/** @type {File[]} */ [file]) => {
    const stored = await s.upload(file);
    if (stored) await update({ avatar: stored.url });
  };
  s.dialog = () =>
    dialog(
      s,
      'Your account',
      h('.hero', null, avatar(s.people.get(s.user), 'large'), h('h3.text', null, s.people.name(s.user)), h('p.muted.text', null, `User ID: ${s.user}`)),
      form(
        'inline',
        () => update({ name: state.name.trim() || null }),
        field('Display name', bind(state, 'name')),
        submit('Save', state.name === s.people.name(s.user)),
      ),
      h('.actions', null, filePicker('Change picture', { accept: 'image/*' }, setPicture), button('Sign out', signOut, 'danger')),
    );
}
