package user

import (
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

// limitedList is one of a user's limited lists.
type limitedList struct {
	user, what string
	limit      uint64
}

const (
	followsQuota    = "follows"
	friendsQuota    = "friends and requests made"
	requestsQuota   = "friend requests waiting"
	requestersQuota = "follow requests waiting"
	blocksQuota     = "blocks"
)

func (q limitedList) used(s timeline.Source) uint64 {
	totals := relation.GetTotals(s, q.user)
	switch q.what {
	case followsQuota:
		return totals.Following + totals.Requested
	case requestersQuota:
		return totals.Requesters
	case friendsQuota:
		return totals.Friends + totals.Outgoing
	case requestsQuota:
		return totals.Incoming
	}
	return totals.Blocked
}

// quotas returns the lists that the change would lengthen.
func (c change) quotas(was relation.Pair) (lengthened []limitedList) {
	now, _ := c.applyTo(was) // a refusal changes nothing
	mine, theirs := now.Mine&^was.Mine, now.Theirs&^was.Theirs
	if mine.Has(relation.AsksToFollow) {
		lengthened = append(lengthened, limitedList{c.Them, requestersQuota, maxRequests})
	}
	if mine.Has(relation.Follows|relation.AsksToFollow) && !was.Mine.Has(relation.AsksToFollow) {
		lengthened = append(lengthened, limitedList{c.Me, followsQuota, maxFollows})
	}
	if mine.Has(relation.Blocks) {
		lengthened = append(lengthened, limitedList{c.Me, blocksQuota, maxBlocks})
	}
	if mine.Has(relation.Befriends) {
		lengthened = append(lengthened, limitedList{c.Me, friendsQuota, maxFriends})
	}
	if theirs.Has(relation.Befriends) {
		lengthened = append(lengthened, limitedList{c.Them, friendsQuota, maxFriends})
	}
	if mine.Has(relation.Befriends) && !now.Friends() {
		lengthened = append(lengthened, limitedList{c.Them, requestsQuota, maxRequests})
	}
	return lengthened
}

// checkLimits returns an outcome for each change, with a refusal in those that would pass a limit.
func checkLimits(s timeline.Source, all []change) []changeResult {
	var keys []timeline.Key
	for _, c := range all {
		for _, q := range c.quotas(relation.Pair{}) {
			keys = append(keys, relation.TotalsKey(q.user))
		}
	}
	s.Prefetch(keys...)
	// Pairs are read only near a limit, where it matters that a repeat adds nothing.
	results, refused := countChanges(s, all, func(change) relation.Pair { return relation.Pair{} })
	if refused {
		keys = keys[:0]
		for _, c := range all {
			keys = append(keys, relation.Key(c.Me, c.Them))
		}
		s.Prefetch(keys...)
		results, _ = countChanges(s, all, func(c change) relation.Pair { return relation.Get(s, c.Me, c.Them) })
	}
	return results
}

func countChanges(s timeline.Source, all []change, pairOf func(change) relation.Pair) (results []changeResult, refused bool) {
	results = make([]changeResult, len(all))
	added, counted := map[limitedList]uint64{}, map[change]bool{}
	for i, c := range all {
		if counted[c] {
			continue
		}
		quotas := c.quotas(pairOf(c))
		for _, q := range quotas {
			if q.used(s)+added[q] >= q.limit {
				results[i].Refusal = problem.From(problem.Invalid.Errorf("%s may have at most %d %s", api.Quote(q.user), q.limit, q.what))
			}
		}
		if results[i].Refusal != nil {
			refused = true
			continue
		}
		for _, q := range quotas {
			added[q]++
		}
		counted[c] = true
		if c.Verb == makeFriends {
			counted[change{c.Verb, c.Them, c.Me}] = true
		}
	}
	return results, refused
}
