package timeline

import (
	"strings"
	"time"
)

// KeyedPrefix starts the name of each owner that package timeline derives from a program's key.
// Such owners have kinds of their own, so a program's names never clash with the server's.
const KeyedPrefix = "/"

// RawKind is what the engine knows of a declared kind of timeline, whatever the type of its events.
type RawKind struct {
	// Author returns who wrote an event, or "" if no user did.
	Author func(Source, Owner, RawEvent) string
	// Retention is how long its events are kept, or zero.
	Retention time.Duration
	// Time, if set, returns the time that an event ages from, in place of its ID's.
	Time func(RawEvent) time.Time
	// declared is package timeline's own record of the kind.
	declared any
}

// declare registers a kind, before the engine leads any shard. A keyed one's name starts with KeyedPrefix.
func (e *Engine) declare(name string, kind RawKind) {
	if _, taken := e.kinds[name]; taken {
		panic("timeline: the kind " + strings.TrimPrefix(name, KeyedPrefix) + " is declared twice")
	}
	e.kinds[name] = kind
}

// KindOf returns a timeline's kind, and whether it was declared.
func (e *Engine) KindOf(t RawTimeline) (RawKind, bool) {
	name := t.Name
	if strings.HasPrefix(t.Owner.Name(), KeyedPrefix) {
		name = KeyedPrefix + name
	}
	kind, declared := e.kinds[name]
	return kind, declared
}

// TimeOf returns the time that an event of a timeline ages from.
func (e *Engine) TimeOf(t RawTimeline, event RawEvent) time.Time {
	if kind, _ := e.KindOf(t); kind.Time != nil {
		return kind.Time(event)
	}
	return event.ID.Time()
}

// OnAuthored has each event that a user adds to a program's own kind shown to observer, within its command.
// It is called before the engine leads any shard.
func (e *Engine) OnAuthored(observer func(tx *Tx, t RawTimeline, seq uint64, author string)) {
	e.onAuthored = observer
}

// authored tells that observer of an event. An empty author is nobody.
func (e *Engine) authored(tx *Tx, t RawTimeline, seq uint64, author string) {
	if e.onAuthored != nil && author != "" {
		e.onAuthored(tx, t, seq, author)
	}
}
