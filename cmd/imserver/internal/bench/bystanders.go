package bench

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Bystanders are three users who chat in a group of their own while a heavy load runs.
type Bystanders struct {
	Rate int           // their messages a second
	Calm time.Duration // how long they are first measured alone
}

const bystanderCount = 3

func (b Bystanders) check() error {
	return errors.Join(within("rate", b.Rate, 1, 10_000), positive("calm", b.Calm))
}

// bystanderChat is the group of the bystanders, who are the first users of a run.
type bystanderChat struct {
	r     *runner
	rooms []*room
	rate  int
	calm  *Latency
}

// open connects them and measures them alone. They need disconnecting, even after an error.
func (b Bystanders) open(ctx context.Context, r *runner) (*bystanderChat, error) {
	rooms, err := r.openRooms(ctx, 1, bystanderCount, true)
	by := &bystanderChat{r: r, rooms: rooms, rate: b.Rate}
	if err != nil {
		return by, err
	}
	err = by.during(ctx, "calm", func() error { return sleep(ctx, b.Calm) })
	by.calm = r.lastPhase().Latency
	return by, err
}

func (by *bystanderChat) disconnect() { disconnectAll(by.rooms) }

// during is a phase of the bystanders' messages, which start on schedule for as long as load runs.
func (by *bystanderChat) during(ctx context.Context, name string, load func() error) error {
	var took time.Duration
	err := by.r.phase(ctx, "bystanders: "+name, "messages", func(m *meter) error {
		loading, over := context.WithCancel(ctx)
		var chatting sync.WaitGroup
		defer chatting.Wait()
		defer over()
		began, rm := time.Now(), by.rooms[0]
		chatting.Go(func() {
			for i, due := 0, began; i == 0 || sleep(loading, time.Until(due)) == nil; i++ {
				sent := due
				chatting.Go(func() {
					if rm.deliver(ctx, rm.members[i%len(rm.members)].conn.Client, defaultSize) {
						m.finished(sent)
					}
				})
				due = due.Add(time.Second / time.Duration(by.rate))
			}
		})
		err := load()
		took = time.Since(began)
		return err
	})
	// The server's time went to the load, not to these few messages.
	by.r.lastPhase().ServerCPU = 0
	if now := by.r.lastPhase().Latency; by.calm != nil && now != nil {
		by.r.note("load_seconds", took.Seconds())
		by.r.note("p50_over_calm", now.P50/by.calm.P50)
	}
	return err
}
