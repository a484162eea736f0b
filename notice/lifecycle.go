package notice

import (
	"context"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/webhook"
)

// lifecycle moves broadcasts from state to state, always at the registry:
//
//	scheduled → running → done, or failed if it cannot start; any of them → withdrawn
//
// Every section that was started reports exactly once that it has finished, even if it was stopped.
type lifecycle struct {
	db       *timeline.DB
	tags     *tags
	sections *sections
	starts   *timeline.Job[timeline.ID]
	expires  *timeline.Job[timeline.ID]
	counts   *timeline.Job[countJob]
	// announces emits the webhook broadcast.done. It is a job since the last section's report may land in
	// an offline tool, which knows of no endpoint. A job waits for the server.
	announces *timeline.Job[timeline.ID]
}

func newLifecycle(o Options, tags *tags, lists *lists) *lifecycle {
	l := &lifecycle{db: o.DB, tags: tags}
	l.sections = newSections(o, lists, fanoutToRegistry(o.DB, "broadcast.progress", l.advance))
	timer := func(name string, fire func(*timeline.Tx, timeline.ID)) *timeline.Job[timeline.ID] {
		return timeline.NewJob(o.DB, name, timeline.Bulk, func(_ context.Context, id timeline.ID) (timeline.Slice, error) {
			return timeline.Slice{Commit: func(tx *timeline.Tx) error { fire(tx, id); return nil }}, nil
		})
	}
	l.starts, l.expires = timer("broadcast.start", l.start), timer("broadcast.expire", l.expire)
	l.counts = timeline.NewJob(o.DB, "broadcast.count", timeline.Bulk, l.countSome)
	onDone := webhook.Define(o.Webhooks, "broadcast.done", broadcast{}, func(ctx context.Context, id timeline.ID) (any, error) {
		return timeline.Read(ctx, o.DB, func(v *timeline.View) (broadcast, error) {
			b, err := getBroadcast(v, id)
			if b.State == withdrawn {
				b.Title, b.Text, b.Custom = "", "", nil
			}
			return b, err
		})
	})
	l.announces = timer("broadcast.announce", func(tx *timeline.Tx, id timeline.ID) { onDone.Emit(tx, registry().Slot(), id) })
	return l
}

// updateStatus changes a broadcast's status, if there is such a broadcast.
func updateStatus(tx *timeline.Tx, id timeline.ID, change func(*broadcastStatus)) {
	if p, ok := getStatus(tx, id); ok {
		change(&p)
		timeline.PutJSON(tx, statusKey(id), p)
	}
}

func (l *lifecycle) schedule(tx *timeline.Tx, id timeline.ID, sendAt, expiresAt api.Time) {
	if sendAt > api.TimeOf(tx.Now()) {
		l.starts.StartAt(tx, registry().Slot(), id, sendAt.Time())
	} else {
		l.start(tx, id)
	}
	if expiresAt != 0 {
		l.expires.StartAt(tx, registry().Slot(), id, expiresAt.Time())
	}
}

func (l *lifecycle) start(tx *timeline.Tx, id timeline.ID) {
	updateStatus(tx, id, func(p *broadcastStatus) {
		if p.State != scheduled {
			return
		}
		a, _ := timeline.GetJSON[audience](tx, audienceKey(id))
		tags, err := a.resolve(tx)
		if p.expired(api.TimeOf(tx.Now())) {
			err = problem.Invalid.Errorf("it expired before the server could start it")
		}
		if err != nil {
			p.State, p.Reason, p.Total = failed, problem.From(err).Message, 0
			return
		}
		w := newWalk(tx, a, tags, 1, userPosition{})
		total, exact := w.estimate()
		l.tags.pin(tx, tags, +1)
		p.State, p.Total, p.Pinned, p.Sections = running, total, tags, l.sections.start(tx, id, w.occupied)
		p.Unfinished = len(p.Sections)
		if p.Unfinished == 0 {
			l.finish(tx, id, p)
		} else if !exact {
			l.counts.Start(tx, registry().Slot(), countJob{ID: id})
		}
	})
}

// advance takes a section's report.
func (l *lifecycle) advance(tx *timeline.Tx, payload []byte) {
	report := codec.Decode[sectionReport](payload)
	updateStatus(tx, report.id, func(p *broadcastStatus) {
		p.Delivered += report.delivered
		if !report.finished {
			return
		}
		p.Unfinished--
		if p.Unfinished == 0 {
			l.finish(tx, report.id, p)
		}
	})
}

func (l *lifecycle) finish(tx *timeline.Tx, id timeline.ID, p *broadcastStatus) {
	l.tags.pin(tx, p.Pinned, -1)
	p.Pinned = audienceTags{}
	if p.State == running {
		p.State, p.Total = done, p.Delivered
		l.announces.Start(tx, registry().Slot(), id)
	}
}

func (l *lifecycle) withdraw(tx *timeline.Tx, id timeline.ID) {
	updateStatus(tx, id, func(p *broadcastStatus) { p.State = withdrawn })
	l.expire(tx, id)
}

// expire stops the sections and has them tell their users. Reads already hide the notice.
func (l *lifecycle) expire(tx *timeline.Tx, id timeline.ID) {
	updateStatus(tx, id, func(p *broadcastStatus) {
		l.sections.stop(tx, id, p.Sections)
		p.Sections = nil
	})
}

// countJob is the job that gives a running broadcast its total, well ahead of delivery.
type countJob struct {
	ID    timeline.ID  `json:"id"`
	From  userPosition `json:"from"`
	Total uint64       `json:"total"`
}

func (l *lifecycle) countSome(ctx context.Context, job countJob) (timeline.Slice, error) {
	return timeline.Read(ctx, l.db, func(v *timeline.View) (timeline.Slice, error) {
		w := resumeWalk(v, job.ID, 1, job.From)
		if w == nil {
			return timeline.Slice{}, nil
		}
		job.Total += uint64(len(w.take(countUsers, stepsPerTurn)))
		finished := w.finished()
		job.From = w.at
		return timeline.Slice{Commit: func(tx *timeline.Tx) error {
			if !finished {
				l.counts.Start(tx, registry().Slot(), job)
				return nil
			}
			updateStatus(tx, job.ID, func(p *broadcastStatus) {
				if p.State == running {
					p.Total = job.Total
				}
			})
			return nil
		}}, nil
	})
}
