package chatlist

import (
	"context"
	"strings"

	"github.com/imserver/imserver/conversation/internal/conv"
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

type indexState uint8

const (
	notIndexed indexState = iota
	isRecent
	isFiled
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
	// evictions is as Evictions returns it.
	evictions uint64
	// requests counts the entries that are message requests.
	requests int64
	// threads counts those that are threads. prunings is how often they were to be pruned since the job for that began.
	threads  int64
	prunings uint64
	Unknown  codec.Rest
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

// Evictions is 0 unless the list may name conversations of a team that the user has left, and is therefore read
// whole and checked. It rises each time that there may be more of them.
func Evictions(s timeline.Source, user string) uint64 { return getSummary(s, user).evictions }

func SetEvictions(tx *timeline.Tx, user string, n uint64) {
	sum := getSummary(tx, user)
	sum.evictions = n
	sum.put(tx, user)
}

// conversations counts the entries that are held to the user's limit.
func (sum summary) conversations() int64 { return sum.entries - sum.requests - sum.threads }

func (sum summary) recentNames() []string { return conv.SplitByNUL([]byte(sum.recent)) }

// Folder is one of a user's lists.
type Folder byte

const (
	MainFolder    Folder = 'm'
	ArchiveFolder Folder = 'a'
	ThreadFolder  Folder = 't'
	RequestFolder Folder = 'r'
	// noFolder is for an entry that is in no list, having neither a message nor a pin.
	noFolder Folder = '-'
)

// Item is an entry with its conversation's name.
type Item struct {
	Entry
	Conv string
}

func (l Item) Badge() uint64 {
	if l.Muted || l.Request {
		return 0
	}
	return l.Unread
}

func (l Item) folder() Folder {
	switch {
	case conv.IsOfKind(l.Conv, conv.Thread):
		return ThreadFolder
	case l.Request:
		return RequestFolder
	case l.Archived:
		return ArchiveFolder
	case l.LastID == 0 && !l.Pinned && !l.Imported:
		return noFolder
	}
	return MainFolder
}

// sortKey puts pinned conversations first, and then the latest message first.
func (l Item) sortKey() string {
	pinned := "1"
	if l.Pinned {
		pinned = "0"
	}
	return pinned + (^l.LastID.Rank()).Row() + l.Conv
}

const sortKeyHead = 1 + 8

func (l Item) orderKey(user string) timeline.Key {
	return account.Owner(user).Key(orderPrefix + string(l.folder()) + l.sortKey())
}

// Lists keeps users' entries and their index.
type Lists struct {
	accounts *account.Registry
	db       *timeline.DB
	filing   *timeline.Job[filing]
	index    *timeline.Command[string, api.Empty]
	pruning  *timeline.Job[string]
	unfollow *timeline.Fanout
}

// filing is the job that files a user's entries, from after a name.
type filing struct {
	User  string      `json:"user"`
	ID    timeline.ID `json:"id"`
	After string      `json:"after,omitzero"`
}

// New is given the fan-out that brings a user's ID to the threads that their list drops.
func New(db *timeline.DB, accounts *account.Registry, unfollow *timeline.Fanout) *Lists {
	l := &Lists{db: db, accounts: accounts, unfollow: unfollow}
	l.pruning = timeline.NewJob(db, "thread.prune", timeline.Feed, l.pruneSome)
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
func (l *Lists) put(tx *timeline.Tx, user string, key timeline.Key, before, after Entry) {
	if before.Index != isFiled && !before.isBlank() && !after.isBlank() && before.Request == after.Request { // it keeps its place, or is yet to be filed
		tx.Put(key, codec.Encode(after))
		return
	}
	was := codec.Decode[summary](tx.Get(key.Partition.Key(summaryRow)))
	sum, name := was, key.Row[len(EntryPrefix):]
	switch old := (Item{before, name}); before.Index {
	case isFiled:
		tx.Delete(old.orderKey(user))
		sum.filedBadge -= old.Badge()
	case isRecent:
		sum.recent = string(conv.JoinByNUL(conv.Without(sum.recentNames(), name)))
	}
	if before.isBlank() {
		sum.entries++
	}
	switch isThread := conv.IsOfKind(name, conv.Thread); {
	case isThread && before.isBlank():
		sum.threads++
	case isThread && after.isBlank():
		sum.threads = max(sum.threads-1, 0)
	}
	if before.Request {
		sum.requests = max(sum.requests-1, 0)
	}
	if after.Request {
		sum.requests++
	}
	if after.isBlank() {
		sum.entries = max(sum.entries-1, 0)
		tx.Delete(key)
	} else {
		sum.keep(tx, user, key, Item{after, name})
	}
	l.startIndex(tx, user, &sum)
	if sum != was {
		sum.put(tx, user)
	}
}

// keep stores an entry, as a recent one if the list has an index.
func (sum *summary) keep(tx *timeline.Tx, user string, key timeline.Key, e Item) {
	if sum.indexing == 0 {
		tx.Put(key, codec.Encode(e.Entry))
		return
	}
	e.Index = isRecent
	tx.Put(key, codec.Encode(e.Entry))
	names := append(sum.recentNames(), e.Conv)
	if len(names) > maxRecent {
		for _, name := range names[:maxRecent/2] {
			sum.file(tx, user, Item{getEntry(tx, user, name), name})
		}
		names = names[maxRecent/2:]
	}
	sum.recent = string(conv.JoinByNUL(names))
}

func (sum *summary) file(tx *timeline.Tx, user string, e Item) {
	e.Index = isFiled
	tx.Put(entryKey(user, e.Conv), codec.Encode(e.Entry))
	tx.Put(e.orderKey(user), nil)
	sum.filedBadge += e.Badge()
}

func (sum summary) needsIndex() bool {
	return sum.indexing == 0 && sum.entries > indexAbove
}

func (l *Lists) startIndex(tx *timeline.Tx, user string, sum *summary) {
	if sum.needsIndex() {
		sum.indexing = tx.NewID(account.Slot(user))
		l.filing.Start(tx, account.Slot(user), filing{User: user, ID: sum.indexing})
	}
}

func (l *Lists) fileSome(ctx context.Context, job filing) (timeline.Slice, error) {
	rows, err := l.db.Scan(ctx, account.Owner(job.User).Home().Prefix(EntryPrefix, filingRun).After(job.After))
	return timeline.Slice{Weight: len(rows), Commit: func(tx *timeline.Tx) error {
		sum := getSummary(tx, job.User)
		if sum.indexing != job.ID { // a repair has dropped this index
			return nil
		}
		for _, row := range rows {
			name := strings.TrimPrefix(row.Row, EntryPrefix)
			if e := getEntry(tx, job.User, name); e.Index == notIndexed && !e.isBlank() {
				sum.file(tx, job.User, Item{e, name})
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
