package survey

import (
	"context"

	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
)

// Upgrade is a pass that is made once, over what earlier releases stored.
type Upgrade struct {
	// Name is stored, and never changes.
	Name string
	// Done is the row that is written once the pass has finished.
	Done timeline.Key
	Find Finder
	// Finish runs after the last row, and before Done is written.
	Finish func(context.Context) error
}

type upgrader struct {
	Upgrade
	engine *timeline.Engine
	store  timeline.Store
	// isNew says that the store held nothing when this node started, and so needs no pass.
	isNew bool
	// touch is an empty command. Once a shard has answered it, all of that shard's earlier commits can be read.
	touch *timeline.Command[timeline.Slot, struct{}]
	// save stores the checkpoint, and finish the row at Done.
	save   *timeline.Command[[]byte, struct{}]
	finish *timeline.Command[struct{}, struct{}]
}

// Once has the leader of the first shard make the pass in the background. After a failure or a restart it goes
// on from its checkpoint. Once is called before the engine leads any shard.
func Once(ctx context.Context, engine *timeline.Engine, store timeline.Store, upgrade Upgrade) error {
	newest, err := timeline.NewestID(ctx, store, store.Sharding())
	if err != nil {
		return err
	}
	u := &upgrader{Upgrade: upgrade, engine: engine, store: store, isNew: newest == 0}
	u.defineCommands()
	engine.WhileLeading(func(term *timeline.Term) func(context.Context) {
		return func(ctx context.Context) {
			for wait := leadPoll; term.Shard == 0 && clock.Sleep(ctx, wait); {
				if !engine.Leads(term.Shard) {
					continue
				}
				err := u.run(ctx)
				if err == nil || ctx.Err() != nil {
					return
				}
				engine.Log().Warn("the upgrade's pass over the store failed, and will go on", zap.String("for", u.Name), zap.Error(err))
				wait = retryAfter
			}
		}
	})
	return nil
}

// checkpointKey holds the partition that the pass has reached. It belongs to a shard so that a migration
// leaves it behind, since another store walks in another order.
func (u *upgrader) checkpointKey() timeline.Key {
	return timeline.ShardOwner(0).Key("upgrade/" + u.Name)
}

func (u *upgrader) defineCommands() {
	prefix := "upgrade." + u.Name
	u.touch = timeline.Define(&timeline.DB{Engine: u.engine}, prefix+".touch", func(slot *timeline.Slot) timeline.Plan { return timeline.Plan{Slot: *slot, Lane: timeline.Bulk} },
		func(*timeline.Tx, *timeline.Slot) (struct{}, error) { return struct{}{}, nil })
	u.save = timeline.Define(&timeline.DB{Engine: u.engine}, prefix+".save", func(*[]byte) timeline.Plan { return timeline.Plan{Lane: timeline.Bulk} },
		func(tx *timeline.Tx, reached *[]byte) (struct{}, error) {
			if len(*reached) == 0 {
				tx.Delete(u.checkpointKey())
			} else {
				tx.Put(u.checkpointKey(), *reached)
			}
			return struct{}{}, nil
		})
	u.finish = timeline.Define(&timeline.DB{Engine: u.engine}, prefix+".finish", func(*struct{}) timeline.Plan {
		return timeline.Plan{Slot: u.Done.Partition.Slot(), Lane: timeline.Bulk}
	},
		func(tx *timeline.Tx, _ *struct{}) (struct{}, error) {
			tx.Put(u.Done, nil)
			return struct{}{}, nil
		})
}

func (u *upgrader) run(ctx context.Context) error {
	stored, err := u.store.Get(ctx, u.Done, u.checkpointKey())
	if err != nil || stored[0] != nil {
		return err
	}
	if !u.isNew {
		if err := u.pass(ctx, timeline.Partition(stored[1])); err != nil {
			return err
		}
	}
	_, err = u.finish.Do(ctx, &struct{}{})
	return err
}

func (u *upgrader) pass(ctx context.Context, from timeline.Partition) error {
	log := u.engine.Log().With(zap.String("for", u.Name))
	log.Info("passing once over what earlier releases stored", zap.Bool("resumed", from != ""))
	for shard := range u.engine.Shards() {
		if _, err := u.touch.Do(ctx, new(timeline.Slot(shard))); err != nil {
			return err
		}
	}
	save := func(reached timeline.Partition) error {
		_, err := u.save.Do(ctx, new([]byte(reached)))
		return err
	}
	if err := walk(ctx, u.store, from, u.Find, save); err != nil {
		return err
	}
	if err := u.Finish(ctx); err != nil {
		return err
	}
	log.Info("the pass over what earlier releases stored has finished")
	return save("") // the checkpoint may name a user, who could be erased
}
