package upgrade

import (
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/cluster"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/user/account"
)

// Formats 1 and 2 lack rows that features now derive from others.
//
//	the list of groups, hashtags, footprints, the index of users   format 1; format 2 made each on first use
//	the carriers of files                                          both
//
// One pass makes them all, whatever format 2 had got to, so each step is safe to repeat. The row that says that
// the pass has finished is the only sign that a store needs none, since backups and migrations carry rows alone.

// Rebuild is the pass over a store of an earlier format.
type Rebuild struct {
	db    *timeline.DB
	steps []timeline.Visitor
	pass  timeline.Pass
	// finished saves reading the progress again.
	finished atomic.Bool
}

// StartRebuild has the pass made in the background, unless the store is new or has had it. Each step is a
// feature's, and shared is nil for an embedded store. It is called before the DB starts.
func StartRebuild(ctx context.Context, db *timeline.DB, shared cluster.Store, steps ...timeline.Visitor) (*Rebuild, error) {
	skip, err := isNew(ctx, db, shared)
	if err != nil {
		return nil, err
	}
	r := &Rebuild{db: db, steps: steps}
	r.pass = timeline.Pass{Name: timeline.RebuildPass, Visit: r.visit, Finish: r.finish, Skip: skip}
	db.AddPass(r.pass)
	// Format 2 may have left its own backfills queued. The pass does their work, so they only have to end.
	for _, name := range []string{"conversation.gather", "hashtag.backfill"} {
		timeline.NewJob(db, name, timeline.Bulk, func(context.Context, struct{}) (timeline.Slice, error) { return timeline.Slice{}, nil })
	}
	if status := r.Status(ctx); status != nil {
		db.Log().Info("the store was written in an earlier format, and is being upgraded in the background",
			zap.Int("format", timeline.Format), zap.Uint64("rows", status.Rows))
	}
	return r, nil
}

// isNew cannot go by IDs alone, since format 1 made users and stored their files without issuing one.
func isNew(ctx context.Context, db *timeline.DB, shared cluster.Store) (bool, error) {
	newest, err := timeline.NewestID(ctx, db, db.Sharding())
	if err != nil || newest != 0 {
		return false, err
	}
	if shared != nil { // where a scan for each slot would hold up the start
		upgraded, err := cluster.FormatAnnounced(ctx, shared)
		return !upgraded, err
	}
	return timeline.Read(ctx, db, func(v *timeline.View) (bool, error) {
		for slot := range timeline.Slot(timeline.Slots) {
			if len(v.Scan(account.Directory(slot).Prefix("", 1))) > 0 {
				return false, nil
			}
		}
		return true, nil
	})
}

func (r *Rebuild) visit(ctx context.Context, rows []timeline.Write) error {
	for _, step := range r.steps {
		if err := step(ctx, rows); err != nil {
			return err
		}
	}
	return nil
}

// finish waits until all that the steps have sent has landed.
func (r *Rebuild) finish(ctx context.Context) error {
	var sent timeline.Queued
	for clock.Sleep(ctx, 20*time.Millisecond) {
		landed, err := timeline.Read(ctx, r.db, func(v *timeline.View) (bool, error) {
			if sent == nil {
				sent = r.db.Queued(v)
			}
			return r.db.Delivered(v, sent), nil
		})
		if err != nil {
			return err
		}
		if landed {
			r.db.Log().Info("the upgrade of the store has finished", zap.Int("format", timeline.Format))
			return nil
		}
	}
	return ctx.Err()
}

// Status is how far the pass has got.
type Status struct {
	Rows uint64 `json:"rows" doc:"About how many of the store's rows have been passed."`
}

// Status returns nil once the pass has finished, and for a store that needs none. It also does while the store
// cannot be read, since the server's status must answer then.
func (r *Rebuild) Status(ctx context.Context) *Status {
	if r.pass.Skip || r.finished.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	progress, err := timeline.Read(ctx, r.db, func(v *timeline.View) (timeline.PassProgress, error) { return r.pass.Progress(v), nil })
	if err != nil {
		return nil
	}
	if progress.Finished {
		r.finished.Store(true)
		return nil
	}
	return &Status{progress.Rows}
}
