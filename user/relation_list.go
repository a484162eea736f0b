package user

import (
	"context"
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/user/relation"
)

type followsRequest struct {
	otherUser
	api.Page
}

type followsPage struct {
	api.List[otherUser]
	Total uint64 `json:"total"`
}

func (followsPage) Schema() api.Schema { return api.Schema{Name: "FollowPage"} }

type followersRequest struct {
	User  string `json:"user" is:"user" doc:"With the state requested it is the caller, and a socket may leave it out."`
	State string `json:"state" is:"enum=following|requested" doc:"following by default. With requested, those who wait for the caller's answer."`
	api.Page
}

// A total leaves out those whom its reader does not meet by looking at this many of the list. Where the reader and
// the list's owner are both in the pool, as everyone is without teams, it looks at fewer.
const maxRecounted, maxRecountedInPool = 1000, 100

// lister reads lists of users as one user may see them. A relation outlasts a change of teams, and is only left
// out while its users do not meet, so moving users to a team one at a time loses nothing.
type lister struct {
	*timeline.View
	reach reach.Rules
	user  string
	teams account.Teams
}

func listAs[T any](ctx context.Context, r *Relations, user string, read func(lister) (T, error)) (T, error) {
	return timeline.Read(ctx, r.rows, func(v *timeline.View) (T, error) { return read(lister{v, r.reach, user, reach.TeamsOf(v, user)}) })
}

func (l lister) meets(user string) bool {
	return user == l.user || l.reach.Overlap(l.teams, reach.TeamsOf(l, user))
}

// met reads a page of those whom the reader meets, from a partition whose rows are named by users. It scans on past
// the others, so that no cursor names one. The list's limit bounds that.
func met[Item any](l lister, cursors api.Cursors[string], p api.Page, list timeline.Partition, item func(timeline.Row) Item) (api.List[Item], error) {
	after := func(last string) (found []timeline.Row) {
		for rest := list.Prefix("", p.Size()+1).After(last); ; rest.Limit = api.MaxLimit {
			rows := l.Scan(rest)
			found = append(found, timeline.Filter(l.View, rows, func(row timeline.Row) bool { return l.meets(row.Row) })...)
			if len(found) > p.Size() || len(rows) < rest.Limit {
				return found
			}
			rest = rest.After(rows[len(rows)-1].Row)
		}
	}
	return api.Sorted(l.View, cursors, p, after, func(row timeline.Row) string { return row.Row }, func(row timeline.Row) (Item, int) {
		return item(row), account.Size(l, row.Row)
	})
}

// total counts those whom the reader meets in an owner's list of some size, of which sample returns up to n.
// The rest of a longer list is counted only for a reader who is in all of the owner's teams.
func (l lister) total(owner string, size uint64, sample func(n int) []string) uint64 {
	theirs, n := reach.TeamsOf(l, owner), maxRecounted
	if l.teams.InPool() && theirs.InPool() {
		n = maxRecountedInPool
	}
	users := sample(n)
	rest := size - min(size, uint64(len(users)))
	if !l.teams.IsEvery() && slices.ContainsFunc(theirs, func(team string) bool { return !l.teams.Has(team) }) {
		rest = 0
	}
	return rest + uint64(len(timeline.Filter(l.View, users, l.meets)))
}

// rowsPage reads a page of an owner's list of some size, whose rows are named by users.
func (l lister) rowsPage(name, owner string, p api.Page, list timeline.Partition, size uint64) (followsPage, error) {
	page, err := met(l, api.CursorsOf[string](name, l.user, owner), p, list, func(row timeline.Row) otherUser { return otherUser{row.Row} })
	page.Users = account.ProfilesOf(l, page.Items, otherUser.id)
	return followsPage{page, l.total(owner, size, func(n int) (users []string) {
		for _, row := range l.Scan(list.Prefix("", n)) {
			users = append(users, row.Row)
		}
		return users
	})}, err
}

// listFollows reads one of an owner's follow lists, unless those are kept from the caller.
func (r *Relations) listFollows(ctx context.Context, caller, owner string, read func(lister, relation.Totals) (followsPage, error)) (followsPage, error) {
	if err := r.accounts.Require(ctx, "user", owner); err != nil {
		return followsPage{}, err
	}
	return listAs(ctx, r, caller, func(l lister) (followsPage, error) {
		if a, _ := account.Get(l, owner); caller != owner && r.reach.IsPrivate(a) && !relation.Get(l, caller, owner).Mine.Has(relation.Follows) {
			return followsPage{}, problem.Forbidden.Errorf("%s has a private account, whose follow lists are for its followers", api.Quote(owner))
		}
		return read(l, relation.GetTotals(l, owner))
	})
}

func (r *Relations) listFollowers(ctx context.Context, c api.Caller, in *followersRequest) (followsPage, error) {
	if in.State == stateRequested {
		if in.User != "" && in.User != c.User {
			return followsPage{}, problem.Forbidden.Errorf("only one's own follow requests can be listed")
		}
		return r.listFollows(ctx, c.User, c.User, func(l lister, totals relation.Totals) (followsPage, error) {
			return l.rowsPage("requesters", c.User, in.Page, relation.Requesters(c.User), totals.Requesters)
		})
	}
	return r.listFollows(ctx, c.User, in.User, func(l lister, totals relation.Totals) (followsPage, error) {
		followers, cursors := relation.Followers(in.User), api.CursorsOf[uint64]("followers", c.User, in.User)
		page, err := api.Events(l.View, cursors, in.Page, followers, api.NewestFirst, func(e timeline.Event[string]) (otherUser, int) {
			if e.Empty || !l.meets(e.Value) {
				return otherUser{}, 0
			}
			return otherUser{e.Value}, account.Size(l, e.Value)
		})
		page.Users = account.ProfilesOf(l, page.Items, otherUser.id)
		return followsPage{page, l.total(in.User, totals.Followers, func(n int) (users []string) {
			end := followers.Head(l).Seq
			for _, e := range followers.Events(l.View, end-min(end, uint64(n))+1, end) {
				if !e.Empty {
					users = append(users, e.Value)
				}
			}
			return users
		})}, err
	})
}

func (r *Relations) listFollowing(ctx context.Context, c api.Caller, in *followsRequest) (followsPage, error) {
	return r.listFollows(ctx, c.User, in.User, func(l lister, totals relation.Totals) (followsPage, error) {
		return l.rowsPage("following", in.User, in.Page, relation.Following(in.User), totals.Following)
	})
}

func (r *Relations) listFriends(ctx context.Context, c api.Caller, p *api.Page) (api.List[friendship], error) {
	return listAs(ctx, r, c.User, func(l lister) (api.List[friendship], error) {
		page, err := met(l, api.CursorsOf[string]("friends", c.User), *p, relation.Friends(c.User), func(row timeline.Row) friendship {
			return friendship{row.Row, relation.Friendship(row.Value)}
		})
		page.Users = account.ProfilesOf(l, page.Items, func(f friendship) string { return f.User })
		return page, err
	})
}

// listBlocks lists even those whom the caller no longer meets, though without a profile, so that each block can be lifted.
func (r *Relations) listBlocks(ctx context.Context, c api.Caller, p *api.Page) (api.List[otherUser], error) {
	return timeline.Read(ctx, r.rows, func(v *timeline.View) (api.List[otherUser], error) {
		page, err := api.Rows(v, api.CursorsOf[string]("blocks", c.User), *p, relation.Blocked(c.User), func(row timeline.Row) (otherUser, int) {
			return otherUser{row.Row}, account.Size(v, row.Row)
		})
		var users []string
		for _, blocked := range page.Items {
			users = append(users, blocked.User)
		}
		page.Users = r.reach.Profiles(v, c.User, users)
		return page, err
	})
}

func (u otherUser) id() string { return u.User }
