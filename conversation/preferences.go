package conversation

import (
	"context"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// This file keeps what a member sets for themself: muting, pinning, archiving, a level of notification and a draft.

// snoozeHop bounds how long a snooze's timer outlasts the snooze, or its user.
const snoozeHop = 24 * time.Hour

// snooze is the job that ends one. It does nothing if the member has since set another time.
type snooze struct {
	membership.Actor
	Until api.Time `json:"until"`
}

func (e *ownEdit) applyTo(m *membership.Member, now time.Time) {
	e.Muted.Apply(&m.Muted)
	e.Pinned.Apply(&m.Pinned)
	e.Archived.Apply(&m.Archived)
	e.Notify.Apply(&m.Notify)
	e.Draft.Apply(&m.Draft)
	e.SnoozedUntil.Apply(&m.SnoozedUntil)
	if m.SnoozedUntil <= api.TimeOf(now) {
		m.SnoozedUntil = 0
	}
}

// putPreferences stores a member whose preferences have changed, and tells their list and their devices.
func (s *Service) putPreferences(tx *timeline.Tx, who membership.Actor, m membership.Member) {
	c := who.Conv
	before, _ := membership.Find(tx, c, who.User)
	membership.Put(tx, c, who.User, m)
	membership.NoteNotify(tx, c, m)
	if m.SnoozedUntil != 0 && m.SnoozedUntil != before.SnoozedUntil {
		s.planWaking(tx, snooze{who, m.SnoozedUntil})
	}
	if c.Kind == conv.Thread { // which their list may not have, for their erasure to find
		s.noteFootprint(tx, who, c.Messages().Head(tx).Seq)
	}
	s.tell(tx, c, []string{who.User}, preferencesNews(m), nil)
}

func (s *Service) planWaking(tx *timeline.Tx, job snooze) {
	s.waker.StartAt(tx, job.Conv.Owner.Slot(), job, min(job.Until, api.TimeOf(tx.Now().Add(snoozeHop))).Time())
}

func (s *Service) wake(_ context.Context, job snooze) (timeline.Slice, error) {
	return timeline.Slice{Commit: func(tx *timeline.Tx) error {
		switch m, _ := membership.Find(tx, job.Conv, job.User); {
		case m.SnoozedUntil != job.Until:
		case job.Until > api.TimeOf(tx.Now()):
			s.planWaking(tx, job)
		default:
			m.SnoozedUntil = 0
			s.putPreferences(tx, job.Actor, m)
		}
		return nil
	}}, nil
}
