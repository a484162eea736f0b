package codec

import (
	"bytes"
	"reflect"
	"testing"
)

type inner struct {
	slot uint16
	name string
}

type early struct {
	flag  bool
	small uint8
	inner
	when          int64
	unknownFields Rest
}

type late struct {
	flag  bool
	small uint8
	inner
	when  int64
	count uint64
	body  []byte
}

func TestARecordIsItsFieldsInOrder(t *testing.T) {
	record := late{true, 7, inner{1023, "张"}, 1 << 40, 1<<64 - 1, []byte{0, 1}}
	want := New(0).Bool(true).Uint(7).Uint(1023).Text("张").Uint(1 << 40).Uint(1<<64 - 1).Bytes([]byte{0, 1})
	if got := Encode(record); !bytes.Equal(got, want) {
		t.Fatalf("encoded %x, want %x", got, want)
	}
	if back := Decode[late](want); !reflect.DeepEqual(back, record) {
		t.Fatalf("decoded %+v", back)
	}
}

func TestAnEarlierVersionKeepsTheFieldsOfALaterOne(t *testing.T) {
	record := Decode[early](Encode(late{true, 7, inner{1, "a"}, 1, 5, []byte("kept")}))
	if !record.flag || record.small != 7 || record.inner != (inner{1, "a"}) {
		t.Fatalf("decoded %+v", record)
	}
	record.when = 2
	if back := Decode[late](Encode(record)); back.when != 2 || back.count != 5 || string(back.body) != "kept" {
		t.Fatalf("got %+v", back)
	}
}

func TestAnAbsentRecordIsZero(t *testing.T) {
	if got := Decode[early](nil); got != (early{}) {
		t.Fatalf("got %+v", got)
	}
}
