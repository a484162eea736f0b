// Package node runs a server's writers on its stores, alone or as one node of a cluster.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/internal/cluster"
	"github.com/imserver/imserver/internal/migrate"
	"github.com/imserver/imserver/internal/rowcache"
	"github.com/imserver/imserver/internal/stores"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// Node is fixed once it has started.
type Node struct {
	DB *timeline.DB
	// FeedRows and AccountRows are what feeds and accounts are read from.
	FeedRows, AccountRows timeline.Reader
	// Cluster is nil when embedded, and for a tool.
	Cluster *cluster.Node

	stores   *stores.Stores
	stopping atomic.Bool
	drain    sync.Once
}

// New builds the DB on open stores, with the archive that --archive names.
func New(ctx context.Context, s *stores.Stores, archive string) (*Node, error) {
	unfinished, err := migrate.Unfinished(ctx, s.Rows)
	if err != nil {
		return nil, err
	}
	if unfinished {
		return nil, errors.New("a migration into this store has not finished; if none is running, run imserver migrate again")
	}
	if err := s.OpenArchive(ctx, archive); err != nil {
		return nil, err
	}
	n := &Node{stores: s}
	n.DB = n.newDB()
	n.DB.SetTier(s.Archive)
	return n, nil
}

// newDB puts the row cache under the writers when embedded, and beside them in a cluster.
func (n *Node) newDB() *timeline.DB {
	s := n.stores
	o := timeline.Options{Log: s.Log, Metrics: s.Metrics, CacheBytes: s.CacheBytes(stores.WriterCache), ClockBehind: s.Hooks.ClockBehind}
	if s.Shared == nil {
		cache := rowcache.New(s.Rows, s.CacheBytes(stores.RowCache))
		n.FeedRows, n.AccountRows = cache.Reader(), cache.Reader()
		return timeline.New(cache, o)
	}
	storedSharding := func(ctx context.Context) (timeline.Sharding, error) {
		state, err := s.Shared.Journals().State(ctx)
		return state.Sharding, err
	}
	cache := rowcache.Follow(s.Rows, storedSharding, s.CacheBytes(stores.RowCache), feed.PageRows())
	n.FeedRows, n.AccountRows = cache, s.Rows // one account costs less to read than to check
	o.Restartable, _ = s.Shared.(timeline.Restartable)
	db := timeline.New(s.Rows, o)
	if o.Restartable != nil {
		cache.Incarnation = db.CheckIncarnation
	}
	db.BeforeCommit(cache.Record)
	return db
}

// Connect joins the DB and its hub to those of a cluster's other nodes, before any feature uses either.
// listen and advertise are --cluster-listen and --cluster-advertise.
func (n *Node) Connect(o cluster.Options, listen, advertise string) (err error) {
	s := n.stores
	if s.Shared == nil {
		return nil
	}
	o.DB, o.Registry, o.Log, o.Drained = n.DB, s.Shared, s.Log, n.DB.Drained
	if simulated := s.Hooks.Machine; simulated != nil {
		o.Listener, o.Address, o.Network = simulated.Listener(), listen, simulated
	} else if listen != "" {
		if o.Listener, err = net.Listen("tcp", listen); err != nil {
			return fmt.Errorf("--cluster-listen: %w", err)
		}
		s.Steps.OnStop(func() { _ = o.Listener.Close() }) // the cluster closes it first
		o.Address = cmp.Or(advertise, o.Listener.Addr().String())
		if host, _, err := net.SplitHostPort(o.Address); err != nil || host == "" || net.ParseIP(host).IsUnspecified() {
			return fmt.Errorf("other nodes cannot dial %s: give this one's HOST:PORT in --cluster-listen or --cluster-advertise", o.Address)
		}
	}
	if n.Cluster, err = cluster.New(o); err == nil && o.Listener != nil {
		s.Steps.OnStop(s.Redis.Relay(n.DB.Hub(), n.Cluster.ID(), n.Cluster))
	}
	return err
}

// StartWriters returns once every shard has a writer, here or on another node.
func (n *Node) StartWriters(ctx context.Context) error {
	if n.Cluster != nil {
		n.stores.Steps.OnStop(n.Cluster.Close)
		return n.Cluster.Join(ctx)
	}
	n.stores.Steps.OnStop(n.DB.Close)
	return n.DB.Start(ctx)
}

// Drain fails Ready, and hands this node's shards to the others.
func (n *Node) Drain(ctx context.Context) {
	n.drain.Do(func() {
		n.stopping.Store(true)
		if n.Cluster != nil {
			n.Cluster.HandOver(ctx)
		}
	})
}

// Ready says why the node cannot serve, if it cannot.
func (n *Node) Ready(ctx context.Context) error {
	if n.stopping.Load() {
		return problem.Unavailable.Errorf("the server is stopping")
	}
	if n.Cluster != nil {
		if err := n.Cluster.Ready(); err != nil {
			return problem.Unavailable.Errorf("%v", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, err := n.DB.Get(ctx, timeline.NewestIDKey(0)); err != nil {
		return problem.Unavailable.Errorf("the store is not answering")
	}
	return nil
}
