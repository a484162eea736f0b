import { submit } from '../sdk/src/ui/controls.js';
import { confirmFirst } from '../sdk/src/ui/dialog.js';
import { h } from '../sdk/src/ui/dom.js';
import { count } from '../sdk/src/ui/format.js';
import { rows, whole } from '../sdk/src/ui/list.js';
import { Form, NAME_RULE } from './form.js';
import { actions, card, chip, confirmed, entry, link } from './pieces.js';

/** @import {Console} from './console.js' */

const ACTIONS = { refuse: 'Refuse the text', mask: 'Mask the match with *', report: 'Store it and file a report' };
const SHOWN_WORDS = 12;

/** @param {Console} c */
export function filtersScreen(c) {
  const form = c.keep('filter', () => new Form(c, { name: '', words: '', patterns: '', action: 'refuse', editing: '' }));
  const list = c.query('admin.filter.list');
  const filters = whole(list);
  const save = () => {
    const { action, editing } = form.values;
    const name = form.values.name.trim();
    const [words, patterns] = [form.values.words, form.values.patterns].map((text) => text.split('\n').filter((/** @type {string} */ line) => line.trim()));
    if (words.length + patterns.length === 0) return form.refuse('words', 'Give at least one word or pattern.');
    const put = async () => (await form.send('admin.filter.put', { name, words, patterns, action }, `The filter ${name} is in force.`)) && form.reset();
    if (name === editing || filters.every((other) => other.name !== name)) return put();
    confirmFirst(c, 'Replace filter', `There is already a filter ${name}. Its words and patterns will be lost.`, put);
  };
  const fields = () => [
    h('h3', null, form.values.editing ? `Edit ${form.values.editing}` : 'New filter'),
    form.field('name', 'Name', { required: true, placeholder: 'spam', rule: NAME_RULE }),
    form.field('words', 'Words and phrases', { tag: 'textarea', placeholder: 'One on each line' }),
    form.field('patterns', 'Patterns', { tag: 'textarea', placeholder: 'One regular expression on each line', spellcheck: 'false' }),
    form.select('action', 'On a match', ACTIONS),
    actions(form.values.editing && link('Cancel', () => form.reset()), submit('Save filter')),
  ];
  const row = (/** @type {import('../sdk/src/index.js').Filter} */ { name, words, patterns, action }) => {
    const all = [...words, ...patterns];
    const edit = () => form.reset({ name, action, editing: name, words: words.join('\n'), patterns: patterns.join('\n') });
    return entry(
      name,
      name,
      chip(action),
      all.slice(0, SHOWN_WORDS).join(', ') + (all.length > SHOWN_WORDS ? `, and ${count(all.length - SHOWN_WORDS, 'other')}` : ''),
      actions(
        c.can('admin.filter.put') && link('Edit', edit),
        confirmed(c, 'Delete filter', `Texts are no longer checked against ${name}.`, 'admin.filter.delete', { name }, `The filter ${name} is deleted.`),
      ),
    );
  };
  return h('.halves', null, c.can('admin.filter.put') && form.view('card.stack', save, fields), card('Filters in force', rows(list, row, 'There are none.')));
}
