import { button, ignoreDoubleClicks, submit } from '../sdk/src/ui/controls.js';
import { h, mount, redraw } from '../sdk/src/ui/dom.js';
import { icon } from '../sdk/src/ui/icons.js';
import { stylePage } from '../sdk/src/ui/styles/sheet.js';
import { onHistoryMove } from '../demo/ui/navigation.js';
import { themeButton } from '../demo/ui/theme.js';
import { broadcastsScreen } from './broadcasts.js';
import { Console } from './console.js';
import { conversationsScreen } from './conversations.js';
import { filtersScreen } from './filters.js';
import { Form } from './form.js';
import { healthScreen, warnings } from './health.js';
import { actionsScreen, keysScreen } from './keys.js';
import { chip } from './pieces.js';
import { jobsScreen, parkedScreen, webhooksScreen } from './queues.js';
import { reportsScreen } from './reports.js';
import { tagsScreen } from './tags.js';
import { teamsScreen, usersScreen } from './users.js';

/** @type {[name: string, title: string, needs: import('./console.js').Op, view: (c: Console) => import('../sdk/src/ui/dom.js').Child][]} */
const SCREENS = [
  ['health', 'Health', 'admin.status', healthScreen],
  ['reports', 'Reports', 'admin.report.list', reportsScreen],
  ['users', 'Users', 'admin.user.list', usersScreen],
  ['teams', 'Teams', 'admin.team.list', teamsScreen],
  ['conversations', 'Conversations', 'admin.conversation.list', conversationsScreen],
  ['filters', 'Filters', 'admin.filter.list', filtersScreen],
  ['tags', 'Tags', 'admin.tag.list', tagsScreen],
  ['broadcasts', 'Broadcasts', 'admin.notice.list', broadcastsScreen],
  ['keys', 'Keys', 'admin.key.list', keysScreen],
  ['actions', 'Actions', 'admin.action.list', actionsScreen],
  ['webhooks', 'Webhooks', 'admin.webhook.list', webhooksScreen],
  ['parked', 'Parked events', 'admin.parked.list', parkedScreen],
  ['jobs', 'Jobs', 'admin.job.list', jobsScreen],
];

const c = new Console();

/** Returns the key that a link holds, and takes it out of the address bar, and so out of screenshots and bookmarks. */
function takeKey() {
  const key = new URLSearchParams(location.hash.slice(1)).get('key') ?? undefined;
  if (key) history.replaceState(history.state, '', location.pathname);
  return key;
}

function keyPrompt() {
  const form = c.keep('sign-in', () => new Form(c, { key: '' }));
  const fields = () => [form.field('key', 'Admin key', { class: { secret: true }, spellcheck: 'false', required: true }), submit('Unlock')];
  return h(
    '.gate',
    null,
    h(
      '.gate-card',
      null,
      h('.empty-icon', null, icon('lock')),
      h('h2', null, 'Console'),
      h('p.muted', null, 'Enter the server’s admin key, or a named key that was made for you. It is kept only in this tab.'),
      form.view('beside', () => c.signIn(form.values.key.trim()), fields),
    ),
  );
}

function workspace() {
  const screens = SCREENS.filter(([, , needs]) => c.can(needs));
  const current = screens.find(([name]) => location.hash === `#${name}`) ?? screens[0];
  if (!current) return h('.gate', null, h('p.gate-card.muted', null, 'This key may use none of the console’s screens.'));
  const [name, title, , view] = current;
  const troubled = warnings(c).map(({ screen }) => screen);
  const tab = (/** @type {SCREENS[number]} */ [other, label]) => {
    const mounted = (/** @type {Element} */ node) => other === name && node.scrollIntoView({ block: 'nearest', inline: 'center' });
    const dot = troubled.includes(other) && h('span.dot', { title: 'Needs attention' });
    return h('a', { key: other, href: `#${other}`, 'aria-label': label, 'aria-current': other === name && 'page', mounted }, label, dot);
  };
  const header = h('header.screen-title', null, h('h2', null, title), name !== 'health' && button('Refresh', () => c.refresh()));
  return h(
    '.workspace',
    { inert: Boolean(c.dialog) },
    h('nav.sections', { 'aria-label': 'Screens' }, screens.map(tab)),
    h('.screen', { key: name }, h('.column.wide', null, header, view(c))),
  );
}

function topBar() {
  return h(
    'header.console-bar',
    null,
    h('.brand', null, h('img', { src: 'console/demo/logo.svg', alt: '' }), h('h1', null, 'imserver'), chip('console')),
    h('span.muted.clip.grow', null, c.me && [c.me.name, c.me.role !== c.me.name && c.me.role].filter(Boolean).join(' · ')),
    c.me && button('Lock', () => c.signOut()),
    themeButton(),
  );
}

addEventListener('hashchange', () => {
  const key = takeKey();
  if (key) void c.signIn(key);
  redraw();
});
addEventListener('beforeunload', (event) => c.pending > 0 && event.preventDefault());
onHistoryMove(() => {
  const wasOpen = Boolean(c.dialog);
  c.close();
  return wasOpen;
});
stylePage();
ignoreDoubleClicks();
void c.signIn(takeKey());
mount(/** @type {Element} */ (document.getElementById('app')), () => [topBar(), h('main.pane.console', null, c.me ? workspace() : keyPrompt(), c.overlays())]);
