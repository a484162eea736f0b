package words

import (
	"slices"
	"sort"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Set finds any of many words and phrases in a text, at a cost that goes by the text and not by their number.
// It is a trie with a word on each edge. The zero Set is empty, and Find may run concurrently.
type Set[Tag any] struct {
	next    map[string]*Set[Tag]
	entries []entry[Tag] // those that end here
}

type entry[Tag any] struct {
	phrase phrase
	// before and after are the punctuation at its ends, without which "c++" would be every "c".
	before, after string
	tag           Tag
}

// Add puts a word or a phrase in the set. It reports false for a text that has no word.
func (s *Set[Tag]) Add(text string, tag Tag) bool {
	folded := strings.TrimSpace(Fold(text))
	found := split(folded)
	if len(found) == 0 {
		return false
	}
	for _, w := range found {
		if s.next == nil {
			s.next = map[string]*Set[Tag]{}
		}
		if s.next[w.text] == nil {
			s.next[w.text] = new(Set[Tag])
		}
		s = s.next[w.text]
	}
	s.entries = append(s.entries, entry[Tag]{slices.Clone(found), folded[:found[0].at], folded[found[len(found)-1].end():], tag})
	return true
}

func (w word) end() int { return w.at + len(w.text) }

// Find calls found for each match, with its offsets in the text as it was before folding.
func (s *Set[Tag]) Find(text string, found func(tag Tag, start, end int)) {
	if s.next == nil {
		return
	}
	folded := Fold(text)
	var origins origins // worked out at the first match, which most texts never have
	for rest := split(folded); len(rest) > 0; rest = rest[1:] {
		node := s
		for _, last := range rest {
			if node = node.next[last.text]; node == nil {
				break
			}
			for _, e := range node.entries {
				start, end := rest[0].at, last.end()
				if !slices.EqualFunc(e.phrase, rest[:len(e.phrase)], word.isWhole) ||
					!strings.HasSuffix(folded[:start], e.before) || !strings.HasPrefix(folded[end:], e.after) {
					continue
				}
				if origins == nil {
					origins = originsOf(text, folded)
				}
				start, end = origins.span(start-len(e.before), end+len(e.after))
				found(e.tag, start, end)
			}
		}
	}
}

// isWhole reports whether a word of a text is this one, in which a star is only punctuation.
func (w word) isWhole(found word) bool { return found.text == w.text && (found.joined || !w.joined) }

// origins lists the places at which a text can be cut so that its pieces fold to those of the folded text.
type origins []cut

type cut struct{ original, folded int }

func originsOf(text, folded string) origins {
	cuts := origins{{}}
	for at := (cut{}); at.original < len(text); {
		rest := text[at.original:]
		size := norm.NFKC.NextBoundaryInString(rest, true)
		piece := Fold(rest[:size])
		// Folding can join characters that stood apart, such as a kana and its voicing with a soft hyphen between.
		// Doubling finds the end of those in linear time.
		for size < len(rest) && !strings.HasPrefix(folded[at.folded:], piece) {
			for enough := min(2*size, len(rest)); size < enough; {
				size += norm.NFKC.NextBoundaryInString(rest[size:], true)
			}
			piece = Fold(rest[:size])
		}
		at = cut{at.original + size, min(at.folded+len(piece), len(folded))}
		cuts = append(cuts, at)
	}
	cuts[len(cuts)-1].folded = len(folded)
	return cuts
}

// span returns the original of a part of the folded text, with any characters after it that fold to nothing.
func (o origins) span(start, end int) (int, int) {
	lastAt := func(folded int) int { return sort.Search(len(o), func(i int) bool { return o[i].folded > folded }) - 1 }
	last := lastAt(end)
	if o[last].folded < end { // it ends within what one character folds to
		last++
	}
	return o[lastAt(start)].original, o[last].original
}
