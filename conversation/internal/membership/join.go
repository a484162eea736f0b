package membership

import (
	"slices"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// formerMember is what a member cannot shed by leaving and coming back.
type formerMember struct {
	mutedUntil, lastSent api.Time
	position             uint64
	reacted              bool
	lastHidden           uint64
}

func FormerKey(c conv.Conv, user string) timeline.Key { return c.Owner.Lookup("trace\x00" + user) }

// Newcomers returns those of some users who are neither members nor banned.
func Newcomers(tx *timeline.Tx, c conv.Conv, users []string) []string {
	return slices.DeleteFunc(slices.Clone(users), func(user string) bool {
		_, isMember := Find(tx, c, user)
		return isMember || IsBanned(tx, c, user, tx.Now())
	})
}

// Add makes newcomers members, and tells nobody. Each starts as fresh, but for what they keep as a former member.
func Add(tx *timeline.Tx, c conv.Conv, users []string, fresh Member) {
	records := slices.Repeat([]Member{fresh}, len(users))
	for i, user := range users {
		if m := &records[i]; fresh.Read > 0 { // or nobody can have left
			left := codec.Decode[formerMember](tx.Get(FormerKey(c, user)))
			m.MutedUntil, m.LastSent, m.Position, m.Reacted, m.LastHidden = left.mutedUntil, left.lastSent, left.position, left.reacted, left.lastHidden
		}
	}
	JoinableOf(c).list(tx, c, users, records)
	for i, user := range users {
		Put(tx, c, user, records[i])
		DropRequest(tx, c, user)
	}
}

// Successors returns who may take over from an owner, in order: the admins, and then the members who came first.
func Successors(s timeline.Source, c conv.Conv) []string {
	return conv.Distinct(append(JoinableOf(c).Admins(s, c), JoinableOf(c).earliest(s, c)...))
}

func PutRole(tx *timeline.Tx, c conv.Conv, user string, to Role) {
	m, _ := Find(tx, c, user)
	wasAdmin := m.Role >= RoleAdmin
	m.Role = to
	Put(tx, c, user, m)
	if m.MadeInvites {
		EndInvites(tx, c)
	}
	if isAdmin := to >= RoleAdmin; isAdmin != wasAdmin {
		JoinableOf(c).adminChanged(tx, c, user, isAdmin)
	}
}

// Leave deletes a member's record, and returns it. The caller then has the store unlist them.
func Leave(tx *timeline.Tx, c conv.Conv, user string) Member {
	m, _ := Find(tx, c, user)
	if left := (formerMember{m.MutedUntil, m.LastSent, m.Position, m.Reacted, m.LastHidden}); left != (formerMember{}) || tx.Get(FormerKey(c, user)) != nil {
		tx.Put(FormerKey(c, user), codec.Encode(left))
	}
	if m.Position != 0 { // as a channel's members have
		ChannelList(c).Remove(tx, m.Position)
		MarkStale(tx, c, user)
	}
	tx.Delete(Key(c, user))
	if m.MadeInvites {
		EndInvites(tx, c)
	}
	return m
}

// dropAll deletes members of a deleted conversation, and returns them.
func dropAll(tx *timeline.Tx, c conv.Conv, users []string) []string {
	for _, user := range users {
		tx.Delete(Key(c, user))
	}
	if len(users) > 0 {
		JoinableOf(c).Unlist(tx, c, users)
	}
	return users
}

// NextDissolution returns a step that deletes up to n of a deleted conversation's members, bans or requests,
// or nil if none is left. The step returns the members whom it took out.
func NextDissolution(s timeline.Source, c conv.Conv, n int) func(*timeline.Tx) []string {
	if head := ChannelList(c).Head(s); head.Floor < head.Seq {
		last := min(head.Seq, head.Floor+uint64(n))
		users := firstListed(s, c, last-head.Floor)
		return func(tx *timeline.Tx) []string {
			ChannelList(c).Trim(tx, last)
			return dropAll(tx, c, users)
		}
	}
	for _, list := range []timeline.Partition{Bans(c), Requests(c)} {
		if rows := s.Scan(list.Prefix("", n)); len(rows) > 0 {
			return func(tx *timeline.Tx) []string {
				for _, row := range rows {
					tx.Delete(list.Key(row.Row))
				}
				return nil
			}
		}
	}
	return nil
}

// Forget deletes all else that a conversation keeps of an erased user, whose record was m.
func Forget(tx *timeline.Tx, c conv.Conv, user string, m Member) {
	former := tx.Get(FormerKey(c, user))
	if former != nil {
		tx.Delete(FormerKey(c, user))
	}
	if m.LastMention > 0 {
		c.MentionsOf(user).Clear(tx)
	}
	if max(m.LastHidden, codec.Decode[formerMember](former).lastHidden) > 0 {
		c.HiddenFrom(user).Clear(tx)
	}
	DropRequest(tx, c, user)
	DropBan(tx, c, user)
}

const MaxBans = 100_000

// Bans has a row for each user who is kept out, until the ban is removed.
func Bans(c conv.Conv) timeline.Partition { return c.Owner.Part("bans") }

type Ban struct {
	Until   api.Time // 0 for good
	Unknown codec.Rest
}

func (b Ban) Holds(now time.Time) bool { return b.Until == 0 || b.Until > api.TimeOf(now) }

func IsBanned(s timeline.Source, c conv.Conv, user string, now time.Time) bool {
	if c.Settings(s).Bans == 0 {
		return false
	}
	record := s.Get(Bans(c).Key(user))
	return record != nil && codec.Decode[Ban](record).Holds(now)
}

func DropBan(tx *timeline.Tx, c conv.Conv, user string) {
	if key := Bans(c).Key(user); c.Settings(tx).Bans > 0 && tx.Get(key) != nil {
		tx.Delete(key)
		c.ChangeSettings(tx, func(set *conv.Settings) { set.Bans-- })
	}
}

const (
	// Pending is the role of one who has asked to join, and has no access.
	Pending     = "pending"
	MaxRequests = 10_000
)

// Requests has an empty row for each user who has asked to join.
func Requests(c conv.Conv) timeline.Partition { return c.Owner.Part("requests") }

func HasAsked(s timeline.Source, c conv.Conv, user string) bool {
	return c.Settings(s).Requests > 0 && s.Get(Requests(c).Key(user)) != nil
}

// DropRequest reports whether there was one.
func DropRequest(tx *timeline.Tx, c conv.Conv, user string) bool {
	if !HasAsked(tx, c, user) {
		return false
	}
	tx.Delete(Requests(c).Key(user))
	c.ChangeSettings(tx, func(set *conv.Settings) { set.Requests-- })
	return true
}
