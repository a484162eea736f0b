package conversation

import (
	"slices"
	"strings"

	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// This file holds what users keep of their conversations against the conversations themselves.

func (l *lists) reconcile(s timeline.Source, user string, key timeline.Key) []check.Finding {
	if key == account.Key(user) {
		return checkSummary(s, user)
	}
	if key.Partition == channelsOf(user) {
		return l.checkEntry(s, storedConv(s, key.Row), user)
	}
	if name, isEntry := strings.CutPrefix(key.Row, entryPrefix); isEntry && key == entryKey(user, name) {
		return l.checkEntry(s, storedConv(s, name), user)
	}
	return nil
}

// checkEntry leaves Read out of the comparison, since an entry may keep an earlier one that counts the same.
// A thread's entry only says where it is listed, and any will do.
func (l *lists) checkEntry(s timeline.Source, c conv, user string) []check.Finding {
	m, isMember := c.findMember(s, user)
	if c.kind == thread || c.settings(s).Erasing {
		return nil
	}
	if c.kind == channel {
		if isMember == (s.Get(channelsOf(user).Key(c.name)) != nil) {
			return nil
		}
		return check.Found(account.Owner(user), func(tx *timeline.Tx) { setChannel(tx, user, c.name, isMember, backend) },
			"the conversation list of %q is wrong about %q", user, c.name)
	}
	got, want := getEntry(s, user, c.name), entry{}
	if isMember {
		want = entry{Read: m.settled(), Unread: actor{c, user}.unread(s, m), Muted: m.Muted, Pinned: m.Pinned, Archived: m.Archived}
		if head := c.messages().Head(s); head.Seq > m.Hidden {
			want.LastID = head.ID
		} else {
			want.Read = 0
		}
		want.AddedBy, want.Place, want.Imported, want.Later = got.AddedBy, got.Place, got.Imported, got.Later
	}
	got.Read = want.Read
	if got == want {
		return nil
	}
	// The user was told of other messages than there are, as when their shard is from another moment's snapshot.
	misled := got.LastID != 0 && got.LastID != want.LastID
	return check.Found(account.Owner(user), func(tx *timeline.Tx) {
		if misled {
			imsync.Expire(tx, user)
		}
		l.put(tx, user, entryKey(user, c.name), getEntry(tx, user, c.name), want)
	}, "the conversation list of %q is wrong about %q", user, c.name)
}

// checkSummary drops an index that is wrong. The next read of the list has it made again.
func checkSummary(s timeline.Source, user string) []check.Finding {
	if isSummedUp(s, user) {
		return nil
	}
	return check.Found(account.Owner(user), func(tx *timeline.Tx) {
		for _, row := range indexRows(tx, user) {
			tx.Delete(account.Owner(user).Key(row))
		}
		entries := allEntries(tx, user)
		for _, e := range entries {
			e.Place = unplaced
			tx.Put(entryKey(user, e.conv), codec.Encode(e.entry))
		}
		summary{entries: int64(len(entries)), channels: countChannels(tx, user)}.put(tx, user)
	}, "the count of conversations of %q is wrong", user)
}

func isSummedUp(s timeline.Source, user string) bool {
	sum, entries := getSummary(s, user), allEntries(s, user)
	var filed, recent []string
	var filedBadge uint64
	for _, e := range entries {
		switch e.Place {
		case filedPlace:
			filed, filedBadge = append(filed, e.orderKey(user).Row), filedBadge+e.badge()
		case recentPlace:
			recent = append(recent, e.conv)
		}
	}
	slices.Sort(filed)
	placed := len(filed) + len(recent)
	return sum.entries == int64(len(entries)) && sum.channels == countChannels(s, user) && sum.filedBadge == filedBadge &&
		(!sum.indexed || placed == len(entries)) && (sum.indexing != 0 || placed == 0) &&
		slices.Equal(filed, indexRows(s, user)) && slices.Equal(recent, slices.Sorted(slices.Values(sum.recentNames())))
}

func indexRows(s timeline.Source, user string) (rows []string) {
	for row := range timeline.All(s, account.Owner(user).Home().Prefix(orderPrefix, entriesPerScan)) {
		rows = append(rows, row.Row)
	}
	return rows
}

func countChannels(s timeline.Source, user string) (n int64) {
	for range timeline.All(s, channelsOf(user).Prefix("", 2*maxChannels)) {
		n++
	}
	return n
}
