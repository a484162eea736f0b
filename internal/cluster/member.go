package cluster

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
)

// Registry is where nodes find each other. A read sees every write that returned before it began.
type Registry interface {
	// Announce stores a node's record, which vanishes after life (give or take a second) unless renewed.
	// With a life of 0 it stays.
	Announce(ctx context.Context, id string, record []byte, life time.Duration) error
	Withdraw(ctx context.Context, id string) error
	Announced(ctx context.Context) ([][]byte, error)
	Journals() *journal.Journals
}

// Store is one that several nodes share.
type Store interface {
	timeline.Store
	Registry
	// Format reads the stored format, and RaiseFormat makes it this version's unless it has left the format from.
	Format(ctx context.Context) (int, error)
	RaiseFormat(ctx context.Context, from int) error
}

// InUse reports whether any node is running. It waits for the record of one that crashed to expire.
func InUse(ctx context.Context, r Registry) (bool, error) {
	members := func() ([][]byte, error) {
		records, err := r.Announced(ctx)
		return slices.DeleteFunc(records, namesFormat), err
	}
	first, err := members()
	for records := first; err == nil && len(records) > 0; records, err = members() {
		for _, record := range records {
			if !slices.ContainsFunc(first, func(earlier []byte) bool { return bytes.Equal(earlier, record) }) {
				return true, nil
			}
		}
		if !clock.Sleep(ctx, beatEvery/2) {
			return false, ctx.Err()
		}
	}
	return false, err
}

// member is what a node announces of itself.
type member struct {
	ID string `json:"id"`
	// Address is empty for a node that runs alone.
	Address string `json:"address"`
	// Keys are the public halves of its identities.
	Keys [][]byte `json:"keys"`
	// Version is that of its program, and Format the stored format that it writes.
	Version string `json:"version"`
	Format  int    `json:"format"`
	// Beat counts the node's announcements.
	Beat uint64 `json:"beat"`
	// Willing is false while the node joins and once it leaves.
	Willing bool `json:"willing"`
	// Rank is the place of its region in the order that writers prefer.
	Rank int `json:"rank,omitzero"`
	// Shards are those that it leads or is about to claim.
	Shards []int `json:"shards"`
	// Unreachable are the members that it cannot connect to.
	Unreachable []string `json:"unreachable"`
}

// view is the members as one node last saw them, itself included.
type view []member

func (v view) find(id string) (member, bool) {
	i := slices.IndexFunc(v, func(m member) bool { return m.ID == id })
	if i < 0 {
		return member{}, false
	}
	return v[i], true
}

// rival returns a member other than self that has announced the shard.
func (v view) rival(self string, shard int) *member {
	for i, m := range v {
		if m.ID != self && slices.Contains(m.Shards, shard) {
			return &v[i]
		}
	}
	return nil
}

// outnumbers breaks a tie by the lowest ID, so that both sides agree.
func (v view) outnumbers(others view) bool {
	if len(v) != len(others) {
		return len(v) > len(others)
	}
	byID := func(a, b member) int { return strings.Compare(a.ID, b.ID) }
	return slices.MinFunc(v, byID).ID < slices.MinFunc(others, byID).ID
}

// cutOff reports whether most members cannot reach this one, or it cannot reach most.
func (v view) cutOff(m member) bool {
	inbound, outbound := 0, 0
	for _, other := range v {
		if slices.Contains(other.Unreachable, m.ID) {
			inbound++
		}
		if slices.Contains(m.Unreachable, other.ID) {
			outbound++
		}
	}
	return 2*max(inbound, outbound) > len(v)
}

// candidates are the members that should lead shards: the fit ones of the first region that has any.
func (v view) candidates() view {
	fit := v.fit()
	if len(fit) == 0 {
		return nil
	}
	first := slices.MinFunc(fit, func(a, b member) int { return a.Rank - b.Rank }).Rank
	return slices.DeleteFunc(fit, func(m member) bool { return m.Rank != first })
}

// fit are the members that are willing, less any that are cut off.
func (v view) fit() (fit view) {
	for _, m := range v {
		if m.Willing && !v.cutOff(m) {
			fit = append(fit, m)
		}
	}
	if len(fit) == 0 {
		fit = slices.DeleteFunc(slices.Clone(v), func(m member) bool { return !m.Willing })
	}
	return fit
}

// assign says who should lead each shard, or "" if nobody is willing. It is rendezvous hashing, with a
// cap on each member's share: there are too few shards for chance alone to spread them evenly.
func (v view) assign(shards int) []string {
	leaders, candidates, load := make([]string, shards), v.candidates(), map[string]int{}
	if len(candidates) == 0 {
		return leaders
	}
	share, spare := shards/len(candidates), shards%len(candidates)
	for shard := range leaders {
		var best uint64
		for _, m := range candidates {
			full := load[m.ID] > share || load[m.ID] == share && spare == 0
			if score := xxhash.Sum64String(m.ID + "/" + strconv.Itoa(shard)); !full && score >= best {
				leaders[shard], best = m.ID, score
			}
		}
		load[leaders[shard]]++
		if load[leaders[shard]] > share {
			spare--
		}
	}
	return leaders
}
