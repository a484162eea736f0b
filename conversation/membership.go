package conversation

import (
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// This file is the only way into a group or a channel, and the only way out. Who may is for its callers.

// seatKind lists a channel's members in the order that they first came. A seat is empty while its user is away.
var seatKind = timeline.Kind[string]{
	Name: "seats", Author: func(e timeline.Event[string]) string { return e.Value },
	Layout: &timeline.Layout[string]{Encode: codec.Encode[string], Decode: codec.Decode[string]},
}

func (c conv) seats() timeline.Timeline[string] { return seatKind.Of(c.owner) }

// trace is what a member cannot shed by leaving and coming back.
type trace struct {
	mutedUntil, lastSent api.Time
	seat                 uint64
	reacted              bool
	lastHidden           uint64
}

func (c conv) traceKey(user string) timeline.Key { return c.owner.Lookup("trace\x00" + user) }

// newcomers returns those of some users who are neither members nor banned.
func (c conv) newcomers(tx *timeline.Tx, users []string) []string {
	return slices.DeleteFunc(slices.Clone(users), func(user string) bool {
		_, isMember := c.findMember(tx, user)
		return isMember || c.isBanned(tx, user)
	})
}

// join adds users who are newcomers. A group announces them.
func (s *Service) join(tx *timeline.Tx, by actor, users []string) error {
	if len(users) == 0 {
		return nil
	}
	err := s.seat(tx, by, users)
	if by.Conv.kind == group {
		s.announce(tx, by, "added", users...)
	}
	return err
}

// seat is join without the announcement.
func (s *Service) seat(tx *timeline.Tx, by actor, users []string) error {
	c := by.Conv
	if size := c.size(tx) + len(users); size > maxChannelMembers || c.kind == group && size > maxMembers {
		return errFull(c.kind)
	}
	last, set := c.messages().Head(tx).Seq, c.settings(tx)
	fresh := member{Hidden: last, Read: last, Delivered: last}
	if c.rules(tx).History == wholly {
		fresh.Hidden = set.Erased
	}
	c.enrol(tx, users, fresh)
	if c.kind == channel {
		s.tell(tx, c, users, news{what: wasJoined, user: by.User}, nil)
	}
	if len(users) > 0 {
		s.webhooks.added.Emit(tx, c.owner.Slot(), membership{c, users, by.User})
	}
	return nil
}

// enrol is seat without a word to anybody. Each user starts as fresh, but for what they left behind before.
func (c conv) enrol(tx *timeline.Tx, users []string, fresh member) {
	for _, user := range users {
		m := fresh
		if fresh.Read > 0 { // or nobody can have left
			left := codec.Decode[trace](tx.Get(c.traceKey(user)))
			m.MutedUntil, m.LastSent, m.Seat, m.Reacted, m.LastHidden = left.mutedUntil, left.lastSent, left.seat, left.reacted, left.lastHidden
		}
		if c.kind == channel {
			m.Seat, m.JoinedAt = c.takeSeat(tx, user, m.Seat), c.changes().Head(tx).Seq
		}
		c.putMember(tx, user, m)
		c.dropRequest(tx, user)
	}
	if c.kind == channel {
		c.resize(tx, len(users))
	} else {
		c.putRoster(tx, append(c.roster(tx), users...))
	}
}

// takeSeat gives a returning member their old seat, so that coming and going cannot grow the list.
func (c conv) takeSeat(tx *timeline.Tx, user string, seat uint64) uint64 {
	if seat <= c.seats().Head(tx).Floor {
		return c.seats().Append(tx, user).Seq
	}
	c.seats().Put(tx, timeline.Event[string]{Seq: seat, ID: c.seats().Event(tx, seat).ID, Value: user})
	return seat
}

// remove takes members out, and a group announces it as event. If the owner is among them, the first heir
// who is not unfit takes over.
func (s *Service) remove(tx *timeline.Tx, by actor, users []string, event string, unfit []string) {
	c, ownerLeft := by.Conv, false
	for _, user := range users {
		m, _ := c.findMember(tx, user)
		ownerLeft = ownerLeft || m.Role == roleOwner
		if left := (trace{m.MutedUntil, m.LastSent, m.Seat, m.Reacted, m.LastHidden}); left != (trace{}) || tx.Get(c.traceKey(user)) != nil {
			tx.Put(c.traceKey(user), codec.Encode(left))
		}
		if m.MutedUntil != 0 || m.LastHidden != 0 { // which a new user of the ID must not inherit
			s.noteStranger(tx, c, user)
		}
		if c.kind == channel {
			c.seats().Remove(tx, m.Seat)
			c.unsettle(tx, user)
		}
		tx.Delete(c.memberKey(user))
		if m.MadeInvites {
			c.endInvites(tx)
		}
	}
	s.unseat(tx, by, users)
	if c.kind == group {
		s.announce(tx, by, event, users...)
	}
	if !ownerLeft {
		return
	}
	heirs := slices.DeleteFunc(c.heirs(tx), func(user string) bool { return slices.Contains(unfit, user) })
	if len(heirs) > 0 {
		s.setRole(tx, c, heirs[0], roleOwner)
	}
}

// unseat follows the deletion of some members' records.
func (s *Service) unseat(tx *timeline.Tx, by actor, users []string) {
	c, gone := by.Conv, setOf(users)
	if before := c.roster(tx); slices.ContainsFunc(before, func(user string) bool { return gone[user] }) {
		c.putRoster(tx, slices.DeleteFunc(before, func(user string) bool { return gone[user] }))
	}
	if c.kind == channel {
		c.resize(tx, -len(users))
	}
	s.options.DB.Retract(tx, c.owner)
	s.tell(tx, c, users, news{what: wasRemoved}, nil)
	s.webhooks.removed.Emit(tx, c.owner.Slot(), membership{c, users, by.User})
}

// channelHeirs is how many of a channel's seats are looked at for an heir.
const channelHeirs = 2048

// heirs returns who may take over from an owner, in order: the admins, and then the members who came first.
func (c conv) heirs(s timeline.Source) []string {
	users := c.roster(s)
	if c.kind == channel {
		floor := c.seats().Head(s).Floor
		for _, e := range c.seats().Events(s, floor+1, floor+channelHeirs) {
			if !e.Empty {
				users = append(users, e.Value)
			}
		}
		return distinct(users)
	}
	return distinct(append(c.admins(s), users...))
}

// admins returns the admins and the owner.
func (c conv) admins(s timeline.Source) (found []string) {
	users := c.roster(s)
	if c.kind == channel {
		return users
	}
	for i, m := range c.findMembers(s, users) {
		if m != nil && m.Role >= roleAdmin {
			found = append(found, users[i])
		}
	}
	return found
}

func (s *Service) setRole(tx *timeline.Tx, c conv, user string, to role) {
	c.storeRole(tx, user, to)
	s.tell(tx, c, []string{user}, news{what: wasUpdated}, nil)
}

func (c conv) storeRole(tx *timeline.Tx, user string, to role) {
	m, _ := c.findMember(tx, user)
	wasAdmin := m.Role >= roleAdmin
	m.Role = to
	c.putMember(tx, user, m)
	if m.MadeInvites {
		c.endInvites(tx)
	}
	if c.kind != channel || wasAdmin == (to >= roleAdmin) {
		return
	}
	roster := without(c.roster(tx), user)
	if to >= roleAdmin {
		roster = append(roster, user)
	}
	if len(roster) > maxMembers {
		tx.Fail(problem.Invalid.Errorf("a channel may have at most %d admins", maxMembers))
	}
	c.putRoster(tx, roster)
}
