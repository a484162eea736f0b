package archive

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// bucket is the events of a timeline that share a partition.
type bucket struct {
	timeline timeline.RawTimeline
	number   uint64
}

func bucketOf(t timeline.RawTimeline, seq uint64) bucket { return bucket{t, seq / timeline.BucketSize} }

func (b bucket) span() timeline.Span {
	return timeline.Span{First: max(b.number*timeline.BucketSize, 1), Last: (b.number+1)*timeline.BucketSize - 1}
}

// isClosed reports whether a later event follows it. The newest stays in the store, for lists to show.
func (b bucket) isClosed(s timeline.Source) bool { return b.timeline.Head(s).Seq > b.span().Last }

func (b bucket) plan(weight int) timeline.Plan {
	return timeline.Plan{Slot: b.timeline.Owner.Slot(), Lane: timeline.Bulk, Weight: weight, Frees: true}
}

// eventAt returns the event that a key names, if it is of the archive's kind.
func (a *Archive) eventAt(key timeline.Key) (_ bucket, seq uint64, _ bool) {
	if !strings.HasPrefix(key.Row, a.kind) {
		return bucket{}, 0, false
	}
	t, _, isEvent := timeline.EventOf(key, nil)
	seq = uint64(timeline.RowID(key.Row))
	return bucketOf(t, seq), seq, isEvent && a.covers(t)
}

func idOf(event []byte) timeline.ID { return timeline.RowID(string(event[:min(len(event), 8)])) }

// stubSuffix sorts a stub before its bucket's events.
const stubSuffix = "$"

func (b bucket) stubKey() timeline.Key {
	return b.timeline.EventKey(b.span().Last).Partition.Key(b.timeline.Name + stubSuffix)
}

// stubAt is the inverse of stubKey.
func (a *Archive) stubAt(key timeline.Key) (bucket, bool) {
	if kind, isStub := strings.CutSuffix(key.Row, stubSuffix); !isStub || kind != a.kind {
		return bucket{}, false
	}
	b := bucket{timeline: timeline.RawTimeline{Owner: key.Partition.Owner(), Name: a.kind}}
	if key.Partition != b.timeline.Owner.Home() {
		b.number, _ = strconv.ParseUint(string(key.Partition[strings.LastIndexByte(string(key.Partition), '@')+1:]), 10, 64) // checked next
	}
	return b, b.stubKey() == key && a.covers(b.timeline)
}

// stub says which events of a bucket are in its object. A nil stub holds none.
type stub struct {
	stubHeader
	held []heldEvent // in order
}

type stubHeader struct {
	object string
	sum    uint64
	// count is the events in the object, which is stale if the stub holds fewer.
	count uint64
	// copied says that the rows have yet to leave the store.
	copied bool
}

// heldEvent has its time in Unix milliseconds, so that retention need not read the object.
type heldEvent struct {
	seq uint64
	at  int64
}

func decodeStub(value []byte) *stub {
	if value == nil {
		return nil
	}
	header, tail := codec.DecodeFront[stubHeader](value)
	st := &stub{stubHeader: header}
	for r, last := codec.Reader(tail), (heldEvent{}); len(r) > 0; {
		last = heldEvent{last.seq + r.Uint(), last.at + int64(r.Uint())}
		st.held = append(st.held, last)
	}
	return st
}

func (b bucket) stub(s timeline.Source) *stub { return decodeStub(s.Get(b.stubKey())) }

// putStub deletes one that holds nothing.
func (b bucket) putStub(tx *timeline.Tx, st *stub) {
	if len(st.held) == 0 {
		tx.Delete(b.stubKey())
		return
	}
	steps, last := codec.New(4*len(st.held)), heldEvent{}
	for _, e := range st.held {
		steps, last = steps.Uint(e.seq-last.seq).Uint(uint64(e.at-last.at)), e
	}
	tx.Put(b.stubKey(), codec.EncodeWith(st.stubHeader, steps))
}

func (st *stub) timeOf(seq uint64) (at int64, held bool) {
	if st == nil {
		return 0, false
	}
	i, held := slices.BinarySearchFunc(st.held, seq, func(e heldEvent, seq uint64) int { return cmp.Compare(e.seq, seq) })
	if !held {
		return 0, false
	}
	return st.held[i].at, true
}

func (st *stub) holds(seq uint64) bool {
	_, held := st.timeOf(seq)
	return held
}

// release reports whether the stub held any of the events.
func (st *stub) release(events timeline.Span) bool {
	before := len(st.held)
	st.held = slices.DeleteFunc(st.held, func(e heldEvent) bool { return events.First <= e.seq && e.seq <= events.Last })
	return len(st.held) < before
}

func (st *stub) isStale() bool { return st != nil && uint64(len(st.held)) < st.count }

// task is the stored work that the worker has left to do for one bucket.
type task struct {
	// wanted says that it is to be archived.
	wanted bool
	// objects names the bucket's objects that may exist, split by spaces. All but the stub's are to be removed.
	objects       string
	unknownFields codec.Rest
}

func tasksOf(slot timeline.Slot) timeline.Partition { return slot.Owner("archive").Part("chores") }

func (b bucket) taskKey() timeline.Key {
	return tasksOf(b.timeline.Owner.Slot()).Key(string(b.timeline.Owner) + "\x00" + strconv.FormatUint(b.number, 10))
}

// bucketOfTask is the inverse of taskKey.
func bucketOfTask(kind, row string) bucket {
	owner, digits, _ := strings.Cut(row, "\x00")
	number, _ := strconv.ParseUint(digits, 10, 64) // taskKey wrote them
	return bucket{timeline.RawTimeline{Owner: timeline.Owner(owner), Name: kind}, number}
}

func (b bucket) task(s timeline.Source) task { return codec.Decode[task](s.Get(b.taskKey())) }

func (c *task) note(object string) {
	if !strings.Contains(c.objects, object) {
		c.objects += " " + object
	}
}

// unused returns those of its objects that a stub does not name.
func (c task) unused(st *stub) []string {
	return slices.DeleteFunc(strings.Fields(c.objects), func(name string) bool { return st != nil && name == st.object })
}

func (a *Archive) changeTask(tx *timeline.Tx, b bucket, change func(*task)) {
	c := b.task(tx)
	change(&c)
	tx.Put(b.taskKey(), codec.Encode(c))
	if w := a.workers[tx.Shard()].Load(); w != nil {
		tx.After(func() { w.wake(b.timeline.Owner.Slot()) })
	}
}
