package timeline

import "context"

// Sharding is how the slots are divided into shards.
type Sharding struct {
	Shards int `json:"shards"`
	// Widest is the most shards that there have ever been.
	Widest int `json:"widest"`
	// Since is above every ID of the shardings before, and below every ID of this one. It is zero for the first.
	Since ID `json:"since"`
}

// Changed reports whether the store has had another sharding.
func (s Sharding) Changed() bool { return s.Since != 0 }

// Retired returns the shards that exist no longer, and whose own rows a shard now holds.
func (s Sharding) Retired(holder int) (shards []int) {
	for shard := holder + s.Shards; shard < s.Widest; shard += s.Shards {
		shards = append(shards, shard)
	}
	return shards
}

// NextSharding returns the sharding that follows another, given the newest ID of that one.
func NextSharding(last Sharding, shards int, newest ID) Sharding {
	return Sharding{Shards: shards, Widest: max(last.Widest, shards), Since: (newest>>timeShift + 1) << timeShift}
}

// ShardOwner owns a shard's own bookkeeping: its newest ID, queues and checkpoints.
// Nothing else that is stored depends on the number of shards.
func ShardOwner(shard int) Owner { return Slot(shard).Owner(shardOwnerName) }

const shardOwnerName = "shard"

// IsShard reports whether the owner came from ShardOwner.
func (o Owner) IsShard() bool { return o.Name() == shardOwnerName }

// Pause makes Term.Do wait until resume is called, so that the queues empty for a change of sharding.
func (db *DB) Pause() (resume func()) {
	resumed := make(chan struct{})
	db.resumed.Store(&resumed)
	return func() {
		db.resumed.Store(nil)
		close(resumed)
	}
}

func (db *DB) isPaused() bool { return db.resumed.Load() != nil }

func (db *DB) awaitResume(ctx context.Context, p Plan) error {
	resumed := db.resumed.Load()
	if resumed == nil || p.drains {
		return nil
	}
	select {
	case <-*resumed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
