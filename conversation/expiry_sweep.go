package conversation

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// A conversation with messages that will expire has one timer, set for the first of them. Its sweep drops
// those that have expired with all their traces, corrects the members' lists, and sets the timer again.

const (
	// sweepLag lets the reads that found a message unexpired finish, and makes a busy conversation's sweeps few.
	sweepLag        = time.Second
	expiredPerSweep = 128
	// A sweep that is this late is taken for lost, as when its job was parked.
	sweepLostAfter = time.Hour
	// clockDoubt is how long a sweep is put off while the clock cannot be believed.
	clockDoubt = time.Minute
)

type sweeper struct {
	service *Service
	job     *timeline.Job[sweep]
	review  *timeline.Command[conv, api.Empty]
}

// sweep is the job. It does nothing if the conversation's timer has been set anew.
type sweep struct {
	Conv conv     `json:"conv"`
	Due  api.Time `json:"due"`
}

func newSweeper(s *Service) *sweeper {
	w, db := &sweeper{service: s}, s.options.DB
	w.job = timeline.NewJob(db, "conversation.expire", timeline.Bulk, w.turn)
	w.review = timeline.Define(db, "conversation.expire", func(c *conv) timeline.Plan {
		return timeline.Plan{Slot: c.owner.Slot(), Lane: timeline.Bulk, Weight: 4, Frees: true}
	}, func(tx *timeline.Tx, c *conv) (api.Empty, error) {
		w.plan(tx, *c, c.nextExpiry(tx))
		return api.Empty{}, nil
	})
	return w
}

// ReviewExpiry is shown each row of the store. It sets the timers of conversations that were written while
// the server had another retention.
func (s *Service) ReviewExpiry(key timeline.Key, _ []byte) func(context.Context) error {
	t, isHead := messageKind.HeadAt(key)
	if !isHead {
		return nil
	}
	c, err := parseConv(t.Owner().Name())
	if err != nil || c.owner != t.Owner() {
		return nil
	}
	return func(ctx context.Context) error {
		unplanned, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (bool, error) {
			return !c.settings(v).Expiry.covers(c.nextExpiry(v), time.Now()), nil
		})
		if unplanned {
			_, err = s.sweeper.review.Do(ctx, &c)
		}
		return err
	}
}

// admit gives the next message its life. It returns the conversation's part in that, in seconds.
// The announcement of a change stays, since it explains what is missing.
func (w *sweeper) admit(tx *timeline.Tx, d *draft, at time.Time) (seconds uint64) {
	c := d.Conv
	if !d.isRetentionNotice {
		seconds = c.host(tx).settings(tx).RetentionSeconds
	}
	life := period{seconds: seconds}.life(c.messages().Retention(tx))
	if life != 0 || c.settings(tx).Expiry.Periods != "" {
		c.enter(tx, seconds, at)
	}
	if life != 0 {
		w.plan(tx, c, at.Add(life))
	}
	return seconds
}

// covers reports whether the timer will do for a message that expires at some time, or with the zero time, never.
func (x expiry) covers(expires, now time.Time) bool {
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
func (w *sweeper) plan(tx *timeline.Tx, c conv, expires time.Time) {
	if c.settings(tx).Expiry.covers(expires, tx.Now()) {
		return
	}
	due := api.TimeOf(sweepFor(expires, tx.Now()))
	c.changeSettings(tx, func(set *settings) { set.Expiry.Due = due })
	w.job.StartAt(tx, c.owner.Slot(), sweep{c, due}, due.Time())
}

// fronts returns the stretches whose first messages may be the next to be dropped.
func (c conv) fronts(s timeline.Source) (fronts []stretch) {
	for i, st := range c.stretches(s) {
		if st.life != 0 && (i == 0 || st.inPeriod) {
			fronts = append(fronts, st)
		}
	}
	return fronts
}

// nextExpiry returns the zero time if no message will expire.
func (c conv) nextExpiry(s timeline.Source) (next time.Time) {
	for _, st := range c.fronts(s) {
		if at := c.messages().TimeOf(s, st.First).Add(st.life); next.IsZero() || at.Before(next) {
			next = at
		}
	}
	return next
}

func (w *sweeper) turn(ctx context.Context, job sweep) (timeline.Slice, error) {
	// The job may have fallen due under a clock that has since been put back.
	c, db, by := job.Conv, w.service.options.DB, min(job.Due, api.TimeOf(time.Now())).Time().Add(-sweepLag)
	if !db.MayExpire(time.Now()) {
		return timeline.Slice{Frees: true, Commit: func(tx *timeline.Tx) error {
			w.job.Postpone(tx, c.owner.Slot(), job, job.Due.Time(), tx.Now().Add(clockDoubt))
			return nil
		}}, nil
	}
	due, err := timeline.Read(ctx, db, func(v *timeline.View) (stretch, error) {
		for _, st := range c.fronts(v) {
			st.Last = min(st.Last, st.First+expiredPerSweep-1)
			st.Span = c.expiredFront(v, st, by)
			if st.Len() > 0 {
				return st, nil
			}
		}
		return stretch{}, nil
	})
	return timeline.Slice{Weight: 4 + 2*int(due.Len()), Frees: true, Commit: func(tx *timeline.Tx) error {
		if c.settings(tx).Expiry.Due != job.Due {
			return nil
		}
		droppedSome := w.drop(tx, c, due, by)
		next := c.nextExpiry(tx)
		if droppedSome && !next.IsZero() && !next.After(by) {
			w.job.Start(tx, c.owner.Slot(), job)
			return nil
		}
		c.changeSettings(tx, func(set *settings) { set.Expiry.Due = 0 })
		w.plan(tx, c, next)
		return nil
	}}, err
}

// drop takes the front of a stretch out of the store, as far as each message's own time agrees.
// It waits while the conversation's deletion is dropping earlier ones.
func (w *sweeper) drop(tx *timeline.Tx, c conv, due stretch, by time.Time) bool {
	erased := c.settings(tx).Erased
	if c.messages().Head(tx).Floor < erased || !slices.ContainsFunc(c.fronts(tx), func(st stretch) bool { return st.First == due.First }) {
		return false
	}
	for _, e := range c.messages().Each(tx, due.Span) {
		if sentAt(e.ID, e.Value).Add(due.life).After(by) {
			due.Last = e.Seq - 1
			break
		}
		w.service.endMessage(tx, c, e.Value.parse(tx), byExpiry)
	}
	if due.Len() == 0 {
		return false
	}
	c.messages().Drop(tx, due.Span)
	c.changeSettings(tx, func(set *settings) {
		set.Expiry.Through = max(set.Expiry.Through, erased)
		set.Expiry.drop(due.Span)
	})
	c.messages().RaiseFloor(tx, c.settings(tx).Expiry.Through)
	w.recount(tx, c, due.Last)
	if c.kind == thread {
		w.service.endIfEmptyOrphan(tx, c)
	}
	return true
}

// recount corrects the entries of the members who had yet to read some of the messages through last.
func (w *sweeper) recount(tx *timeline.Tx, c conv, last uint64) {
	if c.kind != direct && c.kind != group {
		return
	}
	users, byUnread := c.roster(tx), map[uint64][]string{}
	for i, m := range c.findMembers(tx, users) {
		if m != nil && m.settled() < last {
			unread := actor{c, users[i]}.unread(tx, *m)
			byUnread[unread] = append(byUnread[unread], users[i])
		}
	}
	for _, unread := range slices.Sorted(maps.Keys(byUnread)) {
		w.service.tell(tx, c, byUnread[unread], news{what: wasExpired, unread: unread}, nil)
	}
}
