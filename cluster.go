package imserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/imserver/imserver/internal/cluster"
	"github.com/imserver/imserver/internal/upgrade"
	"github.com/imserver/imserver/storage/cassandra"
	"github.com/imserver/imserver/storage/redis"
)

func (s *Server) openStore(ctx context.Context) error {
	if err := s.config.Cluster.checkRole(); err != nil {
		return err
	}
	switch c := &s.config; {
	case len(c.Cluster.Cassandra) == 0 && cmp.Or(c.Cluster.Redis, c.Cluster.Listen) != "":
		return errors.New("--redis and --cluster-listen need --cassandra")
	case len(c.Cluster.Cassandra) == 0:
		return s.openEmbedded()
	case c.Cluster.Redis == "":
		return errors.New("--cassandra needs --redis")
	case c.AdminKey == "" || c.JWTSecret == "":
		return errors.New("--cassandra needs --admin-key and --jwt-secret, the same on every node")
	case c.Cluster.Advertise != "" && c.Cluster.Listen == "":
		return errors.New("--cluster-advertise needs --cluster-listen")
	}
	if err := s.openRedis(ctx); err != nil {
		return err
	}
	if err := s.openCassandra(ctx, false); err != nil {
		return err
	}
	return s.upgrade(ctx)
}

// upgrade brings a keyspace to this version's format, once no older node serves from it.
func (s *Server) upgrade(ctx context.Context) error {
	return upgrade.Keyspace(ctx, s.shared, s.config.Log)
}

func (s *Server) openRedis(ctx context.Context) error {
	c := &s.config.Cluster
	secure, err := clientTLS(c.RedisCA, c.RedisCert, c.RedisKey)
	if err != nil {
		return fmt.Errorf("--redis-ca, --redis-cert or --redis-key: %w", err)
	}
	if s.redis, err = redis.Open(ctx, redis.Options{URL: c.Redis, TLS: secure, Keyspace: c.Keyspace, Log: s.config.Log, Metrics: s.registry}); err == nil {
		s.onClose(s.redis.Close)
	}
	return err
}

func (s *Server) openCassandra(ctx context.Context, mustExist bool) error {
	if simulated := s.hooks.Machine; simulated != nil {
		s.store, s.shared = simulated, simulated
		return nil
	}
	c := &s.config.Cluster
	secure, err := clientTLS(c.CassandraCA, c.CassandraCert, c.CassandraKey)
	if err != nil {
		return fmt.Errorf("--cassandra-ca, --cassandra-cert or --cassandra-key: %w", err)
	}
	if secure == nil && c.CassandraTLS {
		secure = &tls.Config{}
	}
	store, err := cassandra.Open(ctx, cassandra.Options{
		Hosts: c.Cassandra, Keyspace: c.Keyspace, Datacenter: c.Datacenter, Regions: c.Regions, Replication: c.Replication, Shards: c.Shards,
		User: c.User, Password: c.Password, TLS: secure, MustExist: mustExist, AllowUnsynced: c.AllowUnsyncedStore, Log: s.config.Log,
	})
	if err == nil {
		s.store, s.shared = store, store
		s.onClose(store.Close)
	}
	return err
}

// clientTLS returns the settings that PEM files make, or nil if none is named.
func clientTLS(authorityFile, certFile, keyFile string) (*tls.Config, error) {
	if cmp.Or(authorityFile, certFile, keyFile) == "" {
		return nil, nil
	}
	secure := &tls.Config{}
	if authorityFile != "" {
		authorities, err := os.ReadFile(authorityFile)
		if err != nil {
			return nil, err
		}
		secure.RootCAs = x509.NewCertPool()
		if !secure.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s holds no PEM certificate", authorityFile)
		}
	}
	if certFile != "" || keyFile != "" {
		own, err := tls.LoadX509KeyPair(certFile, cmp.Or(keyFile, certFile))
		if err != nil {
			return nil, err
		}
		secure.Certificates = []tls.Certificate{own}
	}
	return secure, nil
}

// makeNode joins the engine and the hub to those of the other nodes, before any feature uses either.
func (s *Server) makeNode() (err error) {
	if s.shared == nil {
		return nil
	}
	c := &s.config
	o := cluster.Options{
		Engine: s.engine, Registry: s.shared, Version: c.Version, Report: s.encodeReport, Log: c.Log,
		Secrets: c.clusterSecrets(c.OldJWTSecret, c.JWTSecret), LeadsNothing: c.Cluster.Role == gatewayRole,
		Rank: max(slices.Index(c.Cluster.Regions, c.Cluster.Datacenter), 0), Drained: s.db.Drained,
	}
	if simulated := s.hooks.Machine; simulated != nil {
		o.Listener, o.Address, o.Network = simulated.Listener(), c.Cluster.Listen, simulated
	} else if c.Cluster.Listen != "" {
		if o.Listener, o.Address, err = s.listenForNodes(); err != nil {
			return err
		}
	}
	if s.node, err = cluster.New(o); err == nil && o.Listener != nil {
		stopRelay := s.redis.Relay(s.hub, s.node.ID(), s.node)
		s.onClose(func() error { stopRelay(); return nil })
	}
	return err
}

// clusterSecrets has one for each pairing of an admin key with one of these JWT secrets, the oldest first.
func (c *Config) clusterSecrets(jwtSecrets ...string) (secrets [][]byte) {
	for _, adminKey := range []string{c.OldAdminKey, c.AdminKey} {
		for _, jwtSecret := range jwtSecrets {
			if adminKey != "" && jwtSecret != "" {
				secrets = append(secrets, fmt.Appendf(nil, "%q %q %q", adminKey, jwtSecret, c.Cluster.Keyspace))
			}
		}
	}
	return secrets
}

func (s *Server) allHaveJWTSecret() bool {
	return s.node == nil || s.node.AllHold(s.config.clusterSecrets(s.config.JWTSecret))
}

func (s *Server) listenForNodes() (_ net.Listener, address string, err error) {
	c := &s.config.Cluster
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return nil, "", fmt.Errorf("--cluster-listen: %w", err)
	}
	s.onClose(func() error { _ = listener.Close(); return nil }) // the node closes it first
	address = cmp.Or(c.Advertise, listener.Addr().String())
	host, _, err := net.SplitHostPort(address)
	if err != nil || host == "" || net.ParseIP(host).IsUnspecified() {
		return nil, "", fmt.Errorf("other nodes cannot dial %s: give this one's HOST:PORT in --cluster-listen or --cluster-advertise", address)
	}
	return listener, address, nil
}

// startWriters returns once every shard has a writer, here or on another node.
func (s *Server) startWriters(ctx context.Context) error {
	if s.node != nil {
		s.onClose(func() error { s.node.Close(); return nil })
		return s.node.Join(ctx)
	}
	s.onClose(func() error { s.db.Close(); return nil })
	return s.db.Start(ctx)
}
