package conversation

import (
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// This file is the only way into a group or a channel, and the only way out. Who may is for its callers.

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

// join adds users who are newcomers, and tells of it.
func (s *Service) join(tx *timeline.Tx, by actor, users []string) error {
	if len(users) == 0 {
		return nil
	}
	if err := s.seat(tx, by, users); err != nil {
		return err
	}
	by.Conv.delivery().membersChanged(s, tx, by, "added", users)
	return nil
}

// checkRoom refuses more members than a kind of conversation may have.
func checkRoom(c conv, size int) error {
	if most := c.joinable().capacity(); size > most {
		return problem.Invalid.Errorf("a %s may have at most %d members", c.kind, most)
	}
	return nil
}

// seat is join without a word to the members.
func (s *Service) seat(tx *timeline.Tx, by actor, users []string) error {
	c := by.Conv
	if err := checkRoom(c, c.size(tx)+len(users)); err != nil {
		return err
	}
	last, set := c.messages().Head(tx).Seq, c.settings(tx)
	fresh := member{Hidden: last, Read: last, Delivered: last}
	if c.rules(tx).History == wholly {
		fresh.Hidden = set.Erased
	}
	c.enrol(tx, users, fresh)
	if len(users) > 0 {
		s.webhooks.added.Emit(tx, c.owner.Slot(), membership{c, users, by.User})
	}
	return nil
}

// enrol is seat without a word to anybody. Each user starts as fresh, but for what they left behind before.
func (c conv) enrol(tx *timeline.Tx, users []string, fresh member) {
	records := slices.Repeat([]member{fresh}, len(users))
	for i, user := range users {
		if m := &records[i]; fresh.Read > 0 { // or nobody can have left
			left := codec.Decode[trace](tx.Get(c.traceKey(user)))
			m.MutedUntil, m.LastSent, m.Seat, m.Reacted, m.LastHidden = left.mutedUntil, left.lastSent, left.seat, left.reacted, left.lastHidden
		}
	}
	c.joinable().list(tx, c, users, records)
	for i, user := range users {
		c.putMember(tx, user, records[i])
		c.dropRequest(tx, user)
	}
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
		if m.Seat != 0 { // as a channel's members have
			c.seats().Remove(tx, m.Seat)
			c.unsettle(tx, user)
		}
		tx.Delete(c.memberKey(user))
		if m.MadeInvites {
			c.endInvites(tx)
		}
	}
	s.unseat(tx, by, users)
	c.delivery().membersChanged(s, tx, by, event, users)
	if !ownerLeft {
		return
	}
	heirs := without(c.heirs(tx), unfit...)
	if len(heirs) > 0 {
		s.setRole(tx, c, heirs[0], roleOwner)
	}
}

// unseat follows the deletion of some members' records.
func (s *Service) unseat(tx *timeline.Tx, by actor, users []string) {
	c := by.Conv
	c.joinable().unlist(tx, c, users)
	s.options.DB.Retract(tx, c.owner)
	s.tell(tx, c, users, news{what: wasRemoved}, nil)
	s.webhooks.removed.Emit(tx, c.owner.Slot(), membership{c, users, by.User})
}

// heirs returns who may take over from an owner, in order: the admins, and then the members who came first.
func (c conv) heirs(s timeline.Source) []string {
	return distinct(append(c.joinable().admins(s, c), c.joinable().earliest(s, c)...))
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
	if isAdmin := to >= roleAdmin; isAdmin != wasAdmin {
		c.joinable().adminChanged(tx, c, user, isAdmin)
	}
}
