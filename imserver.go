// Package imserver is the whole messaging server as an http.Handler, for a Go program to mount.
//
//	srv, err := imserver.New(ctx, imserver.Config{Data: "data"})
//	if err != nil {
//		return err
//	}
//	defer srv.Close()
//	mux.Handle("/im/", http.StripPrefix("/im", srv))
//
// The program can bring its own authentication with Config.Authenticate, run any operation with
// [Server.Call], and add kinds of timeline whose events reach clients with Config.Setup and [Sync].
//
// A Server does not listen for clients, exit, or change anything outside itself, so one process can
// have several. Its methods may be used concurrently.
package imserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/tracing"
	"github.com/imserver/imserver/internal/archive"
	"github.com/imserver/imserver/internal/audit"
	"github.com/imserver/imserver/internal/cluster"
	"github.com/imserver/imserver/internal/erasure"
	"github.com/imserver/imserver/internal/hooks"
	"github.com/imserver/imserver/internal/migrate"
	"github.com/imserver/imserver/internal/upgrade"
	"github.com/imserver/imserver/notice"
	"github.com/imserver/imserver/search"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/storage/disk"
	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/storage/redis"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/user"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
	"github.com/imserver/imserver/webhook"
)

const shutdownTimeout = 15 * time.Second

// Server is one running node.
type Server struct {
	config  Config // with its defaults and secrets filled in
	hooks   hooks.Hooks
	offline bool     // it serves nobody, and is open for a tool
	starts  []func() // run once the writers are

	registry              *prometheus.Registry
	tracer                *tracing.Tracer // nil while it is off
	hub                   *bus.Hub
	store                 timeline.Store // with what is archived
	archive               *archive.Archive
	feedRows, accountRows timeline.Reader // see makeEngine
	engine                *timeline.Engine
	db                    *timeline.DB
	sync                  *imsync.Service
	gateway               *gateway.Gateway
	accounts              *account.Registry
	profiles              *user.Profiles
	relations             *user.Relations
	webhooks              *webhook.Sender
	notices               *notice.Service
	chat                  *conversation.Service
	channels              api.Follower
	feeds                 *feed.Service
	search                *search.Service // nil while it is off
	sessions              *session.Service
	files                 *files.Service
	erasure               *erasure.Service
	rebuild               *upgrade.Rebuild // nil offline
	blobs                 files.Blobs
	operations            []api.Operation
	rules                 []check.Rules
	personal              []personal.Part
	messages              atomic.Uint64 // committed by this node's writers

	// These are nil when embedded.
	shared cluster.Store
	redis  *redis.Client
	node   *cluster.Node
	roster *redis.Roster

	// These are unset in a cluster.
	embedded   *pebble.Store
	uploadDir  disk.Dir // empty with uploads in S3
	lastBackup prometheus.Gauge

	stopping    atomic.Bool
	cleanups    []func() error // run last first
	drain, stop sync.Once
}

func newServer(ctx context.Context, config Config) *Server {
	return &Server{config: config.withDefaults(), hooks: hooks.From(ctx), registry: prometheus.NewRegistry(), hub: bus.NewHub()}
}

// New returns a server that is ready for requests. ctx bounds only the start.
func New(ctx context.Context, config Config) (*Server, error) {
	s := newServer(ctx, config)
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.release())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) error {
	if s.config.CacheMiB < minCacheMiB {
		return fmt.Errorf("--cache-memory must be at least %d", minCacheMiB)
	}
	if err := s.config.checkAccess(); err != nil {
		return err
	}
	if err := s.openStore(ctx); err != nil {
		return err
	}
	if err := s.openFiles(ctx); err != nil {
		return err
	}
	if err := s.makeDB(ctx); err != nil {
		return err
	}
	audit.Keep(s.engine, s.config.AuditRetention, s.config.Log)
	if err := s.makeNode(); err != nil {
		return err
	}
	if err := s.wireFeatures(ctx); err != nil {
		return err
	}
	if err := s.startWriters(ctx); err != nil {
		return err
	}
	s.startPresence()
	for _, start := range s.starts {
		start()
	}
	return nil
}

func (s *Server) makeDB(ctx context.Context) error {
	unfinished, err := migrate.Unfinished(ctx, s.store)
	if err != nil {
		return err
	}
	if unfinished {
		return fmt.Errorf("the migration into keyspace %s has not finished; if none is running, run imserver migrate again", s.config.Cluster.Keyspace)
	}
	s.store = s.hooks.Store(s.store)
	if err := s.addArchive(ctx); err != nil {
		return err
	}
	s.makeEngine()
	s.engine.SetTier(s.archive)
	s.db = timeline.NewDB(s.engine, s.registry)
	return nil
}

// DB returns the timelines that the server is written on. The server starts and closes it.
func (s *Server) DB() *timeline.DB { return s.db }

// AdminKey returns Config.AdminKey, or the key that was made in its place.
func (s *Server) AdminKey() string { return s.config.AdminKey }

// Drain fails /readyz and hands this node's shards to the others, while it goes on serving. Close begins
// with it; a program calls it itself to have that done before its port closes.
func (s *Server) Drain(ctx context.Context) {
	s.drain.Do(func() {
		s.stopping.Store(true)
		if s.node != nil {
			s.node.HandOver(ctx)
		}
	})
}

// Close closes every WebSocket, lets the requests in flight finish, and then closes the store.
// Later requests are unavailable.
func (s *Server) Close() (err error) {
	s.stop.Do(func() {
		s.Drain(context.Background()) // first, so that clients come back to shards that have settled
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		s.gateway.Shutdown(ctx)
		err = s.release()
	})
	return err
}

// onStart adds a feature's background work, which an offline tool never starts.
func (s *Server) onStart(start func() (stop func())) {
	s.starts = append(s.starts, func() {
		stop := start()
		s.onClose(func() error { stop(); return nil })
	})
}

func (s *Server) onClose(cleanup func() error) { s.cleanups = append(s.cleanups, cleanup) }

func (s *Server) release() (err error) {
	for _, cleanup := range slices.Backward(s.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}
