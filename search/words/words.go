// Package words splits text into words, and is the port of the engines that index them.
//
// An engine sees only terms, which it compares byte for byte. So all engines find the same documents, and
// those are all that match a [Pattern] and perhaps a few more, which a [Matcher] tells apart.
package words

import (
	"cmp"
	"iter"
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/rangetable"
)

// Version rises whenever the terms of some text change, which has every index rebuilt.
const Version = 3

// maxTermRunes is as much of a word as is indexed, and maxPrefixRunes the longest prefix that has a term.
const maxTermRunes, maxPrefixRunes = 32, 8

// word is a run of letters and digits, or one character of a script that has no spaces.
type word struct {
	text string
	// at is its offset in the folded text.
	at int
	// joined says that it is such a character, and directly follows another.
	joined bool
	// starred says that a * directly follows it.
	starred bool
}

// unspacedScripts has Hangul too, since Korean joins its particles to its words.
var unspacedScripts = rangetable.Merge(
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar,
	unicode.Tibetan, unicode.Bopomofo, unicode.Yi,
)

func isLetter(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r) }

// standsAlone reports whether a character is a word by itself, as an emoji is too.
func standsAlone(r rune) bool {
	const longVowel = 'ー' // which belongs to no one script
	return r > unicode.MaxLatin1 && (unicode.Is(unicode.So, r) || r == longVowel || unicode.Is(unspacedScripts, r) && isLetter(r))
}

// split returns the words of a folded text.
func split(text string) []word {
	return slices.AppendSeq(make([]word, 0, min(len(text)/4+1, 64)), wordsIn(text))
}

// wordsIn is split, a word at a time.
func wordsIn(text string) iter.Seq[word] {
	return func(yield func(word) bool) {
		start, afterAlone := -1, false
		for i, r := range text {
			alone := standsAlone(r)
			letter := !alone && isLetter(r)
			if start >= 0 && !letter {
				if !yield(word{text: text[start:i], at: start, starred: r == '*'}) {
					return
				}
				start = -1
			}
			if alone && !yield(word{text: text[i : i+utf8.RuneLen(r)], at: i, joined: afterAlone}) {
				return
			}
			if letter && start < 0 {
				start = i
			}
			afterAlone = alone
		}
		if start >= 0 {
			yield(word{text: text[start:], at: start})
		}
	}
}

func firstRunes(text string, n int) string {
	for i := range text {
		if n == 0 {
			return text[:i]
		}
		n--
	}
	return text
}

func (w word) term() string { return firstRunes(w.text, maxTermRunes) }

// prefixTerm is on every text that has a word which starts so. An engine that had to list those words instead
// would pay for all that anybody has written.
func prefixTerm(prefix string) string { return firstRunes(prefix, maxPrefixRunes) + "*" }

// Terms returns what some texts are indexed under: each word and its prefixes, and each pair of characters where
// there are no spaces. None starts with ASCII punctuation, which is left for a caller's own terms.
func Terms(texts ...string) (terms []string) {
	var prefixes []string
	for _, text := range texts {
		var before word
		for w := range wordsIn(Fold(text)) {
			terms = append(terms, w.term())
			if w.joined {
				terms = append(terms, before.text+w.text)
			}
			for i, r := range firstRunes(w.text, maxPrefixRunes) {
				if !standsAlone(r) { // which is never starred
					prefixes = append(prefixes, w.text[:i+utf8.RuneLen(r)])
				}
			}
			before = w
		}
	}
	for _, prefix := range distinct(prefixes) {
		terms = append(terms, prefixTerm(prefix))
	}
	return distinct(terms)
}

func distinct[T cmp.Ordered](all []T) []T {
	slices.Sort(all)
	return slices.Compact(all)
}
