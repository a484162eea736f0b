package conversation

import (
	"bytes"
	"cmp"
	"time"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// A large group pushes its news only to the members who are present, and keeps a log of it for the others.
// This file is the group's side, and settle.go the member's.
//
// For each member, either the group pushes or the member settles, and never both. The turn passes by fan-out,
// in order and exactly once, as a chatlist.Debt:
//
//	roll call   group to member   "You are owed what follows this place in the log." It follows all that was pushed.
//	return      member to group   "I have settled through here, and stop." Only reading their sync leads to it.
//	resumption  group to member   The news since then, ahead of all that is pushed next. If that is much, the debt again.
//
// So nothing depends on knowing who is connected: one who is hears of their debt, and returns at once.
// A newcomer's first news and a removal are always pushed, so a list names the right groups whatever is owed.

// RollCalls says when groups call the roll. A field that is zero has its default.
type RollCalls struct {
	// Above is the size of the largest group that has no roll.
	Above uint64
	// Every is how much news there may be between two calls.
	Every uint64
}

const (
	defaultRollAbove, defaultRollEvery = 32, 512
	// A quieter group calls the roll after this much news and time. A call costs a member who is connected about
	// as much as four messages do.
	quietRollEvery, quietRollAfter = 32, time.Minute
	// maxResumed bounds the news that a group reads in its writer for one who returns.
	maxResumed = 32
)

func (r RollCalls) isDue(roll membership.Roll, seq uint64, now time.Time) bool {
	since := seq - roll.Called
	return roll.Called == 0 || since >= cmp.Or(r.Every, defaultRollEvery) || since >= quietRollEvery && now.Sub(roll.CalledAt.Time()) >= quietRollAfter
}

// owing holds the fan-outs that pass the turn.
type owing struct{ rollCalls, returns, resumptions *timeline.Fanout }

func (s *Service) defineOwing() {
	db, kept := s.options.DB, conv.LogKind
	kept.Retention = s.options.Retention
	timeline.Declare(db, kept)
	s.owing = owing{
		rollCalls:   timeline.NewFanout(db, timeline.FanoutSpec{Name: "chat.owe", Lane: timeline.Live, Owner: account.Owner, Land: s.landDebt}),
		returns:     timeline.NewFanout(db, timeline.FanoutSpec{Name: "chat.return", Lane: timeline.Live, Owner: kept.Layout.Owner, Land: s.landReturn}),
		resumptions: timeline.NewFanout(db, timeline.FanoutSpec{Name: "chat.resume", Lane: timeline.Live, Owner: account.Owner, Land: s.landResumption}),
	}
}

// owed is the delivery of groups. It is pushed, but that a message costs nothing for the members who are away.
type owed struct{ pushed }

func (owed) sent(s *Service, tx *timeline.Tx, c conv.Conv, n conv.News, m conv.Stored) {
	roll, found := membership.RollOf(tx, c)
	if !found {
		roll.Present = tx.Get(membership.RosterKey(c))
		if size := uint64(bytes.Count(roll.Present, []byte{0})) + 1; size <= cmp.Or(s.options.RollCalls.Above, defaultRollAbove) {
			s.toMany.SendFrom(tx, c.Owner, conv.SplitByNUL(roll.Present), encodeNews(tx, c, n), m.JSON)
			return
		}
		tx.Put(conv.LogsIn(c.Owner.Slot()).Key(c.Name), nil)
	}
	news, present := encodeNews(tx, c, n), conv.SplitByNUL(roll.Present)
	seq := c.Log().Append(tx, conv.Logged{News: news}).Seq
	s.toMany.SendFrom(tx, c.Owner, present, news, m.JSON)
	if len(present) > 0 && s.options.RollCalls.isDue(roll, seq, tx.Now()) {
		s.owing.rollCalls.SendFrom(tx, c.Owner, present, codec.Encode(chatlist.Debt{Conv: c.Name, Since: seq, Through: seq}), nil)
		roll.Present, roll.Called, roll.CalledAt = nil, seq, api.TimeOf(tx.Now())
		roll.Put(tx, c)
	}
}

// oweToAbsent logs news for those of some members who are away, and returns the others.
func (s *Service) oweToAbsent(tx *timeline.Tx, c conv.Conv, users []string, what conv.NewsType, news []byte) (present []string) {
	roll, found := membership.RollOf(tx, c)
	if !found || what == conv.WasRemoved {
		return users
	}
	present, away := roll.Split(users)
	if len(away) == 0 {
		return present
	}
	logged := conv.Logged{News: news, Only: true, Users: conv.JoinByNUL(away)}
	if len(away) > membership.FewUsers {
		if others := conv.Without(membership.Roster(tx, c), users...); len(others) < len(away) {
			logged.Only, logged.Users = false, conv.JoinByNUL(others)
		}
	}
	c.Log().Append(tx, logged)
	if s.onOwedTotal != nil && what.MayChangeTotal() {
		s.onOwedTotal(tx, away)
	}
	return present
}

// returning is the payload of a return.
type returning struct {
	user string
	debt chatlist.Debt
}

func (s *Service) landReturn(tx *timeline.Tx, name string, payload, _ []byte) {
	r, c := codec.Decode[returning](payload), conv.ParseStored(tx, name)
	roll, found := membership.RollOf(tx, c)
	head := c.Log().Head(tx)
	if !r.debt.Stands(tx, c, r.user) || !found || roll.Has(r.user) {
		return
	}
	missed := timeline.Span{First: r.debt.Through + 1, Last: head.Seq}
	if r.debt.Through < head.Floor || missed.Len() > maxResumed {
		r.debt.Returned = false
		s.owing.rollCalls.SendAhead(tx, r.user, codec.Encode(r.debt))
		return
	}
	resumption := codec.New(64).Text(name)
	for _, e := range c.Log().Each(tx, missed) {
		if e.Value.IsFor(r.user) {
			resumption = resumption.Bytes(e.Value.News)
		}
	}
	if r.debt.Lost {
		who := membership.Actor{Conv: c, User: r.user}
		m, _ := membership.Recorded(tx, c, r.user)
		resumption = resumption.Bytes(encodeNews(tx, c, countsNews(tx, who, m))).Bytes(encodeNews(tx, c, preferencesNews(m)))
	}
	roll.With(r.user).Put(tx, c)
	s.owing.resumptions.SendAhead(tx, r.user, resumption)
}
