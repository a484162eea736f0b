package timeline

import (
	"context"
	"sync/atomic"
)

// Work is counted in rows. A row that is read or written is one, and these put all else on that scale.
const (
	bytesPerWork = 2 << 10
	// targetWork is about the rows that a landing touches. The sender pays for them, though they are written later.
	targetWork = 4
)

// Meter is a context that adds up the work done under it: by [Read], and by the commands of [Command.Do] and
// [Command.Bind], on whichever node they run. Jobs that those commands start are not counted.
type Meter struct {
	context.Context
	work atomic.Int64
}

type meterKey struct{}

// Value implements context.Context.
func (m *Meter) Value(key any) any {
	if key == (meterKey{}) {
		return m
	}
	return m.Context.Value(key)
}

// Work returns the total so far.
func (m *Meter) Work() int { return int(m.work.Load()) }

// AddWork adds to a context's meter, if it has one. A handler calls it for work that is no row of the store.
func AddWork(ctx context.Context, work int) { meterOf(ctx).add(work) }

func meterOf(ctx context.Context) *Meter {
	m, _ := ctx.Value(meterKey{}).(*Meter)
	return m
}

// add also reaches the meters that this one is within.
func (m *Meter) add(work int) {
	for ; m != nil; m = meterOf(m.Context) {
		m.work.Add(int64(work))
	}
}

func workOf(value []byte) int { return 1 + len(value)/bytesPerWork }

// scanWork counts a scan that finds nothing as one row.
func scanWork(rows []Row) (work int) {
	for _, row := range rows {
		work += workOf(row.Value)
	}
	return max(work, 1)
}
