// Package cassandra is the store of a cluster. A commit is one conditional write to its shard's journal,
// followed by plain writes to the rows that readers see.
package cassandra

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
)

const (
	// requestTimeout is a little over Cassandra's own for a write, which says more about the cause.
	requestTimeout = 3 * time.Second
	schemaTimeout  = time.Minute
	attempts       = 3
	retryWait      = 50 * time.Millisecond
	// parallel bounds the requests that one read or commit has in flight.
	parallel = 32
)

// Options say where the store is.
type Options struct {
	// Hosts are contact points, as HOST or HOST:PORT.
	Hosts []string
	// Keyspace is NAME, or NAME.SPACE for one of several deployments that share a keyspace's tables.
	Keyspace string
	// Datacenter, if set, coordinates every request, and holds the replicas of a new keyspace.
	Datacenter string
	// Regions are the datacentres that hold the replicas, if more than one does.
	Regions []string
	// Replication applies to a new keyspace, in each of its datacentres. Unless set it is 3, or the
	// number of nodes in a datacentre that has fewer.
	Replication int
	// AllowUnsynced accepts nodes that acknowledge a write before it is on their disk.
	AllowUnsynced bool
	// Shards applies to new data. It is 16 unless set.
	Shards         int
	User, Password string
	TLS            *tls.Config
	// MustExist refuses to make a keyspace, for a tool that would otherwise report on a misspelt one.
	MustExist bool
	Log       *zap.Logger
}

// Store implements timeline.Store and cluster.Registry.
type Store struct {
	session      *gocql.Session
	coordinators *coordinators
	stopWatching func()
	// space starts every partition key, and ends with a dot.
	space       string
	journals    *journal.Journals
	replicated  bool
	syncWarning string
	// away is set while Announce fails. Reads then fail at once, rather than each after its own timeouts.
	away atomic.Bool
}

var keyspacePattern = regexp.MustCompile(`^[a-z][a-z0-9_]{0,47}(\.[a-z0-9_]{1,48})?$`)

// Open connects to Cassandra, and makes the keyspace and its tables if there are none.
func Open(ctx context.Context, o Options) (*Store, error) {
	switch {
	case len(o.Hosts) == 0:
		return nil, errors.New("cassandra: no contact point")
	case !keyspacePattern.MatchString(o.Keyspace):
		return nil, fmt.Errorf("cassandra: keyspace %q must be NAME or NAME.SPACE, each up to 48 of a-z, 0-9 and _, starting with a letter", o.Keyspace)
	case o.Shards < 0 || o.Shards > timeline.Slots:
		return nil, fmt.Errorf("cassandra: the number of shards must be from 1 to %d", timeline.Slots)
	case o.Replication < 0:
		return nil, errors.New("cassandra: replication must be at least 1")
	case len(o.Regions) > 0 && !slices.Contains(o.Regions, o.Datacenter):
		return nil, fmt.Errorf("cassandra: the datacentre must be named, and be one of the regions %q", o.Regions)
	}
	o.Log = cmp.Or(o.Log, zap.NewNop())
	keyspace, space, _ := strings.Cut(o.Keyspace, ".")
	config := o.config()
	s := &Store{space: space + ".", coordinators: newCoordinators(config.PoolConfig.HostSelectionPolicy, o.Log)}
	shards, err := s.prepare(ctx, o, keyspace)
	if err != nil {
		return nil, fmt.Errorf("cassandra: keyspace %s: %w", o.Keyspace, err)
	}
	config.Keyspace, config.PoolConfig.HostSelectionPolicy = keyspace, s.coordinators
	if s.session, err = config.CreateSession(); err != nil {
		return nil, fmt.Errorf("cassandra: %w", err)
	}
	life, end := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { s.coordinators.watch(life, s.session) })
	s.stopWatching = func() { end(); watching.Wait() }
	if err := s.openJournals(ctx, shards, o.Shards); err != nil {
		return nil, errors.Join(fmt.Errorf("cassandra: keyspace %s: %w", o.Keyspace, err), s.Close())
	}
	return s, nil
}

func (s *Store) openJournals(ctx context.Context, made, asked int) (err error) {
	if s.journals, err = journal.Open(ctx, journalTable{s}, made); err != nil {
		return err
	}
	return s.journals.CheckShards(asked)
}

func (o Options) config() *gocql.ClusterConfig {
	c := gocql.NewCluster(o.Hosts...)
	if _, port, err := net.SplitHostPort(o.Hosts[0]); err == nil {
		c.Port, _ = strconv.Atoi(port) // a node does not report its own port; the driver refuses a bad one
	}
	c.ProtoVersion = 4
	c.Consistency, c.SerialConsistency = gocql.Quorum, gocql.Serial
	c.Timeout, c.ConnectTimeout, c.ReconnectInterval = requestTimeout, 2*requestTimeout, time.Second
	c.WriteCoalesceWaitTime = 0 // requests are batches already, and a message would wait for five such timers in a row
	c.PageSize = 0              // without paging, Cassandra reads a request's partitions at once
	// Every statement here may be repeated, the conditional ones too, so the driver may try another host.
	c.RetryPolicy = &gocql.SimpleRetryPolicy{NumRetries: 1}
	c.Events.DisableSchemaEvents = true
	c.Logger = driverLog{o.Log.Named("gocql").Sugar()}
	c.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.RoundRobinHostPolicy())
	if o.Datacenter != "" {
		c.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.DCAwareRoundRobinPolicy(o.Datacenter))
		c.HostFilter = gocql.DataCentreHostFilter(o.Datacenter)
	}
	if o.User != "" {
		c.Authenticator = gocql.PasswordAuthenticator{Username: o.User, Password: o.Password}
	}
	if o.TLS != nil {
		c.SslOpts = &gocql.SslOptions{Config: o.TLS, EnableHostVerification: true}
	}
	return c
}

// Local implements timeline.Store.
func (s *Store) Local() bool { return false }

// Atomic implements timeline.Store.
func (s *Store) Atomic() bool { return false }

// Spill implements timeline.Store. Cassandra manages its own memory.
func (s *Store) Spill() {}

// Close ends the connections. Later reads and commits fail.
func (s *Store) Close() error {
	s.stopWatching()
	s.session.Close()
	return nil
}

// retry rides out a dropped connection, a timeout or a silent node, and gives up soon when Cassandra is away.
func (s *Store) retry(ctx context.Context, request func(context.Context) error) error {
	for tries := 1; ; tries++ {
		err := s.coordinators.try(ctx, request)
		if err == nil || tries == attempts || !clock.Sleep(ctx, retryWait) {
			return err
		}
	}
}

func (s *Store) exec(ctx context.Context, q *gocql.Query) error {
	return s.retry(ctx, func(ctx context.Context) error { return q.WithContext(ctx).Exec() })
}

// selectRow reads at most one row, and leaves dest alone if there is none.
func (s *Store) selectRow(ctx context.Context, q *gocql.Query, dest ...any) error {
	return s.retry(ctx, func(ctx context.Context) error {
		rows := q.WithContext(ctx).Iter()
		rows.Scan(dest...)
		return rows.Close()
	})
}

// swap runs a conditional write. The row that it returns holds "[applied]" and, after a refusal, the
// columns that the condition names.
func (s *Store) swap(ctx context.Context, q *gocql.Query) (found map[string]any, err error) {
	err = s.retry(ctx, func(ctx context.Context) error {
		found = map[string]any{}
		return q.WithContext(ctx).NoSkipMetadata().MapScan(found)
	})
	return found, err
}

// driverLog keeps the driver's chatter at debug level: every failure also reaches a caller.
type driverLog struct{ log *zap.SugaredLogger }

func (l driverLog) Print(v ...any)                 { l.log.Debug(v...) }
func (l driverLog) Println(v ...any)               { l.log.Debug(v...) }
func (l driverLog) Printf(format string, v ...any) { l.log.Debugf(format, v...) }
