package imserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/internal/audit"
	"github.com/imserver/imserver/internal/cluster"
	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/internal/migrate"
	"github.com/imserver/imserver/internal/repair"
	"github.com/imserver/imserver/internal/upgrade"
	"github.com/imserver/imserver/storage/disk"
	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/timeline/check"
)

// access is how a tool opens the data. Only an embedded store is verified.
type access struct{ verify, untouched, trustClock bool }

// openOffline takes every shard of a stopped deployment, with its features but without serving anyone.
// No job runs and nothing expires, since the settings that govern those are not known here.
func openOffline(ctx context.Context, config Config, how access) (*Server, error) {
	config.AdminKey, config.JWTSecret, config.SyncRetention = datadir.NewSecret(), datadir.NewSecret(), math.MaxInt64
	config.Cluster.Listen, config.MessageRetention = "", 0
	s := newServer(ctx, config)
	s.offline = true
	if err := s.takeOver(ctx, how); err != nil {
		return nil, errors.Join(err, s.release())
	}
	return s, nil
}

func (s *Server) takeOver(ctx context.Context, how access) error {
	if err := s.openExisting(ctx, how); err != nil {
		return err
	}
	if err := s.makeDB(ctx); err != nil {
		return err
	}
	s.db.Hold()
	if how.trustClock || how.untouched && s.embedded != nil {
		s.engine.TrustClock()
	}
	audit.Continue(s.engine)
	if err := s.wireFeatures(ctx); err != nil {
		return err
	}
	if err := s.startWriters(ctx); err != nil {
		return err
	}
	return s.engine.CheckClock(time.Now())
}

func (s *Server) openExisting(ctx context.Context, how access) error {
	if len(s.config.Cluster.Cassandra) > 0 {
		if err := s.openStoppedCluster(ctx, true); err != nil {
			return err
		}
		if how.untouched {
			return upgrade.RequireDone(ctx, s.shared)
		}
		return s.upgrade(ctx)
	}
	if _, err := os.Stat(filepath.Join(s.config.Data, datadir.Store)); err != nil && s.hooks.FS == nil {
		return fmt.Errorf("--data %s is not an imserver's directory: %w", s.config.Data, err)
	}
	options := s.embeddedOptions()
	options.Verify, options.Untouched = how.verify, how.untouched
	return s.openEmbeddedWith(options)
}

func (s *Server) openStoppedCluster(ctx context.Context, mustExist bool) error {
	if err := s.openCassandra(ctx, mustExist); err != nil {
		return err
	}
	inUse, err := cluster.InUse(ctx, s.shared)
	if inUse {
		return fmt.Errorf("keyspace %s is in use: stop every node first", s.config.Cluster.Keyspace)
	}
	if err != nil {
		return err
	}
	state, err := s.shared.Journals().State(ctx)
	if err != nil {
		return err
	}
	return s.shared.Journals().Undo(ctx, state) // the nodes may have stopped during a change of sharding
}

type (
	// CheckOptions say whether Check may Repair, and AcceptLoss in doing so.
	CheckOptions = repair.Options
	// CheckReport lists the faults that were Mended and those that are Left.
	CheckReport = repair.Report
)

// Check is imserver check, for the data of a deployment that has stopped. A program with kinds of its own
// runs it with its Config.Setup, so that their queued events can land. A repair also drops what Redis holds, if it is
// given one, since inboxes may have been built from what the data was before.
func Check(ctx context.Context, config Config, options CheckOptions) (CheckReport, error) {
	how := access{verify: true, untouched: !options.Repair && !options.AcceptClock, trustClock: options.AcceptClock}
	s, err := openOffline(ctx, config, how)
	if errors.Is(err, pebble.ErrDamaged) && options.Repair && options.AcceptLoss {
		return salvage(ctx, config, options)
	}
	if err != nil {
		return CheckReport{}, err
	}
	return s.check(ctx, options)
}

// salvage checks and repairs what can be read of an embedded store whose files are damaged.
func salvage(ctx context.Context, config Config, options CheckOptions) (CheckReport, error) {
	keptAt, err := pebble.Salvage(ctx, newServer(ctx, config).embeddedOptions())
	if err != nil {
		return CheckReport{}, err
	}
	var report CheckReport
	s, err := openOffline(ctx, config, access{trustClock: options.AcceptClock})
	if err == nil {
		report, err = s.check(ctx, options)
	}
	salvaged := check.Finding{Lossy: true, What: "whatever could not be read of the damaged store, whose files are now in " + keptAt}
	report.Mended = slices.Insert(report.Mended, 0, salvaged)
	return report, err
}

// check releases the server when it is done.
func (s *Server) check(ctx context.Context, options CheckOptions) (_ CheckReport, err error) {
	defer func() { err = errors.Join(err, s.release()) }()
	if options.AcceptClock {
		if err := s.engine.RecordTime(ctx); err != nil {
			return CheckReport{}, err
		}
	}
	if options.Repair && s.shared != nil && s.config.Cluster.Redis != "" {
		if err := s.openRedis(ctx); err != nil {
			return CheckReport{}, err
		}
		if err := s.redis.Forget(ctx); err != nil {
			return CheckReport{}, err
		}
	}
	return repair.Run(ctx, repair.Data{
		Store: s.store, Engine: s.engine, Archive: s.archive.Check, Drain: s.db.Drain, Features: s.rules,
	}, options)
}

// Migrated is what a migration came to.
type Migrated struct {
	migrate.Summary
	// Uploads are at the new place. LeftBehind are not, and stay where the old server kept them.
	Uploads, LeftBehind int64
	// Archived counts the buckets of history that are in the archive, and stay there.
	Archived int64
}

// Migrate copies the stopped embedded server in config.Data to the keyspace in config.Cluster, and its
// uploads to config.Files if that is set. uploads is where they are, if not under config.Data.
func Migrate(ctx context.Context, config Config, uploads string, progress func(step string, rows int)) (result Migrated, err error) {
	from, err := openOffline(ctx, Config{Data: config.Data, Log: config.Log, Setup: config.Setup}, access{})
	if err != nil {
		return result, err
	}
	to := newServer(ctx, config)
	defer func() { err = errors.Join(err, from.release(), to.release()) }()
	if err := to.openFiles(ctx); err != nil {
		return result, err
	}
	if err := to.openStoppedCluster(ctx, false); err != nil {
		return result, err
	}
	if err := from.db.Drain(ctx); err != nil {
		return result, err
	}
	result.Summary, err = migrate.Run(ctx, migrate.Options{From: from.archive.Store, To: to.store, Log: to.config.Log, Progress: progress,
		Upgrade: to.upgrade,
		Besides: func(ctx context.Context) (err error) {
			if config.Files == "" {
				return nil
			}
			source := cmp.Or(uploads, filepath.Join(config.Data, datadir.Files))
			result.Uploads, result.LeftBehind, err = files.Copy(ctx, from.archive.Store, disk.Dir(source), to.blobs)
			if err == nil && result.Uploads == 0 && result.LeftBehind > 0 {
				return fmt.Errorf("none of the %d uploads is in %s: run migrate again with --from-files, the old server's --files", result.LeftBehind, source)
			}
			return err
		}})
	if err == nil {
		result.Archived, err = from.archive.Count(ctx)
	}
	return result, err
}
