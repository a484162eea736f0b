// Package server builds a running imserver from its settings. It is the only place that knows every part.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.uber.org/zap"

	"github.com/imserver/imserver/gateway"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/audit"
	"github.com/imserver/imserver/internal/bus"
	"github.com/imserver/imserver/internal/check"
	"github.com/imserver/imserver/internal/cluster"
	"github.com/imserver/imserver/internal/dispatch"
	"github.com/imserver/imserver/internal/files"
	"github.com/imserver/imserver/internal/migrate"
	"github.com/imserver/imserver/internal/timeline"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/storage/cassandra"
	"github.com/imserver/imserver/storage/disk"
	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/storage/redis"
)

const shutdownTimeout = 15 * time.Second

// Server is one running node.
type Server struct {
	// Config has its secrets filled in.
	Config Config
	// URL is where the server listens, such as http://127.0.0.1:8080.
	URL string

	registry   *prometheus.Registry
	hub        *bus.Hub
	store      timeline.Store
	feedReader timeline.Reader
	engine     *timeline.Engine
	dispatcher *dispatch.Dispatcher
	gateway    *gateway.Gateway
	sessions   *session.Service
	blobs      files.Blobs
	operations []api.Operation
	rules      []check.Rules
	messages   atomic.Uint64 // committed by this node's writers

	// These are nil when embedded.
	cassandra *cassandra.Store
	redis     *redis.Client
	node      *cluster.Node
	roster    *redis.Roster

	// These are unset in a cluster.
	embedded   *pebble.Store
	uploadDir  disk.Dir // empty with uploads in S3
	lastBackup prometheus.Gauge

	stopping atomic.Bool
	cleanups []func() error // run last first
	stop     sync.Once
}

func newServer(config Config) *Server {
	return &Server{Config: config, registry: prometheus.NewRegistry(), hub: bus.NewHub()}
}

// Start returns once the server accepts requests. ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Server, error) {
	s := newServer(config)
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) error {
	listener, err := s.listen()
	if err != nil {
		return err
	}
	if err := s.openStore(ctx); err != nil {
		return err
	}
	if err := s.openFiles(ctx); err != nil {
		return err
	}
	if err := s.makeEngine(ctx); err != nil {
		return err
	}
	audit.Keep(s.engine, s.Config.AuditRetention, s.Config.Log)
	if err := s.makeNode(); err != nil {
		return err
	}
	if err := s.wireFeatures(); err != nil {
		return err
	}
	if err := s.startWriters(ctx); err != nil {
		return err
	}
	s.startPresence()
	s.addSamples(ctx)
	s.serve(listener)
	s.onClose(s.handOver)
	return nil
}

func (s *Server) makeEngine(ctx context.Context) error {
	if unfinished, err := migrate.Unfinished(ctx, s.store); err != nil {
		return err
	} else if unfinished {
		return fmt.Errorf("the migration into keyspace %s has not finished; if none is running, run imserver migrate again", s.Config.Cluster.Keyspace)
	}
	if wrap := s.Config.Test.WrapStore; wrap != nil {
		s.store = wrap(s.store)
	}
	s.engine = timeline.New(timeline.Options{
		Store: s.cacheForFeeds(), Nearby: s.embedded != nil, Hub: s.hub, Log: s.Config.Log, Metrics: s.registry, ClockBehind: s.Config.Test.ClockBehind,
	})
	s.dispatcher = dispatch.New(s.engine, s.Config.Log, s.registry)
	return nil
}

func (s *Server) onClose(cleanup func() error) { s.cleanups = append(s.cleanups, cleanup) }

func (s *Server) listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", s.Config.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	s.onClose(func() error { _ = listener.Close(); return nil }) // serving closes it first
	if err := s.Config.checkDemoAddress(listener.Addr()); err != nil {
		return nil, err
	}
	s.URL = "http://" + listener.Addr().String()
	if s.Config.TLSCert == "" && s.Config.TLSKey == "" {
		return listener, nil
	}
	certificate, err := tls.LoadX509KeyPair(s.Config.TLSCert, s.Config.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	s.URL = "https://" + listener.Addr().String()
	return tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}), nil
}

func (s *Server) serve(listener net.Listener) {
	web := &http.Server{
		Handler: s.gateway, ErrorLog: zap.NewStdLog(s.Config.Log),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 256 << 10,
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.Config.Log.Error("stopped listening", zap.Error(err))
		}
	})
	s.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		serving.Go(func() { s.gateway.Shutdown(ctx) })
		_ = web.Shutdown(ctx) // whatever outlasts the timeout is cut off next
		defer serving.Wait()
		return web.Close()
	})
}

// Close lets the requests in flight finish, closes every connection and then the store.
func (s *Server) Close() (err error) {
	s.stop.Do(func() {
		s.stopping.Store(true)
		for _, cleanup := range slices.Backward(s.cleanups) {
			err = errors.Join(err, cleanup())
		}
	})
	return err
}

// Operations returns the features' rows of the gateway's table.
func (s *Server) Operations() []api.Operation { return s.operations }
