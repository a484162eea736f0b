package conversation

import (
	"bytes"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// This file lays out the facts that a conversation owns. What each user keeps of them is in entry.go.

// MessageKind names the timelines of messages.
const MessageKind = "msg"

var messageKind = timeline.Kind[stored]{
	Name: MessageKind, Author: func(e timeline.Event[stored]) string { return e.Value.from },
	Layout: &timeline.Layout[stored]{Encode: stored.encode, Decode: decodeStored, SweepsItself: true, Time: sentAt},
}

func (c conv) messages() timeline.Timeline[stored] { return messageKind.Of(c.owner) }

// channelReactionParts keeps a partition small when a million members react to one message.
const channelReactionParts = 16

// reactionParts have a row for each user who has reacted to a message, with their emoji split by NUL.
func (c conv) reactionParts(seq uint64) []timeline.Partition {
	name := "reactions/" + strconv.FormatUint(seq, 10)
	if c.kind != channel {
		return []timeline.Partition{c.owner.Part(name)}
	}
	parts := make([]timeline.Partition, channelReactionParts)
	for i := range parts {
		parts[i] = c.owner.Part(name + "/" + strconv.Itoa(i))
	}
	return parts
}

func (c conv) reactionsKey(seq uint64, user string) timeline.Key {
	parts := c.reactionParts(seq)
	return parts[xxhash.Sum64String(user)%uint64(len(parts))].Key(user)
}

// quiet holds the messages that never count as unread: announcements and recalled ones.
func (c conv) quiet() seqSet { return seqSet{c.owner.Part("quiet")} }

// mentionsOf holds the messages that name a user, unless across a block.
func (c conv) mentionsOf(user string) seqSet { return seqSet{c.owner.Part("mentions/" + user)} }

// hiddenFrom holds the messages that a user has deleted for themself.
func (c conv) hiddenFrom(user string) seqSet { return seqSet{c.owner.Part("hidden/" + user)} }

// details is what describes a group or a channel. It outlives the last member.
type details struct {
	Name   string     `json:"name,omitzero"`
	Avatar string     `json:"avatar,omitzero"`
	Custom api.Custom `json:"custom,omitzero"`
	// Members counts a group's. A channel's change too often, and are counted in its channelState.
	Members int                    `json:"members"`
	Later   timeline.UnknownFields `json:",embed"`
}

func (c conv) detailsKey() timeline.Key { return c.owner.Key("group") }

func (c conv) details(s timeline.Source) details {
	d, _ := timeline.GetJSON[details](s, c.detailsKey())
	return d
}

// rosterKey names some users in the order that they came, split by NUL: one read for a whole fan-out.
// They are a group's members, a thread's followers, or a channel's admins and owner.
func (c conv) rosterKey() timeline.Key { return c.owner.Key("roster") }

func (c conv) roster(s timeline.Source) []string {
	switch {
	case c.kind != direct:
		return splitByNUL(s.Get(c.rosterKey()))
	case c.a == c.b:
		return []string{c.a}
	}
	return []string{c.a, c.b}
}

func splitByNUL(record []byte) []string {
	if len(record) == 0 {
		return nil
	}
	return strings.Split(string(record), "\x00")
}

func joinByNUL(texts []string) []byte { return []byte(strings.Join(texts, "\x00")) }

func (c conv) putRoster(tx *timeline.Tx, users []string) {
	tx.Put(c.rosterKey(), joinByNUL(users))
	if c.kind == group {
		d := c.details(tx)
		d.Members = len(users)
		timeline.PutJSON(tx, c.detailsKey(), d)
	}
}

func without(users []string, user string) []string {
	return slices.DeleteFunc(users, func(other string) bool { return other == user })
}

// smallAudience is how many users may be told of every single change to a message.
const smallAudience = 16

func (c conv) isLarge(s timeline.Source) bool {
	return c.kind == channel || c.kind != direct && bytes.Count(s.Get(c.rosterKey()), []byte{0}) >= smallAudience
}

// audience returns those whose sync has a message: the members who may read it, a thread's followers who
// may, or those whom a channel's message mentions.
func (c conv) audience(s timeline.Source, seq uint64) []string {
	if c.kind == channel {
		return c.whoMayRead(s, c.mentioned(s, seq), seq)
	}
	users := c.roster(s)
	if c.kind != group || c.settings(s).HistoryWasOpen {
		return c.whoMayRead(s, users, seq)
	}
	// Otherwise they joined before it, so they head the roster.
	joinedLater := func(i int) bool {
		m, _ := c.findMember(s, users[i])
		return m.Hidden >= seq
	}
	if len(users) == 0 || !joinedLater(len(users)-1) {
		return users
	}
	return users[:sort.Search(len(users), joinedLater)]
}

func (c conv) whoMayRead(s timeline.Source, users []string, seq uint64) (readers []string) {
	for i, m := range c.findMembers(s, users) {
		if m != nil && seq > m.Hidden {
			readers = append(readers, users[i])
		}
	}
	return readers
}

// mentioned returns those who have a message among their mentions.
func (c conv) mentioned(s timeline.Source, seq uint64) (users []string) {
	m := c.messages().Event(s, seq).Value
	if !m.is(namesOthers) {
		return nil
	}
	named := distinct(m.parse(s).Mentions)
	for i, has := range timeline.Map(s, named, func(user string) bool { return c.mentionsOf(user).has(s, seq) }) {
		if has {
			users = append(users, named[i])
		}
	}
	return users
}

// distinct keeps the first of each user.
func distinct(users []string) []string {
	seen := make(map[string]bool, len(users))
	return slices.DeleteFunc(slices.Clone(users), func(user string) bool {
		repeated := seen[user]
		seen[user] = true
		return repeated
	})
}
