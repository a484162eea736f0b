package timeline

import (
	"context"
	"slices"
	"time"
)

// This file tells, on any node, whether what was sent has landed.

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

// Landed reports whether all that any shard sent on a lane before some time has landed, SendFrom aside.
// It says so a second or two late.
func (db *DB) Landed(ctx context.Context, lane Lane, before time.Time) (bool, error) {
	return Read(ctx, db, func(v *View) (bool, error) {
		return !slices.Contains(Map(v, db.deliveryQueues(lane), func(queue RawTimeline) bool {
			head := queue.Head(v)
			if head.Floor == head.Seq {
				return false
			}
			// IDs stay ahead of a clock that was put right, and such an ID does not tell when it was issued.
			sent := queue.Event(v, head.Floor+1).ID.Time()
			return sent.Before(before) || sent.After(time.Now())
		}), true), nil
	})
}

// deliveryQueues returns every shard's, for some lanes.
func (db *DB) deliveryQueues(lanes ...Lane) (queues []RawTimeline) {
	for shard := range db.Shards() {
		for _, lane := range lanes {
			queues = append(queues, deliveryQueue(shard, lane))
		}
	}
	return queues
}

func deliveryQueue(shard int, lane Lane) RawTimeline {
	return RawTimeline{Owner: ShardOwner(shard), Name: lane.String()}
}
