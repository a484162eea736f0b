package archive

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/timeline"
)

// A read goes to the store, and looks further only for an event that is missing. It then reads the row again
// with or after the stub, since a command may have moved it from the one to the other.

// maxTries allows for objects that are replaced between the reading of their stub and their own.
const maxTries = 3

func whileReplaced(read func() error) (err error) {
	for range maxTries {
		err = read()
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// Get implements timeline.Reader.
func (a *Archive) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	values, err := a.Store.Get(ctx, keys...)
	var missing []int
	for i, value := range values {
		if value != nil {
			continue
		}
		if _, _, isEvent := a.eventAt(keys[i]); isEvent {
			missing = append(missing, i)
		}
	}
	if err == nil && len(missing) > 0 {
		err = whileReplaced(func() error { return a.fill(ctx, keys, values, missing) })
	}
	if err != nil {
		return nil, err
	}
	return values, nil
}

// fill reads the events at some indexes of keys.
func (a *Archive) fill(ctx context.Context, keys []timeline.Key, values [][]byte, indexes []int) error {
	var again []timeline.Key
	inBucket := map[bucket][]int{}
	for _, i := range indexes {
		b, _, _ := a.eventAt(keys[i])
		again, inBucket[b] = append(again, keys[i]), append(inBucket[b], i)
	}
	buckets := slices.Collect(maps.Keys(inBucket))
	for _, b := range buckets {
		again = append(again, b.stubKey())
	}
	found, err := a.Store.Get(ctx, again...)
	if err != nil {
		return err
	}
	for n, i := range indexes {
		values[i] = found[n]
	}
	var all errgroup.Group
	all.SetLimit(maxDownloads)
	for n, b := range buckets {
		st := decodeStub(found[len(indexes)+n])
		cold := slices.DeleteFunc(inBucket[b], func(i int) bool { return values[i] != nil || !st.holds(seqOf(keys[i].Row)) })
		if len(cold) == 0 {
			continue
		}
		all.Go(func() error {
			held, err := a.objects.get(ctx, st.stubHeader)
			for _, i := range cold {
				values[i] = slices.Clone(held[seqOf(keys[i].Row)])
			}
			return err
		})
	}
	return all.Wait()
}

func seqOf(row string) uint64 { return uint64(timeline.RowID(row)) }

// Scan implements timeline.Reader. Only a range that starts and ends at events finds archived ones.
func (a *Archive) Scan(ctx context.Context, r timeline.Range) ([]timeline.Row, error) {
	rows, err := a.Store.Scan(ctx, r)
	b, first, isEvent := a.eventAt(r.Partition.Key(r.From))
	if err != nil || !isEvent || len(r.Until) != len(r.From) {
		return rows, err
	}
	asked := timeline.Span{First: first, Last: min(seqOf(r.Until)-1, b.span().Last)}
	if uint64(len(rows)) == asked.Len() {
		return rows, nil
	}
	var all events
	err = whileReplaced(func() (err error) {
		all, err = a.read(ctx, b, asked)
		return err
	})
	rows = nil
	for _, seq := range slices.Sorted(maps.Keys(all)) {
		rows = append(rows, timeline.Row{Row: b.timeline.EventKey(seq).Row, Value: all[seq]})
	}
	if r.Reverse {
		slices.Reverse(rows)
	}
	return rows[:min(len(rows), r.Limit)], err
}

// read returns some of a bucket's events, from either tier.
func (a *Archive) read(ctx context.Context, b bucket, asked timeline.Span) (events, error) {
	stored, err := a.Store.Get(ctx, b.stubKey())
	if err != nil {
		return nil, err
	}
	st := decodeStub(stored[0])
	all, err := a.readStored(ctx, b, asked)
	var cold events
	for seq := asked.First; seq <= asked.Last && err == nil; seq++ {
		if all[seq] != nil || !st.holds(seq) {
			continue
		}
		if cold == nil {
			cold, err = a.objects.get(ctx, st.stubHeader)
		}
		all[seq] = slices.Clone(cold[seq])
	}
	if err != nil {
		return nil, err
	}
	return all, nil
}

func (a *Archive) readStored(ctx context.Context, b bucket, asked timeline.Span) (events, error) {
	from := b.timeline.EventKey(asked.First)
	rows, err := a.Store.Scan(ctx, timeline.Range{Partition: from.Partition, From: from.Row, Until: b.timeline.EventKey(asked.Last + 1).Row, Limit: timeline.BucketSize})
	all := make(events, len(rows))
	for _, row := range rows {
		all[seqOf(row.Row)] = row.Value
	}
	return all, err
}

// readHeld returns the events that a stub holds.
func (a *Archive) readHeld(ctx context.Context, st *stub) (events, error) {
	inObject, err := a.objects.get(ctx, st.stubHeader)
	held := make(events, len(st.held))
	for _, e := range st.held {
		held[e.seq] = slices.Clone(inObject[e.seq])
	}
	return held, err
}

// Walk implements timeline.Store. It shows archived events as rows, and nothing of the archive's own, so what it
// shows is a whole store that needs no archive.
func (a *Archive) Walk(ctx context.Context, from timeline.Partition, visit func(timeline.Key, []byte) error) error {
	a.walks.Add(1)
	defer a.walks.Add(-1)
	var pending []timeline.Write // the last stub's events, which go in order among the rows after it
	flush := func(next timeline.Key) error {
		for ; len(pending) > 0 && (pending[0].Key.Partition != next.Partition || pending[0].Key.Row <= next.Row); pending = pending[1:] {
			if pending[0].Key == next {
				continue
			}
			if err := visit(pending[0].Key, pending[0].Value); err != nil {
				return err
			}
		}
		return nil
	}
	err := a.Store.Walk(ctx, from, func(key timeline.Key, value []byte) error {
		err := flush(key)
		b, isStub := a.stubAt(key)
		switch {
		case err != nil, key.Partition.Valid() && key.Partition == tasksOf(key.Partition.Slot()):
		case isStub:
			pending, err = a.expand(ctx, b, decodeStub(value))
		default:
			err = visit(key, value)
		}
		return err
	})
	if err != nil {
		return err
	}
	return flush(timeline.Key{})
}

func (a *Archive) expand(ctx context.Context, b bucket, st *stub) (rows []timeline.Write, _ error) {
	all, err := a.readHeld(ctx, st)
	if errors.Is(err, fs.ErrNotExist) { // another node has replaced it
		all, err = a.read(ctx, b, b.span())
	}
	for _, seq := range slices.Sorted(maps.Keys(all)) {
		rows = append(rows, timeline.Write{Key: b.timeline.EventKey(seq), Value: all[seq]})
	}
	return rows, err
}
