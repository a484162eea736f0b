package source

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/lanrat/extsort"
	"golang.org/x/sync/errgroup"
)

// sorted yields the entries that fill adds by their keys, and equals in the order of adding. A key has no
// line break. An error is the last that it yields.
func sorted(ctx context.Context, key func(entry) string, fill func(add func(entry)) error) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		unsorted := make(chan string, 256)
		sorter, records, failed := extsort.Strings(unsorted, &extsort.Config{ChunkSize: 8 << 10, TempFilesDir: os.TempDir()})
		var filling errgroup.Group
		filling.Go(func() error {
			defer close(unsorted)
			added := 0
			return fill(func(e entry) {
				encoded, err := json.Marshal(e, lenient)
				if err != nil {
					stop(err)
				}
				added++
				select {
				case unsorted <- fmt.Sprintf("%s %012d\n%s", key(e), added, encoded):
				case <-ctx.Done():
				}
			})
		})
		sorter.Sort(ctx)
		for range unsorted { // which only a sort that has failed leaves
		}
		err := filling.Wait()
		for record := range records {
			var e entry
			if err == nil {
				err = json.Unmarshal([]byte(record[strings.IndexByte(record, '\n'):]), &e, lenient)
			}
			if err == nil && !yield(e, nil) {
				stop(nil)
				return
			}
		}
		if err := cmp.Or(err, context.Cause(ctx), <-failed); err != nil {
			yield(entry{}, err)
		}
	}
}
