package conversation

import (
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// channelStore keeps up to a million members as the events of a timeline, and only the admins in the roster.
type channelStore struct{ storedRoster }

// seatKind lists a channel's members in the order that they first came. A seat is empty while its user is away.
var seatKind = timeline.Kind[string]{
	Name: "seats", Author: func(e timeline.Event[string]) string { return e.Value },
	Layout: &timeline.Layout[string]{Encode: codec.Encode[string], Decode: codec.Decode[string]},
}

func (c conv) seats() timeline.Timeline[string] { return seatKind.Of(c.owner) }

// takeSeat gives a returning member their old seat, so that coming and going cannot grow the list.
func (c conv) takeSeat(tx *timeline.Tx, user string, seat uint64) uint64 {
	if seat <= c.seats().Head(tx).Floor {
		return c.seats().Append(tx, user).Seq
	}
	c.seats().Put(tx, timeline.Event[string]{Seq: seat, ID: c.seats().Event(tx, seat).ID, Value: user})
	return seat
}

func (channelStore) capacity() int { return maxChannelMembers }

func (channelStore) exists(s timeline.Source, c conv) bool { return groupStore{}.exists(s, c) }

// find has nobody in a deleted channel, whose records a job is still removing.
func (channelStore) find(s timeline.Source, c conv, user string) (member, bool) {
	record := s.Get(c.memberKey(user))
	return codec.Decode[member](record), !c.settings(s).Deleted && record != nil
}

func (channelStore) size(s timeline.Source, c conv) int { return int(c.channelState(s).members) }

func (channelStore) list(tx *timeline.Tx, c conv, users []string, records []member) {
	for i := range records {
		records[i].Seat, records[i].JoinedAt = c.takeSeat(tx, users[i], records[i].Seat), c.changes().Head(tx).Seq
	}
	c.resize(tx, len(users))
}

func (channelStore) unlist(tx *timeline.Tx, c conv, users []string) {
	admins := c.roster(tx)
	if rest := without(admins, users...); len(rest) < len(admins) {
		c.putRoster(tx, rest)
	}
	c.resize(tx, -len(users))
}

func (channelStore) admins(s timeline.Source, c conv) []string { return c.roster(s) }

func (channelStore) adminChanged(tx *timeline.Tx, c conv, user string, isAdmin bool) {
	admins := without(c.roster(tx), user)
	if isAdmin {
		admins = append(admins, user)
	}
	if len(admins) > maxMembers {
		tx.Fail(problem.Invalid.Errorf("a channel may have at most %d admins", maxMembers))
	}
	c.putRoster(tx, admins)
}

func (channelStore) earliest(s timeline.Source, c conv) []string { return c.firstListed(s, 2048) }

// firstListed returns the members at the first n positions of a channel's list.
func (c conv) firstListed(s timeline.Source, n uint64) (users []string) {
	floor := c.seats().Head(s).Floor
	for _, e := range c.seats().Events(s, floor+1, floor+n) {
		if !e.Empty {
			users = append(users, e.Value)
		}
	}
	return users
}

func (channelStore) check(s timeline.Source, c conv) []check.Finding {
	if s.Get(c.detailsKey()) == nil {
		return check.Lost(c.owner, func(tx *timeline.Tx) { timeline.PutJSON(tx, c.detailsKey(), details{}) }, "%q lacks the record of its name", c.name)
	}
	seated := 0
	for e := range c.seats().All(s) {
		seated += min(len(e.Value), 1)
	}
	listing := channelsIn(c.owner.Slot()).Key(c.name)
	if seated == c.size(s) && s.Get(listing) != nil {
		return nil
	}
	return check.Found(c.owner, func(tx *timeline.Tx) {
		c.resize(tx, seated-c.size(tx))
		tx.Put(listing, nil)
	}, "the member count or listing of %q is wrong", c.name)
}

func (c conv) checkSeat(s timeline.Source, seat timeline.Event[string]) []check.Finding {
	m, isMember := c.findMember(s, seat.Value)
	if seat.Empty || isMember && m.Seat == seat.Seq {
		return nil
	}
	return check.Lost(c.owner, func(tx *timeline.Tx) { c.seats().Remove(tx, seat.Seq) }, "%q lacks the record of its member %q", c.name, seat.Value)
}

func (c conv) checkSeated(s timeline.Source, user string) []check.Finding {
	m, _ := c.findMember(s, user)
	if c.kind != channel || c.seats().Event(s, m.Seat).Value == user {
		return nil
	}
	return check.Found(c.owner, func(tx *timeline.Tx) {
		if seat := c.seats().Event(tx, m.Seat); seat.Seq == 0 || !seat.Empty {
			m.Seat = 0
		}
		m.Seat = c.takeSeat(tx, user, m.Seat)
		c.putMember(tx, user, m)
	}, "the member list of %q lacks %q", c.name, user)
}
