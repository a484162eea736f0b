package membership

import (
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
)

// Roll says which of a large group's members its news is pushed to. The others are owed it. A group that has no
// roll pushes to all.
type Roll struct {
	// Present has those members, split by NUL.
	Present []byte
	// Called is where the group's log was at the last roll call, or 0 to have one with the next message.
	Called   uint64
	CalledAt api.Time
	Unknown  codec.Rest
}

// RollKey names a group's roll.
func RollKey(c conv.Conv) timeline.Key { return c.Owner.Key("roll") }

// RollOf returns a conversation's roll, and whether it has one.
func RollOf(s timeline.Source, c conv.Conv) (Roll, bool) {
	if c.Kind != conv.Group {
		return Roll{}, false
	}
	record := s.Get(RollKey(c))
	return codec.Decode[Roll](record), record != nil
}

func (r Roll) Put(tx *timeline.Tx, c conv.Conv) { tx.Put(RollKey(c), codec.Encode(r)) }

// Has reports whether a member is present.
func (r Roll) Has(user string) bool { return conv.HasByNUL(r.Present, user) }

// With returns the roll with more members present.
func (r Roll) With(users ...string) Roll {
	if len(r.Present) > 0 {
		users = append([]string{string(r.Present)}, users...)
	}
	r.Present = conv.JoinByNUL(users)
	return r
}

// FewUsers is how many users are looked for one by one, in place of going through a whole roll or roster.
const FewUsers = 32

// Split parts some members into those who are present and those who are away.
func (r Roll) Split(users []string) (present, away []string) {
	has := r.Has
	if len(users) > FewUsers {
		set := conv.SetOf(conv.SplitByNUL(r.Present))
		has = func(user string) bool { return set[user] }
	}
	for _, user := range users {
		if has(user) {
			present = append(present, user)
		} else {
			away = append(away, user)
		}
	}
	return present, away
}

// manyNewcomers is how many must join together to be worth a roll call of their own.
const manyNewcomers = 32

// enrol makes newcomers present, so that their first news, which gives their list its entry, is pushed.
func enrol(tx *timeline.Tx, c conv.Conv, users []string, records []Member) {
	next := c.Log().Head(tx).Seq + 1
	for i := range records {
		records[i].JoinedAt = next
	}
	if roll, found := RollOf(tx, c); found {
		if len(users) >= manyNewcomers {
			roll.Called = 0
		}
		roll.With(users...).Put(tx, c)
	}
}

func unenrol(tx *timeline.Tx, c conv.Conv, users []string) {
	if roll, found := RollOf(tx, c); found {
		roll.Present = conv.JoinByNUL(conv.Without(conv.SplitByNUL(roll.Present), users...))
		roll.Put(tx, c)
	}
}

// CheckRoll finds those who would be pushed a group's news and are not its members.
func CheckRoll(s timeline.Source, c conv.Conv) []check.Finding {
	roll, _ := RollOf(s, c)
	strangers := conv.Without(conv.SplitByNUL(roll.Present), Roster(s, c)...)
	if len(strangers) == 0 {
		return nil
	}
	return check.Found(c.Owner, func(tx *timeline.Tx) { unenrol(tx, c, strangers) }, "the roll of %q has users who are not members", c.Name)
}
