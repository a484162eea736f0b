package user

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
)

// The directories are part of the index of users. A scope is one directory: a team's, account.Pool's, which has
// the discoverable, or everyScope. Each is a trie with a root of its own, so that its cost does not depend on the
// others. The index stores each user's listing, so their entries can be removed after the folding has changed.

const (
	// scopeSection starts the root of a scope, and teamsSection the entries that name teams.
	scopeSection, teamsSection = "\xf0", "\xf1"
	// everyScope is the union of the others, for callers who are in every team. No team can have this name.
	everyScope = "\x01"
	// A user is found by their ID and by this many words of their name, of which this many bytes are indexed.
	maxNameWords, maxListedBytes = 16, 32
)

func scopeRoot(scope string) string { return scopeSection + string([]byte{byte(len(scope))}) + scope }

func isTeam(scope string) bool {
	return scope != account.Pool && scope != account.EveryTeam && scope != everyScope
}

func listingKey(user string) timeline.Key  { return indexOwner.Lookup("listing/" + user) }
func teamSizeKey(team string) timeline.Key { return indexOwner.Lookup("team/" + team) }
func teamEntry(team string) string         { return teamsSection + team + "\x00" }

func teamSize(s timeline.Source, team string) uint64 {
	return codec.Decode[uint64](s.Get(teamSizeKey(team)))
}

// listing is where the directories have a user, and under what. It is zero for most users of the pool.
type listing struct {
	Scopes []string `json:"scopes,omitempty"`
	Terms  []string `json:"terms,omitempty"`
}

// listingRules names all that a listing depends on besides the account.
func listingRules(rules reach.Rules) string {
	return fmt.Sprintf("words %d, discoverable %t", words.Version, isDiscoverable(rules, account.Account{}))
}

func isDiscoverable(rules reach.Rules, a account.Account) bool {
	return *rules.PrivacyOf(a).Discoverable
}

func scopesOf(rules reach.Rules, a account.Account) []string {
	scopes := slices.Clone(a.Teams)
	if (a.Teams.InPool() || a.Teams.IsEvery()) && isDiscoverable(rules, a) {
		scopes = append(scopes, account.Pool)
	}
	if slices.ContainsFunc(scopes, func(scope string) bool { return scope != account.EveryTeam }) {
		scopes = append(scopes, everyScope)
	}
	return scopes
}

// termsOf returns the terms of a user that start with a folded query, as the index has them, in order.
// Everyone has the empty term, under which a directory is in order of ID.
func termsOf(user, name, q string) (terms []string) {
	tails := words.Tails(name)
	for _, text := range append(tails[:min(len(tails), maxNameWords)], "", words.Fold(user)) {
		if strings.HasPrefix(text, q) {
			terms = append(terms, listedTerm(text))
		}
	}
	slices.Sort(terms)
	return slices.Compact(terms)
}

func listedTerm(folded string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(folded[:min(len(folded), maxListedBytes)], ""), "\x00", " ")
}

func listingOf(rules reach.Rules, user string, a account.Account) (l listing) {
	if l.Scopes = scopesOf(rules, a); len(l.Scopes) > 0 {
		l.Terms = termsOf(user, a.Name, "")
	}
	return l
}

func storedListing(s timeline.Source, user string) listing {
	l, _ := timeline.GetJSON[listing](s, listingKey(user))
	return l
}

func (l listing) equal(other listing) bool {
	return slices.Equal(l.Scopes, other.Scopes) && slices.Equal(l.Terms, other.Terms)
}

func (l listing) size() int { return len(l.Scopes) * len(l.Terms) }

// entriesBeyond returns the listing's entries that another lacks.
func (l listing) entriesBeyond(other listing, user string) (entries []string) {
	for _, scope := range l.Scopes {
		shared := slices.Contains(other.Scopes, scope)
		for _, term := range l.Terms {
			if !shared || !slices.Contains(other.Terms, term) {
				entries = append(entries, scopeRoot(scope)+term+"\x00"+user+"\x00")
			}
		}
	}
	return entries
}

// putListings replaces some users' listings. A repeat changes nothing.
func putListings(tx *timeline.Tx, listings map[string]listing) {
	var removed, added []string
	growth := map[string]int{}
	for _, user := range slices.Sorted(maps.Keys(listings)) {
		was, now := storedListing(tx, user), listings[user]
		if was.equal(now) {
			continue
		}
		removed, added = append(removed, was.entriesBeyond(now, user)...), append(added, now.entriesBeyond(was, user)...)
		for _, scope := range was.Scopes {
			growth[scope]--
		}
		for _, scope := range now.Scopes {
			growth[scope]++
		}
		if len(now.Scopes) == 0 {
			tx.Delete(listingKey(user))
		} else {
			timeline.PutJSON(tx, listingKey(user), now)
		}
	}
	for _, team := range slices.Sorted(maps.Keys(growth)) {
		if !isTeam(team) || growth[team] == 0 {
			continue
		}
		was := teamSize(tx, team)
		if now := int(was) + growth[team]; now <= 0 {
			tx.Delete(teamSizeKey(team))
			removed = append(removed, teamEntry(team))
		} else {
			tx.Put(teamSizeKey(team), codec.Encode(uint64(now)))
			if was == 0 {
				added = append(added, teamEntry(team))
			}
		}
	}
	removeEntries(tx, removed)
	addEntries(tx, added)
}

// checkListing finds a user whose listing, or whose entries in the directories, differ from their account.
func checkListing(s timeline.Source, rules reach.Rules, user string) []check.Finding {
	var want listing
	if a, exists := account.Get(s, user); exists {
		want = listingOf(rules, user, a)
	}
	entries := want.entriesBeyond(listing{}, user)
	if storedListing(s, user).equal(want) && len(missingEntries(s, entries)) == 0 {
		return nil
	}
	return check.Found(indexOwner, func(tx *timeline.Tx) {
		putListings(tx, map[string]listing{user: want})
		addEntries(tx, missingEntries(tx, entries))
		for _, scope := range want.Scopes {
			recountTeam(tx, scope)
		}
	}, "the directories are wrong about %q", user)
}

// checkTeam finds a team that the list of teams lacks, or has with the wrong size.
func checkTeam(s timeline.Source, team string) []check.Finding {
	if size := countTeam(s, team); size == teamSize(s, team) && (size > 0) == holdsEntry(s, teamEntry(team)) {
		return nil
	}
	return check.Found(indexOwner, func(tx *timeline.Tx) { recountTeam(tx, team) }, "the list of teams is wrong about %q", team)
}

// countTeam returns 0 for a scope that is no team.
func countTeam(s timeline.Source, team string) (size uint64) {
	c := indexCursor{source: s, limit: nodeEntries}
	for more := isTeam(team); more && !s.Failed(); c.found, c.links = nil, 0 {
		more = c.through(scopeRoot(team) + "\x00")
		size += uint64(len(c.found))
	}
	return size
}

func recountTeam(tx *timeline.Tx, team string) {
	tx.Delete(teamSizeKey(team))
	removeEntries(tx, []string{teamEntry(team)})
	if size := countTeam(tx, team); size > 0 {
		tx.Put(teamSizeKey(team), codec.Encode(size))
		addEntries(tx, []string{teamEntry(team)})
	}
}
