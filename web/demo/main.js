import { sampleAccounts } from './model/server.js';
import { Operator } from './operator/operator.js';
import { operatorPage } from './operator/page.js';
import { Pane } from './pane.js';
import { iconButton } from './ui/controls.js';
import { h, mount, redraw } from './ui/dom.js';
import { icon } from './ui/icons.js';

const PAGES = /** @type {const} */ ([
  ['', 'chat', 'Messenger'],
  ['split', 'split', 'Side by side'],
  ['operator', 'chart', 'Operator'],
]);

const panes = [new Pane('first'), new Pane('second')];
const operator = new Operator();
let page = '';

function route() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  page = PAGES.find(([name]) => fragment.has(name))?.[0] ?? '';
  const key = fragment.get('operator');
  if (key) {
    // Keeps the key out of the address bar, and so out of screenshots and bookmarks.
    history.replaceState(null, '', '#operator');
    void operator.signIn(key);
  }
  operator.setWatching(page === 'operator');
  panes[0].resume();
  if (page === 'split') fillPanes();
  if (page === '') panes[1].suspend();
  redraw();
}

function fillPanes() {
  panes[1].resume();
  for (const pane of panes) {
    const free = sampleAccounts.find(({ id }) => panes.every((other) => other.session?.user !== id));
    if (!pane.session && free) pane.start(free.id);
  }
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  root.dataset.theme = dark ? 'light' : 'dark';
  localStorage.setItem('imserver-demo theme', root.dataset.theme);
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
    ),
    iconButton('theme', 'Switch between light and dark', switchTheme),
  );
}

function view() {
  const unread = panes[0].session?.chats.unread;
  document.title = `${unread ? `(${unread}) ` : ''}imserver demo`;
  const split = page === 'split';
  return [
    topBar(),
    page === 'operator' ? operatorPage(operator) : h('main.panes', { class: { split } }, panes[0].view(), split && panes[1].view()),
  ];
}

document.documentElement.dataset.theme = localStorage.getItem('imserver-demo theme') ?? '';
addEventListener('hashchange', route);
document.addEventListener('visibilitychange', redraw);
route();
mount(/** @type {Element} */ (document.getElementById('app')), view);
