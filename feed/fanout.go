package feed

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/imserver/imserver/feed/inbox"
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

const (
	followerSlice = 4096
	// bulkFollowers is the size past which a fan-out leaves the feed lane to smaller ones.
	bulkFollowers = 10_000
	// lateAfter is the delay past which resting inboxes are dropped rather than fed.
	lateAfter = 30 * time.Second
)

// fanOut is the strategy of a pushed post: into the inboxes that its followers or permitted friends have.
//
// A post with more than one slice of followers goes first to those who read lately, and to the resting
// ones in a second pass. A dropped inbox loses nothing, since its next read builds it again.
type fanOut struct {
	store        timeline.Reader
	inboxes      inbox.Store
	sides        *sides
	small, large *timeline.Job[pushCheckpoint]
	writes       prometheus.Counter
}

// pushCheckpoint is how far the push of one post has got.
type pushCheckpoint struct {
	Post   timeline.ID `json:"post"`
	Began  api.Time    `json:"began"`
	Large  bool        `json:"large,omitzero"`
	Passed uint64      `json:"passed,omitzero"` // seq among the author's followers
	// Skipped says that this pass has left resting inboxes for another, and Second that this is that other pass.
	Skipped bool `json:"skipped,omitzero"`
	Second  bool `json:"second,omitzero"`
	// Quiet wakes no reader.
	Quiet bool `json:"quiet,omitzero"`
}

func newFanOut(o Options, s *sides) *fanOut {
	f := &fanOut{store: o.DB, inboxes: o.Inboxes, sides: s}
	f.small = timeline.NewJob(o.DB, "feed.push", timeline.Feed, f.turn)
	f.large = timeline.NewJob(o.DB, "feed.push_large", timeline.Bulk, f.turn)
	f.writes = promauto.With(o.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "imserver_feed_inbox_writes_total", Help: "References that fan-out pushed into readers' inboxes.",
	})
	return f
}

func (f *fanOut) start(tx *timeline.Tx, p *post.Post, began time.Time) {
	totals := relation.GetTotals(tx, p.Author)
	readers := totals.Followers
	if p.Feed == post.Moments {
		readers = totals.Friends
	}
	if readers > 0 {
		f.queue(tx, pushCheckpoint{Post: p.ID, Began: api.TimeOf(began), Large: readers > bulkFollowers})
	}
}

// startQuietly is for an imported moment, which counts as late.
func (f *fanOut) startQuietly(tx *timeline.Tx, p *post.Post) {
	if relation.GetTotals(tx, p.Author).Friends > 0 {
		f.queue(tx, pushCheckpoint{Post: p.ID, Large: true, Quiet: true})
	}
}

func (f *fanOut) queue(tx *timeline.Tx, next pushCheckpoint) {
	job := f.small
	if next.Large {
		job = f.large
	}
	job.Start(tx, next.Post.Slot(), next)
}

// pushBatch is the readers of one turn.
type pushBatch struct {
	post    post.Post
	readers []string
	last    bool
}

func readPushBatch(s timeline.Source, at pushCheckpoint) *pushBatch {
	p, exists := post.Get(s, at.Post)
	switch {
	case !exists:
		return nil
	case p.Feed == post.Moments:
		return &pushBatch{p, p.Audience.Among(relation.FriendIDs(s, p.Author)), true}
	}
	followers := relation.Followers(p.Author)
	end := followers.Head(s).Seq
	events := followers.Events(s, at.Passed+1, min(end, at.Passed+followerSlice))
	readers := make([]string, 0, len(events))
	for _, e := range events {
		if !e.Empty {
			readers = append(readers, e.Value)
		}
	}
	return &pushBatch{p, readers, end <= at.Passed+followerSlice}
}

func (at pushCheckpoint) treatment(last bool) inbox.Treatment {
	switch {
	case time.Since(at.Began.Time()) > lateAfter:
		return inbox.Drop
	case at.Second || at.Passed == 0 && last:
		return inbox.Feed
	}
	return inbox.Skip
}

func (f *fanOut) turn(ctx context.Context, at pushCheckpoint) (timeline.Slice, error) {
	began := time.Now()
	part, err := timeline.Read(ctx, f.store, func(v *timeline.View) (*pushBatch, error) { return readPushBatch(v, at), nil })
	if part == nil {
		return timeline.Slice{}, err
	}
	found, treatment := time.Now(), at.treatment(part.last)
	outcome, err := f.inboxes.Push(ctx, string(part.post.Feed), part.readers, at.Post, treatment)
	f.writes.Add(float64(outcome.Fed))
	if err != nil {
		return timeline.Slice{}, problem.Unavailable.Errorf("push to inboxes: %v", err) // an outage, which parks nothing
	}
	f.sides.prices.Find.Observe(found.Sub(began), len(part.readers))
	f.sides.prices.Write.Observe(time.Since(found), outcome.Fed)
	first := at.Passed == 0 && !at.Second
	at.Passed += followerSlice
	at.Skipped = at.Skipped || treatment == inbox.Skip && outcome.Resting > 0
	return timeline.Slice{Commit: func(tx *timeline.Tx) error {
		if first && part.post.Feed == post.Home {
			f.sides.noteActive(tx, part.post.Author, outcome.Fed+outcome.Resting, len(part.readers))
		}
		if !part.last {
			f.queue(tx, at)
			return nil
		}
		if !at.Quiet {
			announceDelivered(tx, &part.post)
		}
		if at.Skipped {
			f.queue(tx, pushCheckpoint{Post: at.Post, Began: at.Began, Large: at.Large, Second: true})
		}
		return nil
	}}, nil
}
