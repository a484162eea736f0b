package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/client"
)

// Traffic is how messages are sent.
type Traffic struct {
	InFlight int // for each sender
	Rate     int // a second in all; 0 is as fast as they are delivered
	Size     int // bytes of text
	Warmup   time.Duration
	Duration time.Duration
}

func (t Traffic) check() error {
	return errors.Join(within("in-flight", t.InFlight, 1, 250), within("rate", t.Rate, 0, math.MaxInt32),
		within("size", t.Size, idLength, maxText), positive("duration", t.Duration))
}

// run warms up and then measures op, which so many senders share.
func (t Traffic) run(ctx context.Context, r *runner, senders int, op func(ctx context.Context, sender int) bool) error {
	bySender := func(ctx context.Context, worker int) bool { return op(ctx, worker%senders) }
	if err := (pace{senders * t.InFlight, t.Rate, t.Warmup}).drive(ctx, new(meter), bySender); err != nil {
		return err
	}
	return r.pacedPhase(ctx, "send", "messages", pace{senders * t.InFlight, t.Rate, t.Duration}, bySender)
}

// Chat has pairs of users write to each other.
type Chat struct {
	Traffic
	Conns int
	Churn int           // pairs a second that leave and are replaced by new users
	Reads time.Duration // how long to read history afterwards, and then sync
}

func (b Chat) check() error {
	return errors.Join(b.Traffic.check(), checkConns(b.Conns), within("churn", b.Churn, 0, 10_000))
}

func checkConns(n int) error {
	if n < 2 || n%2 != 0 {
		return errors.New("--conns must be even, and at least 2")
	}
	return nil
}

func (b Chat) run(ctx context.Context, r *runner) error {
	rooms, err := r.openRooms(ctx, b.Conns/2, 2, false)
	defer disconnectAll(rooms)
	if err != nil {
		return err
	}
	inUse := make([]sync.RWMutex, len(rooms)) // each guards that element of rooms
	group, sending := errgroup.WithContext(ctx)
	sent, replaced := make(chan struct{}), 0
	group.Go(func() (err error) {
		replaced, err = b.churn(sending, r, rooms, inUse, sent)
		return err
	})
	group.Go(func() error {
		defer close(sent)
		return b.Traffic.run(sending, r, b.Conns, func(ctx context.Context, sender int) bool {
			inUse[sender/2].RLock()
			defer inUse[sender/2].RUnlock()
			rm := rooms[sender/2]
			return rm.deliver(ctx, rm.members[sender%2].conn.Client, b.Size)
		})
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if b.Churn > 0 {
		r.note("pairs_replaced", float64(replaced))
	}
	if b.Reads <= 0 {
		return nil
	}
	return b.read(ctx, r, rooms)
}

// churn replaces one pair after another until the sending is over, and counts them.
func (b Chat) churn(ctx context.Context, r *runner, rooms []*room, inUse []sync.RWMutex, over <-chan struct{}) (int, error) {
	if b.Churn == 0 {
		return 0, nil
	}
	tick := time.NewTicker(time.Second / time.Duration(b.Churn))
	defer tick.Stop()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(setupWorkers)
	for n := 0; ; n++ {
		select {
		case <-tick.C:
		case <-over:
			return n, group.Wait()
		case <-ctx.Done():
			return n, group.Wait()
		}
		group.Go(func() error {
			rm := r.pairOf(r.userName(b.Conns+2*n), r.userName(b.Conns+2*n+1))
			defer func() { rm.disconnect() }() // the old room, unless the new one failed
			if err := each(ctx, 2, 2, func(ctx context.Context, i int) error { return rm.connect(ctx, rm.members[i]) }); err != nil {
				return fmt.Errorf("replacing a pair: %w", err)
			}
			i := n % len(rooms)
			inUse[i].Lock()
			defer inUse[i].Unlock()
			rm, rooms[i] = rooms[i], rm
			return nil
		})
	}
}

const readLimit = 20

// read measures pages of history and of sync events.
func (b Chat) read(ctx context.Context, r *runner, rooms []*room) error {
	pages := func(name string, read func(context.Context, *room) (int, error)) error {
		workers := min(len(rooms), setupWorkers)
		turns := make([]int, workers)
		return r.pacedPhase(ctx, name, "pages", pace{workers, 0, b.Reads}, func(ctx context.Context, worker int) bool {
			rm := rooms[(worker+turns[worker]*workers)%len(rooms)]
			turns[worker]++
			limited, cancel := context.WithTimeout(ctx, r.Patience)
			defer cancel()
			n, err := read(limited, rm)
			if want := min(rm.sent, readLimit); err == nil && n != want {
				r.fault(faultLost, "a page of %s for %s has %d items, not %d", name, rm.conv, n, want)
			}
			return r.succeeded(ctx, err)
		})
	}
	err := pages("history", func(ctx context.Context, rm *room) (int, error) {
		page, err := rm.members[0].conn.Messages(ctx, rm.conv, client.MessageQuery{Paging: client.Paging{Limit: readLimit}})
		return len(page.Items), err
	})
	if err != nil {
		return err
	}
	return pages("sync", func(ctx context.Context, rm *room) (int, error) {
		page, err := rm.members[0].conn.Sync(ctx, client.Paging{Limit: readLimit}, 0)
		return len(page.Items), err
	})
}

// Group has a few members of each group write to all the others.
type Group struct {
	Traffic
	Groups  int
	Members int // of each group, all connected
	Senders int // in each group
}

func (b Group) check() error {
	return errors.Join(b.Traffic.check(), positive("groups", b.Groups),
		within("members", b.Members, 2, 2000), within("senders", b.Senders, 1, b.Members))
}

func (b Group) run(ctx context.Context, r *runner) error {
	rooms, err := r.openRooms(ctx, b.Groups, b.Members, true)
	defer disconnectAll(rooms)
	if err != nil {
		return err
	}
	err = b.Traffic.run(ctx, r, b.Groups*b.Senders, func(ctx context.Context, sender int) bool {
		rm := rooms[sender/b.Senders]
		return rm.deliver(ctx, rm.members[sender%b.Senders].conn.Client, b.Size)
	})
	if err == nil {
		r.noteDeliveries(float64(b.Members))
	}
	return err
}
