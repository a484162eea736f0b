package user

import (
	"context"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/relation"
	"github.com/imserver/imserver/internal/timeline"
)

type followsRequest struct {
	otherUser
	api.Page
}

type followsPage struct {
	api.List[otherUser]
	Total uint64 `json:"total"`
}

func (r *Relations) listFollowers(ctx context.Context, c api.Caller, in *followsRequest) (followsPage, error) {
	if err := r.accounts.Require(ctx, "user", in.User); err != nil {
		return followsPage{}, err
	}
	return timeline.Read(ctx, r.engine, func(v *timeline.View) (followsPage, error) {
		list := timeline.List("followers\x00" + c.User + "\x00" + in.User)
		page, err := api.Events(v, list, in.Page, relation.Followers(in.User), api.NewestFirst, func(e timeline.Event) (otherUser, bool) {
			return otherUser{string(e.Body)}, true
		})
		users := make([]string, len(page.Items))
		for i, item := range page.Items {
			users[i] = item.User
		}
		page.Users = account.Profiles(v, users)
		return followsPage{page, relation.GetTotals(v, in.User).Followers}, err
	})
}

func (r *Relations) listFollowing(ctx context.Context, c api.Caller, in *followsRequest) (followsPage, error) {
	if err := r.accounts.Require(ctx, "user", in.User); err != nil {
		return followsPage{}, err
	}
	return timeline.Read(ctx, r.engine, func(v *timeline.View) (followsPage, error) {
		page, err := userRows(v, timeline.List("following\x00"+c.User+"\x00"+in.User), in.Page, relation.Following(in.User), rowUser)
		return followsPage{page, relation.GetTotals(v, in.User).Following}, err
	})
}

func (r *Relations) listFriends(ctx context.Context, c api.Caller, p *api.Page) (api.List[friendship], error) {
	return timeline.Read(ctx, r.engine, func(v *timeline.View) (api.List[friendship], error) {
		return userRows(v, timeline.List("friends\x00"+c.User), *p, relation.Friends(c.User), func(row timeline.Row) friendship {
			return friendship{row.Row, relation.Friendship(row.Value)}
		})
	})
}

func (r *Relations) listBlocks(ctx context.Context, c api.Caller, p *api.Page) (api.List[otherUser], error) {
	return timeline.Read(ctx, r.engine, func(v *timeline.View) (api.List[otherUser], error) {
		return userRows(v, timeline.List("blocks\x00"+c.User), *p, relation.Blocked(c.User), rowUser)
	})
}

func rowUser(row timeline.Row) otherUser { return otherUser{row.Row} }

// userRows reads a page of a partition whose rows are named by users.
func userRows[T any](s timeline.Source, list timeline.List, p api.Page, partition timeline.Partition, item func(timeline.Row) T) (api.List[T], error) {
	rows, page, err := api.Rows[T](s, list, p, timeline.Range{Partition: partition})
	users := make([]string, len(rows))
	for i, row := range rows {
		users[i], page.Items = row.Row, append(page.Items, item(row))
	}
	page.Users = account.Profiles(s, users)
	return page, err
}
