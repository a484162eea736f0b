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
	"github.com/imserver/imserver/timeline/problem"
)

const (
	// maxPeriods is for each conv.Side, so that neither can use up the other's.
	maxPeriods = 1000
	// maxSetBack is how much earlier than the one before it a message of the same segment may be.
	maxSetBack = time.Second
)

var errTooManyPeriods = problem.Conflict.Errorf("retention_seconds has been changed %d times here by one user, or by a group's admins, who can now only turn it off", maxPeriods)

// CheckRetention refuses a new retention_seconds once the side that chose it has had too many.
func CheckRetention(s timeline.Source, c conv.Conv) error {
	set := c.Settings(s)
	if periods, _ := periodsOf(s, c); set.RetentionSeconds != 0 && periodsBy(periods, set.RetentionBy) >= maxPeriods {
		return errTooManyPeriods
	}
	return nil
}

func periodsBy(all []period, side conv.Side) (n int) {
	for _, p := range all {
		if p.side() == side {
			n++
		}
	}
	return n
}

// openPeriod returns the last of some periods if it has not ended, and otherwise one that is not among them.
func openPeriod(periods []period) *period {
	if last := len(periods) - 1; last >= 0 && periods[last].last == 0 {
		return &periods[last]
	}
	return &period{}
}

// enterPeriod puts the next message, which is sent at some time, in a period of so many seconds, which a side has
// chosen. With zero it needs none.
func enterPeriod(tx *timeline.Tx, c conv.Conv, seconds uint64, by conv.Side, at time.Time) {
	head, latest := c.Messages().Head(tx), latestPeriods(c.Settings(tx).Expiry)
	seq, changed := head.Seq+1, openPeriod(latest).seconds() != seconds
	// The head's ID is never earlier than its message, so that is read only while IDs are ahead of the clock.
	setBack := head.ID.Time().Sub(at) > maxSetBack && c.Messages().TimeOf(tx, head.Seq).Sub(at) > maxSetBack
	if !changed && !setBack && len(latest) <= periodsInSettings {
		return
	}
	periods, through := periodsOf(tx, c)
	setBack = setBack && periodsBy(periods, conv.NoSide) < maxPeriods
	if changed || setBack {
		openPeriod(periods).last = seq - 1
	}
	switch {
	case changed && seconds != 0:
		periods = append(periods, period{first: seq, setting: settingOf(seconds, by), dropped: seq - 1})
		if by != conv.NoSide && periodsBy(periods, by) > maxPeriods { // only in a thread, whose own periods CheckRetention does not see
			tx.Fail(errTooManyPeriods)
		}
	case setBack:
		periods = append(periods, period{first: seq, setting: settingOf(seconds, conv.NoSide), dropped: seq - 1})
	}
	putPeriods(tx, c, periods, through)
}

// Dropped returns the messages that have left the store.
func Dropped(s timeline.Source, c conv.Conv) timeline.Spans {
	periods, through := periodsOf(s, c)
	spans := timeline.Spans{}.With(timeline.Span{First: 1, Last: through})
	for _, p := range periods {
		spans = spans.With(timeline.Span{First: max(p.first, through+1), Last: p.dropped})
	}
	return spans
}

// noteDropped notes that the front of a segment has left the store.
func noteDropped(tx *timeline.Tx, c conv.Conv, front timeline.Span) {
	periods, through := periodsOf(tx, c)
	if through = max(through, c.Settings(tx).Erased); front.First == through+1 {
		through = front.Last
	}
	for i := range periods {
		p := &periods[i]
		if p.holds(front.First) {
			p.dropped = front.Last
		}
		if p.first <= through+1 {
			through = max(through, p.dropped)
		}
	}
	putPeriods(tx, c, slices.DeleteFunc(periods, func(p period) bool { return p.last != 0 && p.last <= through }), through)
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
	periods, through := periodsOf(s, c)
	next, last := max(through, set.Erased)+1, c.Messages().Head(s).Seq
	for _, p := range periods {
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
	p, through := periodAt(s, c, seq)
	life := p.life(c.Messages().Retention(s))
	return seq <= max(through, p.dropped) || life != 0 && !c.Messages().TimeOf(s, seq).Add(life).After(time.Now())
}

// ThreadLasts reports whether a thread's parent or any of its replies has yet to expire.
func ThreadLasts(s timeline.Source, c conv.Conv, parent conv.MessageRef) bool {
	if !HasExpired(s, parent.Conv, parent.Seq) {
		return true
	}
	head := c.Messages().Head(s)
	replies := timeline.Span{First: max(c.Settings(s).Erased, head.Floor) + 1, Last: head.Seq}
	// One of the two ends answers unless a sweep is due, which saves a look at every period for each follower.
	return replies.Len() > 0 && (!HasExpired(s, c, replies.Last) || !HasExpired(s, c, replies.First) || len(Expired(s, c).Outside(replies)) > 0)
}
