package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/imserver/imserver/timeline/clock"
)

// Go lets its heap grow to twice what is in use, and keeps those pages. That saves a busy server time.
// A quiet one, such as a gateway whose connections are idle, gives them back.

// heap is the collector's account, in bytes.
type heap struct {
	allocated uint64 // since the start
	live      uint64 // at the last collection
	spare     uint64 // resident beyond that
}

func readHeap() heap {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	live, resident := samples[1].Value.Uint64(), samples[2].Value.Uint64()+samples[3].Value.Uint64()
	return heap{allocated: samples[0].Value.Uint64(), live: live, spare: resident - min(live, resident)}
}

// isWasteful reports whether much is spare, and would last a minute at the pace of the last second.
func (h heap) isWasteful(secondAgo heap) bool {
	return h.spare > max(h.live/8, 8<<20) && h.spare > 60*(h.allocated-secondAgo.allocated)
}

func returnSpareMemory(ctx context.Context) {
	for before := readHeap(); clock.Sleep(ctx, time.Second); before = readHeap() {
		if readHeap().isWasteful(before) {
			debug.FreeOSMemory()
		}
	}
}
