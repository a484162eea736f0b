package channel

import (
	"math"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
)

// While Redis is away a node hears only that a channel has changed. It then reads the changes once, and makes
// their hints again for all of its subscribers.

// maxRemadeHints bounds that read. Subscribers who are further behind read the store for themselves.
const maxRemadeHints = 256

// remade is the hints of a channel's changes after some position.
type remade struct {
	hints []bus.Message
	head  uint64
	// stale is all whose membership has changed since that position. The hints show their messages as they are
	// now, so none of these users may have any of them.
	stale      membership.UserSet
	hasUpdates bool
}

func remakeHints(s timeline.Source, c conv.Conv, after uint64) (r remade) {
	r.stale = membership.ChannelStateOf(s, c).Stale // before the head, since a new change takes these with it
	head := c.Changes().Head(s)
	if r.head = head.Seq; after >= head.Seq || after < head.Floor || head.Seq-after > maxRemadeHints {
		return r
	}
	changes := c.Changes().Events(s, after+1, head.Seq)
	messages := timeline.Map(s, changes, func(e timeline.Event[conv.Change]) conv.Stored {
		if seq := e.Value.Seq; seq > c.Settings(s).Erased && !expiry.HasExpired(s, c, seq) {
			return c.Messages().Event(s, seq).Value
		}
		return conv.Stored{}
	})
	for i, e := range changes {
		r.hints = append(r.hints, hintOf(c, e, messages[i]))
		r.stale, r.hasUpdates = r.stale.Plus(membership.UserSet(e.Value.Stale)), r.hasUpdates || messages[i].Version() > 1
	}
	return r
}

// offerMissed brings the subscribers up to date after hints may have been lost.
func (ch *liveChannel) offerMissed() {
	f, after := ch.followers, uint64(math.MaxUint64)
	ch.each(func(sub *subscriber) {
		if sub.takesHints() {
			after = min(after, sub.tail.Seq())
		}
	})
	var r remade
	var err error
	f.turns.Do(f.life, func() bool {
		r, err = timeline.Read(f.life, f.channels.db, func(v *timeline.View) (remade, error) { return remakeHints(v, ch.conv, after), nil })
		return true
	})
	names := r.stale.Test()
	ch.offerAll(r.hints, func(b *batch) { b.names, b.hasUpdates = names, r.hasUpdates })
	ch.each(func(sub *subscriber) {
		if err != nil || !sub.takesHints() || sub.tail.Seq() < r.head {
			sub.catchUp()
		}
	})
}

// takesHints needs the channel's mu.
func (sub *subscriber) takesHints() bool { return !sub.tail.Reading() && sub.isMember }
