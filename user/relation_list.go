package user

import (
	"context"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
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

func (r *Relations) listFollowers(ctx context.Context, c api.Caller, in *followsRequest) (followsPage, error) {
	if err := r.accounts.Require(ctx, "user", in.User); err != nil {
		return followsPage{}, err
	}
	return timeline.Read(ctx, r.db, func(v *timeline.View) (followsPage, error) {
		cursors := api.CursorsOf[uint64]("followers", c.User, in.User)
		page, err := api.Events(v, cursors, in.Page, relation.Followers(in.User), api.NewestFirst, func(e timeline.Event[string]) (otherUser, int) {
			if e.Empty {
				return otherUser{}, 0
			}
			return otherUser{e.Value}, account.Size(v, e.Value)
		})
		page.Users = account.ProfilesOf(v, page.Items, otherUser.id)
		return followsPage{page, relation.GetTotals(v, in.User).Followers}, err
	})
}

func (r *Relations) listFollowing(ctx context.Context, c api.Caller, in *followsRequest) (followsPage, error) {
	if err := r.accounts.Require(ctx, "user", in.User); err != nil {
		return followsPage{}, err
	}
	return timeline.Read(ctx, r.db, func(v *timeline.View) (followsPage, error) {
		page, err := userRows(v, api.CursorsOf[string]("following", c.User, in.User), in.Page, relation.Following(in.User))
		return followsPage{page, relation.GetTotals(v, in.User).Following}, err
	})
}

func (r *Relations) listFriends(ctx context.Context, c api.Caller, p *api.Page) (api.List[friendship], error) {
	return timeline.Read(ctx, r.db, func(v *timeline.View) (api.List[friendship], error) {
		page, err := api.Rows(v, api.CursorsOf[string]("friends", c.User), *p, relation.Friends(c.User), func(row timeline.Row) (friendship, int) {
			return friendship{row.Row, relation.Friendship(row.Value)}, account.Size(v, row.Row)
		})
		page.Users = account.ProfilesOf(v, page.Items, func(f friendship) string { return f.User })
		return page, err
	})
}

func (r *Relations) listBlocks(ctx context.Context, c api.Caller, p *api.Page) (api.List[otherUser], error) {
	return timeline.Read(ctx, r.db, func(v *timeline.View) (api.List[otherUser], error) {
		return userRows(v, api.CursorsOf[string]("blocks", c.User), *p, relation.Blocked(c.User))
	})
}

func (u otherUser) id() string { return u.User }

// userRows reads a page of a partition whose rows are named by users.
func userRows(s timeline.Source, cursors api.Cursors[string], p api.Page, partition timeline.Partition) (api.List[otherUser], error) {
	page, err := api.Rows(s, cursors, p, partition, func(row timeline.Row) (otherUser, int) { return otherUser{row.Row}, account.Size(s, row.Row) })
	page.Users = account.ProfilesOf(s, page.Items, otherUser.id)
	return page, err
}
