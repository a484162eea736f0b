package opensearch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline"
)

// mappings keep no copy of the terms. Only a part's record has "part", and only its documents have "shard".
const mappings = `{"dynamic": "strict", "_source": {"includes": ["key", "generation", "version", "checkpoint"]}, "properties": {
	"generation": {"type": "long"},
	"part":       {"type": "integer"},
	"version":    {"type": "long", "index": false, "doc_values": false},
	"checkpoint": {"type": "binary"},
	"shard":      {"type": "integer"},
	"key":        {"type": "keyword", "index": false, "doc_values": false},
	"terms":      {"type": "keyword", "doc_values": false},
	"scope":      {"type": "keyword"},
	"seq":        {"type": "long", "index": false},
	"time":       {"type": "long"},
	"tie":        {"type": "long", "index": false}
}}`

// sweepSize is the most hits that OpenSearch gives at once.
const sweepSize = 10_000

// record says which documents are a part's, and how far they have got.
type record struct {
	Shard int `json:"part"`
	// Generation rises with each Reset, and no two parts share one.
	Generation int64  `json:"generation"`
	Version    uint64 `json:"version"`
	Checkpoint []byte `json:"checkpoint,omitzero"`
}

// storedRecord is a record as it was read. It is zero if there was none.
type storedRecord struct {
	Record record `json:"_source"`
	SeqNo  int64  `json:"_seq_no"`
	Term   int64  `json:"_primary_term"`
}

func recordID(shard int) string { return fmt.Sprint("part-", shard) }

func (x *Index) read(ctx context.Context, shard int, timeout time.Duration) (stored storedRecord, _ error) {
	err := x.call(ctx, request{http.MethodGet, x.alias(shard) + "/_doc/" + recordID(shard), "preference=_primary", nil, timeout}, &stored)
	return stored, err
}

// replace fails with errConflict unless the record is still as it was read.
func (x *Index) replace(ctx context.Context, was storedRecord, next record, refresh bool) error {
	action := object{"create": object{"_id": recordID(next.Shard)}}
	if was.Term != 0 {
		action = object{"index": object{"_id": recordID(next.Shard), "if_seq_no": was.SeqNo, "if_primary_term": was.Term}}
	}
	return x.bulk(ctx, next.Shard, refresh, []any{action, next})
}

// Checkpoint implements words.Index.
func (x *Index) Checkpoint(ctx context.Context, shard int) ([]byte, error) {
	stored, err := x.read(ctx, shard, readTimeout)
	return stored.Record.Checkpoint, unless(words.ErrMissing, err)
}

// Reset implements words.Index.
func (x *Index) Reset(ctx context.Context, shard int) error {
	if err := x.deleteOwnIndex(ctx, shard); err != nil {
		return err
	}
	was, err := x.read(ctx, shard, writeTimeout)
	if errors.Is(err, words.ErrMissing) {
		err = x.makeIndex(ctx, shard)
	}
	if err != nil {
		return err
	}
	return x.supersede(ctx, shard, was)
}

// Drop implements words.Index.
func (x *Index) Drop(ctx context.Context, shard int) error {
	if err := x.deleteOwnIndex(ctx, shard); err != nil {
		return err
	}
	was, err := x.read(ctx, shard, writeTimeout)
	if err == nil {
		err = x.supersede(ctx, shard, was)
	}
	if err == nil {
		err = x.bulk(ctx, shard, true, append(guard(), object{"delete": object{"_id": recordID(shard)}}))
	}
	return unless(words.ErrMissing, err)
}

// deleteOwnIndex removes the index that an earlier release made for each shard, and any under its alias's name.
func (x *Index) deleteOwnIndex(ctx context.Context, shard int) error {
	return x.deleteIndexes(ctx, fmt.Sprintf("%s-shard-%d,%[1]s-write-%[2]d", x.name, shard))
}

// deleteIndexes passes over a name that is an alias, or nothing.
func (x *Index) deleteIndexes(ctx context.Context, names string) error {
	return x.call(ctx, request{http.MethodDelete, names, "ignore_unavailable=true", nil, writeTimeout}, &object{})
}

// makeIndex makes whichever is missing of a shard's index and its alias. Other nodes may be doing so too.
func (x *Index) makeIndex(ctx context.Context, shard int) error {
	if err := x.deleteIndexes(ctx, x.alias(shard)); err != nil { // an index of that name would keep the alias from being made
		return err
	}
	err := x.call(ctx, request{http.MethodPut, x.index(shard), "", []any{object{
		"settings": object{"number_of_shards": 1, "auto_expand_replicas": "0-1"},
		"mappings": jsontext.Value(mappings),
	}}, writeTimeout}, &object{})
	if unless(errExists, err) != nil {
		return err
	}
	return x.call(ctx, request{http.MethodPut, x.index(shard) + "/_alias/" + x.alias(shard), "", nil, writeTimeout}, &object{})
}

// supersede gives a part a new generation, and deletes the documents of the earlier ones. The time keeps it
// above that of a record which was deleted.
func (x *Index) supersede(ctx context.Context, shard int, was storedRecord) error {
	generation := max(was.Record.Generation+timeline.Slots, time.Now().UnixMilli()*timeline.Slots+int64(shard))
	if err := x.replace(ctx, was, record{Shard: shard, Generation: generation}, true); err != nil {
		return err
	}
	return x.sweep(ctx, shard, generation)
}

// sweep deletes a part's documents of the generations below one, so a late sweep takes nothing that is current.
// OpenSearch's own _delete_by_query scrolls, which needs further rights.
func (x *Index) sweep(ctx context.Context, shard int, generation int64) error {
	older := allOf(object{"term": object{"shard": shard}}, object{"range": object{"generation": object{"lt": generation}}})
	for {
		hits, err := x.search(ctx, x.alias(shard), object{"query": older, "size": sweepSize, "sort": "_doc", "_source": false}, writeTimeout)
		if err != nil || len(hits) == 0 {
			return err
		}
		lines := guard()
		for _, hit := range hits {
			lines = append(lines, object{"delete": object{"_id": hit.ID}})
		}
		if err := x.bulk(ctx, shard, true, lines); err != nil {
			return err
		}
	}
}
