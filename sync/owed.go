package sync

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// Debtor is a feature that may owe a user events, which it appends only when their sync is read. A commit that
// makes Owes true calls Remind or RemindSlot.
type Debtor struct {
	// Keys appends the rows that Owes reads, so that they are fetched with the timeline's head.
	Keys func(keys []timeline.Key, user string) []timeline.Key
	Owes func(s timeline.Source, user string) bool
	// Settle appends a bounded run of what is owed, and reports whether it left some for want of room.
	// Several calls for one user may race.
	Settle func(ctx context.Context, user string) (more bool, _ error)
}

const (
	// maxSettling bounds the users of one shard who are settled at once, so a shard that is away holds up no other.
	maxSettling = 32
	// settlePatience outlasts a takeover. A reader then goes on with what is settled, and the rest follows.
	settlePatience = 10 * time.Second
)

// settler has the debtors settle for those who read.
type settler struct {
	db        *timeline.DB
	debtors   []*Debtor // fixed once the DB starts
	reminders *reminders
	warning   rate.Sometimes

	mu    sync.Mutex
	turns map[int]timeline.Turns // by shard
}

func newSettler(db *timeline.DB) *settler {
	return &settler{
		db: db, reminders: &reminders{hub: db.Hub(), retrying: map[string]bool{}},
		warning: rate.Sometimes{Interval: time.Minute}, turns: map[int]timeline.Turns{},
	}
}

// AddDebtor is called before the DB starts. It returns the function that settles all that the debtor owes a user,
// if it can, for the feature's own reads.
func (s *Service) AddDebtor(d Debtor) (settle func(ctx context.Context, user string)) {
	s.settler.debtors = append(s.settler.debtors, &d)
	return func(ctx context.Context, user string) {
		owes, err := timeline.Read(ctx, s.db, func(v *timeline.View) (bool, error) { return d.Owes(v, user), nil })
		if owes || err != nil {
			s.settler.settle(ctx, user, []*Debtor{&d}, true)
		}
	}
}

// owing returns the debtors that owe a user something.
func (s *settler) owing(from timeline.Source, user string) (owing []*Debtor) {
	keys := append(make([]timeline.Key, 0, 4), HeadKey(user))
	for _, d := range s.debtors {
		keys = d.Keys(keys, user)
	}
	from.Prefetch(keys...)
	for _, d := range s.debtors {
		if d.Owes(from, user) {
			owing = append(owing, d)
		}
	}
	return owing
}

// settle appends one run of what each debtor owes a user, or all of it. If it fails, as on a full disk, reading
// goes on without it, and whoever is still listening shortly is reminded.
func (s *settler) settle(ctx context.Context, user string, debtors []*Debtor, all bool) (succeeded bool) {
	patient, stop := context.WithTimeout(ctx, settlePatience)
	defer stop()
	var failure error
	for _, d := range debtors {
		more, err := s.settleRun(patient, user, d)
		for all && more && err == nil {
			more, err = s.settleRun(patient, user, d)
		}
		failure = cmp.Or(failure, err)
	}
	if failure != nil && ctx.Err() == nil {
		s.warning.Do(func() { s.db.Log().Warn("events that a user is owed must wait", zap.Error(failure)) })
		s.reminders.retry(user)
	}
	return failure == nil
}

func (s *settler) settleRun(ctx context.Context, user string, d *Debtor) (more bool, err error) {
	shard := account.Slot(user).Shard(s.db.Shards())
	s.mu.Lock()
	if s.turns[shard] == nil {
		s.turns[shard] = make(timeline.Turns, maxSettling)
	}
	turns := s.turns[shard]
	s.mu.Unlock()
	if !turns.Do(ctx, func() bool { more, err = d.Settle(ctx, user); return true }) {
		return false, ctx.Err()
	}
	return more, err
}

// readSettled is timeline.Read after settle, which it skips for a user who is owed nothing. The page has more
// if they are still owed something that can be settled.
func (s *settler) readSettled(ctx context.Context, user string, all bool, read func(*timeline.View) (page, error)) (page, error) {
	var owing []*Debtor
	p, err := timeline.Read(ctx, s.db, func(v *timeline.View) (page, error) {
		if owing = s.owing(v, user); owing != nil {
			return page{}, nil
		}
		return read(v)
	})
	if owing == nil || err != nil {
		return p, err
	}
	succeeded := s.settle(ctx, user, owing, all)
	return timeline.Read(ctx, s.db, func(v *timeline.View) (page, error) {
		owed := succeeded && s.owing(v, user) != nil
		p, err := read(v)
		p.more = p.more || owed
		return p, err
	})
}
