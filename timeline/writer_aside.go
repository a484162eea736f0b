package timeline

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/imserver/imserver/timeline/bus"
)

// A writer never waits for the tier. A command that needs something from it is undone and set aside, and
// runs again once that has been fetched. Until the writer has taken those commands back, the thing counts
// as missing for later ones too, so commands that need the same thing keep their order.

// aside is one writer's commands that wait for the tier.
type aside struct {
	life    context.Context
	fetched bus.Bell
	running sync.WaitGroup

	mu      sync.Mutex
	fetches []*fetch
}

// fetch is also the error of a read that must wait for it.
type fetch struct {
	name  string
	tasks []accepted // the writer's
	ended bool
	err   error
}

func (f *fetch) Error() string { return "not fetched yet: " + f.name }

type asideKey struct{}

// Defer is called by a read before it uses something slow, which it may have at hand. If the read is a
// writer's and must not go on, Defer has get run in the background, and returns the read's error.
func Defer(ctx context.Context, name string, atHand bool, get func(context.Context) error) error {
	a, isWriter := ctx.Value(asideKey{}).(*aside)
	if !isWriter {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.IndexFunc(a.fetches, func(f *fetch) bool { return f.name == name }); i >= 0 {
		return a.fetches[i]
	}
	if atHand {
		return nil
	}
	f := &fetch{name: name}
	a.fetches = append(a.fetches, f)
	a.running.Go(func() {
		err := get(a.life)
		a.mu.Lock()
		f.ended, f.err = true, err
		a.mu.Unlock()
		a.fetched.Ring()
	})
	return f
}

// finish ends a task that has run, or keeps it if it met a fetch.
func (a *aside) finish(t accepted, err error) {
	f, mustWait := errors.AsType[*fetch](err)
	if !mustWait {
		t.finish(err)
		return
	}
	now := time.Now().UnixNano()
	if t.setAside = cmp.Or(t.setAside, now); time.Duration(now-t.setAside) > storeTimeout {
		t.finish(errBusy)
		return
	}
	f.tasks = append(f.tasks, t)
}

// dismiss fails the waiting tasks of the terms that are over, which a handover must not wait for.
func (f *fetch) dismiss() {
	f.tasks = slices.DeleteFunc(f.tasks, func(t accepted) bool {
		over := t.term.over.Load()
		if over {
			t.finish(errNoWriter)
		}
		return over
	})
}

// takeBack returns the tasks whose fetches have succeeded, and fails those whose fetches have not.
func (a *aside) takeBack() (ready []accepted) {
	var ended []*fetch
	a.mu.Lock()
	a.fetches = slices.DeleteFunc(a.fetches, func(f *fetch) bool {
		f.dismiss()
		if f.ended {
			ended = append(ended, f)
		}
		return f.ended
	})
	a.mu.Unlock()
	for _, f := range ended {
		for _, t := range f.tasks {
			if f.err != nil {
				t.finish(f.err)
			} else {
				ready = append(ready, t)
			}
		}
	}
	return ready
}

// close fails what still waits, once life has ended.
func (a *aside) close() {
	a.running.Wait()
	failAll(a.takeBack(), errNoWriter)
}
