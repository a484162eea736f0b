package timeline_test

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// oneID is a list of one ID, which counts its reads.
type oneID struct {
	id    timeline.ID
	reads *atomic.Int32
}

func (l oneID) Ceiling() timeline.ID { return l.id }

func (l oneID) Newest(timeline.Source, int) []timeline.ID {
	l.reads.Add(1)
	return []timeline.ID{l.id}
}

func TestPullReadsOnlyTheListsThatCouldGetIn(t *testing.T) {
	var reads atomic.Int32
	var lists []oneID
	for id := range timeline.ID(100) {
		lists = append(lists, oneID{id + 1, &reads})
	}
	found := timeline.Merger{Limit: 10}
	testenv.Must(t, timeline.Pull(t.Context(), storetest.InMemory(t, 1), &found, lists))
	if want := []timeline.ID{100, 99, 98, 97, 96, 95, 94, 93, 92, 91}; !slices.Equal(found.IDs, want) || reads.Load() > 16 {
		t.Errorf("found %v in %d reads", found.IDs, reads.Load())
	}
}
