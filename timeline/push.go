package timeline

import (
	"context"
	"fmt"
	"slices"
)

// Strategy says where else a kind's events go. See [Push].
type Strategy[E any] interface {
	// attach returns what follows each append, in its commit.
	attach(*Timelines[E]) func(tx *Tx, key string, seq uint64)
}

// Destination is what events are pushed into: the [Timelines] of another kind, or a server's sync.
type Destination[E any] interface {
	// Owner returns whose timeline a target stands for.
	Owner(target string) Owner
	// Land runs exactly once for each event and target, in the slot of the target's Owner.
	Land(tx *Tx, target string, r Reference[E])
}

// Targets finds one slice of an event's targets in the program's own data: some hundreds at a time is best.
// from is empty at first, and then the next that the call before returned; an empty next ends the list.
// After a crash or an error it is asked for the same slice again. Slices must not overlap.
type Targets[E any] func(ctx context.Context, e Event[E], from string) (targets []string, next string, err error)

// To is the Targets of an event that names them all itself.
func To[E any](targets func(Event[E]) []string) Targets[E] {
	return func(_ context.Context, e Event[E], _ string) ([]string, string, error) { return targets(e), "", nil }
}

// Push is the strategy that lands each event in every one of its targets, exactly once across crashes.
// A timeline's events reach each target in their order. Timelines take turns, so an event with a million
// targets delays only those that follow it in its own. An event with no targets is left to be pulled.
func Push[E any](into Destination[E], targets Targets[E]) Strategy[E] { return push[E]{into, targets} }

type push[E any] struct {
	into    Destination[E]
	targets Targets[E]
}

// pusher consumes the timelines of one kind, each of which is its own queue.
type pusher[E any] struct {
	push[E]
	source   *Timelines[E]
	fanout   *Fanout
	consumer *Consumer[E, checkpoint]
}

// checkpoint is what is to be pushed next: the event at Seq, to those of the slice From that sort after Past.
type checkpoint struct {
	Key  string `json:"key"`
	Seq  uint64 `json:"seq"`
	From string `json:"from,omitzero"`
	Past string `json:"past,omitzero"`
}

// One turn ends once it has this many targets, or has asked for this many slices.
const (
	turnTargets = 512
	turnSlices  = 64
)

func (s push[E]) attach(source *Timelines[E]) func(*Tx, string, uint64) {
	if inboxes, ok := s.into.(*Timelines[E]); ok && inboxes.kind.Layout != nil {
		panic("timeline: nothing can be pushed into " + inboxes.kind.Name + ", which has a Layout")
	}
	p, name := &pusher[E]{push: s, source: source}, "kind:"+source.kind.qualifiedName()+".push"
	p.fanout = NewFanout(source.db, FanoutSpec{Name: name, Lane: Feed, Owner: s.into.Owner, Land: func(tx *Tx, target string, payload, _ []byte) {
		s.into.Land(tx, target, payload)
	}})
	p.consumer = NewConsumer(source.db, ConsumerSpec[E, checkpoint]{
		Name: name, Lane: Feed, Turn: p.turn,
		Log:  func(_ Source, at checkpoint) (Timeline[E], uint64) { return source.Of(at.Key), at.Seq - 1 },
		Flag: func(at checkpoint) Key { return source.Owner(at.Key).Key(source.kind.Name + ">") },
	})
	return func(tx *Tx, key string, seq uint64) { p.consumer.Wake(tx, checkpoint{Key: key, Seq: seq}) }
}

func (p *pusher[E]) turn(ctx context.Context, at checkpoint) (Step[checkpoint], error) {
	if at.From != "" || at.Past != "" {
		if err := p.source.db.awaitDelivered(ctx, p.source.Owner(at.Key).Slot(), Feed); err != nil {
			return Step[checkpoint]{}, err
		}
	}
	batches, err := Read(ctx, p.source.db, func(v *View) ([]Batch, error) { return p.prepare(ctx, v, &at) })
	return Step[checkpoint]{Next: at, Slice: Slice{Batches: batches, Commit: func(tx *Tx) error {
		for _, b := range batches {
			b.Send(tx)
		}
		return nil
	}}}, err
}

// prepare returns one turn's batches, and moves the checkpoint past them.
func (p *pusher[E]) prepare(ctx context.Context, s Source, at *checkpoint) (batches []Batch, _ error) {
	t, room := p.source.Of(at.Key), turnTargets
	for _, e := range p.consumer.Batch(s, *at, turnSlices) {
		if at.Seq < e.Seq { // retention has taken the events between
			*at = checkpoint{Key: at.Key, Seq: e.Seq}
		}
		for at.Seq == e.Seq {
			if len(batches) == turnSlices || room == 0 || s.Failed() {
				return batches, nil
			}
			targets, err := p.nextTargets(ctx, e, at, room)
			if err != nil {
				return nil, err
			}
			batches, room = append(batches, p.fanout.Batch(targets, t.referenceTo(e.Seq))), room-len(targets)
		}
	}
	return batches, nil
}

// nextTargets sorts a slice, so that one which is too long for a turn can be taken up again by name.
func (p *pusher[E]) nextTargets(ctx context.Context, e Event[E], at *checkpoint, room int) (targets []string, err error) {
	var next string
	if !e.Empty { // as it is once removed
		targets, next, err = p.targets(ctx, e, at.From)
	}
	if err != nil {
		return nil, fmt.Errorf("find the targets of %s %s: %w", p.source.kind.Name, e.ID, err)
	}
	targets = slices.Compact(slices.Sorted(slices.Values(targets)))
	targets = slices.DeleteFunc(targets, func(target string) bool { return at.Past != "" && target <= at.Past })
	for _, target := range targets[:min(len(targets), room)] {
		if err := checkKey("target", target); err != nil || target == "" {
			return nil, Permanent(fmt.Errorf("%s %s has the target %.80q, which is not a key", p.source.kind.Name, e.ID, target))
		}
	}
	switch {
	case len(targets) > room:
		targets = targets[:room]
		at.Past = targets[room-1]
	case next != "":
		at.From, at.Past = next, ""
	default:
		*at = checkpoint{Key: at.Key, Seq: at.Seq + 1}
	}
	return targets, nil
}
