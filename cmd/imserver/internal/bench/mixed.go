package bench

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/client"
)

// Mixed raises two storms in one large group, a burst of messages and then a reaction from
// every member, and measures what they do to the bystanders.
type Mixed struct {
	Bystanders
	Members int
	Conns   int // members who are connected
	Burst   int // messages sent at once
}

const stormEmoji = "👍"

func (b Mixed) check() error {
	return errors.Join(b.Bystanders.check(), within("members", b.Members, 2, 2000),
		within("conns", b.Conns, 1, b.Members), within("burst", b.Burst, 1, 5000))
}

// A storm is the large group of one run.
type storm struct {
	*room
	names   []string     // of all the members
	updates atomic.Int64 // message.updated events, on all connections
	counted atomic.Int64 // connections that have seen everyone's reaction
}

func (b Mixed) run(ctx context.Context, r *runner) error {
	names := numbered(r.report.Users, bystanderCount, bystanderCount+b.Members)
	if err := r.createUsers(ctx, names); err != nil {
		return err
	}
	rm, err := r.newGroup(ctx, names, b.Conns)
	if err != nil {
		return err
	}
	s := &storm{room: rm, names: names}
	defer s.disconnect()
	if err := r.awaitFanOut(ctx); err != nil {
		return err
	}
	err = each(ctx, b.Conns, setupWorkers, func(ctx context.Context, i int) error {
		return s.connectWith(ctx, s.members[i], s.listener(s.members[i]))
	})
	if err != nil {
		return err
	}
	by, err := b.open(ctx, r)
	defer by.disconnect()
	if err != nil {
		return err
	}
	if err := by.during(ctx, "burst", func() error { return s.burst(ctx, b.Burst) }); err != nil {
		return err
	}
	r.note("deliveries", float64(b.Burst*b.Members))
	if err := by.during(ctx, "reactions", func() error { return s.react(ctx) }); err != nil {
		return err
	}
	r.note("updates_per_member", float64(s.updates.Load())/float64(b.Conns))
	return r.phase(ctx, "verify", "members", func(m *meter) error { return s.verify(ctx, b.Burst, m) })
}

func (s *storm) listener(m *participant) func(client.Update) {
	counted := false
	return func(update client.Update) {
		s.receivedAll(m, update.Events)
		for _, event := range update.Events {
			if event.Type != "message.updated" {
				continue
			}
			s.updates.Add(1)
			if !counted && s.everyoneReacted(event.Message) {
				counted = true
				s.counted.Add(1)
			}
		}
	}
}

func (s *storm) everyoneReacted(message *client.Message) bool {
	return message.Reactions[stormEmoji].Count == len(s.names)
}

// burst returns once every member, connected or not, has the messages.
func (s *storm) burst(ctx context.Context, messages int) error {
	err := each(ctx, messages, messages, func(ctx context.Context, _ int) error {
		s.deliver(ctx, s.members[0].conn.Client, defaultSize)
		return context.Cause(ctx)
	})
	if err != nil {
		return err
	}
	return s.r.awaitFanOut(ctx)
}

// react has every member react to the last message, and returns once they have all been told.
func (s *storm) react(ctx context.Context) error {
	group, err := s.members[0].conn.Conversation(ctx, s.conv)
	if err != nil {
		return err
	}
	err = each(ctx, len(s.names), setupWorkers, func(ctx context.Context, i int) error {
		_, err := s.r.admin.ActAs(s.names[i]).React(ctx, s.conv, group.LastSeq, stormEmoji)
		return err
	})
	if err != nil {
		return err
	}
	deadline := time.Now().Add(s.r.Patience)
	err = await(ctx, func() (bool, error) {
		missing := int64(len(s.members)) - s.counted.Load()
		if missing > 0 && time.Now().After(deadline) {
			s.r.fault(faultLost, "%d members did not see all the reactions within %v", missing, s.r.Patience)
			return true, nil
		}
		return missing == 0, nil
	})
	if err != nil {
		return err
	}
	return s.r.awaitFanOut(ctx)
}

// verify reads the sync of a sample of all the members, since most were not connected.
func (s *storm) verify(ctx context.Context, burst int, m *meter) error {
	sample := min(len(s.names), 50)
	return m.each(ctx, sample, 8, func(ctx context.Context, i int) error {
		user := s.names[len(s.names)-1-i*len(s.names)/sample]
		messages, counted := 0, false
		for page := (client.Page[client.Event]{HasMore: true}); page.HasMore; {
			var err error
			page, err = s.r.admin.ActAs(user).Sync(ctx, client.Paging{Cursor: page.NextCursor, Limit: 500}, 0)
			if err != nil {
				return err
			}
			for _, event := range page.Items {
				if isUsersMessage(event) {
					messages++
				}
				counted = counted || event.Type == "message.updated" && s.everyoneReacted(event.Message)
			}
		}
		if messages != burst || !counted {
			s.r.fault(faultWrong, "%s has %d of %d messages, and was told of all the reactions: %v", user, messages, burst, counted)
		}
		return nil
	})
}
