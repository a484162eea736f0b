package timeline

import "time"

// Tier holds old events outside the store, whose reads bring them back as if they were rows.
type Tier interface {
	// Release is told of events that a command replaces or drops, whose copies must be served no more.
	Release(*Tx, RawTimeline, Span)
	// TimeOf returns when an event was written, if the tier holds it, without reading the event.
	TimeOf(s Source, t RawTimeline, seq uint64) (time.Time, bool)
}

// SetTier is called before the engine leads any shard.
func (e *Engine) SetTier(tier Tier) { e.tier = tier }

// EngineOf returns the engine that a source reads through, or nil if it reads a store directly.
func EngineOf(s Source) *Engine {
	switch s := s.(type) {
	case *Tx:
		return s.engine
	case *View:
		engine, _ := s.reader.(*Engine)
		return engine
	}
	return nil
}

func (t RawTimeline) release(tx *Tx, events Span) {
	if tx.engine.tier != nil {
		tx.engine.tier.Release(tx, t, events)
	}
}

// TimeOf returns when an event was written, or the zero time if it is not there. It never waits for the tier.
func (t RawTimeline) TimeOf(s Source, seq uint64) time.Time {
	engine := EngineOf(s)
	if engine != nil && engine.tier != nil {
		if at, held := engine.tier.TimeOf(s, t, seq); held {
			return at
		}
	}
	e := t.Event(s, seq)
	switch {
	case e.Seq == 0:
		return time.Time{}
	case engine == nil:
		return e.ID.Time()
	}
	return engine.TimeOf(t, e)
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
