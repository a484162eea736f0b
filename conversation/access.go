package conversation

import (
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

// This file says who is a member, and what a member may see and do.

type role uint8

const (
	roleMember role = iota
	roleAdmin
	roleOwner
	roleBackend // never stored
)

func roleNames() []string { return []string{"member", "admin", "owner"} }

func (r role) String() string { return append(roleNames(), "")[r] }

// member is one user's standing in a conversation. In a direct one or a thread, no record is the zero member.
type member struct {
	Role role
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

	// Seat is their event in a channel's list of members, and JoinedAt how many changes it had had by then.
	Seat, JoinedAt uint64
	// Reacted says that some of a channel's messages look different to them.
	Reacted bool
	// NotedRun is one more than the number of the last footprint that they left here.
	NotedRun uint64

	Later codec.Rest
}

// floor is the last message before those that the member is shown.
func (m member) floor() uint64 { return max(m.Hidden, m.Cleared) }

// settled is the last message that cannot be unread.
func (m member) settled() uint64 { return max(m.Read, m.Cleared) }

const memberPrefix = "member/"

func (c conv) putMember(tx *timeline.Tx, user string, m member) {
	tx.Put(c.memberKey(user), codec.Encode(m))
}

// findMembers is findMember for many users. It returns nil for those who are not members.
func (c conv) findMembers(s timeline.Source, users []string) []*member {
	return timeline.Map(s, users, func(user string) *member {
		if m, found := c.findMember(s, user); found {
			return &m
		}
		return nil
	})
}

// host returns the conversation whose rules apply: a thread's parent, and otherwise c itself.
func (c conv) host(s timeline.Source) conv {
	if c.kind == thread {
		if parent, exists := c.parent(s); exists {
			return parent.Conv
		}
	}
	return c
}

func (c conv) notFound() error { return problem.NotFound.Errorf("%s does not exist", c.name) }

// member is findMember for a caller, who is refused if they are not one. The backend may read all there is.
func (a actor) member(s timeline.Source) (member, error) {
	c := a.Conv
	if a.User == backend {
		if !c.exists(s) {
			return member{}, c.notFound()
		}
		return member{Role: roleBackend, Hidden: c.settings(s).Erased, Read: c.messages().Head(s).Seq}, nil
	}
	m, found := c.findMember(s, a.User)
	switch {
	case found:
		return m, nil
	case c.kind != direct && !c.exists(s):
		return m, c.notFound()
	}
	return m, errNotMember
}

// admin is member for what takes an admin. doing completes "only an admin may".
func (a actor) admin(s timeline.Source, doing string) (member, error) {
	m, err := a.member(s)
	if err == nil && m.Role < roleAdmin {
		err = problem.Forbidden.Errorf("only a group admin may %s", doing)
	}
	return m, err
}

// shows reports whether a member is shown a message.
func (a actor) shows(s timeline.Source, m member, seq uint64) bool {
	return a.keeps(s, m, seq) && !a.Conv.hasExpired(s, seq)
}

// keeps is shows for a message that is known not to have expired.
func (a actor) keeps(s timeline.Source, m member, seq uint64) bool {
	return seq > m.floor() && (seq > m.LastHidden || !a.Conv.hiddenFrom(a.User).has(s, seq))
}

// maySee reports whether a user who was sent news of a message is still shown it.
func (a actor) maySee(s timeline.Source, seq uint64) bool {
	m, found := a.Conv.findMember(s, a.User)
	return found && a.shows(s, m, seq)
}

// shown returns a message that a member is shown.
func (a actor) shown(s timeline.Source, m member, seq uint64) (stored, error) {
	if a.shows(s, m, seq) {
		if e := a.Conv.messages().Event(s, seq); e.Seq != 0 {
			return storedOf(e), nil
		}
	}
	return stored{}, noMessage(seq)
}

func noMessage(seq uint64) error {
	return problem.NotFound.Errorf("this conversation has no message %d", seq)
}

// pair returns what the two users of a direct conversation are to each other.
func (a actor) pair(s timeline.Source) relation.Pair {
	return relation.Decode(s.Get(relation.KeyIn(a.Conv.owner)), a.User, a.Conv.peer(a.User))
}

// unblocked returns those of some users who have no block with one, either way.
func unblocked(s timeline.Source, one string, users []string) (open []string) {
	for i, blocked := range timeline.Map(s, users, func(user string) bool { return relation.Get(s, one, user).Blocked() }) {
		if !blocked {
			open = append(open, users[i])
		}
	}
	return open
}
