package timeline

import (
	"strings"
	"time"
)

// KeyedPrefix starts the name of each owner that is derived from a program's key.
// Such owners have kinds of their own, so a program's names never clash with the server's.
const KeyedPrefix = "/"

// RawKind is what a DB knows of a declared kind of timeline, whatever the type of its events.
type RawKind struct {
	// Author returns who wrote an event, or "" if no user did.
	Author func(Source, Owner, RawEvent) string
	// Retention is how long its events are kept, or zero.
	Retention time.Duration
	// Time, if set, returns the time that an event ages from, in place of its ID's.
	Time func(RawEvent) time.Time
	// declared is the kind's *Timelines[E].
	declared any
}

// declare registers a kind, before the DB starts. A keyed one's name starts with KeyedPrefix.
func (db *DB) declare(name string, kind RawKind) {
	if _, taken := db.kinds[name]; taken {
		panic("timeline: the kind " + strings.TrimPrefix(name, KeyedPrefix) + " is declared twice")
	}
	db.kinds[name] = kind
}

// KindOf returns a timeline's kind, and whether it was declared.
func (db *DB) KindOf(t RawTimeline) (RawKind, bool) {
	name := t.Name
	if strings.HasPrefix(t.Owner.Name(), KeyedPrefix) {
		name = KeyedPrefix + name
	}
	kind, declared := db.kinds[name]
	return kind, declared
}

// TimeOf returns the time that an event of a timeline ages from.
func (db *DB) TimeOf(t RawTimeline, event RawEvent) time.Time {
	if kind, _ := db.KindOf(t); kind.Time != nil {
		return kind.Time(event)
	}
	return event.ID.Time()
}

// OnAuthored has each event that a user adds to a program's own kind shown to observer, within its command.
// It is called before the DB starts.
func (db *DB) OnAuthored(observer func(tx *Tx, t RawTimeline, seq uint64, author string)) {
	db.onAuthored = observer
}
