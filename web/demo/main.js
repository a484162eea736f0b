import { chatOf, showInvite } from './chat.js';
import { sampleAccounts } from './model/server.js';
import { Pane } from './pane.js';
import { ignoreDoubleClicks } from '../sdk/src/ui/controls.js';
import { h, mount, redraw, watch } from '../sdk/src/ui/dom.js';
import { icon } from '../sdk/src/ui/icons.js';
import { stylePage } from '../sdk/src/ui/styles/sheet.js';
import { onHistoryMove } from './ui/navigation.js';
import { themeButton } from './ui/theme.js';

const PAGES = /** @type {const} */ ([
  ['', 'chat', 'Messenger'],
  ['split', 'split', 'Side by side'],
]);

const panes = [new Pane('first'), new Pane('second')];
let page = '';

function route() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  page = PAGES.find(([name]) => fragment.has(name))?.[0] ?? '';
  const [invite, conv] = ['invite', 'chat'].map((name) => fragment.get(name));
  // Keeps codes out of the address bar, and so out of screenshots and bookmarks.
  if (invite || conv) history.replaceState(history.state, '', `#${page}`);
  if (invite) panes[0].whenSignedIn((s) => showInvite(s, invite));
  if (conv) panes[0].whenSignedIn((s) => s.go({ tab: 'chats', conv }));
  panes[0].resume();
  if (page === 'split') fillPanes();
  if (page === '') panes[1].suspend();
  redraw();
}

function fillPanes() {
  panes[1].resume();
  for (const pane of panes) {
    const free = sampleAccounts.find(({ id }) => panes.every((other) => other.user !== id));
    if (!pane.user && free) void pane.start(free.id);
  }
}

function closeDialogs() {
  const sessions = panes.flatMap(({ session }) => session ?? []);
  const wereOpen = sessions.flatMap((s) => [Boolean(s.dialog), chatOf(s).closeDialog()]);
  for (const s of sessions) s.close();
  redraw();
  return wereOpen.includes(true);
}

function topBar() {
  return h(
    'header.top-bar',
    null,
    h('.brand', null, h('img', { src: 'demo/logo.svg', alt: '' }), h('h1', null, 'imserver'), h('span.chip', null, 'demo')),
    h(
      'nav.pages',
      { 'aria-label': 'Demo pages' },
      PAGES.map(([name, glyph, label]) =>
        h('a', { href: `#${name}`, title: label, 'aria-current': page === name && 'page' }, icon(glyph), h('span', null, label)),
      ),
      h('a', { href: 'console', target: 'console', title: 'Console' }, icon('chart'), h('span', null, 'Console')),
    ),
    themeButton(),
  );
}

function view() {
  const unread = panes[0].session && watch(panes[0].session.store.conversations).unread;
  document.title = `${unread ? `(${unread}) ` : ''}imserver demo`;
  const split = page === 'split';
  return [topBar(), h('main.panes', { class: { split } }, panes[0].view(), split && panes[1].view())];
}

addEventListener('hashchange', route);
stylePage();
onHistoryMove(closeDialogs);
ignoreDoubleClicks();
route();
mount(/** @type {Element} */ (document.getElementById('app')), view);
