package bench

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"
)

// Connect holds many connections, and then has them all come back at once to messages that they missed.
type Connect struct {
	Conns   int
	Idle    time.Duration // how long they are held before the server's memory is read
	Missed  int           // messages that each user sends while all are away
	Restart func() error  // if not nil, restarts the server under the open connections
}

func (b Connect) check() error {
	return errors.Join(checkConns(b.Conns), within("missed", b.Missed, 1, 10_000))
}

func (b Connect) run(ctx context.Context, r *runner) error {
	empty := r.metrics(ctx)[metricMemory]
	rooms, err := r.openRooms(ctx, b.Conns/2, 2, false)
	defer disconnectAll(rooms)
	if err != nil {
		return err
	}
	if err := sleep(ctx, b.Idle); err != nil {
		return err
	}
	if full := r.metrics(ctx)[metricMemory]; empty > 0 && full > 0 {
		r.note("server_kib_per_connection", (full-empty)/1024/float64(b.Conns))
	}

	disconnectAll(rooms)
	var missed backlog
	err = r.phase(ctx, "send while away", "messages", func(m *meter) error { return b.send(ctx, rooms, &missed, m) })
	if err != nil {
		return err
	}
	err = r.phase(ctx, "reconnect", "connections", func(m *meter) error { return b.storm(ctx, r, rooms, &missed, m) })
	if err != nil || b.Restart == nil {
		return err
	}
	return b.restart(ctx, r, rooms)
}

// A backlog is the messages of each room that are acknowledged and may not have arrived.
type backlog struct {
	mu     sync.Mutex
	byRoom map[*room][]*pending
}

// send has every user write to their partner over HTTP.
func (b Connect) send(ctx context.Context, rooms []*room, sent *backlog, m *meter) error {
	sent.byRoom = map[*room][]*pending{}
	return eachMember(ctx, rooms, 4*setupWorkers, func(ctx context.Context, rm *room, who *participant) error {
		for range b.Missed {
			began := time.Now()
			if f := rm.send(ctx, who.http, defaultSize); f != nil {
				m.finished(began)
				sent.mu.Lock()
				sent.byRoom[rm] = append(sent.byRoom[rm], f)
				sent.mu.Unlock()
			}
		}
		return context.Cause(ctx)
	})
}

// await counts the connections of a room, as of began, once both have all its messages.
func (sent *backlog) await(ctx context.Context, rm *room, began time.Time, m *meter) {
	whole, deadline := true, time.Now().Add(rm.r.Patience)
	for _, f := range sent.byRoom[rm] {
		whole = rm.await(ctx, f, deadline) && whole
	}
	if whole {
		m.finished(began)
	}
}

// storm connects everyone in the same instant. A connection counts once it and its partner have caught up.
func (b Connect) storm(ctx context.Context, r *runner, rooms []*room, missed *backlog, m *meter) error {
	began := time.Now()
	return eachMember(ctx, rooms, b.Conns, func(ctx context.Context, rm *room, who *participant) error {
		for err := rm.connect(ctx, who); err != nil; err = rm.connect(ctx, who) {
			if who.conn != nil || time.Since(began) > r.Patience {
				return err
			}
			r.reconnects.Add(1) // turned away by a full accept queue, say
			if err := sleep(ctx, rand.N(time.Second)); err != nil {
				return err
			}
		}
		missed.await(ctx, rm, began, m)
		return nil
	})
}

// restart leaves reconnecting to the clients, and sends to them as soon as the server is back.
func (b Connect) restart(ctx context.Context, r *runner, rooms []*room) error {
	r.progress("restarting the server")
	before := r.reconnects.Load()
	if err := b.Restart(); err != nil {
		return err
	}
	patient, cancel := context.WithTimeoutCause(ctx, r.Patience, errors.New("the server did not drop its connections and come back"))
	defer cancel()
	err := await(patient, func() (bool, error) {
		_, err := r.admin.Status(patient)
		return err == nil && r.reconnects.Load()-before >= int64(b.Conns), nil
	})
	if err != nil {
		return err
	}
	return r.phase(ctx, "restart", "connections", func(m *meter) error {
		began := time.Now()
		var sent backlog
		if err := b.send(ctx, rooms, &sent, new(meter)); err != nil {
			return err
		}
		return eachMember(ctx, rooms, b.Conns, func(ctx context.Context, rm *room, _ *participant) error {
			sent.await(ctx, rm, began, m)
			return context.Cause(ctx)
		})
	})
}
