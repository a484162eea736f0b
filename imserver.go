// Package imserver is the whole messaging server as an http.Handler, for a Go program to mount.
//
//	srv, err := imserver.New(ctx, imserver.Config{Data: "data"})
//	if err != nil {
//		return err
//	}
//	defer srv.Close()
//	mux.Handle("/im/", http.StripPrefix("/im", srv))
//
// The program can bring its own authentication with Config.Authenticate, check the server's tokens with
// [Server.Authenticate], run any operation with [Server.Call], and hear events with Config.Webhooks. In Config.Setup it can
// add operations with [Server.AddOperations], and kinds of timeline whose events reach clients with [Sync].
//
// A Server does not listen for clients, exit, or change anything outside itself, so one process can
// have several. Its methods may be used concurrently.
package imserver

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/imserver/imserver/gateway"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/internal/audit"
	"github.com/imserver/imserver/internal/cluster"
	"github.com/imserver/imserver/internal/feature"
	"github.com/imserver/imserver/internal/hooks"
	"github.com/imserver/imserver/internal/lifecycle"
	"github.com/imserver/imserver/internal/monitor"
	"github.com/imserver/imserver/internal/node"
	"github.com/imserver/imserver/internal/stores"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

const shutdownTimeout = 15 * time.Second

// workerPaths are all that a node with the worker's role answers.
var workerPaths = []string{"/healthz", "/readyz", "/metrics", "/v1/admin/status"}

// Server is one running node.
type Server struct {
	// All are fixed once New returns.
	config     Config // with its defaults and secrets filled in
	steps      lifecycle.Steps
	stores     *stores.Stores
	node       *node.Node
	monitor    *monitor.Monitor
	features   feature.List
	operations []api.Operation
	gateway    *gateway.Gateway
	sync       *imsync.Service

	stop sync.Once
}

func newServer(ctx context.Context, config Config) *Server {
	s := &Server{config: config.withDefaults()}
	s.stores = &stores.Stores{Options: s.config.storeOptions()}
	s.stores.Hooks, s.stores.Metrics, s.stores.Steps = hooks.From(ctx), prometheus.NewRegistry(), &s.steps
	s.monitor = &monitor.Monitor{
		Stores: s.stores, Version: config.Version, Address: config.Address, Connections: func() int { return s.gateway.Connections() },
	}
	return s
}

// New returns a server that is ready for requests. ctx bounds only the start.
func New(ctx context.Context, config Config) (*Server, error) {
	s := newServer(ctx, config)
	s.stores.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.steps.Close())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) (err error) {
	c := &s.config
	if err := errors.Join(c.checkAccess(), c.check()); err != nil {
		return err
	}
	if err := s.stores.Open(ctx); err != nil {
		return err
	}
	if err := c.loadSecrets(); err != nil {
		return err
	}
	if err := s.stores.OpenUploads(ctx, c.Files, c.Cluster.Listen != ""); err != nil {
		return err
	}
	if s.node, err = node.New(ctx, s.stores, c.Archive); err != nil {
		return err
	}
	audit.Keep(s.DB(), c.AuditRetention)
	if err := s.node.Connect(cluster.Options{
		Version: c.Version, Report: s.monitor.Report, Secrets: c.clusterSecrets(c.OldJWTSecret, c.JWTSecret),
		LeadsNothing: c.Cluster.Role == gatewayRole, Rank: max(slices.Index(c.Cluster.Regions, c.Cluster.Datacenter), 0),
	}, c.Cluster.Listen, c.Cluster.Advertise); err != nil {
		return err
	}
	if err := s.wire(ctx); err != nil {
		return err
	}
	s.DB().OnNewIncarnation(s.gateway.Reconnect)
	if err := s.node.StartWriters(ctx); err != nil {
		return err
	}
	s.steps.Start() // after the writers, and so stopped before them: the last users to leave get a last_seen
	return nil
}

// ServeHTTP serves the API and its WebSocket. Under a path prefix, mount it with http.StripPrefix.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.config.Cluster.Role == workerRole && !slices.Contains(workerPaths, r.URL.Path) {
		refusal := problem.From(problem.NotFound.Errorf("this node is a worker, which answers only health, status and metrics"))
		_ = api.Respond(w, http.StatusNotFound, map[string]any{"error": refusal}) // the caller has gone
		return
	}
	s.gateway.ServeHTTP(w, r)
}

// DB returns the timelines that the server is written on. The server starts and closes it.
func (s *Server) DB() *timeline.DB { return s.node.DB }

// AdminKey returns Config.AdminKey, or the key that was made in its place.
func (s *Server) AdminKey() string { return s.config.AdminKey }

// Drain fails /readyz and hands this node's shards to the others, while it goes on serving. Close begins
// with it; a program calls it itself to have that done before its port closes.
func (s *Server) Drain(ctx context.Context) { s.node.Drain(ctx) }

// Close closes every WebSocket, lets the requests in flight finish, and then closes the store.
// Later requests are unavailable.
func (s *Server) Close() (err error) {
	s.stop.Do(func() {
		s.Drain(context.Background()) // first, so that clients come back to shards that have settled
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		s.gateway.Shutdown(ctx)
		err = s.steps.Close()
	})
	return err
}
