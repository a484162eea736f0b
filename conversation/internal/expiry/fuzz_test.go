package expiry

import (
	"testing"

	"github.com/imserver/imserver/conversation/internal/conv"
)

func FuzzPeriods(f *testing.F) {
	f.Add("\x01\x05\x3c\x00\x06\x00\x78\x05", uint64(6))
	f.Add(string(make([]byte, 2*periodBytes+1)), uint64(1))
	f.Fuzz(func(t *testing.T, stored string, seq uint64) {
		if latest := latestPeriods(conv.Expiry{Periods: stored}); len(latest) > len(stored) {
			t.Errorf("%q holds %d periods", stored, len(latest))
		}
		row := periodRow(stored)
		if n := row.before(seq); n > 0 && row.at(n-1).first >= seq {
			t.Errorf("%+v does not begin before %d", row.at(n-1), seq)
		}
	})
}
