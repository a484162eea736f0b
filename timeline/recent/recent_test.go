package recent

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyWhatIsUsedStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New[int](Life)
		m.Add("active", 1)
		for second := range 3600 {
			m.Add(strconv.Itoa(second), second)
			if value, found := m.Get("active"); value != 1 || !found {
				t.Fatalf("the active user is gone after %d s", second)
			}
			time.Sleep(time.Second)
		}
		if kept := len(m.young) + len(m.old); kept > 2*120+2 {
			t.Errorf("%d entries are kept", kept)
		}
		if _, found := m.Get("3480"); !found {
			t.Error("an entry went before its life was over")
		}
	})
}

func TestAFloodIsBounded(t *testing.T) {
	m := New[int](time.Hour)
	for i := range 3 * maxYoung {
		m.Add(strconv.Itoa(i), i)
	}
	if kept := len(m.young) + len(m.old); kept > 2*maxYoung {
		t.Errorf("%d entries are kept", kept)
	}
}

func TestTheFirstToAddWins(t *testing.T) {
	m := New[int](Life)
	if first, second := m.Add("a", 1), m.Add("a", 2); first != 1 || second != 1 {
		t.Errorf("got %d and %d", first, second)
	}
}

func TestSizesAreBoundedAndAnEntryCanBeRemoved(t *testing.T) {
	m := Sized(time.Hour, 100, func(size int) int { return size })
	for i := range 20 {
		m.Add(strconv.Itoa(i), 25)
	}
	if kept := len(m.young) + len(m.old); kept != 4 {
		t.Errorf("%d entries of 25 are kept in 100", kept)
	}
	for _, key := range []string{"16", "19"} { // one of each generation
		m.Remove(key)
		if m.Has(key) {
			t.Errorf("%s is still there", key)
		}
	}
}
