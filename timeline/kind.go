package timeline

import (
	"regexp"
	"time"
)

// Kind describes all the timelines whose events are of one type, such as every chat or every inbox.
//
//	posts := timeline.Declare(db, timeline.Kind[Post]{
//		Name:     "posts",
//		Author:   func(e timeline.Event[Post]) string { return e.Key },
//		Strategy: timeline.Push(inboxes, followersOf),
//	})
//
// Only Name and Author are required.
type Kind[E any] struct {
	// Name is lower-case letters. It is stored, so it never changes.
	Name string
	// Author returns the user who wrote an event, whose it is to export or erase. It may be [Nobody].
	Author func(Event[E]) string
	// MayRead is asked on every read, so what it stops allowing is hidden at once, wherever it was pushed.
	// Unless it is set, anyone may. It may be asked more than once.
	MayRead func(s Source, reader string, e Event[E]) bool
	// Retention is how long an event is kept. Unless it is set, that is for good.
	Retention time.Duration
	// Strategy says where else an event goes. Unless it is set, readers pull it from where it was written.
	Strategy Strategy[E]
	// Layout is for a kind whose own commands write it. Unless it is set, events are stored as JSON.
	Layout *Layout[E]
}

// Layout is the stored form of a kind whose timelines sit beside other records of their owners.
type Layout[E any] struct {
	// Encode and Decode turn an event's value into its body and back. Unless they are set, it has none.
	Encode func(E) []byte
	Decode func(body []byte) E
	// Directory has a row for each key in a slot, and Owner says whose timeline a key names.
	// Only retention needs them.
	Directory func(Slot) Partition
	Owner     func(key string) Owner
	// SweepsItself says that the kind's own commands drop expired events, and so need neither.
	SweepsItself bool
	// Time, for such a kind, returns what [Timeline.TimeOf] does. Unless it is set, that is the time of the ID.
	Time func(ID, E) time.Time
}

// Nobody is the Author of a kind whose events no user writes.
func Nobody[E any](Event[E]) string { return "" }

// Event is one entry of a timeline. The zero Event stands for one that is not there.
type Event[E any] struct {
	// Seq is its place in the timeline that was read: 1, 2, 3… with no hole.
	Seq uint64
	// ID names it, and Key the timeline that it was written to. Both stay the same wherever it is pushed.
	ID  ID
	Key string

	Value E
	// Empty says that it has no value, as after it was removed.
	Empty bool

	// Cursor is where to read on from, in either direction. The methods of [Timelines] set it.
	Cursor string
	// Duplicate says that Append had stored it before.
	Duplicate bool

	reference Reference[E] // in place of Value, if it was pushed here
	bytes     int          // of its body
}

var kindName = regexp.MustCompile(`^[a-z]+$`)

// Declare registers a kind, before the DB starts. It panics if the kind is incomplete or its name is taken.
func Declare[E any](db *DB, kind Kind[E]) *Timelines[E] {
	switch {
	case !kindName.MatchString(kind.Name):
		panic("timeline: a kind's name must be lower-case letters, not " + kind.Name)
	case kind.Author == nil:
		panic("timeline: the kind " + kind.Name + " has no Author; if no user writes its events, say timeline.Nobody")
	case kind.Layout != nil && kind.needsSweep() && (kind.Layout.Directory == nil || kind.Layout.Owner == nil):
		panic("timeline: the kind " + kind.Name + " has a Retention, so its Layout needs a Directory and an Owner")
	}
	ts := &Timelines[E]{db: db, kind: &kind, watchTurns: make(Turns, maxWatchReads)}
	declared := RawKind{declared: ts, Author: ts.authorOf, Retention: kind.Retention}
	if layout := kind.Layout; layout != nil && layout.Time != nil {
		declared.Time = func(e RawEvent) time.Time { return layout.Time(e.ID, layout.Decode(e.Body)) }
	}
	db.declare(kind.qualifiedName(), declared)
	ts.defineCommands()
	if kind.Strategy != nil {
		ts.spread = kind.Strategy.attach(ts)
	}
	if kind.needsSweep() {
		db.WhileLeading(ts.beginSweep)
	}
	return ts
}

func (k *Kind[E]) needsSweep() bool {
	return k.Retention > 0 && (k.Layout == nil || !k.Layout.SweepsItself)
}

func (k *Kind[E]) qualifiedName() string {
	if k.Layout == nil {
		return KeyedPrefix + k.Name
	}
	return k.Name
}

// Of returns an owner's timeline of this kind.
func (k *Kind[E]) Of(owner Owner) Timeline[E] {
	return Timeline[E]{RawTimeline{Owner: owner, Name: k.Name}, k}
}

// HeadAt returns the timeline of this kind whose head is the row at key, if it is one.
func (k *Kind[E]) HeadAt(key Key) (Timeline[E], bool) {
	raw, isHead := HeadOf(key)
	return Timeline[E]{raw, k}, isHead && raw.Name == k.Name
}

// EventAt returns the event of this kind that a row holds, if it holds one.
func (k *Kind[E]) EventAt(s Source, key Key, value []byte) (Event[E], bool) {
	raw, e, isEvent := EventOf(key, value)
	if !isEvent || raw.Name != k.Name {
		return Event[E]{}, false
	}
	return Timeline[E]{raw, k}.decode(s, e), true
}

// ownerOf puts the timelines of one key together, whatever their kinds, so that one command can write them.
func (k *Kind[E]) ownerOf(key string) Owner {
	if k.Layout != nil && k.Layout.Owner != nil {
		return k.Layout.Owner(key)
	}
	return NewOwner(KeyedPrefix + key)
}

func (k *Kind[E]) directory(slot Slot) Partition {
	if k.Layout != nil && k.Layout.Directory != nil {
		return k.Layout.Directory(slot)
	}
	return slot.Owner("keys").Part(k.Name)
}

// cutoff is the lowest ID that retention keeps. Reads apply it at once; a sweep frees the space later.
func (k *Kind[E]) cutoff() ID {
	if k.Retention <= 0 {
		return 0
	}
	return FirstID(time.Now().Add(-k.Retention))
}

func (k *Kind[E]) allows(s Source, reader string, e Event[E]) bool {
	return k.MayRead == nil || k.MayRead(s, reader, e)
}
