package chatlist

import (
	"context"
	"slices"
	"strings"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// Position is what sorts an entry.
type Position struct {
	Pinned bool
	LastID timeline.ID
	Conv   string
}

func (p Position) SortKey() string {
	if p.Conv == "" {
		return ""
	}
	return Item{Entry{Pinned: p.Pinned, LastID: p.LastID}, p.Conv}.sortKey()
}

// indexTries is how often a list is read by its index while entries keep moving, before it is read whole.
const indexTries = 4

// Read is someEntries, at a moment when no entry was moving in or out of the index.
func (l *Lists) Read(ctx context.Context, user string, from Folder, after string, n int) (entries []Item, otherBadge uint64, err error) {
	for tries, steady := 0, false; !steady && err == nil; tries++ {
		steady, err = timeline.Read(ctx, l.db, func(v *timeline.View) (bool, error) {
			v.Prefetch(summaryKey(user), DebtsKey(user))
			sum := getSummary(v, user)
			if sum.needsIndex() {
				l.index.Start(&user, func(api.Empty, error) {}) // or the next read asks again
			}
			if !sum.indexed || tries == indexTries {
				entries, otherBadge = shownEntries(v, user), 0
				return true, nil
			}
			entries, otherBadge = someEntries(v, user, from, after, n)
			again := v.GetAll([]timeline.Key{summaryKey(user)})
			return len(again) == 1 && codec.Decode[summary](again[0]).version == sum.version, nil
		})
	}
	return entries, otherBadge, err
}

func BadgeOf(entries []Item) (total uint64) {
	for _, e := range entries {
		total += e.Badge()
	}
	return total
}

func SortedAfter(entries []Item, from Folder, after string) []Item {
	type keyed struct {
		Item
		key string
	}
	var all []keyed
	for _, e := range entries {
		if key := e.sortKey(); e.folder() == from && key > after {
			all = append(all, keyed{e, key})
		}
	}
	slices.SortFunc(all, func(a, b keyed) int { return strings.Compare(a.key, b.key) })
	for i, e := range all {
		entries[i] = e.Item
	}
	return entries[:len(all)]
}

// TotalUnread returns the badge of all of a user's conversations.
func TotalUnread(s timeline.Source, user string) uint64 {
	entries, otherBadge := someEntries(s, user, MainFolder, "", 0)
	return otherBadge + BadgeOf(entries) + BadgeOf(ChannelEntries(s, user))
}

// Requests counts a user's message requests.
func Requests(s timeline.Source, user string) int64 { return getSummary(s, user).requests }

// ConversationsOf returns all that a user's lists name, threads included.
func ConversationsOf(s timeline.Source, user string) (all []conv.Conv) {
	for _, e := range allEntries(s, user) {
		all = append(all, conv.ParseStored(s, e.Conv))
	}
	return append(all, JoinedChannels(s, user)...)
}

// GroupsAndChannels returns the names of up to n of those that a user's lists have.
func GroupsAndChannels(s timeline.Source, user string, n int) (names []string) {
	for _, c := range JoinedChannels(s, user) {
		names = append(names, c.Name)
	}
	for row := range timeline.All(s, account.Owner(user).Home().Prefix(EntryPrefix+string(conv.Group), min(n, entriesPerScan))) {
		if names = append(names, row.Row[len(EntryPrefix):]); len(names) >= n {
			break
		}
	}
	return names[:min(len(names), n)]
}

// allEntries reads every entry of a user. They are small, and their number is limited.
func allEntries(s timeline.Source, user string) []Item { return entriesFrom(s, user, "") }

// entriesFrom reads the entries whose names have a prefix.
func entriesFrom(s timeline.Source, user, prefix string) (entries []Item) {
	for row := range timeline.All(s, account.Owner(user).Home().Prefix(EntryPrefix+prefix, entriesPerScan)) {
		entries = append(entries, Item{codec.Decode[Entry](row.Value), row.Row[len(EntryPrefix):]})
	}
	return entries
}

// shownEntries is allEntries without those of a team that the user has just left, and with what they are owed.
func shownEntries(s timeline.Source, user string) []Item {
	entries := DebtsOf(s, user).anticipate(s, user, allEntries(s, user))
	if Evictions(s, user) == 0 {
		return entries
	}
	return timeline.Filter(s, entries, func(e Item) bool { return !membership.IsOutsider(s, conv.ParseStored(s, e.Conv), user) })
}

const entriesPerScan = 5000

// someEntries returns entries that include the first n of a folder after a sort key, and the badge of all the rest.
func someEntries(s timeline.Source, user string, from Folder, after string, n int) (entries []Item, otherBadge uint64) {
	s.Prefetch(summaryKey(user), DebtsKey(user))
	sum := getSummary(s, user)
	if !sum.indexed || sum.evictions > 0 {
		return shownEntries(s, user), 0
	}
	var filed []string
	debts := DebtsOf(s, user) // whose entries may belong anywhere, whatever the index says
	if prefix := orderPrefix + string(from); n > 0 {
		for _, row := range s.Scan(account.Owner(user).Home().Prefix(prefix, n+len(debts)).After(prefix + after)) {
			filed = append(filed, row.Row[len(prefix)+sortKeyHead:])
		}
	}
	names := conv.Distinct(slices.Concat(sum.recentNames(), filed, debts.names()))
	entries = timeline.Map(s, names, func(name string) Item { return Item{getEntry(s, user, name), name} })
	otherBadge = sum.filedBadge
	for _, e := range entries {
		if e.Index == isFiled {
			otherBadge -= min(e.Badge(), otherBadge)
		}
	}
	return debts.anticipate(s, user, entries), otherBadge
}

// prefetchStates reads in one pass what some conversations' own records say of a user's entries.
func prefetchStates(s timeline.Source, user string, convs []conv.Conv) {
	keys := make([]timeline.Key, 0, 3*len(convs))
	for _, c := range convs {
		keys = append(keys, c.Messages().HeadKey(), c.SettingsKey(), membership.Key(c, user))
	}
	s.Prefetch(keys...)
}

// ChannelEntries makes from the channels' own records what a user would keep of each of their channels.
func ChannelEntries(s timeline.Source, user string) []Item {
	channels := JoinedChannels(s, user)
	prefetchStates(s, user, channels)
	entries := timeline.Map(s, channels, func(c conv.Conv) Item {
		last := c.Messages().Head(s).ID
		m, found := membership.Find(s, c, user)
		if !found {
			return Item{}
		}
		unread := membership.Actor{Conv: c, User: user}.UnreadWithout(s, m, expiry.Expired(s, c))
		return Item{Entry{LastID: last, Unread: unread, Muted: m.IsMuted(), Pinned: m.Pinned, Archived: m.Archived}, c.Name}
	})
	return slices.DeleteFunc(entries, func(e Item) bool { return e.Conv == "" })
}
