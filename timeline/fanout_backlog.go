package timeline

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// A lane's queue is first in, first out, so one source with many targets could fill it for everyone.
// Such a source gets a backlog of its own instead, which a consumer feeds to the lane a slice at a time.
//
//   - While a source has a backlog, all that it sends joins it.
//   - A slice waits until the lane has delivered all that was queued before it. So sources take turns,
//     and a slice may land in its own shard at once without overtaking anything of its source's.
//   - A slice is a run of sends to some of their targets, so that one commit lands the whole run in a
//     target. Each target is in one slice of the run, which keeps its order.
//   - Where commits are slow, turns are rare, and slices of one size would starve the source. So a slice
//     grows with its wait, and starts large on a store whose every turn costs several round trips.

const (
	// A send takes the lane while it is this small, or while the lane holds few landings like its own.
	fewTargets, fewLandings = 4, 256
	// A longer list of targets is stored once for all the sends in a row that have it.
	maxOwnTargets = 16

	// A slice has this much for each sliceWait that it waited, up to maxSliceGrowth times.
	sliceLandings, sliceSends = 512, 16
	sliceWait, maxSliceGrowth = 64 * time.Millisecond, 16
	// A local store's slices stay below this growth, and any other's begin at that.
	maxLocalGrowth, minRemoteGrowth = 2, 8

	// A backlog of up to this many landings is fed even while the disk is nearly full, since an erasure waits for its own.
	shortBacklog = 16 << 10

	maxRunBytes = 256 << 10 // of previews
	// defaultMaxSourceBacklog is how many sends a source may have waiting before its requests are refused.
	defaultMaxSourceBacklog = 10_000
)

// backlog is one source's waiting sends.
type backlog struct{ Timeline[waitingSend] }

const backlogKind = "backlog"

var waitingSends = Kind[waitingSend]{
	Name: backlogKind, Layout: &Layout[waitingSend]{Encode: codec.Encode[waitingSend], Decode: codec.Decode[waitingSend]},
}

func backlogOf(source Owner) backlog {
	return backlog{waitingSends.Of(source.Slot().Owner("backlog:" + source.Name()))}
}

// backlogState lasts as long as the backlog has sends.
type backlogState struct {
	list, listDigest uint64 // of the newest shared list
	retracted        uint64 // sends up to this one get no preview
}

func (b backlog) stateKey() Key { return b.Owner().Key("state") }

// listKey names a shared list of targets, by the first send that had it.
func (b backlog) listKey(list uint64) Key { return b.Owner().Lookup(fmt.Sprint("list/", list)) }

// waitingSend is an event of a backlog. It has either a shared list or its own targets.
type waitingSend struct {
	fanout  string
	payload []byte
	list    uint64
	targets []byte
}

func packTargets(targets []string) []byte {
	w := codec.New(16 * len(targets))
	for _, target := range targets {
		w = w.Text(target)
	}
	return w
}

// unpackTargets cuts the targets from one string, since each slice of a run unpacks the whole list.
func unpackTargets(r codec.Reader) (targets []string) {
	for all := string(r); len(r) > 0; {
		size := len(r.Bytes())
		end := len(all) - len(r)
		targets = append(targets, all[end-size:end])
	}
	return targets
}

// SendFrom is Send for a source, such as a group, that may have many targets. What one source sends lands
// in each target in order, and however much that is, it delays other sources by one slice at most.
// tx must hold the source, and all that it sends must go this way, on one lane.
func (f *Fanout) SendFrom(tx *Tx, source Owner, targets []string, payload, preview []byte) {
	if len(targets) == 0 {
		return
	}
	b := backlogOf(source)
	head := b.Head(tx)
	if head.Seq == head.Floor && f.laneHasRoom(tx, len(targets)) {
		f.send(tx, targets, payload, preview, false)
		return
	}
	if head.Seq-head.Floor >= f.db.maxSourceBacklog && tx.isRefusable() {
		tx.Fail(problem.Unavailable.Errorf("too much of what was sent here is still being delivered; resend with the same client_id"))
	}
	f.admit(tx, targets)
	tx.work += targetWork * len(targets)
	send := waitingSend{fanout: f.spec.Name, payload: payload, targets: packTargets(targets)}
	if len(targets) > maxOwnTargets {
		send.list, send.targets = f.shareList(tx, b, head.Seq+1, targets, xxhash.Sum64(send.targets)), nil
	}
	b.Append(tx, send)
	f.db.feeding.Wake(tx, feeding{Source: source})
}

func (f *Fanout) laneHasRoom(tx *Tx, targets int) bool {
	lanes := f.db.lanesOf(tx)
	if targets <= fewTargets || lanes == nil {
		return targets <= fewTargets
	}
	waiting := deliveryQueue(tx.Shard(), f.spec.Lane).Head(tx).Seq - lanes.deliverers[f.spec.Lane].done()
	return waiting < fewLandings && (int(waiting)+1)*targets <= fewLandings
}

// shareList stores a list unless it is the one before. It is sorted so that, under any shard count that is
// a power of two, each shard's targets lie together.
func (f *Fanout) shareList(tx *Tx, b backlog, seq uint64, targets []string, digest uint64) (list uint64) {
	state := codec.Decode[backlogState](tx.Get(b.stateKey()))
	if state.list != 0 && state.listDigest == digest {
		return state.list
	}
	order := make([]uint64, len(targets)) // a target's slot backwards, and then its position
	for i, target := range targets {
		order[i] = uint64(bits.Reverse16(uint16(f.spec.Owner(target).Slot())))<<32 | uint64(i)
	}
	slices.Sort(order)
	sorted := make([]string, len(targets))
	for i, key := range order {
		sorted[i] = targets[uint32(key)]
	}
	tx.Put(b.listKey(seq), packTargets(sorted))
	state.list, state.listDigest = seq, digest
	tx.Put(b.stateKey(), codec.Encode(state))
	return seq
}

// Retract drops the previews of all that the shard has queued so far, and of the source's backlog. A command that
// hides something calls it, so that a push which leaves the queue after that command's reply is read afresh.
func (db *DB) Retract(tx *Tx, source Owner) {
	if lanes := db.lanesOf(tx); lanes != nil {
		lanes.retractions.Add(1)
	}
	b := backlogOf(source)
	if head := b.Head(tx); head.Seq > head.Floor {
		state := codec.Decode[backlogState](tx.Get(b.stateKey()))
		state.retracted = head.Seq
		tx.Put(b.stateKey(), codec.Encode(state))
	}
}

// feeding is a backlog's checkpoint. The run is the sends after the backlog's floor, through Last.
type feeding struct {
	Source Owner  `json:"source"`
	Last   uint64 `json:"last,omitzero"` // 0 between runs
	Offset int    `json:"offset,omitzero"`
	// List is the shared list that was used last, which is deleted once another follows it.
	List uint64 `json:"list,omitzero"`
	// consumed is the end of a run that a turn has finished. It is stored as the backlog's floor.
	consumed uint64
}

func (db *DB) newBacklogConsumer() *Consumer[waitingSend, feeding] {
	return NewConsumer(db, ConsumerSpec[waitingSend, feeding]{
		Name: "dispatch.feed", Lane: Live, Turn: db.feed, TrimEvery: 1,
		Log: func(_ Source, at feeding) (Timeline[waitingSend], uint64) {
			return backlogOf(at.Source).Timeline, at.consumed
		},
		OnIdle: func(tx *Tx, at feeding) {
			b := backlogOf(at.Source)
			tx.Delete(b.stateKey())
			if at.List != 0 {
				tx.Delete(b.listKey(at.List))
			}
		},
	})
}

// runSend is a send of the run, made ready.
type runSend struct {
	seq     uint64
	fanout  *Fanout
	payload []byte
	shared  bool
	targets []string

	preview []byte
	except  map[string]bool
}

// sliceAfter returns the size of a slice that has waited for the lane. It grows in sends and in targets alike:
// more sends to a target are cheap, and more targets are in more shards, which land them side by side.
func (db *DB) sliceAfter(wait time.Duration) (sends uint64, landings int) {
	least, most := float64(minRemoteGrowth), float64(maxSliceGrowth)
	if db.Local() {
		least, most = 1, maxLocalGrowth
	}
	growth := min(max(float64(wait)/float64(sliceWait), least), most)
	return uint64(sliceSends * math.Sqrt(growth)), int(sliceLandings * growth)
}

func (db *DB) feed(ctx context.Context, at feeding) (Step[feeding], error) {
	began := time.Now()
	if err := db.awaitDelivered(ctx, at.Source.Slot(), Live); err != nil {
		return Step[feeding]{}, err
	}
	sends, landings := db.sliceAfter(time.Since(began))
	return Read(ctx, db, func(v *View) (Step[feeding], error) {
		b, next := backlogOf(at.Source), at
		run, last, list := db.readRun(v, at, sends)
		var everyone []string
		if list != 0 {
			everyone, next.List = unpackTargets(v.Get(b.listKey(list))), list
		}
		from := min(at.Offset, len(everyone))
		next.Last, next.Offset = last, min(from+landings/max(len(run), 1), len(everyone))
		weight := narrow(run, everyone, from, next.Offset)
		if next.Offset == len(everyone) {
			next.Last, next.Offset, next.consumed = 0, 0, last
		}
		head := b.Head(v)
		isShort := (head.Seq-head.Floor)*uint64(max(len(everyone), maxOwnTargets)) <= shortBacklog
		return Step[feeding]{Next: next, Slice: Slice{Weight: weight, Frees: isShort, Commit: func(tx *Tx) error {
			retracted := codec.Decode[backlogState](tx.Get(b.stateKey())).retracted
			for _, send := range run {
				send.commit(tx, send.seq > retracted)
			}
			if at.List != 0 && at.List != next.List {
				tx.Delete(b.listKey(at.List))
			}
			return nil
		}}}, nil
	})
}

// readRun returns the sends of the checkpoint's run or, to begin a run, as many as may be in one, up to limit.
func (db *DB) readRun(s Source, at feeding, limit uint64) (run []*runSend, through, list uint64) {
	if at.Last != 0 {
		limit = at.Last - backlogOf(at.Source).Head(s).Floor
	}
	events, bytes := db.feeding.Batch(s, at, limit), 0
	if len(events) == 0 {
		s.Fail(problem.Unavailable.Errorf("the backlog of %s cannot be read yet", at.Source.Name()))
	}
	for i, send := range Map(s, events, func(e Event[waitingSend]) *runSend { return db.ready(s, e) }) {
		own := events[i].Value.list
		if own != 0 && list != 0 && own != list || at.Last == 0 && bytes >= maxRunBytes {
			break
		}
		through, list = events[i].Seq, cmp.Or(own, list)
		if send != nil {
			run, bytes = append(run, send), bytes+len(send.preview)
		}
	}
	return run, through, list
}

// ready returns nil for a send that a repair has left blank.
func (db *DB) ready(s Source, e Event[waitingSend]) *runSend {
	stored := e.Value
	f := db.fanouts[stored.fanout]
	if f == nil {
		if !e.Empty {
			s.Fail(problem.FromNewerVersion("the fan-out " + stored.fanout))
		}
		return nil
	}
	send := &runSend{seq: e.Seq, fanout: f, payload: stored.payload, shared: stored.list != 0, targets: unpackTargets(stored.targets)}
	if send.shared && f.spec.Preview != nil {
		send.preview, send.except = f.spec.Preview(s, stored.payload)
	}
	return send
}

// narrow leaves each send with its targets in everyone[from:to], and returns their number. Those that are
// not in everyone at all go with the first slice.
func narrow(run []*runSend, everyone []string, from, to int) (landings int) {
	for _, send := range run {
		if send.shared {
			send.targets = everyone[from:to]
		} else {
			send.targets = slices.DeleteFunc(send.targets, func(target string) bool {
				i := slices.Index(everyone, target)
				return i < 0 && from > 0 || i >= 0 && (i < from || i >= to)
			})
		}
		landings += len(send.targets)
	}
	return landings
}

func (send *runSend) commit(tx *Tx, withPreview bool) {
	var plain, previewed []string
	for _, target := range send.targets {
		if withPreview && !send.except[target] {
			previewed = append(previewed, target)
		} else {
			plain = append(plain, target)
		}
	}
	send.fanout.send(tx, previewed, send.payload, send.preview, true)
	send.fanout.send(tx, plain, send.payload, nil, true)
}
