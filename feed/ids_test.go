package feed

import (
	"slices"
	"testing"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

func FuzzPackedIDs(f *testing.F) {
	f.Add(uint64(2136776889163644931), uint64(1), []byte{0xff, 0xff, 3})
	f.Fuzz(func(t *testing.T, first, second uint64, forged []byte) {
		ids := []timeline.ID{timeline.ID(first), timeline.ID(second)}
		if back := unpackIDs(packIDs(ids)); !slices.Equal(back, ids) {
			t.Errorf("%v came back as %v", ids, back)
		}
		if read := unpackIDs(forged); len(read) > api.MaxLimit {
			t.Errorf("a cursor named %d posts", len(read))
		}
	})
}
