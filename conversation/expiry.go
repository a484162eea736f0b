package conversation

import (
	"bytes"
	"slices"
	"sort"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// This file says which messages have expired. Reads ask it, so a message is gone on time whether or not
// expiry_sweep.go has dropped it yet.
//
// A message's life is the server's retention, or the conversation's at the time of sending if that is
// shorter. So the timeline falls into stretches of one life each, and each expires from its front.
// That needs times to rise within a stretch, so a clock that was put back begins a new one.

const (
	maxRetentionSeconds = 10 * 365 * 24 * 60 * 60
	maxPeriods          = 1000
	// maxSetBack is how much earlier than the one before it a message of the same stretch may be.
	maxSetBack = time.Second
)

var errTooManyPeriods = problem.Conflict.Errorf("retention_seconds has been changed %d times here, and can now only be turned off", maxPeriods)

// expiry is the part of a conversation's settings that outlives a change of them.
type expiry struct {
	// Through is the last message before which all have been dropped.
	Through uint64
	// Due is when the next sweep is, or zero if none is planned.
	Due api.Time
	// Periods is encoded, which keeps settings comparable.
	Periods string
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

func (x expiry) periods() (all []period) {
	for rest := []byte(x.Periods); len(rest) > 0; {
		var p period
		p, rest = codec.DecodeFront[period](rest)
		all = append(all, p)
	}
	return all
}

func (x *expiry) setPeriods(all []period) {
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

// agesFrom returns the time that a message's life is counted from. Its ID's is later than its created_at
// after the clock has been ahead, since IDs never go back.
func agesFrom(id timeline.ID, createdAt api.Time) time.Time {
	return min(api.TimeOf(id.Time()), createdAt).Time()
}

// sentAt is agesFrom for a stored message. It finds created_at, which comes before all content, without parsing the rest.
func sentAt(id timeline.ID, m stored) time.Time {
	_, rest, _ := bytes.Cut(m.json, []byte(`,"created_at":"`))
	text, _, _ := bytes.Cut(rest, []byte(`"`))
	var createdAt time.Time
	if createdAt.UnmarshalText(text) != nil {
		return id.Time()
	}
	return agesFrom(id, api.TimeOf(createdAt))
}

// enter puts the next message, which is sent at some time, in a period of so many seconds. With zero it needs none.
func (c conv) enter(tx *timeline.Tx, seconds uint64, at time.Time) {
	head, periods := c.messages().Head(tx), c.settings(tx).Expiry.periods()
	seq := head.Seq + 1
	// The head's ID is never earlier than its message, so that is read only while IDs are ahead of the clock.
	setBack := len(periods) < maxPeriods && head.ID.Time().Sub(at) > maxSetBack && c.messages().TimeOf(tx, head.Seq).Sub(at) > maxSetBack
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
	c.changeSettings(tx, func(set *settings) { set.Expiry.setPeriods(periods) })
}

// dropped returns the messages that have left the store.
func (x expiry) dropped() timeline.Spans {
	spans := timeline.Spans{}.With(timeline.Span{First: 1, Last: x.Through})
	for _, p := range x.periods() {
		spans = spans.With(timeline.Span{First: max(p.first, x.Through+1), Last: p.dropped})
	}
	return spans
}

// drop notes that the front of a stretch has left the store.
func (x *expiry) drop(front timeline.Span) {
	if front.First == x.Through+1 {
		x.Through = front.Last
	}
	periods := x.periods()
	for i := range periods {
		p := &periods[i]
		if p.holds(front.First) {
			p.dropped = front.Last
		}
		if p.first <= x.Through+1 {
			x.Through = max(x.Through, p.dropped)
		}
	}
	x.setPeriods(slices.DeleteFunc(periods, func(p period) bool { return p.last != 0 && p.last <= x.Through }))
}

// stretch is stored messages that have one life, which is zero if they are kept for good.
type stretch struct {
	timeline.Span
	life     time.Duration
	inPeriod bool
}

// stretches returns all of a conversation's stored messages, or none if none of them can expire.
func (c conv) stretches(s timeline.Source) (all []stretch) {
	set, retention := c.settings(s), c.messages().Retention(s)
	if retention == 0 && set.Expiry.Periods == "" {
		return nil
	}
	next, last := max(set.Expiry.Through, set.Erased)+1, c.messages().Head(s).Seq
	for _, p := range set.Expiry.periods() {
		end := p.last
		if end == 0 {
			end = last
		}
		all = append(all,
			stretch{timeline.Span{First: next, Last: p.first - 1}, retention, false},
			stretch{timeline.Span{First: max(next, p.dropped+1), Last: end}, p.life(retention), true})
		next = max(next, end+1)
	}
	all = append(all, stretch{timeline.Span{First: next, Last: last}, retention, false})
	return slices.DeleteFunc(all, func(st stretch) bool { return st.Len() == 0 })
}

// expiredFront returns the messages of a stretch that had expired by some time. They are few unless the
// sweep is behind, so the search widens from the front. One that is missing was dropped a moment ago.
func (c conv) expiredFront(s timeline.Source, st stretch, by time.Time) timeline.Span {
	kept := func(i uint64) bool {
		return i >= st.Len() || st.life == 0 || s.Failed() || c.messages().TimeOf(s, st.First+i).Add(st.life).After(by)
	}
	low, high := uint64(0), uint64(0)
	for !kept(high) {
		low, high = high+1, 2*high+1
	}
	count := low + uint64(sort.Search(int(high-low), func(i int) bool { return kept(low + uint64(i)) }))
	return timeline.Span{First: st.First, Last: st.First + count - 1}
}

// expired returns the messages that have expired, dropped or not.
func (c conv) expired(s timeline.Source) timeline.Spans {
	stretches := c.stretches(s)
	if len(stretches) == 0 {
		return c.settings(s).Expiry.dropped()
	}
	var kept timeline.Spans
	now := time.Now()
	for _, st := range stretches {
		if st.inPeriod || len(kept) == 0 { // or it is newer than one that the server's retention keeps
			st.First = c.expiredFront(s, st, now).Last + 1
		}
		kept = kept.With(st.Span)
	}
	return kept.Outside(timeline.Span{First: 1, Last: c.messages().Head(s).Seq})
}

// hasExpired is expired for one message.
func (c conv) hasExpired(s timeline.Source, seq uint64) bool {
	x, life := c.settings(s).Expiry, c.messages().Retention(s)
	dropped := x.Through
	for _, p := range x.periods() {
		if p.holds(seq) {
			dropped, life = max(dropped, p.dropped), p.life(life)
		}
	}
	return seq <= dropped || life != 0 && !c.messages().TimeOf(s, seq).Add(life).After(time.Now())
}

// isGone reports whether a message has expired or has gone with its conversation.
func (c conv) isGone(s timeline.Source, seq uint64) bool {
	return seq <= c.settings(s).Erased || c.hasExpired(s, seq) || c.kind == thread && !c.exists(s)
}

// gapsIn returns the holes that expiry has left among an owner's messages.
func gapsIn(s timeline.Source, owner timeline.Owner) timeline.Spans {
	return conv{owner: owner}.settings(s).Expiry.dropped()
}
