package timeline

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/imserver/imserver/timeline/problem"
)

func FuzzCursor(f *testing.F) {
	f.Add("sync\x00alice", CursorList("sync\x00alice").Cursor([]byte{1, 2}), []byte{1, 2})
	f.Add("", "AQ", []byte{})
	f.Fuzz(func(t *testing.T, name, cursor string, position []byte) {
		list := CursorList(name)
		if _, err := list.Position(cursor); err != nil && !problem.Invalid.Is(err) {
			t.Errorf("%q gave %v", cursor, err)
		}
		given := list.Cursor(position)
		if back, err := list.Position(given); err != nil || !bytes.Equal(back, position) {
			t.Errorf("%x came back as %x, %v", position, back, err)
		}
		if _, err := (list + "x").Position(given); err == nil {
			t.Error("another list took the cursor")
		}
	})
}

func FuzzKey(f *testing.F) {
	f.Add("user:a", "", "sync#", uint64(1), []byte{})
	f.Add("directory", "", "bob@mail.com", uint64(512), []byte("\x02ab\x00\x00\x00\x01"))
	f.Add("conv:a:b", "msg@1", "msg@\x00\x00\x00\x00\x00\x00\x02\x00", uint64(1<<40), []byte("12345678body"))
	f.Fuzz(func(t *testing.T, name, part, row string, seq uint64, value []byte) {
		owner := NewOwner(strings.ReplaceAll(name, "\x00", ""))
		for _, key := range []Key{owner.Key(row), owner.Part(part).Key(row)} {
			if p := key.Partition; !p.Valid() || p.Owner() != owner || !p.Prefix(row, 1).holds(p.Key(row+part)) {
				t.Errorf("%q is not where it should be", key)
			}
			if line, isHead := HeadOf(key); isHead && line.HeadKey() != key {
				t.Errorf("%q was taken for a head", key)
			}
			if _, _, isEvent := EventOf(key, value); isEvent && !strings.Contains(row, "\x00") {
				t.Errorf("%q, which a user ID could name, was taken for an event", key)
			}
			writes := []Write{{Key: key, Value: append([]byte{}, value...)}, {Key: key, Until: part}}
			if back := ReadWrites([]byte(AppendWrite(AppendWrite(nil, writes[0]), writes[1]))); !reflect.DeepEqual(back, writes) {
				t.Errorf("%v came back as %v", writes, back)
			}
		}
		line, seq := RawTimeline{owner, "msg"}, seq%(1<<48-1)+1
		if back, e, isEvent := EventOf(line.EventKey(seq), []byte("12345678")); !isEvent || back != line || e.Seq != seq {
			t.Errorf("event %d came back as %d of %q", seq, e.Seq, back)
		}
		if p := Partition(row); p.Valid() && p.Slot() >= Slots {
			t.Errorf("%q is in slot %d", p, p.Slot())
		}
		ReadWrites(value)
	})
}
