package timeline

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// Plan says where a command runs and what it costs.
type Plan struct {
	Slot Slot
	Lane Lane
	// Weight is about how many messages' worth of work the command is. Zero counts as one.
	Weight int
	// Reads may list rows that it is sure to read, to have those of a whole commit read in one pass.
	Reads []Key
	// Frees marks a command that only takes something away or shuts someone out. A store that is nearly
	// full refuses it last.
	Frees bool
	// Urgent marks a command that is needed most during a flood, such as a mute, so no backlog or lane refuses it
	// for being long. Frees implies it.
	Urgent bool

	// drains marks a command that empties a queue, and so goes on while the DB is paused.
	drains bool
}

// Freeing marks a command's plan as one that only takes away or shuts out, which a nearly full disk still allows.
func Freeing[In any](plan func(*In) Plan) func(*In) Plan {
	return amended(plan, func(p *Plan) { p.Frees = true })
}

// Urgently marks a command's plan as Urgent.
func Urgently[In any](plan func(*In) Plan) func(*In) Plan {
	return amended(plan, func(p *Plan) { p.Urgent = true })
}

func amended[In any](plan func(*In) Plan, amend func(*Plan)) func(*In) Plan {
	return func(in *In) Plan {
		p := plan(in)
		amend(&p)
		return p
	}
}

// Command is one kind of write. It runs in the writer of its slot's shard, on whichever node that is,
// so In and Out must survive JSON.
type Command[In, Out any] struct {
	db   *DB
	name string
	plan func(*In) Plan
	run  func(*Tx, *In) (Out, error)
}

// Define makes a command, under a name that never changes, before the DB starts.
//
// While run runs, the whole shard waits. It may touch only its own shard's rows, and must leave any
// other effect to Tx.Publish and Tx.After: it may be rehearsed first, and the commit may fail.
func Define[In, Out any](db *DB, name string, plan func(*In) Plan, run func(*Tx, *In) (Out, error)) *Command[In, Out] {
	if db.commands[name] != nil {
		panic("timeline: command " + name + " is defined twice")
	}
	c := &Command[In, Out]{db, name, plan, run}
	db.commands[name] = c.receive
	return c
}

// Start submits the command without blocking. Commands of one lane that are started one after another
// for one slot commit in that order. done is called once, after a commit that began after the command
// ran, and must not block. With an unavailable error, the command may or may not have committed.
func (c *Command[In, Out]) Start(in *In, done func(Out, error)) { c.start(nil, in, done) }

func (c *Command[In, Out]) start(meter *Meter, in *In, done func(Out, error)) {
	pending := &call[In, Out]{command: c, planned: c.plan(in), in: in, meter: meter, done: done}
	if c.db.forwarder != nil {
		c.db.forwarder.Forward(pending)
	} else if !c.db.Accept(pending) {
		pending.finish(errNoWriter)
	}
}

// Bind returns the command bound to its input, for a caller that starts it without knowing its types.
// Of the context that it is started with, it uses only the [Meter].
func (c *Command[In, Out]) Bind(in *In) func(ctx context.Context, done func(any, error)) {
	return func(ctx context.Context, done func(any, error)) {
		c.start(meterOf(ctx), in, func(out Out, err error) { done(out, err) })
	}
}

// Do submits the command and waits for it. If ctx ends first, the command may still commit.
func (c *Command[In, Out]) Do(ctx context.Context, in *In) (Out, error) {
	return await(ctx, func(done func(Out, error)) { c.start(meterOf(ctx), in, done) })
}

func await[Out any](ctx context.Context, start func(done func(Out, error))) (Out, error) {
	var out, none Out
	finished := make(chan error, 1)
	start(func(result Out, err error) {
		out = result
		finished <- err
	})
	select {
	case err := <-finished:
		return out, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (c *Command[In, Out]) receive(input []byte, reply func([]byte, error)) (Call, error) {
	in := new(In)
	// Without a field that a later version added, the command could do something else than was asked.
	if json.Unmarshal(input, in, json.RejectUnknownMembers(true)) != nil {
		return nil, problem.FromNewerVersion("a field of the command " + c.name)
	}
	received := &call[In, Out]{command: c, planned: c.plan(in), in: in}
	received.done = func(out Out, err error) {
		var encoded []byte
		if err == nil {
			encoded, err = json.Marshal(out)
		}
		reply(codec.EncodeWith(received.work, encoded), err)
	}
	return received, nil
}

// task is what a writer runs.
type task interface {
	plan() *Plan
	run(*Tx) error
	// repeatable reports whether run may be rehearsed.
	repeatable() bool
	finish(error)
}

// Call is a command on its way to a writer. Whoever holds it gives it to DB.Accept or settles it.
type Call interface {
	task
	Shard() int
	// Drains reports whether the call empties a queue.
	Drains() bool
	// Encode returns the call in the form that DB.Decode takes on another node.
	Encode() (name string, input []byte, err error)
	// Settle ends the call with that node's reply, or with an error. A reply begins with the work that was done,
	// so a refusal has one too.
	Settle(output []byte, err error)
}

// Forwarder carries calls to their shard's writer. It keeps one shard's calls in order and never blocks.
type Forwarder interface {
	Forward(Call)
}

type call[In, Out any] struct {
	command *Command[In, Out]
	planned Plan
	in      *In
	out     Out
	work    int64  // of its last run
	meter   *Meter // may be nil
	done    func(Out, error)
}

func (c *call[In, Out]) plan() *Plan { return &c.planned }

func (c *call[In, Out]) repeatable() bool { return true }

func (c *call[In, Out]) run(tx *Tx) (err error) {
	tx.urgent = c.planned.Urgent || c.planned.Frees
	c.out, err = c.command.run(tx, c.in)
	c.work = int64(tx.work)
	return err
}

func (c *call[In, Out]) finish(err error) {
	if err != nil {
		var none Out
		c.out = none
	}
	c.meter.add(int(c.work))
	c.done(c.out, err)
}

func (c *call[In, Out]) Shard() int { return c.planned.Slot.Shard(c.command.db.Shards()) }

func (c *call[In, Out]) Drains() bool { return c.planned.drains }

func (c *call[In, Out]) Encode() (string, []byte, error) {
	input, err := json.Marshal(c.in)
	return c.command.name, input, err
}

func (c *call[In, Out]) Settle(output []byte, err error) {
	c.work, output = codec.DecodeFront[int64](output)
	if err == nil {
		err = json.Unmarshal(output, &c.out)
	}
	c.finish(err)
}

// itemsPerCommand bounds how long one command of ByShard holds a writer.
const itemsPerCommand = 256

// ByShard splits items into batches that one command can take. It gives each shard's batches to do in order,
// and works on the shards side by side.
func ByShard[T any](db *DB, items []T, slot func(T) Slot, do func([]T) error) error {
	shards := map[int][]T{}
	for _, item := range items {
		shard := slot(item).Shard(db.Shards())
		shards[shard] = append(shards[shard], item)
	}
	var all errgroup.Group
	for _, ofShard := range shards {
		all.Go(func() error {
			for batch := range slices.Chunk(ofShard, itemsPerCommand) {
				if err := do(batch); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return all.Wait()
}
