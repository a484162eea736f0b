package timeline_test

import (
	"context"
	"fmt"

	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/timeline"
)

// This consumer adds each shop's sales to its total, exactly once, and drops them.
func ExampleConsumer() {
	ctx, store := context.Background(), must(pebble.InMemory())
	defer store.Close()
	db := timeline.New(store, timeline.Options{})
	sales := timeline.Declare(db, timeline.Kind[int]{Name: "sales", Author: timeline.Nobody[int]})
	type checkpoint struct {
		Shop string
		Seq  uint64
	}
	totals := make(chan int, 1)
	var adder *timeline.Consumer[int, checkpoint]
	adder = timeline.NewConsumer(db, timeline.ConsumerSpec[int, checkpoint]{
		Name: "sales.add", Lane: timeline.Bulk, TrimEvery: 1,
		Log: func(_ timeline.Source, at checkpoint) (timeline.Timeline[int], uint64) {
			return sales.Of(at.Shop), at.Seq
		},
		Turn: func(ctx context.Context, at checkpoint) (timeline.Step[checkpoint], error) {
			return timeline.Read(ctx, db, func(v *timeline.View) (timeline.Step[checkpoint], error) {
				step, sum := timeline.Step[checkpoint]{Next: at}, 0
				for _, sale := range adder.Batch(v, at, 100) {
					step.Next.Seq, sum = sale.Seq, sum+sale.Value
				}
				step.Commit = func(tx *timeline.Tx) error {
					key := sales.Owner(at.Shop).Key("total")
					total, _ := timeline.GetJSON[int](tx, key)
					timeline.PutJSON(tx, key, total+sum)
					tx.After(func() { totals <- total + sum })
					return nil
				}
				return step, nil
			})
		},
	})
	must(0, db.Start(ctx))
	defer db.Close()

	must(0, db.Do(ctx, timeline.Plan{Slot: sales.Owner("kiosk").Slot()}, func(tx *timeline.Tx) error {
		for _, amount := range []int{3, 4} {
			adder.Wake(tx, checkpoint{"kiosk", sales.Add(tx, "kiosk", amount).Seq - 1})
		}
		return nil
	}))
	fmt.Println(<-totals)
	// Output: 7
}
