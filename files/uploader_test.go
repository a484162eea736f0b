package files

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestAUsersFilesAreInspectedOneAtATimeAndHoldUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all, finish := uploaders{byUser: map[string]*uploader{}}, make(chan struct{})
		inspect := func(ctx context.Context, user string, begun *atomic.Int64) error {
			arriving := all.begin(user, nil, 0)
			defer arriving.end()
			return arriving.inTurn(ctx, func() error { begun.Add(1); <-finish; return nil })
		}
		var ann, bob atomic.Int64
		for range 60 {
			go func() { _ = inspect(t.Context(), "ann", &ann) }()
		}
		synctest.Wait()
		go func() { _ = inspect(t.Context(), "bob", &bob) }()
		synctest.Wait()
		gone, hangUp := context.WithCancel(t.Context())
		hangUp()
		if err := inspect(gone, "ann", &ann); !errors.Is(err, context.Canceled) {
			t.Errorf("a client that has gone got %v", err)
		}
		if ann.Load() != 1 || bob.Load() != 1 {
			t.Errorf("%d of Ann's have begun, and %d of Bob's", ann.Load(), bob.Load())
		}
		close(finish)
		synctest.Wait()
		if ann.Load() != 60 || len(all.byUser) != 0 {
			t.Errorf("%d of Ann's were inspected, and %d users are remembered", ann.Load(), len(all.byUser))
		}
	})
}
