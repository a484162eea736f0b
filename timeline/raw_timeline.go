package timeline

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/imserver/imserver/timeline/codec"
)

// BucketSize bounds a partition: this many of the largest messages come to about 50 MB.
const BucketSize = 512

// RawTimeline is a [Timeline] as it is stored, for work that spans all kinds, such as repair and the archive.
//
// Its head is the row "<name>#" in the owner's home, and an event is the row "<name>@<seq>". The first
// bucket of events is in the home too, so that a short timeline costs one partition.
type RawTimeline struct {
	Owner Owner
	Name  string // lower-case letters
}

// Head says which events a timeline holds: those in (Floor, Seq]. It outlasts them.
type Head struct {
	Seq           uint64
	ID            ID // of the event at Seq
	Floor         uint64
	FloorID       ID // of the event at Floor
	unknownFields codec.Rest
}

// RawEvent is an [Event] as it is stored. The zero one stands for one that is not there.
type RawEvent struct {
	Seq  uint64
	ID   ID
	Body []byte
}

// HeadKey names the timeline's head, for prefetching.
func (t RawTimeline) HeadKey() Key { return t.Owner.Key(t.Name + "#") }

// EventKey names an event, for prefetching.
func (t RawTimeline) EventKey(seq uint64) Key { return Key{t.bucket(seq / BucketSize), t.row(seq)} }

func (t RawTimeline) bucket(n uint64) Partition {
	if n == 0 {
		return t.Owner.Home()
	}
	return Partition(string(t.Owner) + "\x00" + t.Name + "@" + strconv.FormatUint(n, 10))
}

func (t RawTimeline) row(seq uint64) string {
	return string(binary.BigEndian.AppendUint64(append(append(make([]byte, 0, 32), t.Name...), '@'), seq))
}

// IsEvent reports whether the key has the form of an EventKey.
func (k Key) IsEvent() bool { return len(k.Row) > 9 && k.Row[len(k.Row)-9] == '@' }

// HeadOf returns the timeline whose head is at k, if it is one.
func HeadOf(k Key) (RawTimeline, bool) {
	name, ok := strings.CutSuffix(k.Row, "#")
	owner := k.Partition.Owner()
	return RawTimeline{owner, name}, ok && k.Partition == owner.Home() && name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz") == ""
}

// EventOf returns the event in a row, and its timeline, if the row is one.
func EventOf(k Key, value []byte) (RawTimeline, RawEvent, bool) {
	if !k.IsEvent() {
		return RawTimeline{}, RawEvent{}, false
	}
	t, seq := RawTimeline{k.Partition.Owner(), k.Row[:len(k.Row)-9]}, uint64(RowID(k.Row))
	_, named := HeadOf(t.HeadKey())
	// A row named by an email address or an ID may look like an event's, but never of so low a number.
	return t, decodeEvent(seq, value), named && seq > 0 && seq < 1<<48 && t.EventKey(seq) == k
}

// Head returns the timeline's head, which is zero before its first event.
func (t RawTimeline) Head(s Source) Head { return codec.Decode[Head](s.Get(t.HeadKey())) }

// SetHead is for repairs. All else moves a head with Next and Trim.
func (t RawTimeline) SetHead(tx *Tx, h Head) { tx.Put(t.HeadKey(), codec.Encode(h)) }

// Event returns the event at seq.
func (t RawTimeline) Event(s Source, seq uint64) RawEvent {
	return decodeEvent(seq, s.Get(t.EventKey(seq)))
}

func decodeEvent(seq uint64, value []byte) RawEvent {
	if len(value) < 8 {
		return RawEvent{}
	}
	return RawEvent{seq, ID(binary.BigEndian.Uint64(value)), value[8:]}
}

// Events returns the events in [first, last], oldest first. The caller takes both from a head that it
// has read, and keeps them close enough to bound the result.
func (t RawTimeline) Events(s Source, first, last uint64) []RawEvent {
	var events []RawEvent
	for first <= last {
		end := min(last, first|(BucketSize-1))
		rows := s.Scan(Range{Partition: t.bucket(first / BucketSize), From: t.row(first), Until: t.row(end + 1), Limit: int(end - first + 1)})
		events = slices.Grow(events, len(rows))
		for _, row := range rows {
			events = append(events, decodeEvent(uint64(RowID(row.Row)), row.Value))
		}
		first = end + 1
	}
	return events
}

// Next returns the number and ID of a new event, which the caller must then Put: a body may need to
// hold both.
func (t RawTimeline) Next(tx *Tx) RawEvent {
	key := t.HeadKey()
	head := codec.Decode[Head](tx.Get(key))
	head.Seq++
	head.ID = tx.NewID(t.Owner.Slot())
	tx.Put(key, codec.Encode(head))
	return RawEvent{Seq: head.Seq, ID: head.ID}
}

// Put stores an event from Next, or replaces the body of an earlier one.
func (t RawTimeline) Put(tx *Tx, e RawEvent) {
	if e.ID != tx.issued || e.ID == 0 { // or it is new, and no tier has it
		t.release(tx, Span{e.Seq, e.Seq})
	}
	value := binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(e.Body)), uint64(e.ID))
	tx.Put(t.EventKey(e.Seq), append(value, e.Body...))
}

// Append adds an event.
func (t RawTimeline) Append(tx *Tx, body []byte) RawEvent {
	e := t.Next(tx)
	e.Body = body
	t.Put(tx, e)
	return e
}

// maxTrim bounds the events that one command drops.
const maxTrim = 16 * BucketSize

// Trim raises the floor towards seq, which must have been committed, and drops the events up to it.
// It returns the new floor, which falls short when that would be too much for one commit.
func (t RawTimeline) Trim(tx *Tx, seq uint64) uint64 {
	head := t.Head(tx)
	seq = min(seq, head.Seq, head.Floor+maxTrim)
	if seq <= head.Floor {
		return head.Floor
	}
	head.FloorID = head.ID
	if seq < head.Seq {
		head.FloorID = t.Event(tx, seq).ID
	}
	for n := (head.Floor + 1) / BucketSize; n <= seq/BucketSize; n++ {
		tx.DeleteRange(t.bucket(n), t.row(max(n*BucketSize, head.Floor+1)), t.row(min((n+1)*BucketSize, seq+1)))
	}
	t.release(tx, Span{head.Floor + 1, seq})
	head.Floor = seq
	tx.Put(t.HeadKey(), codec.Encode(head))
	return seq
}

// Drop removes some events from anywhere in the timeline. The caller must remember the hole.
func (t RawTimeline) Drop(tx *Tx, events Span) {
	t.release(tx, events)
	for seq := events.First; seq <= events.Last; seq++ {
		tx.Delete(t.EventKey(seq))
	}
}
