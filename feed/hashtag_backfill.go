package feed

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/feed/internal/hashtag"
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

const (
	// backfillSlice is about how many users and posts one turn reads.
	backfillSlice = 512
	// backfillPatience is how long after it began a read still waits for the backfill, which a small store finishes within.
	backfillPatience = 10 * time.Second
)

// backfill lists the posts that were stored before hashtags were. It runs once, when a hashtag is first read.
type backfill struct {
	db       *timeline.DB
	listings *timeline.Fanout
	begin    *timeline.Command[api.Empty, api.Empty]
	job      *timeline.Job[backfillPlace]
	past     atomic.Bool // reads need not look again
}

type backfillState struct {
	began api.Time
	done  bool
	later codec.Rest
}

// backfillPlace is the next post to read: the one after Seq, of the first user from From on.
type backfillPlace struct {
	Slot timeline.Slot `json:"slot"`
	From string        `json:"from"`
	Seq  uint64        `json:"seq"`
}

func backfillKey() timeline.Key { return timeline.NewOwner("hashtags").Key("backfill") }

func getBackfill(s timeline.Source) backfillState {
	return codec.Decode[backfillState](s.Get(backfillKey()))
}

func newBackfill(db *timeline.DB, listings *timeline.Fanout) *backfill {
	b, slot := &backfill{db: db, listings: listings}, backfillKey().Partition.Slot()
	b.job = timeline.NewJob(db, "hashtag.backfill", timeline.Bulk, func(ctx context.Context, at backfillPlace) (timeline.Slice, error) {
		return timeline.Read(ctx, db, func(v *timeline.View) (timeline.Slice, error) { return b.turn(v, at), nil })
	})
	b.begin = timeline.Define(db, "hashtag.backfill", func(*api.Empty) timeline.Plan { return timeline.Plan{Slot: slot} },
		func(tx *timeline.Tx, _ *api.Empty) (api.Empty, error) {
			if tx.Get(backfillKey()) == nil {
				tx.Put(backfillKey(), codec.Encode(backfillState{began: api.TimeOf(tx.Now())}))
				b.job.Start(tx, slot, backfillPlace{})
			}
			return api.Empty{}, nil
		})
	return b
}

// ensure starts the backfill if nobody has, and waits a while for it.
func (b *backfill) ensure(ctx context.Context) error {
	for !b.past.Load() {
		state, err := timeline.Read(ctx, b.db, func(v *timeline.View) (backfillState, error) { return getBackfill(v), nil })
		switch {
		case err != nil:
		case state.began == 0:
			_, err = b.begin.Do(ctx, &api.Empty{})
		case state.done || time.Since(state.began.Time()).Abs() > backfillPatience:
			b.past.Store(true)
		default:
			clock.Sleep(ctx, 20*time.Millisecond)
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *backfill) turn(v *timeline.View, at backfillPlace) timeline.Slice {
	var ids []timeline.ID
	for work := 0; at.Slot < timeline.Slots && work < backfillSlice && !v.Failed(); {
		found, users := at.advance(v)
		ids, work = append(ids, found...), work+1+users+len(found)
	}
	var batches []timeline.Batch
	for i, names := range timeline.Map(v, ids, func(id timeline.ID) []string {
		p, _ := post.Get(v, id)
		return hashtag.In(textOf(v, &p))
	}) {
		if len(names) > 0 {
			batches = append(batches, b.listings.Batch(names, codec.Encode(listing{post: ids[i]})))
		}
	}
	return timeline.Slice{Batches: batches, Commit: func(tx *timeline.Tx) error {
		for _, batch := range batches {
			batch.Send(tx)
		}
		if at.Slot < timeline.Slots {
			b.job.Start(tx, backfillKey().Partition.Slot(), at)
			return nil
		}
		state := getBackfill(tx)
		state.done = true
		tx.Put(backfillKey(), codec.Encode(state))
		return nil
	}}
}

// advance returns some posts from the place on and moves past them. It also says how many users it looked at.
func (at *backfillPlace) advance(s timeline.Source) (ids []timeline.ID, users int) {
	rows := s.Scan(timeline.Range{Partition: account.Directory(at.Slot), From: at.From, Limit: backfillSlice})
	heads := timeline.Map(s, rows, func(row timeline.Row) timeline.Head { return post.Timeline(post.Home, row.Row).Head(s) })
	for i, row := range rows {
		if row.Row != at.From {
			at.From, at.Seq = row.Row, 0
		}
		through := min(heads[i].Seq, at.Seq+uint64(backfillSlice-len(ids)))
		if through > at.Seq {
			for _, e := range post.Timeline(post.Home, row.Row).Events(s, at.Seq+1, through) {
				ids = append(ids, e.ID)
			}
		}
		at.Seq = through
		if len(ids) >= backfillSlice {
			return ids, len(rows)
		}
	}
	if len(rows) < backfillSlice {
		*at = backfillPlace{Slot: at.Slot + 1}
	}
	return ids, len(rows)
}
