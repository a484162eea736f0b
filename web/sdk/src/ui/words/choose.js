import { chinese } from './chinese.js';
import { english } from './english.js';

/** @import {Words} from './english.js' */

/**
 * The table for an element's language, with the page's own entries in it.
 * @param {Element} element
 * @param {Partial<Words> | undefined} own
 * @param {Words} current It is returned if nothing differs, so that nothing is drawn again.
 * @returns {Words}
 */
export function wordsFor(element, own, current) {
  const language = element.closest('[lang]')?.getAttribute('lang') || document.documentElement.lang || navigator.language;
  const words = { ...(/^zh\b/i.test(language.replace('_', '-')) ? chinese : english), locale: localeOf(language), ...own };
  return Object.entries(words).every(([key, entry]) => entry === current[/** @type {keyof Words} */ (key)]) ? current : words;
}

/**
 * The user's own variety of a language, so that a page in `en` has British dates for a British reader.
 * @param {string} language
 */
function localeOf(language) {
  try {
    return Intl.getCanonicalLocales(navigator.languages.find((own) => own.startsWith(`${language}-`)) ?? language)[0];
  } catch {
    return undefined; // The page's `lang` is no language tag.
  }
}
