package erasure

import (
	"context"
	"sync"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

const (
	surveyRows  = 1024
	surveyBytes = 4 << 20
	// surveyFootprints is the size of one command.
	surveyFootprints = 256
)

// survey gives footprints to what format 1 stored, for all users in one walk of the store. It runs when one
// who is that old is first erased or exported. A walk cannot be resumed, so after a stop it begins again.
type survey struct {
	db      *timeline.DB
	options Options
	put     *timeline.Command[[]found, api.Empty]
	finish  *timeline.Command[api.Empty, api.Empty]

	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	mu      sync.Mutex
	walking bool
	failure error // of the last walk, until somebody is told
}

type found struct {
	User      string            `json:"user"`
	Footprint account.Footprint `json:"footprint"`
}

// surveyedKey has an empty row once the survey is over.
func surveyedKey() timeline.Key { return timeline.NewOwner("footprints").Key("surveyed") }

func newSurvey(db *timeline.DB, o Options) *survey {
	s := &survey{db: db, options: o}
	s.life, s.end = context.WithCancel(context.Background())
	s.put = timeline.Define(db, "footprint.put", func(all *[]found) timeline.Plan {
		return personal.Plan(account.Slot((*all)[0].User), len(*all))
	}, func(tx *timeline.Tx, all *[]found) (api.Empty, error) {
		var tombstones []timeline.Key
		for _, one := range *all {
			tombstones = append(tombstones, account.TombstoneKey(one.User))
		}
		tx.Prefetch(tombstones...)
		for _, one := range *all {
			o.Accounts.PutFootprint(tx, one.User, one.Footprint)
		}
		return api.Empty{}, nil
	})
	s.finish = timeline.Define(db, "footprint.surveyed", func(*api.Empty) timeline.Plan { return personal.Plan(surveyedKey().Partition.Slot(), 1) },
		func(tx *timeline.Tx, _ *api.Empty) (api.Empty, error) {
			tx.Put(surveyedKey(), nil)
			return api.Empty{}, nil
		})
	return s
}

// step is done once the user has all of their footprints.
func (s *survey) step(ctx context.Context, user, _ string) (personal.Progress, error) {
	needed, err := timeline.Read(ctx, s.db, func(v *timeline.View) (bool, error) {
		tombstone, erased := account.TombstoneOf(v, user)
		return (tombstone.Predates || !erased && account.PredatesFootprints(v, user)) && v.Get(surveyedKey()) == nil, nil
	})
	if needed {
		err = s.start()
	}
	return personal.Progress{Wait: true, Done: !needed}, err
}

// start begins a walk, unless this node has one running or the last one's failure is yet to be told.
func (s *survey) start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure := s.failure; failure != nil || s.walking || s.life.Err() != nil {
		s.failure = nil
		return failure
	}
	s.walking = true
	s.tasks.Go(func() {
		err := s.walk(s.life)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.walking, s.failure = false, err
	})
	return nil
}

func (s *survey) close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.tasks.Wait()
}

func (s *survey) walk(ctx context.Context) error {
	s.options.Log.Info("surveying the store for what users wrote before the upgrade, which happens once")
	w := &surveyWalk{survey: s, waiting: map[int][]found{}}
	err := s.options.Store.Walk(ctx, func(key timeline.Key, value []byte) error {
		if key.Partition.Valid() {
			w.rows, w.bytes = append(w.rows, timeline.Write{Key: key, Value: value}), w.bytes+len(value)
		}
		if len(w.rows) < surveyRows && w.bytes < surveyBytes {
			return nil
		}
		return w.examine(ctx)
	})
	if err == nil {
		err = w.examine(ctx)
	}
	for shard := range w.waiting {
		if err == nil {
			err = w.send(ctx, shard)
		}
	}
	if err == nil {
		_, err = s.finish.Do(ctx, &api.Empty{})
	}
	return err
}

type surveyWalk struct {
	*survey
	rows    []timeline.Write
	bytes   int
	waiting map[int][]found // by shard
}

func (w *surveyWalk) examine(ctx context.Context) error {
	rows := w.rows
	w.rows, w.bytes = nil, 0
	return personal.Read(ctx, w.db, func(from timeline.Source) error {
		keep := func(user string, f account.Footprint) {
			shard := account.Slot(user).Shard(w.db.Shards())
			w.waiting[shard] = append(w.waiting[shard], found{user, f})
			if len(w.waiting[shard]) >= surveyFootprints && !from.Failed() {
				from.Fail(w.send(ctx, shard))
			}
		}
		for _, row := range rows {
			for _, part := range w.options.Parts {
				if part.Survey != nil {
					part.Survey(from, row.Key, row.Value, keep)
				}
			}
		}
		return nil
	})
}

func (w *surveyWalk) send(ctx context.Context, shard int) error {
	all := w.waiting[shard]
	delete(w.waiting, shard)
	_, err := w.put.Do(ctx, &all)
	return err
}
