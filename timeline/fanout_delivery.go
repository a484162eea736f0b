package timeline

import (
	"fmt"
	"time"

	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// duty is one entry of a delivery queue.
type duty struct {
	dutyPart
	retractions uint64 // the shard's count when Preview was made
	// shards has that of each target, or only one if they are all in it.
	shards []int
}

// place finds the shards of a duty's targets. Those of an unknown fan-out go to the first, which refuses
// them and so raises the alarm.
func (db *DB) place(whole *duty, sharding Sharding) *duty {
	fanout := db.fanouts[whole.Fanout]
	if fanout == nil || sharding.Shards == 1 {
		whole.shards = []int{0}
		return whole
	}
	for _, target := range whole.Targets {
		whole.shards = append(whole.shards, fanout.spec.Owner(target).Slot().Shard(sharding.Shards))
	}
	return whole
}

func (d *duty) targetsIn(shard int) (targets []string) {
	if len(d.shards) == 1 && d.shards[0] == shard {
		return d.Targets
	}
	for i, placed := range d.shards {
		if placed == shard {
			targets = append(targets, d.Targets[i])
		}
	}
	return targets
}

// dutyPart is a duty for some of its targets.
type dutyPart struct {
	Seq     uint64   `json:"seq"`
	Fanout  string   `json:"route"`
	Targets []string `json:"targets"`
	Payload []byte   `json:"payload"`
	Preview []byte   `json:"preview,omitzero"`
	queued  time.Time
}

func (d *duty) encode() []byte {
	w := codec.New(32 + len(d.Payload) + 24*len(d.Targets)).Text(d.Fanout).Bytes(d.Payload).Uint(uint64(len(d.Targets)))
	for _, target := range d.Targets {
		w = w.Text(target)
	}
	return w
}

func decodeDuty(e RawEvent) *duty {
	r := codec.Reader(e.Body)
	d := &duty{dutyPart: dutyPart{Seq: e.Seq, queued: e.ID.Time(), Fanout: r.Text(), Payload: r.Bytes()}}
	d.Targets = make([]string, min(r.Uint(), maxDutyTargets))
	for i := range d.Targets {
		d.Targets[i] = r.Text()
	}
	return d
}

// delivery is a run of one source shard's duties, cut down to the targets in one other shard.
type delivery struct {
	Source int        `json:"source"`
	Target int        `json:"target"`
	Lane   Lane       `json:"lane"`
	Parts  []dutyPart `json:"parts"`
	// Incarnation is that of the source's term.
	Incarnation uint64 `json:"incarnation,omitzero"`
}

// checkpointKey names the target's record of the last duty that it took from this source and lane.
func (in *delivery) checkpointKey() Key {
	return ShardOwner(in.Target).Key(fmt.Sprintf("mark/%s/%d", in.Lane, in.Source))
}

// planDelivery lets a delivery take a full disk's last room, since deletions and erasures wait for the queues to
// empty. Little is in them by then: whatever sends much does so a slice at a time, by a job that is refused.
func (db *DB) planDelivery(in *delivery) Plan {
	plan := Plan{Slot: Slot(in.Target), Lane: in.Lane, Frees: true, drains: true, Reads: []Key{in.checkpointKey()}}
	for _, p := range in.Parts {
		if fanout := db.fanouts[p.Fanout]; fanout != nil {
			fanout.addTo(&plan, p.Targets, p.Payload)
		}
	}
	return plan
}

// land is what makes delivery exactly once: the checkpoint commits with the events, and whatever is at or
// below it is skipped. A source sends nothing before all earlier duties are confirmed, so none is jumped.
// Checkpoints outlast a change of sharding, so they also stop what is left over from before one.
func (db *DB) land(tx *Tx, in *delivery) (struct{}, error) {
	if in.Incarnation != db.Incarnation() { // the store may have lost these duties, and will then number others as they were
		return struct{}{}, problem.Unavailable.Errorf("the store was restored or has failed over")
	}
	taken := codec.Decode[uint64](tx.Get(in.checkpointKey()))
	for _, p := range in.Parts {
		if p.Seq <= taken {
			continue
		}
		fanout := db.fanouts[p.Fanout]
		if fanout == nil {
			return struct{}{}, problem.FromNewerVersion("the fan-out " + p.Fanout)
		}
		for _, target := range p.Targets {
			fanout.spec.Land(tx, target, p.Payload, p.Preview)
		}
		taken = p.Seq
	}
	tx.Put(in.checkpointKey(), codec.Encode(taken))
	return struct{}{}, nil
}
