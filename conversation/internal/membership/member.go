// Package membership says who is a member of a conversation, and what a member may see and do. A Store keeps the
// members of each kind. Nothing here tells anybody of a change: that is for the command that makes it.
package membership

import (
	"slices"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// Role orders what members may do.
type Role uint8

const (
	RoleMember Role = iota
	RoleAdmin
	RoleOwner
	RoleBackend // never stored
	roleVisitor // never stored, and only ever read with
)

func roleNames() []string { return []string{"member", "admin", "owner"} }

func (r Role) String() string { return append(roleNames(), "", "")[r] }

// Member is one user's record in a conversation. In a direct one or a thread, no record is the zero member.
type Member struct {
	Role Role
	// Hidden is how many messages came before the member joined, if they may not read those.
	Hidden          uint64
	Read, Delivered uint64
	LastMention     uint64
	Muted, Pinned   bool

	Archived bool
	// The member has cleared all up to Cleared from their own view, and hidden single messages up to LastHidden.
	Cleared, LastHidden uint64
	// MutedUntil is when an admin lets them write again. LastSent is kept only in slow mode.
	MutedUntil, LastSent api.Time
	MadeInvites          bool

	// Position is their event in a channel's list of members, and JoinedAt how many changes it had had by then.
	// In a group, JoinedAt is the first event of its log that came after they joined.
	Position, JoinedAt uint64
	// Reacted says that some of a channel's messages look different to them.
	Reacted bool
	// NotedRun is one more than the number of the last footprint that they left here.
	NotedRun uint64
	// RequestMessages counts what they have sent in their message request.
	RequestMessages uint64
	// HasOwnMark says that an import gave them a read mark, which Settings.ReadByAll does not move.
	HasOwnMark bool
	// Notify is empty for the default. SnoozedUntil is zero once its job has ended it.
	Notify, Draft string
	SnoozedUntil  api.Time
	// Unattended has the seqs of their own messages that did not move Read. It is encoded, which keeps members comparable.
	Unattended string

	Unknown codec.Rest
}

// Floor is the last message before those that the member is shown.
func (m Member) Floor() uint64 { return max(m.Hidden, m.Cleared) }

// ReadThrough is the last message that cannot be unread.
func (m Member) ReadThrough() uint64 { return max(m.Read, m.Cleared) }

// maxUnattended bounds a member's record. A message past it moves their mark.
const maxUnattended = 256

// UnattendedSeqs returns the member's own messages that are above their mark.
func (m Member) UnattendedSeqs() (seqs []uint64) {
	for r := codec.Reader(m.Unattended); len(r) > 0; {
		if seq := r.Uint(); seq > m.ReadThrough() {
			seqs = append(seqs, seq)
		}
	}
	return seqs
}

// AddUnattended reports whether there was room for another.
func (m *Member) AddUnattended(seq uint64) bool {
	var encoded codec.Writer
	seqs := append(m.UnattendedSeqs(), seq)
	for _, own := range seqs {
		encoded = encoded.Uint(own)
	}
	m.Unattended = string(encoded)
	return len(seqs) <= maxUnattended
}

const MemberPrefix = "member/"

func Put(tx *timeline.Tx, c conv.Conv, user string, m Member) {
	tx.Put(Key(c, user), codec.Encode(m))
}

// FindAll is Find for many users. It returns nil for those who are not members.
func FindAll(s timeline.Source, c conv.Conv, users []string) []*Member {
	Prefetch(s, c, users)
	return timeline.Map(s, users, func(user string) *Member {
		if m, found := Find(s, c, user); found {
			return &m
		}
		return nil
	})
}

// ActiveMute returns MutedUntil, or zero if that has passed.
func (m Member) ActiveMute() api.Time {
	if m.MutedUntil <= api.TimeOf(time.Now()) {
		return 0
	}
	return m.MutedUntil
}

// ParseRole takes a name that a request's tag has checked, or nil.
func ParseRole(name *string) *Role {
	if name == nil {
		return nil
	}
	return new(Role(slices.Index(roleNames(), *name)))
}

// WhoMayRead returns those of some users who are members, and may read a message.
func WhoMayRead(s timeline.Source, c conv.Conv, users []string, seq uint64) []string {
	Prefetch(s, c, users)
	if c.Kind == conv.Thread {
		Prefetch(s, c.Host(s), users)
	}
	return timeline.Filter(s, users, func(user string) bool {
		m, found := Find(s, c, user)
		return found && seq > m.Hidden
	})
}

func Prefetch(s timeline.Source, c conv.Conv, users []string) {
	keys := make([]timeline.Key, len(users))
	for i, user := range users {
		keys[i] = Key(c, user)
	}
	s.Prefetch(keys...)
}
