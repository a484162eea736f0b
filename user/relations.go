package user

import (
	"context"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/user/relation"
	"github.com/imserver/imserver/webhook"
)

// What one user may have. Limits are checked before a change commits, so they may overshoot a little.
const (
	maxFollows  = 5000 // with the requests that they have made
	maxFriends  = 5000 // with the requests that they have made
	maxRequests = 5000 // of each sort, waiting for their answer
	maxBlocks   = 50_000
)

// Relations serves follows, friendships and blocks, and imports them.
type Relations struct {
	db            *timeline.DB
	rows          timeline.Reader
	reach         reach.Rules
	accounts      *account.Registry
	files         *files.Service
	mirrors       *mirrors
	friendWebhook *webhook.Type[[2]string]
	followWebhook *webhook.Type[[2]string]
	change        *timeline.Command[changeBatch, []changeResult]
	importUsers   *timeline.Command[[]importedUser, api.Empty]
}

// NewRelations defines the commands, fan-outs and events of relations. rows reads the DB, and may be a
// cache of accounts that is never stale.
func NewRelations(db *timeline.DB, rows timeline.Reader, rules reach.Rules,
	accounts *account.Registry, syncs *imsync.Service, webhooks *webhook.Sender, uploads *files.Service,
) *Relations {
	r := &Relations{db: db, rows: rows, reach: rules, accounts: accounts, files: uploads, mirrors: newMirrors(db, accounts, syncs, rules)}
	timeline.Declare(db, relation.FollowerKind)
	r.friendWebhook = webhook.Define(webhooks, "friend.updated", friendChange{}, r.fillFriendWebhook)
	r.followWebhook = webhook.Define(webhooks, "follow.updated", followChange{}, r.fillFollowWebhook)
	r.change = timeline.Define(db, "relation.change", planChanges, r.runChanges)
	r.importUsers = timeline.Define(db, "relation.import_users", planImportedUsers, r.putImportedUsers)
	return r
}

// otherUser is both the request that names the other user and an item of a list of users.
type otherUser struct {
	User string `json:"user" is:"required,user"`
}

func (otherUser) Schema() api.Schema { return api.Schema{Name: "UserRef"} }

type friendship struct {
	User  string              `json:"user" is:"user"`
	State relation.Friendship `json:"state" is:"enum=outgoing|incoming|friends|none"`
}

func (friendship) Schema() api.Schema { return api.Schema{Name: "Friend"} }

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

type followState struct {
	State string `json:"state" is:"enum=following|requested"`
}

func (followState) Schema() api.Schema { return api.Schema{Name: "FollowState"} }

const stateFollowing, stateRequested = "following", "requested"

func (r *Relations) follow(ctx context.Context, c api.Caller, other *otherUser) (followState, error) {
	v, err := timeline.Read(ctx, r.rows, func(v *timeline.View) (verb, error) {
		if a, _ := account.Get(v, other.User); r.reach.IsPrivate(a) {
			return askToFollow, nil
		}
		return follow, nil
	})
	if err != nil {
		return followState{}, err
	}
	pair, err := r.changeOne(ctx, change{v, c.User, other.User})
	if pair.Mine.Has(relation.AsksToFollow) {
		return followState{stateRequested}, err
	}
	return followState{stateFollowing}, err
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
