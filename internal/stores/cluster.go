package stores

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/imserver/imserver/internal/cluster"
	"github.com/imserver/imserver/internal/upgrade"
	"github.com/imserver/imserver/storage/cassandra"
	"github.com/imserver/imserver/storage/postgres"
	"github.com/imserver/imserver/storage/redis"
)

// Upgrade brings a keyspace to this version's format, once no older node serves from it. Opening does that for an embedded store.
func (s *Stores) Upgrade(ctx context.Context) error {
	if s.Shared == nil {
		return nil
	}
	return upgrade.Keyspace(ctx, s.Shared, s.Log)
}

// OpenRedis connects to a cluster's Redis.
func (s *Stores) OpenRedis(ctx context.Context) error {
	secure, err := s.RedisTLS.load()
	if err != nil {
		return fmt.Errorf("--redis-ca, --redis-cert or --redis-key: %w", err)
	}
	s.Redis, err = redis.Open(ctx, redis.Options{URL: s.RedisURL, TLS: secure, Keyspace: s.Cassandra.Keyspace, Log: s.Log, Metrics: s.Metrics})
	if err == nil {
		s.Steps.OnClose(s.Redis.Close)
	}
	return err
}

func (s *Stores) isShared() bool { return s.Postgres.URL != "" || len(s.Cassandra.Hosts) > 0 }

func (s *Stores) openShared(ctx context.Context, mustExist bool) error {
	if s.Postgres.URL == "" {
		return s.openCassandra(ctx, mustExist)
	}
	if len(s.Cassandra.Hosts) > 0 {
		return errors.New("give --postgres or --cassandra, not both")
	}
	options := s.Postgres
	options.MustExist = mustExist
	store, err := postgres.Open(ctx, options)
	if err == nil {
		s.Rows, s.Shared, s.Database = store, store, store
		s.Steps.OnClose(store.Close)
	}
	return err
}

func (s *Stores) openCassandra(ctx context.Context, mustExist bool) (err error) {
	if simulated := s.Hooks.Machine; simulated != nil {
		s.Rows, s.Shared = simulated, simulated
		return nil
	}
	options := s.Cassandra
	options.MustExist = mustExist
	if options.TLS, err = s.CassandraTLS.load(); err != nil {
		return fmt.Errorf("--cassandra-ca, --cassandra-cert or --cassandra-key: %w", err)
	}
	store, err := cassandra.Open(ctx, options)
	if err == nil {
		s.Rows, s.Shared = store, store
		s.Steps.OnClose(store.Close)
	}
	return err
}

// OpenStoppedCluster opens a keyspace that no node is using.
func (s *Stores) OpenStoppedCluster(ctx context.Context, mustExist bool) error {
	if err := s.openShared(ctx, mustExist); err != nil {
		return err
	}
	inUse, err := cluster.InUse(ctx, s.Shared)
	if inUse {
		return fmt.Errorf("keyspace %s is in use: stop every node first", s.Cassandra.Keyspace)
	}
	if err != nil {
		return err
	}
	state, err := s.Shared.Journals().State(ctx)
	if err != nil {
		return err
	}
	return s.Shared.Journals().Undo(ctx, state) // the nodes may have stopped during a change of sharding
}

// TLSFiles are the PEM files of a connection to a store. With none, TLS is off unless On is set.
type TLSFiles struct {
	On            bool
	CA, Cert, Key string
}

func (f TLSFiles) load() (*tls.Config, error) {
	if f == (TLSFiles{}) {
		return nil, nil
	}
	secure := &tls.Config{}
	if f.CA != "" {
		authorities, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, err
		}
		secure.RootCAs = x509.NewCertPool()
		if !secure.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s holds no PEM certificate", f.CA)
		}
	}
	if f.Cert != "" || f.Key != "" {
		own, err := tls.LoadX509KeyPair(f.Cert, cmp.Or(f.Key, f.Cert))
		if err != nil {
			return nil, err
		}
		secure.Certificates = []tls.Certificate{own}
	}
	return secure, nil
}
