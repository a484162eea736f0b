// Package words splits text into words, and is the port of the engines that index them.
//
// An engine sees only terms, which it compares byte for byte. So all engines find the same documents, and
// those are all that match a [Pattern] and perhaps a few more, which [Pattern.Matches] tells apart.
package words

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// Version rises whenever the terms of some text change, which has every index rebuilt.
const Version = 1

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

// ignored holds accents, and what shapes its neighbours without being seen. Other marks, such as Thai
// vowels and the voicing of kana, make another word.
var ignored = &unicode.RangeTable{R16: []unicode.Range16{
	{Lo: 0x00ad, Hi: 0x00ad, Stride: 1}, // soft hyphen
	{Lo: 0x0300, Hi: 0x036f, Stride: 1}, // Latin, Greek and Cyrillic accents
	{Lo: 0x0591, Hi: 0x05bd, Stride: 1}, // Hebrew points
	{Lo: 0x05c1, Hi: 0x05c2, Stride: 1},
	{Lo: 0x0640, Hi: 0x0640, Stride: 1}, // Arabic stretching
	{Lo: 0x064b, Hi: 0x065f, Stride: 1}, // Arabic vowels
	{Lo: 0x200c, Hi: 0x200f, Stride: 1}, // joiners and marks of direction
	{Lo: 0x20d0, Hi: 0x20ff, Stride: 1}, // keycaps and their like
	{Lo: 0xfe00, Hi: 0xfe0f, Stride: 1}, // variation selectors
}, R32: []unicode.Range32{{Lo: 0xe0100, Hi: 0xe01ef, Stride: 1}}, LatinOffset: 1}

// unstroked has the accented letters that Unicode does not take apart.
var unstroked = map[rune]rune{'ø': 'o', 'ł': 'l', 'đ': 'd', 'ħ': 'h', 'ı': 'i'}

// Fold takes away case, accents and width.
func Fold(text string) string {
	if isASCII(text) {
		return strings.ToLower(text)
	}
	return norm.NFC.String(strings.Map(func(r rune) rune {
		switch {
		case r <= unicode.MaxASCII:
		case unicode.Is(ignored, r):
			return -1
		case unstroked[r] != 0:
			return unstroked[r]
		}
		return r
	}, cases.Fold().String(norm.NFKD.String(text))))
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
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
