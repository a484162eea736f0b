// Package activity is the stored layout of each user's list of activity. The list only says which groups
// there are and when each last grew. What a group holds is read from its post, so it is never out of date.
package activity

import (
	"cmp"
	"slices"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// A list keeps at least Kept groups, and sheds the older ones a batch at a time.
const (
	Kept = 500
	shed = 100
)

// A Group is all that others did of one kind to one post.
type Group struct {
	Kind string
	Post timeline.ID
	// Last was issued when it last grew. These are all from the user's slot, so they and the mark have one order.
	Last timeline.ID
	// FirstNew is the seq of the first response since the mark before Last.
	FirstNew      uint64
	unknownFields codec.Rest
}

type state struct {
	mark          timeline.ID
	groups        uint64
	unknownFields codec.Rest
}

func stateKey(user string) timeline.Key { return account.Owner(user).Key("activity") }

func getState(s timeline.Source, user string) state {
	return codec.Decode[state](s.Get(stateKey(user)))
}

func rows(user string) timeline.Partition { return account.Owner(user).Part("activity") }

// key stays the same as a group grows, so a busy one leaves no deleted rows for a read to pass over.
func (g Group) key(user string) timeline.Key { return rows(user).Key(g.Kind + "/" + g.Post.String()) }

// Mark returns the ID up to which a user has read.
func Mark(s timeline.Source, user string) timeline.ID { return getState(s, user).mark }

// MarkRead moves the mark past all that there is.
func MarkRead(tx *timeline.Tx, user string) {
	st := getState(tx, user)
	st.mark = tx.NewID(account.Slot(user))
	tx.Put(stateKey(user), codec.Encode(st))
}

// Note says that a group has gained the response at seq.
func Note(tx *timeline.Tx, user, kind string, post timeline.ID, seq uint64) {
	key := Group{Kind: kind, Post: post}.key(user)
	tx.Prefetch(stateKey(user), key)
	st, g := getState(tx, user), codec.Decode[Group](tx.Get(key))
	if g.Last == 0 {
		st.groups++
		if st.groups > Kept+shed {
			st.groups = trim(tx, user) + 1
		}
		tx.Put(stateKey(user), codec.Encode(st))
	}
	if g.Last <= st.mark {
		g.FirstNew = seq
	}
	g.Kind, g.Post, g.Last = kind, post, tx.NewID(account.Slot(user))
	tx.Put(key, codec.Encode(g))
}

func trim(tx *timeline.Tx, user string) (left uint64) {
	all := Groups(tx, user)
	kept := min(len(all), Kept)
	for _, g := range all[kept:] {
		tx.Delete(g.key(user))
	}
	return uint64(kept)
}

// Groups returns a user's groups, newest first.
func Groups(s timeline.Source, user string) (all []Group) {
	for _, row := range s.Scan(timeline.Range{Partition: rows(user), Limit: 2 * Kept}) {
		all = append(all, codec.Decode[Group](row.Value))
	}
	slices.SortFunc(all, NewestFirst)
	return all
}

// NewestFirst orders groups.
func NewestFirst(a, b Group) int { return cmp.Compare(b.Last, a.Last) }

// Clear empties a user's list.
func Clear(tx *timeline.Tx, user string) {
	for _, g := range Groups(tx, user) {
		tx.Delete(g.key(user))
	}
	tx.Delete(stateKey(user))
}
