// The styles are strings, so that the package needs no bundler's help and no request, and works under `style-src 'self'`.
import { ensure } from '../../store/observable.js';
import { base } from './base.js';

/** @type {Map<string, CSSStyleSheet>} */
const sheets = new Map();

/** @param {string} css */
export function styleSheet(css) {
  return ensure(sheets, css, () => {
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(css);
    return sheet;
  });
}

/** Styles the shared controls in a page of our own. As a layer, they give way to the page's style sheets. */
export function stylePage() {
  document.adoptedStyleSheets = [styleSheet(`@layer base { ${base} }`)];
}
