package search

import (
	"testing"
	"time"
)

func TestQuietShardsAskLittleOfTheEngineHoweverManyTheyAre(t *testing.T) {
	for shards, want := range map[int]time.Duration{1: time.Second, 16: time.Second, 64: 4 * time.Second, 1024: 64 * time.Second} {
		if got := idleTime(shards); got != want {
			t.Errorf("each of %d shards asks every %s, want %s", shards, got, want)
		}
	}
}
