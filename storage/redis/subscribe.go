package redis

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	// confirmWait is how long a listener waits for its subscription. After that it catches up instead.
	confirmWait        = time.Second
	channelsPerCommand = 1000
)

// subscriber keeps Redis subscribed to the topics that have listeners here. It changes them in rounds,
// each closed by a ping: the pong confirms the round.
type subscriber struct {
	client  *Client
	hub     *bus.Hub
	node    string
	changed bus.Bell
	missed  bus.Bell
	bodies  heardBodies // the receiving goroutine's

	mu     sync.Mutex
	up     bool
	topics map[string]*subscription
	next   *round
	heard  map[string]heartbeat // by node
}

type subscription struct {
	listeners int
	round     *round
}

type round struct {
	topics    map[string]bool // true to subscribe, false to unsubscribe
	confirmed chan struct{}   // closed too when the connection is lost
	unawaited bool            // under subscriber.mu: a listener went ahead without it
}

func newRound() *round { return &round{topics: map[string]bool{}, confirmed: make(chan struct{})} }

type heartbeat struct {
	token uint64
	at    time.Time
}

func newSubscriber(c *Client, hub *bus.Hub, node string) *subscriber {
	return &subscriber{
		client: c, hub: hub, node: node, changed: bus.NewBell(), missed: bus.NewBell(),
		up: true, topics: map[string]*subscription{}, next: newRound(), heard: map[string]heartbeat{},
	}
}

// Subscribe implements bus.Relay.
func (s *subscriber) Subscribe(ctx context.Context, topic string) {
	s.mu.Lock()
	sub := s.topics[topic]
	if sub == nil {
		sub = &subscription{round: s.next}
		s.topics[topic], s.next.topics[topic] = sub, true
		s.changed.Ring()
	}
	sub.listeners++
	r, up := sub.round, s.up
	s.mu.Unlock()
	if up {
		select {
		case <-r.confirmed:
			return
		case <-ctx.Done():
		case <-time.After(confirmWait):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-r.confirmed:
	default:
		r.unawaited = true
	}
}

// Unsubscribe implements bus.Relay.
func (s *subscriber) Unsubscribe(topic string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub := s.topics[topic]
	sub.listeners--
	if sub.listeners == 0 {
		delete(s.topics, topic)
		s.next.topics[topic] = false
		s.changed.Ring()
	}
}

// run replaces the connection after any error, since the driver's own reconnection does not say when
// every topic is back.
func (s *subscriber) run(ctx context.Context) {
	for {
		err := s.listen(ctx)
		s.mu.Lock()
		wasUp := s.up
		s.up = false
		s.finish(s.takeRound())
		s.mu.Unlock()
		if !clock.Sleep(ctx, reconnectWait) {
			return
		}
		if wasUp {
			s.client.log.Warn("lost Redis; clients catch up from the store until it is back", zap.Error(err))
		}
	}
}

func (s *subscriber) listen(ctx context.Context) error {
	both, ctx := errgroup.WithContext(ctx)
	conn, pong := s.client.rdb.Subscribe(ctx), bus.NewBell()
	// The first channel decides which of a cluster's nodes is dialled.
	if err := s.command(conn, true)(ctx, s.client.beatChannel(), s.client.bodyChannel()); err != nil {
		return errors.Join(err, conn.Close())
	}
	both.Go(func() error {
		defer conn.Close()
		return s.keepSubscribed(ctx, conn, pong)
	})
	both.Go(func() error {
		for {
			// This node's own heartbeats show that the connection is alive.
			switch received, err := conn.ReceiveTimeout(ctx, silence); received := received.(type) {
			case *goredis.Message:
				s.receive(received)
			case *goredis.Pong:
				pong.Ring()
			case nil:
				return err
			}
		}
	})
	return both.Wait()
}

func (s *subscriber) keepSubscribed(ctx context.Context, conn *goredis.PubSub, pong bus.Bell) error {
	s.mu.Lock()
	for topic := range s.topics {
		s.next.topics[topic] = true
	}
	s.mu.Unlock()
	for {
		s.mu.Lock()
		r := s.takeRound()
		s.mu.Unlock()
		err := s.change(ctx, conn, r, pong)
		s.mu.Lock()
		if err == nil && !s.up {
			s.up, r.unawaited = true, true
			s.client.log.Info("Redis is back")
		}
		s.finish(r)
		s.mu.Unlock()
		if err != nil {
			return err
		}
		select {
		case <-s.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// takeRound needs mu.
func (s *subscriber) takeRound() (r *round) {
	r, s.next = s.next, newRound()
	return r
}

// finish needs mu.
func (s *subscriber) finish(r *round) {
	r.topics = nil
	close(r.confirmed)
	if r.unawaited && s.up {
		s.missed.Ring()
	}
}

func (s *subscriber) change(ctx context.Context, conn *goredis.PubSub, r *round, pong bus.Bell) error {
	channels := map[bool][]string{}
	for topic, wanted := range r.topics {
		channels[wanted] = append(channels[wanted], s.client.topicChannel(topic))
	}
	for wanted, all := range channels {
		for some := range slices.Chunk(all, channelsPerCommand) {
			if err := s.command(conn, wanted)(ctx, some...); err != nil {
				return err
			}
		}
	}
	if err := conn.Ping(ctx); err != nil {
		return err
	}
	select {
	case <-pong:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *subscriber) command(conn *goredis.PubSub, subscribe bool) func(context.Context, ...string) error {
	switch {
	case s.client.sharded && subscribe:
		return conn.SSubscribe
	case s.client.sharded:
		return conn.SUnsubscribe
	case subscribe:
		return conn.Subscribe
	}
	return conn.Unsubscribe
}

func (s *subscriber) receive(m *goredis.Message) {
	e := codec.Decode[envelope]([]byte(m.Payload))
	topic, isTopic := strings.CutPrefix(m.Channel, s.client.topicChannel(""))
	switch {
	case e.node == s.node:
	case isTopic:
		message := bus.Message{Topic: topic, Seq: e.seq, Kind: e.kind, ID: e.id, Type: e.eventType}
		if len(e.data) > 0 {
			message.Data = e.data
		} else if body := s.bodies.get(e.digest); body != nil {
			message.Type, message.Data = e.sharedType, body
		}
		s.hub.Deliver(message)
	case m.Channel == s.client.bodyChannel():
		s.bodies.add(e.data)
	default:
		s.hearBeat(e.node, e.seq)
	}
}

func (s *subscriber) hearBeat(node string, token uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.heard[node].token != token {
		s.missed.Ring()
	}
	s.heard[node] = heartbeat{token, time.Now()}
}

// unheard forgets the nodes that have gone silent, so that their next heartbeat counts as a new token too,
// and returns the peers that it has none from.
func (s *subscriber) unheard(peers []string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for node, last := range s.heard {
		if time.Since(last.at) > silence {
			delete(s.heard, node)
			s.missed.Ring()
		}
	}
	return slices.DeleteFunc(peers, func(node string) bool { return s.heard[node].token != 0 })
}
