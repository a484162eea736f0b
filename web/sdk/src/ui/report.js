import { bind, field, form, submit } from './controls.js';
import { dialog } from './dialog.js';
import { h } from './dom.js';

/**
 * @param {import('../../../demo/model/session.js').Session} s
 * @param {{conv: string, seq: number} | {post: string} | {user: string}} target
 */
export function showReport(s, target) {
  const state = { reason: '' };
  const send = async () => {
    if (!(await s.act('report.create', { ...target, reason: state.reason.trim() }))) return;
    s.close();
    s.tell('Reported. It is now on the Operator page.');
  };
  const reason = () => field('What is wrong?', { ...bind(state, 'reason'), required: true, 'data-focus': true }, 'textarea');
  s.open(() => dialog(s, 'Report', form('stack', send, reason(), h('.actions', null, submit('Send report')))));
}
