package call

import (
	"cmp"
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

// current returns a call, which it first ends if that is due. Every operation reads through it, so none
// acts on a call after a block or a deadline that the call's job has yet to notice.
func (s *Service) current(ctx context.Context, id timeline.ID) (record, error) {
	var due action
	r, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (record, error) {
		r := recordOf(v, id)
		due = s.dueEnding(v, r)
		return r, nil
	})
	if err != nil || due == "" {
		return r, err
	}
	return s.change.Do(ctx, &changeCommand{ID: id, Action: due})
}

// dueEnding returns what must end a call now, if anything must. It reads other slots than the call's.
func (s *Service) dueEnding(from timeline.Source, r record) action {
	if !r.isLive() {
		return ""
	}
	from.Prefetch(account.Key(r.From), account.Key(r.To), relation.Key(r.From, r.To))
	caller, callerExists := account.Get(from, r.From)
	callee, calleeExists := account.Get(from, r.To)
	switch now := time.Now(); {
	case !callerExists || !calleeExists:
		return abandon
	case caller.IsBanned(now), callee.IsBanned(now), !s.options.Reach.Meet(from, r.From, r.To), relation.Get(from, r.From, r.To).Blocked():
		return cutOff
	case !now.Before(s.deadline(r)):
		return timeOut
	}
	return ""
}

// deadline is when a call leaves its present state at the latest. For one that has ended, that is its deletion.
func (s *Service) deadline(r record) time.Time {
	switch r.State {
	case ringing:
		return r.CreatedAt.Time().Add(s.options.Timing.Ring)
	case active:
		return r.AnsweredAt.Time().Add(s.options.Timing.Longest)
	}
	return r.EndedAt.Time().Add(s.options.Retention)
}

// watch is a turn of a call's job.
func (s *Service) watch(ctx context.Context, id timeline.ID) (timeline.Slice, error) {
	seen, err := s.connect(ctx, id)
	if err != nil {
		return timeline.Slice{}, err
	}
	var absent []bool
	if seen.State == active {
		absent = s.options.Absent(ctx, seen.users())
	}
	return timeline.Slice{Frees: true, Commit: func(tx *timeline.Tx) error {
		r := recordOf(tx, id)
		if r.State == active && absent != nil {
			s.noteAbsence(tx, &r, absent)
		}
		next := s.deadline(r)
		switch look := tx.Now().Add(s.options.Timing.Look); {
		case r.ID == 0:
			return nil
		case r.isLive() && look.Before(next):
			next = look
		case !r.isLive() && !tx.Now().Before(next):
			s.forget(tx, &r, r.users()...)
			return nil
		}
		s.watcher.StartAt(tx, id.Slot(), id, next)
		return nil
	}}, nil
}

// noteAbsence is told whether the caller and the callee are absent. An absence counts from the look that first
// finds it, so the time for which the server itself was down is held against nobody who was connected before.
func (s *Service) noteAbsence(tx *timeline.Tx, r *record, absent []bool) {
	before := [...]side{r.Caller, r.Callee}
	for i, one := range []*side{&r.Caller, &r.Callee} {
		if !absent[i] {
			one.AbsentSince = 0
			continue
		}
		one.AbsentSince = cmp.Or(one.AbsentSince, api.TimeOf(tx.Now()))
		if tx.Now().Sub(one.AbsentSince.Time()) >= s.options.Timing.Absence {
			s.end(tx, r, lost)
			return
		}
	}
	if before != [...]side{r.Caller, r.Callee} {
		r.put(tx)
	}
}
