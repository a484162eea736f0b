package timeline

import (
	"testing"
	"time"

	"github.com/imserver/imserver/timeline/recent"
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

func TestARangeDeletionOutdatesRowsOfEitherGeneration(t *testing.T) {
	home := NewOwner("owner").Home()
	for before := range 2 {
		for after := range 3 {
			c, now := newCache(defaultCacheBytes), time.Now()
			age := func(generations int) {
				for range generations {
					now = now.Add(recent.Life)
					c.settle(now)
				}
			}
			c.keep(home.Key("b"), &cell{})
			c.keep(home.Key("c"), &cell{})
			age(before)
			c.noteDeletions([]Write{{Key: home.Key("b"), Until: "c"}})
			c.keep(home.Key("bb"), &cell{})
			age(after)
			if c.find(home.Key("b")) != nil {
				t.Errorf("a deleted row is cached, with %d generations before and %d after", before, after)
			}
			if before+after < 2 && (c.find(home.Key("c")) == nil || c.find(home.Key("bb")) == nil) {
				t.Errorf("a row outside the range, or read since, is forgotten, with %d generations before and %d after", before, after)
			}
		}
	}
}
