package timeline

import "context"

// Restartable is a Store whose server may come back without its latest commits, as when an asynchronous standby
// is promoted or an earlier point is restored. Numbers and versions are then used again for other things, so
// nothing that was learned in one incarnation, a period in which the store has lost nothing, is trusted in the next.
type Restartable interface {
	// Incarnation names the present one, and is not zero. A journal commits only under the one of its claim.
	Incarnation(ctx context.Context) (uint64, error)
}

// Incarnation returns the store's, as last seen. It is zero unless the store is Restartable.
// A cache that goes by a stored version must go by this too.
func (db *DB) Incarnation() uint64 { return db.incarnation.Load() }

// OnNewIncarnation adds to what is called when the store has one. It is called before the DB starts, and forget must not block.
func (db *DB) OnNewIncarnation(forget func()) { db.forgetters = append(db.forgetters, forget) }

// CheckIncarnation asks the store. Each claim does so, and a node that may lead nothing must do so regularly.
func (db *DB) CheckIncarnation(ctx context.Context) (uint64, error) {
	if db.restartable == nil {
		return 0, nil
	}
	known := db.Incarnation()
	current, err := db.restartable.Incarnation(ctx)
	// The swap fails for a late answer from the server before.
	if err == nil && current != known && db.incarnation.CompareAndSwap(known, current) && known != 0 {
		db.log.Warn("the store has restarted or failed over, so caches are dropped and clients reconnect")
		db.hub.Missed()
		for _, forget := range db.forgetters {
			forget()
		}
	}
	return current, err
}
