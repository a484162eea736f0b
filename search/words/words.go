// Package words splits text into words, and is the port of the engines that index them.
//
// An engine sees only terms, which it compares byte for byte. So all engines find the same documents, and
// those are all that match a [Pattern] and perhaps a few more, which [Pattern.Matches] tells apart.
package words

import (
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/rangetable"
)

// Version rises whenever the terms of some text change, which has every index rebuilt.
const Version = 2

// maxTermRunes is as much of a word as is indexed.
const maxTermRunes = 32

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
func split(text string) (found []word) {
	found = make([]word, 0, min(len(text)/4+1, 64))
	start, afterAlone := -1, false
	for i, r := range text + " " {
		alone := standsAlone(r)
		letter := !alone && isLetter(r)
		if start >= 0 && !letter {
			found, start = append(found, word{text: text[start:i], at: start, starred: r == '*'}), -1
		}
		if alone {
			found = append(found, word{text: text[i : i+utf8.RuneLen(r)], at: i, joined: afterAlone})
		} else if letter && start < 0 {
			start = i
		}
		afterAlone = alone
	}
	return found
}

func (w word) term() string {
	runes := 0
	for i := range w.text {
		if runes == maxTermRunes {
			return w.text[:i]
		}
		runes++
	}
	return w.text
}

// Terms returns what some texts are indexed under: each word, and each pair of characters where there are
// no spaces. None starts with ASCII punctuation, which is left for a caller's own terms.
func Terms(texts ...string) (terms []string) {
	for _, text := range texts {
		found := split(Fold(text))
		for i, w := range found {
			terms = append(terms, w.term())
			if w.joined {
				terms = append(terms, found[i-1].text+w.text)
			}
		}
	}
	return distinct(terms)
}

func distinct(terms []string) []string {
	slices.Sort(terms)
	return slices.Compact(terms)
}
