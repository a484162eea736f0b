package conv

import "github.com/imserver/imserver/timeline"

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
