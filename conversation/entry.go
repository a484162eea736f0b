package conversation

import (
	"context"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/timeline"
)

// entry is what a user keeps of one conversation: enough to sort their list and total their badge
// without reading any conversation. It is derived from the news that reaches them.
type entry struct {
	LastID        timeline.ID
	Read, Unread  uint64
	Muted, Pinned bool
}

const entryPrefix = "chat/"

func entryKey(user, conv string) timeline.Key { return account.Owner(user).Key(entryPrefix + conv) }

func entryCountKey(user string) timeline.Key { return account.Owner(user).Key("chats") }

func decodeEntry(r codec.Reader) entry {
	return entry{timeline.ID(r.Uint()), r.Uint(), r.Uint(), r.Bool(), r.Bool()}
}

func (e entry) encode() []byte {
	return codec.New(20).Uint(uint64(e.LastID)).Uint(e.Read).Uint(e.Unread).Bool(e.Muted).Bool(e.Pinned)
}

func (e entry) after(n news, user string) entry {
	mine := n.user == user
	switch {
	case n.what == wasAnnounced:
		e.LastID = n.id
	case n.what == wasSent && mine:
		e.LastID, e.Read, e.Unread = n.id, n.seq, 0
	case n.what == wasSent:
		e.LastID, e.Unread = n.id, e.Unread+1
	case n.what == wasRecalled && n.seq > e.Read && e.Unread > 0:
		e.Unread--
	case n.what == wasRead && mine:
		e.Read, e.Unread = n.seq, n.unread
	case n.what == wasConfigured:
		e.Muted, e.Pinned = n.muted, n.pinned
	case n.what == wasRemoved:
		e = entry{}
	}
	return e
}

// updateEntry stores no zero entry, so a conversation with no messages and no settings takes no room.
func updateEntry(tx *timeline.Tx, user string, n news) {
	key := entryKey(user, n.conv)
	before := decodeEntry(tx.Get(key))
	switch after := before.after(n, user); after {
	case before:
	case entry{}:
		tx.Delete(key)
		countEntries(tx, user, -1)
	default:
		if tx.Put(key, after.encode()); before == (entry{}) {
			countEntries(tx, user, +1)
		}
	}
}

func entryCount(s timeline.Source, user string) int64 {
	r := codec.Reader(s.Get(entryCountKey(user)))
	return int64(r.Uint())
}

func countEntries(tx *timeline.Tx, user string, change int64) {
	tx.Put(entryCountKey(user), codec.New(4).Uint(uint64(max(entryCount(tx, user)+change, 0))))
}

const (
	maxConversations = 50_000
	// maxCredit bounds how far one node can take a user past the limit.
	maxCredit = 500
)

// roomCheck says whether users can take another conversation. The count is derived and lives in another
// shard, so each read of it buys a number of checks that need none.
type roomCheck struct {
	engine *timeline.Engine
	credit *lru.Cache[string, *atomic.Int64]
}

func newRoomCheck(engine *timeline.Engine) *roomCheck {
	credit, _ := lru.New[string, *atomic.Int64](100_000) // fails only for a size of zero
	return &roomCheck{engine, credit}
}

// check returns the refusal for a write that would give these users a new conversation, if any is full.
func (r *roomCheck) check(ctx context.Context, users ...string) (*problem.Error, error) {
	var unsure []string
	var keys []timeline.Key
	for _, user := range users {
		if left, known := r.credit.Peek(user); !known || left.Add(-1) < 0 {
			unsure, keys = append(unsure, user), append(keys, entryCountKey(user))
		}
	}
	if len(unsure) == 0 {
		return nil, nil
	}
	return timeline.Read(ctx, r.engine, func(v *timeline.View) (*problem.Error, error) {
		v.Prefetch(keys...)
		for _, user := range unsure {
			room := maxConversations - entryCount(v, user)
			if room <= 0 {
				return problem.From(problem.Invalid.Errorf("%s already has %d conversations, the most that a user may", api.Quote(user), maxConversations)), nil
			}
			left := new(atomic.Int64)
			left.Store(min(room/2, maxCredit))
			r.credit.Add(user, left)
		}
		return nil, nil
	})
}
