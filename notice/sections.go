package notice

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// A broadcast is delivered in sections. A section is every stride-th slot from its first, all in one shard,
// and is one job that walks its part of the audience.
//
//   - A slice's notices, its receipt, its report to the registry and the job's next position are one commit,
//     so each user gets one notice however often the work is cut short.
//   - Stopping a section is a commit of the same shard, after which it delivers nothing. Its receipts are
//     then exactly the users who must be told, whatever has become of the tags.

// minSections lets one section find its users and another have its rows read while a third commits.
const minSections = 4

type sections struct {
	db     *timeline.DB
	lists  *lists
	report *timeline.Fanout

	starts, stops *timeline.Fanout
	deliveries    *timeline.Job[section]
	recalls       *timeline.Job[section]
}

type section struct {
	ID     timeline.ID   `json:"id"`
	First  timeline.Slot `json:"first"`
	Stride timeline.Slot `json:"stride,omitzero"`
	From   userPosition  `json:"from,omitzero"`
}

func newSections(o Options, lists *lists, report *timeline.Fanout) *sections {
	s := &sections{db: o.DB, lists: lists, report: report}
	s.deliveries = timeline.NewJob(o.DB, "broadcast.deliver", timeline.Bulk, s.deliverSlice)
	s.recalls = timeline.NewJob(o.DB, "broadcast.recall", timeline.Bulk, s.recallSlice)
	s.starts = fanoutToSections(o.DB, "broadcast.stripe", func(tx *timeline.Tx, job section) {
		job.From.Slot = job.First
		s.deliveries.Start(tx, job.First, job)
	})
	s.stops = fanoutToSections(o.DB, "broadcast.stop", func(tx *timeline.Tx, job section) {
		tx.Put(stoppedKey(job.ID, job.First), nil)
		s.recalls.Start(tx, job.First, job)
	})
	return s
}

// fanoutToSections defines a fan-out whose targets are first slots. Send on it with tellSections.
func fanoutToSections(db *timeline.DB, name string, land func(*timeline.Tx, section)) *timeline.Fanout {
	first := func(target string) timeline.Slot {
		slot, _ := strconv.Atoi(target) // tellSections wrote it
		return timeline.Slot(slot)
	}
	return timeline.NewFanout(db, timeline.FanoutSpec{
		Name: name, Lane: timeline.Bulk,
		Owner: func(target string) timeline.Owner { return sectionOwner(0, first(target)) },
		Land: func(tx *timeline.Tx, target string, payload, _ []byte) {
			order := codec.Decode[sectionOrder](payload)
			land(tx, section{ID: order.id, First: first(target), Stride: order.stride})
		},
	})
}

// sectionOrder is what the registry tells a broadcast's sections.
type sectionOrder struct {
	id     timeline.ID
	stride timeline.Slot
}

// sectionReport is what a section tells the registry of one slice.
type sectionReport struct {
	id        timeline.ID
	delivered uint64
	finished  bool
}

func tellSections(tx *timeline.Tx, fanout *timeline.Fanout, firsts []timeline.Slot, order sectionOrder) {
	var targets []string
	for _, first := range firsts {
		targets = append(targets, strconv.Itoa(int(first)))
	}
	fanout.Send(tx, targets, codec.Encode(order), nil)
}

// start starts the sections that have an occupied slot, and returns their first slots.
func (s *sections) start(tx *timeline.Tx, id timeline.ID, occupied func(timeline.Slot) bool) (firsts []timeline.Slot) {
	shards := s.db.Shards()
	stride := timeline.Slot((minSections + shards - 1) / shards * shards)
	for slot := range timeline.Slot(timeline.Slots) {
		if occupied(slot) && !slices.Contains(firsts, slot%stride) {
			firsts = append(firsts, slot%stride)
		}
	}
	tellSections(tx, s.starts, firsts, sectionOrder{id, stride})
	return firsts
}

func (s *sections) stop(tx *timeline.Tx, id timeline.ID, firsts []timeline.Slot) {
	tellSections(tx, s.stops, firsts, sectionOrder{id: id})
}

// resumeWalk returns nil if the broadcast is no longer being delivered.
func resumeWalk(v *timeline.View, id timeline.ID, stride timeline.Slot, from userPosition) *walk {
	v.Prefetch(statusKey(id), audienceKey(id))
	p, _ := getStatus(v, id)
	if p.State != running || p.expired(api.TimeOf(time.Now())) {
		return nil
	}
	a, _ := timeline.GetJSON[audience](v, audienceKey(id))
	return newWalk(v, a, p.Pinned, stride, from)
}

func (s *sections) deliverSlice(ctx context.Context, job section) (timeline.Slice, error) {
	return timeline.Read(ctx, s.db, func(v *timeline.View) (timeline.Slice, error) {
		v.Prefetch(statusKey(job.ID), audienceKey(job.ID), contentKey(job.ID))
		var users []string
		finished := true
		if w := resumeWalk(v, job.ID, job.Stride, job.From); w != nil {
			users = w.take(deliveryUsers, stepsPerTurn)
			finished = w.finished()
			job.From = w.at
		}
		c, _ := timeline.GetJSON[content](v, contentKey(job.ID))
		batch := s.lists.deliver.Batch(users, codec.Encode(delivery{job.ID, c.Push}))
		return timeline.Slice{Batches: []timeline.Batch{batch}, Commit: func(tx *timeline.Tx) error {
			report := sectionReport{job.ID, uint64(len(users)), finished}
			if tx.Get(stoppedKey(job.ID, job.First)) != nil {
				report = sectionReport{id: job.ID, finished: true}
			}
			if report.delivered > 0 {
				batch.Send(tx)
				receipts(job.ID, job.First).Append(tx, users)
			}
			if !report.finished {
				s.deliveries.Start(tx, job.First, job)
			}
			tellRegistry(tx, s.report, codec.Encode(report))
			return nil
		}}, nil
	})
}

// recallSlice tells the users on the section's oldest receipt, and drops it.
func (s *sections) recallSlice(ctx context.Context, job section) (timeline.Slice, error) {
	return timeline.Read(ctx, s.db, func(v *timeline.View) (timeline.Slice, error) {
		t := receipts(job.ID, job.First)
		head := t.Head(v)
		if head.Floor == head.Seq {
			return timeline.Slice{}, nil
		}
		batch := s.lists.recall.Batch(t.Event(v, head.Floor+1).Value, codec.Encode(job.ID))
		return timeline.Slice{Batches: []timeline.Batch{batch}, Commit: func(tx *timeline.Tx) error {
			batch.Send(tx)
			if t.Trim(tx, head.Floor+1) < head.Seq {
				s.recalls.Start(tx, job.First, job)
			}
			return nil
		}}, nil
	})
}
