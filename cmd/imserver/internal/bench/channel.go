package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/imserver/imserver/client"
)

// Channel measures what a large channel costs beside a small one, how fast it reaches those who
// are connected, and what streamed messages do to the bystanders.
type Channel struct {
	Streams
	Loads    []string // of "costs", "deliveries" and "streams"
	Members  int
	Conns    int // members who are connected for the deliveries
	InFlight int // messages under way at once in the deliveries
	Samples  int // requests behind each cost
}

const (
	smallChannel = 100
	costWorkers  = 8
	// The members' names do not depend on the run, so that a later one finds the channel filled.
	memberPrefix = "bench-member-"
)

func (b Channel) check() error {
	for _, load := range b.Loads {
		if !slices.Contains([]string{"costs", "deliveries", "streams"}, load) {
			return fmt.Errorf("--loads takes costs, deliveries and streams, not %q", load)
		}
	}
	return errors.Join(b.Streams.check(), within("members", b.Members, 2*smallChannel, 1_000_000),
		within("conns", b.Conns, 1, b.Members-costWorkers), within("in-flight", b.InFlight, 1, 250), positive("samples", b.Samples))
}

func (b Channel) run(ctx context.Context, r *runner) error {
	loads := map[string]func(context.Context, *runner) error{"costs": b.costs, "deliveries": b.deliveries, "streams": b.Streams.run}
	for _, load := range b.Loads {
		if err := loads[load](ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// openChannel returns a channel of that size, less the workers who join it.
func (r *runner) openChannel(ctx context.Context, size int) (client.Conversation, error) {
	const usersAtOnce = 50_000
	edit := client.GroupEdit{Settings: client.Settings{Join: "open"}}
	channel, err := r.admin.PutChannel(ctx, fmt.Sprint("bench-", size), edit)
	members := size - costWorkers
	if err != nil || channel.MemberCount >= members {
		return channel, err
	}
	return channel, r.phase(ctx, fmt.Sprint("fill to ", size), "members", func(m *meter) error {
		// A run that was interrupted has finished these.
		for first := channel.MemberCount / usersAtOnce * usersAtOnce; first < members; first += usersAtOnce {
			names := numbered(memberPrefix, first, min(first+usersAtOnce, members))
			if err := r.createUsers(ctx, names); err != nil {
				return err
			}
			changed, err := r.admin.ChangeMembers(ctx, channel.Conv, client.MemberChange{Add: names})
			if err != nil {
				return err
			}
			m.count.Add(int64(changed.Added))
		}
		return r.awaitFanOut(ctx)
	})
}

// A costWorker has a socket of a member of both channels, and one of a user who is in neither.
type costWorker struct{ member, outsider *client.Conn }

// A costOp makes a request, and anything that undoes it. It tells the meter of the first alone.
type costOp func(ctx context.Context, w costWorker, conv string, m *meter) error

func sendCost(ctx context.Context, w costWorker, conv string, m *meter) error {
	defer m.finished(time.Now())
	_, err := w.member.Send(ctx, client.Draft{Conv: conv, Text: newText(1, defaultSize)})
	return err
}

func pageCost(ctx context.Context, w costWorker, conv string, m *meter) error {
	defer m.finished(time.Now())
	page, err := w.member.Messages(ctx, conv, client.MessageQuery{Paging: client.Paging{Limit: readLimit}})
	if err == nil && len(page.Items) == 0 {
		return fmt.Errorf("%s has no history", conv)
	}
	return err
}

func joinCost(ctx context.Context, w costWorker, conv string, m *meter) error {
	began := time.Now()
	if _, err := w.outsider.PutMember(ctx, conv, w.outsider.User(), ""); err != nil {
		return err
	}
	m.finished(began)
	return w.outsider.RemoveMember(ctx, conv, w.outsider.User())
}

func (b Channel) costs(ctx context.Context, r *runner) error {
	sizes, convs := []int{smallChannel, b.Members}, []string{}
	for _, size := range sizes {
		channel, err := r.openChannel(ctx, size)
		if err != nil {
			return err
		}
		convs = append(convs, channel.Conv)
	}
	var conns []*client.Conn
	for _, user := range slices.Concat(numbered(memberPrefix, 0, costWorkers), numbered(r.report.Users+"outsider-", 0, costWorkers)) {
		conn, err := r.client(user).Connect(ctx, "now")
		if err != nil {
			return err
		}
		defer conn.Close()
		conns = append(conns, conn)
	}
	repeat := func(op costOp, conv string, times int, m *meter) error {
		return each(ctx, costWorkers, costWorkers, func(ctx context.Context, i int) (err error) {
			for done := i; done < times && err == nil; done += costWorkers {
				err = op(ctx, costWorker{conns[i], conns[costWorkers+i]}, conv, m)
			}
			return err
		})
	}
	for _, cost := range []struct {
		name string
		op   costOp
	}{{"send", sendCost}, {"page", pageCost}, {"join", joinCost}} {
		var small Phase
		for i, conv := range convs {
			if err := repeat(cost.op, conv, max(b.Samples/5, readLimit), new(meter)); err != nil {
				return fmt.Errorf("warming up: %w", err)
			}
			name := fmt.Sprintf("%s: %d members", cost.name, sizes[i])
			if err := r.phase(ctx, name, "requests", func(m *meter) error { return repeat(cost.op, conv, b.Samples, m) }); err != nil {
				return err
			}
			if i == 0 {
				small = *r.lastPhase()
			}
		}
		r.note("p50_over_small", r.lastPhase().Latency.P50/small.Latency.P50)
		if small.ServerCPU > 0 {
			r.note("cpu_over_small", r.lastPhase().ServerCPU/small.ServerCPU)
		}
	}
	return nil
}

func (b Channel) deliveries(ctx context.Context, r *runner) error {
	channel, err := r.openChannel(ctx, b.Members)
	if err != nil {
		return err
	}
	rm := r.roomOf(channel, numbered(memberPrefix, 0, b.Conns))
	defer rm.disconnect()
	if err := r.phase(ctx, "connect members", "connections", func(m *meter) error { return connectToChannel(ctx, rm, m) }); err != nil {
		return err
	}
	err = r.pacedPhase(ctx, "deliver", "messages", pace{b.InFlight, 0, b.Duration}, func(ctx context.Context, _ int) bool {
		return rm.deliver(ctx, rm.members[0].conn.Client, defaultSize)
	})
	r.noteDeliveries(float64(b.Conns))
	return err
}

func connectToChannel(ctx context.Context, rm *room, m *meter) error {
	present, err := rm.members[0].http.SyncChannel(ctx, rm.conv, client.Paging{Cursor: "now"}, 0)
	if err != nil {
		return err
	}
	return m.each(ctx, len(rm.members), setupWorkers, func(ctx context.Context, i int) error {
		who := rm.members[i]
		conn, err := who.http.ConnectWithChannels(ctx, "now", map[string]string{rm.conv: present.NextCursor})
		if err != nil {
			return err
		}
		rm.listen(who, conn, func(update client.Update) {
			if update.Channel != nil {
				rm.receivedAll(who, update.Channel.Events)
			}
		})
		return nil
	})
}
