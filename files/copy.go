package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/timeline"
)

const copiers = 8

// IDIn returns the name of the blob that the row at key stands for, if any: a file's ID, or its thumbnail's name.
func IDIn(key timeline.Key) (string, bool) {
	id, isFile := strings.CutPrefix(key.Partition.Owner().Name(), ownerPrefix)
	if isFile && key == thumbnailKey(id) {
		return thumbnailBlob(id), true
	}
	return id, isFile && key == recordKey(id)
}

// Copy copies the blob of every file in a store, unless to has it already. It counts those that to then
// has, and those that neither has, as when the server kept its uploads in a third place.
func Copy(ctx context.Context, store timeline.Store, from, to Blobs) (present, absent int64, _ error) {
	var copied, missing atomic.Int64
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(copiers)
	err := store.Walk(ctx, "", func(key timeline.Key, _ []byte) error {
		if id, isFile := IDIn(key); isFile {
			all.Go(func() error {
				err := copyBlob(ctx, id, from, to)
				if errors.Is(err, fs.ErrNotExist) {
					missing.Add(1)
					return nil
				}
				copied.Add(1)
				return err
			})
		}
		return nil
	})
	if failed := all.Wait(); failed != nil {
		return 0, 0, fmt.Errorf("copy the uploads: %w", failed)
	}
	return copied.Load(), missing.Load(), err
}

// copyBlob can trust a blob that is there, because Put keeps all of one or none.
func copyBlob(ctx context.Context, id string, from, to Blobs) error {
	if earlier, err := to.Open(ctx, id); err == nil {
		return earlier.Close()
	} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) { // a bucket may not say which it lacks
		return err
	}
	content, err := from.Open(ctx, id)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = to.Put(ctx, id, content)
	return err
}
