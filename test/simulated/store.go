package simulated

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/timeline"
)

// partitions keep what Cassandra would: of two writes, the one with the higher stamp.
type partitions map[timeline.Partition]*partition

type partition struct {
	cells  map[string]stamped
	ranges []stamped // that were deleted
}

type stamped struct {
	timeline.Write
	stamp int64
}

func (w stamped) deletes(other stamped) bool {
	return w.Key.Row <= other.Key.Row && other.Key.Row < w.Until && w.stamp >= other.stamp
}

func (all partitions) apply(w stamped) {
	p := all[w.Key.Partition]
	if p == nil {
		p = &partition{cells: map[string]stamped{}}
		all[w.Key.Partition] = p
	}
	if w.Until != "" {
		p.ranges = append(p.ranges, w)
		maps.DeleteFunc(p.cells, func(_ string, cell stamped) bool { return w.deletes(cell) })
	} else if w.stamp > p.cells[w.Key.Row].stamp && !slices.ContainsFunc(p.ranges, func(r stamped) bool { return r.deletes(w) }) {
		p.cells[w.Key.Row] = w
	}
}

func (all partitions) cells(p timeline.Partition) map[string]stamped {
	if all[p] == nil {
		return nil
	}
	return all[p].cells
}

// Write implements journal.Table. Its partitions land in two lots, so that readers meet part of a stage.
func (m *Machine) Write(ctx context.Context, writes []timeline.Write, stamp int64) error {
	var lots [2][]stamped
	for _, w := range writes {
		lot := (int64(w.Key.Partition.Slot()) + int64(len(w.Key.Partition)) + stamp) % 2
		w.Value = bytes.Clone(w.Value)
		lots[lot] = append(lots[lot], stamped{w, stamp})
	}
	for _, lot := range lots {
		if err := m.write(ctx, func() {
			for _, w := range lot {
				m.partitions.apply(w)
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

// Get implements timeline.Reader.
func (m *Machine) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	values := make([][]byte, len(keys))
	err := m.read(ctx, func() {
		for i, key := range keys {
			values[i] = bytes.Clone(m.partitions.cells(key.Partition)[key.Row].Value)
		}
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// Scan implements timeline.Reader.
func (m *Machine) Scan(ctx context.Context, r timeline.Range) (rows []timeline.Row, _ error) {
	err := m.read(ctx, func() {
		rows = nil
		for row, cell := range m.partitions.cells(r.Partition) {
			if cell.Value != nil && row >= r.From && (r.Until == "" || row < r.Until) {
				rows = append(rows, timeline.Row{Row: row, Value: bytes.Clone(cell.Value)})
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if slices.SortFunc(rows, func(a, b timeline.Row) int { return strings.Compare(a.Row, b.Row) }); r.Reverse {
		slices.Reverse(rows)
	}
	return rows[:min(len(rows), max(r.Limit, 0))], nil
}

// Read implements journal.Table.
func (m *Machine) Read(ctx context.Context, id journal.RowID) (row journal.Row, err error) {
	err = m.read(ctx, func() { row = m.journals[id] })
	return row, err
}

// Writer implements journal.Table.
func (m *Machine) Writer(ctx context.Context, id journal.RowID) (string, error) {
	row, err := m.Read(ctx, id)
	return row.Writer, err
}

// Rename implements journal.Table.
func (m *Machine) Rename(ctx context.Context, id journal.RowID, from, to string) error {
	return m.write(ctx, func() {
		if row := m.journals[id]; row.Writer == from {
			row.Writer = to
			m.journals[id] = row
		}
	})
}

// Replace implements journal.Table.
func (m *Machine) Replace(ctx context.Context, id journal.RowID, from, to journal.Row) (held bool, err error) {
	is := func(row journal.Row) bool {
		return m.journals[id].Writer == row.Writer && m.journals[id].Stamp == row.Stamp
	}
	replace := func() {
		if is(from) {
			m.journals[id] = to
		}
	}
	err = m.request(ctx, func() { replace(); held = is(to) }, replace)
	return held, err
}

// record is a node's announcement.
type record struct {
	body    []byte
	expires time.Time
}

func (m *Machine) register(ctx context.Context, change func()) error {
	if m.faults.Load().NoRegistry {
		<-ctx.Done()
		return errTimeout
	}
	return m.write(ctx, change)
}

// Announce implements cluster.Registry.
func (m *Machine) Announce(ctx context.Context, id string, body []byte, life time.Duration) error {
	return m.register(ctx, func() { m.records[id] = record{body, time.Now().Add(life)} })
}

// Withdraw implements cluster.Registry.
func (m *Machine) Withdraw(ctx context.Context, id string) error {
	return m.register(ctx, func() { delete(m.records, id) })
}

// Announced implements cluster.Registry.
func (m *Machine) Announced(ctx context.Context) (bodies [][]byte, err error) {
	err = m.read(ctx, func() {
		bodies = nil
		maps.DeleteFunc(m.records, func(_ string, r record) bool { return time.Now().After(r.expires) })
		for _, id := range slices.Sorted(maps.Keys(m.records)) {
			bodies = append(bodies, m.records[id].body)
		}
	})
	return bodies, err
}

// Journals implements cluster.Registry.
func (m *Machine) Journals() *journal.Journals { return m.all }

// Claim implements timeline.Store.
func (m *Machine) Claim(ctx context.Context, shard int) (timeline.Journal, error) {
	return m.all.Claim(ctx, shard)
}

// Sharding implements timeline.Store.
func (m *Machine) Sharding() timeline.Sharding { return m.all.Sharding() }

// Format implements cluster.Store. A world begins in the newest.
func (*Machine) Format(context.Context) (int, error) { return timeline.Format, nil }

// RaiseFormat implements cluster.Store.
func (*Machine) RaiseFormat(context.Context, int) error { return errors.ErrUnsupported }

// Walk implements timeline.Store, which needs it for search and the offline tools.
func (*Machine) Walk(context.Context, timeline.Partition, func(timeline.Key, []byte) error) error {
	return errors.ErrUnsupported
}

// Local implements timeline.Reader.
func (*Machine) Local() bool { return false }

// Atomic implements timeline.Store.
func (*Machine) Atomic() bool { return false }

// Replicated implements journal.Table.
func (*Machine) Replicated() bool { return true }

// Spill implements timeline.Store.
func (*Machine) Spill() {}
