package opensearch

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"

	"github.com/imserver/imserver/search/words"
)

// Apply implements words.Index.
func (x *Index) Apply(ctx context.Context, shard int, b words.Batch) error {
	was, err := x.read(ctx, shard, writeTimeout)
	if err != nil || b.Version < was.Record.Version {
		return err
	}
	next := record{shard, was.Record.Generation, b.Version, was.Record.Checkpoint}
	if err := x.bulk(ctx, shard, false, changes(next, b)); unless(errConflict, err) != nil { // which is a higher version's
		return err
	}
	if b.Checkpoint != nil {
		next.Checkpoint = b.Checkpoint
	}
	// The record goes by itself, since the changes of one request succeed or fail one by one.
	err = x.replace(ctx, was, next, b.Checkpoint != nil)
	if errors.Is(err, errConflict) {
		return errors.Join(err, x.withdraw(ctx, next))
	}
	return err
}

// withdraw deletes what was written to a generation, if a Reset or a Drop has ended that meanwhile.
func (x *Index) withdraw(ctx context.Context, written record) error {
	now, err := x.read(ctx, written.Shard, writeTimeout)
	if unless(words.ErrMissing, err) != nil || now.Record.Generation == written.Generation {
		return err
	}
	if err := x.bulk(ctx, written.Shard, true, guard()); err != nil { // which lets the sweep find it
		return err
	}
	return x.sweep(ctx, written.Shard, written.Generation+1)
}

func changes(part record, b words.Batch) (lines []any) {
	action := func(verb, key string) object {
		return object{verb: object{"_id": idOf(part.Generation, key), "version": b.Version, "version_type": "external_gte"}}
	}
	if len(b.Delete) > 0 {
		lines = guard()
	}
	for _, key := range b.Delete {
		lines = append(lines, action("delete", key))
	}
	for _, d := range b.Put {
		lines = append(lines, action("index", d.Key), object{
			"shard": part.Shard, "generation": part.Generation,
			"key": d.Key, "terms": d.Terms, "scope": d.Scope, "seq": d.Seq, "time": d.SortKey.Time, "tie": d.SortKey.Tie,
		})
	}
	return lines
}

// guard starts any request that deletes. OpenSearch heeds require_alias only for a document, and would make an
// index for deletions alone.
func guard() []any { return []any{object{"index": object{"_id": "guard"}}, object{}} }

// idOf shortens a key, which may be longer than an ID can be.
func idOf(generation int64, key string) string {
	sum := sha256.Sum256(fmt.Append(nil, generation, " ", key))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

// bulk fails with errConflict only if nothing else went wrong. With refresh, all that the index holds can then be found.
func (x *Index) bulk(ctx context.Context, shard int, refresh bool, lines []any) (conflict error) {
	if len(lines) == 0 {
		return nil
	}
	var answer struct {
		Items []map[string]outcome `json:"items"`
	}
	query := fmt.Sprint("require_alias=true&filter_path=items.*.status,items.*.error.type&refresh=", refresh)
	if err := x.call(ctx, request{http.MethodPost, x.alias(shard) + "/_bulk", query, lines, writeTimeout}, &answer); err != nil {
		return err
	}
	for _, item := range answer.Items {
		for _, o := range item {
			if o.Status == http.StatusConflict {
				conflict = errConflict
			} else if o.Error.Type != "" {
				return o.failure()
			}
		}
	}
	return conflict
}
