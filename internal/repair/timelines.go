package repair

import (
	"fmt"
	"slices"
	"strings"

	"github.com/imserver/imserver/internal/audit"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
)

// scanBatch bounds both what is read at once and the hole that one patch closes.
const scanBatch = 256

// timelines finds the events that heads promise and the store lacks, and the other way round.
type timelines struct {
	patches  map[string]check.Patch
	refilled []string
	gaps     map[string]func(timeline.Source, timeline.Owner) timeline.Spans
	// logged are the missing rows that the audit log can put back. They are reported as such, not as holes.
	logged map[timeline.Key][]byte
}

func describe(t timeline.RawTimeline) string {
	owner := t.Owner.Name()
	if t.Owner.IsShard() {
		owner = fmt.Sprint("shard ", t.Owner.Slot())
	}
	return fmt.Sprintf("the %s timeline of %q", t.Name, owner)
}

func (c timelines) restorable() (found []check.Finding) {
	for key, value := range c.logged {
		owner := key.Partition.Owner()
		what := fmt.Sprintf("%q lacks the row %q", owner.Name(), strings.TrimPrefix(string(key.Partition[len(owner):])+"/"+key.Row, "/"))
		if t, e, ok := timeline.EventOf(key, value); ok {
			what = fmt.Sprintf("%s lacks event %d", describe(t), e.Seq)
		}
		found = append(found, check.Found(owner, func(tx *timeline.Tx) { tx.Put(key, value) }, "%s, which the audit log holds", what)...)
	}
	return found
}

func (c timelines) examine(s timeline.Source, key timeline.Key, value []byte) []check.Finding {
	if t, isHead := timeline.HeadOf(key); isHead && !audit.IsLog(t) {
		return c.holes(s, t)
	}
	t, e, isEvent := timeline.EventOf(key, value)
	if !isEvent || e.Seq <= t.Head(s).Seq || c.logged[t.HeadKey()] != nil || t.Event(s, e.Seq+1).Seq != 0 {
		return nil
	}
	return check.Found(t.Owner, func(tx *timeline.Tx) {
		if head := t.Head(tx); head.Seq < e.Seq {
			head.Seq, head.ID = e.Seq, e.ID
			t.SetHead(tx, head)
		}
	}, "%s has events past its head, up to %d", describe(t), e.Seq)
}

func (c timelines) holes(s timeline.Source, t timeline.RawTimeline) (found []check.Finding) {
	var gaps timeline.Spans
	if find := c.gaps[t.Name]; find != nil && !strings.HasPrefix(t.Owner.Name(), timeline.KeyedPrefix) {
		gaps = find(s, t.Owner)
	}
	head := t.Head(s)
	for _, promised := range gaps.Outside(timeline.Span{First: head.Floor + 1, Last: head.Seq}) {
		found = append(found, c.holesIn(s, t, promised)...)
	}
	return found
}

func (c timelines) holesIn(s timeline.Source, t timeline.RawTimeline, promised timeline.Span) (found []check.Finding) {
	for first := promised.First; first <= promised.Last; first += scanBatch {
		last, stored := min(promised.Last, first+scanBatch-1), map[uint64]bool{}
		for _, e := range t.Events(s, first, last) {
			stored[e.Seq] = true
		}
		lost := func(seq uint64) bool { return seq <= last && !stored[seq] && c.logged[t.EventKey(seq)] == nil }
		for seq := first; seq <= last; seq++ {
			if start := seq; lost(seq) {
				for lost(seq + 1) {
					seq++
				}
				found = append(found, c.hole(t, start, seq)...)
			}
		}
	}
	return found
}

func (c timelines) hole(t timeline.RawTimeline, first, last uint64) []check.Finding {
	found, patch := check.Lost, check.Blank
	if !strings.HasPrefix(t.Owner.Name(), timeline.KeyedPrefix) { // whose kinds are a program's own, whatever their names
		if own := c.patches[t.Name]; own != nil {
			patch = own
		} else if slices.Contains(c.refilled, t.Name) {
			found = check.Found
		}
	}
	mend := func(tx *timeline.Tx) { patch(tx, check.Hole{Owner: t.Owner, Kind: t.Name, First: first, Last: last}) }
	if first == last {
		return found(t.Owner, mend, "%s lacks event %d", describe(t), first)
	}
	return found(t.Owner, mend, "%s lacks events %d to %d", describe(t), first, last)
}
