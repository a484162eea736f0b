package words

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// The most that an engine is asked for at once. Matches sees to the rest.
const maxTerms, maxPrefixes = 32, 4

// phrase is words that must come one after another. A word by itself is a phrase too.
type phrase []word

// Pattern is what a user searches for. Without words it is empty.
type Pattern []phrase

// Parse reads words, "phrases" and prefixes*. Any text will do: a quote with no partner is punctuation.
// What is typed without a space, such as 10.0.1.2, is a phrase too.
func Parse(q string) (p Pattern) {
	pieces := strings.Split(Fold(q), `"`)
	for i, piece := range pieces {
		quoted := i%2 == 1 && i < len(pieces)-1
		found := split(piece)
		for j, w := range found {
			if j > 0 && (quoted || !strings.ContainsFunc(piece[found[j-1].end():w.at], unicode.IsSpace)) {
				p[len(p)-1] = append(p[len(p)-1], w)
			} else {
				p = append(p, phrase{w})
			}
		}
	}
	return p
}

// Terms returns terms that every match has, and prefixes that each start one of its terms.
func (p Pattern) Terms() (terms, prefixes []string) {
	for _, ph := range p {
		for i, w := range ph {
			switch {
			case w.starred:
				prefixes = append(prefixes, w.term())
			case w.joined:
				terms = append(terms, ph[i-1].text+w.text)
			case i+1 == len(ph) || !ph[i+1].joined:
				terms = append(terms, w.term())
			}
		}
	}
	return longest(terms, maxTerms), longest(prefixes, maxPrefixes)
}

// longest keeps the n terms that are likely to be the rarest.
func longest(terms []string, n int) []string {
	terms = distinct(terms)
	slices.SortStableFunc(terms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return terms[:min(len(terms), n)]
}

// Matches reports whether each phrase is in one of the texts.
func (p Pattern) Matches(texts ...string) bool {
	missing := slices.Clone(p)
	for _, text := range texts {
		found := split(Fold(text))
		missing = slices.DeleteFunc(missing, func(ph phrase) bool { return ph.isIn(found) })
	}
	return len(missing) == 0
}

func (ph phrase) isIn(text []word) bool {
	for ; len(text) >= len(ph); text = text[1:] {
		if slices.EqualFunc(ph, text[:len(ph)], word.matches) {
			return true
		}
	}
	return false
}

func (w word) matches(found word) bool {
	if w.starred {
		return strings.HasPrefix(found.text, w.text)
	}
	return found.text == w.text && (found.joined || !w.joined)
}
