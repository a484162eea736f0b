package conversation

import (
	"slices"
	"strings"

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

func splitByNUL(record []byte) []string {
	if len(record) == 0 {
		return nil
	}
	return strings.Split(string(record), "\x00")
}

func joinByNUL(texts []string) []byte { return []byte(strings.Join(texts, "\x00")) }

// without removes some users from a list, in place.
func without(users []string, unwanted ...string) []string {
	if len(unwanted) == 1 { // as it mostly is
		return slices.DeleteFunc(users, func(user string) bool { return user == unwanted[0] })
	}
	set := setOf(unwanted)
	return slices.DeleteFunc(users, func(user string) bool { return set[user] })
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

func setOf(users []string) map[string]bool {
	set := make(map[string]bool, len(users))
	for _, user := range users {
		set[user] = true
	}
	return set
}
