// Package reach decides whether one user may see or reach another. The gate asks it about whom a request
// names, and features ask it about what they list, fill in and push.
//
// Its answers read accounts, so a command can ask only about users in its own slot.
package reach

import (
	"cmp"
	"slices"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

// Rules are the server's settings for who may reach whom. With the zero Rules, all users without a team may.
type Rules struct {
	// RequireTeam leaves the users of the pool with nobody to reach.
	RequireTeam bool
	// Defaults is the privacy of users who have chosen none.
	Defaults account.Privacy
	// StrangerLimit, unless 0, is how many strangers one user may write to or put in a group in a day.
	StrangerLimit int
}

// Admits reports whether a user with these teams is in a team, which may be account.Pool.
func (r Rules) Admits(teams account.Teams, team string) bool {
	switch {
	case teams.IsEvery():
		return true
	case team == account.Pool:
		return teams.InPool() && !r.RequireTeam
	}
	return teams.Has(team)
}

// Overlap reports whether users with these teams exist for each other.
func (r Rules) Overlap(a, b account.Teams) bool {
	if a.IsEvery() {
		a, b = b, a
	}
	if a.InPool() {
		return !r.RequireTeam && r.Admits(b, account.Pool)
	}
	return slices.ContainsFunc(a, func(team string) bool { return r.Admits(b, team) })
}

// InTeam reports whether a user is in a team, which may be account.Pool.
func (r Rules) InTeam(s timeline.Source, user, team string) bool {
	return r.Admits(TeamsOf(s, user), team)
}

// Meet reports whether two users exist for each other. It does not ask whether they exist at all: an ID that
// nobody has is in the pool.
func (r Rules) Meet(s timeline.Source, a, b string) bool {
	return a == b || r.Overlap(TeamsOf(s, a), TeamsOf(s, b))
}

// TeamsOf returns a user's teams.
func TeamsOf(s timeline.Source, user string) account.Teams {
	a, _ := account.Get(s, user)
	return a.Teams
}

// AreTeammates reports whether two users were given the same team by name. Neither the pool nor
// account.EveryTeam makes teammates.
func AreTeammates(a, b account.Teams) bool { return !a.IsEvery() && slices.ContainsFunc(a, b.Has) }

// CountsAsContact reports whether a user counts another as a contact: a teammate, a friend, someone whom they
// follow, or someone to whom they have written directly.
func CountsAsContact(s timeline.Source, user, other string) bool {
	pair := relation.Get(s, user, other)
	return user == other || pair.Friends() || pair.Mine.Has(relation.Follows|relation.Wrote) || AreTeammates(TeamsOf(s, user), TeamsOf(s, other))
}

// PrivacyOf returns an account's privacy with every field set.
func (r Rules) PrivacyOf(a account.Account) account.Privacy {
	own := a.Privacy
	return account.Privacy{
		Messages:     cmp.Or(own.Messages, r.Defaults.Messages, account.Anyone),
		Invites:      cmp.Or(own.Invites, r.Defaults.Invites, account.Anyone),
		Follows:      cmp.Or(own.Follows, r.Defaults.Follows, account.Anyone),
		Discoverable: cmp.Or(own.Discoverable, r.Defaults.Discoverable, new(false)),
	}
}
