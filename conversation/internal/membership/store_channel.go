package membership

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// channelStore keeps up to a million members as the events of a timeline, and only the admins in the roster.
type channelStore struct{ storeDefaults }

// ListKind lists a channel's members in the order that they first came. An event is empty while its user is away.
var ListKind = timeline.Kind[string]{
	Name: "seats", Author: func(e timeline.Event[string]) string { return e.Value },
	Layout: &timeline.Layout[string]{Encode: codec.Encode[string], Decode: codec.Decode[string]},
}

func ChannelList(c conv.Conv) timeline.Timeline[string] { return ListKind.Of(c.Owner) }

// takePosition gives a returning member their old position, so that coming and going cannot grow the list.
func takePosition(tx *timeline.Tx, c conv.Conv, user string, position uint64) uint64 {
	if position <= ChannelList(c).Head(tx).Floor {
		return ChannelList(c).Append(tx, user).Seq
	}
	ChannelList(c).Put(tx, timeline.Event[string]{Seq: position, ID: ChannelList(c).Event(tx, position).ID, Value: user})
	return position
}

func (channelStore) isCrowd() bool { return true }

func (channelStore) capacity() int { return maxChannelMembers }

// ChangesAtOnce bounds how long one command holds the channel's writer.
func (channelStore) ChangesAtOnce() int { return 512 }

// key gives each member a partition. It is no lookup, so a reader who has seen a change of the channel also
// sees every removal before it.
func (channelStore) key(c conv.Conv, user string) timeline.Key {
	return c.Owner.Part(MemberPrefix + user).Key("member")
}

func (channelStore) exists(s timeline.Source, c conv.Conv) bool { return groupStore{}.exists(s, c) }

// find has nobody in a deleted channel, whose records a job is still removing.
func (channelStore) find(s timeline.Source, c conv.Conv, user string) (Member, bool) {
	record, set := s.Get(Key(c, user)), c.Settings(s)
	m := codec.Decode[Member](record)
	if record != nil && !m.HasOwnMark {
		m.Read = max(m.Read, set.ReadByAll)
	}
	return m, !set.Deleted && record != nil
}

func (channelStore) size(s timeline.Source, c conv.Conv) int {
	return int(ChannelStateOf(s, c).members)
}

func (channelStore) list(tx *timeline.Tx, c conv.Conv, users []string, records []Member) {
	for i := range records {
		records[i].Position, records[i].JoinedAt = takePosition(tx, c, users[i], records[i].Position), c.Changes().Head(tx).Seq
	}
	resize(tx, c, len(users))
}

func (channelStore) Unlist(tx *timeline.Tx, c conv.Conv, users []string) {
	admins := Roster(tx, c)
	if rest := conv.Without(admins, users...); len(rest) < len(admins) {
		putRoster(tx, c, rest)
	}
	resize(tx, c, -len(users))
}

// Dissolve makes every connection read its membership again, and leaves the records to a job.
func (channelStore) Dissolve(tx *timeline.Tx, c conv.Conv) []string {
	changeChannelState(tx, c, func(state *ChannelState) { state.Stale = everyone })
	return nil
}

func (channelStore) Admins(s timeline.Source, c conv.Conv) []string { return Roster(s, c) }

func (channelStore) adminChanged(tx *timeline.Tx, c conv.Conv, user string, isAdmin bool) {
	admins := conv.Without(Roster(tx, c), user)
	if isAdmin {
		admins = append(admins, user)
	}
	if len(admins) > MaxMembers {
		tx.Fail(problem.Invalid.Errorf("a channel may have at most %d admins", MaxMembers))
	}
	putRoster(tx, c, admins)
}

func (channelStore) earliest(s timeline.Source, c conv.Conv) []string { return firstListed(s, c, 2048) }

// firstListed returns the members at the first n positions of a channel's list.
func firstListed(s timeline.Source, c conv.Conv, n uint64) (users []string) {
	floor := ChannelList(c).Head(s).Floor
	for _, e := range ChannelList(c).Events(s, floor+1, floor+n) {
		if !e.Empty {
			users = append(users, e.Value)
		}
	}
	return users
}

func (channelStore) Check(s timeline.Source, c conv.Conv) []check.Finding {
	if s.Get(c.DetailsKey()) == nil {
		return check.Lost(c.Owner, func(tx *timeline.Tx) { timeline.PutJSON(tx, c.DetailsKey(), conv.Details{}) }, "%q lacks the record of its name", c.Name)
	}
	listed := 0
	for e := range ChannelList(c).All(s) {
		listed += min(len(e.Value), 1)
	}
	listing := conv.ChannelsIn(c.Owner.Slot()).Key(c.Name)
	if listed == Size(s, c) && s.Get(listing) != nil {
		return nil
	}
	return check.Found(c.Owner, func(tx *timeline.Tx) {
		resize(tx, c, listed-Size(tx, c))
		tx.Put(listing, nil)
	}, "the member count or listing of %q is wrong", c.Name)
}

// CheckPosition finds an event of a channel's list whose user is no member.
func CheckPosition(s timeline.Source, c conv.Conv, e timeline.Event[string]) []check.Finding {
	m, isMember := Recorded(s, c, e.Value)
	if e.Empty || isMember && m.Position == e.Seq {
		return nil
	}
	return check.Lost(c.Owner, func(tx *timeline.Tx) { ChannelList(c).Remove(tx, e.Seq) }, "%q lacks the record of its member %q", c.Name, e.Value)
}

// CheckMember finds a member whom the list lacks.
func (channelStore) CheckMember(s timeline.Source, c conv.Conv, user string) []check.Finding {
	m, _ := Recorded(s, c, user)
	if ChannelList(c).Event(s, m.Position).Value == user {
		return nil
	}
	return check.Found(c.Owner, func(tx *timeline.Tx) {
		if e := ChannelList(c).Event(tx, m.Position); e.Seq == 0 || !e.Empty {
			m.Position = 0
		}
		m.Position = takePosition(tx, c, user, m.Position)
		Put(tx, c, user, m)
	}, "the member list of %q lacks %q", c.Name, user)
}

// ChannelState is what changes with a channel's members, too often to be kept in its details.
type ChannelState struct {
	members int64
	// Stale is those whose membership has changed since the last change, and goes out with the next.
	Stale   UserSet
	Unknown codec.Rest
}

func channelStateKey(c conv.Conv) timeline.Key { return c.Owner.Key("channel") }

func ChannelStateOf(s timeline.Source, c conv.Conv) ChannelState {
	return codec.Decode[ChannelState](s.Get(channelStateKey(c)))
}

func changeChannelState(tx *timeline.Tx, c conv.Conv, change func(*ChannelState)) {
	state := ChannelStateOf(tx, c)
	change(&state)
	tx.Put(channelStateKey(c), codec.Encode(state))
}

func resize(tx *timeline.Tx, c conv.Conv, by int) {
	changeChannelState(tx, c, func(state *ChannelState) { state.members += int64(by) })
}

// MarkStale makes a user's connections read their membership again before they are pushed anything more.
func MarkStale(tx *timeline.Tx, c conv.Conv, user string) {
	if before := ChannelStateOf(tx, c).Stale; before != everyone {
		changeChannelState(tx, c, func(state *ChannelState) { state.Stale = before.with(user) })
	}
}

// TakeStale returns the users who were marked stale, and unmarks them.
func TakeStale(tx *timeline.Tx, c conv.Conv) UserSet {
	stale := ChannelStateOf(tx, c).Stale
	if stale != "" {
		changeChannelState(tx, c, func(state *ChannelState) { state.Stale = "" })
	}
	return stale
}

// UserSet is four bytes of hash for each of some users. It may seem to hold others too, but lacks none.
type UserSet string

const everyone UserSet = "*"

const (
	maxUserSet  = 4096
	userSetHash = 4
)

func HashOf(user string) uint32 { return uint32(xxhash.Sum64String(user)) }

func (set UserSet) with(user string) UserSet {
	return set.Plus(UserSet(binary.BigEndian.AppendUint32(nil, HashOf(user))))
}

// Plus returns the users of both sets.
func (set UserSet) Plus(other UserSet) UserSet {
	if set == everyone || other == everyone || len(set)+len(other) > maxUserSet*userSetHash {
		return everyone
	}
	return set + other
}

// Test returns a function that says whether the set holds a hash.
func (set UserSet) Test() func(hash uint32) bool {
	hashes := make(map[uint32]bool, len(set)/userSetHash)
	for rest := []byte(set); len(rest) >= userSetHash; rest = rest[userSetHash:] {
		hashes[binary.BigEndian.Uint32(rest)] = true
	}
	return func(hash uint32) bool { return set == everyone || hashes[hash] }
}
