import { bind, field, form, submit } from './controls.js';
import { dialog } from './dialog.js';
import { h } from './dom.js';

/**
 * @param {import('./session.js').Session} s
 * @param {{conv: string, seq: number} | {post: string} | {user: string}} target
 */
export function showReport(s, target) {
  const state = { reason: '' };
  const send = async () => {
    if (!(await s.act('report.create', { ...target, reason: state.reason.trim() }))) return;
    s.close();
    s.tell(s.words.reported);
  };
  const reason = () => field(s.words.reportReason, { ...bind(state, 'reason'), required: true, 'data-focus': true }, 'textarea');
  s.open(() => dialog(s, s.words.report, form('stack', send, reason(), h('.actions', null, submit(s.words.sendReport)))));
}
