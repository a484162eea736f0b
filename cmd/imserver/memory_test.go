package main

import "testing"

func TestOnlyAQuietServerWithMuchToSpareReturnsMemory(t *testing.T) {
	const MiB = 1 << 20
	for name, c := range map[string]struct {
		now  heap
		want bool
	}{
		"idle after a storm of connections": {heap{allocated: MiB / 2, live: 60 * MiB, spare: 60 * MiB}, true},
		"busy":                              {heap{allocated: 8 * MiB, live: 200 * MiB, spare: 200 * MiB}, false},
		"small":                             {heap{live: 4 * MiB, spare: 4 * MiB}, false},
		"large, and mostly in use":          {heap{live: 1000 * MiB, spare: 100 * MiB}, false},
	} {
		if got := c.now.isWasteful(heap{}); got != c.want {
			t.Errorf("%s: %v", name, got)
		}
	}
	if h := readHeap(); h.allocated == 0 || h.live+h.spare == 0 {
		t.Errorf("the runtime's account reads %+v", h)
	}
}
