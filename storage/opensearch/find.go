package opensearch

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/search/words"
)

// maxTerms is the most that OpenSearch takes in one terms query.
const maxTerms = 65536

// fromFirstSeq is a script because a clause for each scope would pass the limit of 1,024.
const fromFirstSeq = `doc['seq'].value >= params.first.getOrDefault(doc['scope'].value, 0)`

// hit is one result of a search.
type hit struct {
	ID     string `json:"_id"`
	Source struct {
		Key string `json:"key"`
	} `json:"_source"`
	Sort []int64 `json:"sort"`
}

func (x *Index) search(ctx context.Context, indexes string, body object, timeout time.Duration) ([]hit, error) {
	var answer struct {
		Hits struct {
			Hits []hit `json:"hits"`
		} `json:"hits"`
	}
	const options = "allow_partial_search_results=false&track_total_hits=false"
	err := x.call(ctx, request{http.MethodPost, indexes + "/_search", options, []any{body}, timeout}, &answer)
	return answer.Hits.Hits, err
}

// Find implements words.Index.
func (x *Index) Find(ctx context.Context, q words.Query) (hits []words.Hit, _ error) {
	shards := x.shards()
	var aliases []string
	for shard := range min(shards, maxIndexes) {
		aliases = append(aliases, x.alias(shard))
	}
	indexes := strings.Join(aliases, ",")
	generations, err := x.generations(ctx, indexes, shards)
	if err != nil {
		return nil, err
	}
	found, err := x.search(ctx, indexes, object{
		"query":        allOf(append(filters(q), object{"terms": object{"generation": generations}})...),
		"sort":         []object{{"time": "desc"}, {"tie": "desc"}},
		"search_after": []int64{q.Before.Time, q.Before.Tie},
		"size":         q.Limit,
	}, readTimeout)
	for _, hit := range found {
		hits = append(hits, words.Hit{Key: hit.Source.Key, SortKey: words.SortKey{Time: hit.Sort[0], Tie: hit.Sort[1]}})
	}
	return hits, err
}

// generations returns the current one of each part.
func (x *Index) generations(ctx context.Context, indexes string, shards int) (all []int64, _ error) {
	records, err := x.search(ctx, indexes, object{
		"query": object{"range": object{"part": object{"lt": shards}}}, "size": shards, "sort": "generation", "stored_fields": "_none_",
	}, readTimeout)
	if err == nil && len(records) < shards {
		return nil, words.ErrMissing
	}
	for _, r := range records {
		all = append(all, r.Sort[0])
	}
	return all, err
}

func allOf(filters ...object) object { return object{"bool": object{"filter": filters}} }

func filters(q words.Query) []object {
	anyScope := []object{{"match_none": object{}}}
	for some := range slices.Chunk(slices.Collect(maps.Keys(q.Scopes)), maxTerms) {
		anyScope = append(anyScope, object{"terms": object{"scope": some}})
	}
	if q.OrTerm != "" {
		anyScope = append(anyScope, object{"term": object{"terms": q.OrTerm}})
	}
	all := []object{{"bool": object{"should": anyScope}}, {"range": object{"time": object{"gte": q.Since}}}}
	firstSeqs := maps.Clone(q.Scopes)
	maps.DeleteFunc(firstSeqs, func(_ string, seq uint64) bool { return seq == 0 })
	if len(firstSeqs) > 0 {
		all = append(all, object{"script": object{"script": object{"source": fromFirstSeq, "params": object{"first": firstSeqs}}}})
	}
	for _, term := range q.Terms {
		all = append(all, object{"term": object{"terms": term}})
	}
	return all
}
