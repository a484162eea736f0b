package archive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/storage/lock"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

// A restored store has its events as rows, and knows nothing of the objects that they were in. No erasure
// would ever reach those, so a sweep removes the objects that neither a stub nor a task names. It does so
// only with the lock, and once it has found one of their events in the store: a server that is told to take
// over the wrong archive must not destroy it.

const (
	sweepEvery = 24 * time.Hour
	sweepRetry = 10 * time.Minute
	// sampleSize is how many unknown objects are read, to learn whose they are.
	sampleSize = 256
)

// objectName tells objects from whatever else is kept in the same place.
var objectName = regexp.MustCompile(`^[a-z2-7]{26,}\.zst$`)

func (a *Archive) keepSweeping(ctx context.Context, term *timeline.Term, log *zap.Logger) {
	for wait, failures := time.Duration(0), 0; clock.Sleep(ctx, wait); {
		err := a.objects.lock.Take(ctx, term, false)
		if err == nil {
			err = a.sweep(ctx, log)
		}
		if err == nil {
			wait, failures = sweepEvery, 0
			continue
		}
		wait, failures = clock.Backoff(retryTime, sweepRetry, failures), failures+1
		if !errors.Is(err, lock.ErrForeign) && ctx.Err() == nil { // which the lock logs
			log.Warn("the archive could not be swept of unknown objects, and will be tried again", zap.Error(err))
		}
	}
}

func (a *Archive) sweep(ctx context.Context, log *zap.Logger) error {
	unknown, err := a.unknownObjects(ctx)
	if err != nil || len(unknown) == 0 {
		return err
	}
	witness, err := a.findOwn(ctx, unknown[:min(len(unknown), sampleSize)])
	if err != nil {
		return err
	}
	if witness == "" {
		log.Warn("the archive has objects that seem to be another deployment's, and they are left alone", zap.Int("objects", len(unknown)))
		return nil
	}
	// The witness goes last, so that a sweep that is cut off can be finished.
	others := slices.DeleteFunc(unknown, func(name string) bool { return name == witness })
	for _, name := range append(others, witness) {
		if err := a.objects.remove(ctx, name); err != nil {
			return err
		}
	}
	log.Info("removed the archive's objects from before a restore", zap.Int("objects", len(others)+1))
	return nil
}

// unknownObjects looks in the order in which a name moves: a task has it before the object exists, then a stub
// does, and then a task again until the object is removed. So it returns none that is in use, though the workers go on.
func (a *Archive) unknownObjects(ctx context.Context) ([]string, error) {
	unknown := map[string]bool{}
	err := a.objects.blobs.List(ctx, func(name string) {
		if objectName.MatchString(name) {
			unknown[name] = true
		}
	})
	if err != nil || len(unknown) == 0 {
		return nil, err
	}
	err = a.dropNamesInTasks(ctx, unknown)
	if err == nil {
		err = a.walkStubs(ctx, func(_ bucket, st *stub) { delete(unknown, st.object) })
	}
	if err == nil {
		err = a.dropNamesInTasks(ctx, unknown)
	}
	return slices.Sorted(maps.Keys(unknown)), err
}

func (a *Archive) dropNamesInTasks(ctx context.Context, names map[string]bool) error {
	const page = 512
	for slot := range timeline.Slot(timeline.Slots) {
		for after, more := "", true; more; {
			tasks, err := a.Store.Scan(ctx, tasksOf(slot).Prefix("", page).After(after))
			if err != nil {
				return err
			}
			for _, row := range tasks {
				after = row.Row
				for name := range strings.FieldsSeq(codec.Decode[task](row.Value).objects) {
					delete(names, name)
				}
			}
			more = len(tasks) == page
		}
	}
	return nil
}

// findOwn returns one of the objects that has an event of this store, known by its seq and time, or "".
func (a *Archive) findOwn(ctx context.Context, names []string) (witness string, _ error) {
	objectOf := map[heldEvent]string{}
	for _, name := range names {
		packed, err := a.objects.read(ctx, name)
		if isLost(err) {
			continue
		} else if err != nil {
			return "", fmt.Errorf("object %s: %w", name, err)
		}
		all, _ := unpack(packed) // a damaged one shows nothing
		for seq, row := range all {
			objectOf[heldEvent{seq, idOf(row).Time().UnixMilli()}] = name
		}
	}
	err := a.Store.Walk(ctx, "", func(key timeline.Key, value []byte) error {
		var here []heldEvent
		if _, seq, isEvent := a.eventAt(key); isEvent {
			here = []heldEvent{{seq, idOf(value).Time().UnixMilli()}}
		} else if _, isStub := a.stubAt(key); isStub {
			here = decodeStub(value).held
		}
		for _, e := range here {
			if name, shared := objectOf[e]; shared {
				witness = name
			}
		}
		return ctx.Err()
	})
	return witness, err
}
