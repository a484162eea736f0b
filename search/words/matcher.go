package words

import (
	"iter"
	"slices"
)

// Matcher looks for all of a pattern's phrases in one pass over a text, by the shift-and method. Each word of the
// pattern has a bit, which is set while the text's latest words match its phrase up to there. So a word of the text
// costs one step for each 64 of the pattern, whatever either repeats. It may be used concurrently.
type Matcher struct {
	// whole and starred have, by their text, the words without a star and with one.
	whole, starred map[string]bitset
	// starredLengths are those of the starred words, in bytes and in order.
	starredLengths []int
	// first and last are the words at the ends of each phrase.
	first, last, joined bitset
}

// bitset has a bit for each word of a pattern.
type bitset []uint64

func (b bitset) set(i int) { b[i/64] |= 1 << (i % 64) }

func (b bitset) add(other bitset) {
	for i, bits := range other {
		b[i] |= bits
	}
}

// Matcher prepares the pattern for any number of texts.
func (p Pattern) Matcher() *Matcher {
	size, i := (len(slices.Concat(p...))+63)/64, 0
	m := &Matcher{map[string]bitset{}, map[string]bitset{}, nil, make(bitset, size), make(bitset, size), make(bitset, size)}
	for _, ph := range p {
		m.first.set(i)
		for _, w := range ph {
			byText := m.whole
			if w.starred {
				byText, m.starredLengths = m.starred, append(m.starredLengths, len(w.text))
			}
			if byText[w.text] == nil {
				byText[w.text] = make(bitset, size)
			}
			byText[w.text].set(i)
			if w.joined {
				m.joined.set(i)
			}
			i++
		}
		m.last.set(i - 1)
	}
	m.starredLengths = distinct(m.starredLengths)
	return m
}

// IsEmpty reports whether the pattern has no words.
func (m *Matcher) IsEmpty() bool { return len(m.first) == 0 }

// Matches reports whether each phrase is in one of the texts.
func (m *Matcher) Matches(texts ...string) bool {
	found := make(bitset, len(m.last))
	for _, text := range texts {
		m.scan(wordsIn(Fold(text)), found)
	}
	return slices.Equal(found, m.last)
}

// scan adds to found the last word of each phrase that is in a text.
func (m *Matcher) scan(text iter.Seq[word], found bitset) {
	matched, fitting := make(bitset, len(found)), make(bitset, len(found))
	for w := range text {
		clear(fitting)
		fitting.add(m.whole[w.text])
		for _, length := range m.starredLengths {
			if length > len(w.text) {
				break
			}
			fitting.add(m.starred[w.text[:length]])
		}
		var carry uint64
		for i, before := range matched {
			if !w.joined {
				fitting[i] &^= m.joined[i]
			}
			matched[i], carry = (before<<1|carry|m.first[i])&fitting[i], before>>63
			found[i] |= matched[i] & m.last[i]
		}
	}
}
