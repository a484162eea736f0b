package user

import (
	"context"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/dispatch"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/relation"
	"github.com/imserver/imserver/internal/timeline"
	"github.com/imserver/imserver/internal/webhook"
	imsync "github.com/imserver/imserver/sync"
)

// What one user may have. Limits are checked before a change commits, so they may overshoot a little.
const (
	maxFollows  = 5000
	maxFriends  = 5000 // with the requests that they have made
	maxRequests = 5000 // waiting for their answer
	maxBlocks   = 50_000
)

// Relations serves follows, friendships and blocks, and imports them.
type Relations struct {
	engine        *timeline.Engine
	accounts      *account.Registry
	mirrors       *mirrors
	friendWebhook *webhook.Type[[2]string]
	change        *timeline.Command[changes, []changed]
	importUsers   *timeline.Command[[]importedUser, api.Empty]
}

// NewRelations defines the commands, routes and events of relations.
func NewRelations(engine *timeline.Engine, d *dispatch.Dispatcher, accounts *account.Registry, syncs *imsync.Service, webhooks *webhook.Sender) *Relations {
	r := &Relations{engine: engine, accounts: accounts, mirrors: newMirrors(engine, d, syncs)}
	r.friendWebhook = webhook.Define(webhooks, "friend.updated", r.fillFriendWebhook)
	r.change = timeline.Define(engine, "relation.change", planChanges, r.runChanges)
	r.importUsers = timeline.Define(engine, "relation.import_users", planImportedUsers, putImportedUsers)
	return r
}

// Operations returns the rows of the gateway's table.
func (r *Relations) Operations() []api.Operation {
	return []api.Operation{
		api.Op("follow.add", "PUT /v1/users/{user}/follow", r.changing(follow)),
		api.Op("follow.remove", "DELETE /v1/users/{user}/follow", r.changing(unfollow)),
		api.Op("follower.list", "GET /v1/users/{user}/followers", r.listFollowers),
		api.Op("following.list", "GET /v1/users/{user}/following", r.listFollowing),
		api.Op("friend.add", "PUT /v1/friends/{user}", r.changingFriend(befriend)),
		api.Op("friend.remove", "DELETE /v1/friends/{user}", r.changingFriend(unfriend)),
		api.Op("friend.list", "GET /v1/friends", r.listFriends),
		api.Op("block.add", "PUT /v1/blocks/{user}", r.changing(block)),
		api.Op("block.remove", "DELETE /v1/blocks/{user}", r.changing(unblock)),
		api.Op("block.list", "GET /v1/blocks", r.listBlocks),
		api.Raw("POST /v1/admin/import", api.ForAdmin, r.serveImport),
	}
}

// otherUser is both the request that names the other user and an item of a list of users.
type otherUser struct {
	User string `json:"user"`
}

type friendship struct {
	User  string              `json:"user"`
	State relation.Friendship `json:"state"`
}

func (r *Relations) changing(v verb) func(context.Context, api.Caller, *otherUser) (api.Empty, error) {
	return func(ctx context.Context, c api.Caller, other *otherUser) (api.Empty, error) {
		_, err := r.changeOne(ctx, change{v, c.User, other.User})
		return api.Empty{}, err
	}
}

func (r *Relations) changingFriend(v verb) func(context.Context, api.Caller, *otherUser) (friendship, error) {
	return func(ctx context.Context, c api.Caller, other *otherUser) (friendship, error) {
		pair, err := r.changeOne(ctx, change{v, c.User, other.User})
		return friendship{other.User, pair.Friendship()}, err
	}
}

func (r *Relations) changeOne(ctx context.Context, c change) (relation.Pair, error) {
	if c.Me == c.Them {
		return relation.Pair{}, problem.Invalid.Errorf("user must be someone else")
	}
	if err := r.accounts.Require(ctx, "user", c.Them); err != nil {
		return relation.Pair{}, err
	}
	results, err := r.changeAll(ctx, []change{c}, false)
	if err != nil {
		return relation.Pair{}, err
	}
	if results[0].Refusal != nil {
		return relation.Pair{}, results[0].Refusal
	}
	return results[0].Pair, nil
}

func (r *Relations) fillFriendWebhook(ctx context.Context, users [2]string) (any, error) {
	return timeline.Read(ctx, r.engine, func(v *timeline.View) (any, error) {
		return struct {
			friendship
			Friend string `json:"friend"`
		}{friendship{users[0], relation.Get(v, users[0], users[1]).Friendship()}, users[1]}, nil
	})
}
