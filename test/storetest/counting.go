package storetest

import (
	"context"
	"sync/atomic"

	"github.com/imserver/imserver/timeline"
)

// Counting is a store that counts the calls of Get that have ended, each of which is a round trip on a cluster.
type Counting struct {
	timeline.Store
	Gets atomic.Int64
}

// Get implements timeline.Reader.
func (c *Counting) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	defer c.Gets.Add(1)
	return c.Store.Get(ctx, keys...)
}
