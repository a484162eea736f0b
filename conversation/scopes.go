package conversation

import (
	"math"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/timeline"
)

// This file is how search learns what a user may read of all their conversations.

// Listed returns the names of a user's direct chats, groups and channels. They may just have left some.
func Listed(s timeline.Source, user string) (names []string) {
	for _, c := range chatlist.ConversationsOf(s, user) {
		if c.Kind != conv.Thread {
			names = append(names, c.Name)
		}
	}
	return names
}

// Joined is Listed for up to n groups and channels alone.
func Joined(s timeline.Source, user string, n int) []string {
	return chatlist.GroupsAndChannels(s, user, n)
}

// FirstSeq returns where a user may begin to read a direct chat, a group or a channel. It is above every seq if they
// are not a member.
func FirstSeq(s timeline.Source, user, name string) uint64 {
	if m, found := membership.Find(s, conv.ParseStored(s, name), user); found {
		return m.Floor() + 1
	}
	return math.MaxInt64
}

// ScopeAt returns a message's Content.Scope without reading the message. It is zero in a thread that is gone.
func ScopeAt(s timeline.Source, name string, seq uint64) Scope {
	c := conv.ParseStored(s, name)
	if c.Kind != conv.Thread {
		return Scope{name, seq}
	}
	parent, _ := c.Parent(s)
	return Scope{parent.Conv.Name, parent.Seq}
}
