package imserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/internal/audit"
	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/internal/migrate"
	"github.com/imserver/imserver/internal/node"
	"github.com/imserver/imserver/internal/repair"
	"github.com/imserver/imserver/internal/stores"
	"github.com/imserver/imserver/storage/disk"
	"github.com/imserver/imserver/storage/lock"
	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
)

// openOffline takes every shard of a stopped deployment, with its features but without serving anyone.
// No job runs and nothing expires, since the settings that govern those are not known here.
func openOffline(ctx context.Context, config Config, how stores.Access, trustClock bool) (*Server, error) {
	s := newServer(ctx, config)
	c := &s.config
	c.AdminKey, c.JWTSecret, c.Cluster.Listen, c.Traces = datadir.NewSecret(), datadir.NewSecret(), "", nil
	c.SyncRetention, c.MessageRetention, c.Control.ActionRetention = math.MaxInt64, 0, 0
	s.stores.Offline = true
	if err := s.takeOver(ctx, how, trustClock); err != nil {
		return nil, errors.Join(err, s.steps.Close())
	}
	return s, nil
}

func (s *Server) takeOver(ctx context.Context, how stores.Access, trustClock bool) (err error) {
	if err := s.stores.OpenStopped(ctx, how); err != nil {
		return err
	}
	if s.node, err = node.New(ctx, s.stores, s.config.Archive); err != nil {
		return err
	}
	s.DB().Hold()
	if trustClock || how.Untouched && s.stores.Embedded != nil {
		s.DB().TrustClock()
	}
	audit.Continue(s.DB())
	if err := s.wire(ctx); err != nil {
		return err
	}
	if err := s.node.StartWriters(ctx); err != nil {
		return err
	}
	return s.DB().CheckClock(time.Now())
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
	how := stores.Access{Verify: true, Untouched: !options.Repair && !options.AcceptClock}
	s, err := openOffline(ctx, config, how, options.AcceptClock)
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
	keptAt, err := pebble.Salvage(ctx, newServer(ctx, config).stores.EmbeddedOptions())
	if err != nil {
		return CheckReport{}, err
	}
	var report CheckReport
	s, err := openOffline(ctx, config, stores.Access{}, options.AcceptClock)
	if err == nil {
		report, err = s.check(ctx, options)
	}
	salvaged := check.Finding{Lossy: true, What: "whatever could not be read of the damaged store, whose files are now in " + keptAt}
	report.Mended = slices.Insert(report.Mended, 0, salvaged)
	return report, err
}

// check releases the server when it is done.
func (s *Server) check(ctx context.Context, options CheckOptions) (_ CheckReport, err error) {
	defer func() { err = errors.Join(err, s.steps.Close()) }()
	if options.AcceptClock {
		if err := s.DB().RecordTime(ctx); err != nil {
			return CheckReport{}, err
		}
	}
	if options.Repair && s.stores.Shared != nil && s.config.Cluster.Redis != "" {
		if err := s.stores.OpenRedis(ctx); err != nil {
			return CheckReport{}, err
		}
		if err := s.stores.Redis.Forget(ctx); err != nil {
			return CheckReport{}, err
		}
	}
	return repair.Run(ctx, repair.Data{
		Store: s.stores.Rows, DB: s.DB(), Archive: s.stores.Archive.Check, Features: s.features.Rules(),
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

// Migrate is MigrateBetween from the embedded server in config.Data, whose Files were uploads, to config.Cluster.
func Migrate(ctx context.Context, config Config, uploads string, progress func(step string, rows int)) (Migrated, error) {
	return MigrateBetween(ctx, Config{Data: config.Data, Files: uploads, Log: config.Log, Setup: config.Setup}, config, progress)
}

// MigrateBetween copies a stopped deployment to a new store. Each is embedded, on PostgreSQL or on Cassandra, as its
// Config says. The uploads are copied too, if the target is embedded or has Files. progress may be nil.
func MigrateBetween(ctx context.Context, source, target Config, progress func(step string, rows int)) (result Migrated, err error) {
	if progress == nil {
		progress = func(string, int) {}
	}
	from, err := openOffline(ctx, Config{Data: source.Data, Cluster: source.Cluster, Log: source.Log, Setup: source.Setup}, stores.Access{}, false)
	if err != nil {
		return result, err
	}
	to := newServer(ctx, target)
	defer func() { err = errors.Join(err, from.steps.Close(), to.steps.Close()) }()
	if err := to.stores.OpenTarget(ctx); err != nil {
		return result, err
	}
	copyUploads := func(context.Context) error { return nil }
	if target.Files != "" || target.Cluster.embedded() {
		if err := to.stores.OpenUploads(ctx, target.Files, false); err != nil {
			return result, err
		}
		copyUploads = func(ctx context.Context) error {
			return result.copyUploads(ctx, from, cmp.Or(source.Files, filepath.Join(source.Data, datadir.Files)), to.stores.Uploads)
		}
	}
	if err := from.DB().Drain(ctx); err != nil {
		return result, err
	}
	result.Summary, err = migrate.Run(ctx, migrate.Options{
		From: from.stores.Archive.Store, To: to.stores.Rows, Log: to.config.Log, Progress: progress, Upgrade: to.stores.Upgrade,
		Besides: func(ctx context.Context) error {
			if err := copyUploads(ctx); err != nil {
				return err
			}
			// Either store may be the one that goes on, so neither holds the locks until the operator says which.
			return from.DB().Do(ctx, timeline.Plan{Frees: true}, func(tx *timeline.Tx) error { tx.DeleteRange(lock.Rows(), "\x00", "\xff"); return nil })
		},
	})
	if err == nil {
		result.Archived, err = from.stores.Archive.Count(ctx)
	}
	return result, err
}

func (m *Migrated) copyUploads(ctx context.Context, from *Server, place string, to files.Blobs) (err error) {
	var source files.Blobs = disk.Dir(place) // which is only read, and so need not be made
	if strings.Contains(place, "://") {
		if err := from.stores.OpenUploads(ctx, place, false); err != nil {
			return fmt.Errorf("--from-files, the source's %w", err)
		}
		source = from.stores.Uploads
	}
	m.Uploads, m.LeftBehind, err = files.Copy(ctx, from.stores.Archive.Store, source, to)
	if err == nil && m.Uploads == 0 && m.LeftBehind > 0 {
		return fmt.Errorf("none of the %d uploads was found: run migrate again with --from-files, the old server's --files", m.LeftBehind)
	}
	return err
}
