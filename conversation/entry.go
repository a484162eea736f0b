package conversation

import (
	"strings"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// entry is what a user keeps of one conversation: enough to sort their list and total their badge
// without reading any conversation. It is derived from the news that reaches them. Of a thread it holds
// only LastID, and a channel has none, since most of its news does not reach its members.
type entry struct {
	LastID                  timeline.ID
	Read, Unread            uint64
	Muted, Pinned, Archived bool

	// AddedBy is who put the user in the group, if that was someone else.
	AddedBy string
	Place   place
	// Imported lists a group that had no message when an import put the user in it.
	Imported bool
	Later    codec.Rest
}

const entryPrefix = "chat/"

func entryKey(user, conv string) timeline.Key { return account.Owner(user).Key(entryPrefix + conv) }

func getEntry(s timeline.Source, user, conv string) entry {
	return codec.Decode[entry](s.Get(entryKey(user, conv)))
}

// isBlank reports whether there is nothing to store: a conversation with no messages and no settings takes no room.
func (e entry) isBlank() bool {
	e.Place = unplaced
	return e == entry{}
}

func isOfKind(name string, k kind) bool { return strings.HasPrefix(name, string(k)) }

func (e entry) after(n news, user string) entry {
	mine := n.user == user
	switch {
	case n.what == wasRemoved, n.what == wasExpired && isOfKind(n.conv, thread):
		e = entry{}
	case isOfKind(n.conv, thread):
		e.LastID = max(e.LastID, n.id)
	case n.what == wasAnnounced && e.LastID == 0: // their first news of a group, before which nothing is unread
		e.LastID, e.Read = n.id, n.seq-1
	case n.what == wasAnnounced:
		e.LastID = n.id
	case n.what == wasSent && mine:
		e.LastID, e.Read, e.Unread = n.id, n.seq, 0
	case n.what == wasSent:
		e.LastID, e.Unread = n.id, e.Unread+1
	case n.what == wasRecalled && n.seq > e.Read && e.Unread > 0:
		e.Unread--
	case n.what == wasRead && mine, n.what == wasCleared:
		e.Read, e.Unread = max(e.Read, n.seq), n.unread
	case n.what == wasHidden, n.what == wasExpired:
		e.Unread = n.unread
	case n.what == wasImported:
		e.LastID, e.Read, e.Unread, e.Imported = n.id, n.seq, 0, n.id == 0
	case n.what == wasConfigured:
		e.Muted, e.Pinned, e.Archived = n.muted, n.pinned, n.archived
	}
	return e
}

// update brings a user's list up to some news.
func (l *lists) update(tx *timeline.Tx, user string, n news) {
	if isOfKind(n.conv, channel) {
		updateChannels(tx, user, n)
		if n.what == wasJoined {
			l.accounts.Gained(tx, user)
		}
		return
	}
	key := entryKey(user, n.conv)
	before := codec.Decode[entry](tx.Get(key))
	after := before.after(n, user)
	switch {
	case after == before:
		return
	case before.isBlank() && isOfKind(n.conv, thread) && getSummary(tx, user).entries >= maxConversations:
		return // nobody asked the user, and they can still read it
	case before.LastID == 0 && n.what == wasAnnounced && n.user != user && isOfKind(n.conv, group):
		after.AddedBy = n.user
		countAdded(tx, user, group, n.user, +1)
	case n.what == wasRemoved:
		countAdded(tx, user, group, before.AddedBy, -1)
	}
	l.put(tx, user, key, before, after)
	if before.isBlank() {
		l.accounts.Gained(tx, user)
	}
}

// channelsOf has a row for each of a user's channels, which holds who added them.
func channelsOf(user string) timeline.Partition { return account.Owner(user).Part("channels") }

func updateChannels(tx *timeline.Tx, user string, n news) {
	if n.what != wasJoined && n.what != wasRemoved {
		return
	}
	if n.user == user {
		n.user = backend
	}
	setChannel(tx, user, n.conv, n.what == wasJoined, n.user)
	tx.Publish(bus.Message{Topic: account.Topic(user), Kind: bus.Refollow})
}

func setChannel(tx *timeline.Tx, user, name string, joined bool, addedBy string) {
	key, sum := channelsOf(user).Key(name), getSummary(tx, user)
	switch row := tx.Get(key); {
	case joined && row == nil:
		tx.Put(key, []byte(addedBy))
		countAdded(tx, user, channel, addedBy, +1)
		sum.channels++
	case !joined && row != nil:
		tx.Delete(key)
		countAdded(tx, user, channel, string(row), -1)
		sum.channels--
	}
	sum.put(tx, user)
}

// joinedChannels returns the channels that a user has had word of joining.
func joinedChannels(s timeline.Source, user string) (channels []conv) {
	if getSummary(s, user).channels == 0 {
		return nil
	}
	for row := range timeline.All(s, channelsOf(user).Prefix("", 2*maxChannels)) {
		channels = append(channels, storedConv(s, row.Row))
	}
	return channels
}
