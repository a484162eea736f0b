package archive

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
)

// Check reads every object, and finds those that are missing or damaged. Giving one up leaves its events
// as a hole, for the rules of their timeline to close.
func (a *Archive) Check(ctx context.Context) (found []check.Finding, _ error) {
	if a.objects.blobs == nil {
		return nil, nil // and the first stub that is met says so
	}
	var mu sync.Mutex
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(maxDownloads)
	walkErr := a.walkStubs(ctx, func(b bucket, st *stub) {
		all.Go(func() error {
			_, err := a.objects.download(ctx, st.stubHeader)
			if !isLost(err) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			found = append(found, a.lossOf(b, st))
			return nil
		})
	})
	if err := all.Wait(); err != nil {
		return nil, fmt.Errorf("read the archive: %w", err)
	}
	return found, walkErr
}

func (a *Archive) lossOf(b bucket, st *stub) check.Finding {
	return check.Finding{
		What: fmt.Sprintf("the archive's object %s, with events %d to %d of %q, is missing or damaged", st.object, b.span().First, b.span().Last, b.timeline.Owner.Name()),
		Slot: b.timeline.Owner.Slot(), Lossy: !st.copied,
		Mend: func(tx *timeline.Tx) {
			tx.Delete(b.stubKey())
			a.changeTask(tx, b, func(c *task) { c.note(st.object) })
		},
	}
}

// Count returns how many buckets are archived. It reads only the store.
func (a *Archive) Count(ctx context.Context) (buckets int64, _ error) {
	err := a.walkStubs(ctx, func(bucket, *stub) { buckets++ })
	return buckets, err
}

func (a *Archive) walkStubs(ctx context.Context, visit func(bucket, *stub)) error {
	return a.Store.Walk(ctx, "", func(key timeline.Key, value []byte) error {
		if b, isStub := a.stubAt(key); isStub {
			visit(b, decodeStub(value))
		}
		return ctx.Err()
	})
}
