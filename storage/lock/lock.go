// Package lock lets only one store delete from a directory or a bucket. A copy of that store names the same objects,
// and cannot tell whether its original is gone, so it deletes none until the operator has it take the place over.
//
// The lock is an object with an ID and a count of its renewals, and its holder has a row with that ID and at least
// that count. A restore or a migration loses the row. Any other copy, such as a snapshot, falls behind in the count.
package lock

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	// Name is the object's.
	Name = "imserver-lock"
	// RenewEvery is how soon a snapshot falls behind its running original.
	RenewEvery = time.Minute
	// timeout keeps a request that hangs from holding up the next attempt.
	timeout = 10 * time.Second
)

// ErrForeign is the refusal of a store that does not hold the lock.
var ErrForeign = errors.New("another store holds its lock, so nothing is deleted there")

// Rows has the count of each lock that a store holds. It is a shard's own, which a migration does not copy.
func Rows() timeline.Partition { return timeline.ShardOwner(0).Part("locks") }

// Blobs is the place.
type Blobs interface {
	Put(ctx context.Context, name string, content io.Reader) (size int64, err error)
	Open(ctx context.Context, name string) (io.ReadSeekCloser, error)
}

// Lock is one place's. Its fields are fixed before the DB starts.
type Lock struct {
	DB    *timeline.DB
	Blobs Blobs
	// TakeOver has the IDs of locks to replace. The new one has another ID, so a later copy gains nothing by this list.
	TakeOver []string
	// Private leaves a place that has no lock without one.
	Private bool
	// HasUnknown, if set, reports whether the place has objects of another store. Its first lock is then nobody's.
	HasUnknown func(context.Context) (bool, error)

	writing sync.Mutex
}

// state is the object's content. It is zero if there is none.
type state struct {
	id       string
	renewals uint64
}

// Check returns nil if the store may delete from the place now.
func (l *Lock) Check(ctx context.Context) error {
	_, err := l.read(ctx)
	return err
}

// read takes the object before the row, which a renewal writes in the other order.
func (l *Lock) read(ctx context.Context) (found state, _ error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	content, err := l.Blobs.Open(ctx, Name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) { // a bucket may not say which objects it lacks
		return found, nil
	} else if err != nil {
		return found, err
	}
	defer content.Close()
	if _, err := fmt.Fscan(content, &found.id, &found.renewals); err != nil {
		return found, fmt.Errorf("read %s: %w", Name, err)
	}
	row, err := l.DB.Get(ctx, Rows().Key(found.id))
	if err == nil && codec.Decode[uint64](row[0]) < found.renewals {
		err = fmt.Errorf("%w; if this store replaces that one, start every node with --take-over %s", ErrForeign, found.id)
	}
	return found, err
}

// Keep takes the lock if it may, and renews it. flag names the place in the log. It is called before the DB starts.
func (l *Lock) Keep(flag string) {
	l.DB.WhileLeading(func(term *timeline.Term) func(context.Context) {
		return func(ctx context.Context) {
			// The first renewal waits, so that a new snapshot cannot get ahead of its original.
			for wait := time.Duration(0); term.Shard == 0 && clock.Sleep(ctx, wait); wait = RenewEvery {
				if err := l.Take(ctx, term, wait > 0); err != nil && ctx.Err() == nil {
					l.DB.Log().Error("the lock of "+flag+" is not kept", zap.Error(err))
				}
			}
		}
	})
}

// Take is Check for the leader of shard 0, who first takes the lock if there is none or it is to be taken over.
func (l *Lock) Take(ctx context.Context, term *timeline.Term, renew bool) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	found, err := l.read(ctx)
	next, isOurs := state{rand.Text(), 1}, true
	switch {
	case errors.Is(err, ErrForeign) && slices.Contains(l.TakeOver, found.id):
		err = nil
	case err != nil, found.id == "" && l.Private, found.id != "" && !renew:
		return err
	case found.id != "":
		next = state{found.id, found.renewals + 1}
	case l.HasUnknown != nil:
		var shared bool
		shared, err = l.HasUnknown(ctx)
		isOurs = !shared
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err == nil && isOurs {
		err = term.Do(ctx, timeline.Plan{Frees: true}, func(tx *timeline.Tx) error {
			tx.Put(Rows().Key(next.id), codec.Encode(next.renewals))
			return nil
		})
	}
	if err == nil {
		_, err = l.Blobs.Put(ctx, Name, bytes.NewReader(fmt.Appendln(nil, next.id, next.renewals)))
	}
	if err != nil {
		return err
	}
	return l.Check(ctx)
}
