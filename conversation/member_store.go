package conversation

import (
	"slices"
	"strings"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
)

// memberStore is how one kind of conversation keeps its members. The implementations are empty types, so that
// choosing one allocates nothing.
type memberStore interface {
	exists(s timeline.Source, c conv) bool
	// find returns a user's record, which is zero if there is none, and whether they are a member now.
	find(s timeline.Source, c conv, user string) (member, bool)
	// roster returns, in one read, those who hear of a change to the conversation: a direct chat's two users,
	// a group's members, a thread's followers, or a channel's admins and owner.
	roster(s timeline.Source, c conv) []string
	// readers returns those of the roster who may read a message.
	readers(s timeline.Source, c conv, seq uint64) []string
	// size counts the members, or a thread's followers.
	size(s timeline.Source, c conv) int
	// check compares the list of members with their records.
	check(s timeline.Source, c conv) []check.Finding
}

// joinable is a memberStore whose users come and go.
type joinable interface {
	memberStore
	capacity() int
	// list adds newcomers to the list of members, and may note their positions in their records.
	list(tx *timeline.Tx, c conv, users []string, records []member)
	// unlist takes out users whose records have been deleted.
	unlist(tx *timeline.Tx, c conv, users []string)
	// admins returns the admins and the owner, and adminChanged follows a user's becoming or ceasing to be one.
	admins(s timeline.Source, c conv) []string
	adminChanged(tx *timeline.Tx, c conv, user string, isAdmin bool)
	// earliest returns members in the order that they came: all, or the first few thousand.
	earliest(s timeline.Source, c conv) []string
}

func (c conv) store() memberStore {
	switch c.kind {
	case direct:
		return directStore{}
	case thread:
		return threadStore{}
	}
	return c.joinable()
}

// joinable is for a group or a channel. Of any other, only admins may be asked.
func (c conv) joinable() joinable {
	if c.kind == channel {
		return channelStore{}
	}
	return groupStore{}
}

func (c conv) exists(s timeline.Source) bool { return c.store().exists(s, c) }
func (c conv) findMember(s timeline.Source, user string) (member, bool) {
	return c.store().find(s, c, user)
}
func (c conv) roster(s timeline.Source) []string { return c.store().roster(s, c) }
func (c conv) size(s timeline.Source) int        { return c.store().size(s, c) }

// memberKey gives each of a channel's members a partition. It is no lookup, so a reader who has seen a
// change of the channel also sees every removal before it.
func (c conv) memberKey(user string) timeline.Key {
	if c.kind == channel {
		return c.owner.Part(memberPrefix + user).Key("member")
	}
	return c.owner.Key(memberPrefix + user)
}

// memberAt is the inverse of memberKey.
func (c conv) memberAt(key timeline.Key) (user string, isMember bool) {
	user, inOwnPartition := strings.CutPrefix(string(key.Partition), string(c.owner.Part(memberPrefix)))
	if !inOwnPartition {
		user = strings.TrimPrefix(key.Row, memberPrefix)
	}
	return user, key == c.memberKey(user)
}

// directStore keeps no list: the conversation's name has its two users.
type directStore struct{}

func (directStore) exists(s timeline.Source, c conv) bool { return c.messages().Head(s).Seq > 0 }

func (directStore) find(s timeline.Source, c conv, user string) (member, bool) {
	return codec.Decode[member](s.Get(c.memberKey(user))), user == c.a || user == c.b
}

func (directStore) roster(_ timeline.Source, c conv) []string {
	return slices.Compact([]string{c.a, c.b})
}
func (directStore) readers(s timeline.Source, c conv, seq uint64) []string {
	return c.whoMayRead(s, c.roster(s), seq)
}
func (directStore) size(s timeline.Source, c conv) int          { return len(c.roster(s)) }
func (directStore) check(timeline.Source, conv) []check.Finding { return nil }

// storedRoster is embedded by the stores whose roster is a row.
type storedRoster struct{}

// rosterKey names the users in the order that they came, split by NUL.
func (c conv) rosterKey() timeline.Key { return c.owner.Key("roster") }

func (c conv) putRoster(tx *timeline.Tx, users []string) { tx.Put(c.rosterKey(), joinByNUL(users)) }

func (storedRoster) roster(s timeline.Source, c conv) []string {
	return splitByNUL(s.Get(c.rosterKey()))
}
func (storedRoster) readers(s timeline.Source, c conv, seq uint64) []string {
	return c.whoMayRead(s, c.roster(s), seq)
}

// threadStore has as members whoever may read the parent message, with the role that they have there.
type threadStore struct{ storedRoster }

func (threadStore) exists(s timeline.Source, c conv) bool {
	parent, exists := c.parent(s)
	return exists && parent.Seq > parent.Conv.settings(s).Erased && c.lasts(s, parent)
}

func (threadStore) find(s timeline.Source, c conv, user string) (member, bool) {
	m := codec.Decode[member](s.Get(c.memberKey(user)))
	parent, exists := c.parent(s)
	if !exists {
		return m, false
	}
	above, found := parent.Conv.findMember(s, user)
	m.Role, m.MutedUntil = above.Role, above.MutedUntil
	return m, found && parent.Seq > above.Hidden && c.lasts(s, parent)
}

func (threadStore) size(s timeline.Source, c conv) int          { return len(c.roster(s)) }
func (threadStore) check(timeline.Source, conv) []check.Finding { return nil }
