package opensearch

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/imserver/imserver/search/words"
)

// maxTerms is the most that OpenSearch takes in one terms query.
const maxTerms = 65536

// fromFirstSeq is a script because a clause for each scope would pass the limit of 1,024.
const fromFirstSeq = `doc['seq'].value >= params.first.getOrDefault(doc['scope'].value, 0)`

// Find implements words.Index.
func (x *Index) Find(ctx context.Context, q words.Query) ([]words.Hit, error) {
	var answer struct {
		Shards struct {
			Total int `json:"total"`
		} `json:"_shards"`
		Hits struct {
			Hits []struct {
				Source struct {
					Key string `json:"key"`
				} `json:"_source"`
				Sort [2]int64 `json:"sort"`
			} `json:"hits"`
		} `json:"hits"`
	}
	err := x.call(ctx, request{http.MethodPost, x.name + "-shard-*/_search", "allow_partial_search_results=false", []any{object{
		"query":            object{"bool": object{"filter": filters(q)}},
		"sort":             []object{{"time": "desc"}, {"tie": "desc"}},
		"search_after":     []int64{q.Before.Time, q.Before.Tie},
		"size":             q.Limit,
		"track_total_hits": false,
	}}, readTimeout}, &answer)
	if err != nil {
		return nil, err
	}
	if answer.Shards.Total < x.shards() {
		return nil, words.ErrMissing
	}
	var hits []words.Hit
	for _, hit := range answer.Hits.Hits {
		hits = append(hits, words.Hit{Key: hit.Source.Key, SortKey: words.SortKey{Time: hit.Sort[0], Tie: hit.Sort[1]}})
	}
	return hits, nil
}

func filters(q words.Query) []object {
	anyScope := []object{{"match_none": object{}}}
	for some := range slices.Chunk(slices.Collect(maps.Keys(q.Scopes)), maxTerms) {
		anyScope = append(anyScope, object{"terms": object{"scope": some}})
	}
	if q.OrTerm != "" {
		anyScope = append(anyScope, object{"term": object{"terms": q.OrTerm}})
	}
	all := []object{
		{"bool": object{"should": anyScope}},
		{"range": object{"time": object{"gte": q.Since}}},
		{"script": object{"script": object{"source": fromFirstSeq, "params": object{"first": q.Scopes}}}},
	}
	for _, term := range q.Terms {
		all = append(all, object{"term": object{"terms": term}})
	}
	for _, prefix := range q.Prefixes {
		all = append(all, object{"prefix": object{"terms": prefix}})
	}
	return all
}
