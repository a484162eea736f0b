package feed

import (
	"context"
	"slices"
	"time"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
)

// pull is the part of an outbox that a read wants.
type pull struct {
	outbox *post.Outbox
	before timeline.ID
}

// Ceiling implements timeline.Pullable, for the posts that the outbox's record is too short to list.
func (p pull) Ceiling() timeline.ID { return min(p.outbox.Horizon(), p.before-1) }

// Newest implements timeline.Pullable.
func (p pull) Newest(s timeline.Source, n int) (ids []timeline.ID) {
	for _, e := range post.Timeline(p.outbox.Feed, p.outbox.Author).Older(s, p.before, n) {
		ids = append(ids, e.ID)
	}
	return ids
}

// merge adds the pulls' posts. Most come from the outboxes' own records, and a timeline is searched
// only if it could still change the result.
func merge(ctx context.Context, found *timeline.Merger, store timeline.Reader, pulls []pull) error {
	for _, p := range pulls {
		found.AddBelow(p.before, p.outbox.Recent)
	}
	return timeline.Pull(ctx, store, found, pulls)
}

// source finds the candidates of a list: the newest IDs below before that fit in found.
type source func(found *timeline.Merger, before timeline.ID)

// without leaves some IDs out of a source.
func (from source) without(ids []timeline.ID) source {
	return func(found *timeline.Merger, before timeline.ID) {
		wider := timeline.Merger{Limit: found.Limit + len(ids), Above: found.Above}
		from(&wider, before)
		found.AddBelow(before, slices.DeleteFunc(wider.IDs, func(id timeline.ID) bool { return slices.Contains(ids, id) }))
	}
}

// outboxSource lists one author's posts.
func (r *reader) outboxSource(feed post.Feed, author string) source {
	return func(found *timeline.Merger, before timeline.ID) {
		r.view.Fail(merge(r.ctx, found, r.store, []pull{{post.GetOutbox(r.view, feed, author), before}}))
	}
}

// feedSource lists a feed: the inbox, each author's posts up to their newest unpushed one, all that is
// below the inbox's floor, and with own, the reader's outbox.
func (r *reader) feedSource(in *openInbox, own bool) source {
	return func(found *timeline.Merger, before timeline.ID) {
		window := in.below(before, found.Limit)
		found.AddBelow(before, window.IDs)
		boxes := r.circleOutboxes(in.feed, found.Bar(), window.Floor > found.Bar())
		pulls := make([]pull, 0, len(boxes)+1)
		for _, box := range boxes {
			if through := max(box.Unpushed, window.Floor); through > found.Bar() {
				pulls = append(pulls, pull{box, min(before, through+1)})
			}
		}
		if own {
			pulls = append(pulls, pull{post.GetOutbox(r.view, in.feed, r.user), before})
		}
		began, merged := time.Now(), len(pulls)
		r.view.Fail(merge(r.ctx, found, r.store, pulls))
		r.sides.prices.Merge.Observe(time.Since(began), merged)
		r.sides.noteRead(r.circle(in.feed))
	}
}
