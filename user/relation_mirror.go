package user

import (
	"context"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/dispatch"
	"github.com/imserver/imserver/internal/relation"
	"github.com/imserver/imserver/internal/timeline"
	imsync "github.com/imserver/imserver/sync"
)

// mirrors carries each change of a pair to its two users' lists.
//
//   - The change commits with the duty to mirror it, so the lists catch up whatever becomes of the request.
//   - The request also mirrors it, and waits. Versions make the second copy harmless.
//   - A post goes to those on its author's lists, and a feed is built from its reader's. If the reader's
//     list gained the author first, a post made in between would reach neither way. So the commit that
//     adds the reader to the author's list also outdates whatever the reader has built.
type mirrors struct {
	engine        *timeline.Engine
	friendUpdated *imsync.Type
	live, bulk    mirrorRoutes
	apply         *timeline.Command[mirrorBatch, api.Empty]
}

type mirrorRoutes struct{ mirror, outdate *dispatch.Route }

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

func (m mirror) encode() []byte {
	return codec.New(8 + len(m.Me) + len(m.Them)).Text(m.Me).Text(m.Them).Uint(uint64(m.Pair.Mine)).Uint(uint64(m.Pair.Theirs)).Uint(m.Pair.Version)
}

func decodeMirror(r codec.Reader) mirror {
	return mirror{r.Text(), r.Text(), relation.Pair{Mine: relation.Stance(r.Uint()), Theirs: relation.Stance(r.Uint()), Version: r.Uint()}}
}

func newMirrors(engine *timeline.Engine, d *dispatch.Dispatcher, syncs *imsync.Service) *mirrors {
	ms := &mirrors{engine: engine}
	ms.friendUpdated = syncs.Define(imsync.Type{
		Name: "friend.updated",
		Needs: func(keys []timeline.Key, user string, other []byte) []timeline.Key {
			return append(keys, relation.Key(user, string(other)))
		},
		Fill: func(s timeline.Source, user string, other []byte) []byte {
			return timeline.EncodeJSON(s, friendship{string(other), relation.Get(s, user, string(other)).Friendship()})
		},
	})
	ms.live, ms.bulk = ms.defineRoutes(d, timeline.Live), ms.defineRoutes(d, timeline.Bulk)
	ms.apply = timeline.Define(engine, "relation.mirror", planMirrors, func(tx *timeline.Tx, in *mirrorBatch) (api.Empty, error) {
		for _, m := range in.All {
			ms.land(tx, m, in.Imported)
		}
		return api.Empty{}, nil
	})
	return ms
}

func (ms *mirrors) defineRoutes(d *dispatch.Dispatcher, lane dispatch.Lane) mirrorRoutes {
	return mirrorRoutes{
		mirror: d.Route(dispatch.Strategy{
			Name: "relation.mirror." + lane.String(), Lane: lane, Inline: true, Owner: account.Owner,
			Needs: func(keys []timeline.Key, user string, payload []byte) []timeline.Key {
				return relation.MirrorNeeds(keys, user, decodeMirror(payload).seenBy(user).Them)
			},
			Land: func(tx *timeline.Tx, user string, p dispatch.Parcel) {
				ms.land(tx, decodeMirror(p.Payload).seenBy(user), lane == timeline.Bulk)
			},
		}),
		outdate: d.Route(dispatch.Strategy{
			Name: "relation.outdate." + lane.String(), Lane: lane, Inline: true, Owner: account.Owner, Land: outdate,
			Needs: func(keys []timeline.Key, user string, _ []byte) []timeline.Key {
				return append(keys, relation.TotalsKey(user))
			},
		}),
	}
}

func (ms *mirrors) routes(imported bool) mirrorRoutes {
	if imported {
		return ms.bulk
	}
	return ms.live
}

func (ms *mirrors) send(tx *timeline.Tx, m mirror, imported bool) {
	ms.routes(imported).mirror.Send(tx, []string{m.Me, m.Them}, dispatch.Parcel{Payload: m.encode()})
}

func planMirrors(in *mirrorBatch) timeline.Plan {
	plan := timeline.Plan{Slot: account.Slot(in.All[0].Me), Class: classOf(in.Imported), Weight: len(in.All)}
	for _, m := range in.All {
		plan.Needs = relation.MirrorNeeds(plan.Needs, m.Me, m.Them)
	}
	return plan
}

// await returns once each user's lists show their pair.
func (ms *mirrors) await(ctx context.Context, all []mirror, imported bool) error {
	return byShard(ms.engine, all, func(m mirror) timeline.Slot { return account.Slot(m.Me) }, func(run []mirror) error {
		_, err := ms.apply.Do(ctx, &mirrorBatch{run, imported})
		return err
	})
}

func (ms *mirrors) land(tx *timeline.Tx, m mirror, imported bool) {
	was, changed := relation.Mirror(tx, m.Me, m.Them, m.Pair)
	if !changed {
		return
	}
	if was.Friendship() != m.Pair.Friendship() && !imported {
		ms.friendUpdated.Append(tx, m.Me, []byte(m.Them), nil)
	}
	newFollower, newFriend := (m.Pair.Theirs &^ was.Theirs).Has(relation.Follows), m.Pair.Friends() && !was.Friends()
	if newFollower || newFriend {
		ms.routes(imported).outdate.Send(tx, []string{m.Them}, dispatch.Parcel{Payload: codec.New(2).Bool(newFollower).Bool(newFriend)})
	}
}

func outdate(tx *timeline.Tx, user string, p dispatch.Parcel) {
	lists, totals := codec.Reader(p.Payload), relation.GetTotals(tx, user)
	totals.FollowingVersion += lists.Uint()
	totals.FriendsVersion += lists.Uint()
	relation.PutTotals(tx, user, totals)
}
