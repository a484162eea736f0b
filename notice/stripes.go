package notice

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/dispatch"
	"github.com/imserver/imserver/internal/timeline"
)

// A broadcast is delivered in stripes. A stripe is every stride-th slot from its first, all in one shard,
// and is one job that walks its part of the audience.
//
//   - A slice's notices, its receipt, its report to the desk and the job's next place are one commit,
//     so each user gets one notice however often the work is cut short.
//   - Stopping a stripe is a commit of the same shard, after which it delivers nothing. Its receipts are
//     then exactly the users who must be told, whatever has become of the tags.

// minStripes lets one stripe find its users and another have its rows read while a third commits.
const minStripes = 4

type stripes struct {
	engine *timeline.Engine
	lists  *lists
	report *dispatch.Route

	starts, stops *dispatch.Route
	deliveries    *dispatch.Job[stripe]
	recalls       *dispatch.Job[stripe]
}

type stripe struct {
	ID     timeline.ID   `json:"id"`
	First  timeline.Slot `json:"first"`
	Stride timeline.Slot `json:"stride,omitzero"`
	From   place         `json:"from,omitzero"`
}

func newStripes(o Options, lists *lists, report *dispatch.Route) *stripes {
	s := &stripes{engine: o.Engine, lists: lists, report: report}
	s.deliveries = dispatch.NewJob(o.Dispatcher, "broadcast.deliver", timeline.Bulk, s.deliverSlice)
	s.recalls = dispatch.NewJob(o.Dispatcher, "broadcast.recall", timeline.Bulk, s.recallSlice)
	s.starts = routeToStripes(o.Dispatcher, "broadcast.stripe", func(tx *timeline.Tx, job stripe) {
		job.From.Slot = job.First
		s.deliveries.Start(tx, job.First, job)
	})
	s.stops = routeToStripes(o.Dispatcher, "broadcast.stop", func(tx *timeline.Tx, job stripe) {
		tx.Put(stoppedKey(job.ID, job.First), nil)
		s.recalls.Start(tx, job.First, job)
	})
	return s
}

// routeToStripes defines a route whose targets are first slots. Send on it with tellStripes.
func routeToStripes(d *dispatch.Dispatcher, name string, land func(*timeline.Tx, stripe)) *dispatch.Route {
	first := func(target string) timeline.Slot {
		slot, _ := strconv.Atoi(target) // tellStripes wrote it
		return timeline.Slot(slot)
	}
	return d.Route(dispatch.Strategy{
		Name: name, Lane: timeline.Bulk, Inline: true,
		Owner: func(target string) timeline.Owner { return stripeOwner(0, first(target)) },
		Land: func(tx *timeline.Tx, target string, p dispatch.Parcel) {
			payload := codec.Reader(p.Payload)
			land(tx, stripe{ID: timeline.ID(payload.Uint()), First: first(target), Stride: timeline.Slot(payload.Uint())})
		},
	})
}

func tellStripes(tx *timeline.Tx, route *dispatch.Route, firsts []timeline.Slot, payload []byte) {
	var targets []string
	for _, first := range firsts {
		targets = append(targets, strconv.Itoa(int(first)))
	}
	route.Send(tx, targets, dispatch.Parcel{Payload: payload})
}

// start starts the stripes that have an occupied slot, and returns their first slots.
func (s *stripes) start(tx *timeline.Tx, id timeline.ID, occupied func(timeline.Slot) bool) (firsts []timeline.Slot) {
	shards := s.engine.Shards()
	stride := timeline.Slot((minStripes + shards - 1) / shards * shards)
	for slot := range timeline.Slot(timeline.Slots) {
		if occupied(slot) && !slices.Contains(firsts, slot%stride) {
			firsts = append(firsts, slot%stride)
		}
	}
	tellStripes(tx, s.starts, firsts, encodeID(id).Uint(uint64(stride)))
	return firsts
}

func (s *stripes) stop(tx *timeline.Tx, id timeline.ID, firsts []timeline.Slot) {
	tellStripes(tx, s.stops, firsts, encodeID(id))
}

// resumeWalk returns nil if the broadcast is no longer being delivered.
func resumeWalk(v *timeline.View, id timeline.ID, stride timeline.Slot, from place) *walk {
	v.Prefetch(progressKey(id), audienceKey(id))
	p, _ := getProgress(v, id)
	if p.State != running || p.expired(api.TimeOf(time.Now())) {
		return nil
	}
	a, _ := timeline.GetJSON[audience](v, audienceKey(id))
	return newWalk(v, a, p.Pinned, stride, from)
}

func (s *stripes) deliverSlice(ctx context.Context, job stripe) (dispatch.Slice, error) {
	return timeline.Read(ctx, s.engine, func(v *timeline.View) (dispatch.Slice, error) {
		var users []string
		finished := true
		if w := resumeWalk(v, job.ID, job.Stride, job.From); w != nil {
			users = w.take(deliveryUsers, stepsPerTurn)
			finished = w.finished()
			job.From = w.at
		}
		slice := sliceFor(s.lists.deliver, users, receipts(job.ID, job.First).HeadKey(), stoppedKey(job.ID, job.First))
		slice.Commit = func(tx *timeline.Tx) error {
			if tx.Get(stoppedKey(job.ID, job.First)) != nil {
				users, finished = nil, true
			}
			if len(users) > 0 {
				tx.Sweep(len(users))
				s.lists.deliver.Send(tx, users, dispatch.Parcel{Payload: encodeID(job.ID)})
				receipts(job.ID, job.First).Append(tx, encodeUsers(users))
			}
			if !finished {
				s.deliveries.Start(tx, job.First, job)
			}
			tellDesk(tx, s.report, encodeID(job.ID).Uint(uint64(len(users))).Bool(finished))
			return nil
		}
		return slice, nil
	})
}

// recallSlice tells the users on the stripe's oldest receipt, and drops it.
func (s *stripes) recallSlice(ctx context.Context, job stripe) (dispatch.Slice, error) {
	return timeline.Read(ctx, s.engine, func(v *timeline.View) (dispatch.Slice, error) {
		t := receipts(job.ID, job.First)
		head := t.Head(v)
		if head.Floor == head.Seq {
			return dispatch.Slice{}, nil
		}
		users := decodeUsers(t.Event(v, head.Floor+1).Body)
		slice := sliceFor(s.lists.recall, users, t.HeadKey(), t.EventKey(head.Floor+1))
		slice.Commit = func(tx *timeline.Tx) error {
			tx.Sweep(len(users))
			s.lists.recall.Send(tx, users, dispatch.Parcel{Payload: encodeID(job.ID)})
			if t.Trim(tx, head.Floor+1) < head.Seq {
				s.recalls.Start(tx, job.First, job)
			}
			return nil
		}
		return slice, nil
	})
}

func sliceFor(route *dispatch.Route, users []string, needs ...timeline.Key) dispatch.Slice {
	needs = slices.Grow(needs, 2*len(users))
	for _, user := range users {
		needs = route.Needs(needs, user, nil)
	}
	return dispatch.Slice{Weight: len(users), Needs: needs}
}
