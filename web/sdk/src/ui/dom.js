// Views return trees of `h`, and `redraw` brings the page into line with them.
// A string in a tree only ever becomes a text node.

/** @typedef {{tag: string, props: Record<string, any>, children: VNode[], text?: string, node?: any, memo?: Memo}} VNode */
/** @typedef {{inputs: unknown[], view: () => VNode, read: Reads}} Memo */
/** @typedef {Map<import('../index.js').Source<any>, unknown>} Reads Sources, with the snapshots that were drawn. */
/** @typedef {VNode | string | number | boolean | null | undefined | ChildList} Child */
/** @typedef {{length: number, [index: number]: Child}} ChildList */

const SVG = 'http://www.w3.org/2000/svg';
const HOOKS = ['key', 'mounted', 'updated', 'removed'];
// The user can change these, so they are compared with the element and not with the last tree.
const LIVE = ['value', 'checked'];

/** @type {Set<() => void>} What draws each mounted view. */
const draws = new Set();
let drawQueued = false;
/** @type {Reads | undefined} What the view that is being drawn has watched. */
let read;

/**
 * Describes an element. Besides attributes and `on…` handlers, `props` takes
 * `key` and the hooks `mounted`, `updated` and `removed`.
 * @param {string} selector A tag and its classes, such as `p.note.small`.
 * @param {Record<string, any> | null} [props]
 * @param {...Child} children
 * @returns {VNode}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split('.');
  for (const [name, on] of Object.entries(props?.class ?? {})) if (on) classes.push(name);
  return {
    tag: tag || 'div',
    props: { ...props, class: classes.join(' ') || undefined, key: `${selector} ${props?.key ?? ''}` },
    children: /** @type {any[]} */ (children)
      .flat(Infinity)
      .filter((child) => child === 0 || (child && child !== true))
      .map((child) => (child.tag ? child : { tag: '#text', props: { key: '#text' }, children: [], text: String(child) })),
  };
}

/**
 * Returns a source's snapshot, and observes it for as long as a view goes on asking.
 * @template T
 * @param {import('../index.js').Source<T>} source
 */
export function watch(source) {
  read?.set(source, source.getSnapshot());
  return source.getSnapshot();
}

/**
 * An element that is drawn again only when its inputs, or what it watches, have changed.
 * @param {unknown} key
 * @param {unknown[]} inputs
 * @param {() => VNode} view
 * @returns {VNode}
 */
export function memo(key, inputs, view) {
  return { tag: '#memo', props: { key: `#memo ${key}` }, children: [], memo: { inputs, view, read: new Map() } };
}

/**
 * Keeps a view drawn in a root.
 * @param {Element} root
 * @param {() => Child} view
 * @returns {() => void} Empties the root, and stops observing what the view watched.
 */
export function mount(root, view) {
  /** @type {VNode[]} */
  let shown = [];
  /** @type {Map<unknown, () => void>} */
  const subscriptions = new Map();
  const draw = (content = view) => {
    // One view's drawing can remove an element that has a view of its own.
    const outer = read;
    const watched = (read = new Map());
    const hadFocus = focused();
    /** @type {(() => void)[]} */
    const hooks = [];
    const next = h('div', null, content()).children;
    patchChildren(root, shown, next, hooks);
    shown = next;
    read = outer;
    // An element loses the focus when it is moved.
    if (hadFocus !== focused()) hadFocus?.focus({ preventScroll: true });
    for (const source of watched.keys()) if (!subscriptions.has(source)) subscriptions.set(source, source.subscribe(redraw));
    for (const [source, unsubscribe] of subscriptions) {
      if (watched.has(source)) continue;
      unsubscribe();
      subscriptions.delete(source);
    }
    for (const hook of hooks) hook();
  };
  draws.add(draw);
  redraw();
  return () => {
    draws.delete(draw);
    draw(() => undefined);
  };
}

/** Draws again soon. Every event handler does this by itself. */
export function redraw() {
  if (drawQueued) return;
  drawQueued = true;
  queueMicrotask(() => {
    drawQueued = false;
    for (const draw of draws) draw();
  });
}

/** The element that has the focus, in a shadow root too. */
export function focused() {
  let node = document.activeElement;
  while (node?.shadowRoot?.activeElement) node = node.shadowRoot.activeElement;
  return node === document.body ? null : /** @type {HTMLElement | null} */ (node);
}

/**
 * @param {Element} parent
 * @param {VNode[]} before
 * @param {VNode[]} after
 * @param {(() => void)[]} hooks
 */
function patchChildren(parent, before, after, hooks) {
  /** @type {Map<string, VNode[]>} */
  const spare = new Map();
  for (const old of before) spare.set(old.props.key, [...(spare.get(old.props.key) ?? []), old]);
  for (const next of after) patch(parent, spare.get(next.props.key)?.shift(), next, hooks);
  for (const old of [...spare.values()].flat()) {
    old.node.remove();
    retire(old, hooks);
  }
  let position = parent.firstChild;
  for (const { node } of after) {
    if (node === position) position = node.nextSibling;
    else parent.insertBefore(node, position);
  }
}

/**
 * @param {VNode} old
 * @param {(() => void)[]} hooks
 */
function retire(old, hooks) {
  if (old.props.removed) hooks.push(() => old.props.removed(old.node));
  for (const child of old.children) retire(child, hooks);
}

/**
 * @param {Element} parent
 * @param {VNode | undefined} old
 * @param {VNode} next
 * @param {(() => void)[]} hooks
 */
function patch(parent, old, next, hooks) {
  if (next.memo) return patchMemo(parent, old, next, hooks);
  if (next.text !== undefined) {
    next.node = old?.node ?? document.createTextNode('');
    if (old?.text !== next.text) next.node.data = next.text;
    return;
  }
  const inSvg = next.tag === 'svg' || parent.namespaceURI === SVG;
  const node = old?.node ?? (inSvg ? document.createElementNS(SVG, next.tag) : document.createElement(next.tag));
  next.node = node;
  patchChildren(node, old?.children ?? [], next.children, hooks);
  for (const name of Object.keys({ ...old?.props, ...next.props })) {
    const was = LIVE.includes(name) ? node[name] : old?.props[name];
    if (was !== next.props[name] && !HOOKS.includes(name)) setProp(node, name, next.props[name]);
  }
  if (!old && next.props.mounted) hooks.push(() => next.props.mounted(node));
  if (next.props.updated) hooks.push(() => next.props.updated(node));
}

/**
 * @param {Element} parent
 * @param {VNode | undefined} old
 * @param {VNode} next
 * @param {(() => void)[]} hooks
 */
function patchMemo(parent, old, next, hooks) {
  const [was, now] = [old?.memo, /** @type {Memo} */ (next.memo)];
  const sameInputs = was?.inputs.every((input, i) => input === now.inputs[i]);
  if (old && was && sameInputs && [...was.read].every(([source, snapshot]) => source.getSnapshot() === snapshot)) {
    now.read = was.read;
    next.children = old.children;
  } else {
    const outer = read;
    read = now.read;
    next.children = [now.view()];
    const match = old?.children.find(({ props }) => props.key === next.children[0].props.key);
    if (old && !match) {
      old.node.remove();
      retire(old, hooks);
    }
    patch(parent, match, next.children[0], hooks);
    read = outer;
  }
  for (const [source, snapshot] of now.read) read?.set(source, snapshot);
  next.node = next.children[0].node;
}

/**
 * @param {any} node
 * @param {string} name
 * @param {any} value
 */
function setProp(node, name, value) {
  if (name.startsWith('on')) {
    node[name] =
      value &&
      ((/** @type {Event} */ event) => {
        value(event);
        redraw();
      });
  } else if (name === 'style') {
    for (const [property, setting] of Object.entries(value ?? {})) node.style.setProperty(property, setting);
  } else if (LIVE.includes(name)) {
    node[name] = value;
  } else if (value === undefined || (value === false && !name.startsWith('aria-'))) {
    node.removeAttribute(name);
  } else {
    node.setAttribute(name, value);
  }
}
