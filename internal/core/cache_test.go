package core

import (
	"testing"
	"time"

	"github.com/imserver/imserver/internal/recent"
)

func TestACacheWithRoomStillForgetsIdleRows(t *testing.T) {
	c, busy, idle := newCache(defaultCacheBytes), NewOwner("busy").Key("row"), NewOwner("idle").Key("row")
	c.keep(busy, &cell{})
	c.keep(idle, &cell{})
	began := time.Now()
	for passed := time.Duration(0); passed <= 2*recent.Life; passed += time.Second {
		if c.settle(began.Add(passed)); c.find(busy) == nil {
			t.Fatalf("a row in use is gone after %v", passed)
		}
	}
	if c.find(idle) != nil {
		t.Fatal("an idle row is still cached")
	}
}
