package sync

import (
	"github.com/imserver/imserver/internal/check"
	"github.com/imserver/imserver/internal/timeline"
)

// Rules returns what imserver check knows of sync timelines.
func (s *Service) Rules() check.Rules {
	return check.Rules{Patches: map[string]check.Patch{timelineOf("").Name: expireThrough}}
}

// Expire ends every cursor of a user, for a repair that takes back what they were told.
func Expire(tx *timeline.Tx, user string) {
	t := timelineOf(user)
	seq, id := t.Head(tx).Seq, tx.NewID(t.Owner.Slot())
	expireThrough(tx, t, 0, seq)
	t.SetHead(tx, timeline.Head{Seq: seq + 1, Floor: seq + 1, ID: id, FloorID: id})
}

// expireThrough treats a hole as retention would, so a client that would miss an event is told to list again.
func expireThrough(tx *timeline.Tx, t timeline.Timeline, _, last uint64) {
	for floor := uint64(0); floor < last && !tx.Failed(); {
		floor = t.Trim(tx, last)
	}
	if head := t.Head(tx); head.Floor == head.Seq {
		head.FloorID = head.ID
		t.SetHead(tx, head)
	}
}
