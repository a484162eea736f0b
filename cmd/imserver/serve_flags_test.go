package main

import (
	"testing"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/test/testenv"
)

func TestAFileQuotaOfZeroLiftsIt(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]int64{"0": imserver.NoLimit, "2GiB": 2 << 30} {
		var s serveSettings
		testenv.Must(t, s.flags().Parse([]string{"--file-quota", flag}))
		if s.config.FileQuota != want {
			t.Errorf("%s is %d", flag, s.config.FileQuota)
		}
	}
}
