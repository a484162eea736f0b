package bleve

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/blevesearch/bleve/v2/index/scorch"
	index "github.com/blevesearch/bleve_index_api"
	segment "github.com/blevesearch/scorch_segment_api/v2"

	"github.com/imserver/imserver/search/words"
)

// idsPerLookup is about how many IDs can be read in the time that it takes to look up one term.
const idsPerLookup = 32

// search is one run of a query.
type search struct {
	words.Query
	firstSeqs map[uint64]uint64 // by scopeNumber
	hits      []words.Hit
	// cutoff is what a hit must be above, since enough better ones have been found.
	cutoff words.SortKey
}

// Find implements words.Index.
func (x *Index) Find(ctx context.Context, q words.Query) ([]words.Hit, error) {
	select {
	case x.searching <- struct{}{}:
		defer func() { <-x.searching }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s := &search{Query: q, firstSeqs: make(map[uint64]uint64, len(q.Scopes)), cutoff: words.SortKey{Time: q.Since, Tie: -1}}
	for scope, first := range q.Scopes {
		s.firstSeqs[scopeNumber(scope)] = first
	}
	for shard, p := range x.parts {
		checkpoint, err := x.Checkpoint(ctx, shard)
		if err == nil && checkpoint == nil {
			err = words.ErrMissing
		}
		if err == nil {
			err = p.use(s.inPart)
		}
		if err != nil {
			return nil, err
		}
	}
	s.prune()
	return s.hits, nil
}

func (s *search) inPart(_ index.Index, snapshot *scorch.IndexSnapshot) error {
	for _, seg := range slices.Backward(snapshot.Segments()) {
		matches, marked, err := s.matches(seg)
		if err != nil {
			return err
		}
		for numbers := matches.ReverseIterator(); numbers.HasNext(); { // later ones tend to be newer, and raise the cutoff
			number := numbers.Next()
			id, err := seg.DocID(uint64(number))
			if err != nil {
				return err
			}
			s.consider(id, marked.Contains(number))
		}
	}
	return nil
}

func (s *search) consider(id []byte, marked bool) {
	key, t := parseID(id)
	if t.sortKey.Compare(s.cutoff) <= 0 || t.sortKey.Compare(s.Before) >= 0 {
		return
	}
	first, asked := s.firstSeqs[t.scope]
	if !asked && !marked || t.seq < first {
		return
	}
	s.hits = append(s.hits, words.Hit{Key: string(key), SortKey: t.sortKey})
	if len(s.hits) == 2*s.Limit {
		s.prune()
		s.cutoff = s.hits[s.Limit-1].SortKey
	}
}

func (s *search) prune() {
	slices.SortFunc(s.hits, func(a, b words.Hit) int { return b.SortKey.Compare(a.SortKey) })
	s.hits = s.hits[:min(len(s.hits), s.Limit)]
}

// matches returns the numbers of a segment's documents that have the terms. If those are many, it
// narrows them to the scopes too. marked are the documents that have OrTerm.
func (s *search) matches(seg *scorch.SegmentSnapshot) (_, marked *roaring.Bitmap, _ error) {
	terms, matches, marked := newDictionary(seg, termsField), seg.DocNumbersLive(), roaring.New()
	if s.OrTerm != "" {
		marked = terms.postings([]byte(s.OrTerm))
	}
	for _, term := range s.Terms {
		matches.And(terms.postings([]byte(term)))
	}
	if terms.err != nil || matches.GetCardinality() <= uint64(idsPerLookup*len(s.firstSeqs)) {
		return matches, marked, terms.err
	}
	scopes, inScope := newDictionary(seg, scopeField), append(make([]*roaring.Bitmap, 0, 1+len(s.firstSeqs)), marked)
	for scope := range s.firstSeqs {
		inScope = append(inScope, scopes.postings(scopeTerm(scope)))
	}
	matches.And(roaring.FastOr(inScope...))
	return matches, marked, scopes.err
}

// dictionary is the terms of one field in one segment. After a failure it finds nothing.
type dictionary struct {
	terms segment.TermDictionary
	err   error
}

func newDictionary(seg *scorch.SegmentSnapshot, field string) *dictionary {
	terms, err := seg.Segment().Dictionary(field)
	return &dictionary{terms, err}
}

// postings returns the numbers of the documents that have a term. The caller must not change them.
func (d *dictionary) postings(term []byte) *roaring.Bitmap {
	var list segment.PostingsList
	if d.err == nil {
		list, d.err = d.terms.PostingsList(term, nil, nil)
	}
	if d.err != nil || list.Count() == 0 {
		return roaring.New()
	}
	numbers := list.Iterator(false, false, false, nil).(segment.OptimizablePostingsIterator)
	if only, single := numbers.DocNum1Hit(); single {
		return roaring.BitmapOf(uint32(only))
	}
	return numbers.ActualBitmap()
}
