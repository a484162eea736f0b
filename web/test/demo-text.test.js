import assert from 'node:assert/strict';
import { test } from 'node:test';
import { findMentions, splitText, unfinishedMention } from '../sdk/src/text.js';

test('a mention is a whole name', () => {
  const people = ['ann', 'anna', 'lee', 'Ann Lee', '张三', '张三丰', 'a.*'].map((name) => ({ id: name, name }));
  const cases = {
    '@anna hello': ['anna'],
    '@ann, @anna. (@lee) @ann': ['ann', 'anna', 'lee'],
    '@annabel @ann-marie @ab': [],
    'office@leeds.ac.uk josé@lee x.@lee @lee.ac.uk': [],
    'https://social.invalid/@ann': [],
    '@Ann Lee @a.*': ['Ann Lee', 'a.*'],
    '你好@张三丰，还有@ann你呢': ['张三丰', 'ann'],
  };
  for (const [text, ids] of Object.entries(cases)) assert.deepEqual(findMentions(text, people), ids, text);
  assert.deepEqual(['你好@', 'hi @an', 'office@le', '@ann and', 'none'].map(unfinishedMention), ['', 'an', undefined, undefined, undefined]);
});

test('a link keeps its brackets and letters, and not the sentence’s punctuation', () => {
  const cases = {
    'see https://w.invalid/Go_(language).': 'https://w.invalid/Go_(language)',
    '(see https://w.invalid/Go_(language)), then': 'https://w.invalid/Go_(language)',
    '[a](https://w.invalid/?q[0]=1#top)': 'https://w.invalid/?q[0]=1#top',
    'https://münchen.invalid/Straße!': 'https://münchen.invalid/Straße',
    '看https://w.invalid/wiki/熊猫，很好': 'https://w.invalid/wiki/熊猫',
    'javascript:alert(1) https://.. ftp://w.invalid': undefined,
  };
  for (const [text, link] of Object.entries(cases)) {
    const parts = splitText(text);
    assert.equal(parts.find(({ kind }) => kind === 'link')?.text, link, text);
    assert.equal(parts.map((part) => part.text).join(''), text);
  }
});
