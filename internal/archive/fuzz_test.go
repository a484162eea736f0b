package archive

import (
	"bytes"
	"maps"
	"testing"
)

// An object's checksum is checked before it is expanded, so it is the content that varies here.
func FuzzObject(f *testing.F) {
	f.Add([]byte("\x01\x02hi\x02\x00\x03\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	encoder, err := compressor()
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, plain []byte) {
		read, err := unpack(encoder.EncodeAll(plain, nil))
		if err != nil {
			t.Fatal(err)
		}
		packed, err := read.pack()
		if err != nil {
			t.Fatal(err)
		}
		if again, err := unpack(packed); err != nil || !maps.EqualFunc(again, read, bytes.Equal) {
			t.Errorf("%v came back as %v: %v", read, again, err)
		}
	})
}
