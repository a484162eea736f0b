// Package relation keeps what two users are to each other. One record for each pair is the truth that
// permission reads. It belongs to their direct conversation, so a message and a block have one order.
package relation

import (
	"strings"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/codec"
)

var (
	escape   = strings.NewReplacer("%", "%25", ":", "%3A")
	unescape = strings.NewReplacer("%25", "%", "%3A", ":")
)

// Conv returns the name of two users' direct conversation.
func Conv(a, b string) string {
	return "conv:" + escape.Replace(min(a, b)) + ":" + escape.Replace(max(a, b))
}

// Parties is the inverse of Conv. Only the spelling that Conv gives is accepted.
func Parties(conv string) (a, b string, ok bool) {
	a, b, _ = strings.Cut(strings.TrimPrefix(conv, "conv:"), ":")
	a, b = unescape.Replace(a), unescape.Replace(b)
	return a, b, Conv(a, b) == conv
}

// Owner owns the pair's record and their direct conversation.
func Owner(a, b string) timeline.Owner { return timeline.NewOwner(Conv(a, b)) }

// Key names the pair's record.
func Key(a, b string) timeline.Key { return KeyIn(Owner(a, b)) }

// KeyIn is Key for a caller that has the owner.
func KeyIn(owner timeline.Owner) timeline.Key { return owner.Key("pair") }

// Stance is what one user has done towards the other.
type Stance uint64

// The bits of a stance are part of the stored format.
const (
	Follows Stance = 1 << iota
	Befriends
	Blocks
	// Wrote is set by a first direct message, and shows the writer's presence to the other.
	Wrote
	// Knocks is set while the user's message request waits for the other to accept it, even after they declined.
	Knocks
	// AsksToFollow is a request to follow a private account. It is never set together with Follows.
	AsksToFollow
)

// ByChat are the bits that the two users' direct chat sets. No list mirrors them, and they raise no version.
const ByChat = Wrote | Knocks

// Has reports whether the stance includes a bit.
func (s Stance) Has(bit Stance) bool { return s&bit != 0 }

// Pair is the record as one of its two users sees it.
type Pair struct {
	Mine, Theirs Stance
	// Version rises with each change that the two users' lists must follow.
	Version uint64
}

// Flipped returns the pair as the other user sees it.
func (p Pair) Flipped() Pair { return Pair{p.Theirs, p.Mine, p.Version} }

// Blocked reports whether either has blocked the other.
func (p Pair) Blocked() bool { return (p.Mine | p.Theirs).Has(Blocks) }

// Friends reports whether both have added the other.
func (p Pair) Friends() bool { return (p.Mine & p.Theirs).Has(Befriends) }

// SeesPresence reports whether the user may see the other's presence.
func (p Pair) SeesPresence() bool { return !p.Blocked() && (p.Friends() || p.Theirs.Has(Wrote)) }

// IsUnaccepted reports whether a message from the user would start their chat, or add to their message request.
func (p Pair) IsUnaccepted() bool {
	return !p.Theirs.Has(Wrote) && (!p.Mine.Has(Wrote) || p.Mine.Has(Knocks))
}

// SightTopic is where the bus says that a user has come to see another's presence. The data is the other's ID.
func SightTopic(user string) string { return "sight:" + user }

// Friendship is how far two users are towards being friends, as one of them sees it.
type Friendship string

// The states of a friendship, as the API names them and the Friends list stores them.
const (
	None     Friendship = "none"
	Outgoing Friendship = "outgoing"
	Incoming Friendship = "incoming"
	Mutual   Friendship = "friends"
)

// Friendship returns the state of the two users' friendship.
func (p Pair) Friendship() Friendship {
	switch {
	case p.Friends():
		return Mutual
	case p.Mine.Has(Befriends):
		return Outgoing
	case p.Theirs.Has(Befriends):
		return Incoming
	}
	return None
}

type pairRecord struct {
	Pair
	unknownFields codec.Rest
}

// Get returns the pair as me sees it.
func Get(s timeline.Source, me, them string) Pair { return Decode(s.Get(Key(me, them)), me, them) }

// Decode is Get for a caller that has the record.
func Decode(record []byte, me, them string) Pair { return codec.Decode[Pair](record).from(me, them) }

// Put stores the pair as me sees it.
func Put(tx *timeline.Tx, me, them string, p Pair) {
	key := Key(me, them)
	record := codec.Decode[pairRecord](tx.Get(key))
	was := record.from(me, them)
	announceSight(tx, me, them, was, p)
	announceSight(tx, them, me, was.Flipped(), p.Flipped())
	record.Pair = p.from(me, them)
	tx.Put(key, codec.Encode(record))
}

func announceSight(tx *timeline.Tx, me, them string, was, now Pair) {
	if now.SeesPresence() && !was.SeesPresence() {
		tx.Publish(bus.Message{Topic: SightTopic(me), Kind: bus.Event, Data: []byte(them)})
	}
}

// from swaps between a user's view and the stored order, in which the lower ID comes first.
func (p Pair) from(me, them string) Pair {
	if me > them {
		return p.Flipped()
	}
	return p
}
