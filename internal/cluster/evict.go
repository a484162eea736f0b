package cluster

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"
)

// A dead member's record would keep its shards until it expired. So a node withdraws the record of a member
// that is silent in two ways at once: on its link, and in the registry. A member that is only busy still
// pings, and one that is only cut off from this node still announces itself. If it was alive after all, its
// next announcement brings it back.

const (
	// silentFor is a ping longer than the life of a fan-out's preview, which a takeover must outlast.
	silentFor = time.Second + pingEvery
	// stillFor is how long a record must have stood still.
	stillFor = 2*beatEvery - 100*time.Millisecond
)

// sighting is when a member's latest announcement was first seen.
type sighting struct {
	beat uint64
	at   time.Time
}

// evictDead drops the dead from members that were read no earlier than read.
func (n *Node) evictDead(members view, read time.Time) view {
	earlier := n.sightings
	n.sightings = map[string]sighting{}
	return slices.DeleteFunc(members, func(m member) bool {
		seen := earlier[m.ID]
		if seen.beat != m.Beat {
			seen = sighting{m.Beat, time.Now()}
		}
		n.sightings[m.ID] = seen
		return read.Sub(seen.at) > stillFor && n.linkIsSilent(m.ID) && n.evict(m)
	})
}

func (n *Node) linkIsSilent(id string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.links[id] != nil && n.links[id].silent()
}

func (n *Node) evict(m member) (done bool) {
	ctx, cancel := context.WithTimeout(n.life, beatEvery)
	defer cancel()
	if n.Registry.Withdraw(ctx, m.ID) != nil {
		return false // the next step tries again
	}
	n.Log.Warn("taking over from a node that has gone silent", zap.String("node", m.ID), zap.String("address", m.Address))
	n.nudge()
	return true
}
