package user

import (
	"context"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/user/relation"
)

type directoryRequest struct {
	Q    string `json:"q" is:"max=1024" doc:"The start of an ID, or of a word of a name. Case, accents and width do not count."`
	Team string `json:"team" is:"id" doc:"Lists only this team's users."`
	api.Page
}

func (p *Profiles) searchDirectory(ctx context.Context, c api.Caller, r *directoryRequest) (api.List[profile], error) {
	p.awaitIndex(ctx)
	return p.readDirectory(ctx, c.User, r)
}

// scopesFor returns the directories that a viewer, who is empty for the admin, searches.
func (p *Profiles) scopesFor(s timeline.Source, viewer, team string) []string {
	teams := reach.TeamsOf(s, viewer)
	switch {
	case team != "" && (viewer == "" || p.reach.Admits(teams, team)):
		return []string{team}
	case team != "":
		return nil
	case teams.IsEvery():
		return []string{everyScope}
	case p.reach.Admits(teams, account.Pool):
		return []string{account.Pool}
	}
	return teams
}

// readDirectory takes the index's word only for whom to look at, since it may be behind. Accounts decide.
func (p *Profiles) readDirectory(ctx context.Context, viewer string, r *directoryRequest) (list api.List[profile], _ error) {
	q := strings.TrimSpace(words.Fold(r.Q))
	cursors := api.CursorsOf[string]("directory", viewer, r.Team, q)
	passed, err := cursors.Parse(r.Cursor)
	if err != nil {
		return list, err
	}
	matches, err := timeline.Read(ctx, p.db, func(v *timeline.View) (matches []string, _ error) {
		scopes := p.scopesFor(v, viewer, r.Team)
		matches, passed, list.HasMore = searchScopes(v, scopes, q, passed, r.Size())
		var keys []timeline.Key
		for _, match := range matches {
			keys = append(keys, account.Key(userOfMatch(match)), relation.Key(viewer, userOfMatch(match)))
		}
		v.Prefetch(keys...)
		return slices.DeleteFunc(matches, func(match string) bool {
			user := userOfMatch(match)
			a, _ := account.Get(v, user)
			listed := slices.ContainsFunc(scopesOf(p.reach, a), func(scope string) bool { return slices.Contains(scopes, scope) })
			// A user who matches by several terms is shown at the first.
			terms := termsOf(user, a.Name, q)
			return !listed || len(terms) == 0 || !strings.HasPrefix(match, terms[0]+"\x00") || relation.Get(v, viewer, user).Blocked()
		}), nil
	})
	if err != nil {
		return list, err
	}
	users := make([]string, len(matches))
	for i, match := range matches {
		users[i] = userOfMatch(match)
	}
	found, through, err := p.read(ctx, viewer, users)
	if err == nil && through < len(matches) {
		passed, list.HasMore = matches[through-1], true
	}
	list.Items, list.Users, list.NextCursor = found, namesOf(found), cursors.At(passed)
	return list, err
}

// A match is an entry of a scope without its root, so that a user has the same ones in every scope.
func userOfMatch(match string) string { return userOfEntry(scopeSection + match) }

// searchScopes merges the next page of each scope's matches.
func searchScopes(s timeline.Source, scopes []string, q, after string, limit int) (matches []string, passed string, more bool) {
	prefix := listedTerm(q)
	if q == "" {
		prefix = "\x00"
	}
	var roots []timeline.Key
	for _, scope := range scopes {
		roots = append(roots, sizeKey(scopeRoot(scope)))
	}
	s.Prefetch(roots...)
	for _, scope := range scopes {
		root := scopeRoot(scope)
		c := indexCursor{source: s, limit: limit, passed: root + after}
		// The merge is whole only as far as the scope whose page ends first.
		if unfinished := c.through(root + prefix); unfinished && (!more || c.passed[len(root):] < passed) {
			passed, more = c.passed[len(root):], true
		}
		for _, entry := range c.found {
			matches = append(matches, entry[len(root):])
		}
	}
	slices.Sort(matches)
	matches = slices.DeleteFunc(slices.Compact(matches), func(match string) bool { return more && match > passed })
	switch {
	case len(matches) > limit:
		return matches[:limit], matches[limit-1], true
	case more:
		return matches, passed, true
	case len(matches) > 0:
		return matches, matches[len(matches)-1], false
	}
	return nil, after, false
}
