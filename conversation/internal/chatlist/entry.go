// Package chatlist keeps each user's list of conversations in the user's own shard. The list is derived from
// the news that reaches them, and holds their unread counts and their limits.
package chatlist

import (
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// Entry is what a user keeps of one conversation: enough to sort their list and total their badge
// without reading any conversation. It is derived from the news that reaches them. Of a thread it holds
// only LastID, and a channel has none, since most of its news does not reach its members.
type Entry struct {
	LastID                  timeline.ID
	Read, Unread            uint64
	Muted, Pinned, Archived bool

	// AddedBy is who put the user in the group, if that was someone else.
	AddedBy string
	Index   indexState
	// Imported lists a group that had no message when an import put the user in it.
	Imported bool
	// Request keeps a direct chat among the user's message requests, and out of their badge and their limit.
	Request bool
	// Customised keeps the entry of a direct chat with no message, for the user's erasure and export to find.
	Customised bool
	Unknown    codec.Rest
}

const EntryPrefix = "chat/"

func entryKey(user, conv string) timeline.Key { return account.Owner(user).Key(EntryPrefix + conv) }

func getEntry(s timeline.Source, user, conv string) Entry {
	return codec.Decode[Entry](s.Get(entryKey(user, conv)))
}

// isBlank reports whether there is nothing to store: a conversation with no messages and no settings takes no room.
func (e Entry) isBlank() bool {
	e.Index = notIndexed
	return e == Entry{}
}

func (e Entry) after(n conv.News, user string) Entry {
	mine := n.User == user
	switch {
	case n.What == conv.WasRemoved, n.What == conv.WasExpired && conv.IsOfKind(n.Conv, conv.Thread):
		e = Entry{}
	case conv.IsOfKind(n.Conv, conv.Thread):
		e.LastID = max(e.LastID, n.ID)
	case n.What == conv.WasAnnounced && e.LastID == 0: // their first news of a group, before which nothing is unread
		e.LastID, e.Read = n.ID, n.Seq-1
	case n.What == conv.WasAnnounced:
		e.LastID = n.ID
	case n.What == conv.WasSent && mine:
		e.LastID, e.Read, e.Unread = n.ID, n.Seq, 0
	case n.What == conv.WasSent:
		e.LastID, e.Unread = n.ID, e.Unread+1
	case n.What == conv.WasRecalled && !mine && n.Seq > e.Read && e.Unread > 0:
		e.Unread--
	case n.What == conv.WasRead && mine, n.What == conv.WasCleared:
		e.Read, e.Unread = max(e.Read, n.Seq), n.Unread
	case n.What == conv.WasHidden, n.What == conv.WasExpired:
		e.Unread = n.Unread
	case n.What == conv.WasImported:
		e.LastID, e.Read, e.Unread, e.Imported = n.ID, n.Seq, n.Unread, n.ID == 0
	case n.What == conv.WasConfigured:
		e.Muted, e.Pinned, e.Archived, e.Customised = n.Muted, n.Pinned, n.Archived, n.Customised
	}
	e.Request = n.RequestedOf == user && e.LastID != 0
	return e
}

// UpdateReads appends the rows that Update reads for most news.
func UpdateReads(keys []timeline.Key, user, conv string) []timeline.Key {
	return append(keys, entryKey(user, conv), summaryKey(user))
}

// Update brings a user's list up to some news. It reports whether their total unread may have risen or fallen by it.
func (l *Lists) Update(tx *timeline.Tx, user string, n conv.News) (rose, fell bool) {
	if n.What == conv.WasRemoved {
		l.startPruning(tx, user)
	}
	if conv.IsOfKind(n.Conv, conv.Channel) {
		if n.What == conv.WasImported { // of which a channel tells only its newcomers
			n.What = conv.WasJoined
		}
		updateChannels(tx, user, n)
		if n.What == conv.WasJoined {
			l.accounts.Gained(tx, user)
		}
		return n.What == conv.WasConfigured, n.What != conv.WasSent // it has no entry to compare
	}
	key := entryKey(user, n.Conv)
	wasOwed := n.What == conv.WasRemoved && EndDebt(tx, user, n.Conv) // so their total had more than the entry shows
	before := codec.Decode[Entry](tx.Get(key))
	after := before.after(n, user)
	switch {
	case after == before:
		return false, false
	case before.LastID == 0 && n.What == conv.WasAnnounced && n.User != user && conv.IsOfKind(n.Conv, conv.Group):
		after.AddedBy = n.User
		countAdded(tx, user, conv.Group, n.User, +1)
	case n.What == conv.WasRemoved:
		countAdded(tx, user, conv.Group, before.AddedBy, -1)
	}
	l.put(tx, user, key, before, after)
	if before.isBlank() {
		l.accounts.Gained(tx, user)
		if getSummary(tx, user).threads > maxThreads {
			l.startPruning(tx, user)
		}
	}
	was, is := Item{Entry: before}.Badge(), Item{Entry: after}.Badge()
	return is > was, is < was || wasOwed
}

// ChannelsOf has a row for each of a user's channels, which holds who added them.
func ChannelsOf(user string) timeline.Partition { return account.Owner(user).Part("channels") }

func updateChannels(tx *timeline.Tx, user string, n conv.News) {
	if n.What != conv.WasJoined && n.What != conv.WasRemoved {
		return
	}
	if n.User == user {
		n.User = conv.Backend
	}
	setChannel(tx, user, n.Conv, n.What == conv.WasJoined, n.User)
	tx.Publish(bus.Message{Topic: account.Topic(user), Kind: bus.Refollow})
}

func setChannel(tx *timeline.Tx, user, name string, joined bool, addedBy string) {
	key, sum := ChannelsOf(user).Key(name), getSummary(tx, user)
	switch row := tx.Get(key); {
	case joined && row == nil:
		tx.Put(key, []byte(addedBy))
		countAdded(tx, user, conv.Channel, addedBy, +1)
		sum.channels++
	case !joined && row != nil:
		tx.Delete(key)
		countAdded(tx, user, conv.Channel, string(row), -1)
		sum.channels--
	}
	sum.put(tx, user)
}

// JoinedChannels returns the channels that a user has had word of joining.
func JoinedChannels(s timeline.Source, user string) (channels []conv.Conv) {
	if getSummary(s, user).channels == 0 {
		return nil
	}
	for row := range timeline.All(s, ChannelsOf(user).Prefix("", 2*maxChannels)) {
		channels = append(channels, conv.ParseStored(s, row.Row))
	}
	return channels
}
