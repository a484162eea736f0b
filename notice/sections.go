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
//   - A slice's notices or what is owed of them, its receipt, its report to the registry and the job's next position are one commit,
//     so each user gets one notice however often the work is cut short.
//   - Stopping a section is a commit of the same shard, after which it delivers nothing. Its receipts are
//     then exactly the users who must be told, whatever has become of the tags.

// minSections lets one section find its users and another have its rows read while a third commits.
const minSections = 4

type sections struct {
	db     *timeline.DB
	lists  *lists
	debts  *debts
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
	s := &sections{db: o.DB, lists: lists, debts: newDebts(o, lists), report: report}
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
	return timeline.NewFanout(db, timeline.FanoutSpec{
		Name: name, Lane: timeline.Bulk,
		Owner: func(target string) timeline.Owner { return sectionOwner(0, slotNamed(target)) },
		Land: func(tx *timeline.Tx, target string, payload, _ []byte) {
			order := codec.Decode[sectionOrder](payload)
			land(tx, section{ID: order.id, First: slotNamed(target), Stride: order.stride})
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
	next, finished := job, true
	var users, direct []string
	batches, err := timeline.Read(ctx, s.db, func(v *timeline.View) (batches []timeline.Batch, _ error) {
		v.Prefetch(statusKey(job.ID), audienceKey(job.ID), contentKey(job.ID))
		c, _ := timeline.GetJSON[content](v, contentKey(job.ID))
		size := owedUsers
		if c.Push {
			size = pushedUsers
		}
		if w := resumeWalk(v, job.ID, job.Stride, job.From); w != nil {
			users = w.take(size, stepsPerTurn)
			finished = w.finished()
			next.From = w.at
		}
		var pushed []string
		if c.Push {
			pushed = s.lists.withDevices(v, users)
		}
		others := slices.DeleteFunc(slices.Clone(users), func(user string) bool { return slices.Contains(pushed, user) })
		batches, direct = s.debts.divide(others, owedNotice{ID: job.ID})
		direct = append(direct, pushed...)
		return append(batches, s.lists.deliver.Batch(direct, codec.Encode(delivery{job.ID, c.Push}))), nil
	})
	if err != nil {
		return timeline.Slice{}, err
	}
	return s.afterSettling(ctx, direct, s.deliveries, job, timeline.Slice{Batches: batches, Weight: len(users) / minOwed, Commit: func(tx *timeline.Tx) error {
		report := sectionReport{job.ID, uint64(len(users)), finished}
		if tx.Get(stoppedKey(job.ID, job.First)) != nil {
			report = sectionReport{id: job.ID, finished: true}
		}
		if report.delivered > 0 {
			sendAll(tx, batches)
			receipts(job.ID, job.First).Append(tx, users)
		}
		if !report.finished {
			s.deliveries.Start(tx, job.First, next)
		}
		tellRegistry(tx, s.report, codec.Encode(report))
		return nil
	}})
}

// recallSlice tells the users on the section's oldest receipt, and drops it.
func (s *sections) recallSlice(ctx context.Context, job section) (timeline.Slice, error) {
	t := receipts(job.ID, job.First)
	var head timeline.Head
	users, err := timeline.Read(ctx, s.db, func(v *timeline.View) ([]string, error) {
		head = t.Head(v)
		return t.Event(v, head.Floor+1).Value, nil
	})
	if err != nil || head.Floor == head.Seq {
		return timeline.Slice{}, err
	}
	batches, direct := s.debts.divide(users, owedNotice{ID: job.ID, Withdrawn: true})
	batches = append(batches, s.lists.recall.Batch(direct, codec.Encode(job.ID)))
	return s.afterSettling(ctx, direct, s.recalls, job, timeline.Slice{Batches: batches, Weight: len(users) / minOwed, Commit: func(tx *timeline.Tx) error {
		sendAll(tx, batches)
		if t.Trim(tx, head.Floor+1) < head.Seq {
			s.recalls.Start(tx, job.First, job)
		}
		return nil
	}})
}

// afterSettling returns a slice that lands in some users directly, if one run settles all that they are owed.
// Otherwise it returns one that has the job take the same turn again.
func (s *sections) afterSettling(ctx context.Context, users []string, kind *timeline.Job[section], job section, slice timeline.Slice) (timeline.Slice, error) {
	more, err := s.debts.settle(ctx, users)
	if more {
		slice = timeline.Slice{Commit: func(tx *timeline.Tx) error { kind.Start(tx, job.First, job); return nil }}
	}
	return slice, err
}

func sendAll(tx *timeline.Tx, batches []timeline.Batch) {
	for _, b := range batches {
		b.Send(tx)
	}
}
