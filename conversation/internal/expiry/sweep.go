package expiry

import (
	"context"
	"slices"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// A conversation with messages that will expire has one timer, set for the first of them. Its sweep drops
// those that have expired with all their parts, corrects the members' lists, and sets the timer again.

const (
	// sweepLag lets the reads that found a message unexpired finish, and makes a busy conversation's sweeps few.
	sweepLag        = time.Second
	expiredPerSweep = 128
	// A sweep that is this late is taken for lost, as when its job was parked.
	sweepLostAfter = time.Hour
	// clockDoubt is how long a sweep is put off while the clock cannot be believed.
	clockDoubt = time.Minute
)

// Hooks are what chat does within a sweep's commit.
type Hooks struct {
	// Erase deletes what is stored of a message besides its event.
	Erase func(tx *timeline.Tx, c conv.Conv, m conv.Stored)
	// Dropped follows the dropping of some messages, the last of which is given.
	Dropped func(tx *timeline.Tx, c conv.Conv, last uint64)
}

// Sweeper sets conversations' timers, and drops the messages that have expired.
type Sweeper struct {
	db     *timeline.DB
	hooks  Hooks
	job    *timeline.Job[sweep]
	review *timeline.Command[conv.Conv, api.Empty]
}

// sweep is the job. It does nothing if the conversation's timer has been set anew.
type sweep struct {
	Conv conv.Conv `json:"conv"`
	Due  api.Time  `json:"due"`
}

// NewSweeper defines the job, before the DB starts.
func NewSweeper(db *timeline.DB, hooks Hooks) *Sweeper {
	w := &Sweeper{db: db, hooks: hooks}
	w.job = timeline.NewJob(db, "conversation.expire", timeline.Bulk, w.turn)
	w.review = timeline.Define(db, "conversation.expire", func(c *conv.Conv) timeline.Plan {
		return timeline.Plan{Slot: c.Owner.Slot(), Lane: timeline.Bulk, Weight: 4, Frees: true}
	}, func(tx *timeline.Tx, c *conv.Conv) (api.Empty, error) {
		w.plan(tx, *c, nextExpiry(tx, *c, nil))
		return api.Empty{}, nil
	})
	return w
}

// EnsureTimer sets a conversation's timer, unless it is set early enough.
func (w *Sweeper) EnsureTimer(ctx context.Context, c conv.Conv) error {
	unplanned, err := timeline.Read(ctx, w.db, func(v *timeline.View) (bool, error) {
		return !covers(c.Settings(v).Expiry, nextExpiry(v, c, nil), time.Now()), nil
	})
	if unplanned {
		_, err = w.review.Do(ctx, &c)
	}
	return err
}

// Admit gives a conversation's next message its life, and returns the retention_seconds that apply to it.
// Only the server's retention applies to one that is exempt.
func (w *Sweeper) Admit(tx *timeline.Tx, c conv.Conv, at time.Time, exempt bool) (seconds uint64) {
	set := c.Host(tx).Settings(tx)
	if !exempt {
		seconds = set.RetentionSeconds
	}
	life := period{setting: seconds}.life(c.Messages().Retention(tx))
	if life != 0 || c.Settings(tx).Expiry.Periods != "" {
		enterPeriod(tx, c, seconds, set.RetentionBy, at)
	}
	if life != 0 {
		w.plan(tx, c, at.Add(life))
	}
	return seconds
}

// covers reports whether the timer will do for a message that expires at some time, or with the zero time, never.
func covers(x conv.Expiry, expires, now time.Time) bool {
	due := x.Due.Time()
	return expires.IsZero() || x.Due != 0 && !due.After(sweepFor(expires, now)) && now.Sub(due) < sweepLostAfter
}

func sweepFor(expires, now time.Time) time.Time {
	if expires.Before(now) {
		expires = now
	}
	return expires.Add(sweepLag + time.Millisecond)
}

// plan sees that there is a sweep soon after some time.
func (w *Sweeper) plan(tx *timeline.Tx, c conv.Conv, expires time.Time) {
	if covers(c.Settings(tx).Expiry, expires, tx.Now()) {
		return
	}
	due := api.TimeOf(sweepFor(expires, tx.Now()))
	c.ChangeSettings(tx, func(set *conv.Settings) { set.Expiry.Due = due })
	w.job.StartAt(tx, c.Owner.Slot(), sweep{c, due}, due.Time())
}

// expiringSegments returns the segments whose first messages may be the next to be dropped.
func expiringSegments(s timeline.Source, c conv.Conv) (fronts []segment) {
	for i, st := range segments(s, c) {
		if st.life != 0 && (i == 0 || st.inPeriod) {
			fronts = append(fronts, st)
		}
	}
	return fronts
}

// nextExpiry returns the zero time if no message will expire. It reads only the times that sent lacks.
func nextExpiry(s timeline.Source, c conv.Conv, sent map[uint64]time.Time) (next time.Time) {
	for _, st := range expiringSegments(s, c) {
		at := sent[st.First]
		if at.IsZero() {
			at = c.Messages().TimeOf(s, st.First)
		}
		if at = at.Add(st.life); next.IsZero() || at.Before(next) {
			next = at
		}
	}
	return next
}

func (w *Sweeper) turn(ctx context.Context, job sweep) (timeline.Slice, error) {
	// The job may have fallen due under a clock that has since been put back.
	c, db, by := job.Conv, w.db, min(job.Due, api.TimeOf(time.Now())).Time().Add(-sweepLag)
	if !db.MayExpire(time.Now()) {
		return timeline.Slice{Frees: true, Commit: func(tx *timeline.Tx) error {
			w.job.Postpone(tx, c.Owner.Slot(), job, job.Due.Time(), tx.Now().Add(clockDoubt))
			return nil
		}}, nil
	}
	sent := map[uint64]time.Time{} // of each segment's first message, so that the writer need not read them all
	due, err := timeline.Read(ctx, db, func(v *timeline.View) (segment, error) {
		all := expiringSegments(v, c)
		for i, at := range timeline.Map(v, all, func(st segment) time.Time { return c.Messages().TimeOf(v, st.First) }) {
			sent[all[i].First] = at
		}
		for _, st := range all {
			st.Last = min(st.Last, st.First+expiredPerSweep-1)
			st.Span = expiredFront(v, c, st, by)
			if st.Len() > 0 {
				return st, nil
			}
		}
		return segment{}, nil
	})
	return timeline.Slice{Weight: 4 + 2*int(due.Len()), Frees: true, Commit: func(tx *timeline.Tx) error {
		if c.Settings(tx).Expiry.Due != job.Due {
			return nil
		}
		droppedSome := w.drop(tx, c, due, by)
		next := nextExpiry(tx, c, sent)
		if droppedSome && !next.IsZero() && !next.After(by) {
			w.job.Start(tx, c.Owner.Slot(), job)
			return nil
		}
		c.ChangeSettings(tx, func(set *conv.Settings) { set.Expiry.Due = 0 })
		w.plan(tx, c, next)
		return nil
	}}, err
}

// drop takes the front of a segment out of the store, as far as each message's own time agrees.
// It waits while the conversation's deletion is dropping earlier ones.
func (w *Sweeper) drop(tx *timeline.Tx, c conv.Conv, due segment, by time.Time) bool {
	erased := c.Settings(tx).Erased
	if c.Messages().Head(tx).Floor < erased || !slices.ContainsFunc(expiringSegments(tx, c), func(st segment) bool { return st.First == due.First }) {
		return false
	}
	for _, e := range c.Messages().Each(tx, due.Span) {
		if conv.SentAt(e.ID, e.Value).Add(due.life).After(by) {
			due.Last = e.Seq - 1
			break
		}
		w.hooks.Erase(tx, c, e.Value)
	}
	if due.Len() == 0 {
		return false
	}
	c.Messages().Drop(tx, due.Span)
	noteDropped(tx, c, due.Span)
	c.Messages().RaiseFloor(tx, c.Settings(tx).Expiry.Through)
	w.hooks.Dropped(tx, c, due.Last)
	return true
}
