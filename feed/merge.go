package feed

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/internal/post"
	"github.com/imserver/imserver/internal/timeline"
)

// parallelPulls bounds the outbox timelines that one read searches at once.
const parallelPulls = 8

// newest gathers the highest IDs above a bound, each once.
type newest struct {
	ids   []timeline.ID // newest first
	limit int
	above timeline.ID
}

// bar is what an ID must be above to get in.
func (n *newest) bar() timeline.ID {
	if len(n.ids) == n.limit {
		return n.ids[n.limit-1]
	}
	return n.above
}

// add reports whether a lower ID could still get in.
func (n *newest) add(id timeline.ID) bool {
	if id <= n.bar() {
		return false
	}
	if at, found := slices.BinarySearchFunc(n.ids, id, func(a, b timeline.ID) int { return cmp.Compare(b, a) }); !found {
		n.ids = slices.Insert(n.ids[:min(len(n.ids), n.limit-1)], at, id)
	}
	return true
}

// addBelow takes IDs that are newest first.
func (n *newest) addBelow(before timeline.ID, ids []timeline.ID) {
	for _, id := range ids {
		if id < before && !n.add(id) {
			return
		}
	}
}

// pull is the part of an outbox that a read wants.
type pull struct {
	outbox *post.Outbox
	before timeline.ID
}

// merge adds the pulls' posts. Most come from the outboxes' own records, and a timeline is searched
// only if it could still change the result.
func (n *newest) merge(ctx context.Context, store timeline.Reader, pulls []pull) error {
	for _, p := range pulls {
		n.addBelow(p.before, p.outbox.Recent)
	}
	pulls = slices.DeleteFunc(pulls, func(p pull) bool { return min(p.outbox.Horizon(), p.before-1) <= n.bar() })
	if len(pulls) == 0 {
		return nil
	}
	older := make([][]timeline.ID, len(pulls))
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(parallelPulls)
	for i, p := range pulls {
		all.Go(func() (err error) {
			older[i], err = timeline.Read(ctx, store, func(v *timeline.View) ([]timeline.ID, error) {
				return p.outbox.Older(v, p.before, n.limit), nil
			})
			return err
		})
	}
	if err := all.Wait(); err != nil {
		return err
	}
	for i, ids := range older {
		n.addBelow(pulls[i].before, ids)
	}
	return nil
}

// source finds the candidates of a list: the newest IDs below before that fit in found.
type source func(found *newest, before timeline.ID)

// outboxSource lists one author's posts.
func (r *reader) outboxSource(feed post.Feed, author string) source {
	return func(found *newest, before timeline.ID) {
		r.view.Fail(found.merge(r.ctx, r.store, []pull{{post.GetOutbox(r.view, feed, author), before}}))
	}
}

// feedSource lists a feed: the inbox, each author's posts up to their newest unpushed one, all that is
// below the inbox's floor, and with own, the reader's outbox.
func (r *reader) feedSource(in *openInbox, own bool) source {
	return func(found *newest, before timeline.ID) {
		window := in.below(before, found.limit)
		found.addBelow(before, window.IDs)
		boxes := r.circleOutboxes(in.feed, found.bar(), window.Floor > found.bar())
		pulls := make([]pull, 0, len(boxes)+1)
		for _, box := range boxes {
			if through := max(box.Unpushed, window.Floor); through > found.bar() {
				pulls = append(pulls, pull{box, min(before, through+1)})
			}
		}
		if own {
			pulls = append(pulls, pull{post.GetOutbox(r.view, in.feed, r.user), before})
		}
		r.view.Fail(found.merge(r.ctx, r.store, pulls))
	}
}
