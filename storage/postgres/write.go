package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/timeline"
)

// writer is the journal of one shard, or of all that it has admitted. Each shard's row in the journal table is a
// fence: a commit is made only while all of them hold the names that they were claimed under.
type writer struct {
	store       *Store
	incarnation uint64 // of the claims

	mu     sync.Mutex // held for a whole commit
	fences []journal.Fence
}

// Claim implements timeline.Store.
func (s *Store) Claim(ctx context.Context, shard int) (timeline.Journal, error) {
	incarnation, err := s.enterIncarnation(ctx)
	if err != nil {
		return nil, err
	}
	fence, err := s.journals.ClaimFence(ctx, shard)
	if err != nil {
		return nil, err
	}
	return &writer{store: s, incarnation: incarnation, fences: []journal.Fence{fence}}, nil
}

// Commit implements timeline.Journal.
func (w *writer) Commit(ctx context.Context, writes []timeline.Write) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.fences) == 0 {
		return timeline.ErrFenced
	}
	held, err := w.send(ctx, writes)
	switch code := codeOf(err); {
	case isPanic(err): // as when the disk of the write-ahead log is full, which the commit may have reached
		return fmt.Errorf("write PostgreSQL: %w", err)
	case code == diskFull, code == readOnly, code == notPermitted:
		w.store.log.Error("PostgreSQL refused a commit", zap.Error(err))
		if code == diskFull {
			return timeline.ErrFull
		}
		return fmt.Errorf("%w: the database takes no writes from this server", timeline.ErrRefused)
	case err != nil:
		return fmt.Errorf("write PostgreSQL: %w", err)
	case !held:
		return timeline.ErrFenced
	}
	if len(writes) > 0 {
		w.fences[0].Stamp++
	}
	return nil
}

// send reports whether the writer held its fences.
func (w *writer) send(ctx context.Context, writes []timeline.Write) (held bool, err error) {
	var ids, names []string
	for _, f := range w.fences {
		ids, names = append(ids, rowID(f.Row)), append(names, f.Writer)
	}
	if len(writes) == 0 {
		err = w.store.use(ctx, w.store.writes, w.store.queryRow(`SELECT count(*) = cardinality($1::text[]) AND @.incarnation() = $3
			FROM @.journal WHERE id = ANY ($1) AND writer = ANY ($2)`, []any{ids, names, w.incarnation}, &held))
		return held, err
	}
	var lows, highs, deleted, keys, values [][]byte
	for _, write := range writes {
		switch key := encodeKey(write.Key); {
		case write.Until != "":
			lows, highs = append(lows, key), append(highs, encodeKey(write.Key.Partition.Key(write.Until)))
		case write.Value == nil:
			deleted = append(deleted, key)
		default:
			keys, values = append(keys, key), append(values, write.Value)
		}
	}
	err = w.store.write(ctx, `SELECT @.commit($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		[]any{ids, names, w.fences[0].Stamp, w.incarnation, lows, highs, deleted, keys, values}, &held)
	return held, err
}

// NewShared implements timeline.Shareable.
func (w *writer) NewShared() timeline.SharedJournal {
	return &writer{store: w.store, incarnation: w.incarnation}
}

// Admit implements timeline.SharedJournal.
func (w *writer) Admit(_ context.Context, _ int, claimed timeline.Shareable) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	other := claimed.(*writer)
	if other.incarnation != w.incarnation {
		return timeline.ErrFenced
	}
	w.fences = append(w.fences, other.fences...)
	return nil
}

// Release implements timeline.SharedJournal.
func (w *writer) Release(_ context.Context, shard int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fences = slices.DeleteFunc(w.fences, func(f journal.Fence) bool { return f.Shard == shard })
	return nil
}

// Close implements timeline.SharedJournal. No commit leaves anything to finish.
func (w *writer) Close(context.Context) error { return nil }

// isPanic reports whether the whole database stopped with this error.
func isPanic(err error) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && failure.SeverityUnlocalized == "PANIC"
}
