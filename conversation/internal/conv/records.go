package conv

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// NeverUnread holds the messages that never count as unread: announcements and recalled ones.
func (c Conv) NeverUnread() seqSet { return seqSet{c.Owner.Part("quiet")} }

// MentionsOf holds the messages that name a user, unless across a block.
func (c Conv) MentionsOf(user string) seqSet { return seqSet{c.Owner.Part("mentions/" + user)} }

// MentionsOfAll holds the messages that mention every member.
func (c Conv) MentionsOfAll() seqSet { return seqSet{c.Owner.Part("mentions")} }

// Having holds the messages that have one sort of attachment, or a link.
func (c Conv) Having(sort string) seqSet { return seqSet{c.Owner.Part("has/" + sort)} }

// NotifiedOfAll holds the positions of a channel's members who want a push for every message, and of some who have left.
func (c Conv) NotifiedOfAll() seqSet { return seqSet{c.Owner.Part("notified")} }

// HiddenFrom holds the messages that a user has deleted for themself.
func (c Conv) HiddenFrom(user string) seqSet { return seqSet{c.Owner.Part("hidden/" + user)} }

// Details is what describes a group or a channel. It outlives the last member.
type Details struct {
	Name   string     `json:"name,omitzero"`
	Avatar string     `json:"avatar,omitzero"`
	Custom api.Custom `json:"custom,omitzero"`
	// Members counts a group's. A channel's change too often, and are counted in its ChannelState.
	Members int                    `json:"members"`
	Unknown timeline.UnknownFields `json:",embed"`
}

func (c Conv) DetailsKey() timeline.Key { return c.Owner.Key("group") }

func (c Conv) Details(s timeline.Source) Details {
	d, _ := timeline.GetJSON[Details](s, c.DetailsKey())
	return d
}

func (c Conv) ParentKey() timeline.Key { return c.Owner.Key("parent") }

// Parent returns the message that a thread hangs from, and whether there is such a thread.
func (c Conv) Parent(s timeline.Source) (MessageRef, bool) {
	record := s.Get(c.ParentKey())
	if record == nil {
		return MessageRef{}, false
	}
	ref := codec.Decode[SeqRef](record)
	return MessageRef{ParseStored(s, ref.Conv), ref.Seq}, true
}

// Host returns the conversation whose rules apply: a thread's parent, and otherwise c itself.
func (c Conv) Host(s timeline.Source) Conv {
	if c.Kind == Thread {
		if parent, exists := c.Parent(s); exists {
			return parent.Conv
		}
	}
	return c
}

// Change is a new message, or with a version, a changed one.
type Change struct {
	Seq, Version uint64
	// Stale is the membership.UserSet of those whose membership has changed since the change before.
	Stale string
}

var ChangeKind = timeline.Kind[Change]{Name: "changes", Author: timeline.Nobody[Change], Layout: &timeline.Layout[Change]{
	Encode: codec.Encode[Change], Decode: codec.Decode[Change], Directory: ChannelsIn, Owner: ownerNamed,
}}

func ownerNamed(name string) timeline.Owner {
	c, _ := Parse(name) // it was checked before it was stored
	return c.Owner
}

func (c Conv) Changes() timeline.Timeline[Change] { return ChangeKind.Of(c.Owner) }

// ChannelsIn has an empty row for each channel of a slot.
func ChannelsIn(slot timeline.Slot) timeline.Partition { return slot.Owner("channels").Home() }

// Settings is a conversation's rules, and the little else that commands read with them. The zero settings
// are a group's defaults, and most conversations have no record.
type Settings struct {
	Join, Invite, Post, History string
	SlowModeSeconds             uint64

	// HistoryWasOpen says that a member may have joined with all of the history.
	HistoryWasOpen bool
	// Concealed is the last message that any member has hidden or cleared. A channel does not keep it.
	Concealed uint64
	// Bans and Requests count the rows of those lists.
	Bans, Requests int64

	// Deleted is set by the backend, which erases the messages through Erased. Erasing lasts until they are gone.
	Deleted, Erasing bool
	Erased           uint64

	RetentionSeconds uint64
	Expiry           Expiry

	// Team is whose a group or a channel is, until its key is used again. Listed puts it in that team's directory.
	Team   string
	Listed bool

	// ReadByAll is how far an import has marked a channel as read, in place of writing to each member.
	ReadByAll uint64
	// MentionAll is who may mention everyone, and LastMentionOfAll the last message that did.
	MentionAll       string
	LastMentionOfAll uint64
	// RetentionBy is who chose RetentionSeconds.
	RetentionBy Side

	Unknown codec.Rest
}

// Side is whose changes of retention are counted together.
type Side uint8

const (
	NoSide     Side = iota // the conversation's creation, the clock, or format 2
	FirstSide              // a direct chat's first user, or a group's owner; and the backend
	SecondSide             // a direct chat's second user, or a group's admins
)

func (c Conv) SettingsKey() timeline.Key { return c.Owner.Key("settings") }

func (c Conv) Settings(s timeline.Source) Settings {
	return codec.Decode[Settings](s.Get(c.SettingsKey()))
}

// Team returns whose a conversation is, or an empty string if it has no team. A thread is its parent's.
func (c Conv) Team(s timeline.Source) string {
	if c.Kind == Direct {
		return ""
	}
	return c.Host(s).Settings(s).Team
}

func (c Conv) ChangeSettings(tx *timeline.Tx, change func(*Settings)) {
	before := c.Settings(tx)
	after := before
	change(&after)
	if after != before {
		tx.Put(c.SettingsKey(), codec.Encode(after))
	}
}

// The values of the settings.
const (
	ByInvitation = "invite"
	OnRequest    = "request"
	Open         = "open"

	Admins  = "admins"
	Members = "members"
	Nobody  = "nobody"

	fromJoining = "joined"
	AllHistory  = "all"
)

// ShownSettings has only RetentionSeconds for a direct conversation.
type ShownSettings struct {
	Join             string  `json:"join,omitzero" is:"enum=invite|open|request"`
	Invite           string  `json:"invite,omitzero" is:"enum=admins|members"`
	Post             string  `json:"post,omitzero" is:"enum=members|admins|nobody"`
	History          string  `json:"history,omitzero" is:"enum=joined|all"`
	MentionAll       string  `json:"mention_all,omitzero" is:"enum=admins|members"`
	SlowModeSeconds  *uint64 `json:"slow_mode_seconds,omitzero"`
	Listed           *bool   `json:"listed,omitzero"`
	RetentionSeconds uint64  `json:"retention_seconds" doc:"How long a new message lasts, or 0."`
}

func (ShownSettings) Schema() api.Schema { return api.Schema{Name: "Settings"} }

// Rules returns the settings with the defaults filled in.
func (c Conv) Rules(s timeline.Source) ShownSettings {
	set, history := c.Settings(s), fromJoining
	if !c.IsJoined() {
		return ShownSettings{RetentionSeconds: set.RetentionSeconds}
	}
	if c.Kind == Channel {
		history = AllHistory
	}
	return ShownSettings{
		cmp.Or(set.Join, ByInvitation), cmp.Or(set.Invite, Admins), cmp.Or(set.Post, Members), cmp.Or(set.History, history),
		cmp.Or(set.MentionAll, Admins), &set.SlowModeSeconds, &set.Listed, set.RetentionSeconds,
	}
}

// Expiry is the part of a conversation's settings that outlives a change of them.
type Expiry struct {
	// Through is the last message before which all have been dropped.
	Through uint64
	// Due is when the next sweep is, or zero if none is planned.
	Due api.Time
	// Periods has the latest ones. It is encoded, which keeps settings comparable.
	Periods string
}

const seqsPerRow = 4096

// seqSet is a set of message numbers, kept as rows of bits.
type seqSet struct{ partition timeline.Partition }

func (set seqSet) key(seq uint64) timeline.Key {
	return set.partition.Key(timeline.ID(seq / seqsPerRow).Row())
}

func (set seqSet) Put(tx *timeline.Tx, seq uint64, present bool) {
	stored, at, bit := tx.Get(set.key(seq)), int(seq%seqsPerRow/8), byte(1)<<(seq%8)
	row := make([]byte, max(len(stored), at+1))
	copy(row, stored)
	row[at] &^= bit
	if present {
		row[at] |= bit
	}
	if slices.Max(row) != 0 {
		tx.Put(set.key(seq), row)
	} else if stored != nil {
		tx.Delete(set.key(seq))
	}
}

func (set seqSet) Clear(tx *timeline.Tx) { tx.DeleteRange(set.partition, "\x00", "\xff") }

func (set seqSet) Has(s timeline.Source, seq uint64) bool {
	row, at := s.Get(set.key(seq)), int(seq%seqsPerRow/8)
	return at < len(row) && row[at]&(1<<(seq%8)) != 0
}

// Last returns the n highest numbers in a span, the highest first. No row is empty, so it reads about n at most.
func (set seqSet) Last(s timeline.Source, within timeline.Span, n int) (found []uint64) {
	if within.Len() == 0 {
		return nil
	}
	rows := timeline.Range{Partition: set.partition, From: set.key(within.First).Row, Until: set.key(within.Last).Row + "\x00", Reverse: true, Limit: n + 1}
	for _, row := range s.Scan(rows) {
		for bit := 8*len(row.Value) - 1; bit >= 0 && len(found) < n; bit-- {
			seq := uint64(timeline.RowID(row.Row))*seqsPerRow + uint64(bit)
			if row.Value[bit/8]&(1<<(bit%8)) != 0 && within.First <= seq && seq <= within.Last {
				found = append(found, seq)
			}
		}
	}
	return found
}

// Count returns how many numbers are within some spans, and in none of the other sets. It reads each row once.
func (set seqSet) Count(s timeline.Source, within timeline.Spans, others ...seqSet) (n uint64) {
	var starts []uint64 // the first number of each row
	var keys []timeline.Key
	for _, span := range within {
		for start := span.First - span.First%seqsPerRow; start <= span.Last; start += seqsPerRow {
			if len(starts) == 0 || starts[len(starts)-1] != start {
				starts, keys = append(starts, start), append(keys, set.key(start))
			}
		}
	}
	s.Prefetch(keys...)
	for row, key := range keys {
		for i, eight := range s.Get(key) {
			first := starts[row] + 8*uint64(i)
			if first+8 <= within[0].First || first > within[len(within)-1].Last {
				continue
			}
			for ; eight != 0; eight &= eight - 1 {
				seq := first + uint64(bits.TrailingZeros8(eight))
				if within.Has(seq) && !slices.ContainsFunc(others, func(other seqSet) bool { return other.Has(s, seq) }) {
					n++
				}
			}
		}
	}
	return n
}
