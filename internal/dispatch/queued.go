package dispatch

import "github.com/imserver/imserver/internal/core"

// storedLanes are those whose landings only change the store.
func storedLanes() []core.Lane { return []core.Lane{core.Live, core.Feed, core.Bulk} }

// Queued is how many duties each shard has ever had on each of those lanes.
type Queued []uint64

func (d *Dispatcher) queueHeads(s core.Source, lanes []core.Lane) []core.Head {
	return core.Map(s, d.deliveryQueues(lanes...), func(queue core.Timeline) core.Head { return queue.Head(s) })
}

// Queued returns all that has been queued so far, on any node, but for the outside world.
func (d *Dispatcher) Queued(s core.Source) (all Queued) {
	for _, head := range d.queueHeads(s, storedLanes()) {
		all = append(all, head.Seq)
	}
	return all
}

// Delivered reports whether those duties have landed, and left their queues.
func (d *Dispatcher) Delivered(s core.Source, queued Queued) bool {
	heads := d.queueHeads(s, storedLanes())
	if len(heads) != len(queued) { // the number of shards has changed, for which everything is delivered first
		return true
	}
	for i, head := range heads {
		if head.Floor < min(queued[i], head.Seq) {
			return false
		}
	}
	return true
}

// Backlog counts the sends that SendFrom is holding back for a source.
func (f *Fanout) Backlog(s core.Source, source core.Owner) uint64 {
	head := backlogOf(source).Head(s)
	return head.Seq - head.Floor
}
