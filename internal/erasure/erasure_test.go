package erasure

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

const ann = "ann"

// fixture is a service with one user, and with a rebuild that finishes once mayRebuild is closed.
type fixture struct {
	*Service
	t          *testing.T
	commit     func(func(*timeline.Tx))
	mayRebuild chan struct{}
}

func newFixture(t *testing.T, parts func(*timeline.DB) []personal.Part) *fixture {
	t.Parallel()
	db := timeline.New(storetest.InMemory(t, 1), timeline.Options{})
	f := &fixture{t: t, mayRebuild: make(chan struct{})}
	f.Service = New(Options{DB: db, Accounts: account.NewRegistry(db, db), Parts: parts(db)})
	rebuild := f.Rebuild()
	// It is held at its end, since a walk that finds the store still empty visits nothing.
	visit := func(context.Context, []timeline.Write) error { return nil }
	db.AddPass(timeline.Pass{Name: timeline.RebuildPass, Visit: visit, Finish: func(ctx context.Context) error {
		select {
		case <-f.mayRebuild:
			return rebuild(ctx, []timeline.Write{{Key: timeline.NewOwner("note").Key("by"), Value: []byte(ann)}})
		case <-ctx.Done():
			return ctx.Err()
		}
	}})
	f.commit = storetest.Start(t, db)
	f.commit(func(tx *timeline.Tx) { account.Create(tx, ann) })
	return f
}

func oneStep(step personal.Step) func(*timeline.DB) []personal.Part {
	return func(*timeline.DB) []personal.Part { return []personal.Part{{Name: "test", Erase: step}} }
}

func (f *fixture) eraseAnn() timeline.ID {
	started, err := f.erase(f.t.Context(), &userRequest{ann})
	testenv.Must(f.t, err)
	return started.ID
}

func (f *fixture) await(id timeline.ID, what string, holds func(job) bool) (j job) {
	f.t.Helper()
	testenv.Eventually(f.t, what, func() bool {
		j, _ = f.getJob(f.t.Context(), &jobRequest{id})
		return holds(j)
	})
	return j
}

func isDone(j job) bool { return j.State == done }

func TestAStepThatFailsIsTriedAgainFromWhereItWas(t *testing.T) {
	var froms []string
	f := newFixture(t, oneStep(func(_ context.Context, _, from string) (personal.Progress, error) {
		froms = append(froms, from)
		if len(froms) == 2 {
			return personal.Progress{}, errors.New("not now")
		}
		return personal.Progress{Next: from + "x", Erased: 5, Done: from == "xx"}, nil
	}))
	id := f.eraseAnn()
	j := f.await(id, "the job to be done", isDone)
	if !slices.Equal(froms, []string{"", "x", "x", "xx"}) || j.Progress.Erased != 15 || j.Error != "" {
		t.Errorf("steps from %q came to %+v", froms, j)
	}
	if again := f.eraseAnn(); again != id {
		t.Errorf("a repeat started the job %s", again)
	}
}

func TestAJobFailsAfterManyFailuresUnlessTheyAreAnOutage(t *testing.T) {
	f := newFixture(t, oneStep(func(context.Context, string, string) (personal.Progress, error) {
		return personal.Progress{Wait: true}, nil
	}))
	id := f.eraseAnn()
	for cause, want := range map[error]string{errors.New("broken"): failed, problem.Unavailable.Errorf("away"): running} {
		var got job
		f.commit(func(tx *timeline.Tx) {
			f.scheduleNext(tx, checkpoint{User: ann, Failures: maxFailures - 1}, turnResult{err: cause}, f.parts, job{ID: id, State: running})
			got = jobOf(tx, id)
		})
		if got.State != want || got.Error != cause.Error() {
			t.Errorf("%v left %+v", cause, got)
		}
	}
}

func TestWhatAnErasedUserGainsCausesAnotherRound(t *testing.T) {
	var rounds atomic.Int32
	var f *fixture
	gain := func() { f.commit(func(tx *timeline.Tx) { f.options.Accounts.Gained(tx, ann) }) }
	looking, gained := make(chan struct{}), make(chan struct{})
	f = newFixture(t, oneStep(func(context.Context, string, string) (personal.Progress, error) {
		if rounds.Add(1) == 1 {
			close(looking)
			<-gained
		}
		return personal.Progress{Done: true}, nil
	}))
	id := f.eraseAnn()
	<-looking
	gain()
	remade := f.Remake(t.Context(), ann)
	close(gained)
	if !problem.Conflict.Is(remade) {
		t.Errorf("remaking the ID during a round gave %v", remade)
	}
	if f.await(id, "the job to be done", isDone); rounds.Load() != 2 {
		t.Fatalf("a gain during a round made %d rounds", rounds.Load())
	}
	gain()
	if f.await(id, "the job to be done again", isDone); rounds.Load() != 3 {
		t.Fatalf("a gain after the job made %d rounds in all", rounds.Load())
	}
}

func TestAUserWhoLacksFootprintsIsErasedOnceTheyAreFound(t *testing.T) {
	var followed atomic.Bool
	f := newFixture(t, func(db *timeline.DB) []personal.Part {
		return []personal.Part{{
			Name: "notes",
			FindFootprints: func(_ timeline.Source, _ timeline.Key, author []byte, found func(string, account.Footprint)) {
				found(string(author), account.Footprint{Sort: "note"})
			},
			Erase: personal.EraseAt(db, "note", func(context.Context, string, account.Footprint) error { followed.Store(true); return nil }),
		}}
	})
	f.commit(func(tx *timeline.Tx) { tx.Put(account.Directory(account.Slot(ann)).Key(ann), nil) })
	id := f.eraseAnn()
	f.await(id, "the job to wait", func(j job) bool { return j.Progress.Step == "footprints" })
	close(f.mayRebuild)
	if f.await(id, "the job to be done", isDone); !followed.Load() {
		t.Error("the footprint that the rebuild found was not followed")
	}
}
