package opensearch

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/search/words"
)

// mappings keep no copy of the terms.
const mappings = `{"dynamic": "strict", "_source": {"includes": ["key", "checkpoint"]}, "properties": {
	"key":        {"type": "keyword", "index": false, "doc_values": false},
	"terms":      {"type": "keyword", "doc_values": false},
	"scope":      {"type": "keyword"},
	"seq":        {"type": "long", "index": false},
	"time":       {"type": "long"},
	"tie":        {"type": "long", "index": false},
	"checkpoint": {"type": "binary"}
}}`

const checkpointID, guardID = "checkpoint", "guard"

// Drop implements words.Index.
func (x *Index) Drop(ctx context.Context, shard int) error {
	return x.call(ctx, request{http.MethodDelete, x.part(shard), "ignore_unavailable=true", nil, writeTimeout}, &object{})
}

// Reset implements words.Index.
func (x *Index) Reset(ctx context.Context, shard int) error {
	if err := x.Drop(ctx, shard); err != nil {
		return err
	}
	// An index that has the alias's name would keep the alias from being made.
	if err := x.call(ctx, request{http.MethodDelete, x.alias(shard), "ignore_unavailable=true", nil, writeTimeout}, &object{}); err != nil {
		return err
	}
	return x.call(ctx, request{http.MethodPut, x.part(shard), "", []any{object{
		"settings": object{"number_of_shards": 1, "auto_expand_replicas": "0-1"},
		"mappings": jsontext.Value(mappings),
		"aliases":  object{x.alias(shard): object{}},
	}}, writeTimeout}, &object{})
}

// Apply implements words.Index.
func (x *Index) Apply(ctx context.Context, shard int, b words.Batch) error {
	action := func(verb, id string) object {
		return object{verb: object{"_id": id, "version": b.Version, "version_type": "external_gte"}}
	}
	var lines []any
	for _, d := range b.Put {
		lines = append(lines, action("index", idOf(d.Key)),
			object{"key": d.Key, "terms": d.Terms, "scope": d.Scope, "seq": d.Seq, "time": d.SortKey.Time, "tie": d.SortKey.Tie})
	}
	if len(b.Put) == 0 && len(b.Delete) > 0 {
		// OpenSearch heeds require_alias only for a document, and would make an index for deletions alone.
		lines = append(lines, action("index", guardID), object{})
	}
	for _, key := range b.Delete {
		lines = append(lines, action("delete", idOf(key)))
	}
	err := x.bulk(ctx, shard, "", lines)
	if err != nil || b.Checkpoint == nil {
		return err
	}
	// It goes by itself, since the changes of one request succeed or fail one by one.
	return x.bulk(ctx, shard, "&refresh=true", []any{action("index", checkpointID), object{"checkpoint": b.Checkpoint}})
}

// idOf shortens a key, which may be longer than an ID can be.
func idOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

func (x *Index) bulk(ctx context.Context, shard int, options string, lines []any) error {
	if len(lines) == 0 {
		return nil
	}
	var answer struct {
		Items []map[string]outcome `json:"items"`
	}
	query := "require_alias=true&filter_path=items.*.status,items.*.error.type" + options
	if err := x.call(ctx, request{http.MethodPost, x.alias(shard) + "/_bulk", query, lines, writeTimeout}, &answer); err != nil {
		return err
	}
	for _, item := range answer.Items {
		for _, o := range item {
			if overtaken := o.Status == http.StatusConflict; o.Error.Type != "" && !overtaken {
				return o.failure()
			}
		}
	}
	return nil
}

// Checkpoint implements words.Index.
func (x *Index) Checkpoint(ctx context.Context, shard int) ([]byte, error) {
	var source struct {
		Checkpoint []byte `json:"checkpoint"`
	}
	err := x.call(ctx, request{http.MethodGet, x.alias(shard) + "/_source/" + checkpointID, "preference=_primary", nil, readTimeout}, &source)
	if errors.Is(err, words.ErrMissing) {
		return nil, nil
	}
	return source.Checkpoint, err
}
