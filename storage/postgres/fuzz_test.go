package postgres

import (
	"bytes"
	"strings"
	"testing"

	"github.com/imserver/imserver/timeline"
)

func FuzzRowKey(f *testing.F) {
	f.Add("\x00\x07user:ann", "sync#")
	f.Add(strings.Repeat("\xff", 255), "")
	f.Fuzz(func(t *testing.T, partition, row string) {
		key := timeline.Partition(partition).Key(row)
		if encoded := encodeKey(key); decodeKey(encoded) != key || bytes.Compare(encoded, afterAll) >= 0 {
			t.Errorf("%q was stored as %q", key, encoded)
		}
	})
}
