package membership

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
)

// groupStore has all of the members in the roster, and their number in the group's details.
type groupStore struct{ storeDefaults }

func (groupStore) capacity() int { return MaxMembers }

// ChangesAtOnce has no bound, so that a change is announced once.
func (groupStore) ChangesAtOnce() int { return math.MaxInt }

func (groupStore) exists(s timeline.Source, c conv.Conv) bool {
	return s.Get(c.DetailsKey()) != nil && !c.Settings(s).Deleted
}

func (groupStore) find(s timeline.Source, c conv.Conv, user string) (Member, bool) {
	record := s.Get(Key(c, user))
	return codec.Decode[Member](record), record != nil
}

// Readers reads few records where it can: unless someone joined with the history, those who may read a
// message joined before it, and so come first in the roster.
func (groupStore) Readers(s timeline.Source, c conv.Conv, seq uint64) []string {
	users := Roster(s, c)
	_, isCommand := s.(*timeline.Tx)
	if set := c.Settings(s); set.HistoryWasOpen || set.Team != "" && !isCommand { // in which Find reads no account
		return WhoMayRead(s, c, users, seq)
	}
	joinedLater := func(i int) bool {
		m, _ := Find(s, c, users[i])
		return m.Hidden >= seq
	}
	if len(users) == 0 || !joinedLater(len(users)-1) {
		return users
	}
	return users[:sort.Search(len(users), joinedLater)]
}

func (groupStore) size(s timeline.Source, c conv.Conv) int { return c.Details(s).Members }

func (groupStore) put(tx *timeline.Tx, c conv.Conv, users []string) {
	putRoster(tx, c, users)
	d := c.Details(tx)
	d.Members = len(users)
	timeline.PutJSON(tx, c.DetailsKey(), d)
}

func (g groupStore) list(tx *timeline.Tx, c conv.Conv, users []string, records []Member) {
	enrol(tx, c, users, records)
	g.put(tx, c, append(Roster(tx, c), users...))
}

func (g groupStore) Unlist(tx *timeline.Tx, c conv.Conv, users []string) {
	unenrol(tx, c, users)
	g.put(tx, c, conv.Without(Roster(tx, c), users...))
}

func (groupStore) Dissolve(tx *timeline.Tx, c conv.Conv) []string {
	tx.Delete(RollKey(c))
	return dropAll(tx, c, Roster(tx, c))
}

func (groupStore) Admins(s timeline.Source, c conv.Conv) []string {
	users := Roster(s, c)
	Prefetch(s, c, users)
	return timeline.Filter(s, users, func(user string) bool {
		m, _ := Recorded(s, c, user)
		return m.Role >= RoleAdmin
	})
}

func (groupStore) adminChanged(*timeline.Tx, conv.Conv, string, bool) {}

func (groupStore) earliest(s timeline.Source, c conv.Conv) []string { return Roster(s, c) }

// Check trusts the members' records over the roster, since permission is read from them.
func (g groupStore) Check(s timeline.Source, c conv.Conv) []check.Finding {
	roster, hidden := Roster(s, c), map[string]uint64{}
	for _, row := range s.Scan(c.Owner.Home().Prefix(MemberPrefix, 2*MaxMembers)) {
		hidden[row.Row[len(MemberPrefix):]] = codec.Decode[Member](row.Value).Hidden
	}
	want := slices.DeleteFunc(slices.Clone(roster), func(user string) bool { _, isMember := hidden[user]; return !isMember })
	dropsSome := len(want) < len(roster)
	if len(want) < len(hidden) {
		want = conv.Distinct(append(want, slices.Sorted(maps.Keys(hidden))...))
		slices.SortStableFunc(want, func(a, b string) int { return cmp.Compare(hidden[a], hidden[b]) })
	}
	mend := func(tx *timeline.Tx) { g.put(tx, c, want) }
	switch {
	case dropsSome:
		return check.Lost(c.Owner, mend, "%q lacks the record of a member", c.Name)
	case s.Get(c.DetailsKey()) == nil:
		return check.Lost(c.Owner, mend, "%q lacks the record of its name", c.Name)
	case len(want) != len(roster) || c.Details(s).Members != len(want):
		return check.Found(c.Owner, mend, "the roster or member count of %q is wrong", c.Name)
	}
	return nil
}
