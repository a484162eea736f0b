package reach

import (
	"cmp"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// TeamFor returns the team of a conversation or a post that a user with these teams makes, which may be
// account.Pool. named is the request's field: null asks for the pool, and left out it is the user's only team.
func (r Rules) TeamFor(teams account.Teams, named api.Optional[string]) (string, error) {
	team := named.Value
	switch {
	case team == account.EveryTeam:
		return "", problem.Invalid.Errorf("team must name one team, which %s does not", account.EveryTeam)
	case named.Set:
	case teams.IsEvery():
		return "", problem.Invalid.Errorf("team is required of a user who is in every team: name one, or null for none")
	case len(teams) > 1:
		return "", problem.Invalid.Errorf("team is required of a user who is in several")
	case len(teams) == 1:
		team = teams[0]
	}
	switch {
	case r.Admits(teams, team):
		return team, nil
	case team == account.Pool:
		return "", problem.Forbidden.Errorf("this user may make nothing outside a team of their own")
	}
	return "", problem.Forbidden.Errorf("this user is not in the team %s", api.Quote(team))
}

// Within returns the teams that admit a user, with account.Pool if it does. account.EveryTeam stands for all named ones.
func (r Rules) Within(teams account.Teams) []string {
	if r.Admits(teams, account.Pool) {
		return append([]string{account.Pool}, teams...)
	}
	return teams
}

// Profiles is account.Profiles for a viewer, to whom those that they do not meet are IDs that nobody has.
func (r Rules) Profiles(s timeline.Source, viewer string, users []string) map[string]api.Profile {
	profiles, mine := account.Profiles(s, users), TeamsOf(s, viewer)
	for user := range profiles {
		if user != viewer && !r.Overlap(mine, TeamsOf(s, user)) {
			profiles[user] = api.Profile{}
		}
	}
	return profiles
}

// IsPrivate reports whether an account approves its followers, and keeps its home posts and follow lists for them.
func (r Rules) IsPrivate(a account.Account) bool {
	return cmp.Or(a.Privacy.Follows, r.Defaults.Follows) == account.OnRequest
}
