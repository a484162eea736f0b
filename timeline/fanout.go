package timeline

import (
	"slices"
)

// FanoutSpec says how one sort of payload lands in its targets.
type FanoutSpec struct {
	// Name is stored with each duty, so it never changes.
	Name string
	Lane Lane
	// Owner returns whose timelines and records a target stands for.
	Owner func(target string) Owner
	// Land runs exactly once for each target, in the target's shard, and cannot refuse.
	// preview is nil unless it was sent and is sure to be up to date.
	Land func(tx *Tx, target string, payload, preview []byte)
	// Preview may make a payload's preview afresh, for what SendFrom held back, and name targets that it is not right for.
	Preview func(s Source, payload []byte) (preview []byte, except map[string]bool)
	// Prompt lets Send land within its own commit on a cluster too, in the shards that share the sender's
	// writer. Payloads must then refer only to owners that no prompt fan-out lands in.
	Prompt bool
	// Reads may append rows that Land is sure to read, as in a Plan.
	Reads func(keys []Key, target string, payload []byte) []Key
}

// Fanout lands payloads in targets.
type Fanout struct {
	spec FanoutSpec
	db   *DB
}

// NewFanout makes a fan-out, before the DB starts.
func NewFanout(db *DB, spec FanoutSpec) *Fanout {
	if db.fanouts[spec.Name] != nil {
		panic("timeline: the fan-out " + spec.Name + " is registered twice")
	}
	db.fanouts[spec.Name] = &Fanout{spec, db}
	return db.fanouts[spec.Name]
}

// maxDutyTargets slices a large send, so that no one delivery holds a writer for long.
const maxDutyTargets = 128

// Send commits, with the rest of tx, the duty to land a payload in each of a few targets. What one shard sends
// on one fan-out lands in each target in the order sent.
//
// The payload is stored, so it holds references and never content that may be taken back. preview is the
// event ready to push, so that targets need not read it. It is never stored, and may be nil.
func (f *Fanout) Send(tx *Tx, targets []string, payload, preview []byte) {
	atomic := f.db.store.Atomic()
	if !f.spec.Prompt || atomic && len(tx.terms) == 1 {
		f.send(tx, targets, payload, preview, atomic)
		return
	}
	var elsewhere []string
	for _, target := range targets {
		if slot := f.spec.Owner(target).Slot(); atomic && tx.Holds(slot) {
			f.spec.Land(tx, target, payload, preview)
		} else if f.canJoin(tx, slot) {
			Join(tx, slot, func() { f.spec.Land(tx, target, payload, preview) })
		} else {
			elsewhere = append(elsewhere, target)
		}
	}
	f.send(tx, elsewhere, payload, preview, false)
}

// SendAhead lands a payload in one target before all that SendFrom sends it later, and does not wait for a backlog.
func (f *Fanout) SendAhead(tx *Tx, target string, payload []byte) {
	if slot := f.spec.Owner(target).Slot(); tx.Holds(slot) { // where a backlog's slice could overtake the queue
		Join(tx, slot, func() { f.spec.Land(tx, target, payload, nil) })
	} else {
		f.send(tx, []string{target}, payload, nil, false)
	}
}

// LandsAtOnce reports whether Send lands in this target within tx itself.
func (f *Fanout) LandsAtOnce(tx *Tx, target string) bool {
	slot := f.spec.Owner(target).Slot()
	return f.db.store.Atomic() && tx.Holds(slot) || f.spec.Prompt && f.canJoin(tx, slot)
}

// canJoin reports whether a landing can be part of tx, and would overtake nothing of the fan-out's.
func (f *Fanout) canJoin(tx *Tx, slot Slot) bool {
	lanes, shard := f.db.lanesOf(tx), slot.Shard(tx.term.Sharding.Shards)
	return lanes != nil && tx.terms[shard] != nil && lanes.deliverers[f.spec.Lane].isClear(route{f, shard})
}

func (f *Fanout) send(tx *Tx, targets []string, payload, preview []byte, landHere bool) {
	var elsewhere []string
	isOnlyShard := tx.term.Sharding.Shards == 1
	for _, target := range targets {
		if landHere && (isOnlyShard || tx.Holds(f.spec.Owner(target).Slot())) {
			f.spec.Land(tx, target, payload, preview)
		} else {
			elsewhere = append(elsewhere, target)
		}
	}
	for slice := range slices.Chunk(elsewhere, maxDutyTargets) {
		f.enqueue(tx, &duty{dutyPart: dutyPart{Fanout: f.spec.Name, Targets: slice, Payload: payload, Preview: preview}})
	}
}

func (f *Fanout) enqueue(tx *Tx, pending *duty) {
	queue := deliveryQueue(tx.Shard(), f.spec.Lane)
	f.admit(tx, pending.Targets)
	tx.work += targetWork * len(pending.Targets)
	pending.Seq, pending.queued = queue.Append(tx, pending.encode()).Seq, tx.Now()
	lanes := f.db.lanesOf(tx)
	if lanes == nil || tx.Failed() {
		return
	}
	o := lanes.deliverers[f.spec.Lane]
	f.db.place(pending, tx.term.Sharding).retractions = lanes.retractions.Load()
	if f.spec.Prompt {
		for _, shard := range pending.shards {
			o.lastQueued[route{f, shard}] = max(o.lastQueued[route{f, shard}], pending.Seq)
		}
	}
	tx.After(func() { o.add(pending) })
}

// othersBacklog is how many times its limit a queue may grow with what is for shards that are keeping up.
// Nothing can be dropped from it meanwhile, since one of its streams is behind.
const othersBacklog = 20

// admit refuses a request that would add to a stream which is too far behind, and no other.
func (f *Fanout) admit(tx *Tx, targets []string) {
	head, lanes := deliveryQueue(tx.Shard(), f.spec.Lane).Head(tx), f.db.lanesOf(tx)
	if head.Seq-head.Floor < f.db.maxBacklog || lanes == nil {
		return
	}
	f.db.admit(tx, f.spec.Lane, (head.Seq-head.Floor)/othersBacklog)
	for _, target := range targets {
		shard := f.spec.Owner(target).Slot().Shard(f.db.Shards())
		f.db.admit(tx, f.spec.Lane, head.Seq-lanes.deliverers[f.spec.Lane].sentTo(shard))
	}
}

// addTo adds the work of landing a payload to a plan.
func (f *Fanout) addTo(plan *Plan, targets []string, payload []byte) {
	plan.Weight += len(targets)
	if f.spec.Reads != nil {
		for _, target := range targets {
			plan.Reads = f.spec.Reads(plan.Reads, target, payload)
		}
	}
}

// Batch is a send that a job's turn has prepared. Batches keep their order among themselves.
type Batch struct {
	fanout  *Fanout
	targets []string
	payload []byte
}

// Batch prepares a send, for a Slice.
func (f *Fanout) Batch(targets []string, payload []byte) Batch { return Batch{f, targets, payload} }

// Send is Fanout.Send. The payload is older than tx and so refers to nothing in it, which lets the
// targets of this shard join tx on any store.
func (b Batch) Send(tx *Tx) {
	if b.fanout.spec.Lane == Bulk {
		tx.countBulkWrites(len(b.targets))
	}
	b.fanout.send(tx, b.targets, b.payload, nil, true)
}
