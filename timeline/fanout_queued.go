package timeline

// storedLanes are those whose landings only change the store.
func storedLanes() []Lane { return []Lane{Live, Feed, Bulk} }

// Queued is how many duties each shard has ever had on each of those lanes.
type Queued []uint64

func (db *DB) queueHeads(s Source, lanes []Lane) []Head {
	return Map(s, db.deliveryQueues(lanes...), func(queue RawTimeline) Head { return queue.Head(s) })
}

// Queued returns all that has been queued so far, on any node, but for the outside world.
func (db *DB) Queued(s Source) (all Queued) {
	for _, head := range db.queueHeads(s, storedLanes()) {
		all = append(all, head.Seq)
	}
	return all
}

// Delivered reports whether those duties have landed, and left their queues.
func (db *DB) Delivered(s Source, queued Queued) bool {
	heads := db.queueHeads(s, storedLanes())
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
func (f *Fanout) Backlog(s Source, source Owner) uint64 {
	head := backlogOf(source).Head(s)
	return head.Seq - head.Floor
}
