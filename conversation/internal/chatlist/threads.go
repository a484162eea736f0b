package chatlist

import (
	"cmp"
	"context"
	"slices"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// Others can make a user follow a thread, so threads have a limit of their own, and nothing is refused at it.
// A job prunes the list instead: of the quietest threads, and of those that the user may no longer read.

const (
	maxThreads = 1000
	// keptThreads leaves room, so that a full list is not read for each new thread.
	keptThreads   = 950
	prunedPerTurn = 512
)

func threadEntries(s timeline.Source, user string) []Item {
	return entriesFrom(s, user, string(conv.Thread))
}

// startPruning has the job run, or run again if it has already read the list.
func (l *Lists) startPruning(tx *timeline.Tx, user string) {
	sum := getSummary(tx, user)
	if sum.threads == 0 || account.IsErased(tx, user) { // an erasure finds the threads by their entries
		return
	}
	if sum.prunings++; sum.prunings == 1 {
		l.pruning.Start(tx, account.Slot(user), user)
	}
	sum.put(tx, user)
}

func (l *Lists) pruneSome(ctx context.Context, user string) (timeline.Slice, error) {
	var asked uint64
	unwanted, err := timeline.Read(ctx, l.db, func(v *timeline.View) ([]Item, error) {
		asked = getSummary(v, user).prunings
		return unwantedThreads(v, user), nil
	})
	some := unwanted[:min(len(unwanted), prunedPerTurn)]
	return timeline.Slice{Weight: 2 * len(some), Frees: true, Commit: func(tx *timeline.Tx) error {
		if account.IsErased(tx, user) {
			return nil
		}
		var dropped []string
		for _, e := range some {
			if now := getEntry(tx, user, e.Conv); now.LastID == e.LastID {
				l.put(tx, user, entryKey(user, e.Conv), now, Entry{})
				dropped = append(dropped, e.Conv)
			}
		}
		l.unfollow.Send(tx, dropped, []byte(user), nil)
		if sum := getSummary(tx, user); sum.prunings > asked || len(dropped) < len(unwanted) {
			l.pruning.Start(tx, account.Slot(user), user)
		} else if sum.prunings > 0 {
			sum.prunings = 0
			sum.put(tx, user)
		}
		return nil
	}}, err
}

func unwantedThreads(s timeline.Source, user string) []Item {
	all, kept := threadEntries(s, user), maxThreads
	if len(all) > maxThreads {
		kept = keptThreads
	}
	kept = min(kept, len(all))
	slices.SortFunc(all, func(a, b Item) int { return cmp.Compare(b.LastID.Rank(), a.LastID.Rank()) })
	lost := timeline.Filter(s, all[:kept], func(e Item) bool {
		_, isMember := membership.Find(s, conv.ParseStored(s, e.Conv), user)
		return !isMember
	})
	return append(lost, all[kept:]...)
}

// Rebuild returns the step that counts each user's threads, and prunes them.
func (l *Lists) Rebuild() timeline.Visitor {
	isSummary := func(key timeline.Key, _ []byte) bool {
		user, isUser := account.UserOf(key.Partition.Owner())
		return isUser && key == summaryKey(user)
	}
	return timeline.Derive(l.db, "thread.count", isSummary, func(tx *timeline.Tx, key timeline.Key, _ []byte) {
		user, _ := account.UserOf(key.Partition.Owner())
		if sum, threads := getSummary(tx, user), int64(len(threadEntries(tx, user))); sum.threads != threads {
			sum.threads = threads
			sum.put(tx, user)
			l.startPruning(tx, user)
		}
	})
}
