package codec

import (
	"reflect"
	"testing"
)

func FuzzRecord(f *testing.F) {
	type record struct {
		flag          bool
		number        uint64
		text          string
		unknownFields Rest
	}
	f.Add(Encode(record{true, 1 << 40, "猫", "\x01"}))
	f.Add([]byte("\x01\x02\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, stored []byte) {
		read := Decode[record](stored)
		if again := Decode[record](Encode(read)); !reflect.DeepEqual(again, read) {
			t.Fatalf("%+v came back as %+v", read, again)
		}
	})
}
