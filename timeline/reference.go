package timeline

import (
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// Reference stands for an event wherever it was pushed. Content is stored once, so what is removed,
// expired or forbidden at its source is so everywhere. It can be stored as the bytes that it is.
type Reference[E any] []byte

// referenceTag starts a reference, as no JSON can.
const referenceTag = 0

type referenceRecord struct {
	tag      uint8
	timeline RawTimeline
	seq      uint64
}

func (t Timeline[E]) referenceTo(seq uint64) Reference[E] {
	return codec.Encode(referenceRecord{referenceTag, t.raw, seq})
}

func (r Reference[E]) timeline() RawTimeline { return codec.Decode[referenceRecord](r).timeline }

// Event returns the event as it is now, and whether the reader may see it.
// It fails s if the event's kind is not declared.
func (r Reference[E]) Event(db *DB, s Source, reader string) (Event[E], bool) {
	to := codec.Decode[referenceRecord](r)
	kind, _ := db.KindOf(to.timeline)
	ts, declared := kind.declared.(*Timelines[E])
	if !declared {
		s.Fail(problem.FromNewerVersion("the kind " + to.timeline.Name))
		return Event[E]{}, false
	}
	e := ts.kind.Of(to.timeline.Owner).Event(s, to.seq)
	return e, !e.Empty && e.ID >= ts.kind.cutoff() && ts.kind.allows(s, reader, e)
}
