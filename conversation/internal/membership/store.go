package membership

import (
	"slices"
	"strings"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

// Store is how one kind of conversation keeps its members. The implementations are empty types, so that
// choosing one allocates nothing.
type Store interface {
	// The first six are as the functions of the same names, and find is as Recorded.
	key(c conv.Conv, user string) timeline.Key
	exists(s timeline.Source, c conv.Conv) bool
	find(s timeline.Source, c conv.Conv, user string) (Member, bool)
	roster(s timeline.Source, c conv.Conv) []string
	size(s timeline.Source, c conv.Conv) int
	isCrowd() bool
	// Readers returns those of the roster who may read a message.
	Readers(s timeline.Source, c conv.Conv, seq uint64) []string
	// NoteWriter records what follows from a new message, besides the sender's read mark.
	NoteWriter(tx *timeline.Tx, by Actor, mentioned []string)
	// Dissolve follows the conversation's deletion. It returns the users whom it has taken out, or made
	// start afresh. Any others are left to NextDissolution.
	Dissolve(tx *timeline.Tx, c conv.Conv) []string
	// Check compares the list of members with their records, and CheckMember one record with the list.
	Check(s timeline.Source, c conv.Conv) []check.Finding
	CheckMember(s timeline.Source, c conv.Conv, user string) []check.Finding
}

// Joinable is a Store whose users come and go.
type Joinable interface {
	Store
	capacity() int
	// ChangesAtOnce is how many users one command may add or remove.
	ChangesAtOnce() int
	// list adds newcomers to the list of members, and may note their positions in their records.
	list(tx *timeline.Tx, c conv.Conv, users []string, records []Member)
	// Unlist takes out users whose records have been deleted.
	Unlist(tx *timeline.Tx, c conv.Conv, users []string)
	// Admins returns the admins and the owner, and adminChanged follows a user's becoming or ceasing to be one.
	Admins(s timeline.Source, c conv.Conv) []string
	adminChanged(tx *timeline.Tx, c conv.Conv, user string, isAdmin bool)
	// earliest returns members in the order that they came: all, or the first few thousand.
	earliest(s timeline.Source, c conv.Conv) []string
}

// StoreOf returns how a conversation keeps its members.
func StoreOf(c conv.Conv) Store {
	switch c.Kind {
	case conv.Direct:
		return directStore{}
	case conv.Thread:
		return threadStore{}
	}
	return JoinableOf(c)
}

// JoinableOf is for a group or a channel. Of any other, only admins may be asked.
func JoinableOf(c conv.Conv) Joinable {
	if c.Kind == conv.Channel {
		return channelStore{}
	}
	return groupStore{}
}

// Exists reports whether a conversation has begun, and has not been deleted.
func Exists(s timeline.Source, c conv.Conv) bool { return StoreOf(c).exists(s, c) }

// Find returns a user's record, which is zero if there is none, and whether they are a member now.
func Find(s timeline.Source, c conv.Conv, user string) (Member, bool) {
	m, found := Recorded(s, c, user)
	if found && IsOutsider(s, c, user) {
		return Member{}, false
	}
	return m, found
}

// Recorded is Find by the conversation's own records, which still have a user who has just left its team.
func Recorded(s timeline.Source, c conv.Conv, user string) (Member, bool) {
	return StoreOf(c).find(s, c, user)
}

// Roster returns, in one read, those who hear of a change to the conversation: a direct chat's two users,
// a group's members, a thread's followers, or a channel's admins and owner.
func Roster(s timeline.Source, c conv.Conv) []string { return StoreOf(c).roster(s, c) }

// Size counts the members, or a thread's followers.
func Size(s timeline.Source, c conv.Conv) int { return StoreOf(c).size(s, c) }

// IsCrowd reports whether a conversation may have a million members, whose work and rows must be spread out.
func IsCrowd(c conv.Conv) bool { return StoreOf(c).isCrowd() }

// Key names a member's record.
func Key(c conv.Conv, user string) timeline.Key { return StoreOf(c).key(c, user) }

// UserAt is the inverse of Key.
func UserAt(c conv.Conv, key timeline.Key) (user string, isMember bool) {
	user, inOwnPartition := strings.CutPrefix(string(key.Partition), string(c.Owner.Part(MemberPrefix)))
	if !inOwnPartition {
		user = strings.TrimPrefix(key.Row, MemberPrefix)
	}
	return user, key == Key(c, user)
}

// directStore keeps no list: the conversation's name has its two users.
type directStore struct{ storeDefaults }

func (directStore) exists(s timeline.Source, c conv.Conv) bool { return c.Messages().Head(s).Seq > 0 }

func (directStore) find(s timeline.Source, c conv.Conv, user string) (Member, bool) {
	return codec.Decode[Member](s.Get(Key(c, user))), !c.Excludes(user)
}

func (directStore) roster(_ timeline.Source, c conv.Conv) []string {
	return slices.Compact([]string{c.A, c.B})
}

// Dissolve hides all that the chat holds from its two users, who can write again.
func (directStore) Dissolve(tx *timeline.Tx, c conv.Conv) []string {
	last := c.Messages().Head(tx).Seq
	for _, user := range Roster(tx, c) {
		Put(tx, c, user, Member{Hidden: last, Read: last, Delivered: last})
	}
	return Roster(tx, c)
}

// NoteWriter records in the two users' relation that one has written to the other.
func (directStore) NoteWriter(tx *timeline.Tx, by Actor, _ []string) {
	if by.User == conv.Backend {
		return
	}
	if pair := by.Pair(tx); !pair.Mine.Has(relation.Wrote) {
		pair.Mine |= relation.Wrote
		relation.Put(tx, by.User, by.Conv.Peer(by.User), pair)
	}
}

// storeDefaults is embedded by each store. It has the roster in a row, and the members' records beside it.
type storeDefaults struct{}

// RosterKey names the users in the order that they came, split by NUL.
func RosterKey(c conv.Conv) timeline.Key { return c.Owner.Key("roster") }

func putRoster(tx *timeline.Tx, c conv.Conv, users []string) {
	tx.Put(RosterKey(c), conv.JoinByNUL(users))
}

func (storeDefaults) roster(s timeline.Source, c conv.Conv) []string {
	return conv.SplitByNUL(s.Get(RosterKey(c)))
}

func (storeDefaults) Readers(s timeline.Source, c conv.Conv, seq uint64) []string {
	return WhoMayRead(s, c, Roster(s, c), seq)
}

func (storeDefaults) key(c conv.Conv, user string) timeline.Key {
	return c.Owner.Key(MemberPrefix + user)
}
func (storeDefaults) size(s timeline.Source, c conv.Conv) int                        { return len(Roster(s, c)) }
func (storeDefaults) isCrowd() bool                                                  { return false }
func (storeDefaults) NoteWriter(*timeline.Tx, Actor, []string)                       {}
func (storeDefaults) Dissolve(*timeline.Tx, conv.Conv) []string                      { return nil }
func (storeDefaults) Check(timeline.Source, conv.Conv) []check.Finding               { return nil }
func (storeDefaults) CheckMember(timeline.Source, conv.Conv, string) []check.Finding { return nil }

// threadStore has as members whoever may read the parent message, with the role that they have there.
type threadStore struct{ storeDefaults }

func (threadStore) exists(s timeline.Source, c conv.Conv) bool {
	parent, exists := c.Parent(s)
	return exists && parent.Seq > parent.Conv.Settings(s).Erased && expiry.ThreadLasts(s, c, parent)
}

func (threadStore) find(s timeline.Source, c conv.Conv, user string) (Member, bool) {
	m := codec.Decode[Member](s.Get(Key(c, user)))
	parent, exists := c.Parent(s)
	if !exists {
		return m, false
	}
	above, found := Recorded(s, parent.Conv, user)
	m.Role, m.MutedUntil = above.Role, above.MutedUntil
	return m, found && parent.Seq > above.Hidden && expiry.ThreadLasts(s, c, parent)
}

func (threadStore) NoteWriter(tx *timeline.Tx, by Actor, mentioned []string) {
	Follow(tx, by.Conv, append([]string{by.User}, mentioned...)...)
}

// Follow adds users to a thread's followers, who are no more than a group's members. Later writers can read
// the thread, and are not told of replies.
func Follow(tx *timeline.Tx, c conv.Conv, users ...string) {
	before := Roster(tx, c)
	after := conv.Without(conv.Distinct(slices.Concat(before, users)), conv.Backend)
	if after = after[:min(len(after), MaxMembers)]; len(after) > len(before) {
		putRoster(tx, c, after)
	}
}

// Unfollow takes a user from a thread's followers.
func Unfollow(tx *timeline.Tx, c conv.Conv, user string) {
	if followers := Roster(tx, c); slices.Contains(followers, user) {
		putRoster(tx, c, conv.Without(followers, user))
	}
}

const (
	MaxMembers        = 2000
	maxChannelMembers = 1_000_000
)

// CheckRoom refuses more members than a kind of conversation may have.
func CheckRoom(c conv.Conv, size int) error {
	if most := JoinableOf(c).capacity(); size > most {
		return problem.Invalid.Errorf("a %s may have at most %d members", c.Kind, most)
	}
	return nil
}
