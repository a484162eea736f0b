package search

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline"
)

// Learning what a user may read costs a read for each of their conversations, and they may have 50,000. So a search
// of them all first asks wider questions that are cheaper to put, and drops the hits that the user may not read. It
// takes such an answer only if it is the very one that the exact question would get, so a page tells of nothing else.

const (
	// manyGroups is how many groups and channels are too many to name, if the newest sampleHits of everybody's will do.
	manyGroups, sampleHits = 1000, 500
	// scopesPerRead bounds the rows that are held at once.
	scopesPerRead = 1000
)

// find returns the hits of p.rest, which without Scopes is about all of the user's conversations.
func (p *page) find(ctx context.Context) ([]words.Hit, error) {
	if p.rest.Scopes == nil {
		hits, exact, err := p.findWidely(ctx)
		if exact || err != nil {
			return hits, err
		}
		if p.rest.Scopes, err = p.allScopes(ctx); err != nil {
			return nil, err
		}
	}
	return p.ask(ctx, p.rest)
}

func (p *page) ask(ctx context.Context, q words.Query) ([]words.Hit, error) {
	hits, err := p.options.Index.Find(ctx, q)
	if err != nil {
		return nil, errors.Join(errAway, err)
	}
	return hits, nil
}

// findWidely asks about all of the user's direct chats by one term, and about their groups and channels by name.
func (p *page) findWidely(ctx context.Context) (hits []words.Hit, exact bool, _ error) {
	joined := func(n int) ([]string, error) {
		return timeline.Read(ctx, p.options.DB, func(v *timeline.View) ([]string, error) { return conversation.Joined(v, p.user, n), nil })
	}
	q := p.rest
	names, err := joined(manyGroups)
	if len(names) == manyGroups {
		q.OrTerm, q.Scopes, q.Limit = messageTerm, map[string]uint64{}, max(sampleHits, p.rest.Limit)
		if hits, exact, err = p.try(ctx, q); exact || err != nil {
			return hits, exact, err
		}
		names, err = joined(math.MaxInt)
	}
	q.OrTerm, q.Scopes, q.Limit = partyTerm(p.user), make(map[string]uint64, len(names)), 2*p.rest.Limit
	for _, name := range names {
		q.Scopes[name] = 0
	}
	// The second try leaves out the history that the first found to be cleared, or older than the user's joining.
	for tries := 0; tries < 2 && !exact && err == nil; tries++ {
		hits, exact, err = p.try(ctx, q)
	}
	return hits, exact, err
}

// try returns those hits of a wider query that the user may read, and whether they are all that p.rest asks for.
// It narrows q.Scopes to leave out the others.
func (p *page) try(ctx context.Context, q words.Query) (readable []words.Hit, exact bool, _ error) {
	hits, err := p.ask(ctx, q)
	if err != nil {
		return nil, false, err
	}
	readable, err = timeline.Read(ctx, p.options.DB, func(v *timeline.View) ([]words.Hit, error) {
		return timeline.Filter(v, hits, func(hit words.Hit) bool {
			sub := subjectOf(hit.Key)
			at := conversation.ScopeAt(v, sub.conv, sub.number)
			if at.Conv == "" {
				return false
			}
			first := conversation.FirstSeq(v, p.user, at.Conv)
			if at.Seq < first && !v.Failed() {
				q.Scopes[at.Conv] = first
			}
			return at.Seq >= first
		}), nil
	})
	return readable[:min(len(readable), p.rest.Limit)], len(hits) < q.Limit || len(readable) >= p.rest.Limit, err
}

func (p *page) allScopes(ctx context.Context) (map[string]uint64, error) {
	names, err := timeline.Read(ctx, p.options.DB, func(v *timeline.View) ([]string, error) { return conversation.Listed(v, p.user), nil })
	if err != nil {
		return nil, err
	}
	scopes := make(map[string]uint64, len(names))
	for some := range slices.Chunk(names, scopesPerRead) {
		firsts, err := timeline.Read(ctx, p.options.DB, func(v *timeline.View) ([]uint64, error) {
			return timeline.Map(v, some, func(name string) uint64 { return conversation.FirstSeq(v, p.user, name) }), ctx.Err()
		})
		if err != nil {
			return nil, err
		}
		for i, name := range some {
			scopes[name] = firsts[i]
		}
	}
	return scopes, nil
}
