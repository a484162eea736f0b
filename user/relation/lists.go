package relation

import (
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// This file is the layout of what each user keeps of their pairs. All of it is derived from the pair
// records, by Mirror alone. A change is acknowledged only once both users have mirrored it, so a read
// may take permission from the reader's own lists.

// Following has an empty row for each user whom this one follows.
func Following(user string) timeline.Partition { return account.Owner(user).Part("following") }

// Friends has a row for each friend and each request either way, whose value is a Friendship.
func Friends(user string) timeline.Partition { return account.Owner(user).Part("friends") }

// Blocked has an empty row for each user whom this one has blocked.
func Blocked(user string) timeline.Partition { return account.Owner(user).Part("blocked") }

// Requested has an empty row for each user whom this one has asked to follow.
func Requested(user string) timeline.Partition { return account.Owner(user).Part("requested") }

// Requesters has an empty row for each user who has asked to follow this one.
func Requesters(user string) timeline.Partition { return account.Owner(user).Part("requesters") }

// listsOf returns the lists whose rows are named by users.
func listsOf(user string) []timeline.Partition {
	return []timeline.Partition{Following(user), Friends(user), Blocked(user), Requested(user), Requesters(user)}
}

// FollowerKind has an event for each user who has ever followed the owner, so that the list spreads over
// partitions as it grows. The value is the follower's ID, and the event is empty while they do not follow.
var FollowerKind = timeline.Kind[string]{
	Name: "followers", Author: func(e timeline.Event[string]) string { return e.Value },
	Layout: &timeline.Layout[string]{Encode: func(user string) []byte { return []byte(user) }, Decode: func(body []byte) string { return string(body) }},
}

// Followers returns a user's timeline of FollowerKind.
func Followers(user string) timeline.Timeline[string] { return FollowerKind.Of(account.Owner(user)) }

// Totals sums up a user's lists.
type Totals struct {
	Following, Followers, Friends, Outgoing, Incoming, Blocked uint64
	// Each version rises when that list's members change, and again once a new member has this user on
	// their own list. What was built from a list is good for as long as its version stays.
	FollowingVersion, FriendsVersion uint64
	// Removed counts what has left the lists since they were last renewed.
	Removed               uint64
	Requested, Requesters uint64
	unknownFields         codec.Rest
}

// TotalsKey names a user's totals.
func TotalsKey(user string) timeline.Key { return account.Owner(user).Key("relations") }

// GetTotals returns a user's totals.
func GetTotals(s timeline.Source, user string) Totals {
	return codec.Decode[Totals](s.Get(TotalsKey(user)))
}

// PutTotals stores a user's totals.
func PutTotals(tx *timeline.Tx, user string, t Totals) { tx.Put(TotalsKey(user), codec.Encode(t)) }

func (t *Totals) countFriendship(state Friendship, by int) {
	switch state {
	case Mutual:
		t.Friends += uint64(by)
		t.FriendsVersion++
	case Outgoing:
		t.Outgoing += uint64(by)
	case Incoming:
		t.Incoming += uint64(by)
	}
}

// tieRecord is the state of a pair that one user's lists show.
type tieRecord struct {
	Pair
	// FollowerSeq is the other user's event among Followers, or 0.
	FollowerSeq   uint64
	unknownFields codec.Rest
}

// tieKey names me's tie to them. It is never deleted, or a late copy of an old change would be taken for new.
func tieKey(me, them string) timeline.Key { return account.Owner(me).Lookup("tie\x00" + them) }

func getTie(s timeline.Source, me, them string) tieRecord {
	return codec.Decode[tieRecord](s.Get(tieKey(me, them)))
}

// MirrorReads appends the rows that mirroring reads.
func MirrorReads(keys []timeline.Key, me, them string) []timeline.Key {
	return append(keys, tieKey(me, them), TotalsKey(me), Followers(me).HeadKey(), account.TombstoneKey(me))
}

// Mirror brings me's lists up to a state of the pair, unless they show it or a later one already.
// It returns what they showed before, and whether it was older.
func Mirror(tx *timeline.Tx, me, them string, now Pair) (was Pair, changed bool) {
	tie := getTie(tx, me, them)
	was = tie.Pair
	if was.Version >= now.Version {
		return was, false
	}
	totals := GetTotals(tx, me)
	listed := totals.listed()
	if follows := now.Mine.Has(Follows); follows != was.Mine.Has(Follows) {
		setMember(tx, Following(me).Key(them), follows, &totals.Following)
		totals.FollowingVersion++
	}
	if blocks := now.Mine.Has(Blocks); blocks != was.Mine.Has(Blocks) {
		setMember(tx, Blocked(me).Key(them), blocks, &totals.Blocked)
	}
	if asks := now.Mine.Has(AsksToFollow); asks != was.Mine.Has(AsksToFollow) {
		setMember(tx, Requested(me).Key(them), asks, &totals.Requested)
	}
	if asked := now.Theirs.Has(AsksToFollow); asked != was.Theirs.Has(AsksToFollow) {
		setMember(tx, Requesters(me).Key(them), asked, &totals.Requesters)
	}
	if followed := now.Theirs.Has(Follows); followed != was.Theirs.Has(Follows) {
		tie.FollowerSeq = setFollower(tx, Followers(me), tie.FollowerSeq, them, followed, &totals.Followers)
	}
	if state := now.Friendship(); state != was.Friendship() {
		totals.countFriendship(was.Friendship(), -1)
		totals.countFriendship(state, +1)
		if state == None {
			tx.Delete(Friends(me).Key(them))
		} else {
			tx.Put(Friends(me).Key(them), []byte(state))
		}
	}
	if accepted := was.Mine.Has(AsksToFollow) && now.Mine.Has(Follows); accepted || totals.listed() < listed {
		totals.noteRemoval(tx, me)
	}
	PutTotals(tx, me, totals)
	tie.Pair = now
	tx.Put(tieKey(me, them), codec.Encode(tie))
	return was, true
}

func (t *Totals) listed() uint64 {
	return t.Following + t.Friends + t.Outgoing + t.Incoming + t.Blocked + t.Requested + t.Requesters
}

// minRemoved is how many deleted rows a scan may meet in any case.
const minRemoved = 64

// noteRemoval renews the lists once more rows have left them than are in them, which spreads its cost.
func (t *Totals) noteRemoval(tx *timeline.Tx, me string) {
	if t.Removed++; t.Removed > max(t.listed(), minRemoved) {
		t.Removed = 0
		for _, list := range listsOf(me) {
			tx.Renew(list)
		}
	}
}

func setMember(tx *timeline.Tx, row timeline.Key, member bool, total *uint64) {
	if member {
		tx.Put(row, nil)
		*total++
	} else {
		tx.Delete(row)
		*total--
	}
}

// setFollower gives a returning follower their old place, so that toggling cannot grow the timeline.
func setFollower(tx *timeline.Tx, followers timeline.Timeline[string], seq uint64, user string, follows bool, total *uint64) uint64 {
	if !follows {
		*total--
		followers.Remove(tx, seq)
		return seq
	}
	*total++
	if seq == 0 {
		return followers.Append(tx, user).Seq
	}
	followers.Put(tx, timeline.Event[string]{Seq: seq, ID: followers.Event(tx, seq).ID, Value: user})
	return seq
}

// maxRows is well past the limits on follows, friends and requests, which may overshoot a little.
const maxRows = 20_000

// FriendIDs returns a user's friends in order.
func FriendIDs(s timeline.Source, user string) (friends []string) {
	for _, row := range s.Scan(timeline.Range{Partition: Friends(user), Limit: maxRows}) {
		if Friendship(row.Value) == Mutual {
			friends = append(friends, row.Row)
		}
	}
	return friends
}

// FollowingIDs returns those whom a user follows, in order.
func FollowingIDs(s timeline.Source, user string) []string {
	rows := s.Scan(timeline.Range{Partition: Following(user), Limit: maxRows})
	users := make([]string, len(rows))
	for i, row := range rows {
		users[i] = row.Row
	}
	return users
}
