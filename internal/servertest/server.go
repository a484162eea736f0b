// Package servertest runs real servers for tests, and calls them as a client would.
package servertest

import (
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/imserver/imserver/internal/server"
	"github.com/imserver/imserver/internal/testenv"
)

// The secrets of every test server.
const (
	AdminKey  = "test-admin-key-test-admin-key-00"
	JWTSecret = "test-jwt-secret-test-jwt-secret-0"
)

// Option changes a test server's settings.
type Option func(*server.Config)

// Server is a deployment under test.
type Server struct {
	*server.Server
	// Peer is the second node of a cluster. It leads half of the shards, and has no clients unless a test calls it.
	Peer *Server

	t      testing.TB
	config server.Config
}

// Start runs an embedded server in memory until the test ends.
func Start(t testing.TB, options ...Option) *Server {
	t.Helper()
	s := &Server{t: t, config: server.Config{
		Listen: "127.0.0.1:0", Data: server.InMemory, AdminKey: AdminKey, JWTSecret: JWTSecret, SyncRetention: 720 * time.Hour,
		FeedHotFollowers: 10_000, Log: zaptest.NewLogger(t, zaptest.Level(zap.WarnLevel)), Test: server.TestConfig{FS: vfs.NewMem()},
	}}
	t.Cleanup(s.Stop)
	s.start(options)
	return s
}

// Sharded splits the embedded store, so that events cross shards as they do in a cluster.
func Sharded(c *server.Config) { c.Test.Shards = 4 }

// Clustered makes the server one of two nodes on Cassandra and Redis. It skips the test if either is missing.
func Clustered(t testing.TB) Option {
	t.Helper()
	cluster := server.ClusterConfig{
		Cassandra: []string{testenv.Cassandra(t)}, Redis: testenv.Redis(t), Keyspace: testenv.Keyspace(t), Shards: 4, Listen: "127.0.0.1:0",
	}
	return func(c *server.Config) { c.Cluster = cluster }
}

// EachStore runs a test on each way of storing, side by side.
func EachStore(t *testing.T, test func(t *testing.T, s *Server), options ...Option) {
	t.Helper()
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, Start(t, options...))
	})
	t.Run("sharded", func(t *testing.T) {
		t.Parallel()
		test(t, Start(t, append([]Option{Sharded}, options...)...))
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		test(t, Start(t, append([]Option{Clustered(t)}, options...)...))
	})
}

func (s *Server) start(options []Option) {
	s.t.Helper()
	for _, option := range options {
		option(&s.config)
	}
	if s.config.Cluster.Listen != "" {
		s.Peer = &Server{t: s.t, config: s.config}
		s.Peer.config.Listen = "127.0.0.1:0"
		s.Peer.run()
	}
	s.run()
}

func (s *Server) run() {
	s.t.Helper()
	running, err := server.Start(s.t.Context(), s.config)
	if err != nil {
		s.t.Fatal(err)
	}
	s.Server = running
}

// Stop shuts the server down gracefully.
func (s *Server) Stop() {
	s.t.Helper()
	if s.Server != nil {
		if err := s.Close(); err != nil {
			s.t.Error(err)
		}
	}
	if s.Peer != nil {
		s.Peer.Stop()
	}
}

// Restart stops the server and starts it on the same data. Its URL changes; users follow it.
func (s *Server) Restart(options ...Option) {
	s.t.Helper()
	s.Stop()
	s.start(options)
}

// Settle waits until all fan-out is done, webhooks aside.
func (s *Server) Settle() {
	s.t.Helper()
	idle := 0
	testenv.Eventually(s.t, "the lanes to empty", func() bool {
		// Shards are counted one after another, so a duty that hops between them can hide from one count.
		for ; idle < 3; idle++ {
			lanes := s.Admin().Get("/v1/admin/status").At("lanes")
			if lanes.At("live", "backlog").Int()+lanes.At("feed", "backlog").Int()+lanes.At("bulk", "backlog").Int() > 0 {
				idle = 0
				return false
			}
		}
		return true
	})
}
