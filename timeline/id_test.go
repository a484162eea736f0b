package timeline

import (
	"testing"
	"time"
)

func TestAMintThatIsBehindCarriesIntoTheMillisecond(t *testing.T) {
	newest := FirstID(time.Now().Add(time.Hour))
	m, previous := mintAfter(newest, 0), newest
	for range 3 * (stepMask + 1) {
		id := m.next(1023)
		if id <= previous || id.Slot() != 1023 {
			t.Fatalf("%d, in slot %d, follows %d", id, id.Slot(), previous)
		}
		previous = id
	}
	if got := previous.Time().Sub(newest.Time()); got != 3*time.Millisecond {
		t.Fatalf("three full milliseconds of IDs took %s", got)
	}
}

func TestAnIDTellsItsTime(t *testing.T) {
	before := time.Now().Add(-2 * time.Millisecond)
	if at := mintAfter(0, 0).next(5).Time(); at.Before(before) || at.After(time.Now().Add(2*time.Millisecond)) {
		t.Fatalf("an ID made after %s says %s", before, at)
	}
}

func mintAfter(newest ID, behind time.Duration) *mint {
	m := newMint(behind)
	m.newest = newest
	return m
}
