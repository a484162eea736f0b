package user

import (
	"context"
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

type verb string

const (
	follow         verb = "follow"
	askToFollow    verb = "ask to follow"
	acceptFollower verb = "accept follower"
	removeFollower verb = "remove follower"
	unfollow       verb = "unfollow"
	befriend       verb = "befriend"
	unfriend       verb = "unfriend"
	block          verb = "block"
	unblock        verb = "unblock"
	makeFriends    verb = "make friends" // both sides at once, as an import does
	sever          verb = "sever"        // everything, either way, as an erasure does
)

// change is one thing that Me does to a pair.
type change struct {
	Verb verb   `json:"verb"`
	Me   string `json:"me"`
	Them string `json:"them"`
}

func (c change) slot() timeline.Slot { return relation.Owner(c.Me, c.Them).Slot() }

func (c change) applyTo(p relation.Pair) (relation.Pair, error) {
	if p.Blocked() && (c.Verb == follow || c.Verb == askToFollow || c.Verb == befriend || c.Verb == makeFriends) {
		return p, problem.Forbidden.Errorf("there is a block between %s and %s", api.Quote(c.Me), api.Quote(c.Them))
	}
	const following = relation.Follows | relation.AsksToFollow
	const ended = following | relation.Befriends
	switch c.Verb {
	case follow:
		p.Mine = p.Mine&^following | relation.Follows
	case askToFollow:
		if !p.Mine.Has(relation.Follows) {
			p.Mine |= relation.AsksToFollow
		}
	case acceptFollower:
		if !p.Theirs.Has(following) {
			return p, problem.NotFound.Errorf("%s has not asked to follow this user", api.Quote(c.Them))
		}
		p.Theirs = p.Theirs&^following | relation.Follows
	case removeFollower:
		p.Theirs &^= following
	case unfollow:
		p.Mine &^= following
	case befriend:
		p.Mine |= relation.Befriends
	case makeFriends:
		p.Mine, p.Theirs = p.Mine|relation.Befriends, p.Theirs|relation.Befriends
	case unfriend:
		p.Mine, p.Theirs = p.Mine&^relation.Befriends, p.Theirs&^relation.Befriends
	case block:
		p.Mine, p.Theirs = p.Mine&^ended|relation.Blocks, p.Theirs&^ended
	case sever: // a message request is left for chat to end, which also takes it from its recipient's list
		p.Mine, p.Theirs = p.Mine&relation.Knocks, p.Theirs&relation.Knocks
	case unblock:
		p.Mine &^= relation.Blocks
	}
	return p, nil
}

// changeBatch is a command's worth of changes, all in one shard.
type changeBatch struct {
	All      []change `json:"all"`
	Imported bool     `json:"imported"`
}

// changeResult is the outcome of a change.
type changeResult struct {
	Pair    relation.Pair  `json:"pair"`
	Refusal *problem.Error `json:"refusal"`
	// Elsewhere are those of the two users whose lists another shard holds.
	Elsewhere []string `json:"elsewhere"`
}

func laneOf(imported bool) timeline.Lane {
	if imported {
		return timeline.Bulk
	}
	return timeline.Request
}

func planChanges(in *changeBatch) timeline.Plan {
	plan := timeline.Plan{Slot: in.All[0].slot(), Lane: laneOf(in.Imported), Weight: len(in.All), Reads: make([]timeline.Key, 0, 9*len(in.All))}
	plan.Frees = in.All[0].Verb == block && !in.Imported || in.All[0].Verb == sever // which come with no other
	plan.Urgent = slices.Contains([]verb{unfriend, unfollow, removeFollower}, in.All[0].Verb)
	for _, c := range in.All {
		plan.Reads = append(plan.Reads, relation.Key(c.Me, c.Them))
		if in.Imported {
			plan.Reads = append(plan.Reads, importedPairKey(c))
		}
		plan.Reads = relation.MirrorReads(relation.MirrorReads(plan.Reads, c.Me, c.Them), c.Them, c.Me)
	}
	return plan
}

func (r *Relations) runChanges(tx *timeline.Tx, in *changeBatch) ([]changeResult, error) {
	results := make([]changeResult, len(in.All))
	for i, c := range in.All {
		was := relation.Get(tx, c.Me, c.Them)
		now, err := c.applyTo(was)
		if err != nil {
			results[i].Refusal = problem.From(err)
			continue
		}
		if in.Imported && c.Verb != sever && !c.isFirstImport(tx, was) {
			now = was
		}
		if now != was {
			now.Version++
			relation.Put(tx, c.Me, c.Them, now)
			r.mirrors.send(tx, mirror{c.Me, c.Them, now}, in.Imported)
		}
		if !in.Imported {
			r.emitWebhooks(tx, c, was, now)
		}
		results[i].Pair = now
		for _, user := range []string{c.Me, c.Them} {
			if now.Version > 0 && !r.mirrors.fanouts(in.Imported).mirror.LandsAtOnce(tx, user) {
				results[i].Elsewhere = append(results[i].Elsewhere, user)
			}
		}
	}
	return results, nil
}

// changeAll makes changes in any shards, and returns once the lists of every user concerned show them.
func (r *Relations) changeAll(ctx context.Context, all []change, imported bool) ([]changeResult, error) {
	results, err := timeline.Read(ctx, r.db, func(v *timeline.View) ([]changeResult, error) { return checkLimits(v, all), nil })
	if err != nil {
		return nil, err
	}
	var allowed []int
	for i := range all {
		if results[i].Refusal == nil {
			allowed = append(allowed, i)
		}
	}
	err = timeline.ByShard(r.db, allowed, func(i int) timeline.Slot { return all[i].slot() }, func(indexes []int) error {
		in := &changeBatch{Imported: imported}
		for _, i := range indexes {
			in.All = append(in.All, all[i])
		}
		out, err := r.change.Do(ctx, in)
		for n, result := range out {
			results[indexes[n]] = result
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var behind []mirror
	for i, result := range results {
		for _, user := range result.Elsewhere {
			behind = append(behind, mirror{all[i].Me, all[i].Them, result.Pair}.seenBy(user))
		}
	}
	return results, r.mirrors.await(ctx, behind, imported)
}
