package chatlist

import (
	"slices"
	"strings"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// This file compares what users keep of their conversations with the conversations themselves.

func (l *Lists) Reconcile(s timeline.Source, user string, key timeline.Key) []check.Finding {
	if key == account.Key(user) {
		return checkSummary(s, user)
	}
	if key == DebtsKey(user) {
		return slices.Concat(timeline.Map(s, DebtsOf(s, user), func(d Debt) []check.Finding { return l.CheckEntry(s, conv.ParseStored(s, d.Conv), user) })...)
	}
	if key.Partition == ChannelsOf(user) {
		return l.CheckEntry(s, conv.ParseStored(s, key.Row), user)
	}
	if name, isEntry := strings.CutPrefix(key.Row, EntryPrefix); isEntry && key == entryKey(user, name) {
		return l.CheckEntry(s, conv.ParseStored(s, name), user)
	}
	return nil
}

// CheckEntry leaves Read out of the comparison, since an entry may keep an earlier one that counts the same.
// A thread's entry only says where it is listed, and any will do. One that is owed news is only as of its debt.
func (l *Lists) CheckEntry(s timeline.Source, c conv.Conv, user string) []check.Finding {
	m, isMember := membership.Recorded(s, c, user)
	if c.Kind == conv.Thread || c.Settings(s).Erasing {
		return nil
	}
	if c.Kind == conv.Channel {
		if isMember == (s.Get(ChannelsOf(user).Key(c.Name)) != nil) {
			return nil
		}
		return check.Found(account.Owner(user), func(tx *timeline.Tx) { setChannel(tx, user, c.Name, isMember, conv.Backend) },
			"the conversation list of %q is wrong about %q", user, c.Name)
	}
	got, want := getEntry(s, user, c.Name), Entry{}
	if isMember {
		want = got.restated(s, c, user, m)
	}
	restate := func(tx *timeline.Tx) { l.put(tx, user, entryKey(user, c.Name), getEntry(tx, user, c.Name), want) }
	if roll, hasRoll := membership.RollOf(s, c); isMember && hasRoll && !roll.Has(user) {
		return checkDebt(s, c, user, restate)
	}
	if DebtsOf(s, user).Index(c.Name) >= 0 {
		return check.Found(account.Owner(user), func(tx *timeline.Tx) { EndDebt(tx, user, c.Name) }, "%q is wrongly owed the news of %q", user, c.Name)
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
		restate(tx)
	}, "the conversation list of %q is wrong about %q", user, c.Name)
}

// checkDebt is CheckEntry for a member who is away. Their entry is as of their debt, so it only has to exist.
// The mend is as if retention had taken all that they are owed.
func checkDebt(s timeline.Source, c conv.Conv, user string, restate func(*timeline.Tx)) []check.Finding {
	all, head := DebtsOf(s, user), c.Log().Head(s)
	if i := all.Index(c.Name); i >= 0 {
		if d := all[i]; d.Stands(s, c, user) && !d.Returned && d.Through <= head.Seq && !getEntry(s, user, c.Name).isBlank() {
			return nil
		}
	}
	m, _ := membership.Recorded(s, c, user)
	return check.Found(account.Owner(user), func(tx *timeline.Tx) {
		imsync.Expire(tx, user)
		restate(tx)
		EndDebt(tx, user, c.Name)
		append(DebtsOf(tx, user), Debt{Conv: c.Name, Since: max(head.Seq, m.JoinedAt), Through: head.Seq, Lost: true}).Put(tx, user)
	}, "%q would miss the news of %q", user, c.Name)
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
			e.Index = notIndexed
			tx.Put(entryKey(user, e.Conv), codec.Encode(e.Entry))
		}
		summary{
			entries: int64(len(entries)), channels: countChannels(tx, user), evictions: Evictions(tx, user), requests: countRequests(entries),
			threads: int64(len(threadEntries(tx, user))),
		}.put(tx, user)
	}, "the count of conversations of %q is wrong", user)
}

func isSummedUp(s timeline.Source, user string) bool {
	sum, entries := getSummary(s, user), allEntries(s, user)
	var filed, recent []string
	var filedBadge uint64
	for _, e := range entries {
		switch e.Index {
		case isFiled:
			filed, filedBadge = append(filed, e.orderKey(user).Row), filedBadge+e.Badge()
		case isRecent:
			recent = append(recent, e.Conv)
		}
	}
	slices.Sort(filed)
	indexed := len(filed) + len(recent)
	return sum.entries == int64(len(entries)) && sum.channels == countChannels(s, user) && sum.filedBadge == filedBadge &&
		sum.requests == countRequests(entries) && (sum.threads == int64(len(threadEntries(s, user))) || !timeline.Rebuilt(s)) &&
		(!sum.indexed || indexed == len(entries)) && (sum.indexing != 0 || indexed == 0) &&
		slices.Equal(filed, indexRows(s, user)) && slices.Equal(recent, slices.Sorted(slices.Values(sum.recentNames())))
}

func indexRows(s timeline.Source, user string) (rows []string) {
	for row := range timeline.All(s, account.Owner(user).Home().Prefix(orderPrefix, entriesPerScan)) {
		rows = append(rows, row.Row)
	}
	return rows
}

func countRequests(entries []Item) (n int64) {
	for _, e := range entries {
		if e.Request {
			n++
		}
	}
	return n
}

func countChannels(s timeline.Source, user string) (n int64) {
	for range timeline.All(s, ChannelsOf(user).Prefix("", 2*maxChannels)) {
		n++
	}
	return n
}
