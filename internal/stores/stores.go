// Package stores opens the places where a server keeps data: rows, uploads, the archive and the search index.
package stores

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/imserver/imserver/feed/inbox"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/internal/archive"
	"github.com/imserver/imserver/internal/cluster"
	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/internal/hooks"
	"github.com/imserver/imserver/internal/lifecycle"
	"github.com/imserver/imserver/internal/upgrade"
	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/storage/bleve"
	"github.com/imserver/imserver/storage/cassandra"
	"github.com/imserver/imserver/storage/disk"
	"github.com/imserver/imserver/storage/opensearch"
	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/storage/pgsearch"
	"github.com/imserver/imserver/storage/postgres"
	"github.com/imserver/imserver/storage/redis"
	"github.com/imserver/imserver/storage/room"
	"github.com/imserver/imserver/timeline"
)

// The caches, by their parts of Options.CacheMiB. Each part is a MiB by default.
const (
	blockCache  = 256 // Pebble's
	inboxCache  = 256 // about 60,000 full inboxes
	FeedCache   = 160 // circles and outboxes
	RowCache    = 64
	WriterCache = 64

	DefaultCacheMiB = blockCache + inboxCache + FeedCache + RowCache + WriterCache
)

// Options say where the stores are. Most are the fields of imserver.Config of the same names.
type Options struct {
	Data           string
	MinFreeDiskMiB uint64
	CacheMiB       int

	Postgres               postgres.Options
	Cassandra              cassandra.Options
	RedisURL               string
	CassandraTLS, RedisTLS TLSFiles

	// Offline is set for a tool, which serves nobody.
	Offline bool
	Hooks   hooks.Hooks
	Log     *zap.Logger
	Metrics *prometheus.Registry
	// Steps closes whatever is opened.
	Steps *lifecycle.Steps
}

// Stores are filled in by their Open methods, and are fixed once the server has started.
type Stores struct {
	Options
	// Rows is Embedded or Shared, whichever is not nil. After OpenArchive it reads what is archived too.
	Rows     timeline.Store
	Embedded *pebble.Store
	Shared   cluster.Store
	// Database is Shared, if that is PostgreSQL.
	Database *postgres.Store
	Redis    *redis.Client // nil for a lone node that has none
	Archive  *archive.Archive
	Uploads  files.Blobs
	// Room watches the disks of Embedded and Uploads.
	Room room.Guard

	uploadDir       disk.Dir // empty in a cluster, or with uploads in S3
	uploadDiskBytes uint64   // 0 with uploads in S3
	lastBackup      prometheus.Gauge
}

// CacheBytes returns the size of one of the caches.
func (s *Stores) CacheBytes(parts int) int { return s.CacheMiB << 20 / DefaultCacheMiB * parts }

// Open opens the rows for serving, and makes or upgrades them if need be.
func (s *Stores) Open(ctx context.Context) error {
	if !s.isShared() {
		return s.openEmbedded(s.EmbeddedOptions())
	}
	if err := s.openShared(ctx, false); err != nil {
		return err
	}
	if s.RedisURL != "" {
		if err := s.OpenRedis(ctx); err != nil {
			return err
		}
	}
	return s.Upgrade(ctx)
}

// OpenTarget opens the rows that a migration fills, and makes them if need be.
func (s *Stores) OpenTarget(ctx context.Context) error {
	if s.isShared() {
		return s.OpenStoppedCluster(ctx, false)
	}
	if s.Data == datadir.InMemory {
		return errors.New("the target must be a directory, PostgreSQL or Cassandra")
	}
	return s.openEmbedded(s.EmbeddedOptions())
}

// Access is how a tool opens the rows. Only an embedded store is verified.
type Access struct{ Verify, Untouched bool }

// OpenStopped opens the rows of a deployment that exists and is not running.
func (s *Stores) OpenStopped(ctx context.Context, how Access) error {
	if s.isShared() {
		if err := s.OpenStoppedCluster(ctx, true); err != nil {
			return err
		}
		if how.Untouched {
			return upgrade.RequireDone(ctx, s.Shared)
		}
		return s.Upgrade(ctx)
	}
	if _, err := os.Stat(filepath.Join(s.Data, datadir.Store)); err != nil && s.Hooks.FS == nil {
		return fmt.Errorf("--data %s is not an imserver's directory: %w", s.Data, err)
	}
	options := s.EmbeddedOptions()
	options.Verify, options.Untouched = how.Verify, how.Untouched
	return s.openEmbedded(options)
}

// Inboxes returns the cache of feeds' inboxes.
func (s *Stores) Inboxes() (inboxes inbox.Store) {
	if s.Redis != nil {
		inboxes = s.Redis.Inboxes()
	} else {
		inboxes = inbox.NewMemory(s.CacheBytes(inboxCache))
	}
	if wrap := s.Hooks.WrapInboxes; wrap != nil {
		return wrap(inboxes)
	}
	return inboxes
}

// tempDir names a directory that goes when the server closes.
func (s *Stores) tempDir(use string) string {
	dir := filepath.Join(os.TempDir(), "imserver-"+use+"-"+rand.Text())
	s.Steps.OnClose(func() error { return os.RemoveAll(dir) })
	return dir
}

// OpenIndex returns the search index that --search names, or nil while search is off.
func (s *Stores) OpenIndex(where string, shards func() int) (words.Index, error) {
	if s.Offline {
		return nil, nil
	}
	ctx := context.Background() // PostgreSQL's engine bounds its own requests
	dir := filepath.Join(s.Data, datadir.Search)
	if where == "embedded" {
		if s.Embedded == nil {
			return nil, errors.New("with --postgres it must be postgres or the URL of OpenSearch, and with --cassandra that URL, since all the nodes share the index")
		}
		if s.Data == datadir.InMemory { // where Bleve would never merge its segments
			dir = s.tempDir("search")
		}
		return bleve.New(bleve.Options{Dir: dir, Shards: shards(), CheckRoom: s.Embedded.CheckRoom, Log: s.Log}), nil
	}
	if where == "postgres" {
		if s.Database == nil {
			return nil, errors.New("postgres needs --postgres, in whose database it keeps the index")
		}
		return pgsearch.Open(ctx, s.Database.Pool(), s.Database.Schema(), shards)
	}
	// Nothing would take erased words out of an index that is not kept up. The store's lock shows that it is ours.
	if s.Embedded != nil && s.Data != datadir.InMemory {
		if err := os.RemoveAll(dir); err != nil {
			return nil, fmt.Errorf("delete the embedded index, which is no longer used: %w", err)
		}
	}
	if s.Database != nil {
		s.Steps.OnStart(func() func() { // which a node that is refused never reaches
			if err := pgsearch.Empty(ctx, s.Database.Pool(), s.Database.Schema()); err != nil {
				s.Log.Error("the index in PostgreSQL is no longer used, and could not be emptied", zap.Error(err))
			}
			return func() {}
		})
	}
	if where == "" {
		return nil, nil
	}
	return opensearch.New(where, strings.ToLower(s.Cassandra.Keyspace), shards)
}
