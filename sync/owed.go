package sync

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/user/account"
)

// Debtor is a feature that may owe a user events, which it appends only when their sync is read. A commit that
// makes Owes true calls Remind.
type Debtor struct {
	// Key names the row that Owes reads, so that it is fetched with the timeline's head.
	Key  func(user string) timeline.Key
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
	settleRetry    = time.Second
)

// settler has the debtor settle for those who read.
type settler struct {
	db      *timeline.DB
	debtor  *Debtor // fixed once the DB starts
	warning rate.Sometimes

	mu       sync.Mutex
	turns    map[int]timeline.Turns // by shard
	retrying map[string]bool        // by user
}

func newSettler(db *timeline.DB) *settler {
	return &settler{db: db, warning: rate.Sometimes{Interval: time.Minute}, turns: map[int]timeline.Turns{}, retrying: map[string]bool{}}
}

// SetDebtor is called once, before the DB starts.
func (s *Service) SetDebtor(d Debtor) { s.settler.debtor = &d }

// Remind has a user's connections and long polls look at what they are owed, once tx is committed.
func Remind(tx *timeline.Tx, user string) { tx.Publish(reminder(user)) }

func reminder(user string) bus.Message {
	return bus.Message{Topic: account.Topic(user), Kind: bus.Owed}
}

func (s *settler) isOwed(from timeline.Source, user string) bool {
	if s.debtor == nil {
		return false
	}
	from.Prefetch(s.debtor.Key(user), HeadKey(user))
	return s.debtor.Owes(from, user)
}

// settle appends one run of what a user is owed, or all of it. If it fails, as on a full disk, reading goes on
// without it, and whoever is still listening shortly is reminded.
func (s *settler) settle(ctx context.Context, user string, all bool) (succeeded bool) {
	patient, stop := context.WithTimeout(ctx, settlePatience)
	defer stop()
	var err error
	for again := true; again && err == nil; again = again && all {
		if !s.turnsOf(user).Do(patient, func() bool { again, err = s.debtor.Settle(patient, user); return true }) {
			err = patient.Err()
		}
	}
	if err != nil && ctx.Err() == nil {
		s.warning.Do(func() { s.db.Log().Warn("events that a user is owed must wait", zap.Error(err)) })
		s.remindLater(user)
	}
	return err == nil
}

func (s *settler) turnsOf(user string) timeline.Turns {
	shard := account.Slot(user).Shard(s.db.Shards())
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turns[shard] == nil {
		s.turns[shard] = make(timeline.Turns, maxSettling)
	}
	return s.turns[shard]
}

func (s *settler) remindLater(user string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retrying[user] {
		return
	}
	s.retrying[user] = true
	time.AfterFunc(settleRetry, func() {
		s.mu.Lock()
		delete(s.retrying, user)
		s.mu.Unlock()
		s.db.Hub().Deliver(reminder(user))
	})
}

// readSettled is timeline.Read after settle, which it skips for a user who is owed nothing. The page has more
// if they are still owed something that can be settled.
func (s *settler) readSettled(ctx context.Context, user string, all bool, read func(*timeline.View) (page, error)) (page, error) {
	var owed bool
	p, err := timeline.Read(ctx, s.db, func(v *timeline.View) (page, error) {
		if owed = s.isOwed(v, user); owed {
			return page{}, nil
		}
		return read(v)
	})
	if !owed || err != nil {
		return p, err
	}
	succeeded := s.settle(ctx, user, all)
	return timeline.Read(ctx, s.db, func(v *timeline.View) (page, error) {
		owed := succeeded && s.isOwed(v, user)
		p, err := read(v)
		p.more = p.more || owed
		return p, err
	})
}
