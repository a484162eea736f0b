package words

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// maxTerms is the most that an engine is asked for at once. A Matcher sees to the rest.
const maxTerms = 32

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

// Terms returns terms that every match has.
func (p Pattern) Terms() (terms []string) {
	for _, ph := range p {
		for i, w := range ph {
			switch {
			case w.starred:
				terms = append(terms, prefixTerm(w.text))
			case w.joined:
				terms = append(terms, ph[i-1].text+w.text)
			case i+1 == len(ph) || !ph[i+1].joined:
				terms = append(terms, w.term())
			}
		}
	}
	return longest(terms, maxTerms)
}

// longest keeps the n terms that are likely to be the rarest.
func longest(terms []string, n int) []string {
	terms = distinct(terms)
	slices.SortStableFunc(terms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return terms[:min(len(terms), n)]
}
