package timeline

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/timeline/clock"
)

// rowWorkers is how many rows of a batch are worked on at once, so that their commands share commits.
const rowWorkers = 64

// EachRow returns a Visitor that shows find each row, and does side by side the work that it returns, if any.
func EachRow(find func(key Key, value []byte) func(context.Context) error) Visitor {
	return func(ctx context.Context, rows []Write) error {
		all, ctx := errgroup.WithContext(ctx)
		all.SetLimit(rowWorkers)
		for _, row := range rows {
			if work := find(row.Key, row.Value); work != nil {
				all.Go(func() error { return work(ctx) })
			}
		}
		return all.Wait()
	}
}

// keyBytes is a Key as a command can hold it: its halves need not be UTF-8.
type keyBytes struct {
	Partition []byte `json:"partition"`
	Row       []byte `json:"row"`
}

func (k *keyBytes) key() Key { return Partition(k.Partition).Key(string(k.Row)) }

// Derive defines a command, and returns a Visitor that runs it for each row that matches. The command holds the
// row's slot and reads the row again, so derive never works from a row that has since changed or gone.
func Derive(db *DB, name string, matches func(key Key, value []byte) bool, derive func(tx *Tx, key Key, value []byte)) Visitor {
	command := Define(db, name, func(k *keyBytes) Plan { return Plan{Slot: k.key().Partition.Slot(), Lane: Bulk, Weight: 2} },
		func(tx *Tx, k *keyBytes) (struct{}, error) {
			if value := tx.Get(k.key()); value != nil && matches(k.key(), value) {
				derive(tx, k.key(), value)
			}
			return struct{}{}, nil
		})
	return EachRow(func(key Key, value []byte) func(context.Context) error {
		if !matches(key, value) {
			return nil
		}
		return func(ctx context.Context) error {
			_, err := command.Do(ctx, &keyBytes{[]byte(key.Partition), []byte(key.Row)})
			return err
		}
	})
}

// RebuildPass names the one pass that makes the rows which features derive from others, such as indexes, for
// a store that may lack some.
const RebuildPass = "rebuild"

// Rebuilt reports whether the RebuildPass has finished. Until then, derived rows may be missing.
// It reads a row of the first shard, so it is for views and not for commands.
func Rebuilt(s Source) bool { return s.Get(Pass{Name: RebuildPass}.finishedKey()) != nil }

// AwaitRebuilt waits for at most patience, and reports whether the RebuildPass has finished.
func (db *DB) AwaitRebuilt(ctx context.Context, patience time.Duration) (bool, error) {
	for deadline := time.Now().Add(patience); ; {
		rebuilt, err := Read(ctx, db, func(v *View) (bool, error) { return Rebuilt(v), nil })
		if rebuilt || err != nil || !time.Now().Before(deadline) {
			return rebuilt, err
		}
		if !clock.Sleep(ctx, passPoll) {
			return false, ctx.Err()
		}
	}
}
