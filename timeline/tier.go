package timeline

import "time"

// Tier holds old events outside the store, whose reads bring them back as if they were rows.
type Tier interface {
	// Release is told of events that a command replaces or drops, whose copies must be served no more.
	Release(*Tx, RawTimeline, Span)
	// TimeOf returns when an event was written, if the tier holds it, without reading the event.
	TimeOf(s Source, t RawTimeline, seq uint64) (time.Time, bool)
}

// SetTier is called before the DB starts.
func (db *DB) SetTier(tier Tier) { db.tier = tier }

// DBOf returns the DB that a source reads through, or nil if it reads a store directly.
func DBOf(s Source) *DB {
	switch s := s.(type) {
	case *Tx:
		return s.db
	case *View:
		db, _ := s.reader.(*DB)
		return db
	}
	return nil
}

func (t RawTimeline) release(tx *Tx, events Span) {
	if tx.db.tier != nil {
		tx.db.tier.Release(tx, t, events)
	}
}

// Offload removes a row that the tier holds from the store. To commands it is still there.
func Offload(tx *Tx, key Key) {
	value := tx.Get(key)
	if value == nil || tx.Failed() {
		return
	}
	tx.set(key, value)
	tx.cache.find(key).offloaded = true
}
