package conversation

import (
	"context"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// A short list is read whole and sorted. A long one keeps an index, so that a page costs the same however
// long it is, and yet a message in a conversation that is in use writes nothing but its entry.
//
//   - An entry of an indexed list is either recent, and named in the user's summary, or filed, with a row
//     in the index and its badge in the summary's total.
//   - A change makes an entry recent. When there are too many, the older half are filed.
//   - All of it is in the user's home partition, and the summary's version rises with each move.

const (
	indexAbove = 100
	maxRecent  = 32
	filingRun  = 512
	// orderPrefix starts the index's rows, which go on with an entry's sortKey.
	orderPrefix = "order/"
)

type place uint8

const (
	unplaced place = iota
	recentPlace
	filedPlace
)

// summary sums up a user's list.
type summary struct {
	entries, channels int64
	// indexing is the ID of the job that is filing every entry, or was once indexed is set.
	indexing timeline.ID
	indexed  bool
	version  uint64
	// filedBadge is the filed entries' part of the total unread, and recent the others' names split by NUL.
	filedBadge uint64
	recent     string
	Later      codec.Rest
}

const summaryRow = "chats"

func summaryKey(user string) timeline.Key { return account.Owner(user).Key(summaryRow) }

func getSummary(s timeline.Source, user string) summary {
	return codec.Decode[summary](s.Get(summaryKey(user)))
}

func (sum summary) put(tx *timeline.Tx, user string) {
	if sum.indexing != 0 {
		sum.version++
	}
	tx.Put(summaryKey(user), codec.Encode(sum))
}

func (sum summary) recentNames() []string { return splitByNUL([]byte(sum.recent)) }

// shelf is one of a user's lists.
type shelf byte

const (
	mainShelf    shelf = 'm'
	archiveShelf shelf = 'a'
	threadShelf  shelf = 't'
	// noShelf is for an entry that is in no list, having neither a message nor a pin.
	noShelf shelf = '-'
)

// listed is an entry with its conversation's name.
type listed struct {
	entry
	conv string
}

func (l listed) badge() uint64 {
	if l.Muted {
		return 0
	}
	return l.Unread
}

func (l listed) shelf() shelf {
	switch {
	case isOfKind(l.conv, thread):
		return threadShelf
	case l.Archived:
		return archiveShelf
	case l.LastID == 0 && !l.Pinned && !l.Imported:
		return noShelf
	}
	return mainShelf
}

// sortKey puts pinned conversations first, and then the latest message first.
func (l listed) sortKey() string {
	pinned := "1"
	if l.Pinned {
		pinned = "0"
	}
	return pinned + (^l.LastID.Rank()).Row() + l.conv
}

const sortKeyHead = 1 + 8

func (l listed) orderKey(user string) timeline.Key {
	return account.Owner(user).Key(orderPrefix + string(l.shelf()) + l.sortKey())
}

// lists keeps users' entries and their index.
type lists struct {
	accounts *account.Registry
	db       *timeline.DB
	filing   *timeline.Job[filing]
	index    *timeline.Command[string, api.Empty]
}

// filing is the job that files a user's entries, from after a name.
type filing struct {
	User  string      `json:"user"`
	ID    timeline.ID `json:"id"`
	After string      `json:"after,omitzero"`
}

func newLists(db *timeline.DB, accounts *account.Registry) *lists {
	l := &lists{db: db, accounts: accounts}
	l.filing = timeline.NewJob(db, "conversation.index", timeline.Feed, l.fileSome)
	l.index = timeline.Define(db, "conversation.index", account.Plan, func(tx *timeline.Tx, user *string) (api.Empty, error) {
		sum := getSummary(tx, *user)
		l.startIndex(tx, *user, &sum)
		sum.put(tx, *user)
		return api.Empty{}, nil
	})
	return l
}

// put stores or deletes an entry.
func (l *lists) put(tx *timeline.Tx, user string, key timeline.Key, before, after entry) {
	if before.Place != filedPlace && !before.isBlank() && !after.isBlank() { // it keeps its place, or is yet to be filed
		tx.Put(key, codec.Encode(after))
		return
	}
	was := codec.Decode[summary](tx.Get(key.Partition.Key(summaryRow)))
	sum, name := was, key.Row[len(entryPrefix):]
	switch old := (listed{before, name}); before.Place {
	case filedPlace:
		tx.Delete(old.orderKey(user))
		sum.filedBadge -= old.badge()
	case recentPlace:
		sum.recent = string(joinByNUL(without(sum.recentNames(), name)))
	}
	if before.isBlank() {
		sum.entries++
	}
	if after.isBlank() {
		sum.entries = max(sum.entries-1, 0)
		tx.Delete(key)
	} else {
		sum.keep(tx, user, key, listed{after, name})
	}
	l.startIndex(tx, user, &sum)
	if sum != was {
		sum.put(tx, user)
	}
}

// keep stores an entry, as a recent one if the list has an index.
func (sum *summary) keep(tx *timeline.Tx, user string, key timeline.Key, e listed) {
	if sum.indexing == 0 {
		tx.Put(key, codec.Encode(e.entry))
		return
	}
	e.Place = recentPlace
	tx.Put(key, codec.Encode(e.entry))
	names := append(sum.recentNames(), e.conv)
	if len(names) > maxRecent {
		for _, name := range names[:maxRecent/2] {
			sum.file(tx, user, listed{getEntry(tx, user, name), name})
		}
		names = names[maxRecent/2:]
	}
	sum.recent = string(joinByNUL(names))
}

func (sum *summary) file(tx *timeline.Tx, user string, e listed) {
	e.Place = filedPlace
	tx.Put(entryKey(user, e.conv), codec.Encode(e.entry))
	tx.Put(e.orderKey(user), nil)
	sum.filedBadge += e.badge()
}

func (sum summary) needsIndex() bool {
	return sum.indexing == 0 && sum.entries > indexAbove
}

func (l *lists) startIndex(tx *timeline.Tx, user string, sum *summary) {
	if sum.needsIndex() {
		sum.indexing = tx.NewID(account.Slot(user))
		l.filing.Start(tx, account.Slot(user), filing{User: user, ID: sum.indexing})
	}
}

func (l *lists) fileSome(ctx context.Context, job filing) (timeline.Slice, error) {
	rows, err := l.db.Scan(ctx, account.Owner(job.User).Home().Prefix(entryPrefix, filingRun).After(job.After))
	return timeline.Slice{Weight: len(rows), Commit: func(tx *timeline.Tx) error {
		sum := getSummary(tx, job.User)
		if sum.indexing != job.ID { // a repair has dropped this index
			return nil
		}
		for _, row := range rows {
			name := strings.TrimPrefix(row.Row, entryPrefix)
			if e := getEntry(tx, job.User, name); e.Place == unplaced && !e.isBlank() {
				sum.file(tx, job.User, listed{e, name})
			}
		}
		sum.indexed = len(rows) < filingRun
		if !sum.indexed {
			l.filing.Start(tx, account.Slot(job.User), filing{job.User, job.ID, rows[len(rows)-1].Row})
		}
		sum.put(tx, job.User)
		return nil
	}}, err
}

const entriesPerScan = 5000

// allEntries reads every entry of a user. They are small, and their number is limited.
func allEntries(s timeline.Source, user string) (entries []listed) {
	for row := range timeline.All(s, account.Owner(user).Home().Prefix(entryPrefix, entriesPerScan)) {
		entries = append(entries, listed{codec.Decode[entry](row.Value), row.Row[len(entryPrefix):]})
	}
	return entries
}

// someEntries returns entries that include the first n of a shelf after a sort key, and the badge of all the rest.
func someEntries(s timeline.Source, user string, from shelf, after string, n int) (entries []listed, otherBadge uint64) {
	sum := getSummary(s, user)
	if !sum.indexed {
		return allEntries(s, user), 0
	}
	var filed []string
	if prefix := orderPrefix + string(from); n > 0 {
		for _, row := range s.Scan(account.Owner(user).Home().Prefix(prefix, n).After(prefix + after)) {
			filed = append(filed, row.Row[len(prefix)+sortKeyHead:])
		}
	}
	entries = timeline.Map(s, distinct(slices.Concat(sum.recentNames(), filed)), func(name string) listed { return listed{getEntry(s, user, name), name} })
	otherBadge = sum.filedBadge
	for _, e := range entries {
		if e.Place == filedPlace {
			otherBadge -= min(e.badge(), otherBadge)
		}
	}
	return entries, otherBadge
}

// channelEntries makes from the facts what a user would keep of each of their channels.
func channelEntries(s timeline.Source, user string) []listed {
	entries := timeline.Map(s, joinedChannels(s, user), func(c conv) listed {
		last := c.messages().Head(s).ID
		m, found := c.findMember(s, user)
		if !found {
			return listed{}
		}
		unread := actor{c, user}.unreadWithout(s, m, c.expired(s))
		return listed{entry{LastID: last, Unread: unread, Muted: m.Muted, Pinned: m.Pinned, Archived: m.Archived}, c.name}
	})
	return slices.DeleteFunc(entries, func(e listed) bool { return e.conv == "" })
}
