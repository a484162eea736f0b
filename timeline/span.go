package timeline

import "slices"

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

// Has reports whether one of them holds an event.
func (all Spans) Has(seq uint64) bool {
	return slices.ContainsFunc(all, func(s Span) bool { return s.First <= seq && seq <= s.Last })
}

// Outside returns the parts of a span that none of them holds.
func (all Spans) Outside(rest Span) (parts Spans) {
	for _, s := range all {
		parts = parts.With(Span{rest.First, min(rest.Last, s.First-1)})
		rest.First = max(rest.First, s.Last+1)
	}
	return parts.With(rest)
}
