package push

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// While nobody has a device, a message costs push one look at a row in its writer's cache: the switch.
// A shard reads that of its first slot. Every slot has a copy, so that any number of shards finds one.
//
//   - A registration stores its device, and then turns on each switch that is not plainly on.
//   - To turn them off, a job marks them as its own, sees that there is no device, and then turns off those
//     that still have its mark. A registration that it did not see comes after the marks, and undoes them.
type switches struct {
	db     *timeline.DB
	change *timeline.Command[switchChange, api.Empty]
	review *timeline.Job[review]
}

// switchState is stored unless the switch is off.
type switchState struct {
	// closer is the review that has marked it.
	closer timeline.ID
}

type switchChange struct {
	Shard timeline.Slot `json:"shard"`
	// Of is the number of shards that it was meant for.
	Of int `json:"of"`
	// Closer is zero to turn it on.
	Closer timeline.ID `json:"closer,omitzero"`
	Off    bool        `json:"off,omitzero"`
}

// review is the job that follows a slot's first device, or its last.
type review struct {
	ID timeline.ID `json:"id"`
}

func newSwitches(db *timeline.DB) *switches {
	sw := &switches{db: db}
	sw.change = timeline.Define(db, "push.switch", func(in *switchChange) timeline.Plan {
		return timeline.Plan{Slot: in.Shard, Weight: timeline.Slots / db.Shards() / 8}
	}, func(tx *timeline.Tx, in *switchChange) (api.Empty, error) {
		if in.Of != db.Shards() {
			return api.Empty{}, timeline.ErrUnavailable
		}
		return changeSwitch(tx, in)
	})
	sw.review = timeline.NewJob(db, "push.review", timeline.Notify, func(ctx context.Context, r review) (timeline.Slice, error) {
		return timeline.Slice{}, sw.runReview(ctx, r.ID)
	})
	return sw
}

func firstSlot(tx *timeline.Tx) timeline.Slot { return timeline.Slot(tx.Shard()) }

func isOn(tx *timeline.Tx) bool { return tx.Get(switchKey(firstSlot(tx))) != nil }

func changeSwitch(tx *timeline.Tx, in *switchChange) (api.Empty, error) {
	was := codec.Decode[switchState](tx.Get(switchKey(in.Shard)))
	if in.Off && was.closer != in.Closer || in.Closer != 0 && !isOn(tx) {
		return api.Empty{}, nil
	}
	for slot := range timeline.Slot(timeline.Slots) {
		switch {
		case !tx.Holds(slot):
		case in.Off:
			tx.Delete(switchKey(slot))
		default:
			tx.Put(switchKey(slot), codec.Encode(switchState{in.Closer}))
		}
	}
	return api.Empty{}, nil
}

// count changes how many of a slot's users have devices.
func (sw *switches) count(tx *timeline.Tx, slot timeline.Slot, change int64) {
	was := usersIn(tx, slot)
	now := max(was+change, 0)
	putUsers(tx, slot, now)
	if was == 0 || now == 0 {
		sw.review.Start(tx, slot, review{tx.NewID(slot)})
	}
}

func putUsers(tx *timeline.Tx, slot timeline.Slot, users int64) {
	if users == 0 {
		tx.Delete(usersKey(slot))
	} else {
		tx.Put(usersKey(slot), codec.Encode(users))
	}
}

// firstSlots returns slots 0 to n-1.
func firstSlots(n int) (all []timeline.Slot) {
	for slot := range timeline.Slot(n) {
		all = append(all, slot)
	}
	return all
}

func (sw *switches) changeAll(ctx context.Context, shards []timeline.Slot, change switchChange) error {
	var commands errgroup.Group
	for _, shard := range shards {
		in := change
		in.Shard = shard
		commands.Go(func() error { _, err := sw.change.Do(ctx, &in); return err })
	}
	return commands.Wait()
}

// turnOn looks at each shard's switch. A thorough look reads every slot's copy, since a change of sharding
// between two commands can leave one shard's copies different.
func (sw *switches) turnOn(ctx context.Context, thorough bool) error {
	sharding := sw.db.Sharding()
	looked := sharding.Shards
	if thorough && sharding.Changed() {
		looked = timeline.Slots
	}
	doubtful, err := timeline.Read(ctx, sw.db, func(v *timeline.View) (shards []timeline.Slot, _ error) {
		for slot, state := range timeline.Map(v, firstSlots(looked), func(slot timeline.Slot) []byte { return v.Get(switchKey(slot)) }) {
			if state == nil || codec.Decode[switchState](state).closer != 0 {
				shards = append(shards, timeline.Slot(slot%sharding.Shards))
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(shards))), nil
	})
	if err != nil {
		return err
	}
	return sw.changeAll(ctx, doubtful, switchChange{Of: sharding.Shards})
}

// anyDevice looks at the slots a few at a time, from one that is likely to have some.
func (sw *switches) anyDevice(ctx context.Context, from timeline.Slot) (bool, error) {
	keys := make([]timeline.Key, timeline.Slots)
	for i := range timeline.Slot(timeline.Slots) {
		keys[i] = usersKey((from + i) % timeline.Slots)
	}
	for some := range slices.Chunk(keys, 32) {
		counts, err := sw.db.Get(ctx, some...)
		if err != nil || slices.ContainsFunc(counts, func(count []byte) bool { return count != nil }) {
			return true, err
		}
	}
	return false, nil
}

func (sw *switches) runReview(ctx context.Context, id timeline.ID) error {
	shards := sw.db.Shards()
	needed, err := sw.anyDevice(ctx, id.Slot())
	if err == nil && !needed {
		if err := sw.changeAll(ctx, firstSlots(shards), switchChange{Of: shards, Closer: id}); err != nil {
			return err
		}
		needed, err = sw.anyDevice(ctx, id.Slot())
	}
	switch {
	case err != nil:
		return err
	case needed:
		return sw.turnOn(ctx, true)
	}
	return sw.changeAll(ctx, firstSlots(shards), switchChange{Of: shards, Closer: id, Off: true})
}
