package timeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
)

const defaultCacheBytes = 64 << 20

// EngineOptions are what an engine is made from.
type EngineOptions struct {
	Store   Store
	Hub     *bus.Hub
	Log     *zap.Logger
	Metrics prometheus.Registerer
	// CacheBytes is what the writers may cache between them.
	CacheBytes int
	// ClockBehind sets back the clock that IDs are made from, as a faulty machine would.
	ClockBehind time.Duration
}

// Engine runs the writers of the shards that this node leads, and reads any shard.
type Engine struct {
	Reader

	// Fixed once any shard is led.
	store       Store
	hub         *bus.Hub
	log         *zap.Logger
	metrics     commitMetrics
	cacheBytes  int
	clockBehind time.Duration
	born        time.Time
	commands    map[string]func(input []byte, reply func([]byte, error)) (Call, error)
	kinds       map[string]RawKind
	onAuthored  func(tx *Tx, t RawTimeline, seq uint64, author string)
	whileLed    []func(*Term) func(context.Context)
	forwarder   Forwarder
	closings    []func(*Tx) error
	tier        Tier

	clock   clockGuard
	terms   [Slots]atomic.Pointer[Term] // by shard; nil unless this node leads it
	writers writers
	resumed atomic.Pointer[chan struct{}] // nil unless paused
}

// NewEngine returns an engine that leads nothing yet.
func NewEngine(o EngineOptions) *Engine {
	return &Engine{
		Reader: o.Store, store: o.Store, hub: o.Hub, log: o.Log, cacheBytes: cmp.Or(o.CacheBytes, defaultCacheBytes),
		metrics: newCommitMetrics(o.Metrics), clockBehind: o.ClockBehind, born: time.Now(),
		commands: map[string]func([]byte, func([]byte, error)) (Call, error){},
		kinds:    map[string]RawKind{},
	}
}

// Shards returns the number of shards.
func (e *Engine) Shards() int { return e.Sharding().Shards }

// Sharding returns Store.Sharding.
func (e *Engine) Sharding() Sharding { return e.store.Sharding() }

// Hub returns Options.Hub.
func (e *Engine) Hub() *bus.Hub { return e.hub }

// Log returns Options.Log.
func (e *Engine) Log() *zap.Logger { return e.log }

// SetForwarder sends every command through a forwarder, which a cluster needs. Without one, a command for a
// shard that this node does not lead is unavailable.
func (e *Engine) SetForwarder(r Forwarder) { e.forwarder = r }

// Accept gives a call to its shard's writer. If this node does not lead the shard it reports false, and
// the call is still the caller's.
func (e *Engine) Accept(c Call) bool {
	term := e.terms[c.Shard()].Load()
	return term != nil && term.add(c)
}

// Decode rebuilds a call that another node encoded. reply is called once, and must not block.
func (e *Engine) Decode(name string, input []byte, reply func(output []byte, err error)) (Call, error) {
	receive := e.commands[name]
	if receive == nil {
		e.log.Warn("refused a command that this version does not have", zap.String("command", name))
		return nil, problem.FromNewerVersion("the command " + name)
	}
	return receive(input, reply)
}

// Leads reports whether this node has the shard's writer.
func (e *Engine) Leads(shard int) bool { return e.terms[shard].Load() != nil }

// WhileLeading adds background work for each shard that this node leads. begin is called before the
// term's first command; the function that it returns then runs until its context ends with the term.
func (e *Engine) WhileLeading(begin func(*Term) func(context.Context)) {
	e.whileLed = append(e.whileLed, begin)
}

// BeforeCommit adds to what runs last in each commit, for each shard that it writes to. If it fails, so does the writer.
func (e *Engine) BeforeCommit(closing func(*Tx) error) { e.closings = append(e.closings, closing) }

// Do runs a function as a command, and fails unless this node leads the plan's slot. It is for offline
// tools, which lead every shard.
func (e *Engine) Do(ctx context.Context, plan Plan, run func(*Tx) error) error {
	term := e.terms[plan.Slot.Shard(e.Shards())].Load()
	if term == nil {
		return errNoWriter
	}
	return term.do(ctx, &localTask{planned: plan, body: run})
}

// Lead claims a shard, calls ready once it accepts calls, and writes for it. When ctx ends it finishes
// the calls that it accepted and returns nil. After a commit that was fenced or has an unknown outcome
// it fails them and returns the cause. One node must not lead a shard twice at once.
func (e *Engine) Lead(ctx context.Context, shard int, ready func()) error {
	sharding := e.Sharding()
	journal, err := e.store.Claim(ctx, shard)
	if err != nil {
		return fmt.Errorf("claim shard %d: %w", shard, err)
	}
	newest, clockState, err := readNewest(ctx, e.store, sharding)
	if err != nil {
		return fmt.Errorf("read shard %d: %w", shard, err)
	}
	e.learnTime(newest, clockState)
	w, letGo, err := e.writerFor(ctx, shard, journal)
	if err != nil {
		return fmt.Errorf("claim shard %d: %w", shard, err)
	}
	defer letGo()
	if err := e.serveTerm(ctx, &Term{Shard: shard, Sharding: sharding, writer: w}, newest, ready); err != nil {
		return fmt.Errorf("write shard %d: %w", shard, err)
	}
	return nil
}

func (e *Engine) serveTerm(ctx context.Context, term *Term, newest ID, ready func()) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, end := context.WithCancel(ctx)
	defer end()
	var works []func(context.Context)
	for _, begin := range e.whileLed {
		works = append(works, begin(term))
	}
	w := term.writer
	_ = w.between(func() { w.begin(term, newest) }) // a writer that has failed says so below
	for _, work := range works {
		background.Go(func() { work(ctx) })
	}
	background.Go(func() { recordTimeDaily(ctx, term) })
	e.terms[term.Shard].Store(term)
	defer e.terms[term.Shard].Store(nil)
	e.hub.Interrupt() // the last writer may have committed without publishing
	ready()
	select {
	case <-ctx.Done():
	case <-w.ended:
	}
	term.close()
	return w.between(func() { w.end(term) })
}

// LeadAll leads every shard, as a node with no peers does, and returns once all accept calls.
// A writer that fails is replaced. stop ends them all and waits.
func (e *Engine) LeadAll(ctx context.Context) (stop func(), err error) {
	leading, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var leaders sync.WaitGroup
	stop = func() { cancel(); leaders.Wait() }
	for shard := range e.Shards() {
		ready, damaged := bus.NewBell(), make(chan error, 1)
		leaders.Go(func() {
			for leading.Err() == nil {
				err := e.Lead(leading, shard, ready.Ring)
				if errors.Is(err, ErrDamaged) && len(damaged) == 0 {
					damaged <- err
				}
				if err != nil && leading.Err() == nil {
					e.log.Error("replacing a writer", zap.Error(err))
					clock.Sleep(leading, 50*time.Millisecond)
				}
			}
		})
		select {
		case <-ready:
		case err := <-damaged:
			stop()
			return nil, err
		case <-ctx.Done():
			stop()
			return nil, ctx.Err()
		}
	}
	return stop, nil
}

func (e *Engine) panicked(cause any) error {
	e.log.Error("a command panicked", zap.Any("cause", cause), zap.Stack("stack"))
	return fmt.Errorf("command panicked: %v", cause)
}
