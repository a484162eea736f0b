package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/imserver/imserver/client"
)

// Notice broadcasts to a tag of users, some of whom are connected.
type Notice struct {
	Users  int
	Conns  int
	Verify int // users, spread evenly, whose lists are read afterwards
}

func (b Notice) check() error {
	return errors.Join(positive("users", b.Users), within("conns", b.Conns, 0, b.Users), within("verify", b.Verify, 1, math.MaxInt32))
}

func (b Notice) run(ctx context.Context, r *runner) error {
	tag := r.report.Users + "audience"
	if err := r.phase(ctx, "tag", "users", func(m *meter) error { return b.tag(ctx, r, tag, m) }); err != nil {
		return err
	}
	if err := r.awaitIndexed(ctx); err != nil {
		return err
	}
	conns := make([]*client.Conn, b.Conns)
	defer func() {
		for _, conn := range conns {
			if conn != nil {
				conn.Close()
			}
		}
	}()
	err := each(ctx, b.Conns, setupWorkers, func(ctx context.Context, i int) (err error) {
		conns[i], err = r.client(r.userName(i*b.Users/b.Conns)).Connect(ctx, "now")
		return err
	})
	if err != nil {
		return err
	}
	var id string
	err = r.phase(ctx, "broadcast", "deliveries", func(m *meter) error {
		began := time.Now()
		broadcast, err := r.admin.CreateBroadcast(ctx, client.BroadcastDraft{
			Title: "bench", Text: newText(1, defaultSize), Audience: client.Audience{Tags: []string{tag}},
		})
		id = broadcast.ID
		if err != nil {
			return err
		}
		return b.follow(ctx, r, id, conns, began, m)
	})
	if err != nil {
		return err
	}
	return r.phase(ctx, "verify", "lists", func(m *meter) error { return b.verify(ctx, r, id, m) })
}

func (b Notice) tag(ctx context.Context, r *runner, tag string, m *meter) error {
	return inBatches(ctx, b.Users, 20_000, 1, func(ctx context.Context, first, end int) error {
		list := strings.NewReader(strings.Join(numbered(r.report.Users, first, end), "\n") + "\n")
		result, err := r.admin.UploadTag(ctx, tag, list, client.TagListOptions{Create: true})
		m.count.Add(int64(result.Added))
		return err
	})
}

// awaitIndexed waits for the index of users, which would otherwise be built beside the broadcast.
func (r *runner) awaitIndexed(ctx context.Context) error {
	return await(ctx, func() (bool, error) {
		page, err := r.admin.FindUsers(ctx, "", client.Paging{Limit: 1})
		return !page.Indexing, err
	})
}

// follow waits until the broadcast is done and every connection has it. The latencies are the connections'.
func (b Notice) follow(ctx context.Context, r *runner, id string, conns []*client.Conn, began time.Time, m *meter) error {
	listening, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var listeners sync.WaitGroup
	for _, conn := range conns {
		listeners.Go(func() {
			if awaitNotice(listening, conn, id) {
				m.times.add(time.Since(began))
			} else if ctx.Err() == nil {
				r.fault(faultLost, "%s was connected and did not get the notice", conn.User())
			}
		})
	}
	err := b.awaitDone(ctx, r, id, m)
	if err != nil {
		giveUp()
	}
	defer time.AfterFunc(r.Patience, giveUp).Stop()
	listeners.Wait()
	return err
}

func awaitNotice(ctx context.Context, conn *client.Conn, id string) bool {
	for {
		update, err := conn.Next(ctx)
		if err != nil {
			return false
		}
		for _, event := range update.Events {
			if event.Type == "notice.created" && event.Notice.ID == id {
				return true
			}
		}
	}
}

func (b Notice) awaitDone(ctx context.Context, r *runner, id string, m *meter) error {
	changed := time.Now()
	return await(ctx, func() (bool, error) {
		broadcast, err := r.admin.Broadcast(ctx, id)
		if err != nil {
			return false, err
		}
		if delivered := int64(broadcast.Delivered); m.count.Swap(delivered) != delivered {
			changed = time.Now()
		}
		done := broadcast.State == "done"
		if done && broadcast.Delivered != b.Users {
			r.fault(faultLost, "the broadcast reached %d of %d users", broadcast.Delivered, b.Users)
		}
		if !done && time.Since(changed) > r.Patience {
			return false, fmt.Errorf("the broadcast is %s, and has stood at %d for %v", broadcast.State, broadcast.Delivered, r.Patience)
		}
		return done, nil
	})
}

func (b Notice) verify(ctx context.Context, r *runner, id string, m *meter) error {
	count := min(b.Verify, b.Users)
	return each(ctx, count, setupWorkers, func(ctx context.Context, i int) error {
		user, began := r.userName(i*b.Users/count), time.Now()
		page, err := r.admin.ActAs(user).Notices(ctx, client.Paging{})
		if err != nil {
			return err
		}
		copies := 0
		for _, notice := range page.Items {
			if notice.ID == id {
				copies++
			}
		}
		switch copies {
		case 0:
			r.fault(faultLost, "%s does not have the notice", user)
		case 1:
			m.finished(began)
		default:
			r.fault(faultRepeated, "%s has the notice %d times", user, copies)
		}
		return nil
	})
}
