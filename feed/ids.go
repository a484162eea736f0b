package feed

import (
	"encoding/binary"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// An ID is a millisecond, a slot, and a step that is nearly always small.
const (
	idSteps         = 1 << 12
	idsAMillisecond = timeline.Slots * idSteps
)

// earlier returns about the ID that was issued a while before another.
func earlier(id timeline.ID, by time.Duration) timeline.ID {
	return id - min(id, timeline.ID(by.Milliseconds())*idsAMillisecond)
}

// packIDs makes a list short enough for a cursor: four to seven bytes an ID, by how far apart they are.
func packIDs(ids []timeline.ID) []byte {
	packed, last := make([]byte, 0, 8+6*len(ids)), int64(0)
	for _, id := range ids {
		millisecond := int64(id / idsAMillisecond)
		packed = binary.AppendVarint(packed, millisecond-last)
		packed = binary.AppendUvarint(packed, uint64(id%idSteps)*timeline.Slots+uint64(id.Slot()))
		last = millisecond
	}
	return packed
}

// unpackIDs is the inverse of packIDs, for at most a page's worth.
func unpackIDs(packed codec.Reader) (ids []timeline.ID) {
	for millisecond := int64(0); len(ids) < api.MaxLimit; {
		gap, size := binary.Varint(packed)
		if size <= 0 {
			break
		}
		packed, millisecond = packed[size:], millisecond+gap
		rest := timeline.ID(packed.Uint())
		ids = append(ids, timeline.ID(millisecond)*idsAMillisecond+rest%timeline.Slots*idSteps+rest/timeline.Slots)
	}
	return ids
}
