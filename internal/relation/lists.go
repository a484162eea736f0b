package relation

import (
	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/timeline"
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

// Followers has an event for each user who has ever followed this one, so that it spreads over
// partitions as it grows. The body is the follower's ID, or empty while they do not follow.
func Followers(user string) timeline.Timeline {
	return timeline.Timeline{Owner: account.Owner(user), Name: "followers"}
}

// Totals sums up a user's lists.
type Totals struct {
	Following, Followers, Friends, Outgoing, Incoming, Blocked uint64
	// Each version rises when that list's members change, and again once a new member has this user on
	// their own list. What was built from a list is good for as long as its version stays.
	FollowingVersion, FriendsVersion uint64
}

// TotalsKey names a user's totals.
func TotalsKey(user string) timeline.Key { return account.Owner(user).Key("relations") }

// GetTotals returns a user's totals.
func GetTotals(s timeline.Source, user string) Totals {
	r := codec.Reader(s.Get(TotalsKey(user)))
	return Totals{r.Uint(), r.Uint(), r.Uint(), r.Uint(), r.Uint(), r.Uint(), r.Uint(), r.Uint()}
}

// PutTotals stores a user's totals.
func PutTotals(tx *timeline.Tx, user string, t Totals) {
	tx.Put(TotalsKey(user), codec.New(16).Uint(t.Following).Uint(t.Followers).Uint(t.Friends).Uint(t.Outgoing).
		Uint(t.Incoming).Uint(t.Blocked).Uint(t.FollowingVersion).Uint(t.FriendsVersion))
}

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
	FollowerSeq uint64
}

// tieKey names me's tie to them. It is never deleted, or a late copy of an old change would be taken for new.
func tieKey(me, them string) timeline.Key { return account.Owner(me).Lookup("tie\x00" + them) }

// decodeTie decodes the record at a tieKey.
func decodeTie(record codec.Reader) tieRecord { return tieRecord{readPair(&record), record.Uint()} }

// MirrorNeeds appends the rows that Mirror reads.
func MirrorNeeds(keys []timeline.Key, me, them string) []timeline.Key {
	return append(keys, tieKey(me, them), TotalsKey(me), Followers(me).HeadKey())
}

// Mirror brings me's lists up to a state of the pair, unless they show it or a later one already.
// It returns what they showed before, and whether it was older.
func Mirror(tx *timeline.Tx, me, them string, now Pair) (was Pair, changed bool) {
	key := tieKey(me, them)
	tie := decodeTie(tx.Get(key))
	if was = tie.Pair; was.Version >= now.Version {
		return was, false
	}
	totals := GetTotals(tx, me)
	if follows := now.Mine.Has(Follows); follows != was.Mine.Has(Follows) {
		setMember(tx, Following(me).Key(them), follows, &totals.Following)
		totals.FollowingVersion++
	}
	if blocks := now.Mine.Has(Blocks); blocks != was.Mine.Has(Blocks) {
		setMember(tx, Blocked(me).Key(them), blocks, &totals.Blocked)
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
	PutTotals(tx, me, totals)
	tx.Put(key, now.append(codec.New(8)).Uint(tie.FollowerSeq))
	return was, true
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
func setFollower(tx *timeline.Tx, followers timeline.Timeline, seq uint64, user string, follows bool, total *uint64) uint64 {
	var e timeline.Event
	if seq == 0 {
		e = followers.Next(tx)
	} else {
		e = followers.Event(tx, seq)
	}
	if follows {
		e.Body = []byte(user)
		*total++
	} else {
		e.Body = nil
		*total--
	}
	followers.Put(tx, e)
	return e.Seq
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
