package conv

import (
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// NewsType says what has happened. The numbers are stored.
type NewsType uint8

const (
	WasSent NewsType = iota + 1
	WasAnnounced
	WasChanged
	WasRecalled
	WasRead
	WasDelivered
	WasConfigured // the member's own settings
	WasUpdated    // the group, or the member's role in it
	WasRemoved
	WasJoined // a channel
	WasHidden
	WasCleared
	WasRequested
	WasExpired  // some messages, or a whole thread, as also for one who stops following it. It makes no sync event
	WasImported // messages, or the member. It makes no sync event
)

func (t NewsType) CarriesMessage() bool {
	return t == WasSent || t == WasAnnounced || t == WasChanged || t == WasRecalled
}

// MayChangeTotal reports whether news other than a new message may change a member's total unread.
func (t NewsType) MayChangeTotal() bool {
	return t == WasRecalled || t == WasRead || t == WasConfigured || t == WasHidden || t == WasCleared || t == WasExpired || t == WasImported
}

// News is what flows from a conversation to a member. It reaches each in order and exactly once, which
// is what lets a member's entry count unread messages by itself.
type News struct {
	Conv string
	Seq  uint64
	User string // the message's author, whose mark it is, who added the member, or who asks to join
	What NewsType
	ID   timeline.ID // of a new message

	Unread                  uint64 // after a read mark, hiding, clearing or expiry
	Muted, Pinned, Archived bool
	Version                 uint64 // of a changed message, if later news may supersede this
	Team                    string // of the conversation
	// RequestedOf is the user for whom a direct chat is a message request, if there is one.
	RequestedOf string
	// Customised goes with Muted, Pinned and Archived.
	Customised bool
}

// Logged is an event of a large group's log: encoded News for its members who are away. It is for all but
// some Users, split by NUL, or for those Only.
type Logged struct {
	News  []byte
	Only  bool
	Users []byte
}

func (l Logged) IsFor(user string) bool { return HasByNUL(l.Users, user) == l.Only }

// LogKind holds references only, as the sync timelines that it stands in for do.
var LogKind = timeline.Kind[Logged]{Name: "news", Author: timeline.Nobody[Logged], Layout: &timeline.Layout[Logged]{
	Encode: codec.Encode[Logged], Decode: codec.Decode[Logged], Directory: LogsIn, Owner: ownerNamed,
}}

func (c Conv) Log() timeline.Timeline[Logged] { return LogKind.Of(c.Owner) }

// LogsIn has an empty row for each group of a slot that has a log, by which retention finds it.
func LogsIn(slot timeline.Slot) timeline.Partition { return slot.Owner("logs").Home() }

// SeqRef is the reference of most of chat's sync events.
type SeqRef struct {
	Conv         string
	Seq, Version uint64
}

const (
	MessageCreated = "message.created"
	MessageUpdated = "message.updated"
)

// UpdatesKey names the record of a message whose changes are being held back from a large audience.
func UpdatesKey(ref MessageRef) timeline.Key {
	return ref.Conv.Owner.Part("updates").Key(timeline.ID(ref.Seq).Row())
}

// IsSuperseded reports whether news of a later version than this has been sent.
func IsSuperseded(s timeline.Source, ref SeqRef) bool {
	c := ParseStored(s, ref.Conv)
	if ref.Version == 0 || c.Messages().Event(s, ref.Seq).Value.Version() <= ref.Version {
		return false
	}
	if c.Kind == Direct {
		return true
	}
	sent, holding := timeline.Held(s, UpdatesKey(MessageRef{c, ref.Seq}))
	return !holding || sent > ref.Version
}
