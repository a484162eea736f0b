package feed

import (
	"bytes"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/user/relation"
)

// viewer decides what one user may see of feeds now. Its methods may be called as by timeline.Map.
type viewer struct {
	rules reach.Rules
	from  timeline.Source
	user  string
	// loaded has the accounts that a request has read in bulk, by user. It may be nil.
	loaded map[string]feedAccount
}

// feedAccount is an account's record, and what it says about who is shown the user's posts and responses.
type feedAccount struct {
	record          []byte
	teams           account.Teams
	hidden, private bool
}

// parseAccount decodes only a record that has one of the fields, since a ranked page meets thousands.
func (v *viewer) parseAccount(record []byte) feedAccount {
	var a account.Account
	if bytes.Contains(record, []byte(`"teams"`)) || bytes.Contains(record, []byte(`"follows"`)) || bytes.Contains(record, []byte(`"hidden"`)) {
		a = timeline.DecodeJSON[account.Account](v.from, record)
	}
	return feedAccount{record, a.Teams, a.Hidden, v.rules.IsPrivate(a)}
}

func (v *viewer) account(user string) feedAccount {
	if known, found := v.loaded[user]; found {
		return known
	}
	return v.parseAccount(v.from.Get(account.Key(user)))
}

// as returns the viewer for another user.
func (v *viewer) as(user string) *viewer { return &viewer{v.rules, v.from, user, v.loaded} }

func (v *viewer) inTeam(team string) bool { return v.rules.Admits(v.account(v.user).teams, team) }

func (v *viewer) meets(user string) bool {
	return user == v.user || v.rules.Overlap(v.account(v.user).teams, v.account(user).teams)
}

// hidden reports whether all that a user does is kept from the viewer.
func (v *viewer) hidden(user string) bool {
	if user == v.user {
		return false
	}
	theirs := v.account(user)
	return theirs.hidden || !v.rules.Overlap(v.account(v.user).teams, theirs.teams)
}

// hearsOf reports whether the viewer is told of what another user does in a feed, such as a like.
func (v *viewer) hearsOf(feed post.Feed, user string) bool {
	return feed.OpenTo(relation.Get(v.from, v.user, user)) && !v.hidden(user)
}

// keptOut reports whether a user's account is private, and the viewer does not follow it.
func (v *viewer) keptOut(user string) bool {
	return user != v.user && v.account(user).private && !relation.Get(v.from, v.user, user).Mine.Has(relation.Follows)
}

// reads reports whether the viewer's relation to an author opens the author's posts in a feed.
func (v *viewer) reads(feed post.Feed, author string) bool {
	return author == v.user || feed.OpenTo(relation.Get(v.from, v.user, author)) && (feed == post.Moments || !v.keptOut(author))
}

// inAudience reports whether a post's own team and visibility leave the viewer in.
func (v *viewer) inAudience(p *post.Post) bool {
	return v.inTeam(p.Team) && (p.Author == v.user || p.Audience.Admits(v.user))
}

// sees reports whether the viewer may see a post.
func (v *viewer) sees(p *post.Post) bool {
	v.from.Prefetch(account.Key(v.user), account.Key(p.Author), relation.Key(v.user, p.Author))
	return v.inAudience(p) && v.reads(p.Feed, p.Author) && !v.hidden(p.Author)
}
