package timeline

import (
	"slices"

	"golang.org/x/sync/errgroup"
)

// itemsPerCommand bounds how long one command of ByShard holds a writer.
const itemsPerCommand = 256

// ByShard splits items into batches that one command can take. It gives each shard's batches to do in order,
// and works on the shards side by side.
func ByShard[T any](db *DB, items []T, slot func(T) Slot, do func([]T) error) error {
	shards := map[int][]T{}
	for _, item := range items {
		shard := slot(item).Shard(db.Shards())
		shards[shard] = append(shards[shard], item)
	}
	var all errgroup.Group
	for _, ofShard := range shards {
		all.Go(func() error {
			for batch := range slices.Chunk(ofShard, itemsPerCommand) {
				if err := do(batch); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return all.Wait()
}
