package timeline

import "sort"

// Span is the events of a timeline from First to Last. It is empty if First is past Last.
type Span struct{ First, Last uint64 }

// Len returns how many events it holds.
func (s Span) Len() uint64 { return max(s.Last+1, s.First) - s.First }

// Spans are in order, and neither empty nor touching.
type Spans []Span

// With adds a span that follows all the others.
func (all Spans) With(next Span) Spans {
	switch last := len(all) - 1; {
	case next.Len() == 0:
		return all
	case last >= 0 && all[last].Last+1 >= next.First:
		all[last].Last = next.Last
		return all
	}
	return append(all, next)
}

// from leaves out those that end before an event.
func (all Spans) from(seq uint64) Spans {
	return all[sort.Search(len(all), func(i int) bool { return all[i].Last >= seq }):]
}

// Has reports whether one of them holds an event.
func (all Spans) Has(seq uint64) bool {
	rest := all.from(seq)
	return len(rest) > 0 && rest[0].First <= seq
}

// Outside returns the parts of a span that none of them holds.
func (all Spans) Outside(rest Span) (parts Spans) {
	for _, s := range all.from(rest.First) {
		if s.First > rest.Last {
			break
		}
		parts = parts.With(Span{rest.First, s.First - 1})
		rest.First = s.Last + 1
	}
	return parts.With(rest)
}
