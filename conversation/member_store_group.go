package conversation

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
)

// groupStore has all of the members in the roster, and their number in the group's details.
type groupStore struct{ storedRoster }

func (groupStore) capacity() int { return maxMembers }

func (groupStore) exists(s timeline.Source, c conv) bool {
	return s.Get(c.detailsKey()) != nil && !c.settings(s).Deleted
}

func (groupStore) find(s timeline.Source, c conv, user string) (member, bool) {
	record := s.Get(c.memberKey(user))
	return codec.Decode[member](record), record != nil
}

// readers reads few records where it can: unless someone joined with the history, those who may read a
// message joined before it, and so come first in the roster.
func (groupStore) readers(s timeline.Source, c conv, seq uint64) []string {
	users := c.roster(s)
	if c.settings(s).HistoryWasOpen {
		return c.whoMayRead(s, users, seq)
	}
	joinedLater := func(i int) bool {
		m, _ := c.findMember(s, users[i])
		return m.Hidden >= seq
	}
	if len(users) == 0 || !joinedLater(len(users)-1) {
		return users
	}
	return users[:sort.Search(len(users), joinedLater)]
}

func (groupStore) size(s timeline.Source, c conv) int { return c.details(s).Members }

func (groupStore) put(tx *timeline.Tx, c conv, users []string) {
	c.putRoster(tx, users)
	d := c.details(tx)
	d.Members = len(users)
	timeline.PutJSON(tx, c.detailsKey(), d)
}

func (g groupStore) list(tx *timeline.Tx, c conv, users []string, _ []member) {
	g.put(tx, c, append(c.roster(tx), users...))
}

func (g groupStore) unlist(tx *timeline.Tx, c conv, users []string) {
	g.put(tx, c, without(c.roster(tx), users...))
}

func (groupStore) admins(s timeline.Source, c conv) (found []string) {
	users := c.roster(s)
	for i, m := range c.findMembers(s, users) {
		if m != nil && m.Role >= roleAdmin {
			found = append(found, users[i])
		}
	}
	return found
}

func (groupStore) adminChanged(*timeline.Tx, conv, string, bool) {}

func (groupStore) earliest(s timeline.Source, c conv) []string { return c.roster(s) }

// check trusts the members' records over the roster, since permission is read from them.
func (g groupStore) check(s timeline.Source, c conv) []check.Finding {
	roster, hidden := c.roster(s), map[string]uint64{}
	for _, row := range s.Scan(c.owner.Home().Prefix(memberPrefix, 2*maxMembers)) {
		hidden[row.Row[len(memberPrefix):]] = codec.Decode[member](row.Value).Hidden
	}
	want := slices.DeleteFunc(slices.Clone(roster), func(user string) bool { _, isMember := hidden[user]; return !isMember })
	dropsSome := len(want) < len(roster)
	if len(want) < len(hidden) {
		want = distinct(append(want, slices.Sorted(maps.Keys(hidden))...))
		slices.SortStableFunc(want, func(a, b string) int { return cmp.Compare(hidden[a], hidden[b]) })
	}
	mend := func(tx *timeline.Tx) { g.put(tx, c, want) }
	switch {
	case dropsSome:
		return check.Lost(c.owner, mend, "%q lacks the record of a member", c.name)
	case s.Get(c.detailsKey()) == nil:
		return check.Lost(c.owner, mend, "%q lacks the record of its name", c.name)
	case len(want) != len(roster) || c.details(s).Members != len(want):
		return check.Found(c.owner, mend, "the roster or member count of %q is wrong", c.name)
	}
	return nil
}
