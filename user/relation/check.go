package relation

import (
	"slices"
	"strings"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

const countBatch = 512

// Rules returns what imserver check knows of the lists that mirror the pairs.
func Rules() check.Rules {
	return check.Rules{Reconcile: reconcile, Refilled: []string{FollowerKind.Name}}
}

func reconcile(s timeline.Source, key timeline.Key, value []byte) []check.Finding {
	owner := key.Partition.Owner()
	if key == KeyIn(owner) {
		if a, b, ok := Parties(owner.Name()); ok && a != b {
			return append(checkLists(s, a, b), checkLists(s, b, a)...)
		}
	}
	me, isUser := account.UserOf(owner)
	if !isUser {
		return nil
	}
	if them, isTie := strings.CutPrefix(string(key.Partition), string(tieKey(me, "").Partition)); isTie {
		return checkPair(s, me, them)
	}
	if e, isFollower := FollowerKind.EventAt(s, key, value); isFollower {
		return checkFollower(s, me, e)
	}
	switch {
	case key == account.Key(me):
		return checkTotals(s, me)
	case slices.Contains(listsOf(me), key.Partition):
		return checkLists(s, me, key.Row)
	}
	return nil
}

// newest returns a pair's latest state. A tie is only ever copied from a pair that was committed, so one
// that is ahead shows what the pair has lost.
func newest(s timeline.Source, me, them string) Pair {
	s.Prefetch(Key(me, them), tieKey(me, them), tieKey(them, me))
	pair := Get(s, me, them)
	for _, copied := range []Pair{getTie(s, me, them).Pair, getTie(s, them, me).Flipped()} {
		if copied.Version > pair.Version {
			pair = Pair{copied.Mine&^Knocks | pair.Mine&ByChat, copied.Theirs&^Knocks | pair.Theirs&ByChat, copied.Version}
		}
	}
	return pair
}

func checkPair(s timeline.Source, me, them string) []check.Finding {
	pair := newest(s, me, them)
	if pair == Get(s, me, them) {
		return nil
	}
	return check.Found(Owner(me, them), func(tx *timeline.Tx) { Put(tx, me, them, pair) },
		"the relation of %q and %q is older than their lists", min(me, them), max(me, them))
}

// listRows returns the rows of me's lists that a pair decides, nil where there must be none.
func listRows(me, them string, p Pair) map[timeline.Key][]byte {
	rows := map[timeline.Key][]byte{}
	for _, list := range listsOf(me) {
		rows[list.Key(them)] = nil
	}
	if p.Mine.Has(Follows) {
		rows[Following(me).Key(them)] = []byte{}
	}
	if p.Mine.Has(Blocks) {
		rows[Blocked(me).Key(them)] = []byte{}
	}
	if p.Mine.Has(AsksToFollow) {
		rows[Requested(me).Key(them)] = []byte{}
	}
	if p.Theirs.Has(AsksToFollow) {
		rows[Requesters(me).Key(them)] = []byte{}
	}
	if p.Friendship() != None {
		rows[Friends(me).Key(them)] = []byte(p.Friendship())
	}
	return rows
}

func checkLists(s timeline.Source, me, them string) []check.Finding {
	pair := newest(s, me, them)
	tie, rows := getTie(s, me, them), listRows(me, them, pair)
	listed := tie.FollowerSeq != 0 && Followers(me).Event(s, tie.FollowerSeq).Value == them
	agrees := tie.Version == pair.Version && listed == pair.Theirs.Has(Follows)
	for key, want := range rows {
		got := s.Get(key)
		agrees = agrees && (got == nil) == (want == nil) && string(got) == string(want)
	}
	if agrees {
		return nil
	}
	return check.Found(account.Owner(me), func(tx *timeline.Tx) {
		for key, want := range rows {
			if want == nil {
				tx.Delete(key)
			} else {
				tx.Put(key, want)
			}
		}
		if listed != pair.Theirs.Has(Follows) {
			if !listed && !isVacant(tx, Followers(me), tie.FollowerSeq) {
				tie.FollowerSeq = 0
			}
			tie.FollowerSeq = setFollower(tx, Followers(me), tie.FollowerSeq, them, !listed, new(uint64))
		}
		tie.Pair = pair
		tx.Put(tieKey(me, them), codec.Encode(tie))
		restate(tx, me, GetTotals(tx, me))
	}, "the lists of %q are wrong about %q", me, them)
}

func isVacant(s timeline.Source, followers timeline.Timeline[string], seq uint64) bool {
	e := followers.Event(s, seq)
	return e.Seq != 0 && e.Empty
}

// checkFollower finds an event that no tie points at. If its user does follow, checkLists adds another.
func checkFollower(s timeline.Source, me string, e timeline.Event[string]) []check.Finding {
	them := e.Value
	if them == "" || getTie(s, me, them).FollowerSeq == e.Seq {
		return nil
	}
	return check.Found(account.Owner(me), func(tx *timeline.Tx) { Followers(me).Remove(tx, e.Seq) },
		"the followers of %q have a stray entry for %q", me, them)
}

// restate stores totals under new versions, so that whatever was built from the lists is built again.
func restate(tx *timeline.Tx, user string, t Totals) {
	stored := GetTotals(tx, user)
	t.FollowingVersion, t.FriendsVersion, t.unknownFields = stored.FollowingVersion+1, stored.FriendsVersion+1, stored.unknownFields
	PutTotals(tx, user, t)
}

func checkTotals(s timeline.Source, user string) []check.Finding {
	count := func(list timeline.Partition) (rows uint64) {
		for range timeline.All(s, list.Prefix("", countBatch)) {
			rows++
		}
		return rows
	}
	want := Totals{Following: count(Following(user)), Blocked: count(Blocked(user)), Requested: count(Requested(user)), Requesters: count(Requesters(user))}
	for row := range timeline.All(s, Friends(user).Prefix("", countBatch)) {
		want.countFriendship(Friendship(row.Value), +1)
	}
	for e := range Followers(user).All(s) {
		want.Followers += uint64(min(len(e.Value), 1))
	}
	got := GetTotals(s, user)
	want.FollowingVersion, want.FriendsVersion, want.Removed, want.unknownFields = got.FollowingVersion, got.FriendsVersion, got.Removed, got.unknownFields
	if got == want {
		return nil
	}
	return check.Found(account.Owner(user), func(tx *timeline.Tx) { restate(tx, user, want) }, "the follow, friend or block counts of %q are wrong", user)
}
