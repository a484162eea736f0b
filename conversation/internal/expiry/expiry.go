// Package expiry says which messages have expired, and drops them. Reads ask it, so a message is gone on time
// whether or not the Sweeper has dropped it yet.
//
// A message's life is the server's retention, or the conversation's at the time of sending if that is
// shorter. So the timeline falls into segments of one life each, and each expires from its front.
// That needs times to rise within a segment, so a clock that was put back begins a new one.
package expiry

import (
	"slices"
	"sort"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	maxPeriods = 1000
	// maxSetBack is how much earlier than the one before it a message of the same segment may be.
	maxSetBack = time.Second
)

var errTooManyPeriods = problem.Conflict.Errorf("retention_seconds has been changed %d times here, and can now only be turned off", maxPeriods)

// CheckRetention refuses a new retention_seconds once a conversation has had too many.
func CheckRetention(set conv.Settings) error {
	if set.RetentionSeconds != 0 && len(periodsOf(set.Expiry)) >= maxPeriods {
		return errTooManyPeriods
	}
	return nil
}

// period is a run of messages that were sent under one retention_seconds. That is zero only in a period that
// began because the clock was put back.
type period struct {
	// last is zero until a message is sent under another setting.
	first, last uint64
	seconds     uint64
	// dropped is the last that has been dropped, or the one before first.
	dropped uint64
}

func periodsOf(x conv.Expiry) (all []period) {
	for rest := []byte(x.Periods); len(rest) > 0; {
		var p period
		p, rest = codec.DecodeFront[period](rest)
		all = append(all, p)
	}
	return all
}

func setPeriods(x *conv.Expiry, all []period) {
	var encoded []byte
	for _, p := range all {
		encoded = append(encoded, codec.Encode(p)...)
	}
	x.Periods = string(encoded)
}

func (p period) holds(seq uint64) bool { return p.first <= seq && (seq <= p.last || p.last == 0) }

// life is that of its messages, given the server's retention.
func (p period) life(retention time.Duration) time.Duration {
	own := time.Duration(p.seconds) * time.Second
	if retention == 0 || own == 0 {
		return max(own, retention)
	}
	return min(own, retention)
}

// enterPeriod puts the next message, which is sent at some time, in a period of so many seconds. With zero it needs none.
func enterPeriod(tx *timeline.Tx, c conv.Conv, seconds uint64, at time.Time) {
	head, periods := c.Messages().Head(tx), periodsOf(c.Settings(tx).Expiry)
	seq := head.Seq + 1
	// The head's ID is never earlier than its message, so that is read only while IDs are ahead of the clock.
	setBack := len(periods) < maxPeriods && head.ID.Time().Sub(at) > maxSetBack && c.Messages().TimeOf(tx, head.Seq).Sub(at) > maxSetBack
	open := &period{}
	if last := len(periods) - 1; last >= 0 && periods[last].last == 0 {
		open = &periods[last]
	}
	if open.seconds == seconds && !setBack {
		return
	}
	open.last = seq - 1
	if seconds != 0 || setBack {
		periods = append(periods, period{first: seq, seconds: seconds, dropped: seq - 1})
	}
	if len(periods) > maxPeriods {
		tx.Fail(errTooManyPeriods)
	}
	c.ChangeSettings(tx, func(set *conv.Settings) { setPeriods(&set.Expiry, periods) })
}

// Dropped returns the messages that have left the store.
func Dropped(s timeline.Source, c conv.Conv) timeline.Spans {
	x := c.Settings(s).Expiry
	spans := timeline.Spans{}.With(timeline.Span{First: 1, Last: x.Through})
	for _, p := range periodsOf(x) {
		spans = spans.With(timeline.Span{First: max(p.first, x.Through+1), Last: p.dropped})
	}
	return spans
}

// noteDropped notes that the front of a segment has left the store.
func noteDropped(x *conv.Expiry, front timeline.Span) {
	if front.First == x.Through+1 {
		x.Through = front.Last
	}
	periods := periodsOf(*x)
	for i := range periods {
		p := &periods[i]
		if p.holds(front.First) {
			p.dropped = front.Last
		}
		if p.first <= x.Through+1 {
			x.Through = max(x.Through, p.dropped)
		}
	}
	setPeriods(x, slices.DeleteFunc(periods, func(p period) bool { return p.last != 0 && p.last <= x.Through }))
}

// segment is stored messages that have one life, which is zero if they are kept for good.
type segment struct {
	timeline.Span
	life     time.Duration
	inPeriod bool
}

// segments returns all of a conversation's stored messages, or none if none of them can expire.
func segments(s timeline.Source, c conv.Conv) (all []segment) {
	set, retention := c.Settings(s), c.Messages().Retention(s)
	if retention == 0 && set.Expiry.Periods == "" {
		return nil
	}
	next, last := max(set.Expiry.Through, set.Erased)+1, c.Messages().Head(s).Seq
	for _, p := range periodsOf(set.Expiry) {
		end := p.last
		if end == 0 {
			end = last
		}
		all = append(all,
			segment{timeline.Span{First: next, Last: p.first - 1}, retention, false},
			segment{timeline.Span{First: max(next, p.dropped+1), Last: end}, p.life(retention), true})
		next = max(next, end+1)
	}
	all = append(all, segment{timeline.Span{First: next, Last: last}, retention, false})
	return slices.DeleteFunc(all, func(st segment) bool { return st.Len() == 0 })
}

// expiredFront returns the messages of a segment that had expired by some time. They are few unless the
// sweep is behind, so the search widens from the front. One that is missing was dropped a moment ago.
func expiredFront(s timeline.Source, c conv.Conv, st segment, by time.Time) timeline.Span {
	kept := func(i uint64) bool {
		return i >= st.Len() || st.life == 0 || s.Failed() || c.Messages().TimeOf(s, st.First+i).Add(st.life).After(by)
	}
	low, high := uint64(0), uint64(0)
	for !kept(high) {
		low, high = high+1, 2*high+1
	}
	count := low + uint64(sort.Search(int(high-low), func(i int) bool { return kept(low + uint64(i)) }))
	return timeline.Span{First: st.First, Last: st.First + count - 1}
}

// Expired returns the messages that have expired, dropped or not.
func Expired(s timeline.Source, c conv.Conv) timeline.Spans {
	all := segments(s, c)
	if len(all) == 0 {
		return Dropped(s, c)
	}
	var kept timeline.Spans
	now := time.Now()
	for _, st := range all {
		if st.inPeriod || len(kept) == 0 { // or it is newer than one that the server's retention keeps
			st.First = expiredFront(s, c, st, now).Last + 1
		}
		kept = kept.With(st.Span)
	}
	return kept.Outside(timeline.Span{First: 1, Last: c.Messages().Head(s).Seq})
}

// HasExpired is Expired for one message.
func HasExpired(s timeline.Source, c conv.Conv, seq uint64) bool {
	x, life := c.Settings(s).Expiry, c.Messages().Retention(s)
	dropped := x.Through
	for _, p := range periodsOf(x) {
		if p.holds(seq) {
			dropped, life = max(dropped, p.dropped), p.life(life)
		}
	}
	return seq <= dropped || life != 0 && !c.Messages().TimeOf(s, seq).Add(life).After(time.Now())
}

// ThreadLasts reports whether a thread's parent or any of its replies has yet to expire.
func ThreadLasts(s timeline.Source, c conv.Conv, parent conv.MessageRef) bool {
	if !HasExpired(s, parent.Conv, parent.Seq) {
		return true
	}
	replies := timeline.Span{First: c.Settings(s).Erased + 1, Last: c.Messages().Head(s).Seq}
	return replies.Len() > 0 && (!HasExpired(s, c, replies.Last) || len(Expired(s, c).Outside(replies)) > 0)
}
