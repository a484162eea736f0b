package user

import (
	"context"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
	"github.com/imserver/imserver/user/relation"
)

// Personal returns what is kept of a user's profile.
func (p *Profiles) Personal() []personal.Part {
	return []personal.Part{{
		Name: "profile",
		Stop: func(tx *timeline.Tx, user string) {
			tx.Delete(customKey(user))
			tx.Delete(importedFactsKey(user))
			carryAvatar(tx, p.files, user, "", false)
		},
		Erase:     p.unindex,
		EraseTeam: p.emptyTeam,
		Export: func(ctx context.Context, user string, write personal.Writer) error {
			found, err := p.getAsAdmin(ctx, &otherUser{user})
			if err != nil {
				return err
			}
			return write("profile", found)
		},
	}}
}

// unindex has the index take the user's erasure, and drops the namings, which hold their names.
func (p *Profiles) unindex(ctx context.Context, _, _ string) (personal.Progress, error) {
	briefly, cancel := context.WithTimeout(ctx, catchUpFor)
	defer cancel()
	err := p.index.catchUp(briefly)
	if err == nil {
		return personal.Progress{Done: true}, p.index.dropPassed(ctx)
	}
	if briefly.Err() != nil {
		return personal.Progress{}, ctx.Err()
	}
	return personal.Progress{}, err
}

// blockersSort is that of the footprints of those who have blocked a user, whom no list of the user's names.
const blockersSort = "blocker"

// relationsPerStep is how many an erasure ends at a time.
const relationsPerStep = 256

// Personal returns what is kept of a user's relations.
func (r *Relations) Personal() []personal.Part {
	return []personal.Part{
		r.listPart("friends", "friend", relation.Friends),
		r.listPart("follows", "following", relation.Following),
		r.listPart("follow_requests", "follow_request", relation.Requested),
		r.listPart("follower_requests", "follower_request", relation.Requesters),
		r.listPart("blocks", "block", relation.Blocked),
		{Name: "followers", Erase: r.severFollowers, Export: r.exportFollowers},
		{Name: "blockers", FindFootprints: findBlockers, Erase: personal.EraseAt(r.db, blockersSort, func(ctx context.Context, user string, f account.Footprint) error {
			return r.sever(ctx, user, []string{f.Name}, false)
		})},
	}
}

// sever ends all that there is between a user and some others. Only friends are told, as by an unfriending.
func (r *Relations) sever(ctx context.Context, user string, others []string, tell bool) error {
	all := make([]change, len(others))
	for i, other := range others {
		all[i] = change{sever, user, other}
	}
	_, err := r.changeAll(ctx, all, !tell)
	return err
}

type exportedRelation struct {
	User  string `json:"user"`
	State string `json:"state,omitzero"`
}

// listPart is the part for a list whose rows are named by users.
func (r *Relations) listPart(name, lineType string, list func(user string) timeline.Partition) personal.Part {
	erase := func(ctx context.Context, user, from string) (personal.Progress, error) {
		rows, err := r.db.Scan(ctx, list(user).Prefix("", relationsPerStep).After(from))
		if err != nil || len(rows) == 0 {
			return personal.Progress{Done: true}, err
		}
		var others []string
		for _, row := range rows {
			others = append(others, row.Row)
		}
		err = r.sever(ctx, user, others, list(user) == relation.Friends(user))
		return personal.Progress{Next: others[len(others)-1], Erased: len(others)}, err
	}
	export := func(ctx context.Context, user string, write personal.Writer) error {
		return personal.Read(ctx, r.db, func(s timeline.Source) error {
			for row := range timeline.All(s, list(user).Prefix("", api.MaxLimit)) {
				if err := write(lineType, exportedRelation{row.Row, string(row.Value)}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return personal.Part{Name: name, Erase: erase, Export: export}
}

func (r *Relations) severFollowers(ctx context.Context, user, from string) (personal.Progress, error) {
	passed := codec.Decode[uint64]([]byte(from))
	events, err := timeline.Read(ctx, r.db, func(v *timeline.View) ([]timeline.Event[string], error) {
		return relation.Followers(user).Events(v, passed+1, passed+relationsPerStep), nil
	})
	var followers []string
	for _, e := range events {
		if !e.Empty {
			followers = append(followers, e.Value)
		}
	}
	if err == nil {
		err = r.sever(ctx, user, followers, false)
	}
	return personal.Progress{Next: string(codec.Encode(passed + relationsPerStep)), Erased: len(followers), Done: len(events) == 0}, err
}

func (r *Relations) exportFollowers(ctx context.Context, user string, write personal.Writer) error {
	return personal.Read(ctx, r.db, func(s timeline.Source) error {
		for e := range relation.Followers(user).All(s) {
			if e.Empty {
				continue
			}
			if err := write("follower", exportedRelation{User: e.Value}); err != nil {
				return err
			}
		}
		return nil
	})
}

func findBlockers(_ timeline.Source, key timeline.Key, value []byte, found func(string, account.Footprint)) {
	owner := key.Partition.Owner()
	if key != relation.KeyIn(owner) {
		return
	}
	a, b, isPair := relation.Parties(owner.Name())
	for _, users := range [][2]string{{a, b}, {b, a}} {
		if isPair && relation.Decode(value, users[0], users[1]).Theirs.Has(relation.Blocks) {
			found(users[0], account.Footprint{Sort: blockersSort, Name: users[1]})
		}
	}
}
