// Finds the links, hashtags and mentions in what users write.

// A letter or digit of a script that puts spaces between its words, and so one that continues a word.
const JOINING = String.raw`(?:(?![\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Hangul}\p{scx=Thai}])[\p{L}\p{N}\p{M}_])`;
const MENTION_START = new RegExp(`(?<!${JOINING}|${JOINING}[.+\\-])@`, 'gu');
const WORD_GOES_ON = new RegExp(`^[.\\-@]?${JOINING}`, 'u');
const FIRST_WORD = new RegExp(`^(?:${JOINING}{1,32}|[\\p{L}\\p{N}])`, 'u');
const LINK_OR_HASHTAG = /(?<link>\bhttps?:\/\/[^\s<>"“”‘’«»，。、；：！？（）【】「」『』《》\p{Cf}]+)|#[\p{L}\p{M}\p{N}_]+/giu;
const BRACKETS = ['()', '[]', '{}'];

/**
 * @param {string} text
 * @returns {{kind: 'plain' | 'link' | 'hashtag', text: string}[]}
 */
export function splitText(text) {
  /** @type {ReturnType<typeof splitText>} */
  const parts = [];
  let done = 0;
  for (const match of text.matchAll(LINK_OR_HASHTAG)) {
    const found = match.groups?.link ? withoutPunctuation(match[0]) : match[0];
    if (match.groups?.link && !URL.canParse(found)) continue;
    parts.push({ kind: 'plain', text: text.slice(done, match.index) }, { kind: match.groups?.link ? 'link' : 'hashtag', text: found });
    done = match.index + found.length;
  }
  return [...parts, { kind: 'plain', text: text.slice(done) }];
}

/**
 * Ends a link at a bracket that it did not open, and takes the sentence's punctuation off it.
 * @param {string} link
 */
function withoutPunctuation(link) {
  let [depth, end] = [0, 0];
  for (let i = 0; i < link.length && depth >= 0; i++) {
    if (BRACKETS.some(([open]) => open === link[i])) depth++;
    if (BRACKETS.some(([, close]) => close === link[i])) depth--;
    if (depth >= 0 && !".,;:!?'*".includes(link[i])) end = i + 1;
  }
  return link.slice(0, end);
}

/**
 * The users whom a text mentions: at each `@`, the longest name that is there in full.
 * @param {string} text
 * @param {{id: string, name: string}[]} people Of two with one name, the first is meant.
 */
export function findMentions(text, people) {
  const longestFirst = people.toSorted((a, b) => b.name.length - a.name.length);
  const ids = afterEachAt(text).flatMap((rest) => longestFirst.find(({ name }) => rest.startsWith(name) && !WORD_GOES_ON.test(rest.slice(name.length)))?.id ?? []);
  return [...new Set(ids)];
}

/**
 * How the names that a text mentions must begin, to look them up by.
 * @param {string} text
 */
export function mentionedPrefixes(text) {
  return [...new Set(afterEachAt(text).flatMap((rest) => FIRST_WORD.exec(rest)?.[0] ?? []))];
}

/** @param {string} text */
function afterEachAt(text) {
  const prose = splitText(text).map((part) => (part.kind === 'link' ? ' ' : part.text)).join('');
  return [...prose.matchAll(MENTION_START)].map(({ index }) => prose.slice(index + 1));
}

/**
 * What has been typed of a mention that ends at the caret, if there is one.
 * @param {string} beforeCaret
 */
export function unfinishedMention(beforeCaret) {
  const start = [...beforeCaret.matchAll(MENTION_START)].at(-1);
  const typed = start && beforeCaret.slice(start.index + 1);
  return typed === undefined || /\s/.test(typed) ? undefined : typed;
}
