// Package servertest runs real servers for tests, and calls them as a client would.
package servertest

import (
	"cmp"
	"context"
	"testing"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/internal/datadir"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/internal/hooks"
	"github.com/imserver/imserver/internal/httpd"
	"github.com/imserver/imserver/test/testenv"
)

// The secrets of every test server.
const (
	AdminKey  = "test-admin-key-test-admin-key-00"
	JWTSecret = "test-jwt-secret-test-jwt-secret-0"
)

// Config is a test server's settings.
type Config struct {
	imserver.Config
	httpd.Settings
	Test hooks.Hooks
}

// Context carries the hooks, for a call of package imserver.
func (c Config) Context(ctx context.Context) context.Context { return hooks.With(ctx, c.Test) }

// Refusal returns why a server does not start with these settings.
func (c Config) Refusal(t testing.TB) error {
	t.Helper()
	s := &Server{t: t, Config: c}
	err := s.open()
	s.Stop()
	return err
}

// Option changes a test server's settings.
type Option func(*Config)

// Server is a deployment under test.
type Server struct {
	*imserver.Server
	Config Config
	// URL is where it listens, such as http://127.0.0.1:8080.
	URL string
	// AdminURL differs from it only with Config.AdminListen.
	AdminURL string
	// Peer is the second node of a cluster. It leads half of the shards, and has no clients unless a test calls it.
	Peer *Server

	t          testing.TB
	stop       func() error
	operations []api.Operation
}

// Start runs an embedded server in memory until the test ends.
func Start(t testing.TB, options ...Option) *Server {
	t.Helper()
	s := &Server{t: t, Config: Config{
		Config: imserver.Config{
			Data: datadir.InMemory, AdminKey: AdminKey, JWTSecret: JWTSecret, RateLimit: imserver.NoLimit,
			Log: zaptest.NewLogger(t, zaptest.Level(zap.WarnLevel)),
		},
		Settings: httpd.Settings{Listen: "127.0.0.1:0"}, Test: hooks.Hooks{FS: vfs.NewMem()},
	}}
	s.configure(options)
	t.Cleanup(s.Stop) // after the options, so that the server stops before a directory of theirs is removed
	s.start()
	return s
}

// At returns a server that is already running at a URL, for its clients alone.
func At(t testing.TB, url string) *Server { return &Server{t: t, URL: url} }

// Sharded splits the embedded store, so that events cross shards and reads are rehearsed as in a cluster.
func Sharded(c *Config) { c.Test.Shards, c.Test.Remote = 4, true }

// Clustered makes the server one of two nodes on Cassandra and Redis. It skips the test if either is missing.
func Clustered(t testing.TB) Option {
	t.Helper()
	cluster := imserver.ClusterConfig{
		Cassandra: []string{testenv.Cassandra(t)}, Redis: testenv.Redis(t), Keyspace: testenv.Keyspace(t), Shards: 4, Listen: "127.0.0.1:0",
	}
	return func(c *Config) { c.Cluster = cluster }
}

// OnPostgres makes the server a lone node on PostgreSQL. It skips the test if that is missing.
func OnPostgres(t testing.TB) Option {
	t.Helper()
	cluster := imserver.ClusterConfig{Postgres: testenv.Postgres(t), Keyspace: testenv.Keyspace(t), Shards: 4}
	return func(c *Config) { c.Cluster = cluster }
}

// ClusteredOnPostgres is Clustered, with PostgreSQL in place of Cassandra.
func ClusteredOnPostgres(t testing.TB) Option {
	t.Helper()
	alone, redis := OnPostgres(t), testenv.Redis(t)
	return func(c *Config) {
		alone(c)
		c.Cluster.Redis, c.Cluster.Listen = redis, "127.0.0.1:0"
	}
}

// EachStore runs a test on each way of storing, side by side. PostgreSQL and Cassandra are left to
// "make test-long", unless the test has called testenv.OnEveryStore.
func EachStore(t *testing.T, test func(t *testing.T, s *Server), options ...Option) {
	t.Helper()
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, Start(t, options...))
	})
	t.Run("sharded", func(t *testing.T) {
		testenv.Slow(t)
		t.Parallel()
		test(t, Start(t, append([]Option{Sharded}, options...)...))
	})
	t.Run("postgres", func(t *testing.T) {
		testenv.LongVariant(t)
		t.Parallel()
		test(t, Start(t, append([]Option{OnPostgres(t)}, options...)...))
	})
	t.Run("cluster", func(t *testing.T) {
		testenv.LongVariant(t)
		t.Parallel()
		test(t, Start(t, append([]Option{Clustered(t)}, options...)...))
	})
}

func (s *Server) configure(options []Option) {
	for _, option := range options {
		option(&s.Config)
	}
}

func (s *Server) start() {
	s.t.Helper()
	if s.Config.Cluster.Listen != "" {
		s.Peer = &Server{t: s.t, Config: s.Config}
		s.Peer.Config.Listen = "127.0.0.1:0"
		s.Peer.run()
	}
	s.run()
}

// AddNode starts one more node of a cluster, until the test ends.
func (s *Server) AddNode(option Option) *Server {
	s.t.Helper()
	node := &Server{t: s.t, Config: s.Config}
	option(&node.Config)
	s.t.Cleanup(node.Stop)
	node.run()
	return node
}

func (s *Server) run() {
	s.t.Helper()
	if err := s.open(); err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) open() error {
	port, err := httpd.Listen(s.Config.Settings)
	if err != nil {
		return err
	}
	config := s.Config
	config.Address, config.Test.SawOperations = port.URL, func(all []api.Operation) { s.operations = all }
	var server *imserver.Server
	stop, err := port.Serve(func() (_ httpd.Server, err error) {
		server, err = imserver.New(config.Context(s.t.Context()), config.Config)
		return server, err
	}, cmp.Or(config.Log, zap.NewNop()))
	if err == nil {
		s.Server, s.URL, s.AdminURL, s.stop = server, port.URL, port.AdminURL, stop
	}
	return err
}

// Operations returns the features' rows of the gateway's table.
func (s *Server) Operations() []api.Operation { return s.operations }

// Close is Stop for this node alone, and may be called from any goroutine.
func (s *Server) Close() error { return s.stop() }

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
	s.configure(options)
	s.start()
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
