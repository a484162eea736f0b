package survey

import (
	"context"

	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/clock"
	"github.com/imserver/imserver/internal/core"
)

// Upgrade is a pass that is made once, over what earlier releases stored.
type Upgrade struct {
	// Name is stored, and never changes.
	Name string
	// Done is the row that is written once the pass has finished.
	Done core.Key
	Find Finder
	// Finish runs after the last row, and before Done is written.
	Finish func(context.Context) error
}

type upgrader struct {
	Upgrade
	engine *core.Engine
	store  core.Store
	// isNew says that the store held nothing when this node started, and so needs no pass.
	isNew bool
	// touch is an empty command. Once a shard has answered it, all of that shard's earlier commits can be read.
	touch *core.Command[core.Slot, struct{}]
	// save stores the checkpoint, and finish the row at Done.
	save   *core.Command[[]byte, struct{}]
	finish *core.Command[struct{}, struct{}]
}

// Once has the leader of the first shard make the pass in the background. After a failure or a restart it goes
// on from its checkpoint. Once is called before the engine leads any shard.
func Once(ctx context.Context, engine *core.Engine, store core.Store, upgrade Upgrade) error {
	newest, err := core.NewestID(ctx, store, store.Sharding())
	if err != nil {
		return err
	}
	u := &upgrader{Upgrade: upgrade, engine: engine, store: store, isNew: newest == 0}
	u.defineCommands()
	engine.WhileLeading(func(term *core.Term) func(context.Context) {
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
func (u *upgrader) checkpointKey() core.Key { return core.ShardOwner(0).Key("upgrade/" + u.Name) }

func (u *upgrader) defineCommands() {
	prefix := "upgrade." + u.Name
	u.touch = core.Define(u.engine, prefix+".touch", func(slot *core.Slot) core.Plan { return core.Plan{Slot: *slot, Lane: core.Bulk} },
		func(*core.Tx, *core.Slot) (struct{}, error) { return struct{}{}, nil })
	u.save = core.Define(u.engine, prefix+".save", func(*[]byte) core.Plan { return core.Plan{Lane: core.Bulk} },
		func(tx *core.Tx, reached *[]byte) (struct{}, error) {
			if len(*reached) == 0 {
				tx.Delete(u.checkpointKey())
			} else {
				tx.Put(u.checkpointKey(), *reached)
			}
			return struct{}{}, nil
		})
	u.finish = core.Define(u.engine, prefix+".finish", func(*struct{}) core.Plan { return core.Plan{Slot: u.Done.Partition.Slot(), Lane: core.Bulk} },
		func(tx *core.Tx, _ *struct{}) (struct{}, error) {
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
		if err := u.pass(ctx, core.Partition(stored[1])); err != nil {
			return err
		}
	}
	_, err = u.finish.Do(ctx, &struct{}{})
	return err
}

func (u *upgrader) pass(ctx context.Context, from core.Partition) error {
	log := u.engine.Log().With(zap.String("for", u.Name))
	log.Info("passing once over what earlier releases stored", zap.Bool("resumed", from != ""))
	for shard := range u.engine.Shards() {
		if _, err := u.touch.Do(ctx, new(core.Slot(shard))); err != nil {
			return err
		}
	}
	save := func(reached core.Partition) error {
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
