package dispatch

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/timeline"
)

// Strategy says how one kind of event flows into its targets.
type Strategy struct {
	// Name is stored with each duty, so it never changes.
	Name string
	Lane Lane
	// Inline lets targets in the sender's shard join the sender's commit, for sends with few targets.
	// Events that must keep their order must all be sent inline, or none.
	Inline bool
	// StandsAlone says that what lands refers to nothing in the sender's commit. Only then may it join
	// that commit on a store that is not atomic, where one owner's part can be read before another's.
	StandsAlone bool
	// Owner returns whose timelines and records a target stands for.
	Owner func(target string) timeline.Owner
	// Needs appends the rows that Land will probably read. It may be nil.
	Needs func(keys []timeline.Key, target string, payload []byte) []timeline.Key
	// Land runs exactly once for each target, in the target's shard. It cannot refuse.
	Land func(tx *timeline.Tx, target string, p Parcel)
}

// Parcel is what a route carries.
type Parcel struct {
	// Payload is stored in the queue. It holds references, never content that may be taken back.
	Payload []byte `json:"payload"`
	// Preview is the event ready to push, so that targets need not read it. It is never stored, and is
	// dropped on the way if it might be out of date.
	Preview []byte `json:"preview,omitzero"`
}

// Route is a strategy that the dispatcher knows.
type Route struct {
	Strategy
	d *Dispatcher
}

// Route registers a strategy. All are registered before the engine leads any shard.
func (d *Dispatcher) Route(s Strategy) *Route {
	if d.routes[s.Name] != nil {
		panic("dispatch: route " + s.Name + " is registered twice")
	}
	d.routes[s.Name] = &Route{s, d}
	return d.routes[s.Name]
}

// maxDutyTargets slices a large send, so that no one delivery holds a writer for long.
const maxDutyTargets = 128

// Send commits, with the rest of tx, the duty to land a parcel in each target. Parcels that one shard
// sends on one lane land in each target in the order sent.
func (r *Route) Send(tx *timeline.Tx, targets []string, p Parcel) {
	var elsewhere []string
	for _, target := range targets {
		if r.Joins(tx, target) {
			r.Land(tx, target, p)
		} else {
			elsewhere = append(elsewhere, target)
		}
	}
	for slice := range slices.Chunk(elsewhere, maxDutyTargets) {
		r.enqueue(tx, &duty{part: part{Route: r.Name, Targets: slice, Parcel: p}})
	}
}

// Joins reports whether Send lands in this target within tx itself.
func (r *Route) Joins(tx *timeline.Tx, target string) bool {
	return r.Inline && (r.StandsAlone || r.d.engine.Atomic()) && tx.Holds(r.Owner(target).Slot())
}

func (r *Route) enqueue(tx *timeline.Tx, pending *duty) {
	queue := deliveryQueue(tx.Shard(), r.Lane)
	head := queue.Head(tx)
	r.d.admit(tx, r.Lane, head.Seq-head.Floor)
	pending.Seq, pending.queued = queue.Append(tx, pending.encode()).Seq, tx.Now()
	if lanes := r.d.lanesOf(tx); lanes != nil {
		pending.retractions = lanes.retractions.Load()
		tx.After(func() { lanes.outboxes[r.Lane].add(pending) })
	}
}

// Retract drops the previews of all that the shard has queued so far. A command that hides something
// calls it, so that a push which leaves the queue after that command's reply is read afresh.
func (d *Dispatcher) Retract(tx *timeline.Tx) {
	if lanes := d.lanesOf(tx); lanes != nil {
		lanes.retractions.Add(1)
	}
}

func deliveryQueue(shard int, lane Lane) timeline.Timeline {
	return timeline.Timeline{Owner: timeline.ShardOwner(shard), Name: lane.String()}
}

// duty is one entry of a delivery queue.
type duty struct {
	part
	retractions uint64 // the shard's count when Preview was made

	placed sync.Once
	shards []int // of each target
}

// part is a duty for some of its targets.
type part struct {
	Seq     uint64   `json:"seq"`
	Route   string   `json:"route"`
	Targets []string `json:"targets"`
	Parcel
	queued time.Time
}

func (d *duty) encode() []byte {
	w := codec.New(32 + len(d.Payload) + 24*len(d.Targets)).Text(d.Route).Bytes(d.Payload).Uint(uint64(len(d.Targets)))
	for _, target := range d.Targets {
		w = w.Text(target)
	}
	return w
}

func decodeDuty(e timeline.Event) *duty {
	r := codec.Reader(e.Body)
	d := &duty{part: part{Seq: e.Seq, queued: e.ID.Time(), Route: r.Text(), Parcel: Parcel{Payload: r.Bytes()}}}
	d.Targets = make([]string, min(r.Uint(), maxDutyTargets))
	for i := range d.Targets {
		d.Targets[i] = r.Text()
	}
	return d
}

// delivery is a run of one source shard's duties, cut down to the targets in one other shard.
type delivery struct {
	Source int    `json:"source"`
	Target int    `json:"target"`
	Lane   Lane   `json:"lane"`
	Parts  []part `json:"parts"`
}

// markKey names the target's record of the last duty that it took from this source and lane.
func (in *delivery) markKey() timeline.Key {
	return timeline.ShardOwner(in.Target).Key(fmt.Sprintf("mark/%s/%d", in.Lane, in.Source))
}

func (d *Dispatcher) planDelivery(in *delivery) timeline.Plan {
	plan := timeline.Plan{Slot: timeline.Slot(in.Target), Class: in.Lane, Needs: []timeline.Key{in.markKey()}}
	for _, p := range in.Parts {
		plan.Weight += len(p.Targets)
		if route := d.routes[p.Route]; route != nil && route.Needs != nil {
			for _, target := range p.Targets {
				plan.Needs = route.Needs(plan.Needs, target, p.Payload)
			}
		}
	}
	return plan
}

// land is what makes delivery exactly once: the mark commits with the events, and whatever is at or
// below it is skipped. A source sends nothing before all earlier duties are confirmed, so none is jumped.
func (d *Dispatcher) land(tx *timeline.Tx, in *delivery) (struct{}, error) {
	record := codec.Reader(tx.Get(in.markKey()))
	mark := record.Uint()
	for _, p := range in.Parts {
		if p.Seq <= mark {
			continue
		}
		route := d.routes[p.Route]
		if route == nil {
			return struct{}{}, fmt.Errorf("this version has no route %q", p.Route)
		}
		for _, target := range p.Targets {
			route.Land(tx, target, p.Parcel)
		}
		mark = p.Seq
	}
	tx.Put(in.markKey(), codec.New(8).Uint(mark))
	return struct{}{}, nil
}
