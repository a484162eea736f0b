package user

import (
	"context"

	"github.com/imserver/imserver/gateway/api"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/user/relation"
)

// mirrors carries each change of a pair to its two users' lists.
//
//   - The change commits with the duty to mirror it, so the lists catch up whatever becomes of the request.
//   - The request also mirrors it, and waits. Versions make the second copy harmless.
//   - A post goes to those on its author's lists, and a feed is built from its reader's. If the reader's
//     list gained the author first, a post made in between would reach neither way. So the commit that
//     adds the reader to the author's list also outdates whatever the reader has built.
type mirrors struct {
	accounts          *account.Registry
	db                *timeline.DB
	friendUpdated     *imsync.Type
	followerRequested *imsync.Type
	live, bulk        mirrorFanouts
	apply             *timeline.Command[mirrorBatch, api.Empty]
}

type mirrorFanouts struct{ mirror, outdate *timeline.Fanout }

// mirror is a pair as Me sees it.
type mirror struct {
	Me   string        `json:"me"`
	Them string        `json:"them"`
	Pair relation.Pair `json:"pair"`
}

type mirrorBatch struct {
	All      []mirror `json:"all"`
	Imported bool     `json:"imported"`
}

func (m mirror) seenBy(user string) mirror {
	if user == m.Me {
		return m
	}
	return mirror{m.Them, m.Me, m.Pair.Flipped()}
}

func newMirrors(db *timeline.DB, accounts *account.Registry, syncs *imsync.Service, rules reach.Rules) *mirrors {
	ms := &mirrors{db: db, accounts: accounts}
	ms.friendUpdated = syncs.Define(imsync.Type{
		Name: "friend.updated", Data: friendship{},
		Fill: func(s timeline.Source, user string, other []byte) []byte {
			// An erased friend has no teams left, and the end of that friendship must still be told.
			if s.Get(account.Key(string(other))) != nil && !rules.Meet(s, user, string(other)) {
				return nil
			}
			return timeline.EncodeJSON(s, friendship{string(other), relation.Get(s, user, string(other)).Friendship()})
		},
	})
	ms.followerRequested = syncs.Define(imsync.Type{
		Name: "follower.requested", Data: otherUser{},
		Fill: func(s timeline.Source, user string, other []byte) []byte {
			if !relation.Get(s, user, string(other)).Theirs.Has(relation.AsksToFollow|relation.Follows) || !rules.Meet(s, user, string(other)) {
				return nil
			}
			return timeline.EncodeJSON(s, otherUser{string(other)})
		},
	})
	ms.live, ms.bulk = ms.defineFanouts(db, timeline.Live), ms.defineFanouts(db, timeline.Bulk)
	ms.apply = timeline.Define(db, "relation.mirror", planMirrors, func(tx *timeline.Tx, in *mirrorBatch) (api.Empty, error) {
		for _, m := range in.All {
			ms.land(tx, m, in.Imported)
		}
		return api.Empty{}, nil
	})
	return ms
}

func (ms *mirrors) defineFanouts(db *timeline.DB, lane timeline.Lane) mirrorFanouts {
	return mirrorFanouts{
		mirror: timeline.NewFanout(db, timeline.FanoutSpec{
			Name: "relation.mirror." + lane.String(), Lane: lane, Owner: account.Owner, Prompt: true,
			Reads: func(keys []timeline.Key, user string, payload []byte) []timeline.Key {
				return relation.MirrorReads(keys, user, codec.Decode[mirror](payload).seenBy(user).Them)
			},
			Land: func(tx *timeline.Tx, user string, payload, _ []byte) {
				ms.land(tx, codec.Decode[mirror](payload).seenBy(user), lane == timeline.Bulk)
			},
		}),
		outdate: timeline.NewFanout(db, timeline.FanoutSpec{
			Name: "relation.outdate." + lane.String(), Lane: lane, Owner: account.Owner, Land: outdate, Prompt: true,
		}),
	}
}

func (ms *mirrors) fanouts(imported bool) mirrorFanouts {
	if imported {
		return ms.bulk
	}
	return ms.live
}

func (ms *mirrors) send(tx *timeline.Tx, m mirror, imported bool) {
	ms.fanouts(imported).mirror.Send(tx, []string{m.Me, m.Them}, codec.Encode(m), nil)
}

func planMirrors(in *mirrorBatch) timeline.Plan {
	plan := timeline.Plan{Slot: account.Slot(in.All[0].Me), Lane: laneOf(in.Imported), Weight: len(in.All)}
	first := in.All[0].Pair
	isSevered := (first.Mine|first.Theirs)&^relation.ByChat == 0
	plan.Frees = isSevered || !in.Imported && first.Blocked()
	for _, m := range in.All {
		plan.Reads = relation.MirrorReads(plan.Reads, m.Me, m.Them)
	}
	return plan
}

// await returns once each user's lists show their pair.
func (ms *mirrors) await(ctx context.Context, all []mirror, imported bool) error {
	return timeline.ByShard(ms.db, all, func(m mirror) timeline.Slot { return account.Slot(m.Me) }, func(batch []mirror) error {
		_, err := ms.apply.Do(ctx, &mirrorBatch{batch, imported})
		return err
	})
}

func (ms *mirrors) land(tx *timeline.Tx, m mirror, imported bool) {
	was, changed := relation.Mirror(tx, m.Me, m.Them, m.Pair)
	if !changed {
		return
	}
	blocker := account.Footprint{Sort: blockersSort, Name: m.Them}
	if (was.Theirs &^ m.Pair.Theirs).Has(relation.Blocks) {
		blocker.Delete(tx, m.Me)
	}
	if (m.Pair.Theirs &^ was.Theirs).Has(relation.Blocks) {
		ms.accounts.PutFootprint(tx, m.Me, blocker)
	} else if (m.Pair.Mine|m.Pair.Theirs)&^relation.Knocks != 0 {
		ms.accounts.Gained(tx, m.Me)
	}
	if was.Friendship() != m.Pair.Friendship() && !imported {
		ms.friendUpdated.Append(tx, m.Me, []byte(m.Them), nil)
	}
	if (m.Pair.Theirs &^ was.Theirs).Has(relation.AsksToFollow) {
		ms.followerRequested.Append(tx, m.Me, []byte(m.Them), nil)
	}
	newFollower, newFriend := (m.Pair.Theirs &^ was.Theirs).Has(relation.Follows), m.Pair.Friends() && !was.Friends()
	if newFollower || newFriend {
		ms.fanouts(imported).outdate.Send(tx, []string{m.Them}, codec.Encode(outdated{newFollower, newFriend}), nil)
	}
}

// outdated says which of a user's lists have gained a member who now lists them too.
type outdated struct{ following, friends bool }

func outdate(tx *timeline.Tx, user string, payload, _ []byte) {
	lists, totals := codec.Decode[outdated](payload), relation.GetTotals(tx, user)
	if lists.following {
		totals.FollowingVersion++
	}
	if lists.friends {
		totals.FriendsVersion++
	}
	relation.PutTotals(tx, user, totals)
}
