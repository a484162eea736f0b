// Package hooks lets tests bring about what they cannot wait for or break for real. They travel in the
// context of imserver.New, so that its Config has nothing that is not for users.
package hooks

import (
	"context"
	"net"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver/feed/inbox"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/internal/cluster"
	"github.com/imserver/imserver/timeline"
)

// Hooks are the changes to one server.
type Hooks struct {
	// FS holds the embedded store in place of the disk.
	FS vfs.FS
	// Shards splits the embedded store, to exercise the paths between shards.
	Shards int
	// Remote has the embedded store treated as if each read were a round trip.
	Remote      bool
	WrapStore   func(timeline.Store) timeline.Store
	WrapInboxes func(inbox.Store) inbox.Store
	ClockBehind time.Duration
	Timing      api.Timing
	// Calls is a call.Timing. That package's imports have tests that need this one.
	Calls struct{ Ring, Absence, Longest, Look time.Duration }
	// RollCalls is a conversation.RollCalls.
	RollCalls struct{ Above, Every uint64 }
	// UnusedFileLife is how long a file with attached=true waits to be used, and an upload to finish.
	UnusedFileLife time.Duration
	// Machine stands in for Cassandra and for the network between nodes.
	Machine Machine
	// SawOperations is given the table of operations, but for the gateway's own.
	SawOperations func([]api.Operation)
}

// Machine is what one node of a simulated cluster runs on.
type Machine interface {
	cluster.Store
	cluster.Dialer
	Listener() net.Listener
}

type key struct{}

// With returns a context that carries hooks.
func With(ctx context.Context, h Hooks) context.Context { return context.WithValue(ctx, key{}, h) }

// From returns a context's hooks, which are zero outside tests.
func From(ctx context.Context) Hooks {
	h, _ := ctx.Value(key{}).(Hooks)
	return h
}

// Store returns a store as the hooks would have it.
func (h Hooks) Store(store timeline.Store) timeline.Store {
	if h.WrapStore != nil {
		store = h.WrapStore(store)
	}
	if h.Remote {
		store = Remote{store}
	}
	return store
}

// Remote is a store whose reads count as round trips.
type Remote struct{ timeline.Store }

// Local implements timeline.Reader.
func (Remote) Local() bool { return false }
